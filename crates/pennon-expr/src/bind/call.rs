//! The functions: their names, and what each takes.

use std::sync::Arc;

use arrow_arith::temporal::DatePart;
use arrow_array::TimestampMicrosecondArray;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use pennon_format::{Error, Result};

use super::compare::{check_comparable, compare, set_of};
use super::types::{
    cast, common, convert, decimal, digits, is_bytes, meeting_type, unify, value_type,
};
use super::{all, any, choose, node, not, test, unknown};
use crate::eval::{list_parts, plain, result_type};
use crate::{Bound, Comparison, Function, Literal, NanOrder, Op};

/// What an argument may be.
#[derive(Clone, Copy)]
enum Takes {
    Text,
    TextOrBytes,
    /// Text that is the same for every row.
    Constant,
    Integer,
    Number,
    Double,
    List,
}

/// The function, its parameters, and how many of them are required.
fn signature(name: &str) -> Option<(Function, &'static [Takes], usize)> {
    use Function as F;
    use Takes::*;
    Some(match name {
        "abs" => (F::Abs, &[Number], 1),
        "round" => (F::Round, &[Number, Integer], 1),
        "floor" => (F::Floor, &[Number], 1),
        "ceil" | "ceiling" => (F::Ceil, &[Number], 1),
        "trunc" => (F::Trunc, &[Number], 1),
        "sqrt" => (F::Sqrt, &[Double], 1),
        "ln" => (F::Ln, &[Double], 1),
        "log" | "log10" => (F::Log10, &[Double], 1),
        "log2" => (F::Log2, &[Double], 1),
        "exp" => (F::Exp, &[Double], 1),
        "pow" | "power" => (F::Power, &[Double, Double], 2),
        "isnan" | "is_nan" => (F::IsNan, &[Number], 1),
        "isinf" => (F::IsInf, &[Double], 1),
        "signbit" => (F::SignBit, &[Double], 1),
        "like" => (F::Like, &[Text, Text], 2),
        "ilike" => (F::ILike, &[Text, Text], 2),
        "starts_with" => (F::StartsWith, &[Text, Text], 2),
        "ends_with" => (F::EndsWith, &[Text, Text], 2),
        "contains" => (F::Contains, &[Text, Text], 2),
        "regexp_like" | "regexp_match" | "regexp_matches" => {
            (F::RegexpLike, &[Text, Constant, Constant], 2)
        }
        "lower" => (F::Lower, &[Text], 1),
        "upper" => (F::Upper, &[Text], 1),
        "length" | "char_length" | "character_length" => (F::Length, &[Text], 1),
        "octet_length" => (F::OctetLength, &[TextOrBytes], 1),
        "trim" | "btrim" => (F::Trim, &[Text, Text], 1),
        "ltrim" => (F::LTrim, &[Text, Text], 1),
        "rtrim" => (F::RTrim, &[Text, Text], 1),
        "substr" | "substring" => (F::Substr, &[Text, Integer, Integer], 2),
        "left" => (F::Left, &[Text, Integer], 2),
        "right" => (F::Right, &[Text, Integer], 2),
        "replace" => (F::Replace, &[Text, Text, Text], 3),
        "strpos" | "instr" => (F::StrPos, &[Text, Text], 2),
        "array_length" | "list_length" | "cardinality" => (F::ArrayLength, &[List], 1),
        "array_element" => (F::ArrayElement, &[List, Integer], 2),
        _ => return None,
    })
}

fn date_part(name: &str) -> Option<DatePart> {
    Some(match name.strip_suffix('s').unwrap_or(name) {
        "year" => DatePart::Year,
        "isoyear" => DatePart::YearISO,
        "quarter" => DatePart::Quarter,
        "month" => DatePart::Month,
        "week" => DatePart::Week,
        "day" => DatePart::Day,
        "dow" | "dayofweek" => DatePart::DayOfWeekSunday0,
        "isodow" => DatePart::DayOfWeekMonday1,
        "doy" | "dayofyear" => DatePart::DayOfYear,
        "hour" => DatePart::Hour,
        "minute" => DatePart::Minute,
        "second" => DatePart::Second,
        _ => return None,
    })
}

fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => Some(value_type(item.data_type())),
        _ => None,
    }
}

/// A call whose arguments have their final types. The kernel itself says what comes out.
fn apply(function: Function, args: Vec<Bound>) -> Result<Bound> {
    let data_type = result_type(function, &args)?;
    node(Op::Call(function), args, data_type)
}

pub(super) fn call(name: &str, args: Vec<Bound>) -> Result<Bound> {
    let types: Vec<_> = args.iter().map(|arg| arg.data_type().clone()).collect();
    let found = match signature(name) {
        Some((Function::Length, ..)) if types.first().and_then(item_type).is_some() => {
            return call("array_length", args);
        }
        Some((Function::Length, ..)) if types.first().is_some_and(is_bytes) => {
            return call("octet_length", args);
        }
        Some((function, takes, required)) if (required..=takes.len()).contains(&args.len()) => {
            regular(function, takes, args)?
        }
        Some(_) => None,
        None => special(name, args)?,
    };
    found.ok_or_else(|| {
        let types: Vec<_> = types.iter().map(DataType::to_string).collect();
        Error::invalid(format_args!("there is no function {name}({})", types.join(", ")))
    })
}

fn regular(function: Function, takes: &[Takes], args: Vec<Bound>) -> Result<Option<Bound>> {
    let text = args.iter().map(Bound::data_type).find(|t| t.is_string()).unwrap_or(&Utf8).clone();
    let mut converted = Vec::with_capacity(args.len());
    for (arg, takes) in args.into_iter().zip(takes) {
        let own = arg.data_type().clone();
        let to = match takes {
            Takes::Text if own.is_string() || own == Null => &text,
            Takes::TextOrBytes if own.is_string() || is_bytes(&own) => &own,
            Takes::Constant if arg.as_literal().and_then(Literal::as_str).is_some() => &own,
            Takes::Integer if own.is_integer() || own == Null => &Int64,
            Takes::Number if own == Float16 => &Float32,
            Takes::Number => match digits(&own) {
                Some((whole, scale)) if !own.is_integer() => {
                    // Rounding up may need one more digit.
                    &decimal(whole + i16::from(whole + scale != 38), scale, false)
                }
                _ if own.is_numeric() => &own,
                _ if own == Null => &Float64,
                _ => return Ok(None),
            },
            Takes::Double if own.is_numeric() || own == Null => &Float64,
            Takes::List if item_type(&own).is_some() => &own,
            _ => return Ok(None),
        };
        converted.push(convert(arg, to)?);
    }
    apply(function, converted).map(Some)
}

