//! Turns DataFusion's filters into pennon's, tree to tree.
//!
//! An exact translation is true, false and null for the same rows as the filter, and cannot fail
//! on any row. So there is no arithmetic here, which wraps in DataFusion and fails in pennon, and
//! no cast that could lose a value.
//!
//! DataFusion goes on simplifying a filter that it has handed over, and then no longer checks it.
//! So whatever it can make of an exact filter must be exact too.

use datafusion_common::ScalarValue;
use datafusion_common::arrow::datatypes::{DataType, Schema};
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::expr::{InList, ScalarFunction};
use datafusion_expr::{Between, BinaryExpr, Cast, Expr, Like, Operator, TryCast};
use datafusion_functions::core::getfield::GetFieldFunc;
use datafusion_functions::math::nans::IsNanFunc;
use datafusion_functions::string::contains::ContainsFunc;
use datafusion_functions::string::ends_with::EndsWithFunc;
use pennon::expr::{Expr as Tree, Literal, Predicate, col, lit};

/// Deeper filters stay with DataFusion. A chain of `AND` or of `OR` is one level.
const MAX_DEPTH: usize = 32;

/// A filter in pennon's terms.
pub(crate) struct Pushed {
    pub(crate) tree: Tree,
    /// If not, it keeps all rows that the filter keeps, and maybe others.
    pub(crate) exact: bool,
}

pub(crate) fn translate(filter: &Expr, schema: &Schema) -> Option<Pushed> {
    let pushed = Translator { schema, depth: 0 }.superset(filter)?;
    // The `NOT` stands for the level that joins it to other filters.
    let binds = Predicate::bind(&!pushed.tree.clone(), schema).is_ok();
    (binds && (pushed.exact || stands_alone(filter))).then_some(pushed)
}

/// Whether the filter needs nothing but the row. The optimizer has yet to rewrite any other.
fn stands_alone(filter: &Expr) -> bool {
    use Expr::*;
    let is_open = |part: &Expr| {
        let is_query = matches!(part, Exists(_) | InSubquery(_) | SetComparison(_));
        Ok(is_query
            || matches!(part, ScalarSubquery(_) | OuterReferenceColumn(..) | Placeholder(_)))
    };
    matches!(filter.exists(is_open), Ok(false))
}

/// An operand of a condition.
#[derive(Clone)]
struct Value {
    tree: Tree,
    /// Its type in DataFusion, without any dictionary. In pennon it may be a narrower one.
    data_type: DataType,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Null,
    /// Any other constant but NaN.
    Constant,
    /// It differs from row to row, and may be NaN.
    Float,
    /// It differs from row to row, and is never NaN.
    Other,
}

impl Value {
    fn varying(tree: Tree, data_type: &DataType) -> Self {
        let data_type = plain(data_type).clone();
        let kind = if data_type.is_floating() { Kind::Float } else { Kind::Other };
        Self { tree, data_type, kind }
    }

    fn varies(&self) -> bool {
        matches!(self.kind, Kind::Float | Kind::Other)
    }

    /// Whether the two engines agree on which of their values are equal. They do not on two NaNs,
    /// which DataFusion tells apart by their bits, nor on how to reconcile two types.
    fn meets(&self, other: &Self) -> bool {
        let (a, b) = (&self.data_type, &other.data_type);
        (a == b || (a.is_string() && b.is_string()))
            && !a.is_nested()
            && !(a.is_floating() && self.varies() && other.varies())
    }
}

#[derive(Clone, Copy)]
struct Translator<'a> {
    schema: &'a Schema,
    depth: usize,
}

