//! Cuts a delimited file into blocks of whole rows, and finds each cell on the way.
//!
//! It is stricter than the usual parsers: a quote that is never closed would swallow the rows after
//! it, and text after a closing quote would lose the quotes. Both are errors here.

use super::encoding::{NotUtf8, validate};
use super::refill;
use crate::error::{Error, Result, fail};
use crate::import::source::Bytes;
use crate::import::types::Span;
use crate::terminal::counted;

/// More cells than this in one row would use up the memory before the row is refused.
const MAX_CELLS: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Syntax {
    pub delimiter: u8,
    pub has_quotes: bool,
    /// Whether the spaces around a cell that is not in quotes are left out.
    pub trims: bool,
}

/// What was left out of a file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tidied {
    pub empty_rows: u64,
    pub padding: bool,
}

/// Whole rows, all of one length.
#[derive(Default)]
pub(crate) struct Records {
    bytes: Vec<u8>,
    first_line: u64,
    /// Row by row.
    pub spans: Vec<Span>,
    /// The places in `spans` of the cells that have doubled quotes.
    doubled: Vec<usize>,
    /// The line that each row starts on.
    pub lines: Vec<u64>,
    pub tidied: Tidied,
}

impl Records {
    /// Takes out the text that the spans are places in.
    pub fn text(&mut self) -> Result<String, NotUtf8> {
        let mut bytes = std::mem::take(&mut self.bytes);
        for &place in &self.doubled {
            let range = self.spans[place].range();
            let (mut from, mut to) = (range.start, range.start);
            while from < range.end {
                bytes[to] = bytes[from];
                from += 1 + usize::from(bytes[from] == b'"');
                to += 1;
            }
            bytes[to..range.end].fill(b' ');
            self.spans[place] = Span::new(range.start, to);
        }
        validate(bytes, self.first_line)
    }
}

pub(crate) struct Splitter {
    input: Bytes,
    syntax: Syntax,
    block_bytes: usize,
    /// What was read and is in no block yet. It starts with a row, on `line`.
    rest: Vec<u8>,
    line: u64,
    has_ended: bool,
    /// How many cells each row must have, and the line that has set this.
    pub width: Option<(usize, u64)>,
    /// The cells of the block before, for the size of the next.
    cells: usize,
}

/// How far the whole rows of some bytes go.
struct Scanned {
    length: usize,
    line: u64,
    /// The line of a quote after them that is not closed.
    open_quote: Option<u64>,
}

impl Splitter {
    /// `input` starts on `line`.
    pub fn new(input: Bytes, syntax: Syntax, line: u64, block_bytes: usize) -> Self {
        let (rest, width) = (Vec::new(), None);
        Self { input, syntax, block_bytes, rest, line, has_ended: false, width, cells: 0 }
    }

    /// The next rows, of which there is at least one unless only empty ones are left.
    pub fn next(&mut self, max_rows: usize) -> Result<Option<Records>> {
        let mut bytes = std::mem::take(&mut self.rest);
        let mut needs_more = bytes.len() < self.block_bytes / 2 + 1;
        loop {
            if needs_more && !self.has_ended {
                self.has_ended = refill(&mut self.input, &mut bytes, self.block_bytes, self.line)?;
                if self.has_ended && bytes.last().is_some_and(|&last| last != b'\n') {
                    bytes.push(b'\n');
                }
            }
            let mut records = Records { first_line: self.line, ..Records::default() };
            records.spans.reserve(self.cells + self.cells / 8);
            // A line feed may be about to follow.
            let whole = bytes.strip_suffix(b"\r").unwrap_or(&bytes);
            let scanned = self.scan(whole, max_rows, &mut records)?;
            if scanned.length > 0 {
                (self.rest, self.line) = (bytes.split_off(scanned.length), scanned.line);
                (records.bytes, self.cells) = (bytes, records.spans.len());
                return Ok(Some(records));
            }
            match scanned.open_quote {
                _ if !self.has_ended => needs_more = true,
                Some(line) => return Err(bad_quote(line, "is never closed")),
                None => return Ok(None),
            }
        }
    }

