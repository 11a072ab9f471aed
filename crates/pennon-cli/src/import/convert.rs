//! Turns a column of text into an array of a given type, exactly or not at all.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BooleanArray, NullArray, PrimitiveArray, StringArray};
use arrow_cast::parse::parse_decimal;
use arrow_schema::{DataType, TimeUnit};

use super::value::{NANOS_PER_DAY, NANOS_PER_SECOND, Value, fits_float};
use crate::cast;
use crate::error::{Error, Result, fail};
use crate::terminal::quoted;

/// `texts` as `to`. `lines` has the line of each text.
pub(super) fn convert(texts: StringArray, lines: &[u64], to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let column = Column { texts: &texts, lines, to };
    match to {
        Utf8 => Ok(Arc::new(texts)),
        LargeUtf8 | Utf8View => cast::strict(&texts, to),
        Dictionary(_, values) => cast::strict(&convert(texts, lines, values)?, to),
        Null => column.each(|_| None::<()>).map(|all| Arc::new(NullArray::new(all.len())) as _),
        Boolean => {
            let values = column.each(|text| match Value::of(text) {
                Value::Boolean(value) => Some(value),
                Value::Integer(number @ (0 | 1)) => Some(number == 1),
                _ => None,
            });
            Ok(Arc::new(BooleanArray::from(values?)))
        }
        Int8 => column.primitive::<Int8Type>(integer),
        Int16 => column.primitive::<Int16Type>(integer),
        Int32 => column.primitive::<Int32Type>(integer),
        Int64 => column.primitive::<Int64Type>(integer),
        UInt8 => column.primitive::<UInt8Type>(integer),
        UInt16 => column.primitive::<UInt16Type>(integer),
        UInt32 => column.primitive::<UInt32Type>(integer),
        UInt64 => column.primitive::<UInt64Type>(integer),
        Float16 => {
            let narrow = <Float16Type as ArrowPrimitiveType>::Native::from_f64;
            column.primitive::<Float16Type>(|text| float(text, narrow))
        }
        Float32 => column.primitive::<Float32Type>(|text| float(text, |wide| wide as f32)),
        Float64 => column.primitive::<Float64Type>(|text| float(text, |wide| wide)),
        Decimal32(precision, scale) => column.decimal::<Decimal32Type>(*precision, *scale),
        Decimal64(precision, scale) => column.decimal::<Decimal64Type>(*precision, *scale),
        Decimal128(precision, scale) => column.decimal::<Decimal128Type>(*precision, *scale),
        Decimal256(precision, scale) => column.decimal::<Decimal256Type>(*precision, *scale),
        Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_) => column.temporal(),
        _ if texts.iter().flatten().all(str::is_empty) => {
            Ok(arrow_array::new_null_array(to, texts.len()))
        }
        _ => fail!("text cannot fill a column of type {to}; import it from Parquet or Arrow"),
    }
}

struct Column<'a> {
    texts: &'a StringArray,
    lines: &'a [u64],
    to: &'a DataType,
}

