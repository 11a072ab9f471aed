//! How code that does no I/O asks for bytes.
//!
//! A [`Task`] names a whole round of ranges at once, since rounds are what a remote store charges
//! for. Whoever drives it fetches them in any way it likes and calls it again.

use std::ops::{Deref, Range};

use arrow_buffer::Buffer;

use crate::{Error, Result};

/// A run of bytes in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRange {
    /// The position of the first byte.
    pub offset: u64,
    /// The number of bytes.
    pub len: u64,
    /// A hint that the bytes can become part of the output as they are. Supplying them as an
    /// aligned [`Fetched::Shared`] of their own saves a copy.
    pub keep: bool,
}

impl ByteRange {
    /// The position after the last byte.
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.len)
    }
}

impl From<Range<u64>> for ByteRange {
    fn from(range: Range<u64>) -> Self {
        Self { offset: range.start, len: range.end.saturating_sub(range.start), keep: false }
    }
}

/// The content of one [`ByteRange`].
#[derive(Clone, Debug)]
pub enum Fetched<'a> {
    /// Bytes in a buffer that the driver uses again.
    Borrowed(&'a [u8]),
    /// Bytes that the task may hold on to.
    Shared(Buffer),
}

impl Fetched<'_> {
    /// A part of these bytes. Panics if `range` is out of bounds.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Borrowed(bytes) => Self::Borrowed(&bytes[range]),
            Self::Shared(buffer) => {
                Self::Shared(buffer.slice_with_length(range.start, range.len()))
            }
        }
    }
}

impl Deref for Fetched<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(buffer) => buffer,
        }
    }
}

/// Where a [`Task`] stands.
#[derive(Debug)]
pub enum Step<T> {
    /// It needs these ranges. They may be empty, unsorted, adjacent or overlapping.
    Need(Vec<ByteRange>),
    /// It has finished, and must not be advanced again.
    Done(T),
}

/// A computation on one file that stops whenever it lacks bytes.
pub trait Task {
    /// What it computes.
    type Output;

    /// Goes on as far as it can. `fetched` is empty in the first call. After that it has one
    /// element, of exactly the length asked for, for each range of the last [`Step::Need`].
    fn advance(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<Self::Output>>;
}

/// Runs `task` against a file that is wholly in memory.
pub fn run_in_memory<T: Task>(mut task: T, file: &[u8]) -> Result<T::Output> {
    let mut fetched = Vec::new();
    loop {
        match task.advance(&fetched)? {
            Step::Done(output) => return Ok(output),
            Step::Need(ranges) => {
                fetched.clear();
                for range in ranges {
                    if range.end() > file.len() as u64 {
                        return Err(Error::corrupt("a read goes past the end of the file"));
                    }
                    fetched.push(Fetched::Borrowed(
                        &file[range.offset as usize..range.end() as usize],
                    ));
                }
            }
        }
    }
}
