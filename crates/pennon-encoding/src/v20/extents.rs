//! Where entries of varying size lie: the bytes of text, or the items of lists.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, LargeListArray, ListArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::DataType;
use pennon_format::{Error, Result, ensure_intact};

use super::fetch::{Supply, Wanted};
use super::layout::{ArrayLayout, Body, Ends, Node};
use crate::BufferRange;
use crate::values::{grown, mismatch};

/// The sizes, nulls and places of some entries. A null has no size, whatever it spans in the page.
#[derive(Debug)]
pub struct Extents {
    /// Arrow's offsets: they start at 0, never decrease, and end at the total length of `spans`.
    pub(super) offsets: Vec<i32>,
    pub(super) validity: NullBufferBuilder,
    /// They ascend, are not empty and do not touch. Each starts and ends at an entry's edge.
    pub(super) spans: Vec<Range<u64>>,
}

impl Default for Extents {
    fn default() -> Self {
        Self { offsets: vec![0], validity: NullBufferBuilder::new(0), spans: Vec::new() }
    }
}

impl Node {
    pub(super) fn ends(&self) -> Option<Ends> {
        match self.body {
            Body::Binary { ends, .. } | Body::List(ends) => Some(ends),
            _ => None,
        }
    }
}

impl ArrayLayout {
    /// Whether the page's entries vary in size, so that a read must first find their [`Extents`].
    pub fn has_extents(&self) -> bool {
        self.root.ends().is_some()
    }

    /// Adds the bytes that [`Extents::append`] needs to `wanted`.
    pub fn want_extents(&self, entries: &[Range<u64>], wanted: &mut Vec<BufferRange>) {
        let (Some(ends), mut wanted) = (self.root.ends(), Wanted::new(wanted)) else { return };
        entries.iter().for_each(|entries| wanted.add(ends.positions, with_previous(entries)));
    }
}

/// An entry starts where the one before it ends.
fn with_previous(entries: &Range<u64>) -> Range<u64> {
    entries.start.saturating_sub(1)..entries.end
}

impl Extents {
    /// Adds `entries` of a page. Its positions count from `origin`.
    pub fn append(
        &mut self,
        layout: &ArrayLayout,
        entries: &[Range<u64>],
        origin: u64,
        supply: &mut Supply<'_>,
    ) -> Result<()> {
        self.append_ends(layout.root.ends().ok_or_else(mismatch)?, entries, origin, supply)
    }

    pub(super) fn append_ends(
        &mut self,
        ends: Ends,
        entries: &[Range<u64>],
        origin: u64,
        supply: &mut Supply<'_>,
    ) -> Result<()> {
        let mark = ends.null_mark;
        let is_null = |stored: &[u8; 8]| u64::from_le_bytes(*stored) >= mark;
        let end_of =
            |stored: &[u8; 8]| u64::from_le_bytes(*stored) - u64::from(is_null(stored)) * mark;
        let mut reached = 0;
        for entries in entries {
            let mut stored = supply.bytes(ends.positions, with_previous(entries))?.as_chunks().0;
            let start =
                if entries.start > 0 { stored.split_off_first().map_or(0, end_of) } else { 0 };
            let end = stored.last().map_or(start, end_of);

            let (mut previous, mut ordered, mut any_null, mut any_hidden) =
                (start, true, false, false);
            for stored in stored {
                let end = end_of(stored);
                ordered &= previous <= end;
                any_null |= is_null(stored);
                any_hidden |= is_null(stored) & (previous != end);
                previous = end;
            }
            ensure_intact!(
                ordered
                    && reached <= start
                    && end <= ends.limit
                    && origin.checked_add(end).is_some(),
                "its offsets are out of order or out of bounds"
            );
            reached = end;

            if any_null {
                let valid =
                    BooleanBuffer::collect_bool(stored.len(), |entry| !is_null(&stored[entry]));
                self.validity.append_buffer(&NullBuffer::new(valid));
            } else {
                self.validity.append_n_non_nulls(stored.len());
            }
            if any_hidden {
                previous = start;
                for stored in stored {
                    let end = end_of(stored);
                    let start = if is_null(stored) { end } else { previous };
                    let offset =
                        self.add_span(origin + start..origin + end)? + (end - start) as i32;
                    self.offsets.push(offset);
                    previous = end;
                }
            } else {
                let first = self.add_span(origin + start..origin + end)?;
                self.offsets
                    .extend(stored.iter().map(|stored| first + (end_of(stored) - start) as i32));
            }
        }
        Ok(())
    }

    /// Returns the offset at which the span starts, having checked that its end fits one too.
    fn add_span(&mut self, span: Range<u64>) -> Result<i32> {
        let total = self.total();
        grown(total, usize::try_from(span.end - span.start).unwrap_or(usize::MAX))?;
        match self.spans.last_mut() {
            _ if span.is_empty() => {}
            Some(last) if last.end == span.start => last.end = span.end,
            _ => self.spans.push(span),
        }
        Ok(total as i32)
    }

    /// The bytes or items in all entries together.
    pub(super) fn total(&self) -> usize {
        self.offsets[self.offsets.len() - 1] as usize
    }

    /// The positions of the entries' bytes or items, in ascending order.
    pub fn spans(&self) -> &[Range<u64>] {
        &self.spans
    }

    /// The lists of `data_type` that these are the extents of, given the `items` in their spans.
    pub fn into_lists(mut self, data_type: &DataType, items: ArrayRef) -> Result<ArrayRef> {
        let nulls = self.validity.finish();
        Ok(match data_type {
            DataType::List(item) => {
                let offsets = OffsetBuffer::new(self.offsets.into());
                Arc::new(
                    ListArray::try_new(item.clone(), offsets, items, nulls)
                        .map_err(Error::corrupt)?,
                )
            }
            DataType::LargeList(item) => {
                let offsets = OffsetBuffer::new(self.offsets.into_iter().map(i64::from).collect());
                Arc::new(
                    LargeListArray::try_new(item.clone(), offsets, items, nulls)
                        .map_err(Error::corrupt)?,
                )
            }
            _ => return Err(mismatch()),
        })
    }
}
