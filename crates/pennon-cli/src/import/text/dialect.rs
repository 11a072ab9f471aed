//! Finds how a delimited file is laid out, from its first rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, BufReader, Read};

use arrow_schema::DataType;

use super::encoding::NotUtf8;
use super::line_ends;
use super::records::{Splitter, Syntax};
use crate::args::TextOptions;
use crate::error::{Result, fail};
use crate::import::source::Bytes;
use crate::import::types::{Facts, Reading, Value};
use crate::terminal::quoted;

const SAMPLE_BYTES: u64 = 1 << 18;
const SAMPLE_ROWS: usize = 100;
/// The most rows that a title is taken to have.
const TITLE_ROWS: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct Dialect {
    pub syntax: Syntax,
    /// The lines above the first row.
    pub skipped: u64,
    /// Whether they were found to be a title.
    pub has_title: bool,
    has_header: bool,
    pub names: Vec<String>,
    /// The cells in a row of values, and the line that has set this. Those beyond the names are empty.
    pub width: (usize, u64),
}

/// A row of the sample, read leniently.
struct Row {
    /// How many lines of the sample are above it.
    above: u64,
    follows_blank: bool,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The cells up to the last that has something in it.
    fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

impl Dialect {
    /// `open` gives the file's text from its start.
    pub fn sniff(
        open: impl Fn() -> Result<Bytes>,
        usual: u8,
        options: &TextOptions,
    ) -> Result<Self> {
        let (mut skipped, mut sample) = (options.skip_lines.unwrap_or(0), Vec::new());
        skip_lines(open()?, skipped)?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        if skipped > 0 && sample.is_empty() {
            fail!("--skip-lines {skipped} leaves nothing of the file");
        }
        if sample.len() as u64 == SAMPLE_BYTES {
            sample.truncate(memchr::memrchr2(b'\n', b'\r', &sample).unwrap_or(sample.len()));
        }
        let (mut delimiter, mut sample) = (options.delimiter, &sample[..]);
        // Excel's way to name the delimiter.
        if let [b's', b'e', b'p', b'=', named @ (b'\t' | b' '..=b'!' | b'#'..=b'~'), rest @ ..] =
            sample
            && let Some(rest) =
                [&b"\r\n"[..], b"\n", b"\r"].iter().find_map(|end| rest.strip_prefix(*end))
        {
            (delimiter, skipped, sample) = (delimiter.or(Some(*named)), skipped + 1, rest);
        }
        let has_quotes = !options.no_quotes;
        let delimiter = delimiter.unwrap_or_else(|| best_delimiter(sample, usual, has_quotes));
        let rows = rows(sample, delimiter, has_quotes);
        let may_have_title = options.skip_lines.is_none() && !options.header && !options.no_header;
        let title = if may_have_title { title_rows(&rows) } else { 0 };
        let mut dialect = Self {
            syntax: Syntax { delimiter, has_quotes, trims: !options.keep_spaces },
            skipped: skipped + if title > 0 { rows[title].above } else { 0 },
            has_title: title > 0,
            has_header: !options.no_header,
            names: Vec::new(),
            width: (0, 0),
        };

        let (first, line) = first_row(&mut dialect.splitter(open()?, 1 << 14)?)?;
        dialect.width = (first.len(), line);
        if options.no_header {
            dialect.names = (1..=first.len()).map(|number| format!("column_{number}")).collect();
            return Ok(dialect);
        }
        let values = rows.get(title + 1..).unwrap_or_default();
        dialect.names = names(&first, line, options.header)?;
        if !options.header && looks_like_values(&first, values) {
            fail!(
                hint: "say which with --no-header or --header";
                "line {line} looks like values, not column names"
            );
        }
        // A delimiter may end each row but the header, or only the header.
        let named = dialect.names.len();
        if let [next, _, ..] = values
            && values.iter().all(|row| row.cells.len() == next.cells.len() && row.extent() <= named)
            && (named..=named + 1).contains(&next.cells.len())
            && next.cells.len() != first.len()
        {
            dialect.width = (next.cells.len(), skipped + next.above + 1);
        }
        Ok(dialect)
    }

