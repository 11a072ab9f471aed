//! The mini-block layout: chunks of a few kilobytes, each with its own levels and values.
//!
//! Page buffer 0 has a word for each chunk, and buffer 1 the chunks. A dictionary and a
//! repetition index may follow.

mod chunk;
mod index;
#[cfg(test)]
mod index_tests;
mod read;
mod schedule;
mod verify;
mod write;

pub use self::index::{ItemCounts, MiniBlockChunkIndex, RowMapping};
pub(crate) use self::read::MiniBlockPlan;
pub(crate) use self::schedule::Instructions;
pub(crate) use self::verify::verify;
pub(crate) use self::write::{MiniBlockValues, encode};
