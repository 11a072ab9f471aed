//! Decodes some of the values of a chunk or a block, and no others.
//!
//! The ranges ascend, do not overlap, and end at or before the count of values.

use std::ops::Range;

use pennon_format::{Error, Result, ensure_intact};

use super::variable::Stored;
use super::{Codec, bitpack, rle, split, with_word};
use crate::Cursor;
use crate::values::{Values, grown, mismatch};

/// Room that decoders use again from one chunk to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    plain: Vec<u8>,
    starts: Vec<u32>,
}

/// Gives a chunk's value buffers after the first. A block has no such thing.
type MoreBuffers<'a, 'b> = Option<&'b mut dyn FnMut() -> Result<&'a [u8]>>;

impl Codec {
    /// `buffers` gives the chunk's value buffers in turn.
    pub(crate) fn decode_chunk<'a>(
        &self,
        buffers: &mut dyn FnMut() -> Result<&'a [u8]>,
        count: usize,
        ranges: &[Range<usize>],
        out: &mut Values,
        scratch: &mut Scratch,
    ) -> Result<()> {
        self.decode(buffers()?, Some(buffers), count, ranges, out, scratch)
    }

    pub(crate) fn decode_block(
        &self,
        bytes: &[u8],
        count: usize,
        ranges: &[Range<usize>],
        out: &mut Values,
        scratch: &mut Scratch,
    ) -> Result<()> {
        self.decode(bytes, None, count, ranges, out, scratch)
    }

    fn decode(
        &self,
        bytes: &[u8],
        more: MoreBuffers<'_, '_>,
        count: usize,
        ranges: &[Range<usize>],
        out: &mut Values,
        scratch: &mut Scratch,
    ) -> Result<()> {
        match (self, out) {
            (Self::General { compression, inner }, out) => {
                let mut plain = std::mem::take(&mut scratch.plain);
                plain.clear();
                let in_chunk = more.is_some();
                let needed = |known: &[u8]| inner.most_bytes(count, in_chunk, known);
                compression.decompress(bytes, &needed, &mut plain)?;
                inner.decode(&plain, more, count, ranges, out, scratch)?;
                scratch.plain = plain;
                Ok(())
            }
            (Self::Flat { bits }, out) => decode_flat(*bits, bytes, count, ranges, 1, out),
            (Self::Variable { large } | Self::Fsst { large, .. }, Values::Variable(out)) => {
                let parse = if more.is_some() { Stored::in_chunk } else { Stored::in_block };
                let stored = parse(bytes, if *large { 8 } else { 4 }, count)?;
                let table = if let Self::Fsst { table, .. } = self { Some(&**table) } else { None };
                let decode = if *large { Stored::decode::<u64> } else { Stored::decode::<u32> };
                decode(&stored, table, ranges, out, &mut scratch.starts)
            }
            (Self::Inline { width }, Values::Fixed(out)) if *width == out.width => {
                with_word!(width, T => bitpack::decode_inline::<T>(bytes, count, ranges, out))
            }
            (Self::OutOfLine { width, bits }, Values::Fixed(out)) if *width == out.width => {
                // Values of no bits take no bytes, so nothing else bounds their count.
                ensure_intact!(
                    *bits > 0 || count <= 1 << 24,
                    "it claims {count} values of no bits"
                );
                with_word!(width, T => bitpack::decode_out_of_line::<T>(bytes, *bits, count, ranges, out))
            }
            (Self::Rle { width }, Values::Fixed(out)) if *width == out.width => {
                let (values, lengths) = match more {
                    Some(next) => (bytes, next()?),
                    None => rle::split_block(bytes)?,
                };
                with_word!(width, T => rle::decode::<T>(values, lengths, ranges, out))
            }
            (Self::Split { width }, Values::Fixed(out)) if *width == out.width => {
                with_word!(width, T => split::decode::<{ size_of::<T>() }>(bytes, count, ranges, out))
            }
            (Self::Vector { .. }, out) if more.is_some() => {
                self.decode_vectors(bytes, more, count, ranges, 1, out)
            }
            (Self::Vector { .. } | Self::Packed { .. }, out) => {
                let width = bytes.len().checked_div(count).unwrap_or(0);
                ensure_intact!(width > 0 || count == 0, "its values are too few");
                let mut slots = ranges.iter().cloned().flatten();
                slots.try_for_each(|slot| self.decode_value(&bytes[slot * width..][..width], out))
            }
            _ => Err(mismatch()),
        }
    }

    /// The most bytes that `count` values take in one buffer, headers and padding aside. `known`
    /// is the start of the buffer: the offsets of text tell more once they are all there.
    fn most_bytes(&self, count: usize, in_chunk: bool, known: &[u8]) -> usize {
        match self {
            Self::Absent => 0,
            Self::Flat { bits } => count.saturating_mul(*bits).div_ceil(8),
            Self::Inline { width }
            | Self::OutOfLine { width, .. }
            | Self::Rle { width }
            | Self::Split { width } => count.saturating_mul(width + 1),
            Self::Variable { large } | Self::Fsst { large, .. } => {
                let parse = if in_chunk { Stored::in_chunk } else { Stored::in_block };
                let width = if *large { 8 } else { 4 };
                let end = parse(known, width, count).map_or(0, |stored| stored.end(width));
                count.saturating_mul(width).saturating_add(end)
            }
            Self::Vector { size, items, .. } => {
                let count = count.saturating_mul(*size);
                items.most_bytes(count, in_chunk, &[]).saturating_add(count)
            }
            Self::Packed { members } => {
                count.saturating_mul(members.iter().fold(0, |all, one| one.saturating_add(all)))
            }
            Self::General { .. } | Self::VariablePacked { .. } => usize::MAX,
        }
    }

    /// Decodes a chain of vectors in chunk form. Each value has `scale` of this codec's.
    fn decode_vectors<'a, 'chunk: 'a>(
        &self,
        mut bytes: &'a [u8],
        mut more: MoreBuffers<'chunk, '_>,
        count: usize,
        ranges: &[Range<usize>],
        scale: usize,
        out: &mut Values,
    ) -> Result<()> {
        match (self, out) {
            (Self::Flat { bits }, out) => decode_flat(*bits, bytes, count, ranges, scale, out),
            (Self::Vector { size, has_validity, items }, Values::Vector(out))
                if *size == out.size =>
            {
                let scale = scale.saturating_mul(*size);
                if *has_validity {
                    let bitmap = take_bits(bytes, count.saturating_mul(scale), 1)?;
                    for range in ranges {
                        out.append_validity(bitmap, range.start * scale..range.end * scale);
                    }
                    bytes = more.as_mut().ok_or_else(mismatch)?()?;
                }
                items.decode_vectors(bytes, more, count, ranges, scale, &mut out.items)
            }
            _ => Err(mismatch()),
        }
    }
}

