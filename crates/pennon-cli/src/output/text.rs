//! CSV, TSV and JSON Lines.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::{Sink, cell, columns};
use crate::error::{Error, Result};
use crate::terminal;

/// CSV or TSV. A null is an empty cell.
pub(crate) struct Delimited<W: Write> {
    writer: csv::Writer<W>,
    /// Whether to leave alone what a spreadsheet would run.
    raw: bool,
    on_terminal: bool,
    guarded: u64,
}

impl<W: Write> Delimited<W> {
    pub fn new(
        out: W,
        schema: &Schema,
        delimiter: u8,
        raw: bool,
        on_terminal: bool,
    ) -> Result<Self> {
        let writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(out);
        let mut this = Self { writer, raw, on_terminal, guarded: 0 };
        for field in schema.fields() {
            this.cell(&mut field.name().clone(), true)?;
        }
        this.end_row()?;
        Ok(this)
    }

    fn cell(&mut self, text: &mut String, is_text: bool) -> Result {
        if is_text && !self.raw && is_formula(text) {
            text.insert(0, '\'');
            self.guarded += 1;
        }
        let text = if self.on_terminal { terminal::escape(text) } else { text.as_str().into() };
        self.writer.write_field(text.as_bytes()).map_err(unwrapped)
    }

    fn end_row(&mut self) -> Result {
        self.writer.write_record(None::<&[u8]>).map_err(unwrapped)
    }
}

/// Whether a spreadsheet would run this cell.
fn is_formula(text: &str) -> bool {
    let start = text.trim_start();
    start.starts_with(['=', '@'])
        || start.starts_with(['+', '-'])
            && !start[1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// Lets a closed pipe be seen for what it is.
fn unwrapped(error: csv::Error) -> Error {
    let message = error.to_string();
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        _ => Error::Failed(message),
    }
}

impl<W: Write> Sink for Delimited<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result {
        let (columns, mut text) = (columns(batch)?, String::new());
        for row in 0..batch.num_rows() {
            for (_, cells) in &columns {
                text.clear();
                cells.text(row, &mut text)?;
                self.cell(&mut text, cells.is_text())?;
            }
            self.end_row()?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.writer.flush()?;
        if self.guarded > 0 {
            terminal::say(format_args!(
                "note: put ' before {} that a spreadsheet would run as a formula; --raw does not",
                terminal::counted(self.guarded, "cell")
            ));
        }
        Ok(())
    }
}

/// One JSON object for each row, each on a line of its own.
pub(crate) struct Json<W> {
    out: W,
    is_array: bool,
    is_empty: bool,
}

impl<W> Json<W> {
    pub fn lines(out: W) -> Self {
        Self { out, is_array: false, is_empty: true }
    }

    pub fn array(out: W) -> Self {
        Self { out, is_array: true, is_empty: true }
    }
}

impl<W: Write> Sink for Json<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result {
        let (columns, mut line) = (columns(batch)?, String::new());
        for row in 0..batch.num_rows() {
            line.clear();
            if self.is_array {
                line += if std::mem::take(&mut self.is_empty) { "[\n" } else { ",\n" };
            }
            cell::object(&columns, row, &mut line)?;
            if !self.is_array {
                line.push('\n');
            }
            self.out.write_all(line.as_bytes())?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        if self.is_array {
            self.out.write_all(if self.is_empty { b"[]\n" } else { b"\n]\n" })?;
        }
        Ok(self.out.flush()?)
    }
}
