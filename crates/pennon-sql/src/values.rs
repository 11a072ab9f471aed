//! Constants and type names.

use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use pennon_expr::{Expr, Literal, lit};
use pennon_format::{Error, Result};
use sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo, Value};

pub(crate) fn literal(value: &Value) -> Result<Expr> {
    Ok(match value {
        Value::Null => lit(Literal::null()),
        Value::Boolean(truth) => lit(*truth),
        Value::Number(digits, _) => lit(Literal::number(digits)?),
        Value::SingleQuotedString(text) => lit(text.as_str()),
        Value::HexStringLiteral(digits) => {
            let byte = |pair: &[u8]| {
                let digit = |at: usize| char::from(*pair.get(at)?).to_digit(16);
                Some((digit(0)? * 16 + digit(1)?) as u8)
            };
            let bytes: Option<Vec<u8>> = digits.as_bytes().chunks(2).map(byte).collect();
            lit(&*bytes
                .ok_or_else(|| Error::invalid(format_args!("{value} is not whole bytes")))?)
        }
        other => return Err(Error::invalid(format_args!("{other} is not supported"))),
    })
}

/// The text, if `tree` is a string constant.
pub(crate) fn text_of(tree: &ast::Expr) -> Option<&str> {
    match tree {
        ast::Expr::Value(ast::ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => {
            Some(text)
        }
        _ => None,
    }
}

/// The Arrow type for a cast. If it is of a constant `text`, the type has room for all its digits
/// and for its time zone.
pub(crate) fn data_type(sql: &ast::DataType, text: Option<&str>) -> Result<DataType> {
    use ast::DataType as Sql;
    let unsupported = || Error::invalid(format_args!("the type {sql} is not supported"));
    let fraction = text.and_then(|text| text.split_once('.')).map_or("", |(_, fraction)| fraction);
    let written = fraction.bytes().take_while(u8::is_ascii_digit).count() as u64;
    let unit = |precision: &Option<u64>| match precision.unwrap_or(written.max(6)) {
        0 => TimeUnit::Second,
        1..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    };
    let below_nanoseconds = fraction.bytes().take(written as usize).skip(9).any(|d| d != b'0');
    Ok(match sql {
        Sql::Time(None, _) | Sql::Timestamp(None, _) | Sql::Datetime(None) if below_nanoseconds => {
            let text = text.unwrap_or_default();
            return Err(Error::invalid(format_args!("{text:?} is finer than a nanosecond")));
        }
        Sql::Bool | Sql::Boolean => DataType::Boolean,
        Sql::TinyInt(_) => DataType::Int8,
        Sql::SmallInt(_) | Sql::Int2(_) | Sql::Int16 => DataType::Int16,
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) | Sql::Int32 => DataType::Int32,
        Sql::BigInt(_) | Sql::Int8(_) | Sql::Int64 => DataType::Int64,
        Sql::TinyIntUnsigned(_) | Sql::UTinyInt | Sql::UInt8 => DataType::UInt8,
        Sql::SmallIntUnsigned(_) | Sql::USmallInt | Sql::UInt16 => DataType::UInt16,
        Sql::IntUnsigned(_) | Sql::IntegerUnsigned(_) | Sql::UInt32 => DataType::UInt32,
        Sql::BigIntUnsigned(_) | Sql::UBigInt | Sql::UInt64 => DataType::UInt64,
        Sql::Float(_) | Sql::Real | Sql::Float4 | Sql::Float32 => DataType::Float32,
        Sql::Double(_) | Sql::DoublePrecision | Sql::Float8 | Sql::Float64 => DataType::Float64,
        Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => {
            let (precision, scale) = match *digits {
                ExactNumberInfo::None => (38, written.max(10) as i64),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
            };
            match precision {
                _ if scale < 0 || scale.unsigned_abs() > precision => return Err(unsupported()),
                1..=38 => DataType::Decimal128(precision as u8, scale as i8),
                39..=76 => DataType::Decimal256(precision as u8, scale as i8),
                _ => return Err(unsupported()),
            }
        }
        Sql::String(_) | Sql::Text | Sql::Varchar(_) | Sql::Char(None) => DataType::Utf8,
        Sql::Binary(_) | Sql::Varbinary(_) | Sql::Blob(_) | Sql::Bytea | Sql::Bytes(_) => {
            DataType::Binary
        }
        Sql::Date => DataType::Date32,
        Sql::Time(precision, TimezoneInfo::None) => match unit(precision) {
            coarse @ (TimeUnit::Second | TimeUnit::Millisecond) => DataType::Time32(coarse),
            fine => DataType::Time64(fine),
        },
        Sql::Timestamp(precision, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
            DataType::Timestamp(unit(precision), Some("UTC".into()))
        }
        Sql::Timestamp(precision, _) | Sql::Datetime(precision) => {
            let after_date = text.and_then(|text| text.trim().get("2024-02-29T".len()..));
            let is_clock = |c: char| c.is_ascii_digit() || c == ':' || c == '.';
            let has_zone = after_date.is_some_and(|rest| !rest.chars().all(is_clock));
            DataType::Timestamp(unit(precision), has_zone.then(|| "UTC".into()))
        }
        Sql::Interval { fields: None, .. } => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => return Err(unsupported()),
    })
}

/// `INTERVAL '1 day'`, `INTERVAL '1' DAY` or `INTERVAL 1 DAY`.
pub(crate) fn interval(interval: &ast::Interval) -> Result<Expr> {
    let amount = match &*interval.value {
        ast::Expr::Value(value) if interval.last_field.is_none() => match &value.value {
            Value::Number(amount, _) | Value::SingleQuotedString(amount) => Some(amount),
            _ => None,
        },
        _ => None,
    };
    let amount = amount.ok_or_else(|| Error::invalid("write an interval as INTERVAL '2 days'"))?;
    let text = match &interval.leading_field {
        Some(unit) => format!("{amount} {unit}"),
        None => amount.clone(),
    };
    Ok(lit(text).cast(DataType::Interval(IntervalUnit::MonthDayNano)))
}

/// A `LIKE` pattern with the escape character `escape`, rewritten to use a backslash.
pub(crate) fn with_backslashes(pattern: &str, escape: &str) -> Result<String> {
    let mut escapes = escape.chars();
    let (escape, None) = (escapes.next(), escapes.next()) else {
        return Err(Error::invalid("ESCAPE takes one character"));
    };
    let mut rewritten = String::with_capacity(pattern.len());
    let mut rest = pattern.chars();
    while let Some(mut c) = rest.next() {
        let is_escaped = Some(c) == escape;
        if is_escaped {
            c = rest.next().ok_or_else(|| Error::invalid("the pattern ends with its escape"))?;
        }
        if c == '\\' || (is_escaped && matches!(c, '%' | '_')) {
            rewritten.push('\\');
        }
        rewritten.push(c);
    }
    Ok(rewritten)
}
