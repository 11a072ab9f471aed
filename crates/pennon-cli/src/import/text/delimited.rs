//! Makes columns of a block of a delimited file.

use std::collections::HashMap;

use super::dialect::Dialect;
use super::records::Records;
use crate::error::{Result, fail};
use crate::import::block::{Job, Outcome};
use crate::import::types::{Cells, Guess, Members, Span, Spelling, convert, is_text};
use crate::terminal::quoted;

pub(crate) fn read(text: &str, records: Records, dialect: &Dialect, job: Job) -> Result<Outcome> {
    let Records { mut spans, lines, tidied, .. } = records;
    let (names, stride, years_from) = (&dialect.names, dialect.width.0, job.options.years_from);
    for (row, line) in spans.chunks(stride).zip(&lines).filter(|_| stride > names.len()) {
        let mut unnamed = row[names.len()..].iter().map(|span| text[span.range()].trim());
        if let Some(stray) = unnamed.find(|cell| !cell.is_empty()) {
            fail!(
                hint: "name the column, or leave out a title above the names with --skip-lines";
                "line {line} has {} in a column without a name", quoted(stray)
            );
        }
    }
    if !job.options.nulls.is_empty() {
        let is_null =
            |span: &&mut Span| job.options.nulls.iter().any(|null| *null == text[span.range()]);
        spans.iter_mut().filter(is_null).for_each(|span| *span = Span::NULL);
    }
    let cells = |place: usize| Cells {
        text,
        spans: spans.get(place..).unwrap_or_default(),
        stride,
        lines: &lines,
    };

    // A conversion finds the few cells that tell all about a column, which spares a look at each.
    let mut guesses: Vec<Option<Guess>> = vec![None; names.len()];
    let batch = job.plan.filter(|_| job.converts).map(|plan| {
        let places: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
        plan.assemble(lines.len(), |name, field| {
            let Some(&place) = places.get(name) else { return Ok(None) };
            let (cells, to, mut telling) = (cells(place), field.data_type(), Vec::new());
            let takes_codes = plan.given.contains(name);
            let spelling = Spelling { years_from, takes_codes, ..plan.spellings[job.file][place] };
            let array = convert(cells, to, spelling, &mut telling)?;
            if job.surveys && !is_text(to) {
                let guess = guesses[place].insert(Guess::default());
                telling.into_iter().for_each(|row| guess.add_row(cells, row, years_from));
            }
            Ok(Some(array))
        })
    });
    let mut found = Members::default();
    for (place, guess) in guesses.into_iter().enumerate().filter(|_| job.surveys) {
        if !job.plan.is_some_and(|plan| plan.stays_text[job.file][place]) {
            found.named(&names[place])?.guess =
                guess.unwrap_or_else(|| Guess::of(cells(place), years_from));
        }
    }
    let last_row = lines.len().checked_sub(1).and_then(|last| {
        let first = cells(0).get(last)?.trim_end_matches(':');
        let is_total = ["total", "totals", "grand total", "sum", "summe", "gesamt"];
        Some((lines[last], is_total.iter().any(|word| word.eq_ignore_ascii_case(first))))
    });
    Ok(Outcome { found, batch, tidied, last_row })
}
