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
                        Err(error) if !self.has_ended && may_be_cut(rest, &error) => break,
                        Err(error) => {
                            let Some(mended) = quote_non_numbers(rest) else {
                                fail!(
                                    hint: "keys and text need double quotes, and no comma may stand before } or ]";
                                    "line {line}: the object is not valid JSON: {}",
                                    cause(&error)
                                )
                            };
                            self.rest.splice(at.., mended);
                            continue;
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

/// What Python writes for the floats that JSON lacks.
const NON_NUMBERS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// Whether more text may mend `error`. A number that is cut short is invalid, not just unfinished.
fn may_be_cut(json: &[u8], error: &serde_json::Error) -> bool {
    let above = json.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
    let at = above.map(<[u8]>::len).sum::<usize>() + error.column();
    error.is_eof() || at + NON_NUMBERS[2].len() >= json.len()
}

/// `json` with the [`NON_NUMBERS`] that stand for values made strings, if it has any.
fn quote_non_numbers(json: &[u8]) -> Option<Vec<u8>> {
    let (mut mended, mut rest, mut in_string) = (Vec::with_capacity(json.len()), json, false);
    while let [first, ..] = rest {
        let word = NON_NUMBERS.iter().find(|word| !in_string && rest.starts_with(word));
        let length = match (word, first) {
            (Some(word), _) => word.len(),
            (None, b'\\') => rest.len().min(2),
            _ => 1,
        };
        let quote = word.map_or(&b""[..], |_| b"\"");
        [quote, &rest[..length], quote].iter().for_each(|part| mended.extend_from_slice(part));
        in_string ^= *first == b'"';
        rest = &rest[length..];
    }
    (mended.len() > json.len()).then_some(mended)
}

/// What is wrong, without the place, which is not counted from the start of the file.
pub(super) fn cause(error: &serde_json::Error) -> String {
    let mut message = error.to_string();
    message.truncate(message.rfind(" at line ").unwrap_or(message.len()));
    message
}