    fn splitter(&self, input: Bytes, block_bytes: usize) -> Result<Splitter> {
        Ok(Splitter::new(
            skip_lines(input, self.skipped)?,
            self.syntax,
            self.skipped + 1,
            block_bytes,
        ))
    }

    /// The rows of values in `input`, which is the file's text from its start.
    pub fn values(&self, input: Bytes, block_bytes: usize) -> Result<Splitter> {
        let mut splitter = self.splitter(input, block_bytes)?;
        if self.has_header {
            first_row(&mut splitter)?;
        }
        splitter.width = Some(self.width);
        Ok(splitter)
    }
}

fn first_row(splitter: &mut Splitter) -> Result<(Vec<String>, u64)> {
    while let Some(mut records) = splitter.next(1)? {
        if let Some(&line) = records.lines.first() {
            let text = records.text().map_err(NotUtf8::error)?;
            let cells = records.spans.iter().map(|span| text[span.range()].trim().into());
            return Ok((cells.collect(), line));
        }
    }
    fail!("the file is empty")
}

fn skip_lines(input: Bytes, count: u64) -> Result<Bytes> {
    if count == 0 {
        return Ok(input);
    }
    let mut input = BufReader::new(input);
    for _ in 0..count {
        let mut bytes = input.by_ref().bytes();
        match bytes.find(|byte| !matches!(byte, Ok(byte) if !b"\r\n".contains(byte))).transpose()? {
            None => break,
            Some(b'\r') if input.fill_buf()?.starts_with(b"\n") => input.consume(1),
            Some(_) => {}
        }
    }
    Ok(Box::new(input))
}

/// The first rows that are not empty.
fn rows(sample: &[u8], delimiter: u8, has_quotes: bool) -> Vec<Row> {
    // The parser sees a quote only at the very start of a cell.
    let mut unpadded = Vec::with_capacity(sample.len());
    for &byte in sample {
        if byte != b' ' || unpadded.last() != Some(&delimiter) || delimiter == b' ' {
            unpadded.push(byte);
        }
    }
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).quoting(has_quotes).has_headers(false).flexible(true);
    let (mut rows, mut counted_to, mut above, mut next_line) = (Vec::new(), 0, 0, 0);
    for record in builder.from_reader(&unpadded[..]).into_byte_records().flatten() {
        let start = record.position().map_or(0, csv::Position::byte) as usize;
        let start = start + unpadded[start..].iter().take_while(|b| b"\r\n".contains(b)).count();
        (above, counted_to) = (above + line_ends(&unpadded[counted_to..start]), start);
        let cells = record.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
        let row = Row { above, follows_blank: above > next_line, cells };
        if row.filled() > 0 {
            next_line = above + 1 + line_ends(record.as_slice());
            rows.push(row);
        }
        if rows.len() == SAMPLE_ROWS {
            break;
        }
    }
    rows
}

/// The delimiter that cuts the first row as it does most others, into the most cells.
fn best_delimiter(sample: &[u8], usual: u8, has_quotes: bool) -> u8 {
    let score = |delimiter: u8| {
        memchr::memchr(delimiter, sample)?;
        let rows = rows(sample, delimiter, has_quotes);
        let rows = &rows[title_rows(&rows)..];
        let mut counts = BTreeMap::new();
        rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
        let (commonest, _) = counts.into_iter().max_by_key(|&(length, count)| (count, length))?;
        let first = &rows[0];
        let fits = [first.cells.len(), first.extent(), first.extent() + 1].contains(&commonest)
            && first.cells.len() > 1;
        let is_even = rows[1..].windows(2).all(|pair| pair[0].cells.len() == pair[1].cells.len());
        // Names and values often have commas in them, and seldom tabs or semicolons.
        let is_rare = delimiter == b'\t' || delimiter == b';';
        let length = first.cells.len().max(commonest);
        (length > 1).then_some((fits, fits && is_even, fits && is_rare, length))
    };
    let candidates = [usual, b'\t', b',', b';', b'|'].into_iter();
    let scored = candidates.filter_map(|candidate| Some((score(candidate)?, candidate)));
    scored.min_by_key(|(score, _)| Reverse(*score)).map_or(usual, |(_, best)| best)
}

