//! Expressions as SQL that parses back to the same meaning.

use std::fmt::{self, Debug, Display, Formatter};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;

use crate::eval::{cast, list_parts};
use crate::exact::{Exact, float_of};
use crate::expr::Kind;
use crate::{Comparison, Expr, Literal, NanOrder, Spelling};

impl Comparison {
    pub(crate) const ALL: [Self; 6] =
        [Self::Eq, Self::NotEq, Self::Lt, Self::LtEq, Self::Gt, Self::GtEq];

    fn symbol(self) -> &'static str {
        ["=", "<>", "<", "<=", ">", ">="][self as usize]
    }

    /// The SQL function that compares like this with [`NanOrder::Unordered`].
    pub(crate) fn ieee_name(self) -> &'static str {
        ["ieee_eq", "ieee_ne", "ieee_lt", "ieee_le", "ieee_gt", "ieee_ge"][self as usize]
    }
}

fn infix(expr: &Expr) -> Option<&'static str> {
    Some(match expr.kind() {
        Kind::Compare(comparison, NanOrder::Greatest) => comparison.symbol(),
        Kind::NotDistinct => "IS NOT DISTINCT FROM",
        Kind::And => "AND",
        Kind::Or => "OR",
        Kind::Call(name) if expr.args().len() == 2 => match name.as_str() {
            "add" => "+",
            "subtract" => "-",
            "multiply" => "*",
            "divide" => "/",
            "mod" => "%",
            "like" => "LIKE",
            "ilike" => "ILIKE",
            "||" => "||",
            _ => return None,
        },
        _ => return None,
    })
}

/// An expression in parentheses, if an operator next to it could tear it apart.
struct Operand<'a>(&'a Expr);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_open = matches!(self.0.kind(), Kind::In | Kind::Not | Kind::IsNull | Kind::IsTrue);
        if is_open || infix(self.0).is_some() {
            write!(f, "({})", self.0)
        } else {
            write!(f, "{}", self.0)
        }
    }
}

fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

pub(crate) fn name(name: &str, spelling: Spelling) -> String {
    match spelling {
        Spelling::Bare if is_word(name) => name.to_owned(),
        Spelling::DoubleQuoted => quoted(name, "\""),
        _ => quoted(name, "`"),
    }
}

fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn write_cast(
    f: &mut Formatter<'_>,
    value: &dyn Display,
    to: &DataType,
    or_null: bool,
) -> fmt::Result {
    let function = if or_null { "arrow_try_cast" } else { "arrow_cast" };
    write!(f, "{function}({value}, {})", quoted(&to.to_string(), "'"))
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let args = self.args();
        if let Some(operator) = infix(self) {
            return f.write_str(&join(args.iter().map(Operand), &format!(" {operator} ")));
        }
        match self.kind() {
            Kind::Column(column, spelling) => f.write_str(&name(column, *spelling)),
            Kind::Member(member, spelling) => {
                write!(f, "{}.{}", Operand(&args[0]), name(member, *spelling))
            }
            Kind::Literal(value) => write!(f, "{value}"),
            Kind::Compare(comparison, _) => {
                write!(f, "{}({})", comparison.ieee_name(), join(args, ", "))
            }
            Kind::In => write!(f, "{} IN ({})", Operand(&args[0]), join(&args[1..], ", ")),
            Kind::Not => write!(f, "NOT {}", Operand(&args[0])),
            Kind::IsNull => write!(f, "{} IS NULL", Operand(&args[0])),
            Kind::IsTrue => write!(f, "{} IS TRUE", Operand(&args[0])),
            Kind::Case => {
                f.write_str("CASE")?;
                for branch in args.chunks_exact(2) {
                    write!(f, " WHEN {} THEN {}", branch[0], branch[1])?;
                }
                write!(f, " ELSE {} END", args[args.len() - 1])
            }
            Kind::Cast { to, or_null } => write_cast(f, &args[0], to, *or_null),
            Kind::Call(function) => {
                write!(f, "{}({})", name(function, Spelling::Bare), join(args, ", "))
            }
            Kind::TooLarge => f.write_str("<too large>"),
            Kind::NotDistinct | Kind::And | Kind::Or => unreachable!("written as infix"),
        }
    }
}

impl Debug for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({self})")
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use DataType::*;
        let data_type = self.data_type();
        if self.is_null() {
            return f.write_str("NULL");
        }
        if let Some(text) = self.as_str() {
            return f.write_str(&quoted(text, "'"));
        }
        if let Some(float) = float_of(self) {
            return match data_type {
                Float64 if float.is_finite() => write!(f, "{float:e}"),
                _ => write_cast(f, &format_args!("'{float:e}'"), data_type, false),
            };
        }
        if let Ok((items, ranges)) = list_parts(&self.0) {
            let items = ranges[0].clone().map(|item| Literal(items.slice(item, 1)));
            return write!(f, "[{}]", join(items, ", "));
        }
        let text = array_value_to_string(&self.0, 0).unwrap_or_else(|error| error.to_string());
        match data_type {
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => write!(f, "X'{text}'"),
            Boolean => f.write_str(if self.0.as_boolean().value(0) { "TRUE" } else { "FALSE" }),
            _ if data_type.is_numeric() => f.write_str(&text),
            Date32 if text.len() == 10 => write!(f, "DATE '{text}'"),
            Timestamp(_, None) if text.find('T') == Some(10) => write!(f, "TIMESTAMP '{text}'"),
            Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_) | Duration(_) => {
                let narrow = data_type.primitive_width() == Some(4);
                let ticks = Exact::ticks(self).unwrap_or_default();
                if narrow {
                    write_cast(f, &format_args!("CAST({ticks} AS int)"), data_type, false)
                } else {
                    write_cast(f, &ticks, data_type, false)
                }
            }
            _ => {
                let as_text = cast(&self.0, &Utf8, false).map(Literal);
                let text = as_text.as_ref().ok().and_then(Literal::as_str).unwrap_or(&text);
                write_cast(f, &quoted(text, "'"), data_type, false)
            }
        }
    }
}
