//! Bit-packing in the FastLanes order: groups of 1,024 values, cut to their low bits.
//!
//! A packed group is one row of 128 bytes for each bit that a value keeps. Unpacking shifts and
//! masks whole rows, which the compiler turns into vector code for whatever width it may assume.

use std::ops::{Add, BitAnd, BitOr, Not, Range, Shl, Shr};

use arrow_buffer::ArrowNativeType;
use bytemuck::Pod;
use fastlanes::BitPacking;
use pennon_format::{Result, ensure_intact};

use crate::values::FixedValues;
use crate::{Cursor, vectorized};

pub(crate) const GROUP: usize = 1024;
const ROW_BYTES: usize = 128;
const ORDER: [usize; 8] = [0, 4, 2, 6, 1, 5, 3, 7];
/// Up to this many values are picked out of a group one by one. More cost about as much as
/// unpacking all of it.
const MAX_PICKED: usize = 24;

/// An unsigned integer that can be bit-packed: `u8`, `u16`, `u32` or `u64`.
pub trait Word:
    Pod
    + ArrowNativeType
    + BitPacking
    + Ord
    + std::hash::Hash
    + Into<u64>
    + Add<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Not<Output = Self>
{
    #[doc(hidden)]
    const WORD_BITS: usize = 8 * size_of::<Self>();
}

impl Word for u8 {}
impl Word for u16 {}
impl Word for u32 {}
impl Word for u64 {}

/// Unpacks one group, with AVX2 where the processor has it. Each value has `packed.len() / 128`
/// bits, which must be no more than `T` has.
#[inline]
pub fn unpack<T: Word>(packed: &[u8], out: &mut [T; GROUP]) {
    vectorized!(unpack_rows(packed, out));
}

/// Like [`unpack`], with only the instructions that the build may assume.
pub fn unpack_portable<T: Word>(packed: &[u8], out: &mut [T; GROUP]) {
    unpack_rows(packed, out);
}

#[inline(always)]
fn unpack_rows<T: Word>(packed: &[u8], out: &mut [T; GROUP]) {
    let rows = packed.as_chunks::<ROW_BYTES>().0;
    let (bits, lanes) = (rows.len(), GROUP / T::WORD_BITS);
    if bits == 0 {
        return out.fill(T::zeroed());
    }
    let mask = !T::zeroed() >> (T::WORD_BITS - bits);
    for position in 0..T::WORD_BITS {
        let (row, shift) = (position * bits / T::WORD_BITS, position * bits % T::WORD_BITS);
        let out = &mut out[128 * (position % 8) + 16 * ORDER[position / 8]..][..lanes];
        let low = &rows[row];
        if shift + bits <= T::WORD_BITS {
            for (lane, out) in out.iter_mut().enumerate() {
                *out = (load::<T>(low, lane) >> shift) & mask;
            }
        } else {
            let (high, back) = (&rows[row + 1], (T::WORD_BITS - shift) % T::WORD_BITS);
            for (lane, out) in out.iter_mut().enumerate() {
                *out = (load::<T>(low, lane) >> shift | load::<T>(high, lane) << back) & mask;
            }
        }
    }
}

/// The `index`th `T` of bytes that need not be aligned.
#[inline(always)]
pub(crate) fn load<T: Pod>(bytes: &[u8], index: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[index * size_of::<T>()..][..size_of::<T>()])
}

/// One value of a group.
#[inline]
fn pick<T: Word>(packed: &[u8], index: usize) -> T {
    let (bits, lanes) = (packed.len() / ROW_BYTES, GROUP / T::WORD_BITS);
    if bits == 0 {
        return T::zeroed();
    }
    let lane = index % lanes;
    let position = 8 * ORDER[(index % 128 - lane) / 16] + index / 128;
    let (row, shift) = (position * bits / T::WORD_BITS, position * bits % T::WORD_BITS);
    let mut value = load::<T>(packed, row * lanes + lane) >> shift;
    if shift + bits > T::WORD_BITS {
        value = value | load::<T>(packed, (row + 1) * lanes + lane) << (T::WORD_BITS - shift);
    }
    value & (!T::zeroed() >> (T::WORD_BITS - bits))
}

/// Appends the `ranges` of one group.
fn decode_group<T: Word>(
    packed: &[u8],
    ranges: &[Range<usize>],
    out: &mut FixedValues,
) -> Result<()> {
    let count = ranges.iter().map(Range::len).sum();
    let mut out = out.grow_as::<T>(count)?;
    if let Ok(whole) = <&mut [T; GROUP]>::try_from(&mut *out) {
        unpack(packed, whole);
    } else if count <= MAX_PICKED {
        for (out, index) in out.iter_mut().zip(ranges.iter().cloned().flatten()) {
            *out = pick(packed, index);
        }
    } else {
        let mut all = [T::zeroed(); GROUP];
        unpack(packed, &mut all);
        for range in ranges {
            let part;
            (part, out) = out.split_at_mut(range.len());
            part.copy_from_slice(&all[range.clone()]);
        }
    }
    Ok(())
}

pub(super) fn decode_inline<T: Word>(
    bytes: &[u8],
    count: usize,
    ranges: &[Range<usize>],
    out: &mut FixedValues,
) -> Result<()> {
    let mut cursor = Cursor::new(bytes, "a bit-packed group");
    let bits = cursor.size(size_of::<T>())?;
    ensure_intact!(
        bits <= T::WORD_BITS && count <= GROUP,
        "a group has {count} values of {bits} bits"
    );
    decode_group::<T>(cursor.take(bits * ROW_BYTES)?, ranges, out)
}

