//! Reads CSV and TSV: once to learn the columns, and again for the rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, Read};

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use arrow_schema::{DataType, SchemaRef};
use csv::StringRecord;

use super::convert::convert;
use super::guess::{Guess, Place};
use super::quoting::Checked;
use super::shape::Members;
use super::source::Source;
use super::value::Value;
use super::{BATCH_BYTES, BATCH_ROWS, Batches, assemble};
use crate::args::TextOptions;
use crate::error::{Result, Within, fail};
use crate::format::FileFormat;
use crate::terminal::{counted, quoted, say};

/// How one file is laid out.
pub(super) struct Dialect {
    delimiter: u8,
    /// Whether a space follows each delimiter.
    padded: bool,
    /// The lines above the header.
    skip: u64,
    has_header: bool,
    /// The name of each cell of a row. Empty for what follows a delimiter at the end of each.
    names: Vec<String>,
}

/// Reads the whole file, and adds its columns and what their values are like to `columns`.
pub(super) fn survey(
    source: &Source,
    options: &TextOptions,
    columns: &mut Members,
) -> Result<Dialect> {
    let mut dialect = sniff(source, options)?;
    let mut rows = Rows::new(source, &dialect)?;
    let Some(first_line) = rows.next()? else { fail!("the file is empty") };
    let first: Vec<String> = rows.record.iter().map(|cell| cell.trim().into()).collect();
    dialect.names = if dialect.has_header {
        names(&first, options.header).within(format_args!("line {first_line}"))?
    } else {
        (1..=first.len()).map(|number| format!("column_{number}")).collect()
    };

    let named = dialect.names.iter().take_while(|name| !name.is_empty());
    let places = named.map(|name| columns.place(name)).collect::<Result<Vec<_>>>()?;
    let mut points: Vec<Points> = places.iter().map(|_| Points::None).collect();
    let mut line = if dialect.has_header { rows.next()? } else { Some(first_line) };
    while let Some(number) = line {
        let place = Place { file: &source.name, line: number };
        if let Some(stray) = rows.record.iter().skip(places.len()).find(|c| !c.trim().is_empty()) {
            fail!("line {number} has {} in a column without a name; {TITLE}", quoted(stray));
        }
        for ((text, &column), points) in rows.record.iter().zip(&places).zip(&mut points) {
            let guess = columns.guess(column);
            if !guess.is_settled() {
                let value = Value::of(text);
                guess.add(value, text, place);
                if dialect.delimiter == b';' && matches!(value, Value::Float(_)) {
                    points.add(text.trim(), number);
                }
            }
        }
        line = rows.next()?;
    }

    let types: Vec<_> = places.iter().map(|&column| columns.guess(column).data_type()).collect();
    for ((name, points), data_type) in dialect.names.iter().zip(points).zip(&types) {
        let declared = options.types.iter().any(|(column, _)| column == name);
        if let (Points::Ambiguous(line, text), DataType::Float64, false) =
            (points, data_type, declared)
        {
            fail!(
                "line {line} has {text:?}, where the point may mark decimals or thousands; say \
                 --type {name}=float64 for decimals, or --type {name}=string to keep the text"
            );
        }
    }
    if !options.header && dialect.has_header && looks_like_data(&first, &types) {
        fail!(
            "line {first_line} looks like values, not column names; say which with --no-header or \
             --header"
        );
    }
    if rows.empty > 0 {
        say(format_args!("note: {}: left out {}", source.name, counted(rows.empty, "empty row")));
    }
    Ok(dialect)
}

const TITLE: &str = "if there is a title above the column names, leave it out with --skip-lines";

/// How a column's numbers use points, in a file whose semicolons hint at decimal commas.
enum Points {
    None,
    /// All could be like 1.234 for 1234. This is the first.
    Ambiguous(u64, String),
    Decimal,
}

impl Points {
    fn add(&mut self, text: &str, line: u64) {
        let Some((whole, fraction)) = text.trim_start_matches('-').split_once('.') else { return };
        if !(1..=3).contains(&whole.len()) || whole == "0" || fraction.len() != 3 {
            *self = Self::Decimal;
        } else if matches!(self, Self::None) {
            *self = Self::Ambiguous(line, text.into());
        }
    }
}

/// The column names in a header. Unless it is `certain` to be one, gaps in it are an error.
fn names(header: &[String], certain: bool) -> Result<Vec<String>> {
    let mut names = header.to_vec();
    let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let mut seen = HashSet::new();
    for (place, name) in names.iter_mut().enumerate().take(named) {
        if name.is_empty() {
            // A data frame writes its index first, without a name.
            if place > 0 && !certain {
                fail!("column {} has no name; {TITLE}, or else say --header", place + 1);
            }
            *name = format!("column_{}", place + 1);
        }
        if !seen.insert(name.clone()) {
            fail!("two columns are named {}; if these are values, say --no-header", quoted(name));
        }
    }
    Ok(names)
}

/// Whether each column that is not text has a name of its own kind.
fn looks_like_data(header: &[String], types: &[DataType]) -> bool {
    let typed =
        header.iter().zip(types).filter(|(name, t)| **t != DataType::Utf8 && !name.is_empty());
    let mut typed = typed.peekable();
    typed.peek().is_some()
        && typed.all(|(name, data_type)| {
            let mut guess = Guess::default();
            let value = Value::of(name);
            guess.add(value, name, Place { file: "", line: 0 });
            let own = guess.data_type();
            value == Value::Missing
                || own.is_numeric() && data_type.is_numeric()
                || own.is_temporal() && data_type.is_temporal()
                || own == *data_type
        })
}

