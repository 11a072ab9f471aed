//! Stands between a delimited file and its parser, which forgives what it should not.
//!
//! A quote that is never closed would swallow the rows after it, and text after a closing quote
//! would lose the quotes. Both are errors here. Line ends outside quotes come out as `\n`, and the
//! last line has one, so that the parser's line numbers are true.

use std::io::{self, BufRead, Read};

use super::MAX_ROW_BYTES;

#[derive(Clone, Copy, PartialEq)]
enum State {
    CellStart,
    /// After `\r`, where `\n` belongs to the same line end.
    Return,
    Bare,
    Quoted,
    /// After a quote in quotes, which either ends them or is doubled.
    Closed,
    /// In spaces after the closing quote, which are no part of the cell.
    Padding,
    Ended,
}

pub(super) struct Checked<R> {
    input: R,
    delimiter: u8,
    /// Whether spaces at the start of a cell are no part of it.
    padded: bool,
    state: State,
    line: u64,
    /// The line of the last opening quote.
    opened: u64,
    row_bytes: usize,
}

impl<R: BufRead> Checked<R> {
    /// `line` is the number of the line that `input` starts with.
    pub fn new(input: R, delimiter: u8, padded: bool, line: u64) -> Self {
        Self { input, delimiter, padded, state: State::CellStart, line, opened: line, row_bytes: 0 }
    }

    fn refuse(&self, what: &str) -> io::Error {
        io::Error::other(format!(
            "the quote that opens on line {} {what}; a cell with a quote in it must be in quotes, \
             with that one doubled",
            self.opened
        ))
    }

    /// Checks `bytes` and drops the second half of each `\r\n`. Returns how many are left.
    fn pass(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        use State::*;
        let mut kept = 0;
        for at in 0..bytes.len() {
            let mut byte = bytes[at];
            self.state = match (self.state, byte) {
                (Return, b'\n') => {
                    self.state = CellStart;
                    continue;
                }
                (Quoted, b'"') => Closed,
                (Quoted, _) | (Closed, b'"') => Quoted,
                (CellStart | Return, b'"') => {
                    self.opened = self.line;
                    Quoted
                }
                (CellStart | Return, b' ') if self.padded => {
                    self.state = CellStart;
                    continue;
                }
                (_, b'\r' | b'\n') => {
                    self.row_bytes = 0;
                    if std::mem::replace(&mut byte, b'\n') == b'\r' { Return } else { CellStart }
                }
                _ if byte == self.delimiter => CellStart,
                (Closed | Padding, b' ') => {
                    self.state = Padding;
                    continue;
                }
                (Closed | Padding, _) => {
                    return Err(self.refuse("has text after its closing quote"));
                }
                _ => Bare,
            };
            self.line += u64::from(byte == b'\n');
            self.row_bytes += 1;
            bytes[kept] = byte;
            kept += 1;
        }
        match self.state {
            _ if self.row_bytes <= MAX_ROW_BYTES => Ok(kept),
            Quoted => Err(self.refuse("is not closed within 128 MiB")),
            _ => Err(io::Error::other(format!("line {} is longer than 128 MiB", self.line))),
        }
    }
}

impl<R: BufRead> Read for Checked<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.state != State::Ended && !out.is_empty() {
            let kept = match self.input.read(out)? {
                0 if self.state == State::Quoted => return Err(self.refuse("is never closed")),
                0 => {
                    (self.state, out[0]) = (State::Ended, b'\n');
                    1
                }
                read => self.pass(&mut out[..read])?,
            };
            if kept > 0 {
                return Ok(kept);
            }
        }
        Ok(0)
    }
}