impl Translator<'_> {
    fn deeper(self) -> Option<Self> {
        (self.depth < MAX_DEPTH).then_some(Self { depth: self.depth + 1, ..self })
    }

    /// An `AND` can do without the operands that pennon cannot take.
    fn superset(self, filter: &Expr) -> Option<Pushed> {
        let this = self.deeper()?;
        let Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) = filter
        else {
            return Some(Pushed { tree: this.test(filter)?, exact: true });
        };
        let (mut pending, mut trees, mut exact) = (vec![filter], Vec::new(), true);
        while let Some(next) = pending.pop() {
            match next {
                Expr::BinaryExpr(chain) if chain.op == *op => {
                    pending.extend([&*chain.right, &*chain.left]);
                }
                operand => match this.superset(operand) {
                    Some(pushed) => {
                        exact &= pushed.exact;
                        trees.push(pushed.tree);
                    }
                    None if *op == Operator::And => exact = false,
                    None => return None,
                },
            }
        }
        let is_and = *op == Operator::And;
        let tree = trees.into_iter().reduce(|a, b| if is_and { a.and(b) } else { a.or(b) })?;
        Some(Pushed { tree, exact })
    }

    fn exact(self, filter: &Expr) -> Option<Tree> {
        self.superset(filter).filter(|pushed| pushed.exact).map(|pushed| pushed.tree)
    }

    /// Any condition but an `AND` or an `OR`.
    fn test(self, filter: &Expr) -> Option<Tree> {
        let unless = |negated: &bool, tree: Tree| if *negated { !tree } else { tree };
        let any = |operand| self.value(operand).map(|v| v.tree).or_else(|| self.exact(operand));
        Some(match filter {
            Expr::Alias(alias) => self.exact(&alias.expr)?,
            Expr::Not(operand) => !self.exact(operand)?,
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => any(operand)?.is_null(),
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => any(operand)?.is_not_null(),
            Expr::IsTrue(operand) => self.exact(operand)?.is_true(),
            Expr::IsNotTrue(operand) => !self.exact(operand)?.is_true(),
            Expr::IsFalse(operand) => (!self.exact(operand)?).is_true(),
            Expr::IsNotFalse(operand) => !(!self.exact(operand)?).is_true(),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                compare(self.value(left)?, *op, self.value(right)?)?
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let value = self.value(expr)?;
                let above = compare(value.clone(), Operator::GtEq, self.value(low)?)?;
                unless(negated, above.and(compare(value, Operator::LtEq, self.value(high)?)?))
            }
            Expr::InList(InList { expr, list, negated }) if !list.is_empty() => {
                let value = self.value(expr)?;
                let item = |item| Some(self.value(item).filter(|item| value.meets(item))?.tree);
                let list: Vec<_> = list.iter().map(item).collect::<Option<_>>()?;
                unless(negated, value.tree.is_in(list))
            }
            Expr::Like(Like {
                negated,
                expr,
                pattern,
                escape_char: None | Some('\\'),
                case_insensitive,
            }) if !matches_any_text(pattern) => {
                let name = if *case_insensitive { "ilike" } else { "like" };
                unless(negated, self.text_test(name, expr, pattern)?)
            }
            // Functions are known by their types, since a session may give their names to others.
            Expr::ScalarFunction(ScalarFunction { func, args }) => {
                match (func.inner(), &args[..]) {
                    (f, [text, part]) if f.is::<ContainsFunc>() => {
                        self.text_test("contains", text, part)?
                    }
                    (f, [text, end]) if f.is::<EndsWithFunc>() => {
                        self.text_test("ends_with", text, end)?
                    }
                    (f, [number]) if f.is::<IsNanFunc>() => Tree::call(
                        "isnan",
                        [self.value(number).filter(|value| value.kind == Kind::Float)?.tree],
                    ),
                    _ => self.boolean(filter)?,
                }
            }
            other => self.boolean(other)?,
        })
    }

    fn boolean(self, value: &Expr) -> Option<Tree> {
        let Value { tree, data_type, .. } = self.value(value)?;
        matches!(data_type, DataType::Boolean | DataType::Null).then_some(tree)
    }

    fn text_test(self, name: &str, text: &Expr, pattern: &Expr) -> Option<Tree> {
        let (text, pattern) = (self.value(text)?, self.value(pattern)?);
        (text.data_type.is_string() && text.meets(&pattern) && pattern.kind == Kind::Constant)
            .then(|| Tree::call(name, [text.tree, pattern.tree]))
    }

    fn value(self, value: &Expr) -> Option<Value> {
        let this = self.deeper()?;
        match value {
            Expr::Alias(alias) => this.value(&alias.expr),
            Expr::Column(column) => {
                let (_, field) = self.schema.fields().find(&column.name)?;
                Some(Value::varying(col(&column.name), field.data_type()))
            }
            Expr::Literal(constant, _) if !is_nan(constant) => Some(Value {
                tree: lit(Literal::from_array(&constant.to_array().ok()?, 0).ok()?),
                data_type: plain(&constant.data_type()).clone(),
                kind: if constant.is_null() { Kind::Null } else { Kind::Constant },
            }),
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                cast(this.value(expr)?, field.data_type())
            }
            Expr::ScalarFunction(call) if call.func.inner().is::<GetFieldFunc>() => {
                let (parent, names) = call.args.split_first()?;
                names.iter().try_fold(this.value(parent)?, |parent, name| {
                    let (DataType::Struct(members), Expr::Literal(name, _)) =
                        (&parent.data_type, name)
                    else {
                        return None;
                    };
                    let (_, member) = members.find(name.try_as_str()??)?;
                    Some(Value::varying(parent.tree.field(member.name()), member.data_type()))
                })
            }
            _ => None,
        }
    }
}

