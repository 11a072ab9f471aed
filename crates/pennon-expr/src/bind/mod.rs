//! From names to types: resolves columns, makes conversions explicit and folds constants.

mod call;
mod compare;
mod target;
mod types;

use arrow_schema::{DataType, Fields, Schema};
use pennon_format::{Error, Result, unknown_column};

pub(crate) use self::types::{always_converts, is_bytes};
use self::types::{convert, unify, value_type};
use crate::eval::fold;
use crate::expr::{Kind, MAX_DEPTH, MAX_NODES};
use crate::{Bound, ColumnPath, Comparison, Expr, Literal, NanOrder, Op, Spelling};

fn too_large() -> Error {
    Error::invalid(format_args!(
        "the expression is too large: the limits are {MAX_DEPTH} levels and {MAX_NODES} terms"
    ))
}

pub(crate) fn bind(expr: &Expr, schema: &Schema) -> Result<Bound> {
    let bound = bind_root(expr, schema)?;
    if bound.nodes() > MAX_NODES { Err(too_large()) } else { Ok(bound) }
}

fn bind_root(expr: &Expr, schema: &Schema) -> Result<Bound> {
    let args = expr.args();
    let conditions = || args.iter().map(|arg| condition(arg, schema)).collect::<Result<Vec<_>>>();
    match expr.kind() {
        Kind::Column(name, spelling) => {
            let (name, data_type) = find(schema.fields(), name, *spelling)?;
            Ok(Bound::new(Op::Column(ColumnPath(vec![name])), Vec::new(), data_type))
        }
        Kind::Member(name, spelling) => member(bind(&args[0], schema)?, &args[0], name, *spelling),
        Kind::Literal(value) => Ok(Bound::constant(value.clone())),
        Kind::Compare(comparison, nan) => {
            let (left, right) = pair(args, schema)?;
            compare::compare(*comparison, *nan, left, right)
        }
        Kind::NotDistinct => not_distinct(pair(args, schema)?),
        Kind::In => {
            let value = bind(&args[0], schema)?;
            let list = args[1..].iter().map(|item| beside(item, &value, schema));
            let list = list.collect::<Result<_>>()?;
            compare::is_in(value, list)
        }
        Kind::And => Ok(all(conditions()?)),
        Kind::Or => Ok(any(conditions()?)),
        Kind::Not => not(condition(&args[0], schema)?),
        // In other engines `regexp_match` gives the groups, or null where it does not match.
        Kind::IsNull if matches!(args[0].kind(), Kind::Call(name) if name == "regexp_match") => {
            not(test(Op::IsTrue, bind(&args[0], schema)?)?)
        }
        Kind::IsNull => test(Op::IsNull, bind(&args[0], schema)?),
        Kind::IsTrue => test(Op::IsTrue, condition(&args[0], schema)?),
        Kind::Case => case(args, schema),
        Kind::Cast { to, or_null } => {
            let (value, to) = (bind(&args[0], schema)?, value_type(to));
            target::check(value.data_type(), to, schema)?;
            types::cast(value, to, *or_null)
        }
        Kind::Call(name) if matches!(name.as_str(), "like" | "ilike") && args.len() == 2 => {
            call::call(name, <[Bound; 2]>::from(pair(args, schema)?).into())
        }
        Kind::Call(name) => {
            call::call(name, args.iter().map(|arg| bind(arg, schema)).collect::<Result<_>>()?)
        }
        Kind::TooLarge => Err(too_large()),
    }
}

pub(crate) fn condition(expr: &Expr, schema: &Schema) -> Result<Bound> {
    let bound = bind(expr, schema)?;
    match bound.data_type() {
        DataType::Boolean | DataType::Null => convert(bound, &DataType::Boolean),
        other => Err(Error::invalid(format_args!("{expr} is {other}, not a condition"))),
    }
}

/// The exact name and the type of the field that `name` means.
fn find(fields: &Fields, name: &str, spelling: Spelling) -> Result<(String, DataType)> {
    let field = fields.iter().find(|field| field.name() == name).or_else(|| {
        let lower = name.to_lowercase();
        let mut alike = fields.iter().filter(|field| field.name().to_lowercase() == lower);
        alike.next().filter(|_| spelling == Spelling::Bare && alike.next().is_none())
    });
    let names = fields.iter().map(|field| field.name().as_str());
    let field = field.ok_or_else(|| Error::invalid(unknown_column(name, names)))?;
    Ok((field.name().clone(), value_type(field.data_type()).clone()))
}