/// The start of `bytes` that holds `count` values of `bits` bits.
pub(super) fn take_bits(bytes: &[u8], count: usize, bits: usize) -> Result<&[u8]> {
    let size = count.checked_mul(bits).ok_or_else(|| Error::corrupt("its count is impossible"))?;
    Cursor::new(bytes, "a buffer of values").take(size.div_ceil(8))
}

/// Each of the `count` values, and each in `ranges`, is `scale` items of `bits` bits.
pub(super) fn decode_flat(
    bits: usize,
    bytes: &[u8],
    count: usize,
    ranges: &[Range<usize>],
    scale: usize,
    out: &mut Values,
) -> Result<()> {
    let bytes = take_bits(bytes, count.saturating_mul(scale), bits)?;
    for range in ranges {
        let items = range.start * scale..range.end * scale;
        match out {
            Values::Fixed(out) if bits == 8 * out.width => {
                out.append(&bytes[items.start * out.width..items.end * out.width])?;
            }
            Values::Bits(out) if bits == 1 => {
                grown(out.len(), items.len())?;
                out.append_packed_range(items, bytes);
            }
            Values::Bits(out) if bits == 8 => {
                bytes[items].iter().for_each(|&byte| out.append(byte != 0))
            }
            _ => return Err(mismatch()),
        }
    }
    Ok(())
}
