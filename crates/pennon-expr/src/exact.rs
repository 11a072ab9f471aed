//! Moves a constant into a column's type without losing track of any rounding.
//!
//! Integers, decimals, dates, times and durations all count ticks of a fixed size, so one exact
//! decimal number can stand for any of them.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::*;
use arrow_array::{ArrayRef, PrimitiveArray, downcast_integer, downcast_temporal};
use arrow_buffer::i256;
use arrow_cast::parse::{string_to_datetime, string_to_time_nanoseconds};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use crate::Literal;
use crate::bind::is_bytes;
use crate::eval::{cast, is_wall_clock, offset_of_wall_clock, zone_of};

/// `digits / 10^scale`, in seconds if it is a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    digits: i256,
    scale: i32,
}

/// Values compare only with others on the same line.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Line {
    Number,
    Instant,
    TimeOfDay,
    Span,
}

const DAY: i64 = 86_400;

/// The line of a type, and the size of its tick as `factor / 10^scale`.
pub(crate) fn ticks_of(data_type: &DataType) -> Option<(Line, i64, i32)> {
    use DataType::*;
    let scale = |unit: &TimeUnit| 3 * *unit as i32;
    Some(match data_type {
        _ if data_type.is_integer() => (Line::Number, 1, 0),
        Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s) => {
            (Line::Number, 1, i32::from(*s))
        }
        Date32 => (Line::Instant, DAY, 0),
        Date64 => (Line::Instant, 1, 3),
        Timestamp(unit, _) => (Line::Instant, 1, scale(unit)),
        Time32(unit) | Time64(unit) => (Line::TimeOfDay, 1, scale(unit)),
        Duration(unit) => (Line::Span, 1, scale(unit)),
        _ => return None,
    })
}

pub(crate) fn float_of(value: &Literal) -> Option<f64> {
    match value.data_type() {
        DataType::Float16 => Some(value.0.as_primitive::<Float16Type>().value(0).to_f64()),
        DataType::Float32 => Some(value.0.as_primitive::<Float32Type>().value(0).into()),
        DataType::Float64 => Some(value.0.as_primitive::<Float64Type>().value(0)),
        _ => None,
    }
}

fn power_of_ten(exponent: i32) -> Option<i256> {
    i256::from(10).checked_pow(exponent.unsigned_abs())
}

/// Expands `$with!(T)` for the Arrow type of any integer, decimal, date, time or duration.
macro_rules! with_tick_type {
    ($data_type:expr, $with:ident) => {
        downcast_integer! {
            $data_type => ($with),
            DataType::Decimal32(..) => $with!(Decimal32Type),
            DataType::Decimal64(..) => $with!(Decimal64Type),
            DataType::Decimal128(..) => $with!(Decimal128Type),
            DataType::Duration(TimeUnit::Second) => $with!(DurationSecondType),
            DataType::Duration(TimeUnit::Millisecond) => $with!(DurationMillisecondType),
            DataType::Duration(TimeUnit::Microsecond) => $with!(DurationMicrosecondType),
            DataType::Duration(TimeUnit::Nanosecond) => $with!(DurationNanosecondType),
            other => downcast_temporal! { other => ($with), _ => return None },
        }
    };
}

