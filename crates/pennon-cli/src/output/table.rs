//! Rows in aligned columns, for a person to read.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Sink, columns};
use crate::error::Result;
use crate::terminal;

/// The rows that are measured before any is shown. A wider cell after them widens its column.
const MEASURED_ROWS: usize = 1000;
/// Cells are cut to this, which the longest decimal fits.
const MAX_WIDTH: usize = 80;

pub(crate) struct Table<W> {
    out: W,
    widths: Vec<usize>,
    to_the_right: Vec<bool>,
    /// The header and the first rows, until they are shown.
    held: Vec<Vec<String>>,
}

impl<W: Write> Table<W> {
    pub fn new(out: W, schema: &Schema) -> Self {
        let fields = schema.fields().iter();
        let header: Vec<_> = fields.clone().map(|field| shown(field.name())).collect();
        Self {
            out,
            widths: header.iter().map(|name| name.width()).collect(),
            to_the_right: fields.map(|field| field.data_type().is_numeric()).collect(),
            held: vec![header],
        }
    }

    fn release(&mut self) -> Result {
        let held = std::mem::take(&mut self.held);
        let Some((header, rows)) = held.split_first() else { return Ok(()) };
        let rule: Vec<_> = self.widths.iter().map(|&width| "─".repeat(width)).collect();
        [header, &rule].into_iter().chain(rows).try_for_each(|row| self.line(row))
    }

    fn line(&mut self, row: &[String]) -> Result {
        let mut line = String::new();
        for ((cell, width), &right) in row.iter().zip(&self.widths).zip(&self.to_the_right) {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(if right { [&padding, cell, "  "] } else { [&**cell, &padding, "  "] });
        }
        Ok(writeln!(self.out, "{}", line.trim_end_matches(' '))?)
    }
}

impl<W: Write> Sink for Table<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result {
        let (columns, mut text) = (columns(batch)?, String::new());
        for row in 0..batch.num_rows() {
            let mut line = Vec::with_capacity(columns.len());
            for ((_, cells), width) in columns.iter().zip(&mut self.widths) {
                text.clear();
                cells.text(row, &mut text)?;
                let cell = shown(if cells.is_null(row) { "NULL" } else { &text });
                *width = cell.width().max(*width);
                line.push(cell);
            }
            if self.held.len() > MEASURED_ROWS {
                self.release()?;
            }
            if self.held.is_empty() { self.line(&line)? } else { self.held.push(line) }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.release()?;
        Ok(self.out.flush()?)
    }
}

fn shown(text: &str) -> String {
    let text = terminal::escape(text);
    if text.width() <= MAX_WIDTH {
        return text.into_owned();
    }
    let mut width = 0;
    let fits = |c: &char| {
        width += c.width().unwrap_or(0);
        width < MAX_WIDTH
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
