//! Spells one value as text or as JSON.

use std::fmt::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field};

use crate::error::{Result, fail};
use crate::terminal;

const OPTIONS: FormatOptions = FormatOptions::new().with_display_error(false);

/// The values of one array, ready to be spelled.
pub(super) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

type Spans<'a> = Box<dyn Fn(usize) -> Range<usize> + 'a>;

enum Shape<'a> {
    Scalar(Kind, ArrayFormatter<'a>),
    /// Dates and times, with the stored number for those that no calendar holds.
    Temporal(ArrayFormatter<'a>, &'a dyn Array),
    List(Spans<'a>, Box<Cells<'a>>),
    Map(Spans<'a>, Box<[Cells<'a>; 2]>),
    Struct(Vec<(&'a str, Cells<'a>)>),
    Dictionary(Box<dyn Fn(usize) -> usize + 'a>, Box<Cells<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Boolean,
    /// Text, or bytes in hexadecimal.
    Text,
    /// Text that is a JSON document.
    Json,
}

impl<'a> Cells<'a> {
    pub fn new(field: &Field, array: &'a dyn Array) -> Result<Self> {
        fn spans<O: ArrowNativeType>(offsets: &[O]) -> Spans<'_> {
            Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize())
        }
        let boxed = |field, array| Self::new(field, array).map(Box::new);
        let shape = match array.data_type() {
            DataType::List(item) => {
                let list = array.as_list::<i32>();
                Shape::List(spans(list.offsets()), boxed(item, list.values())?)
            }
            DataType::LargeList(item) => {
                let list = array.as_list::<i64>();
                Shape::List(spans(list.offsets()), boxed(item, list.values())?)
            }
            DataType::FixedSizeList(item, size) => {
                let (size, items) = (*size as usize, array.as_fixed_size_list().values());
                Shape::List(Box::new(move |row| row * size..(row + 1) * size), boxed(item, items)?)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (key, value) = map.entries_fields();
                let sides = [Self::new(key, map.keys())?, Self::new(value, map.values())?];
                Shape::Map(spans(map.offsets()), Box::new(sides))
            }
            DataType::Struct(fields) => Shape::Struct(
                (fields.iter().zip(array.as_struct().columns()))
                    .map(|(field, array)| Ok((&**field.name(), Self::new(field, array)?)))
                    .collect::<Result<_>>()?,
            ),
            DataType::Dictionary(..) => downcast_dictionary_array! {
                array => Shape::Dictionary(
                    Box::new(|row| array.keys().value(row).as_usize()),
                    boxed(field, array.values())?,
                ),
                other => fail!("{other} cannot be shown"),
            },
            other => {
                let formatter = ArrayFormatter::try_new(array, &OPTIONS)?;
                let is_json = field.extension_type_name() == Some("arrow.json");
                match other {
                    _ if other.is_temporal() => Shape::Temporal(formatter, array),
                    _ if other.is_numeric() => Shape::Scalar(Kind::Number, formatter),
                    _ if other.is_string() && is_json => Shape::Scalar(Kind::Json, formatter),
                    DataType::Boolean => Shape::Scalar(Kind::Boolean, formatter),
                    _ => Shape::Scalar(Kind::Text, formatter),
                }
            }
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Whether the values are text that someone chose, as opposed to our spelling of them.
    pub fn is_text(&self) -> bool {
        match &self.shape {
            Shape::Scalar(kind, _) => matches!(kind, Kind::Text | Kind::Json),
            Shape::Dictionary(_, values) => values.is_text(),
            _ => false,
        }
    }

    /// Appends a value as it is, a nested one as JSON, and nothing for a null.
    pub fn text(&self, row: usize, out: &mut String) -> Result {
        match &self.shape {
            _ if self.is_null(row) => {}
            Shape::Scalar(_, formatter) => formatter.value(row).write(out)?,
            Shape::Temporal(formatter, array) => {
                let start = out.len();
                if formatter.value(row).write(out).is_err() || out[start..].starts_with('<') {
                    out.truncate(start);
                    let number = arrow_cast::cast(&array.slice(row, 1), &DataType::Int64)?;
                    ArrayFormatter::try_new(&number, &OPTIONS)?.value(0).write(out)?;
                }
            }
            Shape::Dictionary(key, values) => values.text(key(row), out)?,
            _ => self.json(row, out)?,
        }
        Ok(())
    }

    /// Appends a value as JSON, on one line and with nothing in it that a terminal acts on.
    pub fn json(&self, row: usize, out: &mut String) -> Result {
        let start = out.len();
        match &self.shape {
            _ if self.is_null(row) => out.push_str("null"),
            Shape::Scalar(Kind::Number | Kind::Boolean, _) => {
                self.text(row, out)?;
                // JSON has no such numbers, and a null would lose them.
                if matches!(&out[start..], "NaN" | "inf" | "-inf") {
                    let name = out.split_off(start).replace("inf", "Infinity");
                    json_string(&name, out);
                }
            }
            Shape::Scalar(Kind::Json, _) => {
                self.text(row, out)?;
                // Line breaks and tabs can only be white space, and the rest only be in strings.
                for c in out.split_off(start).chars() {
                    if c.is_ascii_whitespace() { out.push(' ') } else { json_char(c, out) }
                }
            }
            Shape::Scalar(Kind::Text, _) | Shape::Temporal(..) => {
                self.text(row, out)?;
                json_string(&out.split_off(start), out);
            }
            Shape::List(spans, items) => {
                joined(['[', ']'], spans(row), out, |item, out| items.json(item, out))?;
            }
            Shape::Map(spans, sides) => joined(['{', '}'], spans(row), out, |entry, out| {
                let mut key = String::new();
                sides[0].text(entry, &mut key)?;
                member(&key, &sides[1], entry, out)
            })?,
            Shape::Struct(members) => object(members, row, out)?,
            Shape::Dictionary(key, values) => values.json(key(row), out)?,
        }
        Ok(())
    }
}

/// Appends one row of `members` as a JSON object.
pub(super) fn object(members: &[(&str, Cells)], row: usize, out: &mut String) -> Result {
    joined(['{', '}'], members, out, |(name, cells), out| member(name, cells, row, out))
}

fn member(name: &str, cells: &Cells, row: usize, out: &mut String) -> Result {
    json_string(name, out);
    out.push(':');
    cells.json(row, out)
}

fn joined<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Result,
) -> Result {
    out.push(open);
    for (place, item) in items.into_iter().enumerate() {
        if place > 0 {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn json_string(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ => json_char(c, out),
        }
    }
    out.push('"');
}

/// Appends a character of JSON text, as an escape if a terminal would act on it.
pub(crate) fn json_char(c: char, out: &mut String) {
    if terminal::is_unsafe(c) {
        let _ = write!(out, "\\u{:04x}", c as u32);
    } else {
        out.push(c);
    }
}