impl Exact {
    /// Reads `-12.50` or `1.25e-3`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let unsigned = whole.strip_prefix(['-', '+']).unwrap_or(whole);
        if unsigned.is_empty() && fraction.is_empty() {
            return None;
        }
        let mut digits = i256::ZERO;
        for digit in unsigned.chars().chain(fraction.chars()) {
            let digit = i256::from(i64::from(digit.to_digit(10)?));
            digits = digits.checked_mul(i256::from(10))?.checked_add(digit)?;
        }
        let scale = i16::try_from(fraction.len()).ok()?;
        Some(Self {
            digits: if whole.starts_with('-') { digits.wrapping_neg() } else { digits },
            scale: i32::from(scale) - i32::from(exponent.parse::<i16>().ok()?),
        })
    }

    /// As a decimal with no more digits than it needs.
    pub(crate) fn to_decimal(self) -> Option<Literal> {
        let scale = u8::try_from(self.scale).ok()?;
        let length = self.digits.wrapping_abs().to_string().len();
        let (precision, scale) = (u8::try_from(length).ok()?.max(scale), i8::try_from(scale).ok()?);
        let data_type = match precision {
            ..=38 => DataType::Decimal128(precision, scale),
            39..=76 => DataType::Decimal256(precision, scale),
            _ => return None,
        };
        Some(self.place(&data_type)?.0)
    }

    /// The stored integer of a constant.
    pub(crate) fn ticks(value: &Literal) -> Option<i256> {
        if let Some(wide) = value.0.as_primitive_opt::<Decimal256Type>() {
            return Some(wide.value(0));
        }
        macro_rules! read {
            ($arrow:ty) => {
                i256::from_i128(value.0.as_primitive::<$arrow>().value(0) as i128)
            };
        }
        Some(with_tick_type!(value.data_type(), read))
    }

    fn nanoseconds(seconds: i64, nanoseconds: i64) -> Self {
        let digits = i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds);
        Self { digits: i256::from_i128(digits), scale: 9 }
    }

    /// Makes up for the digits that reading `text` as nanoseconds has dropped. No type is finer,
    /// so any point before the next nanosecond stands for them.
    fn with_finer_digits_of(self, text: &str) -> Self {
        let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
        let dropped = fraction.bytes().take_while(u8::is_ascii_digit).skip(9).any(|d| d != b'0');
        if !dropped {
            return self;
        }
        Self { digits: self.digits * i256::from(10) + i256::ONE, scale: self.scale + 1 }
    }

    /// Where a constant lies on `line`. A float with a fraction is the shortest decimal that
    /// reads back as it; infinities and NaN lie beyond every type.
    fn of(value: &Literal, line: Line) -> Option<Self> {
        if let Some(text) = value.as_str() {
            return match line {
                Line::Number => Self::parse(text.trim()),
                Line::Instant => {
                    let at = string_to_datetime(&chrono::Utc, text.trim()).ok()?;
                    let at = Self::nanoseconds(at.timestamp(), at.timestamp_subsec_nanos().into());
                    Some(at.with_finer_digits_of(text))
                }
                Line::TimeOfDay => {
                    let at = Self::nanoseconds(0, string_to_time_nanoseconds(text).ok()?);
                    Some(at.with_finer_digits_of(text))
                }
                Line::Span => {
                    let interval = DataType::Interval(IntervalUnit::MonthDayNano);
                    Self::of(&Literal(cast(&value.0, &interval, false).ok()?), line)
                }
            };
        }
        if let (Some(float), Line::Number) = (float_of(value), line) {
            return Self::parse(&match float {
                f64::NEG_INFINITY => "-1e999".to_owned(),
                _ if !float.is_finite() => "1e999".to_owned(),
                _ if float.fract() == 0.0 && float.abs() < 1e76 => format!("{float:.0}"),
                _ => format!("{float:e}"),
            });
        }
        if let Some(interval) = value.0.as_primitive_opt::<IntervalMonthDayNanoType>() {
            let interval = interval.value(0);
            return (line == Line::Span && interval.months == 0)
                .then(|| Self::nanoseconds(i64::from(interval.days) * DAY, interval.nanoseconds));
        }
        let (own_line, factor, scale) = ticks_of(value.data_type())?;
        let digits = Self::ticks(value)?.checked_mul(i256::from(factor))?;
        (own_line == line).then_some(Self { digits, scale })
    }

    /// The whole number of ticks at or below this, saturated, and whether nothing was lost.
    fn floor(self, factor: i64, scale: i32) -> (i256, bool) {
        let shift = scale - self.scale;
        let negative = self.digits.is_negative();
        if self.digits == i256::ZERO {
            return (i256::ZERO, true);
        }
        let (dividend, divisor) = if shift >= 0 {
            match power_of_ten(shift).and_then(|power| self.digits.checked_mul(power)) {
                Some(dividend) => (dividend, i256::from(factor)),
                None => return (if negative { i256::MIN } else { i256::MAX }, false),
            }
        } else {
            match power_of_ten(shift).and_then(|power| power.checked_mul(i256::from(factor))) {
                Some(divisor) => (self.digits, divisor),
                None => return (i256::from(-i32::from(negative)), false),
            }
        };
        let exact = dividend.wrapping_rem(divisor) == i256::ZERO;
        (dividend.wrapping_div(divisor) - i256::from(i32::from(negative && !exact)), exact)
    }

    /// The moment at which the clocks of `zone` show this.
    fn in_zone(self, zone: Tz) -> Option<Self> {
        let seconds = i64::try_from(self.floor(1, 0).0.to_i128()?).ok()?;
        let offset = i256::from(offset_of_wall_clock(zone, seconds)) * power_of_ten(self.scale)?;
        Some(Self { digits: self.digits - offset, scale: self.scale })
    }

    fn place(self, to: &DataType) -> Option<(Literal, Ordering)> {
        fn one<T: ArrowPrimitiveType>(value: T::Native, to: &DataType) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::from_value(value, 1).with_data_type(to.clone()))
        }
        let (_, factor, scale) = ticks_of(to)?;
        let (floor, exact) = self.floor(factor, scale);
        macro_rules! clamp {
            ($arrow:ty) => {{
                type Native = <$arrow as ArrowPrimitiveType>::Native;
                let [low, high] =
                    [Native::MIN, Native::MAX].map(|end| i256::from_i128(end as i128));
                let ticks = floor.clamp(low, high);
                (one::<$arrow>(ticks.as_i128() as Native, to), ticks)
            }};
        }
        let (array, ticks) = match to {
            DataType::Decimal256(..) => (one::<Decimal256Type>(floor, to), floor),
            _ => with_tick_type!(to, clamp),
        };
        let rounding = if exact { Ordering::Equal } else { Ordering::Less };
        Some((Literal(array), ticks.cmp(&floor).then(rounding)))
    }
}

