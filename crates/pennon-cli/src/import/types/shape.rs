//! The columns that text files turn out to have, at any depth.

use std::collections::HashMap;

use arrow_schema::{DataType, Field};

use super::facts::{Facts, Reading};
use super::guess::{Guess, Witness};
use crate::error::{Result, fail};

/// More names than this are data, such as ids used as keys, and would use up the memory.
const MAX_MEMBERS: usize = 20_000;

/// Named shapes, in the order in which the names were first seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Members {
    places: HashMap<String, usize>,
    shapes: Vec<(String, Shape)>,
}

/// All that was seen under one name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shape {
    pub guess: Guess,
    pub items: Option<Box<Shape>>,
    pub members: Members,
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

    pub fn at(&mut self, place: usize) -> &mut Shape {
        &mut self.shapes[place].1
    }

    pub fn named(&mut self, name: &str) -> Result<&mut Shape> {
        self.place(name).map(|place| self.at(place))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Shape)> {
        self.shapes.iter().map(|(name, shape)| (name.as_str(), shape))
    }

    /// Adds what later rows showed. Returns whether any of it was news.
    pub fn merge(&mut self, later: Self) -> Result<bool> {
        let (before, mut is_news) = (self.shapes.len(), false);
        for (name, shape) in later.shapes {
            is_news |= self.named(&name)?.merge(shape)?;
        }
        Ok(is_news || self.shapes.len() > before)
    }
}

impl Shape {
    pub fn merge(&mut self, later: Self) -> Result<bool> {
        let mut is_news = self.guess.merge(later.guess) | self.members.merge(later.members)?;
        if let Some(items) = later.items {
            is_news |= self.items.get_or_insert_default().merge(*items)?;
        }
        Ok(is_news)
    }

    /// [`Guess::settle`] at every depth.
    pub fn settle(&mut self, reading: Reading, file: usize) {
        self.guess.settle(reading, file);
        let members = self.members.shapes.iter_mut().map(|(_, shape)| shape);
        members.chain(self.items.as_deref_mut()).for_each(|shape| shape.settle(reading, file));
    }

    /// The field for a settled shape. `remark` gets the path of each part of it that is text
    /// against expectation, and the value that made it so.
    pub fn field(&self, name: &str, path: &str, remark: &mut dyn FnMut(&str, &Witness)) -> Field {
        self.guess.why_text().into_iter().for_each(|witness| remark(path, witness));
        let facts: Facts = self.guess.either();
        let data_type = match &self.items {
            _ if facts.force_text() => DataType::Utf8,
            Some(items) => DataType::List(items.field("item", path, remark).into()),
            None if self.members.shapes.is_empty() => facts.data_type(),
            None => DataType::Struct(
                (self.members.iter())
                    .map(|(name, shape)| shape.field(name, &format!("{path}.{name}"), remark))
                    .collect(),
            ),
        };
        Field::new(name, data_type, true)
    }
}
