//! Short text items in places of one size, so that copying one needs no call and no branch.

use pennon_format::Result;

use crate::codec::bitpack::Word;
use crate::stream::VariableStream;
use crate::values::{VariableValues, grown};

/// The places of more items would not stay in the processor's cache.
const MAX_ITEMS: usize = 1 << 16;

#[derive(Debug)]
pub(super) struct ShortText {
    /// Each has an item at its start, and the item's length in its last byte.
    places: Vec<u8>,
    longest: usize,
    /// Whether all are that long, as codes are.
    is_even: bool,
}

impl ShortText {
    pub(super) fn new(items: &VariableStream) -> Option<Self> {
        let longest = items.longest();
        if longest >= 32 || items.len() > MAX_ITEMS {
            return None;
        }
        let size = if longest < 8 { 8 } else { 32 };
        let mut places = vec![0; size * items.len()];
        for (item, place) in places.chunks_exact_mut(size).enumerate() {
            let item = items.value(item);
            place[..item.len()].copy_from_slice(item);
            place[size - 1] = item.len() as u8;
        }
        let is_even = items.slice(0..items.len()).len() == longest * items.len();
        Some(Self { places, longest, is_even })
    }

    pub(super) fn memory_size(&self) -> usize {
        self.places.capacity()
    }

    pub(super) fn gather<T: Word>(&self, indices: &[T], out: &mut VariableValues) -> Result<()> {
        if self.longest < 8 {
            self.copy::<T, 8>(indices, out)
        } else {
            self.copy::<T, 32>(indices, out)
        }
    }

    /// Whole places are copied, and each overwrites the excess of the one before.
    fn copy<T: Word, const SIZE: usize>(
        &self,
        indices: &[T],
        out: &mut VariableValues,
    ) -> Result<()> {
        let (mut end, places) = (out.bytes.len(), self.places.as_chunks::<SIZE>().0);
        let most = grown(end, indices.len() * self.longest + SIZE)?;
        out.reserve(indices.len(), most - end)?;
        out.bytes.resize(most, 0);
        let (bytes, count, len) = (&mut out.bytes[..], out.ends.len(), self.longest);
        if self.is_even {
            let (first, step) = (end as i32, len as i32);
            out.ends.extend((1..indices.len() as i32 + 1).map(|nth| first + nth * step));
            for index in indices {
                bytes[end..end + SIZE].copy_from_slice(&places[index.as_usize()]);
                end += len;
            }
        } else {
            out.ends.resize(count + indices.len(), 0);
            for (index, out_end) in indices.iter().zip(&mut out.ends[count..]) {
                let place = &places[index.as_usize()];
                bytes[end..end + SIZE].copy_from_slice(place);
                end += usize::from(place[SIZE - 1]);
                *out_end = end as i32;
            }
        }
        out.bytes.truncate(end);
        Ok(())
    }
}
