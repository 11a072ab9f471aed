//! What values show about the type that can hold them, as a set. The set of a column is the union
//! of those of its values, so their order does not matter.

use std::ops::BitOr;

use arrow_schema::{DataType, TimeUnit};

use super::number::fits_float;
use super::temporal::NANOS_PER_SECOND;
use super::value::{BOOLEANS, Spelling, Value};
use crate::args::{DateOrder, DecimalMark};

/// One of the two ways to read a column. No value is both a number and a date, so one choice
/// serves for both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    PointOrDayFirst,
    CommaOrMonthFirst,
}

impl Reading {
    pub const BOTH: [Self; 2] = [Self::PointOrDayFirst, Self::CommaOrMonthFirst];

    pub fn spelling(self) -> Spelling {
        let (decimal, order) = match self {
            Self::PointOrDayFirst => (DecimalMark::Point, DateOrder::Dmy),
            Self::CommaOrMonthFirst => (DecimalMark::Comma, DateOrder::Mdy),
        };
        Spelling { decimal: Some(decimal), order: Some(order), ..Spelling::default() }
    }
}

/// The lowest bits are the words of [`BOOLEANS`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Facts(u64);

impl BitOr for Facts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Facts {
    pub const NONE: Self = Self(0);
    pub const BOOLEAN: Self = Self((1 << BOOLEANS.len()) - 1);
    pub const NUMBER: Self = Self(1 << 16);
    pub const FLOAT: Self = Self(1 << 17);
    /// It is a number among numbers, and a word for nothing among dates or booleans.
    const NAN: Self = Self(1 << 18);
    const ROUNDS_AS_FLOAT: Self = Self(1 << 19);
    const NEGATIVE: Self = Self(1 << 20);
    const BEYOND_I64: Self = Self(1 << 21);
    const BEYOND_U64: Self = Self(1 << 22);
    /// Marks between thousands.
    pub const GROUPED: Self = Self(1 << 23);
    /// Like `555 123 456`, which is a number only among fractions.
    const SPACED: Self = Self(1 << 24);
    pub const DATE: Self = Self(1 << 25);
    pub const LOCAL: Self = Self(1 << 26);
    pub const INSTANT: Self = Self(1 << 27);
    const TIME: Self = Self(1 << 28);
    /// Like `3:16`, which is a time only among others.
    const SHORT_TIME: Self = Self(1 << 29);
    const MICROS: Self = Self(1 << 30);
    const NANOS: Self = Self(1 << 31);
    const BEYOND_NANOS: Self = Self(1 << 32);
    pub const LIST: Self = Self(1 << 33);
    pub const OBJECT: Self = Self(1 << 34);
    const CODE: Self = Self(1 << 35);
    pub const TEXT: Self = Self(1 << 36);
    /// A value that is text in the other reading.
    pub const PROOF: Self = Self(1 << 37);
    /// A value like `1.234`, which is another in the other reading.
    pub const UNSURE_POINT: Self = Self(1 << 38);
    /// The same for one like `1,234` or `01/02/2024`.
    pub const UNSURE: Self = Self(1 << 39);

    /// Whether any of `some` is among these.
    pub fn has(self, some: Self) -> bool {
        self.0 & some.0 != 0
    }

    fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::NONE }
    }

    /// Those of `text` in each reading.
    pub fn both(text: &str, years_from: Option<u16>) -> [Self; 2] {
        let text = text.trim();
        let values = Reading::BOTH
            .map(|reading| Value::of(text, Spelling { years_from, ..reading.spelling() }));
        let is_text = values.map(|value| value == Value::Text);
        let is_nan = matches!(values[0], Value::Float(float) if float.is_nan());
        let differ = values[0] != values[1] && is_text == [false; 2] && !is_nan;
        let by_point = !values[0].is_temporal() && text.contains('.');
        let unsure = if by_point { Self::UNSURE_POINT } else { Self::UNSURE }.when(differ);
        [(0, DecimalMark::Point), (1, DecimalMark::Comma)].map(|(at, mark)| {
            let facts = Self::of(values[at], text);
            let grouped =
                facts.has(Self::NUMBER) && text.contains(|c| mark.is_between_thousands(c));
            facts
                | unsure
                | Self::GROUPED.when(grouped)
                | Self::PROOF.when(!is_text[at] && is_text[1 - at])
        })
    }

    pub fn of(value: Value, text: &str) -> Self {
        let moment = |nanos: i128| {
            Self::MICROS.when(nanos % NANOS_PER_SECOND != 0)
                | Self::NANOS.when(nanos % 1000 != 0)
                | Self::BEYOND_NANOS.when(i64::try_from(nanos).is_err())
        };
        match value {
            Value::Missing => Self::NONE,
            Value::Boolean(word) => Self(1 << word),
            Value::Integer(integer) => {
                Self::NUMBER
                    | Self::ROUNDS_AS_FLOAT.when(!fits_float(integer))
                    | Self::NEGATIVE.when(integer < 0)
                    | Self::BEYOND_I64.when(i64::try_from(integer).is_err())
                    | Self::BEYOND_U64.when(integer > u64::MAX.into())
                    | Self::SPACED.when(text.contains(' '))
            }
            Value::Float(float) if float.is_nan() => Self::NAN,
            Value::Float(_) => Self::NUMBER | Self::FLOAT,
            Value::Code => Self::CODE,
            Value::Date(nanos) => Self::DATE | moment(nanos),
            Value::Local(nanos) => Self::LOCAL | moment(nanos),
            Value::Instant(nanos) => Self::INSTANT | moment(nanos),
            Value::Time(_) if text.len() == 4 => Self::SHORT_TIME,
            Value::Time(nanos) => Self::TIME | moment(nanos),
            Value::Text => Self::TEXT,
        }
    }

    /// Whether the column is text whatever else it has.
    pub fn force_text(self) -> bool {
        let kinds = [
            Self::BOOLEAN,
            Self::NUMBER,
            Self::DATE | Self::LOCAL,
            Self::INSTANT,
            Self::TIME | Self::SHORT_TIME,
            Self::LIST,
            Self::OBJECT,
        ];
        self.has(Self::TEXT | Self::CODE)
            || kinds.into_iter().filter(|&kind| self.has(kind)).count() > 1
            || self.has(Self::FLOAT) && self.has(Self::ROUNDS_AS_FLOAT)
            || self.has(Self::NANOS) && self.has(Self::BEYOND_NANOS)
            || self.has(Self::NAN) && self.has(Self::LIST | Self::OBJECT)
    }

    /// Whether the values may be groups of digits, such as telephone numbers.
    pub fn may_be_digit_groups(self) -> bool {
        self.has(Self::SPACED) && !self.has(Self::FLOAT)
    }

    /// The type of a column that has no lists or objects.
    pub fn data_type(self) -> DataType {
        let unit = match (self.has(Self::NANOS), self.has(Self::MICROS)) {
            (true, _) => TimeUnit::Nanosecond,
            (_, true) => TimeUnit::Microsecond,
            _ => TimeUnit::Second,
        };
        // `NO` or `F` alone may be a country or a grade.
        let is_paired = |pair| matches!((self.0 >> (2 * pair)) & 3, 0 | 3);
        match () {
            () if self.force_text() || self.may_be_digit_groups() => DataType::Utf8,
            () if self.has(Self::NUMBER) => self.number_type(),
            () if self.has(Self::BOOLEAN) && (1..BOOLEANS.len() / 2).all(is_paired) => {
                DataType::Boolean
            }
            () if self.has(Self::LOCAL) => DataType::Timestamp(unit, None),
            () if self.has(Self::DATE) => DataType::Date32,
            () if self.has(Self::INSTANT) => DataType::Timestamp(unit, Some("UTC".into())),
            () if self.has(Self::TIME) && unit == TimeUnit::Second => DataType::Time32(unit),
            () if self.has(Self::TIME) => DataType::Time64(unit),
            () => DataType::Utf8,
        }
    }

    fn number_type(self) -> DataType {
        if self.has(Self::FLOAT | Self::NAN) && !self.has(Self::ROUNDS_AS_FLOAT) {
            DataType::Float64
        } else if !self.has(Self::BEYOND_I64) {
            DataType::Int64
        } else if !self.has(Self::NEGATIVE | Self::BEYOND_U64) {
            DataType::UInt64
        } else {
            DataType::Decimal128(38, 0)
        }
    }
}
