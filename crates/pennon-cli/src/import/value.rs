//! What a piece of text says, where it can be read in only one way.

use arrow_cast::parse::{string_to_datetime, string_to_time_nanoseconds};
use chrono::{NaiveDate, Utc};

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    /// Nothing, or a word for it. In a text column it is text all the same.
    Missing,
    Boolean(bool),
    /// Of at most 38 digits.
    Integer(i128),
    Float(f64),
    /// Nanoseconds since 1970, as are the next two.
    Date(i128),
    /// A date and a time in no zone.
    Local(i128),
    /// A date and a time with an offset from UTC.
    Instant(i128),
    /// Nanoseconds since midnight.
    Time(i128),
    Text,
}

impl Value {
    pub fn of(text: &str) -> Self {
        let text = text.trim();
        let value = match text.as_bytes().first() {
            None => Some(Self::Missing),
            Some(b'0'..=b'9' | b'-' | b'+' | b'.') => {
                number(text).or_else(|| temporal(text)).or_else(|| word(text))
            }
            Some(_) => word(text),
        };
        value.unwrap_or(Self::Text)
    }
}

fn word(text: &str) -> Option<Value> {
    const WORDS: [(&str, Value); 14] = [
        ("na", Value::Missing),
        ("n/a", Value::Missing),
        ("#n/a", Value::Missing),
        ("<na>", Value::Missing),
        ("null", Value::Missing),
        ("\\n", Value::Missing),
        ("true", Value::Boolean(true)),
        ("false", Value::Boolean(false)),
        ("nan", Value::Float(f64::NAN)),
        ("inf", Value::Float(f64::INFINITY)),
        ("+inf", Value::Float(f64::INFINITY)),
        ("-inf", Value::Float(f64::NEG_INFINITY)),
        ("infinity", Value::Float(f64::INFINITY)),
        ("-infinity", Value::Float(f64::NEG_INFINITY)),
    ];
    WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value)
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    // A code such as 00501, or a telephone number.
    let is_code = whole.len() > 1 && whole.starts_with('0')
        || text.starts_with('+') && rest.is_empty() && whole.len() > 6;
    if is_code {
        return None;
    }
    if rest.is_empty() {
        return text.parse().ok().filter(|_| whole.len() <= 38).map(Value::Integer);
    }
    let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
    let mantissa = unsigned.split(['e', 'E']).next()?;
    let vanishes = value == 0.0 && mantissa.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    let loses_whole_digits =
        whole.len() > 15 && mantissa == unsigned && format!("{:.0}", value.abs().trunc()) != whole;
    (!vanishes && !loses_whole_digits).then_some(Value::Float(value))
}

/// ISO 8601, with a `T` or a space before the time.
fn temporal(text: &str) -> Option<Value> {
    let bytes = text.as_bytes();
    let fraction = bytes.iter().skip_while(|&&byte| byte != b'.').skip(1);
    if !text.is_ascii() || fraction.take_while(|byte| byte.is_ascii_digit()).count() > 9 {
        return None;
    }
    if let [_, _, b':', _, _, b':', b'0'..=b'5', .., b'0'..=b'9'] = bytes {
        return string_to_time_nanoseconds(text).ok().map(|nanos| Value::Time(nanos.into()));
    }
    match bytes {
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _] => {
            let days = text.parse::<NaiveDate>().ok()?.to_epoch_days();
            Some(Value::Date(i128::from(days) * NANOS_PER_DAY))
        }
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, rest @ ..] => {
            let with_seconds;
            let full = if rest.starts_with(b":") {
                text
            } else {
                with_seconds = format!("{}:00{}", &text[..16], &text[16..]);
                &with_seconds
            };
            let time = string_to_datetime(&Utc, full).ok()?;
            // A leap second has no number of its own.
            let subsecond = Some(time.timestamp_subsec_nanos().into());
            let subsecond: i128 = subsecond.filter(|&nanos| nanos < NANOS_PER_SECOND)?;
            let nanos = i128::from(time.timestamp()) * NANOS_PER_SECOND + subsecond;
            let zoned = rest.iter().any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'));
            Some(if zoned { Value::Instant(nanos) } else { Value::Local(nanos) })
        }
        _ => None,
    }
}

/// Whether a 64-bit float holds exactly this integer.
pub(super) fn fits_float(integer: i128) -> bool {
    integer as f64 as i128 == integer
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::Value::*;
    use super::*;

    #[rstest]
    #[case(" -12 ", Integer(-12))]
    #[case("0", Integer(0))]
    #[case("0.5", Float(0.5))]
    #[case("1.2E+3", Float(1200.0))]
    #[case("9500000000000000.0", Float(9.5e15))]
    #[case("N/A", Missing)]
    #[case("TRUE", Boolean(true))]
    #[case("1970-01-02", Date(NANOS_PER_DAY))]
    #[case("1970-01-01 00:01", Local(60 * NANOS_PER_SECOND))]
    #[case("1970-01-01T01:00:00.25+01:00", Instant(250_000_000))]
    #[case("00:00:01.5", Time(1_500_000_000))]
    fn reads(#[case] text: &str, #[case] expected: Value) {
        assert_eq!(Value::of(text), expected);
    }

    #[test]
    fn whatever_a_type_would_change_is_text() {
        let texts = "007|-01.5|+4915112345678|1e999|1e-999|12345678901234567.89|1,5|1_000|0x10|-|.|\
            2024-02-30|01/02/2024|2016-12-31T23:59:60Z|2024-01-01T00:00:00.1234567891|24:00:00|\
            2024-01-01T00:0é|1000000000000000000000000000000000000000";
        for text in texts.split('|') {
            assert_eq!(Value::of(text), Text, "{text}");
        }
    }
}