    fn scan(&self, bytes: &[u8], max_rows: usize, records: &mut Records) -> Result<Scanned> {
        let Syntax { delimiter, has_quotes, trims } = self.syntax;
        let Records { spans, doubled, lines, tidied, .. } = records;
        let mut marks = Marks::new(bytes, delimiter, if has_quotes { b'"' } else { delimiter });
        let mut done = Scanned { length: 0, line: self.line, open_quote: None };
        let (mut start, mut line, mut whole_cells) = (0, self.line, 0);
        let is_padding = |text: &[u8]| text.iter().rev().all(|&byte| byte == b' ');
        'rows: while let Some(mut at) = marks.next() {
            if bytes[at] == b'"' {
                if !is_padding(&bytes[start..at]) {
                    continue;
                }
                let (open, opened) = (at, line);
                let close = loop {
                    let Some(inner) = marks.next() else {
                        done.open_quote = Some(opened);
                        break 'rows;
                    };
                    match (bytes[inner], bytes.get(inner + 1)) {
                        (b'"', Some(b'"')) => {
                            marks.next();
                            if doubled.last() != Some(&spans.len()) {
                                doubled.push(spans.len());
                            }
                        }
                        (b'"', _) => break inner,
                        (b'\r', Some(b'\n')) => {}
                        (b'\r' | b'\n', _) => line += 1,
                        _ => {}
                    }
                };
                let Some(end) = marks.next() else { break };
                if bytes[end] == b'"' || !is_padding(&bytes[close + 1..end]) {
                    return Err(bad_quote(opened, "has text after its closing quote"));
                }
                spans.push(Span::new(open + 1, close));
                at = end;
            } else if let ([b' ', ..] | [.., b' '], true) = (&bytes[start..at], trims) {
                let cell = &bytes[start..at];
                let first = cell.iter().position(|&byte| byte != b' ').unwrap_or(0);
                let end = cell.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
                spans.push(Span::new(start + first, start + end));
                tidied.padding |= end > 0;
            } else {
                spans.push(Span::new(start, at));
            }
            start = at + 1;
            if bytes[at] == delimiter {
                continue;
            }

            if bytes[at] == b'\r' && bytes.get(start) == Some(&b'\n') {
                marks.next();
                start += 1;
            }
            let row = &spans[whole_cells..];
            let is_one_column = matches!(self.width, Some((1, _)));
            // With one column, `""` is how a cell of nothing is written.
            let is_empty = row.iter().all(|span| is_padding(&bytes[span.range()]))
                && !(is_one_column && bytes[done.length..at].contains(&b'"'));
            match self.width {
                _ if is_empty => {
                    tidied.empty_rows += u64::from(row.len() > 1 || is_one_column);
                    spans.truncate(whole_cells);
                }
                Some((width, model)) if row.len() != width => {
                    return Err(ragged(done.line, row.len(), model, width));
                }
                _ => lines.push(done.line),
            }
            line += 1;
            (done.length, done.line, whole_cells) = (start, line, spans.len());
            if lines.len() == max_rows {
                break;
            }
        }
        if spans.len() - whole_cells > MAX_CELLS {
            fail!("line {} has over a million cells", done.line);
        }
        spans.truncate(whole_cells);
        doubled.retain(|&place| place < whole_cells);
        Ok(done)
    }
}

fn bad_quote(line: u64, what: &str) -> Error {
    Error::Failed(format!("the quote that opens on line {line} {what}")).hint(
        "a cell with a quote in it must be in quotes, with that one doubled; if quotes are plain \
         text in this file, say --no-quotes",
    )
}

fn ragged(line: u64, cells: usize, model: u64, width: usize) -> Error {
    let cells = counted(cells as u64, "cell");
    Error::Failed(format!("line {line} has {cells}, and line {model} has {width}")).hint(
        "check the quotes and --delimiter; --skip-lines leaves out a title above the column names",
    )
}

/// The places of the delimiters, quotes and line ends, found 64 bytes at a time.
struct Marks<'a> {
    bytes: &'a [u8],
    wanted: [u8; 2],
    /// Where the 64 bytes that `bits` is about end.
    end: usize,
    bits: u64,
}

impl<'a> Marks<'a> {
    fn new(bytes: &'a [u8], delimiter: u8, quote: u8) -> Self {
        Self { bytes, wanted: [delimiter, quote], end: 0, bits: 0 }
    }

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            let rest = self.bytes.get(self.end..)?;
            self.bits = match rest.first_chunk() {
                Some(chunk) => find(chunk, self.wanted),
                None => {
                    let mut chunk = [0xff; 64];
                    chunk[..rest.len()].copy_from_slice(rest);
                    find(&chunk, self.wanted)
                }
            };
            self.end += 64;
        }
        let at = self.end - 64 + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(at)
    }
}

/// Written so that the compiler uses vector instructions.
#[inline(never)]
fn find(chunk: &[u8; 64], [first, second]: [u8; 2]) -> u64 {
    let mut hits = [0; 64];
    for (hit, &byte) in hits.iter_mut().zip(chunk) {
        *hit = u8::from((byte == first) | (byte == second) | (byte == b'\n') | (byte == b'\r'));
    }
    // The product has the low bit of each of eight bytes in its top byte.
    let pack = |eight| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    hits.as_chunks().0.iter().rev().fold(0, |bits, &eight| bits << 8 | pack(eight))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8], block_bytes: usize) -> Result<Vec<(u64, Vec<String>)>> {
        let syntax = Syntax { delimiter: b',', has_quotes: true, trims: false };
        let input = Box::new(std::io::Cursor::new(bytes.to_vec()));
        let (mut splitter, mut rows) = (Splitter::new(input, syntax, 1, block_bytes), Vec::new());
        while let Some(mut records) = splitter.next(1)? {
            let text = records.text().map_err(NotUtf8::error)?;
            let cells = records.spans.iter().map(|span| text[span.range()].into()).collect();
            rows.extend(records.lines.first().map(|&line| (line, cells)));
        }
        Ok(rows)
    }

    #[test]
    fn what_it_accepts_is_what_the_csv_crate_reads_wherever_blocks_end() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(3), 0);
        let pieces = ["a", "é", ",", ",", "\"", "\"\"", "\n", "\r", "\r\n", "0123456789abcdef"];
        for _ in 0..3000 {
            let text: String =
                (0..random.usize(..24)).filter_map(|_| random.choice(pieces)).collect();
            let (whole, cut) =
                (split(text.as_bytes(), 999), split(text.as_bytes(), random.usize(1..9)));
            assert_eq!(format!("{whole:?}"), format!("{cut:?}"), "{text:?}");
            let Ok(rows) = whole else { continue };
            let mut judge = csv::ReaderBuilder::new();
            let judged = judge.has_headers(false).flexible(true).from_reader(text.as_bytes());
            let judged = judged.into_records().flatten().filter(|row| !row.as_slice().is_empty());
            let judged: Vec<Vec<_>> =
                judged.map(|row| row.iter().map(String::from).collect()).collect();
            assert_eq!(
                rows.into_iter().map(|(_, cells)| cells).collect::<Vec<_>>(),
                judged,
                "{text:?}"
            );
            accepted += 1;
        }
        assert!(accepted > 1000);
    }
}