/// Whether a constant is a date or a time that does not say which zone it is in.
fn lacks_zone(value: &Literal) -> bool {
    let Some(text) = value.as_str() else { return is_wall_clock(value.data_type()) };
    let after_date = text.trim().get("2024-02-29T".len()..).unwrap_or_default();
    after_date.chars().all(|c| c.is_ascii_digit() || c == ':' || c == '.')
}

/// A value of type `to` with no other between it and `value`, and how it compares with `value`.
/// `None` if the two do not compare. `value` is not null.
pub(crate) fn place(value: &Literal, to: &DataType) -> Option<(Literal, Ordering)> {
    use DataType::*;
    if value.data_type() == to {
        return Some((value.clone(), Ordering::Equal));
    }
    if let Some((line, ..)) = ticks_of(to) {
        let exact = Exact::of(value, line)?;
        return match zone_of(to).ok()? {
            Some(zone) if lacks_zone(value) => exact.in_zone(zone)?.place(to),
            _ => exact.place(to),
        };
    }
    if to.is_floating() {
        return place_float(value, to);
    }
    let from = value.data_type();
    if let FixedSizeBinary(width) = to
        && (from.is_string() || is_bytes(from))
    {
        // Padding with zeros gives the next value up, and cutting short the next one down.
        let bytes = cast(&value.0, &Binary, false).ok()?;
        let mut bytes = bytes.as_binary::<i32>().value(0).to_vec();
        let width = usize::try_from(*width).ok()?;
        let order = width.cmp(&bytes.len());
        bytes.resize(width, 0);
        return Some((Literal(cast(&Literal::from(&bytes[..]).0, to, false).ok()?), order));
    }
    let converts = (from.is_string() && (to.is_string() || is_bytes(to) || *to == Boolean))
        || (is_bytes(from) && is_bytes(to));
    converts.then(|| Some((Literal(cast(&value.0, to, false).ok()?), Ordering::Equal)))?
}

/// A decimal fraction such as `0.1` names the nearest float of the column's width, which is what
/// was stored for it. Whole numbers and floats keep their exact value.
fn place_float(value: &Literal, to: &DataType) -> Option<(Literal, Ordering)> {
    let narrow = |double: f64| {
        let nearest = Literal(cast(&Literal::from(double).0, to, false).ok()?);
        let float = float_of(&nearest)?;
        Some((nearest, float))
    };
    let exact = Exact::of(value, Line::Number).filter(|_| !value.data_type().is_floating());
    let double = match exact {
        Some(exact) => format!("{}e{}", exact.digits, -exact.scale).parse().ok()?,
        None => float_of(value).or_else(|| value.as_str()?.trim().parse().ok())?,
    };
    let (nearest, float) = narrow(double)?;
    let order = match exact.map(|exact| exact.floor(1, 0)) {
        Some((whole, true)) if float.is_finite() => {
            Exact::of(&nearest, Line::Number)?.floor(1, 0).0.cmp(&whole)
        }
        Some(_) if float.is_finite() && float != 0.0 => Ordering::Equal,
        _ => float.partial_cmp(&double).unwrap_or(Ordering::Equal),
    };
    Some((nearest, order))
}
