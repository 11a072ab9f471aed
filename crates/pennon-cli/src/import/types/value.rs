//! What a piece of text says.

use super::{Reading, number, temporal};
use crate::args::{DateOrder, DecimalMark};

/// How a column writes what the world writes in two ways.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Spelling {
    /// Without one, numbers are as in JSON: with a point, and nothing between thousands.
    pub decimal: Option<DecimalMark>,
    /// Without one, `01/02/2024` is no date.
    pub order: Option<DateOrder>,
    /// The first of the hundred years that two digits stand for. Without it, `1/31/24` is no date.
    pub years_from: Option<u16>,
    /// Whether a [`Value::Code`] may become a number, which only `--type` can ask for.
    pub takes_codes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    /// Nothing, or a word for it. In a text column it is text all the same.
    Missing,
    /// A place in [`BOOLEANS`].
    Boolean(u8),
    /// Of at most 38 digits.
    Integer(i128),
    Float(f64),
    /// Shaped like a number, but one that a type of numbers would change, such as `007`.
    Code,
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

/// Pairs of words, so that those in odd places are true.
pub(super) const BOOLEANS: [&str; 12] =
    ["false", "true", "no", "yes", "n", "y", "f", "t", "falsch", "wahr", "faux", "vrai"];

impl Value {
    pub fn of(text: &str, spelling: Spelling) -> Self {
        let text = text.trim();
        let value = match text.as_bytes().first() {
            None => Some(Self::Missing),
            Some(first) if first.is_ascii_alphabetic() => {
                word(text).or_else(|| temporal::read(text, spelling))
            }
            Some(_) => number::read(text, spelling.decimal)
                .or_else(|| temporal::read(text, spelling))
                .or_else(|| word(text)),
        };
        value.unwrap_or(Self::Text)
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date(_) | Self::Local(_) | Self::Instant(_) | Self::Time(_))
    }
}

/// Whether `text` lacks only a century to be a date.
pub(crate) fn has_short_year(text: &str) -> bool {
    Reading::BOTH.into_iter().any(|reading| {
        let is_date = |years_from| {
            Value::of(text, Spelling { years_from, ..reading.spelling() }).is_temporal()
        };
        is_date(Some(2000)) && !is_date(None)
    })
}

pub(super) fn boolean(text: &[u8]) -> Option<u8> {
    BOOLEANS.iter().position(|word| word.as_bytes().eq_ignore_ascii_case(text)).map(|at| at as u8)
}

fn word(text: &str) -> Option<Value> {
    const WORDS: [(&str, Value); 12] = [
        ("na", Value::Missing),
        ("n/a", Value::Missing),
        ("#n/a", Value::Missing),
        ("<na>", Value::Missing),
        ("null", Value::Missing),
        ("\\n", Value::Missing),
        ("nan", Value::Float(f64::NAN)),
        ("inf", Value::Float(f64::INFINITY)),
        ("+inf", Value::Float(f64::INFINITY)),
        ("-inf", Value::Float(f64::NEG_INFINITY)),
        ("infinity", Value::Float(f64::INFINITY)),
        ("-infinity", Value::Float(f64::NEG_INFINITY)),
    ];
    let known = WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    known.map(|(_, value)| *value).or_else(|| boolean(text.as_bytes()).map(Value::Boolean))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::super::temporal::{NANOS_PER_DAY as DAY, NANOS_PER_SECOND as SECOND};
    use super::Value::*;
    use super::*;

    fn both(text: &str) -> [Value; 2] {
        Reading::BOTH.map(|reading| Value::of(text, reading.spelling()))
    }

    #[rstest]
    #[case(" -12 |−12", Integer(-12))]
    #[case("1 234 567|1'234'567|1\u{a0}234\u{202f}567", Integer(1_234_567))]
    #[case("12E+2", Float(1200.0))]
    #[case("N/A|null|", Missing)]
    #[case("TRUE", Boolean(1))]
    #[case("1970-01-02|1970/1/2|1970.01.02|2 Jan 1970|02-JAN-1970|January 2, 1970", Date(DAY))]
    #[case("1970-01-01 00:01|1/1/1970 12:01 AM|Jan 1 1970, 0:01:00", Local(60 * SECOND))]
    #[case("1970-01-01T01:00:00.25+01:00|1970-01-01 00:00:00,250 UTC", Instant(250_000_000))]
    #[case("1969-12-31 22:30:00-0130|1970-01-01 02:00:00+02", Instant(0))]
    #[case("13:00:00|13:00|1:00 pm|1:00:00PM", Time(13 * 3600 * SECOND))]
    #[case("007|+4915112345678|1e999|1e-999|1000000000000000000000000000000000000000", Code)]
    #[case("1_000|0x10|-|.|,|1,23,4|12 34|1.2.3|2024.1.5|2024-02-30|01/02/24|1/2-2024", Text)]
    #[case("2016-12-31T23:59:60Z|2024-01-01T00:00:00.1234567891|24:00:00|13:00 pm", Text)]
    #[case("2024-01-01T00:0é|2024-01-01 10:00 CET|10:00Z|Ma 1 2024|May|1 234'567", Text)]
    fn means_the_same_everywhere(#[case] texts: &str, #[case] expected: Value) {
        texts.split('|').for_each(|text| assert_eq!(both(text), [expected; 2], "{text}"));
    }

    #[rstest]
    #[case("0.5", Float(0.5), Text)]
    #[case("0,125", Text, Float(0.125))]
    #[case("1.234", Float(1.234), Integer(1234))]
    #[case("-1,234", Integer(-1234), Float(-1.234))]
    #[case("1,234.5", Float(1234.5), Text)]
    #[case("1.234,5", Text, Float(1234.5))]
    #[case("1,5E3", Text, Float(1500.0))]
    #[case("9500000000000000.0", Float(9.5e15), Text)]
    #[case("12345678901234567.89", Code, Text)]
    #[case("02/01/1970", Date(DAY), Date(31 * DAY))]
    #[case("13.1.1970", Date(12 * DAY), Text)]
    fn has_two_readings(#[case] text: &str, #[case] first: Value, #[case] second: Value) {
        assert_eq!(both(text), [first, second]);
    }
}
