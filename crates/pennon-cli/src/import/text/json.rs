//! Makes columns of a block of JSON objects.
//!
//! Values stay as their text until the column's type is known, so no number is rounded on the way.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::objects::{Objects, cause};
use crate::cast;
use crate::error::{Error, Result, Within, fail};
use crate::import::block::{Job, Outcome};
use crate::import::plan::Plan;
use crate::import::types::{Cells, Facts, Members, Shape, Span, Spelling, Value, convert, misfit};
use crate::terminal::quoted;

const MAX_DEPTH: usize = 32;

/// An object's members in their order, repeated names included.
struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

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
        while let Some((name, value)) = map.next_entry::<&RawValue, _>()? {
            let name = unquoted(name.get()).map_err(|error| A::Error::custom(error.message()))?;
            self.0.push((name, value));
        }
        Ok(self)
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::Failed(cause(&error)))
}

/// The content of a string, and any other value as it is written.
fn unquoted(json: &str) -> Result<Cow<'_, str>> {
    Ok(match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(content) if content.contains('\\') => parse::<String>(json)?.into(),
        content => content.unwrap_or(json).into(),
    })
}

pub(crate) fn read(text: &str, objects: Objects, job: Job) -> Result<Outcome> {
    let Objects { ranges, lines, .. } = objects;
    let (order, years_from) = (job.options.date_order, job.options.years_from);
    let spelling = Spelling { order, years_from, ..Spelling::default() };
    let objects: Vec<_> = ranges.into_iter().map(|range| text.get(range)).collect();
    let mut found = Members::default();
    for (json, &line) in objects.iter().flatten().zip(&lines).filter(|_| job.surveys) {
        let place = Place { line, spelling, depth: 0 };
        survey_object(json, &mut found, place).within(format_args!("line {line}"))?;
    }
    let batch =
        job.plan.filter(|_| job.converts).map(|plan| batch(&objects, &lines, plan, spelling));
    Ok(Outcome { found, batch, ..Outcome::default() })
}

#[derive(Clone, Copy)]
struct Place {
    line: u64,
    spelling: Spelling,
    depth: usize,
}

fn survey_object(json: &str, members: &mut Members, place: Place) -> Result {
    let Object(object) = parse(json)?;
    let mut seen = Vec::with_capacity(object.len());
    for (name, value) in &object {
        let member = members.place(name)?;
        seen.push((member, name));
        survey_value(value.get(), members.at(member), place)?;
    }
    seen.sort_unstable_by_key(|&(member, _)| member);
    if let Some(pair) = seen.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        fail!("an object has the key {} twice", quoted(pair[0].1));
    }
    Ok(())
}

fn survey_value(json: &str, shape: &mut Shape, place: Place) -> Result {
    let place = Place { depth: place.depth + 1, ..place };
    if place.depth > MAX_DEPTH {
        fail!("values are nested over {MAX_DEPTH} deep");
    }
    let mut add = |facts, text: &str| shape.guess.add([facts; 2], text, place.line);
    match json.as_bytes()[0] {
        b'n' => {}
        b'{' => {
            add(Facts::OBJECT, json);
            survey_object(json, &mut shape.members, place)?;
        }
        b'[' => {
            add(Facts::LIST, json);
            let items = shape.items.get_or_insert_default();
            for item in parse::<Vec<&RawValue>>(json)? {
                survey_value(item.get(), items, place)?;
            }
        }
        b'"' => {
            // A string is text, unless it says what JSON has no other way to say.
            let text = unquoted(json)?;
            let value = Value::of(&text, place.spelling);
            let is_typed =
                value.is_temporal() || matches!(&*text, "NaN" | "Infinity" | "-Infinity");
            add(if is_typed { Facts::of(value, text.trim()) } else { Facts::TEXT }, &text);
        }
        _ => add(Facts::of(Value::of(json, place.spelling), json), json),
    }
    Ok(())
}

fn batch(objects: &Values, lines: &[u64], plan: &Plan, spelling: Spelling) -> Result<RecordBatch> {
    let names: Vec<_> = plan.names.iter().map(String::as_str).collect();
    let whole = DataType::Struct(plan.schema.fields().clone());
    let mut columns = split(objects, lines, &names, &whole)?.into_iter();
    plan.assemble(lines.len(), |name, field| {
        let spelling = Spelling { takes_codes: plan.given.contains(name), ..spelling };
        columns.next().map(|values| build(&values, lines, field, spelling)).transpose()
    })
}

/// The JSON text of each value of a column; `None` for a null.
type Values<'a> = [Option<&'a str>];

fn not_null(value: &RawValue) -> Option<&str> {
    Some(value.get()).filter(|json| *json != "null")
}

/// The values of each of `names` in `objects`.
fn split<'a>(
    objects: &Values<'a>,
    lines: &[u64],
    names: &[&str],
    to: &DataType,
) -> Result<Vec<Vec<Option<&'a str>>>> {
    let places: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
    let mut columns = vec![vec![None; objects.len()]; names.len()];
    for (row, (json, &line)) in objects.iter().zip(lines).enumerate() {
        let Some(json) = json else { continue };
        let unfit = |_| misfit(line, json, to);
        for (name, value) in parse::<Object>(json).map_err(unfit)?.0 {
            let Some(&place) = places.get(&*name) else {
                fail!("line {line} has the key {}, which the table has no place for", quoted(&name))
            };
            columns[place][row] = not_null(value);
        }
    }
    Ok(columns)
}

fn build(values: &Values, lines: &[u64], field: &Field, spelling: Spelling) -> Result<ArrayRef> {
    let to = field.data_type();
    let nulls = || Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
    match to {
        DataType::Struct(fields) => {
            let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
            let members = split(values, lines, &names, to)?;
            let member = |(values, field): (&Vec<_>, &Arc<Field>)| {
                build(values, lines, field, spelling)
                    .within(format_args!("member {:?}", field.name()))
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
                (OffsetBuffer::from_lengths(lengths), build(&items, &item_lines, item, spelling)?);
            cast::strict(&ListArray::try_new(item.clone(), offsets, items, nulls())?, to)
        }
        _ => {
            let is_json = field.extension_type_name() == Some("arrow.json");
            let (mut text, mut spans) = (String::new(), Vec::with_capacity(values.len()));
            for (json, line) in values.iter().zip(lines) {
                let start = text.len();
                if let Some(json) = json {
                    let own = if is_json { Ok((*json).into()) } else { unquoted(json) };
                    text.push_str(&own.within(format_args!("line {line}"))?);
                }
                spans.push(json.map_or(Span::NULL, |_| Span::new(start, text.len())));
            }
            convert(
                Cells { text: &text, spans: &spans, stride: 1, lines },
                to,
                spelling,
                &mut Vec::new(),
            )
        }
    }
}