/// The functions whose types depend on each other, and those that stand for other expressions.
fn special(name: &str, args: Vec<Bound>) -> Result<Option<Bound>> {
    use Function as F;
    let sql = NanOrder::Greatest;
    let as_text = |arg: &Bound| cast(arg.clone(), &Utf8, false);
    if let (Some(comparison), [left, right]) =
        (Comparison::ALL.into_iter().find(|c| c.ieee_name() == name), &args[..])
    {
        return compare(comparison, NanOrder::Unordered, left.clone(), right.clone()).map(Some);
    }
    Ok(Some(match (name, &args[..]) {
        ("add", [_, _]) => return arithmetic(F::Add, args),
        ("subtract", [_, _]) => return arithmetic(F::Subtract, args),
        ("multiply", [_, _]) => return arithmetic(F::Multiply, args),
        ("divide", [_, _]) => return arithmetic(F::Divide, args),
        ("mod", [_, _]) => return arithmetic(F::Mod, args),
        ("negate", [value]) => match value.data_type() {
            Null => value.clone(),
            own if own.is_unsigned_integer() => {
                let signed = common(own, &Int8).unwrap_or(Int64);
                apply(F::Negate, vec![convert(value.clone(), &signed)?])?
            }
            _ => apply(F::Negate, args)?,
        },
        ("||", [left, right]) => apply(F::Concat, vec![as_text(left)?, as_text(right)?])?,
        ("concat", [_, ..]) => {
            let or_empty = |arg| call("coalesce", vec![as_text(arg)?, Bound::constant("")]);
            apply(F::Concat, args.iter().map(or_empty).collect::<Result<_>>()?)?
        }
        ("coalesce", [_, ..]) | ("ifnull" | "nvl", [_, _]) => {
            let (args, data_type) = unify(args)?;
            node(Op::Coalesce, args, data_type)?
        }
        ("nullif", [value, other]) => {
            let equal = compare(Comparison::Eq, sql, value.clone(), other.clone())?;
            choose(vec![equal], vec![Bound::constant(Literal::null()), value.clone()])?
        }
        ("greatest" | "least", [first, rest @ ..]) if rest.len() < 8 => {
            let wins = if name == "least" { Comparison::LtEq } else { Comparison::GtEq };
            rest.iter().try_fold(first.clone(), |best, next| {
                let stays = compare(wins, sql, best.clone(), next.clone())?;
                let stays = any(vec![stays, test(Op::IsNull, next.clone())?]);
                choose(vec![stays], vec![best, next.clone()])
            })?
        }
        ("isfinite", [_]) => not(any(vec![call("isnan", args.clone())?, call("isinf", args)?]))?,
        ("now" | "current_timestamp", []) => {
            let now = TimestampMicrosecondArray::from(vec![chrono::Utc::now().timestamp_micros()]);
            Bound::constant(Literal(Arc::new(now.with_timezone("UTC"))))
        }
        ("current_date", []) => cast(call("now", args)?, &Date32, false)?,
        ("to_date", [value]) => cast(value.clone(), &Date32, false)?,
        ("to_timestamp", [value]) => {
            let unit = if value.data_type().is_integer() {
                TimeUnit::Second
            } else {
                TimeUnit::Microsecond
            };
            if value.data_type().is_numeric() && unit != TimeUnit::Second {
                return Ok(None);
            }
            cast(value.clone(), &Timestamp(unit, None), false)?
        }
        ("date_part" | "datepart", [part, value]) => {
            let Some(part) = part.as_literal().and_then(Literal::as_str) else { return Ok(None) };
            let part = date_part(&part.to_lowercase())
                .ok_or_else(|| Error::invalid(format_args!("{part:?} is not a part of a date")))?;
            apply(F::DatePart(part), vec![value.clone()])?
        }
        ("date_trunc" | "datetrunc", [part, value]) => {
            use DatePart::*;
            let part = part.as_literal().and_then(Literal::as_str).map(str::to_lowercase);
            let (Some(part), Some(to)) = (
                part.as_deref().and_then(date_part),
                common(value.data_type(), &Timestamp(TimeUnit::Second, None)),
            ) else {
                return Ok(None);
            };
            if !matches!(part, Year | Quarter | Month | Week | Day | Hour | Minute | Second) {
                return Err(Error::invalid(format_args!("cannot truncate a time to its {part}")));
            }
            apply(F::DateTrunc(part), vec![convert(value.clone(), &to)?])?
        }
        ("make_array", _) => apply(F::MakeArray, unify(args)?.0)?,
        ("array_has" | "array_contains" | "list_has" | "list_contains", [list, item]) => {
            let Some(items) = item_type(list.data_type()) else { return Ok(None) };
            match item.as_literal() {
                Some(item) if item.is_null() => unknown(),
                Some(item) => has_any(list, std::slice::from_ref(item))?,
                None => {
                    let Some(to) = common(items, item.data_type()) else { return Ok(None) };
                    check_comparable(&to)?;
                    apply(F::ArrayHas, vec![list.clone(), convert(item.clone(), &to)?])?
                }
            }
        }
        ("array_has_any" | "list_has_any" | "array_has_all" | "list_has_all", [list, wanted]) => {
            if item_type(list.data_type()).is_none() {
                return Ok(None);
            }
            has_listed(name, list, wanted)?
        }
        (_, [value]) if value.data_type().is_temporal() => match date_part(name) {
            Some(part) => apply(F::DatePart(part), args)?,
            None => return Ok(None),
        },
        _ => return Ok(None),
    }))
}

