//! What a segment is asked, and what it answers.

use std::ops::Bound;

use arrow_array::ArrayRef;

use crate::RowSet;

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
