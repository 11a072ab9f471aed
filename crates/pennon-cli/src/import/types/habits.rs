//! Chooses how a column of a delimited file is read: `1,234` and `01/02/2024` have two meanings.
//!
//! A flag decides, or else a value of the column that has one meaning only, or else such values in
//! the file's other columns. Each file is judged by itself.

use super::facts::Facts;
use super::facts::Reading::{self, CommaOrMonthFirst as Second, PointOrDayFirst as First};
use super::guess::Guess;
use crate::args::{DateOrder, DecimalMark, TextOptions};
use crate::error::{Error, Result};

/// What a file shows of its writer's habits.
pub(crate) struct Habits<'a> {
    options: &'a TextOptions,
    delimiter: u8,
    /// For each reading, the facts of the columns of numbers that prove it.
    numbers: [Facts; 2],
    /// The same for dates.
    dates: [Facts; 2],
}

impl<'a> Habits<'a> {
    pub fn new<'g>(
        options: &'a TextOptions,
        delimiter: u8,
        columns: impl Iterator<Item = &'g Guess>,
    ) -> Self {
        let (mut numbers, mut dates) = ([Facts::NONE; 2], [Facts::NONE; 2]);
        for guess in columns {
            for (at, facts) in
                Reading::BOTH.map(|reading| guess.facts(reading)).into_iter().enumerate()
            {
                if facts.has(Facts::PROOF) && !facts.force_text() {
                    let shown = if facts.has(Facts::NUMBER) { &mut numbers } else { &mut dates };
                    shown[at] = shown[at] | facts;
                }
            }
        }
        Self { options, delimiter, numbers, dates }
    }

    /// The reading of a column, unless it is in doubt.
    pub fn reading(&self, guess: &Guess) -> Result<Reading> {
        let proven = Reading::BOTH.map(|reading| guess.facts(reading).has(Facts::PROOF));
        let is_number = guess.either().has(Facts::NUMBER);
        let chosen = if is_number { self.of_numbers(guess, proven) } else { self.of_dates(proven) };
        let Some(unsure) = guess.witness(Facts::UNSURE | Facts::UNSURE_POINT) else {
            return Ok(chosen.unwrap_or(First));
        };
        let (doubt, hint) = if is_number {
            (
                "the mark may stand before decimals or between thousands",
                "say which marks decimals, with --decimal point or --decimal comma",
            )
        } else {
            ("the day or the month may come first", "say --date-order dmy or --date-order mdy")
        };
        let (line, text) = (unsure.line, &unsure.text);
        chosen.ok_or_else(|| {
            Error::Failed(format!("line {line} has {text}, where {doubt}")).hint(hint)
        })
    }

    fn of_dates(&self, proven: [bool; 2]) -> Option<Reading> {
        let shown = self.dates.map(|facts| facts.has(Facts::PROOF));
        match (self.options.date_order, proven, shown) {
            (Some(DateOrder::Dmy), ..) | (None, [true, _], _) => Some(First),
            (Some(DateOrder::Mdy), ..) | (None, [_, true], _) => Some(Second),
            (None, _, [true, false]) => Some(First),
            (None, _, [false, true]) => Some(Second),
            _ => None,
        }
    }

    fn of_numbers(&self, guess: &Guess, proven: [bool; 2]) -> Option<Reading> {
        // Semicolons stand between cells where commas mark decimals.
        let semicolons = self.delimiter == b';';
        let points = self.numbers[0].has(Facts::PROOF);
        let commas = self.numbers[1].has(if semicolons { Facts::PROOF } else { Facts::FLOAT });
        match (self.options.decimal, proven) {
            (Some(DecimalMark::Point), _) | (None, [true, _]) => return Some(First),
            (Some(DecimalMark::Comma), _) => return Some(Second),
            // With no other sign of decimal commas, 192.168.100.200 is not a number.
            (None, [_, true]) => return Some(if semicolons || commas { Second } else { First }),
            (None, _) => {}
        }
        let facts = guess.either();
        let is_first = if facts.has(Facts::UNSURE) {
            points && !commas && (self.delimiter == b',' || self.numbers[0].has(Facts::GROUPED))
        } else if semicolons {
            points && !commas
        } else {
            points || !commas
        };
        let is_second = commas && !points && (semicolons || !facts.has(Facts::UNSURE_POINT));
        is_first.then_some(First).or(is_second.then_some(Second))
    }
}