fn has_any(list: &Bound, wanted: &[Literal]) -> Result<Bound> {
    let items = item_type(list.data_type()).unwrap_or(&Null);
    test(Op::HasAny(set_of(wanted, items)?), list.clone())
}

/// `array_has_any` and `array_has_all`, which pass over nulls in either list.
fn has_listed(name: &str, list: &Bound, wanted: &Bound) -> Result<Bound> {
    let Some(wanted) = wanted.as_literal() else {
        return Err(Error::invalid(format_args!("the second list of {name} must be constant")));
    };
    if wanted.is_null() {
        return Ok(unknown());
    }
    let (items, ranges) = list_parts(&wanted.0)?;
    let items = plain(items)?;
    let wanted = ranges[0].clone().map(|at| Literal(items.slice(at, 1)));
    let wanted: Vec<_> = wanted.filter(|item| !item.is_null()).collect();
    if name.ends_with("any") {
        has_any(list, &wanted)
    } else if wanted.is_empty() {
        not(has_any(list, &[])?)
    } else {
        Ok(all(wanted.chunks(1).map(|item| has_any(list, item)).collect::<Result<_>>()?))
    }
}

fn arithmetic(function: Function, args: Vec<Bound>) -> Result<Option<Bound>> {
    let (a, b) = (args[0].data_type(), args[1].data_type());
    let types = if *a == Null || *b == Null {
        return Ok(Some(Bound::constant(Literal::null_of(&meeting_type(&args)?))));
    } else if a.is_numeric() && b.is_numeric() {
        match (meeting_type(&args)?, digits(a), digits(b)) {
            (met, ..) if met.is_integer() || met.is_floating() => [met.clone(), met],
            (_, Some(x), Some(y)) if function != Function::Divide => {
                let wide = (x.0 + x.1).max(y.0 + y.1) > 38 || x.1 + y.1 > 38;
                [decimal(x.0, x.1, wide), decimal(y.0, y.1, wide)]
            }
            _ if a.is_integer() && b.is_integer() => [Int64, Int64],
            _ => [Float64, Float64],
        }
    } else if !matches!(function, Function::Add | Function::Subtract) {
        return Ok(None);
    } else {
        let fine = |instant: &DataType| common(instant, &Timestamp(TimeUnit::Microsecond, None));
        match (a, b) {
            (Interval(_) | Duration(_), Timestamp(..) | Date32 | Date64)
                if function == Function::Add =>
            {
                return arithmetic(function, args.into_iter().rev().collect());
            }
            (Date32, Date32) if function == Function::Subtract => [Int32, Int32],
            (Date32, days) if days.is_integer() => {
                let days = args.into_iter().map(|arg| cast(arg, &Int32, false));
                let sum = apply(function, days.collect::<Result<_>>()?)?;
                return cast(sum, &Date32, false).map(Some);
            }
            (Timestamp(..) | Date32 | Date64, Interval(_)) => [fine(a).unwrap_or(Null), b.clone()],
            (Timestamp(..) | Date32 | Date64, Duration(unit)) => {
                match common(a, &Timestamp(*unit, None)) {
                    Some(Timestamp(unit, zone)) => [Timestamp(unit, zone), Duration(unit)],
                    _ => return Ok(None),
                }
            }
            _ => match common(a, b).filter(DataType::is_temporal) {
                Some(met) => [met.clone(), met],
                None => return Ok(None),
            },
        }
    };
    let args = args.into_iter().zip(&types).map(|(arg, to)| convert(arg, to));
    apply(function, args.collect::<Result<_>>()?).map(Some)
}
