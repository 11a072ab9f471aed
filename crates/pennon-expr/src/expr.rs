//! The tree that callers build. It names columns and knows no types.
//!
//! No tree is deeper than `MAX_DEPTH`, so every walk may recurse. `AND` and `OR` take any number
//! of operands, which keeps long chains flat. A tree that would grow past the limits becomes one
//! node that refuses to bind.

use std::sync::Arc;

use arrow_schema::DataType;

use crate::Literal;

pub(crate) const MAX_DEPTH: u32 = 128;
/// Operands are shared, so a few calls can describe a tree that is too large to walk.
pub(crate) const MAX_NODES: u32 = 1 << 23;

/// An expression over named columns. Cloning is cheap, and `Display` gives SQL that parses back.
///
/// Start from [`col`] or [`lit`]. Operands may be plain Rust values, and the operators `!`, `+`,
/// `-`, `*`, `/` and `%` work. Mistakes are reported when the expression is bound.
#[derive(Clone, PartialEq)]
pub struct Expr(Arc<Node>);

#[derive(Clone, PartialEq)]
struct Node {
    kind: Kind,
    args: Vec<Expr>,
    depth: u32,
    nodes: u32,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Column(String, Spelling),
    Member(String, Spelling),
    Literal(Literal),
    Compare(Comparison, NanOrder),
    NotDistinct,
    /// The value, then the list.
    In,
    And,
    Or,
    Not,
    IsNull,
    IsTrue,
    /// Conditions and results in turn, then the result for all other rows.
    Case,
    Cast {
        to: DataType,
        or_null: bool,
    },
    /// The name is in lower case.
    Call(String),
    TooLarge,
}

/// How a name was written, which decides what happens when nothing has exactly that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// It is an error.
    Exact,
    /// The one name that differs only in case will do.
    Bare,
    /// It is text where it is compared with a column, and otherwise an error.
    DoubleQuoted,
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
}

impl Comparison {
    /// The operator that gives the same answer with the operands swapped.
    pub(crate) fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            Self::Eq | Self::NotEq => self,
        }
    }
}

/// Where a comparison puts NaN. Either way, `-0.0` equals `0.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NanOrder {
    /// As in SQL: NaN equals itself and is greater than every number.
    Greatest,
    /// As in IEEE 754: only `<>` holds for NaN.
    Unordered,
}

/// The top-level column with exactly this name. [`Expr::field`] reaches into structs.
pub fn col(name: impl Into<String>) -> Expr {
    Expr::column(name, Spelling::Exact)
}

/// A constant.
pub fn lit(value: impl Into<Literal>) -> Expr {
    Expr::new(Kind::Literal(value.into()), Vec::new())
}

impl<T: Into<Literal>> From<T> for Expr {
    fn from(value: T) -> Self {
        lit(value)
    }
}

macro_rules! comparisons {
    ($($method:ident $variant:ident $sql:literal)*) => {$(
        #[doc = concat!("`self ", $sql, " other`")]
        pub fn $method(self, other: impl Into<Expr>) -> Self {
            self.compare(Comparison::$variant, NanOrder::Greatest, other)
        }
    )*};
}

