//! CSV, TSV, JSON Lines and JSON.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::{Sink, cell, columns};
use crate::error::Result;
use crate::terminal;

/// CSV or TSV. A null is an empty cell and empty text is `""`, which the `csv` crate cannot tell
/// apart.
pub(crate) struct Delimited<W> {
    out: W,
    delimiter: u8,
    /// Whether to leave alone what a spreadsheet would run.
    raw: bool,
    on_terminal: bool,
    guarded: u64,
    /// The row so far, with a delimiter after each cell.
    line: String,
}

impl<W: Write> Delimited<W> {
    pub fn new(
        out: W,
        schema: &Schema,
        delimiter: u8,
        raw: bool,
        on_terminal: bool,
    ) -> Result<Self> {
        let mut this = Self { out, delimiter, raw, on_terminal, guarded: 0, line: String::new() };
        for field in schema.fields() {
            this.cell(&mut field.name().clone(), true);
        }
        this.end_row()?;
        Ok(this)
    }

    fn cell(&mut self, text: &mut String, is_text: bool) {
        if is_text && !self.raw && is_formula(text) {
            text.insert(0, '\'');
            self.guarded += 1;
        }
        let text = if self.on_terminal { terminal::escape(text) } else { text.as_str().into() };
        let is_special = |byte| byte == self.delimiter || matches!(byte, b'"' | b'\r' | b'\n');
        // Outside quotes, an import takes these for padding.
        let is_padded =
            text.starts_with(char::is_whitespace) || text.ends_with(char::is_whitespace);
        // A spreadsheet may cut at these too, and so find a formula inside the cell.
        let may_be_cut =
            is_text && !self.raw && text.split([',', ';', '\t']).skip(1).any(is_formula);
        if text.is_empty() || is_padded || may_be_cut || text.bytes().any(is_special) {
            self.line.extend(["\"", &text.replace('"', "\"\""), "\""]);
        } else {
            self.line += &text;
        }
        self.line.push(self.delimiter.into());
    }

    fn end_row(&mut self) -> Result {
        self.line.pop();
        // Readers skip a blank line, which would lose the row of a lone null.
        self.line += if self.line.is_empty() { "\"\"\n" } else { "\n" };
        self.out.write_all(self.line.as_bytes())?;
        self.line.clear();
        Ok(())
    }
}

/// Whether a spreadsheet would run this cell. Some skip what does not show, and some take the
/// full-width signs for the plain ones.
fn is_formula(text: &str) -> bool {
    let is_blank =
        |c: char| c.is_whitespace() || c.is_control() || matches!(c, '\u{feff}' | '\u{200b}');
    let mut chars = text.trim_start_matches(is_blank).chars();
    match chars.next() {
        Some('=' | '@' | '＝' | '＠') => true,
        Some('+' | '-' | '＋' | '－') => !chars.all(|c| c.is_ascii_digit() || c == '.'),
        _ => false,
    }
}

impl<W: Write> Sink for Delimited<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result {
        let (columns, mut text) = (columns(batch)?, String::new());
        for row in 0..batch.num_rows() {
            for (_, cells) in &columns {
                if cells.is_null(row) {
                    self.line.push(self.delimiter.into());
                } else {
                    text.clear();
                    cells.text(row, &mut text)?;
                    self.cell(&mut text, cells.is_text());
                }
            }
            self.end_row()?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.out.flush()?;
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
