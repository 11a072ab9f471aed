//! Reads JSON Lines: once to learn the columns, and again for the rows.
//!
//! Values stay as their text until the column's type is known, so no number is rounded on the way.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, ListArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields, SchemaRef};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::convert::{convert, misfit};
use super::guess::Place;
use super::shape::{Members, Shape};
use super::source::Source;
use super::value::Value;
use super::{BATCH_BYTES, BATCH_ROWS, Batches, MAX_ROW_BYTES, assemble};
use crate::cast;
use crate::error::{Error, Result, Within, fail};
use crate::terminal::quoted;

const MAX_DEPTH: usize = 32;

/// An object's members in their order, repeated names included.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
        Error::Failed(format!("{what}; each line must be one whole JSON object"))
    })
}

/// The content of a string, and any other value as it is written.
fn unquoted(json: &str) -> Result<Cow<'_, str>> {
    Ok(match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(content) if content.contains('\\') => parse::<String>(json)?.into(),
        content => content.unwrap_or(json).into(),
    })
}

/// The number and the text of each line that is not blank.
fn lines(source: &Source) -> Result<impl Iterator<Item = Result<(u64, String)>> + use<>> {
    let (mut input, mut number) = (source.text()?, 0);
    let mut next = move || loop {
        let mut line = Vec::new();
        number += 1;
        match input.by_ref().take(MAX_ROW_BYTES as u64).read_until(b'\n', &mut line)? {
            0 => return Ok(None),
            MAX_ROW_BYTES => fail!("line {number} is longer than 128 MiB"),
            _ if line.trim_ascii().is_empty() => {}
            _ => match String::from_utf8(line) {
                Ok(line) => return Ok(Some((number, line))),
                Err(_) => fail!("line {number} is not UTF-8; save the file as UTF-8"),
            },
        }
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// Reads the whole file, and adds its columns and what their values are like to `columns`.
pub(super) fn survey(source: &Source, columns: &mut Members) -> Result {
    for line in lines(source)? {
        let (line, json) = line?;
        let place = Place { file: &source.name, line };
        survey_object(&json, columns, place, 0).within(format_args!("line {line}"))?;
    }
    Ok(())
}

fn survey_object(json: &str, members: &mut Members, place: Place, depth: usize) -> Result {
    let Object(object) = parse(json)?;
    let mut seen = HashSet::with_capacity(object.len());
    for (name, value) in object {
        let member = members.place(&name)?;
        if !seen.insert(member) {
            fail!("an object has the key {} twice", quoted(&name));
        }
        survey_value(value.get(), members.shape(member), place, depth + 1)?;
    }
    Ok(())
}

fn survey_value(json: &str, shape: &mut Shape, place: Place, depth: usize) -> Result {
    if depth > MAX_DEPTH {
        fail!("values are nested over {MAX_DEPTH} deep");
    }
    match json.as_bytes()[0] {
        b'n' => {}
        b'{' => survey_object(json, shape.members(json, place), place, depth)?,
        b'[' => {
            let items = shape.items(json, place);
            for item in parse::<Vec<&RawValue>>(json)? {
                survey_value(item.get(), items, place, depth + 1)?;
            }
        }
        b'"' => {
            // A string is text, unless it says what JSON has no other way to say.
            let text = unquoted(json)?;
            let value = match Value::of(&text) {
                value @ (Value::Date(_) | Value::Local(_) | Value::Instant(_) | Value::Time(_)) => {
                    value
                }
                value if matches!(&*text, "NaN" | "Infinity" | "-Infinity") => value,
                _ => Value::Text,
            };
            shape.add_scalar(value, &text, place);
        }
        _ => shape.add_scalar(Value::of(json), json, place),
    }
    Ok(())
}

/// The rows of a file that has been surveyed.
pub(super) fn read(source: &Source, schema: SchemaRef) -> Result<Batches> {
    let mut input = lines(source)?;
    let mut next = move || {
        let (mut lines, mut texts, mut bytes) = (Vec::new(), Vec::new(), 0);
        while lines.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some((line, text)) = input.next().transpose()? else { break };
            bytes += text.len() + 16 * schema.fields().len();
            lines.push(line);
            texts.push(text);
        }
        if lines.is_empty() {
            return Ok(None);
        }
        let objects: Vec<_> = texts.iter().map(|text| Some(text.trim())).collect();
        let mut columns = split(&objects, &lines, schema.fields())?.into_iter();
        let column = |field: &Field| columns.next().map(|c| build(&c, &lines, field)).transpose();
        assemble(&schema, lines.len(), column).map(Some)
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// The JSON text of each value of a column; `None` for a null.
type Values<'a> = [Option<&'a str>];

fn not_null(value: &RawValue) -> Option<&str> {
    Some(value.get()).filter(|json| *json != "null")
}

/// The values of each of `fields` in `objects`.
fn split<'a>(
    objects: &Values<'a>,
    lines: &[u64],
    fields: &Fields,
) -> Result<Vec<Vec<Option<&'a str>>>> {
    let places: HashMap<&str, usize> = fields.iter().map(|f| f.name().as_str()).zip(0..).collect();
    let mut columns = vec![vec![None; objects.len()]; fields.len()];
    for (row, (json, &line)) in objects.iter().zip(lines).enumerate() {
        let Some(json) = json else { continue };
        let unfit = |_| misfit(line, json, &DataType::Struct(fields.clone()));
        for (name, value) in parse::<Object>(json).map_err(unfit)?.0 {
            let Some(&place) = places.get(&*name) else {
                fail!("line {line} has the key {}, which the table has no place for", quoted(&name))
            };
            columns[place][row] = not_null(value);
        }
    }
    Ok(columns)
}

fn build(values: &Values, lines: &[u64], field: &Field) -> Result<ArrayRef> {
    let to = field.data_type();
    let nulls = || Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
    match to {
        DataType::Struct(fields) => {
            let members = split(values, lines, fields)?;
            let member = |(values, field): (&Vec<_>, &Arc<Field>)| {
                build(values, lines, field).within(format_args!("member {:?}", field.name()))
            };
            let arrays = members.iter().zip(fields).map(member).collect::<Result<_>>()?;
            let array =
                StructArray::try_new_with_length(fields.clone(), arrays, nulls(), values.len());
            Ok(Arc::new(array?))
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let (mut items, mut item_lines, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
            for (json, &line) in values.iter().zip(lines) {
                let fits = |list: &Vec<&RawValue>| match to {
                    DataType::FixedSizeList(_, size) => list.len() == *size as usize,
                    _ => true,
                };
                let list =
                    |json| parse(json).ok().filter(fits).ok_or_else(|| misfit(line, json, to));
                let list = json.map(list).transpose()?.unwrap_or_default();
                lengths.push(list.len());
                items.extend(list.into_iter().map(not_null));
                item_lines.resize(items.len(), line);
            }
            let (offsets, items) =
                (OffsetBuffer::from_lengths(lengths), build(&items, &item_lines, item)?);
            cast::strict(&ListArray::try_new(item.clone(), offsets, items, nulls())?, to)
        }
        _ => {
            let is_json = field.extension_type_name() == Some("arrow.json");
            let mut texts = StringBuilder::with_capacity(values.len(), 0);
            for json in values {
                let text = json.map(|json| if is_json { Ok(json.into()) } else { unquoted(json) });
                texts.append_option(text.transpose()?);
            }
            convert(texts.finish(), lines, to)
        }
    }
}
