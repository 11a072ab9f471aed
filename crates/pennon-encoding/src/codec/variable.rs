//! Text and binaries as offsets followed by bytes, the bytes plain or coded with FSST.

use std::ops::Range;

use pennon_format::{Error, Result, ensure_intact};

use super::bitpack::{Word, load};
use super::fsst::{MAX_SYMBOL, SymbolTable};
use crate::Cursor;
use crate::stream::VariableStream;
use crate::values::{VariableValues, grown};

/// `offsets` has one `T` more than there are values. They point into `bytes`, but are unchecked.
pub(super) struct Stored<'a> {
    offsets: &'a [u8],
    bytes: &'a [u8],
}

impl<'a> Stored<'a> {
    pub(super) fn in_chunk(bytes: &'a [u8], width: usize, count: usize) -> Result<Self> {
        let size = count.saturating_add(1).saturating_mul(width);
        Ok(Self { offsets: Cursor::new(bytes, "a buffer of offsets").take(size)?, bytes })
    }

    pub(super) fn in_block(bytes: &'a [u8], width: usize, count: usize) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, "a block of offsets");
        // An older header has a one-byte width, and then the count.
        let older = bytes.get(1..4).is_some_and(|next| next != [0, 0, 0]);
        let bits = cursor.size(if older { 1 } else { width })?;
        ensure_intact!(bits == 8 * width, "a block's offsets have {bits} bits");
        cursor.take(if older { 2 * width } else { width })?;
        let offsets = cursor.take(count.saturating_add(1).saturating_mul(width))?;
        Ok(Self { offsets, bytes: cursor.rest() })
    }

    /// The last of its offsets, which are `width` bytes wide.
    pub(super) fn end(&self, width: usize) -> usize {
        let last = &self.offsets[self.offsets.len() - width..];
        Cursor::new(last, "an offset").size(width).unwrap_or(usize::MAX)
    }

    /// Offsets out of order pass here, and are caught when the array is finished.
    pub(super) fn decode<T: Word>(
        &self,
        table: Option<&SymbolTable>,
        ranges: &[Range<usize>],
        out: &mut VariableValues,
        starts: &mut Vec<u32>,
    ) -> Result<()> {
        for range in ranges {
            let offset = |slot| load::<T>(self.offsets, slot).as_usize();
            let first = offset(range.start);
            let bytes = self.bytes.get(first..offset(range.end));
            let bytes =
                bytes.ok_or_else(|| Error::corrupt("its offsets point outside its bytes"))?;
            let ends =
                &self.offsets[(range.start + 1) * size_of::<T>()..][..range.len() * size_of::<T>()];
            let ends = ends.chunks_exact(size_of::<T>());
            let ends = ends.map(|end| load::<T>(end, 0).as_usize().wrapping_sub(first));
            let base = out.bytes.len();
            match table {
                None => {
                    grown(base, bytes.len())?;
                    out.reserve(range.len(), bytes.len())?;
                    out.bytes.extend_from_slice(bytes);
                    out.ends.extend(ends.map(|end| base.wrapping_add(end) as i32));
                }
                Some(table) => {
                    out.reserve(range.len(), MAX_SYMBOL * bytes.len())?;
                    if range.len() == 1 {
                        table.expand(bytes, &mut out.bytes)?;
                        out.end_value()?;
                        continue;
                    }
                    table.expand_marking(bytes, &mut out.bytes, starts)?;
                    grown(out.bytes.len(), 0)?;
                    let starts = &starts[..=bytes.len()];
                    out.ends
                        .extend(ends.map(|end| starts.get(end).map_or(-1, |start| *start as i32)));
                }
            }
        }
        Ok(())
    }
}

/// Appends the offsets of `slots`, the first being `first`, and then their bytes.
fn encode(values: &VariableStream, slots: Range<usize>, first: usize, out: &mut Vec<u8>) {
    let offsets = &values.offsets[slots.start..=slots.end];
    let moved = offsets.iter().map(|offset| (offset - offsets[0]) as u32 + first as u32);
    let start = out.len();
    out.resize(start + offsets.len() * values.offset_width(), 0);
    let room = &mut out[start..];
    if values.large {
        let room = room.as_chunks_mut::<8>().0;
        room.iter_mut().zip(moved).for_each(|(out, offset)| *out = u64::from(offset).to_le_bytes());
    } else {
        let room = room.as_chunks_mut::<4>().0;
        room.iter_mut().zip(moved).for_each(|(out, offset)| *out = offset.to_le_bytes());
    }
    out.extend_from_slice(values.slice(slots));
}

pub(super) fn encode_chunk(values: &VariableStream, slots: Range<usize>, out: &mut Vec<u8>) {
    let (start, width) = (out.len(), values.offset_width());
    encode(values, slots.clone(), (slots.len() + 1) * width, out);
    out.resize(start + (out.len() - start).next_multiple_of(width), 0);
}

pub(super) fn encode_block(values: &VariableStream, slots: Range<usize>, out: &mut Vec<u8>) {
    let width = values.offset_width();
    for word in [8 * width, (slots.len() + 3) * width] {
        out.extend_from_slice(&(word as u64).to_le_bytes()[..width]);
    }
    encode(values, slots, 0, out);
}
