//! The columns that text files turn out to have, at any depth.

use std::collections::HashMap;

use arrow_schema::{DataType, Field};

use super::guess::{Guess, Place};
use super::value::Value;
use crate::error::{Result, fail};

/// More names than this are data, such as ids used as keys, and would use up the memory.
const MAX_MEMBERS: usize = 20_000;

/// Named shapes, in the order in which the names were first seen.
#[derive(Debug, Default)]
pub(super) struct Members {
    places: HashMap<String, usize>,
    shapes: Vec<(String, Shape)>,
}

/// All that was seen under one name. Values of more than one form make it text.
#[derive(Debug, Default)]
pub(super) struct Shape {
    scalars: Option<Guess>,
    items: Option<Box<Shape>>,
    members: Option<Members>,
    /// Where a second form was first seen.
    clash: Option<String>,
}

impl Members {
    /// The position of `name`, which is added if it is new.
    pub fn place(&mut self, name: &str) -> Result<usize> {
        if let Some(&place) = self.places.get(name) {
            return Ok(place);
        }
        if self.shapes.len() == MAX_MEMBERS {
            fail!("there are over {MAX_MEMBERS} different names, too many to make columns of");
        }
        self.places.insert(name.into(), self.shapes.len());
        self.shapes.push((name.into(), Shape::default()));
        Ok(self.shapes.len() - 1)
    }

    pub fn shape(&mut self, place: usize) -> &mut Shape {
        &mut self.shapes[place].1
    }

    pub fn guess(&mut self, place: usize) -> &mut Guess {
        self.shape(place).scalars.get_or_insert_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Shape)> {
        self.shapes.iter().map(|(name, shape)| (name.as_str(), shape))
    }
}

impl Shape {
    pub fn add_scalar(&mut self, value: Value, text: &str, place: Place) {
        self.scalars.get_or_insert_default().add(value, text, place);
        self.note_clash(text, place);
    }

    /// The shape of the items of the list `text`.
    pub fn items(&mut self, text: &str, place: Place) -> &mut Shape {
        self.items.get_or_insert_default();
        self.note_clash(text, place);
        self.items.get_or_insert_default()
    }

    /// The members of the object `text`.
    pub fn members(&mut self, text: &str, place: Place) -> &mut Members {
        self.members.get_or_insert_default();
        self.note_clash(text, place);
        self.members.get_or_insert_default()
    }

    fn note_clash(&mut self, text: &str, place: Place) {
        let forms = [self.scalars.is_some(), self.items.is_some(), self.members.is_some()];
        if self.clash.is_none() && forms.into_iter().filter(|&seen| seen).count() > 1 {
            self.clash = Some(place.has(text));
        }
    }

    /// The field for this shape. `notes` gets a line for each part of it that is text against
    /// expectation; `path` names it there.
    pub fn field(&self, name: &str, path: &str, notes: &mut Vec<String>) -> Field {
        let why = self.clash.as_deref().or(self.scalars.as_ref().and_then(Guess::why_text));
        notes.extend(why.map(|why| format!("column {path:?} is kept as text: {why}")));
        let data_type = match (&self.scalars, &self.items, &self.members) {
            (Some(guess), None, None) => guess.data_type(),
            (None, Some(items), None) => DataType::List(items.field("item", path, notes).into()),
            (None, None, Some(members)) if !members.shapes.is_empty() => DataType::Struct(
                (members.iter())
                    .map(|(name, shape)| shape.field(name, &format!("{path}.{name}"), notes))
                    .collect(),
            ),
            _ => DataType::Utf8,
        };
        Field::new(name, data_type, true)
    }
}