fn member(parent: Bound, written: &Expr, name: &str, spelling: Spelling) -> Result<Bound> {
    let DataType::Struct(fields) = parent.data_type() else {
        let found = parent.data_type();
        return Err(Error::invalid(format_args!(
            "{written} is {found} and has no member {name:?}"
        )));
    };
    let (name, data_type) = find(fields, name, spelling).map_err(|error| error.within(written))?;
    match parent.as_column() {
        Some(path) => {
            let path = ColumnPath([path.names(), &[name]].concat());
            Ok(Bound::new(Op::Column(path), Vec::new(), data_type))
        }
        None => node(Op::Member(name), vec![parent], data_type),
    }
}

/// The word, if `expr` is one in double quotes that names no column.
fn stray_word<'a>(expr: &'a Expr, schema: &Schema) -> Option<&'a str> {
    match expr.kind() {
        Kind::Column(word, Spelling::DoubleQuoted) if schema.fields().find(word).is_none() => {
            Some(word)
        }
        _ => None,
    }
}

/// Binds what is compared with `other`. A stray word is text if that can be a value of the column.
fn beside(expr: &Expr, other: &Bound, schema: &Schema) -> Result<Bound> {
    let text = stray_word(expr, schema).filter(|_| other.as_column().is_some()).map(Literal::from);
    match text.filter(|text| crate::exact::place(text, other.data_type()).is_some()) {
        Some(text) => Ok(Bound::constant(text)),
        None => bind(expr, schema),
    }
}

fn pair(args: &[Expr], schema: &Schema) -> Result<(Bound, Bound)> {
    if stray_word(&args[0], schema).is_some() && stray_word(&args[1], schema).is_none() {
        let right = bind(&args[1], schema)?;
        return Ok((beside(&args[0], &right, schema)?, right));
    }
    let left = bind(&args[0], schema)?;
    let right = beside(&args[1], &left, schema)?;
    Ok((left, right))
}

fn not_distinct((left, right): (Bound, Bound)) -> Result<Bound> {
    let both_null = all(vec![test(Op::IsNull, left.clone())?, test(Op::IsNull, right.clone())?]);
    let equal = compare::compare(Comparison::Eq, NanOrder::Greatest, left, right)?;
    Ok(any(vec![test(Op::IsTrue, equal)?, both_null]))
}

fn case(args: &[Expr], schema: &Schema) -> Result<Bound> {
    let (mut conditions, mut results) = (Vec::new(), Vec::new());
    for branch in args.chunks(2) {
        if let [when, _] = branch {
            conditions.push(condition(when, schema)?);
        }
        results.push(bind(&branch[branch.len() - 1], schema)?);
    }
    choose(conditions, results)
}

/// The result that goes with the first true condition, or else the last.
fn choose(conditions: Vec<Bound>, results: Vec<Bound>) -> Result<Bound> {
    let (results, data_type) = unify(results)?;
    let mut conditions = conditions.into_iter();
    let args = results.into_iter().flat_map(|result| conditions.next().into_iter().chain([result]));
    node(Op::Case, args.collect(), data_type)
}

/// A node, or its value if it reads no column.
fn node(op: Op, args: Vec<Bound>, data_type: DataType) -> Result<Bound> {
    let is_constant = args.iter().all(|arg| arg.as_literal().is_some());
    let bound = Bound::new(op, args, data_type);
    if is_constant { fold(&bound).map(Bound::constant) } else { Ok(bound) }
}

fn test(op: Op, arg: Bound) -> Result<Bound> {
    node(op, vec![arg], DataType::Boolean)
}

fn unknown() -> Bound {
    Bound::constant(Literal::null_of(&DataType::Boolean))
}

fn not(condition: Bound) -> Result<Bound> {
    match condition.op() {
        Op::Not => Ok(condition.args()[0].clone()),
        _ => test(Op::Not, condition),
    }
}

pub(crate) fn all(conditions: Vec<Bound>) -> Bound {
    junction(Op::And, false, conditions)
}

fn any(conditions: Vec<Bound>) -> Bound {
    junction(Op::Or, true, conditions)
}

/// An `AND` or `OR`, which one operand that is `decisive` decides.
fn junction(op: Op, decisive: bool, conditions: Vec<Bound>) -> Bound {
    let mut kept = Vec::with_capacity(conditions.len());
    for condition in conditions {
        match (condition.op(), &op) {
            (Op::Literal(value), _) if value.as_bool() == Some(decisive) => return condition,
            (Op::Literal(value), _) if !value.is_null() => {}
            (Op::And, Op::And) | (Op::Or, Op::Or) => kept.extend_from_slice(condition.args()),
            _ => kept.push(condition),
        }
    }
    if kept.len() > 1 && kept.iter().any(|condition| condition.as_literal().is_none()) {
        return Bound::new(op, kept, DataType::Boolean);
    }
    kept.pop().unwrap_or_else(|| Bound::constant(!decisive))
}
