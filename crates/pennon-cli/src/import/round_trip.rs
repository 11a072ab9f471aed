//! Random tables, saved in random ways and read in tiny blocks, give the values that were saved.

use std::io::Write;
use std::sync::Arc;

use arrow_array::*;
use chrono::{DateTime, NaiveDate};
use clap::{Args, FromArgMatches};
use fastrand::Rng;

use super::input::{Input, Rows};
use super::source::Source;
use super::survey::Survey;
use crate::args::TextOptions;
use crate::error::Result;
use crate::interrupt;

struct Style {
    delimiter: &'static str,
    has_decimal_commas: bool,
    has_thousands: bool,
    date: &'static str,
    booleans: [&'static str; 2],
    null: &'static str,
}

impl Style {
    fn number(&self, plain: String) -> String {
        let (mut text, whole) = (plain.clone(), plain.find('.').unwrap_or(plain.len()));
        let first = 1 + usize::from(plain.starts_with('-'));
        for at in (first..whole).rev().skip(2).step_by(3).filter(|_| self.has_thousands) {
            text.insert(at, '_');
        }
        let (decimal, between) = if self.has_decimal_commas { (",", ".") } else { (".", ",") };
        text.replace('.', decimal).replace('_', between)
    }
}

fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

/// A column of `rows`, and its cells. One row, anywhere, has the only value that shows its type or
/// its spelling.
fn column(random: &mut Rng, kind: usize, rows: usize, style: &Style) -> (ArrayRef, Vec<String>) {
    let telling = random.usize(..rows);
    let numbers: Vec<Option<i64>> = (0..rows)
        .map(|row| Some(random.i64(-3000..3000)).filter(|_| row == telling || random.u8(..5) > 0))
        .collect();
    fn made<T: Clone>(
        numbers: &[Option<i64>],
        (telling, value): (usize, T),
        null: &str,
        make: impl Fn(i64) -> T,
        spell: impl Fn(&T) -> String,
    ) -> (Vec<Option<T>>, Vec<String>) {
        let mut values: Vec<_> = numbers.iter().map(|number| number.map(&make)).collect();
        values[telling] = Some(value);
        let cells = values.iter().map(|value| value.as_ref().map_or(null.into(), &spell)).collect();
        (values, cells)
    }
    let (null, number) = (style.null, |value: &dyn ToString| style.number(value.to_string()));
    let day = |days: i32| NaiveDate::from_epoch_days(days).unwrap();
    match kind {
        0 => {
            let (values, cells) =
                made(&numbers, (telling, 1234.5), null, |n| n as f64, |v| number(v));
            (Arc::new(Float64Array::from(values)), cells)
        }
        1 => {
            let (values, cells) = made(&numbers, (telling, 7_654_321), null, |n| n, |v| number(v));
            (Arc::new(Int64Array::from(values)), cells)
        }
        2 => {
            let spell = |days: &i32| day(*days).format(style.date).to_string();
            let (values, cells) =
                made(&numbers, (telling, 30), null, |n| (n % 5).abs() as i32, spell);
            (Arc::new(Date32Array::from(values)), cells)
        }
        3 => {
            let format = format!("{} %H:%M:%S%.f", style.date);
            let spell = |micros: &i64| {
                DateTime::from_timestamp_micros(*micros).unwrap().format(&format).to_string()
            };
            let last = 30 * 86_400_000_000 + 250;
            let (values, cells) =
                made(&numbers, (telling, last), null, |n| n.abs() * 99_000_000, spell);
            (Arc::new(TimestampMicrosecondArray::from(values)), cells)
        }
        4 => {
            let spell = |value: &bool| style.booleans[usize::from(*value)].to_owned();
            let (mut values, mut cells) = made(&numbers, (telling, true), null, |_| false, spell);
            let other = (telling + 1) % rows;
            (values[other], cells[other]) = (Some(false), spell(&false));
            (Arc::new(BooleanArray::from(values)), cells)
        }
        _ => {
            let odd = pick(random, &["007", "Zoë", "a \"b\"; c,\td|", " x\r\ny "]).to_owned();
            let (_, cells) =
                made(&numbers, (telling, odd), null, |n| (n % 99).to_string(), String::clone);
            (Arc::new(StringArray::from(cells.clone())), cells)
        }
    }
}

fn save(random: &mut Rng, style: &Style, rows: Vec<Vec<String>>) -> Vec<u8> {
    let (end, quotes_all) = (pick(random, &["\n", "\r\n", "\r"]), random.u8(..4) == 0);
    let (padding, trailing) =
        (pick(random, &["", "", " "]), pick(random, &["", "", style.delimiter]));
    let mut text =
        pick(random, &["", "", "Sales of 2024\n\n", "# made by hand\n"]).replace('\n', end);
    for row in rows {
        let cell = |cell: &String| {
            let needs_quotes = cell.contains(['"', '\n']) || cell.contains(style.delimiter);
            let quoted = format!("\"{}\"", cell.replace('"', "\"\""));
            format!("{padding}{}{padding}", if quotes_all || needs_quotes { &quoted } else { cell })
        };
        text += &row.iter().map(cell).collect::<Vec<_>>().join(style.delimiter);
        text.extend([trailing, end, if random.u8(..9) == 0 { end } else { "" }]);
    }
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
    };
    match random.u8(..7) {
        0 => format!("\u{feff}{}", text.trim_end_matches(end)).into_bytes(),
        1 => utf16(u16::to_le_bytes),
        2 => utf16(u16::to_be_bytes),
        3 => encoding_rs::WINDOWS_1252.encode(&text).0.into(),
        _ => text.into_bytes(),
    }
}

