//! What a segment is asked, and what it answers.

use std::ops::{Bound, Range};

use arrow_array::ArrayRef;
use pennon_format::{Error, Result};

use super::key_type::KeyType;
use super::values::{Value, Values};
use crate::{IndexKind, RowSet};

/// A question to a segment, in stored order: strings by their bytes, and floats by IEEE total
/// order, in which the two zeros differ and NaNs lie at both ends.
///
/// Keys have the column's type, or that of its items or dictionary values. A null key matches
/// nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Lookup {
    /// The value is one of these keys, which may come in any order.
    In(ArrayRef),
    /// The value lies in one of these ranges, which may overlap. Null lies in none.
    Ranges(Vec<KeyRange>),
    /// The value is null.
    IsNull,
    /// The list has one of these keys.
    HasAny(ArrayRef),
    /// The list has all of these keys. There must be at least one.
    HasAll(ArrayRef),
}

/// The lower and the upper bound of a range, each an array of one key.
pub type KeyRange = (Bound<ArrayRef>, Bound<ArrayRef>);

/// The answer to a [`Lookup`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hits {
    /// Ids as they are stored. Some rows may since have moved or gone.
    pub rows: RowSet,
    /// Whether all of them match. If not, they only include the matches.
    pub exact: bool,
}

/// What a lookup asks for, in the keys of one segment.
pub(super) struct Spans {
    keys: Values,
    /// Bounds as positions in `keys`.
    bounds: Vec<(Bound<usize>, Bound<usize>)>,
}

/// A range of keys.
#[derive(Clone, Copy)]
pub(super) struct Span<'a>(Bound<Value<'a>>, Bound<Value<'a>>);

impl Lookup {
    /// Refuses a question that an index of this kind does not answer.
    pub(super) fn check(&self, kind: IndexKind) -> Result<()> {
        let (name, of_lists) = match self {
            Self::HasAll(keys) if keys.is_empty() => {
                return Err(Error::invalid("a HasAll lookup needs at least one key"));
            }
            Self::In(_) => ("In", false),
            Self::Ranges(_) => ("Ranges", false),
            Self::IsNull => ("IsNull", false),
            Self::HasAny(_) => ("HasAny", true),
            Self::HasAll(_) => ("HasAll", true),
        };
        if of_lists != (kind == IndexKind::LabelList) {
            return Err(Error::invalid(format_args!("a {kind} index has no {name} lookup")));
        }
        Ok(())
    }

    /// A span for each key or range, but for those with a null.
    pub(super) fn spans(&self, key_type: &KeyType) -> Result<Spans> {
        let mut spans = Spans { keys: key_type.no_keys(), bounds: Vec::new() };
        match self {
            Self::IsNull => {}
            Self::In(keys) | Self::HasAny(keys) | Self::HasAll(keys) => {
                if keys.logical_null_count() < keys.len() {
                    spans.keys = key_type.keys(keys)?;
                    let nulls = keys.logical_nulls();
                    let valid = |at: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*at));
                    let points = (0..keys.len()).filter(valid).map(Bound::Included);
                    spans.bounds.extend(points.map(|point| (point, point)));
                }
            }
            Self::Ranges(ranges) => {
                for (low, high) in ranges {
                    let bounds = spans.place(low, key_type)?.zip(spans.place(high, key_type)?);
                    spans.bounds.extend(bounds);
                }
            }
        }
        Ok(spans)
    }
}

impl Spans {
    pub(super) fn len(&self) -> usize {
        self.bounds.len()
    }

    pub(super) fn get(&self, at: usize) -> Span<'_> {
        let (low, high) = self.bounds[at];
        Span(low.map(|at| self.keys.get(at)), high.map(|at| self.keys.get(at)))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Span<'_>> {
        (0..self.len()).map(|at| self.get(at))
    }

    fn place(
        &mut self,
        bound: &Bound<ArrayRef>,
        key_type: &KeyType,
    ) -> Result<Option<Bound<usize>>> {
        if let Bound::Included(key) | Bound::Excluded(key) = bound {
            if key.len() != 1 {
                return Err(Error::invalid(format_args!("a bound has {} keys, not 1", key.len())));
            }
            if key.logical_null_count() > 0 {
                return Ok(None);
            }
            self.keys.push(key_type.keys(key)?.get(0));
        }
        Ok(Some(bound.as_ref().map(|_| self.keys.len() - 1)))
    }
}

impl Span<'_> {
    /// Whether it starts after `key`.
    pub(super) fn is_above(self, key: Value<'_>) -> bool {
        match self.0 {
            Bound::Included(low) => key < low,
            Bound::Excluded(low) => key <= low,
            Bound::Unbounded => false,
        }
    }

    /// Whether it ends before `key`.
    pub(super) fn is_below(self, key: Value<'_>) -> bool {
        match self.1 {
            Bound::Included(high) => key > high,
            Bound::Excluded(high) => key >= high,
            Bound::Unbounded => false,
        }
    }

    /// Where its keys are among the `sorted`.
    pub(super) fn within(self, sorted: &Values) -> Range<usize> {
        let start = sorted.partition_point(|key| self.is_above(key));
        start..sorted.partition_point(|key| !self.is_below(key)).max(start)
    }
}
