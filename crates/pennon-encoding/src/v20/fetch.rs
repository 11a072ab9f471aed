//! Asks for bytes, and finds them again.
//!
//! Decoding looks up the same ranges in the same order in which they were asked for, so one pass
//! over the answers serves it, even though neighbouring requests were merged.

use std::ops::Range;

use pennon_format::{Error, Fetched, Result};

use super::Resident;
use super::layout::{Flat, Place};
use crate::BufferRange;

/// The bytes under one checksum in the buffers that pennon writes.
pub(super) const BLOCK: u32 = 2048;

/// The requests for one page.
pub(super) struct Wanted<'a> {
    ranges: &'a mut Vec<BufferRange>,
    /// Those before belong to other pages.
    first: usize,
}

impl<'a> Wanted<'a> {
    pub(super) fn new(ranges: &'a mut Vec<BufferRange>) -> Self {
        Self { first: ranges.len(), ranges }
    }

    /// Asks for `entries` of `flat`. Requests less than a block apart become one, so that no
    /// block is read and verified twice.
    pub(super) fn add(&mut self, flat: Flat, entries: Range<u64>) {
        let (Place::Stored(buffer), false) = (flat.place, entries.is_empty()) else { return };
        let bytes = flat.bytes_of(entries);
        match self.ranges[self.first..].last_mut() {
            Some(last)
                if last.buffer == buffer
                    && (last.bytes.start..=last.bytes.end.saturating_add(BLOCK.into()))
                        .contains(&bytes.start) =>
            {
                last.bytes.end = last.bytes.end.max(bytes.end);
            }
            _ => self.ranges.push(BufferRange::new(buffer, bytes)),
        }
    }

    /// Like [`Self::add`], for entries that can be an array's buffer as they are.
    pub(super) fn add_to_keep(&mut self, flat: Flat, entries: Range<u64>) {
        let before = self.ranges.len();
        self.add(flat, entries);
        if let Some(added) = self.ranges.get_mut(before) {
            added.keep = added.bytes.end - added.bytes.start > 4 * u64::from(BLOCK);
        }
    }
}

/// The bytes that one page was given.
pub struct Supply<'a> {
    wanted: &'a [BufferRange],
    fetched: &'a [Fetched<'a>],
    pub(super) resident: &'a Resident,
}

impl<'a> Supply<'a> {
    /// `fetched` has the content of each of the ranges that were `wanted`.
    pub fn new(
        wanted: &'a [BufferRange],
        fetched: &'a [Fetched<'a>],
        resident: &'a Resident,
    ) -> Self {
        Self { wanted, fetched, resident }
    }

    /// The bytes that hold `entries` of `flat`.
    #[inline]
    pub(super) fn bytes(&mut self, flat: Flat, entries: Range<u64>) -> Result<&'a [u8]> {
        let (source, range) = self.find(flat, entries)?;
        Ok(&source[range])
    }

    /// Like [`Self::bytes`], but shared with the caller's buffer where that was asked for.
    pub(super) fn bytes_to_keep(&mut self, flat: Flat, entries: Range<u64>) -> Result<Fetched<'a>> {
        let (source, range) = self.find(flat, entries)?;
        let kept =
            matches!(flat.place, Place::Stored(_)) && self.wanted.first().is_some_and(|w| w.keep);
        Ok(if kept { source.slice(range) } else { Fetched::Borrowed(&source[range]) })
    }

    #[inline]
    fn find(&mut self, flat: Flat, entries: Range<u64>) -> Result<(&'a Fetched<'a>, Range<usize>)> {
        if entries.is_empty() {
            static NOTHING: Fetched<'_> = Fetched::Borrowed(&[]);
            return Ok((&NOTHING, 0..0));
        }
        let Range { start, end } = flat.bytes_of(entries);
        let (source, skipped) = match flat.place {
            Place::Resident(index) => (self.resident.buffers.get(index), 0),
            Place::Stored(buffer) => {
                let holds = |w: &BufferRange| {
                    w.buffer == buffer && w.bytes.start <= start && end <= w.bytes.end
                };
                let passed = self.wanted.iter().position(holds).ok_or_else(too_short)?;
                self.wanted = &self.wanted[passed..];
                self.fetched = self.fetched.get(passed..).unwrap_or_default();
                (self.fetched.first(), self.wanted[0].bytes.start)
            }
        };
        let source =
            source.filter(|source| end - skipped <= source.len() as u64).ok_or_else(too_short)?;
        Ok((source, (start - skipped) as usize..(end - skipped) as usize))
    }
}

impl Flat {
    #[inline]
    fn bytes_of(self, entries: Range<u64>) -> Range<u64> {
        match self.bits {
            1 => entries.start / 8..entries.end.div_ceil(8),
            bits => entries.start * (bits / 8)..entries.end * (bits / 8),
        }
    }
}

fn too_short() -> Error {
    Error::corrupt("a buffer is too short for its entries")
}
