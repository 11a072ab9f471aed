//! Dates and times in their common spellings. The century of a year of two digits is never guessed,
//! and a zone is an offset or UTC, since names such as IST stand for several.

use chrono::{Month, NaiveDate};

use super::value::{Spelling, Value};
use crate::args::DateOrder;

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

pub(super) fn read(text: &str, spelling: Spelling) -> Option<Value> {
    let mut rest = Rest(text.as_bytes());
    if text.bytes().take(3).any(|byte| byte == b':') {
        return rest.clock().filter(|_| rest.0.is_empty()).map(Value::Time);
    }
    let midnight = i128::from(rest.date(spelling)?.to_epoch_days()) * NANOS_PER_DAY;
    if rest.0.is_empty() {
        return Some(Value::Date(midnight));
    }
    rest.one_of(&["T", " ", ", "])?;
    let local = midnight + rest.clock()?;
    if rest.0.is_empty() {
        return Some(Value::Local(local));
    }
    rest.offset().filter(|_| rest.0.is_empty()).map(|offset| Value::Instant(local - offset))
}

/// The text that is yet to be read.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn run(&mut self, belongs: fn(&u8) -> bool) -> &'a [u8] {
        let run;
        (run, self.0) = self.0.split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        run
    }

    /// Takes the first of `words` that comes next, in any case of letters.
    fn one_of(&mut self, words: &[&'static str]) -> Option<&'static str> {
        let is_next = |word: &&&str| {
            self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
        };
        let word = words.iter().find(is_next)?;
        self.0 = &self.0[word.len()..];
        Some(word)
    }

    /// A number of `least` to `most` digits, and how many it has.
    fn digits(&mut self, least: usize, most: usize) -> Option<(u32, usize)> {
        let run = self.run(u8::is_ascii_digit);
        let number = || run.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        (least..=most).contains(&run.len()).then(|| (number(), run.len()))
    }

    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        self.digits(least, most).map(|(number, _)| number)
    }

    fn month_name(&mut self) -> Option<u32> {
        let name = str::from_utf8(self.run(u8::is_ascii_alphabetic)).ok()?;
        name.parse().ok().map(|month: Month| month.number_from_month())
    }

    fn year(&mut self, from: Option<u16>) -> Option<u32> {
        match (self.digits(2, 4)?, from.map(u32::from)) {
            ((year, 4), _) => Some(year),
            ((short, 2), Some(from)) => Some(from + (short + 100 - from % 100) % 100),
            _ => None,
        }
    }

    fn date(&mut self, Spelling { order, years_from, .. }: Spelling) -> Option<NaiveDate> {
        let date = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day);
        if self.0.first()?.is_ascii_alphabetic() {
            let month = self.month_name()?;
            self.one_of(&[" ", ". "])?;
            let day = self.number(1, 2)?;
            self.one_of(&[", ", " "])?;
            return date(self.year(years_from)?, month, day);
        }
        let (first, length) = self.digits(1, 4)?;
        let between = self.one_of(&["-", "/", ".", " "])?;
        if length <= 2 && self.0.first()?.is_ascii_alphabetic() {
            let month = self.month_name()?;
            self.one_of(&[between])?;
            return date(self.year(years_from)?, month, first);
        }
        // 2024.1.5 is a version.
        let least = if length == 4 && between == "." { 2 } else { 1 };
        let (second, places) = self.digits(least, 2).filter(|_| between != " " && length != 3)?;
        self.one_of(&[between])?;
        if length == 4 {
            return date(first, second, self.number(least, 2)?);
        }
        // So is 1.2.10.
        let year = self.year(years_from.filter(|_| between != "." || length + places == 4))?;
        match order? {
            DateOrder::Dmy => date(year, second, first),
            DateOrder::Mdy => date(year, first, second),
        }
    }

    /// Nanoseconds since midnight. A leap second has no number of its own.
    fn clock(&mut self) -> Option<i128> {
        let mut hour = self.number(1, 2)?;
        self.one_of(&[":"])?;
        let (minute, mut second, mut nanos) = (self.number(2, 2)?, 0, 0);
        if self.one_of(&[":"]).is_some() {
            second = self.number(2, 2)?;
            if self.one_of(&[".", ","]).is_some() {
                let (fraction, places) = self.digits(1, 9)?;
                nanos = fraction * 10u32.pow(9 - places as u32);
            }
        }
        if let Some(half) = self.one_of(&["am", "pm", " am", " pm", "\u{202f}am", "\u{202f}pm"]) {
            let of_half = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12;
            hour = of_half + if half.ends_with("pm") { 12 } else { 0 };
        }
        let seconds = i128::from(hour * 3600 + minute * 60 + second);
        (hour < 24 && minute < 60 && second < 60)
            .then_some(seconds * NANOS_PER_SECOND + i128::from(nanos))
    }

    /// Nanoseconds ahead of UTC.
    fn offset(&mut self) -> Option<i128> {
        self.one_of(&[" "]);
        let sign = match self.one_of(&["+", "-", "Z", "UTC", "GMT"])? {
            "+" => 1,
            "-" => -1,
            _ => return Some(0),
        };
        let (hours, minutes) = match self.digits(2, 4)? {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) if self.one_of(&[":"]).is_some() => (hours, self.number(2, 2)?),
            (hours, 2) => (hours, 0),
            _ => return None,
        };
        (hours < 24 && minutes < 60)
            .then(|| sign * i128::from(hours * 60 + minutes) * 60 * NANOS_PER_SECOND)
    }
}