impl Expr {
    fn new(kind: Kind, args: Vec<Expr>) -> Self {
        let mut node = Node { kind, args: Vec::with_capacity(args.len()), depth: 1, nodes: 1 };
        args.into_iter().for_each(|arg| node.push(arg));
        node.finish()
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// The name as it was written, if this is just a top-level column.
    pub fn as_column(&self) -> Option<&str> {
        if let Kind::Column(name, _) = self.kind() { Some(name) } else { None }
    }

    pub(crate) fn args(&self) -> &[Expr] {
        &self.0.args
    }

    /// A top-level column.
    pub fn column(name: impl Into<String>, spelling: Spelling) -> Self {
        Self::new(Kind::Column(name.into(), spelling), Vec::new())
    }

    /// A member of this struct.
    pub fn member(self, name: impl Into<String>, spelling: Spelling) -> Self {
        Self::new(Kind::Member(name.into(), spelling), vec![self])
    }

    /// The member of this struct with exactly this name.
    pub fn field(self, name: impl Into<String>) -> Self {
        self.member(name, Spelling::Exact)
    }

    /// A call of the SQL function `name`, in any case.
    pub fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Self {
        Self::new(Kind::Call(name.to_lowercase()), args.into_iter().collect())
    }

    /// `CASE WHEN condition THEN result ... ELSE otherwise END`
    pub fn case(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Expr) -> Self {
        let mut args: Vec<_> = branches.into_iter().flat_map(<[Expr; 2]>::from).collect();
        if args.is_empty() {
            return otherwise;
        }
        args.push(otherwise);
        Self::new(Kind::Case, args)
    }

    /// Any comparison, with a choice of how NaN compares.
    pub fn compare(self, comparison: Comparison, nan: NanOrder, other: impl Into<Expr>) -> Self {
        Self::new(Kind::Compare(comparison, nan), vec![self, other.into()])
    }

    comparisons!(eq Eq "=" not_eq NotEq "<>" lt Lt "<" lt_eq LtEq "<=" gt Gt ">" gt_eq GtEq ">=");

    /// `self IS NOT DISTINCT FROM other`: equality by which null equals null.
    pub fn not_distinct_from(self, other: impl Into<Expr>) -> Self {
        Self::new(Kind::NotDistinct, vec![self, other.into()])
    }

    /// `self BETWEEN low AND high`
    pub fn between(self, low: impl Into<Expr>, high: impl Into<Expr>) -> Self {
        self.clone().gt_eq(low).and(self.lt_eq(high))
    }

    /// `self IN (list)`
    pub fn is_in<T: Into<Expr>>(self, list: impl IntoIterator<Item = T>) -> Self {
        Self::new(Kind::In, [self].into_iter().chain(list.into_iter().map(T::into)).collect())
    }

    /// `self LIKE pattern`, where a backslash escapes `%` and `_`.
    pub fn like(self, pattern: impl Into<Expr>) -> Self {
        Self::call("like", [self, pattern.into()])
    }

    /// `self ILIKE pattern`
    pub fn ilike(self, pattern: impl Into<Expr>) -> Self {
        Self::call("ilike", [self, pattern.into()])
    }

    /// `self AND other`
    pub fn and(self, other: impl Into<Expr>) -> Self {
        self.chain(Kind::And, other.into())
    }

    /// `self OR other`
    pub fn or(self, other: impl Into<Expr>) -> Self {
        self.chain(Kind::Or, other.into())
    }

    fn chain(self, kind: Kind, other: Expr) -> Self {
        let mut node = if *self.kind() == kind {
            Arc::unwrap_or_clone(self.0)
        } else {
            let mut node = Node { kind, args: Vec::new(), depth: 1, nodes: 1 };
            node.push(self);
            node
        };
        if *other.kind() == node.kind {
            other.args().iter().for_each(|arg| node.push(arg.clone()));
        } else {
            node.push(other);
        }
        node.finish()
    }

    /// `self IS NULL`
    pub fn is_null(self) -> Self {
        Self::new(Kind::IsNull, vec![self])
    }

    /// `self IS NOT NULL`
    pub fn is_not_null(self) -> Self {
        !self.is_null()
    }

    /// `self IS TRUE`, which is never null.
    pub fn is_true(self) -> Self {
        Self::new(Kind::IsTrue, vec![self])
    }

    /// `CAST(self AS to)`. A value that does not convert is an error.
    pub fn cast(self, to: DataType) -> Self {
        Self::new(Kind::Cast { to, or_null: false }, vec![self])
    }

    /// `TRY_CAST(self AS to)`. A value that does not convert becomes null.
    pub fn try_cast(self, to: DataType) -> Self {
        Self::new(Kind::Cast { to, or_null: true }, vec![self])
    }
}

impl Node {
    fn push(&mut self, arg: Expr) {
        self.depth = self.depth.max(arg.0.depth + 1);
        self.nodes = self.nodes.saturating_add(arg.0.nodes);
        self.args.push(arg);
    }

    fn finish(self) -> Expr {
        Expr(Arc::new(if self.depth > MAX_DEPTH || self.nodes > MAX_NODES {
            Node { kind: Kind::TooLarge, args: Vec::new(), depth: MAX_DEPTH, nodes: 1 }
        } else {
            self
        }))
    }
}

impl std::ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        Expr::new(Kind::Not, vec![self])
    }
}

impl std::ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Expr::call("negate", [self])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $function:literal)*) => {$(
        impl<T: Into<Expr>> std::ops::$operator<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::call($function, [self, other.into()])
            }
        }
    )*};
}

operators!(Add add "add" Sub sub "subtract" Mul mul "multiply" Div div "divide" Rem rem "mod");
