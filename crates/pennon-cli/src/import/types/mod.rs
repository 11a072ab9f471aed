//! From pieces of text to typed columns: what a value says, which type holds all the values of a
//! column, and the conversion to it.

mod cells;
mod convert;
mod facts;
mod guess;
mod habits;
mod number;
mod plain;
mod shape;
mod temporal;
mod value;

pub(super) use self::cells::{Cells, Span};
pub(super) use self::convert::{convert, is_text, misfit};
pub(super) use self::facts::{Facts, Reading};
pub(super) use self::guess::{Guess, Witness};
pub(super) use self::habits::Habits;
pub(super) use self::shape::{Members, Shape};
pub(super) use self::value::{Spelling, Value, has_short_year};
