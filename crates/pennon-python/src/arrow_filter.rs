//! A `pyarrow.compute.Expression` as an [`Expr`] that selects the rows that pyarrow would.
//!
//! The expression pickles as an Arrow IPC file. The schema's metadata lists the tree in prefix
//! order, with repeated keys, and the one row holds the constants and the options of calls.

use std::io::Cursor;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_schema::DataType;
use pennon::expr::{Comparison, Expr, Literal, NanOrder, col, lit};
use pennon_format::{Error, Result};

fn malformed() -> Error {
    Error::invalid("the pyarrow expression is malformed")
}

/// The keys and values that describe the tree. Arrow's own map would drop the repeats.
fn entries(file: &[u8]) -> Option<Vec<(&str, &str)>> {
    let (rest, trailer) = file.split_last_chunk::<10>()?;
    let length = arrow_ipc::reader::read_footer_length(*trailer).ok()?;
    let footer = arrow_ipc::root_as_footer(rest.get(rest.len().checked_sub(length)?..)?).ok()?;
    footer.schema()?.custom_metadata()?.iter().map(|pair| pair.key().zip(pair.value())).collect()
}

/// Gives the type of a value that is a float, since some calls treat those in a way of their own.
type FloatType<'a> = &'a dyn Fn(&Expr) -> Option<DataType>;

pub(crate) fn decode(file: &[u8], float_type: FloatType<'_>, nan: NanOrder) -> Result<Expr> {
    let mut reader =
        arrow_ipc::reader::FileReader::try_new(Cursor::new(file), None).map_err(Error::invalid)?;
    let row: RecordBatch = reader.next().ok_or_else(malformed)?.map_err(Error::invalid)?;
    let constant = |at: &str| {
        at.parse().ok().and_then(|at: usize| row.columns().get(at)).ok_or_else(malformed)
    };

    let mut operands = Vec::new();
    // For each open call, where its operands start, and its options.
    let mut calls: Vec<(usize, Option<&StructArray>)> = Vec::new();
    let mut entries = entries(file).ok_or_else(malformed)?.into_iter();
    while let Some((key, value)) = entries.next() {
        match key {
            "literal" => operands.push(lit(Literal::from_array(constant(value)?, 0)?)),
            "field_ref" => operands.push(col(value)),
            "nested_field_ref" => {
                let mut names = entries.by_ref().take(value.parse().map_err(|_| malformed())?);
                let column = col(names.next().ok_or_else(malformed)?.1);
                operands.push(names.fold(column, |parent, (_, name)| parent.field(name)));
            }
            "call" => calls.push((operands.len(), None)),
            "options" => {
                calls.last_mut().ok_or_else(malformed)?.1 = constant(value)?.as_struct_opt()
            }
            "end" => {
                let (start, options) = calls.pop().ok_or_else(malformed)?;
                let args = operands.split_off(start);
                operands.push(Call { name: value, options, float_type, nan }.translate(args)?);
            }
            _ => return Err(malformed()),
        }
    }
    operands.pop().ok_or_else(malformed)
}

struct Call<'a> {
    name: &'a str,
    options: Option<&'a StructArray>,
    float_type: FloatType<'a>,
    nan: NanOrder,
}

