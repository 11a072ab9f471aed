//! Turns a column of text into an array of a given type, exactly or not at all.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BooleanArray, PrimitiveArray, StringArray, new_null_array};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_cast::parse::parse_decimal;
use arrow_schema::{DataType, TimeUnit};

use super::cells::Cells;
use super::number::{fits_float, loses_something, normalize};
use super::plain::{self, Class, Seen};
use super::temporal::{NANOS_PER_DAY, NANOS_PER_SECOND};
use super::value::{Spelling, Value, has_short_year};
use crate::cast;
use crate::error::{Error, Result, fail};
use crate::terminal::quoted;

/// Whether `data_type` takes any text as it is.
pub(crate) fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => other.is_string(),
    }
}

/// `cells` as `to`. Unless that is text, `telling` gets rows that together have all their facts.
pub(crate) fn convert(
    cells: Cells,
    to: &DataType,
    spelling: Spelling,
    telling: &mut Vec<usize>,
) -> Result<ArrayRef> {
    use DataType::*;
    if let Dictionary(_, values) = to {
        return cast::strict(&convert(cells, values, spelling, telling)?, to);
    }
    let column = Column { cells, to, spelling, telling };
    match to {
        Utf8 => Ok(Arc::new(strings(cells)?)),
        LargeUtf8 | Utf8View => cast::strict(&strings(cells)?, to),
        Boolean => column.boolean(),
        Int8 => column.integer::<Int8Type>(),
        Int16 => column.integer::<Int16Type>(),
        Int32 => column.integer::<Int32Type>(),
        Int64 => column.integer::<Int64Type>(),
        UInt8 => column.integer::<UInt8Type>(),
        UInt16 => column.integer::<UInt16Type>(),
        UInt32 => column.integer::<UInt32Type>(),
        UInt64 => column.integer::<UInt64Type>(),
        Float16 => {
            column.float::<Float16Type>(<Float16Type as ArrowPrimitiveType>::Native::from_f64)
        }
        Float32 => column.float::<Float32Type>(|wide| wide as f32),
        Float64 => column.float::<Float64Type>(|wide| wide),
        Decimal32(precision, scale) => column.decimal::<Decimal32Type>(*precision, *scale),
        Decimal64(precision, scale) => column.decimal::<Decimal64Type>(*precision, *scale),
        Decimal128(precision, scale) => column.decimal::<Decimal128Type>(*precision, *scale),
        Decimal256(precision, scale) => column.decimal::<Decimal256Type>(*precision, *scale),
        Date32 => column.temporal::<Int32Type>(NANOS_PER_DAY, plain::date),
        Date64 => column.temporal::<Int64Type>(1_000_000, |_| None),
        Time32(unit) => column.temporal::<Int32Type>(nanos_in(unit).into(), |_| None),
        Time64(unit) => column.temporal::<Int64Type>(nanos_in(unit).into(), |_| None),
        Timestamp(unit, zone) => {
            let unit = nanos_in(unit);
            column.temporal::<Int64Type>(unit.into(), |text| {
                let ((nanos, is_utc), class) = plain::timestamp(text)?;
                (is_utc == zone.is_some() && nanos % unit == 0).then(|| (nanos / unit, class))
            })
        }
        Null => column.each(|_| None, |_| None::<()>).map(|_| new_null_array(to, cells.rows())),
        _ if (0..cells.rows()).filter_map(|row| cells.bytes(row)).all(<[u8]>::is_empty) => {
            Ok(new_null_array(to, cells.rows()))
        }
        _ => fail!("text cannot fill a column of type {to}; import it from Parquet or Arrow"),
    }
}

