//! What is known of a column, in both of its readings, and which values showed it.

use super::cells::Cells;
use super::facts::{Facts, Reading};
use super::plain::{self, Seen};
use crate::terminal::quoted;

/// After this many words, more of a block say nothing new.
const ENOUGH_WORDS: u64 = 100;

/// The first value to show some fact.
#[derive(Clone, Debug)]
pub(crate) struct Witness {
    facts: [Facts; 2],
    /// The file's place among those of the import, once the guess is [`Guess::settle`]d.
    pub file: usize,
    pub line: u64,
    /// In quotes.
    pub text: String,
}

impl Witness {
    /// Whether it is a date with the day first, or one with the month first.
    pub fn is_date(&self, years_from: Option<u16>) -> bool {
        let [first, second] = Facts::both(self.text.trim_matches('"'), years_from);
        let facts = first | second;
        facts.has(Facts::DATE | Facts::LOCAL | Facts::INSTANT) && self.facts[0].has(Facts::TEXT)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Guess {
    facts: [Facts; 2],
    /// In the order of the file.
    witnesses: Vec<Witness>,
    /// Of the values that were counted, how many are words and how many are not.
    words: u64,
    others: u64,
}

impl Guess {
    pub fn facts(&self, reading: Reading) -> Facts {
        self.facts[reading as usize]
    }

    pub fn either(&self) -> Facts {
        self.facts[0] | self.facts[1]
    }

    /// Whether no further value and no choice of reading gives the column another type than text.
    pub fn is_text(&self) -> bool {
        self.facts.iter().all(|facts| facts.force_text())
    }

    /// Whether `facts` were news.
    fn learn(&mut self, facts: [Facts; 2]) -> bool {
        let before = self.facts;
        self.facts = [before[0] | facts[0], before[1] | facts[1]];
        self.facts != before
    }

    pub fn add(&mut self, facts: [Facts; 2], text: &str, line: u64) {
        let is_letter = facts[0].has(Facts::BOOLEAN) && text.len() <= 2;
        if facts == [Facts::TEXT; 2] {
            self.words += 1;
        } else if facts[0] != Facts::NONE && !is_letter {
            self.others += 1;
        }
        if self.learn(facts) {
            self.witnesses.push(Witness { facts, file: 0, line, text: quoted(text) });
        }
    }

    pub fn add_row(&mut self, cells: Cells, row: usize, years_from: Option<u16>) {
        if let Some(text) = cells.get(row) {
            self.add(Facts::both(text, years_from), text, cells.lines[row]);
        }
    }

    pub fn of(cells: Cells, years_from: Option<u16>) -> Self {
        let (mut guess, mut seen) = (Self::default(), Seen::default());
        for row in 0..cells.rows() {
            let Some(text) = cells.bytes(row).filter(|text| !text.is_empty()) else { continue };
            if plain::class(text).is_some_and(|class| !seen.is_new(class)) {
                guess.others += 1;
                continue;
            }
            guess.add_row(cells, row, years_from);
            if guess.words >= ENOUGH_WORDS {
                break;
            }
        }
        guess
    }

    /// Adds what later rows showed. Returns whether any of it was news.
    pub fn merge(&mut self, later: Self) -> bool {
        let before = self.facts;
        (self.words, self.others) = (self.words + later.words, self.others + later.others);
        for witness in later.witnesses {
            if self.learn(witness.facts) {
                self.witnesses.push(witness);
            }
        }
        self.facts != before
    }

    /// Forgets the other reading, so that this can be merged with the guesses of other files.
    pub fn settle(&mut self, reading: Reading, file: usize) {
        self.facts = [self.facts(reading); 2];
        for witness in &mut self.witnesses {
            (witness.facts, witness.file) = ([witness.facts[reading as usize]; 2], file);
        }
    }

    /// The first value with one of `facts`.
    pub fn witness(&self, facts: Facts) -> Option<&Witness> {
        self.witnesses.iter().find(|witness| (witness.facts[0] | witness.facts[1]).has(facts))
    }

    /// The value that made a settled column text, if someone could have expected another type.
    pub fn why_text(&self) -> Option<&Witness> {
        let mut facts = Facts::NONE;
        let forcing = self.witnesses.iter().find(|witness| {
            facts = facts | witness.facts[0];
            facts.force_text()
        });
        let witness = forcing
            .or_else(|| self.witness(Facts::GROUPED).filter(|_| facts.may_be_digit_groups()))?;
        let start = witness.text.trim_start_matches(['"', ' ', '-', '+', '(', '−', '$', '€', '£']);
        let is_short_code = start.len() < 7 && start.contains(char::is_alphabetic);
        let looks_typed = start.starts_with(char::is_numeric) && !is_short_code;
        (looks_typed || self.others >= self.words).then_some(witness)
    }
}

#[cfg(test)]
mod tests {
    use arrow_schema::DataType;
    use rstest::rstest;

    use super::super::cells::with_cells;
    use super::*;

    #[rstest]
    #[case("1|NA||2", "Int64")]
    #[case("1|2.5", "Float64")]
    #[case("1|NaN", "Float64")]
    #[case("1|18446744073709551615", "UInt64")]
    #[case("1|-1|18446744073709551615", "Decimal128(38, 0)")]
    #[case("1|9007199254740993|0.5", "Utf8")]
    #[case("1|007", "Utf8")]
    #[case("1|true", "Utf8")]
    #[case("NA|", "Utf8")]
    #[case("555 123 456|1", "Utf8")]
    #[case("123 456|1.5", "Float64")]
    #[case("TRUE", "Boolean")]
    #[case("Yes|no", "Boolean")]
    #[case("NO|NO", "Utf8")]
    #[case("T|N", "Utf8")]
    #[case("2024-01-01|2024-01-01 10:00:00.5", "Timestamp(us)")]
    #[case("2024-01-01T10:00:00Z|2024-01-01T10:00:00", "Utf8")]
    #[case("2024-01-01T10:00:00.000000001|2024-01-01|9999-01-01", "Utf8")]
    #[case("10:00:00|nan", "Time32(s)")]
    #[case("3:16|1:10", "Utf8")]
    #[case("3:16|13:10", "Time32(s)")]
    fn the_order_of_the_values_does_not_matter(#[case] column: &str, #[case] expected: DataType) {
        for texts in [column.split('|').collect::<Vec<_>>(), column.rsplit('|').collect()] {
            let facts =
                with_cells(&texts, |cells| Guess::of(cells, None)).facts(Reading::PointOrDayFirst);
            assert_eq!(facts.data_type(), expected);
        }
    }

    #[rstest]
    #[case("1|2|oops", Some(3))]
    #[case("kg|1|2", Some(1))]
    #[case("true|false|maybe", Some(3))]
    #[case("1.5 kg|2.5 kg", Some(1))]
    #[case("31/01/24", Some(1))]
    #[case("9E|AA|747", None)]
    #[case("N|N|R", None)]
    fn only_unexpected_text_gets_a_remark(#[case] column: &str, #[case] line: Option<u64>) {
        let guess =
            with_cells(&column.split('|').collect::<Vec<_>>(), |cells| Guess::of(cells, None));
        assert_eq!(guess.why_text().map(|witness| witness.line), line);
    }
}
