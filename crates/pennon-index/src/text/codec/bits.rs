//! Varints, and runs of 128 or 256 integers packed in 4 or 8 interleaved lanes.
//!
//! Value `i` of a run is in lane `i % LANES`. Every lane has 32 values and the same shifts, so the
//! loops over lanes compile to vector instructions.

use pennon_format::{Error, Result, ensure_intact};

#[inline]
pub(super) fn put_varint(value: impl Into<u64>, out: &mut Vec<u8>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The bits that the largest of `values` needs.
pub(super) fn width(values: &[u32]) -> u8 {
    (u32::BITS - values.iter().fold(0, |all, value| all | value).leading_zeros()) as u8
}

/// Appends a run whose values fit `width` bits.
pub(super) fn pack(values: &[u32], width: u8, out: &mut Vec<u8>) {
    match values.len() {
        128 => pack_lanes::<4>(values, width.into(), out),
        _ => pack_lanes::<8>(values, width.into(), out),
    }
}

/// Appends a run's width and then the run.
pub(super) fn put_run(values: &[u32], out: &mut Vec<u8>) {
    let width = width(values);
    out.push(width);
    pack(values, width, out);
}

fn pack_lanes<const LANES: usize>(values: &[u32], width: u32, out: &mut Vec<u8>) {
    debug_assert_eq!(values.len(), 32 * LANES);
    let (mut words, mut used) = ([0u32; LANES], 0);
    for row in values.as_chunks::<LANES>().0 {
        words = std::array::from_fn(|lane| words[lane] | row[lane] << used);
        used += width;
        if used >= 32 {
            out.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
            used -= 32;
            words = row.map(|value| value.unbounded_shr(width - used));
        }
    }
}

/// `bytes` has `width` words for each lane, and `width` is 1 to 32.
fn unpack_lanes<const LANES: usize>(bytes: &[u8], width: usize, out: &mut [u32]) {
    let words = bytes.as_chunks::<4>().0.as_chunks::<LANES>().0;
    let mask = u32::MAX >> (32 - width);
    for (index, row) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let (word, shift) = (index * width / 32, index * width % 32);
        let low = words[word].map(u32::from_le_bytes);
        // Where a value ends within its word, the mask removes all of the next.
        let high = words[(word + 1).min(width - 1)].map(u32::from_le_bytes);
        *row = std::array::from_fn(|i| (low[i] >> shift | high[i] << 1 << (31 - shift)) & mask);
    }
}

/// Turns gaps into the values that they lead to from `start`.
#[inline]
pub(super) fn accumulate(start: u32, values: &mut [u32]) {
    let mut sum = start;
    for value in values {
        sum = sum.wrapping_add(*value);
        *value = sum;
    }
}

/// Fills `out` with each value's distance from the one before it, and 0 for the first.
pub(super) fn gaps(values: &[u32], out: &mut [u32]) {
    out[0] = 0;
    for ((gap, value), before) in out[1..].iter_mut().zip(&values[1..]).zip(values) {
        *gap = value.wrapping_sub(*before);
    }
}

/// The part of an item that is still to be read.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(cut_short)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(cut_short)
    }

    #[inline]
    pub fn word(&mut self) -> Result<u32> {
        let (word, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(u32::from_le_bytes(*word))
    }

    pub fn words(&mut self, out: &mut [u32]) -> Result<()> {
        let words = self.take(4 * out.len())?.as_chunks().0;
        out.iter_mut().zip(words).for_each(|(value, word)| *value = u32::from_le_bytes(*word));
        Ok(())
    }

    /// A varint of at most five bytes.
    #[inline]
    pub fn wide_varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(too_large())
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u32> {
        u32::try_from(self.wide_varint()?).map_err(|_| too_large())
    }

    pub fn varints(&mut self, out: &mut [u32]) -> Result<()> {
        for value in out {
            *value = self.varint()?;
        }
        Ok(())
    }

    /// Fills `out`, of 128 or 256 values, from a run of `width` bits.
    pub fn unpack(&mut self, width: u8, out: &mut [u32]) -> Result<()> {
        ensure_intact!(width <= 32, "a posting list has integers of {width} bits");
        let width = usize::from(width);
        let bytes = self.take(out.len() / 8 * width)?;
        match (width, out.len()) {
            (0, _) => out.fill(0),
            (_, 128) => unpack_lanes::<4>(bytes, width, out),
            _ => unpack_lanes::<8>(bytes, width, out),
        }
        Ok(())
    }

    /// Reads what [`put_run`] writes.
    pub fn run(&mut self, out: &mut [u32]) -> Result<()> {
        let width = self.byte()?;
        self.unpack(width, out)
    }
}

#[cold]
fn cut_short() -> Error {
    Error::corrupt("an item of a posting list ends early")
}

#[cold]
pub(super) fn too_large() -> Error {
    Error::corrupt("a number in a posting list is out of range")
}