impl Call<'_> {
    fn unsupported(&self) -> Error {
        Error::unsupported(format_args!(
            "this use of the pyarrow function {} is not supported in filters",
            self.name
        ))
    }

    fn option(&self, name: &str) -> Result<&ArrayRef> {
        self.options
            .and_then(|options| options.column_by_name(name))
            .ok_or_else(|| self.unsupported())
    }

    fn flag(&self, name: &str) -> bool {
        self.option(name).is_ok_and(|flag| flag.as_boolean_opt().is_some_and(|flag| flag.value(0)))
    }

    fn text(&self, name: &str) -> Result<&str> {
        Ok(self.option(name)?.as_string_opt::<i32>().ok_or_else(malformed)?.value(0))
    }

    fn translate(&self, args: Vec<Expr>) -> Result<Expr> {
        let name = self.name.strip_suffix("_checked").unwrap_or(self.name);
        let args = match <[Expr; 1]>::try_from(args) {
            Ok([value]) if name != "coalesce" => return self.unary(name, value),
            Ok(one) => one.into(),
            Err(args) => args,
        };
        match (name, &args[..]) {
            ("coalesce", _) => Ok(Expr::call(name, args)),
            ("if_else", [when, yes, no]) => {
                let branches = [(when.clone(), yes.clone()), (!when.clone(), no.clone())];
                Ok(Expr::case(branches, lit(Literal::null())))
            }
            _ => {
                let [left, right] = args.try_into().map_err(|_| self.unsupported())?;
                self.binary(name, left, right)
            }
        }
    }

    fn binary(&self, name: &str, left: Expr, right: Expr) -> Result<Expr> {
        let comparison = match name {
            "equal" => Comparison::Eq,
            "not_equal" | "xor" => Comparison::NotEq,
            "less" => Comparison::Lt,
            "less_equal" => Comparison::LtEq,
            "greater" => Comparison::Gt,
            "greater_equal" => Comparison::GtEq,
            "and_kleene" => return Ok(left.and(right)),
            "or_kleene" => return Ok(left.or(right)),
            "and_not_kleene" => return Ok(left.and(!right)),
            "add" | "subtract" | "multiply" | "divide" | "power" => {
                return Ok(Expr::call(name, [left, right]));
            }
            _ => return Err(self.unsupported()),
        };
        Ok(left.compare(comparison, self.nan, right))
    }

    fn unary(&self, name: &str, value: Expr) -> Result<Expr> {
        let function = match name {
            "invert" => return Ok(!value),
            "is_valid" => return Ok(value.is_not_null()),
            "is_null" if self.flag("nan_is_null") && (self.float_type)(&value).is_some() => {
                return Ok(value.clone().is_null().or(Expr::call("isnan", [value])));
            }
            "is_null" => return Ok(value.is_null()),
            "is_in" => return self.is_in(value),
            "cast" => return Ok(value.cast(self.option("to_type")?.data_type().clone())),
            "match_like"
            | "match_substring"
            | "match_substring_regex"
            | "starts_with"
            | "ends_with" => {
                return self.matches(name, value);
            }
            "utf8_trim" | "utf8_ltrim" | "utf8_rtrim" => {
                return Ok(Expr::call(
                    &name["utf8_".len()..],
                    [value, lit(self.text("characters")?)],
                ));
            }
            "struct_field" => {
                let path = self.text("field_ref")?.strip_prefix('.');
                let path = path
                    .filter(|path| !path.contains(['\\', '[']))
                    .ok_or_else(|| self.unsupported())?;
                return Ok(path.split('.').fold(value, Expr::field));
            }
            "is_nan" => "isnan",
            "is_inf" => "isinf",
            "is_finite" => "isfinite",
            "utf8_lower" => "lower",
            "utf8_upper" => "upper",
            "utf8_length" => "length",
            "binary_length" => "octet_length",
            "list_value_length" => "array_length",
            "day_of_year" => "doy",
            "iso_week" => "week",
            "iso_year" => "isoyear",
            "negate" | "abs" | "floor" | "ceil" | "trunc" | "sqrt" | "exp" | "ln" | "log10"
            | "log2" | "year" | "quarter" | "month" | "day" | "hour" | "minute" | "second" => name,
            _ => return Err(self.unsupported()),
        };
        Ok(Expr::call(function, [value]))
    }

    fn matches(&self, name: &str, value: Expr) -> Result<Expr> {
        let (pattern, any_case) = (self.text("pattern")?, self.flag("ignore_case"));
        let escaped = pattern.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
        Ok(match (name, any_case) {
            ("match_substring_regex", _) => Expr::call(
                "regexp_like",
                [value, lit(pattern), lit(if any_case { "i" } else { "" })],
            ),
            ("match_like", false) => value.like(pattern),
            ("match_like", true) => value.ilike(pattern),
            ("match_substring", false) => Expr::call("contains", [value, lit(pattern)]),
            ("match_substring", true) => value.ilike(format!("%{escaped}%")),
            (_, false) => Expr::call(name, [value, lit(pattern)]),
            ("starts_with", true) => value.ilike(format!("{escaped}%")),
            (_, true) => value.ilike(format!("%{escaped}")),
        })
    }

    /// Unlike SQL's `IN`, this is never null, finds null in the set, and tells `-0.0` from `0.0`.
    fn is_in(&self, value: Expr) -> Result<Expr> {
        let set = self.option("value_set")?.as_list_opt::<i32>().ok_or_else(malformed)?.value(0);
        let nulls = arrow_cast::cast(self.option("null_matching_behavior")?, &DataType::Int64);
        let finds_null = match nulls.map_err(Error::invalid)?.as_primitive::<Int64Type>().value(0) {
            0 => set.logical_null_count() > 0,
            1 => false,
            _ => return Err(self.unsupported()),
        };
        let float_type = (self.float_type)(&value).filter(|_| set.data_type().is_numeric());
        // pyarrow rounds a set of floats to the value's width, so 0.1 finds what was stored for it.
        let set = match &float_type {
            Some(to) if set.data_type().is_floating() => {
                arrow_cast::cast(&set, to).map_err(Error::invalid)?
            }
            _ => set,
        };
        let doubles = float_type.map(|_| arrow_cast::cast(&set, &DataType::Float64));
        let doubles = doubles.transpose().map_err(Error::invalid)?;
        let (mut listed, mut zeros) = (Vec::with_capacity(set.len()), [false; 2]);
        for at in 0..set.len() {
            match doubles.as_ref().map(|doubles| doubles.as_primitive::<Float64Type>().value(at)) {
                Some(zero @ 0.0) if set.is_valid(at) => {
                    zeros[usize::from(zero.is_sign_negative())] = true
                }
                _ => listed.push(Literal::from_array(&set, at)?),
            }
        }
        let mut found = value.clone().is_in(listed);
        for negative in [false, true].into_iter().filter(|negative| zeros[usize::from(*negative)]) {
            let sign = Expr::call("signbit", [value.clone()]).eq(negative);
            found = found.or(value.clone().eq(0).and(sign));
        }
        Ok(if finds_null { found.is_true().or(value.is_null()) } else { found.is_true() })
    }
}
