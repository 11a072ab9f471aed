//! Cuts JSON into blocks of whole objects, which follow one another or stand in an array.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::encoding::{NotUtf8, validate};
use super::{line_ends, refill};
use crate::error::{Result, fail};
use crate::import::source::Bytes;
use crate::terminal::quoted;

#[derive(Default)]
pub(crate) struct Objects {
    bytes: Vec<u8>,
    first_line: u64,
    pub ranges: Vec<Range<usize>>,
    /// The line that each starts on.
    pub lines: Vec<u64>,
}

impl Objects {
    /// Takes out the text that the ranges are places in.
    pub fn text(&mut self) -> Result<String, NotUtf8> {
        validate(std::mem::take(&mut self.bytes), self.first_line)
    }
}

pub(crate) struct Splitter {
    input: Bytes,
    block_bytes: usize,
    /// What was read and is in no block yet. It starts on `line`.
    rest: Vec<u8>,
    line: u64,
    has_ended: bool,
    /// The line that the array around the objects opens on.
    array: Option<u64>,
}

impl Splitter {
    pub fn new(input: Bytes, block_bytes: usize) -> Self {
        Self { input, block_bytes, rest: Vec::new(), line: 1, has_ended: false, array: None }
    }

    pub fn next(&mut self, max_rows: usize) -> Result<Option<Objects>> {
        let mut needs_more = self.rest.len() < self.block_bytes / 2 + 1;
        loop {
            if needs_more && !self.has_ended {
                self.has_ended =
                    refill(&mut self.input, &mut self.rest, self.block_bytes, self.line)?;
            }
            let mut objects = Objects { first_line: self.line, ..Objects::default() };
            let length = self.scan(max_rows, &mut objects)?;
            objects.bytes = self.rest.drain(..length).collect();
            match self.array {
                _ if !objects.lines.is_empty() => return Ok(Some(objects)),
                _ if !self.has_ended => needs_more = true,
                Some(line) => fail!("the array that opens on line {line} is never closed"),
                None => return Ok(None),
            }
        }
    }

    /// Returns how many bytes it has dealt with.
    fn scan(&mut self, max_rows: usize, objects: &mut Objects) -> Result<usize> {
        let mut at = 0;
        while objects.lines.len() < max_rows {
            let (rest, line) = (&self.rest[at..], self.line);
            let mut length = 1;
            match (rest, self.array) {
                ([], _) => break,
                // A line feed may be about to follow.
                (b"\r", _) if !self.has_ended => break,
                ([b' ' | b'\t' | b',', ..] | [b'\r', b'\n', ..], _) => {}
                ([b'\r' | b'\n', ..], _) => self.line += 1,
                ([b'[', ..], None) => self.array = Some(line),
                ([b']', ..], Some(_)) => self.array = None,
                ([b'{', ..], _) => {
                    let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
                    match values.next().transpose() {
                        Ok(None | Some(IgnoredAny)) => length = values.byte_offset(),
                        // A number that is cut short is invalid, and not just unfinished.
                        Err(error)
                            if !self.has_ended && (error.is_eof() || ends_at(rest, &error)) =>
                        {
                            break;
                        }
                        Err(error) => {
                            fail!("line {line}: the object is not valid JSON: {}", cause(&error))
                        }
                    }
                    objects.ranges.push(at..at + length);
                    objects.lines.push(line);
                    self.line += line_ends(&rest[..length]);
                }
                _ => {
                    let start = rest[..rest.len().min(200)].split(|b| b"\r\n".contains(b)).next();
                    let start = quoted(&String::from_utf8_lossy(start.unwrap_or_default()));
                    fail!(
                        hint: "each row is an object, on a line of its own or in an array";
                        "line {line} has {start}, which is not a JSON object"
                    );
                }
            }
            at += length;
        }
        Ok(at)
    }
}

/// Whether `error` is at the very end of `json`.
fn ends_at(json: &[u8], error: &serde_json::Error) -> bool {
    let line = json.split(|&byte| byte == b'\n').enumerate().last();
    line.is_some_and(|(above, last)| error.line() == above + 1 && error.column() >= last.len())
}

/// What is wrong, without the place, which is not counted from the start of the file.
pub(super) fn cause(error: &serde_json::Error) -> String {
    let mut message = error.to_string();
    message.truncate(message.rfind(" at line ").unwrap_or(message.len()));
    message
}
