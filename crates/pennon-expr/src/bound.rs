//! The typed tree.
//!
//! Operands have the types that their operation takes, so every conversion is a node. Whatever
//! reads no column is a literal. A comparison with a constant has the constant on the right, in
//! the type of the left side.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use arrow_arith::temporal::DatePart;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema};
use pennon_format::Result;

use crate::eval::Rows;
use crate::{Comparison, Expr, Literal, NanOrder, Spelling, ValueSet, bind, display};

/// A top-level column, or a struct member at any depth, by its exact names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnPath(pub(crate) Vec<String>);

impl ColumnPath {
    /// The column's name, then those of the members. Never empty.
    pub fn names(&self) -> &[String] {
        &self.0
    }
}

impl Display for ColumnPath {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|name| display::name(name, Spelling::Bare)).collect();
        f.write_str(&names.join("."))
    }
}

/// What a [`Bound`] expression does with its [arguments](Bound::args).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Op {
    /// Reads a column. A member is null where an enclosing struct is.
    Column(ColumnPath),
    /// A constant.
    Literal(Literal),
    /// Compares two arguments of one type.
    Compare(Comparison, NanOrder),
    /// Whether the argument is in the set; null if it is null.
    In(Arc<ValueSet>),
    /// Whether any item of the list is in the set; null if the list is null.
    HasAny(Arc<ValueSet>),
    /// Two or more conditions, none of them an `And`.
    And,
    /// Two or more conditions, none of them an `Or`.
    Or,
    /// Negates a condition.
    Not,
    /// Whether the argument is null.
    IsNull,
    /// Whether the condition is true; never null.
    IsTrue,
    /// Conditions and results in turn, then the result for all other rows.
    Case,
    /// The first argument that is not null.
    Coalesce,
    /// Converts the argument to the expression's type.
    Cast {
        /// Whether a value that does not convert is null rather than an error.
        or_null: bool,
    },
    /// A member of a struct that is not a column.
    Member(String),
    /// A function of each row's arguments.
    Call(Function),
}

/// The functions, named as in SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the SQL function of that name")]
pub enum Function {
    Add,
    Subtract,
    Multiply,
    Divide,
    Mod,
    Negate,
    Abs,
    Round,
    Floor,
    Ceil,
    Trunc,
    Sqrt,
    Ln,
    Log10,
    Log2,
    Exp,
    Power,
    IsNan,
    IsInf,
    SignBit,
    Like,
    ILike,
    StartsWith,
    EndsWith,
    Contains,
    RegexpLike,
    Lower,
    Upper,
    Length,
    OctetLength,
    Trim,
    LTrim,
    RTrim,
    Substr,
    Left,
    Right,
    Replace,
    StrPos,
    /// `||`
    Concat,
    DatePart(DatePart),
    DateTrunc(DatePart),
    ArrayLength,
    ArrayHas,
    ArrayElement,
    MakeArray,
}

/// An expression checked against a schema, ready to evaluate. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Bound(Arc<Node>);

#[derive(Debug)]
struct Node {
    op: Op,
    args: Vec<Bound>,
    data_type: DataType,
    can_fail: bool,
    nodes: u32,
}

impl Bound {
    /// Resolves names, checks types and folds constants.
    pub fn bind(expr: &Expr, schema: &Schema) -> Result<Self> {
        bind::bind(expr, schema)
    }

    pub(crate) fn new(op: Op, args: Vec<Bound>, data_type: DataType) -> Self {
        use Function::*;
        let fails_itself = match op {
            Op::Cast { or_null } => {
                !or_null && !bind::always_converts(args[0].data_type(), &data_type)
            }
            Op::Call(Add | Subtract | Multiply | Divide | Mod | Negate | Abs | Round) => {
                !data_type.is_floating()
            }
            Op::Call(DatePart(_) | DateTrunc(_) | Substr) => true,
            _ => false,
        };
        let can_fail = fails_itself || args.iter().any(Bound::can_fail);
        let nodes = args.iter().fold(1, |sum: u32, arg| sum.saturating_add(arg.nodes()));
        Self(Arc::new(Node { op, args, data_type, can_fail, nodes }))
    }

    pub(crate) fn constant(value: impl Into<Literal>) -> Self {
        let value = value.into();
        let data_type = value.data_type().clone();
        Self::new(Op::Literal(value), Vec::new(), data_type)
    }

    /// The operation at the root.
    pub fn op(&self) -> &Op {
        &self.0.op
    }

    /// The operands of the root.
    pub fn args(&self) -> &[Bound] {
        &self.0.args
    }

    /// The type of the result. A dictionary column has the type of its values.
    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    /// Whether some values are an error, as in an overflow or a cast of text to a number.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    pub(crate) fn nodes(&self) -> u32 {
        self.0.nodes
    }

    pub(crate) fn as_literal(&self) -> Option<&Literal> {
        if let Op::Literal(value) = self.op() { Some(value) } else { None }
    }

    /// The column, if the expression is nothing else.
    pub fn as_column(&self) -> Option<&ColumnPath> {
        if let Op::Column(path) = self.op() { Some(path) } else { None }
    }

    /// What must be read to evaluate this, sorted. No path lies inside another.
    pub fn columns(&self) -> Vec<ColumnPath> {
        let mut paths = self.paths();
        paths.dedup_by(|path, before| path.0.starts_with(&before.0));
        paths.into_iter().cloned().collect()
    }

    /// Every distinct path in the tree, sorted.
    pub(crate) fn paths(&self) -> Vec<&ColumnPath> {
        let (mut paths, mut pending) = (Vec::new(), vec![self]);
        while let Some(next) = pending.pop() {
            paths.extend(next.as_column());
            pending.extend(next.args());
        }
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    /// The value for each row. The batch needs only [`columns`](Self::columns), in any order.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        Rows::all(batch).array(self)
    }
}