/// The type of some cells, in the first reading that gives it another than text.
fn type_of<'a>(cells: impl Iterator<Item = &'a String>) -> Option<DataType> {
    let facts = cells.map(|cell| Facts::both(cell, None));
    let facts = facts.fold([Facts::NONE; 2], |all, one| [all[0] | one[0], all[1] | one[1]]);
    facts.map(Facts::data_type).into_iter().find(|found| *found != DataType::Utf8)
}

fn column(rows: &[Row], place: usize) -> impl Iterator<Item = &String> {
    rows.iter().filter_map(move |row| row.cells.get(place))
}

/// How many rows stand above the column names. They are far emptier than the names, which are all
/// words, and are set off by a blank line or by values below them that are not words.
fn title_rows(rows: &[Row]) -> usize {
    let is_header = |&at: &usize| {
        let (above, header, below) = (&rows[..at], &rows[at], &rows[at + 1..]);
        let named = header.extent();
        let is_title = |row: &Row| {
            let is_short = header.follows_blank && row.cells.len() < header.cells.len();
            let is_lone = row.filled() == 1 && (row.extent() == 1 || named > 2);
            // A header may lack the name of a data frame's index.
            let is_sparse = row.filled() <= named / 2 && named > 3;
            // As wide as the rows, `#id,name` is the header itself.
            let is_comment = row.cells[0].starts_with("# ")
                || row.cells[0].starts_with('#') && row.extent() != named;
            is_lone || is_sparse || is_short || is_comment
        };
        let is_name =
            |(place, cell): (usize, &String)| match Value::of(cell, Reading::BOTH[0].spelling()) {
                Value::Missing => place == 0,
                value => {
                    matches!(value, Value::Text)
                        || matches!(value, Value::Boolean(_)) && cell.len() == 1
                }
            };
        named > 1
            && above.iter().all(is_title)
            && !header.cells[0].starts_with("# ")
            && header.cells[..named].iter().enumerate().all(is_name)
            && below.iter().take(TITLE_ROWS).all(|row| row.extent() <= named)
            && (header.follows_blank && !below.is_empty()
                || (0..named).any(|place| type_of(column(below, place)).is_some()))
    };
    (0..rows.len().min(TITLE_ROWS)).find(is_header).unwrap_or(0)
}

/// The column names in a header. Unless it is `certain` to be one, gaps in it are an error.
fn names(header: &[String], line: u64, certain: bool) -> Result<Vec<String>> {
    let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let (mut names, mut seen) = (header[..named].to_vec(), HashSet::new());
    for (place, name) in (1..).zip(&mut names) {
        if name.is_empty() {
            // A data frame writes its index first, without a name.
            if place > 1 && !certain {
                fail!(
                    hint: "leave out a title above the names with --skip-lines, or else say --header";
                    "line {line}: column {place} has no name"
                );
            }
            *name = format!("column_{place}");
        }
        if !seen.insert(name.clone()) {
            fail!(
                hint: "if these are values, say --no-header";
                "line {line}: two columns are named {}", quoted(name)
            );
        }
    }
    Ok(names)
}

/// Whether each column that is not text has a name of its own kind.
fn looks_like_values(header: &[String], values: &[Row]) -> bool {
    let is_typed = |&(place, name): &(usize, &String)| {
        !name.is_empty() && type_of(column(values, place)).is_some()
    };
    let mut typed = header.iter().enumerate().filter(is_typed).peekable();
    typed.peek().is_some()
        && typed.all(|(place, name)| type_of(column(values, place).chain([name])).is_some())
}