impl Column<'_> {
    /// Parses each text. One that does not parse is a null if it is a word for nothing.
    fn each<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<Option<T>>> {
        let one = |(text, line): (Option<&str>, &u64)| {
            let Some(text) = text else { return Ok(None) };
            match parse(text.trim()).ok_or_else(|| Value::of(text)) {
                Ok(value) => Ok(Some(value)),
                Err(Value::Missing) => Ok(None),
                Err(Value::Float(float)) if float.is_nan() => Ok(None),
                Err(_) => Err(misfit(*line, text, self.to)),
            }
        };
        self.texts.iter().zip(self.lines).map(one).collect()
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(self.each(parse)?.into_iter().collect::<PrimitiveArray<T>>()))
    }

    fn decimal<T: DecimalType>(&self, precision: u8, scale: i8) -> Result<ArrayRef> {
        let values = self.each(|text| {
            let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let digits = whole.bytes().chain(fraction.bytes());
            let zeros = digits.clone().rev().take_while(|&digit| digit == b'0').count();
            let places =
                fraction.len() as i64 - zeros as i64 - i64::from(exponent.parse::<i16>().ok()?);
            let exact = places <= scale.into() || !digits.clone().any(|d| matches!(d, b'1'..=b'9'));
            let has_digits = digits.clone().any(|digit| digit.is_ascii_digit());
            (exact && has_digits).then(|| parse_decimal::<T>(text, precision, scale).ok())?
        })?;
        let array: PrimitiveArray<T> = values.into_iter().collect();
        Ok(Arc::new(array.with_precision_and_scale(precision, scale)?))
    }

    fn temporal(&self) -> Result<ArrayRef> {
        use DataType::*;
        let nanos_in = |unit: &TimeUnit| match unit {
            TimeUnit::Second => NANOS_PER_SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        };
        let count = |text: &str| {
            let (nanos, unit) = match (Value::of(text), self.to) {
                (Value::Date(nanos), Date32) => (nanos, NANOS_PER_DAY),
                (Value::Date(nanos) | Value::Local(nanos), Date64) => (nanos, 1_000_000),
                (Value::Date(nanos) | Value::Local(nanos), Timestamp(unit, None))
                | (Value::Instant(nanos), Timestamp(unit, Some(_)))
                | (Value::Time(nanos), Time32(unit) | Time64(unit)) => (nanos, nanos_in(unit)),
                _ => return None,
            };
            (nanos % unit == 0).then_some(nanos / unit)
        };
        let numbers = match self.to {
            Date32 | Time32(_) => self.primitive::<Int32Type>(|t| count(t)?.try_into().ok())?,
            _ => self.primitive::<Int64Type>(|t| count(t)?.try_into().ok())?,
        };
        let retyped = numbers.to_data().into_builder().data_type(self.to.clone()).build()?;
        Ok(arrow_array::make_array(retyped))
    }
}

pub(super) fn misfit(line: u64, text: &str, to: &DataType) -> Error {
    Error::Failed(format!("line {line} has {}, which does not fit the type {to}", quoted(text)))
}

/// Takes `12.0` for 12, as spreadsheets and data frames write it.
fn integer<T: std::str::FromStr>(text: &str) -> Option<T> {
    let whole = text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'));
    whole.map_or(text, |(whole, _)| whole).parse().ok().or_else(|| {
        // An unsigned type does not parse a negative zero.
        (text == "-0").then(|| "0".parse().ok())?
    })
}

/// The nearest float. An integer must fit exactly, and nothing may become infinite.
fn float<T: Copy + Into<f64>>(text: &str, narrow: impl Fn(f64) -> T) -> Option<T> {
    let wide: f64 = text.parse().ok()?;
    let value = narrow(wide);
    let fits = if text.trim_start_matches(['-', '+']).bytes().all(|b| b.is_ascii_digit()) {
        text.parse().is_ok_and(fits_float) && value.into() == wide
    } else {
        value.into().is_finite() || !text.bytes().any(|byte| byte.is_ascii_digit())
    };
    fits.then_some(value)
}

#[cfg(test)]
mod tests {
    use arrow_cast::display::array_value_to_string;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("Int8", "12.0", Some("12"))]
    #[case("Int8", "NA", Some(""))]
    #[case("Int8", "12.5", None)]
    #[case("Int8", "128", None)]
    #[case("UInt64", "-0", Some("0"))]
    #[case("Float32", "0.1", Some("0.1"))]
    #[case("Float64", ".5", Some("0.5"))]
    #[case("Float32", "16777217", None)]
    #[case("Float32", "1e39", None)]
    #[case("Float64", "9007199254740993", None)]
    #[case("Float64", "-Infinity", Some("-inf"))]
    #[case("Decimal128(5, 2)", "1.500", Some("1.50"))]
    #[case("Decimal128(5, 2)", "15e-2", Some("0.15"))]
    #[case("Decimal128(5, 2)", "1.505", None)]
    #[case("Decimal128(5, 2)", "1000", None)]
    #[case("Decimal128(5, 2)", "", Some(""))]
    #[case("Date32", "1969-12-31", Some("1969-12-31"))]
    #[case("Timestamp(s)", "2024-01-01 10:00:00.5", None)]
    #[case("Timestamp(s)", "2024-01-01T10:00:00Z", None)]
    #[case("Timestamp(s, \"+02:00\")", "2024-01-01T10:00:00Z", Some("2024-01-01T12:00:00+02:00"))]
    #[case("Dictionary(Int8, Utf8)", "NA", Some("NA"))]
    fn is_exact(#[case] to: DataType, #[case] text: &str, #[case] expected: Option<&str>) {
        let array = convert(vec![text].into(), &[2], &to).ok();
        assert_eq!(array.map(|a| array_value_to_string(&a, 0).unwrap()).as_deref(), expected);
    }
}