fn nanos_in(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => NANOS_PER_SECOND as i64,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

fn strings(cells: Cells) -> Result<StringArray> {
    let rows = 0..cells.rows();
    let lengths = rows.clone().map(|row| cells.bytes(row).map_or(0, <[u8]>::len));
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let mut bytes = Vec::with_capacity(offsets[cells.rows()] as usize);
    let mut nulls = NullBufferBuilder::new(cells.rows());
    for row in rows {
        let text = cells.bytes(row);
        nulls.append(text.is_some());
        bytes.extend_from_slice(text.unwrap_or_default());
    }
    Ok(StringArray::try_new(offsets, bytes.into(), nulls.finish())?)
}

struct Column<'a> {
    cells: Cells<'a>,
    to: &'a DataType,
    spelling: Spelling,
    telling: &'a mut Vec<usize>,
}

impl Column<'_> {
    /// Parses each cell. One that does not parse is a null if it is a word for nothing.
    fn each<T: Copy + Default>(
        self,
        fast: impl Fn(&[u8]) -> Option<(T, Class)>,
        slow: impl Fn(&str) -> Option<T>,
    ) -> Result<(Vec<T>, Option<NullBuffer>)> {
        let (cells, mut seen) = (self.cells, Seen::default());
        let mut values = vec![T::default(); cells.rows()];
        let mut nulls = NullBufferBuilder::new(cells.rows());
        for (row, place) in values.iter_mut().enumerate() {
            let bytes = cells.bytes(row).unwrap_or_default();
            if let Some((value, class)) = fast(bytes) {
                *place = value;
                if seen.is_new(class) {
                    self.telling.push(row);
                }
                continue;
            }
            if !matches!(bytes, b"" | b"NA" | b"NULL" | b"\\N") {
                let text = cells.get(row).unwrap_or_default();
                self.telling.push(row);
                match slow(text.trim()).ok_or_else(|| Value::of(text, self.spelling)) {
                    Ok(value) => {
                        *place = value;
                        continue;
                    }
                    Err(Value::Missing) => {}
                    Err(Value::Float(float)) if float.is_nan() => {}
                    Err(value) => {
                        let hint = self.advice(text, value);
                        return Err(misfit(cells.lines[row], text, self.to).hint(hint));
                    }
                }
            }
            nulls.append_n_non_nulls(row - nulls.len());
            nulls.append_null();
        }
        nulls.append_n_non_nulls(cells.rows() - nulls.len());
        Ok((values, nulls.finish()))
    }

    /// What to try for a value that does not fit.
    fn advice(&self, text: &str, value: Value) -> &'static str {
        if value == Value::Code && self.to.is_numeric() && !self.spelling.takes_codes {
            "as a number it would lose digits or its plus; to allow that, repeat the type with --type"
        } else if self.to.is_temporal()
            && self.spelling.years_from.is_none()
            && has_short_year(text)
        {
            "for years of two digits, say --years-from"
        } else {
            "if it stands for nothing, say --null; or else the column needs another type, which \
             --type gives to a new one and `pennon column alter` to one in a table"
        }
    }

    /// An array of the column's type, whose values are stored as those of `T` are.
    fn primitive<T: ArrowPrimitiveType>(
        self,
        fast: impl Fn(&[u8]) -> Option<(T::Native, Class)>,
        slow: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let to = self.to.clone();
        let (values, nulls) = self.each(fast, slow)?;
        let data = PrimitiveArray::<T>::try_new(values.into(), nulls)?.into_data();
        Ok(arrow_array::make_array(data.into_builder().data_type(to).build()?))
    }

    fn number<T: ArrowPrimitiveType>(
        self,
        fast: impl Fn(&[u8]) -> Option<(T::Native, Class)>,
        slow: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let (Spelling { decimal, takes_codes, .. }, is_float) =
            (self.spelling, self.to.is_floating());
        self.primitive::<T>(fast, |text| {
            let text = normalize(text, decimal)?;
            slow(&text).filter(|_| takes_codes || !loses_something(&text, is_float))
        })
    }

    fn boolean(self) -> Result<ArrayRef> {
        let (values, nulls) = self.each(plain::boolean, |text| match text {
            "0" | "1" => Some(text == "1"),
            _ => plain::boolean(text.as_bytes()).map(|(value, _)| value),
        })?;
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }

    fn integer<T: ArrowPrimitiveType<Native: TryFrom<i64> + std::str::FromStr>>(
        self,
    ) -> Result<ArrayRef> {
        let fast = |text: &[u8]| {
            let (wide, class) = plain::integer(text)?;
            Some((wide.try_into().ok()?, class))
        };
        self.number::<T>(fast, integer)
    }

    fn float<T: ArrowPrimitiveType<Native: Into<f64>>>(
        self,
        narrow: impl Fn(f64) -> T::Native,
    ) -> Result<ArrayRef> {
        let mark = self.spelling.decimal.map_or(b'.', |mark| mark.byte());
        let fast = |text: &[u8]| {
            let (wide, class) = plain::float(text, mark)?;
            let value = narrow(wide);
            let fits = value.into() == wide || text.contains(&mark) && value.into().is_finite();
            fits.then_some((value, class))
        };
        self.number::<T>(fast, |text| float(text, &narrow))
    }

    fn decimal<T: DecimalType>(self, precision: u8, scale: i8) -> Result<ArrayRef> {
        validate_decimal_precision_and_scale::<T>(precision, scale)?;
        let slow = |text: &str| {
            let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let digits = whole.bytes().chain(fraction.bytes());
            let zeros = digits.clone().rev().take_while(|&digit| digit == b'0').count();
            let places =
                fraction.len() as i64 - zeros as i64 - i64::from(exponent.parse::<i16>().ok()?);
            let exact = places <= scale.into() || !digits.clone().any(|d| matches!(d, b'1'..=b'9'));
            let has_digits = digits.clone().any(|digit| digit.is_ascii_digit());
            (exact && has_digits).then(|| parse_decimal::<T>(text, precision, scale).ok())?
        };
        self.number::<T>(|_| None, slow)
    }

    /// `unit` is in nanoseconds.
    fn temporal<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        self,
        unit: i128,
        fast: impl Fn(&[u8]) -> Option<(T::Native, Class)>,
    ) -> Result<ArrayRef> {
        use DataType::*;
        let (to, spelling) = (self.to, self.spelling);
        self.primitive::<T>(fast, |text| match (Value::of(text, spelling), to) {
            (Value::Date(nanos) | Value::Local(nanos), Date32 | Date64 | Timestamp(_, None))
            | (Value::Instant(nanos), Timestamp(_, Some(_)))
            | (Value::Time(nanos), Time32(_) | Time64(_))
                if nanos % unit == 0 =>
            {
                (nanos / unit).try_into().ok()
            }
            _ => None,
        })
    }
}