fn import(mut content: Vec<u8>, random: &mut Rng) -> Result<RecordBatch> {
    if random.u8(..4) == 0 {
        content = zstd::encode_all(&content[..], 1)?;
    }
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(&content)?;
    let flags = TextOptions::augment_args(clap::Command::new("")).get_matches_from([""]);
    let (sources, options) =
        (vec![Source::new(file.path(), None)?], TextOptions::from_arg_matches(&flags)?);
    let input = Input::new(Survey::new(sources, options, None, random.usize(1..400))?);
    let gather = async |Rows { schema, batches }| {
        let batches = interrupt::blocking(|| batches.collect::<Result<Vec<_>>>()).await?;
        Ok(arrow_select::concat::concat_batches(&schema, &batches)?)
    };
    tokio::runtime::Builder::new_current_thread().build()?.block_on(input.feed(gather))
}

#[test]
fn delimited() {
    for seed in 0..120 {
        let random = &mut Rng::with_seed(seed);
        let dates = ["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%b %-d, %Y"];
        let style = Style {
            delimiter: pick(random, &[",", ";", "\t", "|"]),
            has_decimal_commas: random.bool(),
            has_thousands: random.bool(),
            date: pick(random, &dates),
            booleans: pick(random, &[["false", "true"], ["No", "Yes"], ["f", "t"]]),
            null: pick(random, &["", "NA", "NULL", "n/a"]),
        };
        let rows = random.usize(2..30);
        let mut kinds: Vec<_> =
            (0..random.usize(..5)).map(|_| random.usize(..6)).chain([0]).collect();
        random.shuffle(&mut kinds);
        let ids = Int64Array::from_iter_values(0..rows as i64);
        let mut columns =
            vec![(Arc::new(ids) as ArrayRef, (0..rows).map(|id| id.to_string()).collect())];
        columns.extend(kinds.into_iter().map(|kind| column(random, kind, rows, &style)));

        let names = (0..columns.len()).map(|place| format!("c{place}")).collect();
        let row = |row: usize| columns.iter().map(|(_, cells)| cells[row].clone()).collect();
        let content =
            save(random, &style, std::iter::once(names).chain((0..rows).map(row)).collect());
        let shown = String::from_utf8_lossy(&content).into_owned();
        let batch = import(content, random).unwrap_or_else(|error| panic!("{error:?}\n{shown}"));
        let expected: Vec<_> = columns.into_iter().map(|(array, _)| array).collect();
        assert_eq!(batch.columns(), expected, "seed {seed}\n{shown}");
    }
}

#[test]
fn json() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let (rows, late) = (30, random.usize(..30));
        let object = |row: usize| match row == late {
            true => format!("{{\"n\": -{row}.5e0,\n \"s\": \"}}é\\\"\"}}"),
            false if row.is_multiple_of(7) => r#"{"n":-Infinity}"#.into(),
            false => format!("{{\"n\":{row}}}"),
        };
        let objects: Vec<_> = (0..rows).map(object).collect();
        let text = match random.bool() {
            true => objects.join(pick(random, &["\n", "\r\n", "\n\n", ""])),
            false => format!("[\n{}]\n", objects.join(pick(random, &[",", " ,\r\n"]))),
        };
        let numbers = (0..rows).map(|row| match row {
            _ if row == late => -0.5 - row as f64,
            _ if row % 7 == 0 => f64::NEG_INFINITY,
            _ => row as f64,
        });
        let texts = (0..rows).map(|row| (row == late).then_some("}é\""));
        let expected: [ArrayRef; 2] = [
            Arc::new(Float64Array::from_iter_values(numbers)),
            Arc::new(StringArray::from_iter(texts)),
        ];
        assert_eq!(import(text.into_bytes(), random).unwrap().columns(), expected, "seed {seed}");
    }
}