pub(super) fn decode_out_of_line<T: Word>(
    bytes: &[u8],
    bits: usize,
    count: usize,
    ranges: &[Range<usize>],
    out: &mut FixedValues,
) -> Result<()> {
    let (size, whole) = (bits * ROW_BYTES, count / GROUP);
    let mut cursor = Cursor::new(bytes, "a bit-packed buffer");
    let groups = cursor.take(whole.saturating_mul(size))?;
    let plain_tail = cursor.rest().len() == count % GROUP * size_of::<T>();
    let tail = if plain_tail { cursor.rest() } else { cursor.take(size)? };
    for range in ranges {
        for group in range.start / GROUP..range.end.div_ceil(GROUP) {
            let first = group * GROUP;
            let part = range.start.max(first) - first..range.end.min(first + GROUP) - first;
            if group < whole {
                decode_group::<T>(&groups[group * size..][..size], &[part], out)?;
            } else if plain_tail {
                out.append(&tail[part.start * size_of::<T>()..part.end * size_of::<T>()])?;
            } else {
                decode_group::<T>(tail, &[part], out)?;
            }
        }
    }
    Ok(())
}

/// The bits that the largest of `values` has.
pub(crate) fn bits_needed<T: Word>(values: &[T]) -> usize {
    let all: u64 = vectorized!(values.iter().fold(T::zeroed(), |all, &value| all | value)).into();
    (u64::BITS - all.leading_zeros()) as usize
}

/// The bytes that [`encode_inline`] takes for all groups of `values`.
pub(crate) fn inline_size<T: Word>(values: &[T]) -> usize {
    values.chunks(GROUP).map(|group| 8 + bits_needed(group) * ROW_BYTES).sum()
}

/// The bytes that [`encode_out_of_line`] takes for `count` values of `width` bytes.
pub(crate) fn out_of_line_size(count: usize, width: usize, bits: usize) -> usize {
    count / GROUP * bits * ROW_BYTES + (count % GROUP * width).min(bits * ROW_BYTES)
}

fn pack<T: Word>(values: &[T], bits: usize, out: &mut Vec<u8>) {
    assert!(bits <= T::WORD_BITS && values.len() <= GROUP);
    let mut padded;
    let group = if values.len() == GROUP {
        values
    } else {
        padded = [T::zeroed(); GROUP];
        padded[..values.len()].copy_from_slice(values);
        &padded
    };
    let packed = &mut [T::zeroed(); GROUP][..bits * GROUP / T::WORD_BITS];
    // SAFETY: `group` has 1,024 values, `bits` was asserted to fit `T`, and `packed` has the
    // `1024 * bits / T` words that this width needs.
    unsafe { T::unchecked_pack(bits, group, packed) };
    out.extend_from_slice(bytemuck::cast_slice(packed));
}

pub(super) fn encode_inline<T: Word>(values: &[T], out: &mut Vec<u8>) {
    let bits = bits_needed(values);
    out.extend_from_slice(&bits.to_le_bytes()[..size_of::<T>()]);
    pack(values, bits, out);
}

pub(super) fn encode_out_of_line<T: Word>(values: &[T], bits: usize, out: &mut Vec<u8>) {
    for group in values.chunks(GROUP) {
        // A reader takes a tail of either size for plain values if it can.
        if group.len() < GROUP && size_of_val(group) <= bits * ROW_BYTES {
            out.extend_from_slice(bytemuck::cast_slice(group));
        } else {
            pack(group, bits, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_every_width<T: Word>() {
        let mut rng = fastrand::Rng::with_seed(T::WORD_BITS as u64);
        for bits in 0..=T::WORD_BITS {
            let random = |_| rng.u64(..).checked_shr(64 - bits as u32).unwrap_or(0);
            let values: [T; GROUP] = std::array::from_fn(random).map(|v| load(&v.to_le_bytes(), 0));
            // The leading byte leaves the group unaligned.
            let mut packed = vec![0];
            pack(&values, bits, &mut packed);
            let (mut fast, mut portable) = ([!T::zeroed(); GROUP], [!T::zeroed(); GROUP]);
            unpack(&packed[1..], &mut fast);
            unpack_portable(&packed[1..], &mut portable);
            let picked = std::array::from_fn(|index| pick(&packed[1..], index));
            assert!([fast, portable, picked] == [values; 3], "{bits} of {} bits", T::WORD_BITS);
        }
    }

    #[test]
    fn every_way_to_unpack_undoes_fastlanes() {
        check_every_width::<u8>();
        check_every_width::<u16>();
        check_every_width::<u32>();
        check_every_width::<u64>();
    }

    #[test]
    fn out_of_line_tails_are_told_apart_by_size() {
        for count in [0, 63, 64, 65, 1024, 1088, 2047] {
            let values: Vec<u16> = (0..count).map(|index| index as u16 % 3 % 2).collect();
            let (mut bytes, mut out) = (Vec::new(), FixedValues::new(2));
            encode_out_of_line(&values, 1, &mut bytes);
            assert_eq!(bytes.len(), out_of_line_size(count, 2, 1));
            let halves = [0..count / 2, count / 2..count];
            decode_out_of_line::<u16>(&bytes, 1, count, &halves, &mut out).unwrap();
            assert_eq!(out.typed::<u16>(), values);
        }
    }
}
