//! Reads fields from files of version 2.0, where each list has a column of its own.
//!
//! A level of lists costs one round, and so do the offsets of text. Whatever else a page needs,
//! be it checksums, a dictionary or a frame, comes along with the first bytes that are asked of it.

mod column;
mod column_read;
mod plan;
mod read;

pub(crate) use self::column::ArrayColumn;
pub(crate) use self::plan::Plan;
pub(crate) use self::read::Read;
