//! Finds the type that holds every value of a column, having seen all of them.

use arrow_schema::{DataType, TimeUnit};

use super::value::{NANOS_PER_SECOND, Value, fits_float};
use crate::terminal::quoted;

/// A line of an input file.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub file: &'a str,
    pub line: u64,
}

impl Place<'_> {
    /// `line 7 of a.csv has "x"`.
    pub fn has(self, text: &str) -> String {
        format!("line {} of {} has {}", self.line, self.file, quoted(text))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Kind {
    #[default]
    Unknown,
    Boolean,
    Number,
    Date,
    Local,
    Instant,
    Time,
    Text,
}

#[derive(Debug, Default)]
pub(super) struct Guess {
    kind: Kind,
    /// The range of the integers, or of the times in nanoseconds, and 0.
    least: i128,
    most: i128,
    has_float: bool,
    has_nan: bool,
    has_integer_that_floats_round: bool,
    /// The decimal places that the seconds need: 0, 6 or 9.
    places: u8,
    /// The value that made the column text.
    witness: Option<String>,
    /// Whether the witness looks like a number or a date in some other spelling.
    witness_looks_typed: bool,
    /// How many values are plain text, and how many are not.
    texts: u64,
    typed: u64,
}

impl Guess {
    /// Whether the column is text, and enough of it was seen to know if that needs a remark.
    pub fn is_settled(&self) -> bool {
        self.texts >= 100
    }

    pub fn add(&mut self, value: Value, text: &str, place: Place) {
        let kind = match value {
            Value::Missing => return,
            // It is a number among numbers, and a word for nothing among dates or booleans.
            Value::Float(float) if float.is_nan() => return self.has_nan = true,
            Value::Boolean(_) => Kind::Boolean,
            Value::Integer(_) | Value::Float(_) => Kind::Number,
            Value::Date(_) => Kind::Date,
            Value::Local(_) => Kind::Local,
            Value::Instant(_) => Kind::Instant,
            Value::Time(_) => Kind::Time,
            Value::Text => Kind::Text,
        };
        match value {
            Value::Float(_) => self.has_float = true,
            Value::Integer(integer) => {
                self.has_integer_that_floats_round |= !fits_float(integer);
                self.cover(integer);
            }
            Value::Date(nanos)
            | Value::Local(nanos)
            | Value::Instant(nanos)
            | Value::Time(nanos) => {
                self.cover(nanos);
                let subsecond = (nanos % NANOS_PER_SECOND) as i32;
                let places = if subsecond % 1000 == 0 { 6 * u8::from(subsecond != 0) } else { 9 };
                self.places = self.places.max(places);
            }
            _ => {}
        }
        let kind = match (self.kind, kind) {
            (Kind::Unknown, _) => kind,
            (Kind::Date, Kind::Local) | (Kind::Local, Kind::Date) => Kind::Local,
            (before, _) if before == kind => kind,
            _ => Kind::Text,
        };
        let would_round = self.has_float && self.has_integer_that_floats_round
            || self.places == 9 && !self.fits::<i64>();
        self.kind = if would_round { Kind::Text } else { kind };
        *(if value == Value::Text { &mut self.texts } else { &mut self.typed }) += 1;
        if self.kind == Kind::Text && self.witness.is_none() {
            let start = text.trim_start_matches([' ', '-', '+', '(', '−', '$', '€', '£']);
            let is_short_code = start.len() < 6 && start.contains(char::is_alphabetic);
            self.witness_looks_typed = start.starts_with(char::is_numeric) && !is_short_code;
            self.witness = Some(place.has(text));
        }
    }

    fn cover(&mut self, number: i128) {
        (self.least, self.most) = (self.least.min(number), self.most.max(number));
    }

    fn fits<T: TryFrom<i128>>(&self) -> bool {
        T::try_from(self.least).is_ok() && T::try_from(self.most).is_ok()
    }

    pub fn data_type(&self) -> DataType {
        let unit = match self.places {
            0 => TimeUnit::Second,
            6 => TimeUnit::Microsecond,
            _ => TimeUnit::Nanosecond,
        };
        let is_float = self.has_float || self.has_nan && !self.has_integer_that_floats_round;
        match self.kind {
            Kind::Unknown | Kind::Text => DataType::Utf8,
            Kind::Boolean => DataType::Boolean,
            Kind::Number if is_float => DataType::Float64,
            Kind::Number if self.fits::<i64>() => DataType::Int64,
            Kind::Number if self.fits::<u64>() => DataType::UInt64,
            Kind::Number => DataType::Decimal128(38, 0),
            Kind::Date => DataType::Date32,
            Kind::Local => DataType::Timestamp(unit, None),
            Kind::Instant => DataType::Timestamp(unit, Some("UTC".into())),
            Kind::Time if self.places == 0 => DataType::Time32(unit),
            Kind::Time => DataType::Time64(unit),
        }
    }

    /// Why the column is text, if someone could have expected another type.
    pub fn why_text(&self) -> Option<&str> {
        self.witness.as_deref().filter(|_| self.witness_looks_typed || self.typed >= self.texts)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("1|NA||2", "Int64")]
    #[case("1|2.5", "Float64")]
    #[case("1|NaN", "Float64")]
    #[case("1|18446744073709551615", "UInt64")]
    #[case("-1|18446744073709551615", "Decimal128(38, 0)")]
    #[case("9007199254740993|0.5", "Utf8")]
    #[case("1|007", "Utf8")]
    #[case("1|true", "Utf8")]
    #[case("NA|", "Utf8")]
    #[case("2024-01-01|2024-01-01 10:00:00.5", "Timestamp(us)")]
    #[case("2024-01-01T10:00:00Z|2024-01-01T10:00:00", "Utf8")]
    #[case("2024-01-01T10:00:00.000000001|9999-01-01", "Utf8")]
    #[case("10:00:00|nan", "Time32(s)")]
    fn the_order_of_the_values_does_not_matter(#[case] column: &str, #[case] expected: DataType) {
        for texts in [column.split('|').collect::<Vec<_>>(), column.rsplit('|').collect()] {
            let mut guess = Guess::default();
            texts.iter().for_each(|t| guess.add(Value::of(t), t, Place { file: "f", line: 1 }));
            assert_eq!(guess.data_type(), expected);
        }
    }

    #[rstest]
    #[case("1|2|oops", Some("oops"))]
    #[case("1,5|2,5", Some("1,5"))]
    #[case("31 Jan 2024", Some("31 Jan 2024"))]
    #[case("9E|AA|747", None)]
    fn only_unexpected_text_gets_a_remark(#[case] column: &str, #[case] witness: Option<&str>) {
        let (mut guess, place) = (Guess::default(), Place { file: "f", line: 1 });
        column.split('|').for_each(|text| guess.add(Value::of(text), text, place));
        assert_eq!(guess.why_text(), witness.map(|text| place.has(text)).as_deref());
    }
}