fn compare(left: Value, op: Operator, right: Value) -> Option<Tree> {
    if !left.meets(&right) {
        return None;
    } else if right.kind == Kind::Float {
        return compare(right, op.swap()?, left);
    }
    let (a, b) = (left.tree.clone(), right.tree);
    let tree = match op {
        Operator::Eq => return Some(a.eq(b)),
        Operator::NotEq => return Some(a.not_eq(b)),
        Operator::IsNotDistinctFrom => return Some(a.not_distinct_from(b)),
        Operator::IsDistinctFrom => return Some(!a.not_distinct_from(b)),
        Operator::Lt => a.lt(b),
        Operator::LtEq => a.lt_eq(b),
        Operator::Gt => a.gt(b),
        Operator::GtEq => a.gt_eq(b),
        _ => return None,
    };
    if left.kind != Kind::Float || right.kind == Kind::Null {
        return Some(tree);
    }
    // DataFusion puts a NaN whose sign bit is set, such as 0.0 / 0.0 on x86, below every number.
    // pennon puts it above. This form still lets statistics and indexes find the rows.
    let is_lowest =
        Tree::call("isnan", [left.tree.clone()]).and(Tree::call("signbit", [left.tree]));
    Some(match op {
        Operator::Lt | Operator::LtEq => tree.or(is_lowest),
        _ => tree.and(!is_lowest),
    })
}

/// A cast that changes no value is left out. pennon compares across types without rounding, and
/// needs the bare column for its statistics and indexes.
fn cast(value: Value, to: &DataType) -> Option<Value> {
    use DataType::*;
    let (from, data_type) = (&value.data_type, to.clone());
    let is_bytes = |of: &DataType| matches!(of, Binary | LargeBinary | BinaryView);
    let keeps_values = match (from, to) {
        _ if from == to => true,
        (Float16 | Float32, Float64) | (Float16, Float32) => true,
        (Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32, Float64) => true,
        (Int8 | Int16 | UInt8 | UInt16, Float32) => true,
        (Int64 | UInt64, Float64) => {
            return Some(Value { tree: value.tree.cast(Float64), data_type, kind: value.kind });
        }
        _ if from.is_integer() && to.is_integer() => {
            (to.is_signed_integer() || from.is_unsigned_integer())
                && from.primitive_width() < to.primitive_width()
        }
        (_, Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(a, b)| a.0 <= b.0 && a.1 <= b.1)
        }
        _ => (from.is_string() && to.is_string()) || (is_bytes(from) && is_bytes(to)),
    };
    keeps_values.then_some(Value { data_type, ..value })
}

/// The digits before and after the point that an integer or a decimal may have.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    match *data_type {
        Decimal32(all, scale)
        | Decimal64(all, scale)
        | Decimal128(all, scale)
        | Decimal256(all, scale) => Some((i16::from(all) - i16::from(scale), scale.into())),
        _ if data_type.is_integer() => {
            let bits =
                8 * data_type.primitive_width()? - usize::from(data_type.is_signed_integer());
            Some(((1u128 << bits).ilog10() as i16 + 1, 0))
        }
        _ => None,
    }
}

/// Whether a pattern is `%`, maybe repeated or cast. DataFusion turns such a `LIKE` into a `CASE`.
fn matches_any_text(pattern: &Expr) -> bool {
    match pattern {
        Expr::Alias(alias) => matches_any_text(&alias.expr),
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => {
            matches_any_text(expr)
        }
        Expr::Literal(constant, _) => {
            let text = constant.try_as_str().flatten().unwrap_or_default();
            !text.is_empty() && text.bytes().all(|byte| byte == b'%')
        }
        _ => false,
    }
}

fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

fn is_nan(constant: &ScalarValue) -> bool {
    match constant {
        ScalarValue::Float16(Some(value)) => value.is_nan(),
        ScalarValue::Float32(Some(value)) => value.is_nan(),
        ScalarValue::Float64(Some(value)) => value.is_nan(),
        ScalarValue::Dictionary(_, value) => is_nan(value),
        _ => false,
    }
}