fn sniff(source: &Source, options: &TextOptions) -> Result<Dialect> {
    let mut input = source.text()?;
    let mut skip = options.skip_lines;
    skip_lines(&mut input, skip)?;
    let mut sample = Vec::new();
    input.take(1 << 18).read_to_end(&mut sample)?;

    let mut delimiter = options.delimiter;
    // Excel's way to name the delimiter.
    if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = sample[..] {
        (delimiter, skip) = (delimiter.or(Some(named)), skip + 1);
        sample.drain(..6);
    }
    let usual = if source.format == FileFormat::Tsv { b'\t' } else { b',' };
    let delimiter = delimiter.unwrap_or_else(|| {
        let candidates = [usual, b'\t', b',', b';', b'|'].into_iter();
        let scored =
            candidates.filter_map(|candidate| Some((score(&sample, candidate, usual)?, candidate)));
        scored.min_by_key(|(score, _)| Reverse(*score)).map_or(usual, |(_, best)| best)
    });
    let header = sample.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next();
    let mut rest = header.unwrap_or_default().split(|&byte| byte == delimiter).skip(1).peekable();
    let padded = rest.peek().is_some() && rest.all(|cell| cell.starts_with(b" "));
    Ok(Dialect { delimiter, padded, skip, has_header: !options.no_header, names: Vec::new() })
}

fn parser<R: Read>(input: R, delimiter: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(input)
}

/// How well `delimiter` fits, or `None` if it splits neither the first row nor most others.
fn score(sample: &[u8], delimiter: u8, usual: u8) -> Option<(bool, bool, usize)> {
    let records = parser(sample, delimiter).into_byte_records().flatten();
    let records = records.filter(|record| !record.as_slice().trim_ascii().is_empty());
    let lengths: Vec<usize> = records.take(100).map(|record| record.len()).collect();
    let mut counts = BTreeMap::new();
    lengths.iter().for_each(|&length| *counts.entry(length).or_insert(0) += 1);
    let (commonest, _) = counts.into_iter().max_by_key(|&(length, count)| (count, length))?;
    let fits = lengths[0] == commonest;
    (lengths[0].max(commonest) > 1).then_some((
        fits,
        delimiter == usual && fits && usual == b'\t',
        lengths[0].max(commonest),
    ))
}

fn skip_lines(input: &mut impl BufRead, count: u64) -> Result {
    for _ in 0..count {
        let mut bytes = input.by_ref().bytes();
        match bytes.find(|byte| !matches!(byte, Ok(byte) if !b"\r\n".contains(byte))).transpose()? {
            None => break,
            Some(b'\r') if input.fill_buf()?.starts_with(b"\n") => input.consume(1),
            Some(_) => {}
        }
    }
    Ok(())
}

/// The rows of a file, all of one length.
struct Rows {
    parser: csv::Reader<Checked<Box<dyn BufRead + Send>>>,
    record: StringRecord,
    skipped: u64,
    /// The line and the length of the first row.
    first: Option<(u64, usize)>,
    /// How many rows of bare delimiters were left out.
    empty: u64,
}

impl Rows {
    fn new(source: &Source, dialect: &Dialect) -> Result<Self> {
        let Dialect { delimiter, padded, skip, .. } = *dialect;
        let mut input = source.text()?;
        skip_lines(&mut input, skip)?;
        let parser = parser(Checked::new(input, delimiter, padded, skip + 1), delimiter);
        Ok(Self { parser, record: StringRecord::new(), skipped: skip, first: None, empty: 0 })
    }

    /// Reads the next row into `record`, and returns the line that it starts on.
    fn next(&mut self) -> Result<Option<u64>> {
        loop {
            let before = self.parser.position().line();
            let read = self.parser.read_record(&mut self.record);
            let after = self.parser.position().line();
            let mut line = self.skipped + after - 1;
            match read {
                Ok(false) => return Ok(None),
                Ok(true) => {}
                Err(error) if error.is_io_error() => return Err(error.into()),
                Err(_) => fail!("line {line} is not UTF-8; save the file as UTF-8"),
            }
            if after > before + 1 {
                line -= self.record.as_slice().matches('\n').count() as u64;
            }
            let length = self.record.len();
            // In a file of one column, a cell of nothing is a row like any other.
            if self.record.as_slice().trim().is_empty() && !matches!(self.first, Some((_, 1))) {
                self.empty += u64::from(length > 1);
                continue;
            }
            let (first_line, expected) = *self.first.get_or_insert((line, length));
            if length != expected {
                let cells = counted(length as u64, "cell");
                fail!(
                    "line {line} has {cells}, and line {first_line} has {expected}; check the \
                     quotes and --delimiter, and {TITLE}"
                );
            }
            return Ok(Some(line));
        }
    }
}

/// The rows of a file that has been surveyed.
pub(super) fn read(source: &Source, dialect: Dialect, schema: SchemaRef) -> Result<Batches> {
    let mut rows = Rows::new(source, &dialect)?;
    if dialect.has_header {
        rows.next()?;
    }
    let mut next = move || {
        let mut texts: Vec<_> =
            dialect.names.iter().map(|_| StringBuilder::with_capacity(0, 0)).collect();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(line) = rows.next()? else { break };
            texts.iter_mut().zip(&rows.record).for_each(|(texts, text)| texts.append_value(text));
            bytes += rows.record.as_slice().len() + 8 * texts.len();
            lines.push(line);
        }
        if lines.is_empty() {
            return Ok(None);
        }
        let mut texts: BTreeMap<_, _> = dialect.names.iter().zip(texts).collect();
        let column = |field: &arrow_schema::Field| -> Result<Option<ArrayRef>> {
            let texts = texts.get_mut(field.name());
            texts.map(|texts| convert(texts.finish(), &lines, field.data_type())).transpose()
        };
        assemble(&schema, lines.len(), column).map(Some)
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}