pub(crate) fn misfit(line: u64, text: &str, to: &DataType) -> Error {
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

    use super::super::Reading;
    use super::super::cells::with_cells;
    use super::*;

    #[rstest]
    #[case("Int8", "12.0", Some("12"))]
    #[case("Int8", "NA", Some(""))]
    #[case("Int8", "12.5", None)]
    #[case("Int8", "128", None)]
    #[case("Int16", "1,234", Some("1234"))]
    #[case("Int64", "-007", None)]
    #[case("Int64", "+4915112345678", None)]
    #[case("Int64", "+49", Some("49"))]
    #[case("Float64", "01.5", None)]
    #[case("Float64", "1e-999", None)]
    #[case("Float64", "12345678901234567.89", None)]
    #[case("Decimal128(20, 2)", "12345678901234567.89", Some("12345678901234567.89"))]
    #[case("Decimal128(5, 2)", "007", None)]
    #[case("Boolean", "0", Some("false"))]
    #[case("Boolean", " Y ", Some("true"))]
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
        let spelling = Reading::PointOrDayFirst.spelling();
        let array = with_cells(&[text], |cells| convert(cells, &to, spelling, &mut vec![])).ok();
        assert_eq!(array.map(|a| array_value_to_string(&a, 0).unwrap()).as_deref(), expected);
    }
}
