//! Byte-stream split: the first byte of every value, then the second of every value, and so on.

use std::ops::Range;

use pennon_format::{Result, ensure_intact};

use crate::values::FixedValues;

pub(super) fn decode<const WIDTH: usize>(
    bytes: &[u8],
    count: usize,
    ranges: &[Range<usize>],
    out: &mut FixedValues,
) -> Result<()> {
    ensure_intact!(
        bytes.len() == count.saturating_mul(WIDTH),
        "its byte streams have the wrong size"
    );
    for range in ranges {
        let streams: [&[u8]; WIDTH] =
            std::array::from_fn(|byte| &bytes[byte * count..][range.clone()]);
        let values = out.grow(range.len())?.as_chunks_mut::<WIDTH>().0;
        for (index, value) in values[..range.len()].iter_mut().enumerate() {
            *value = streams.map(|stream| stream[index]);
        }
    }
    Ok(())
}

pub(super) fn encode<const WIDTH: usize>(values: &[u8], out: &mut Vec<u8>) {
    for byte in 0..WIDTH {
        out.extend(values.as_chunks::<WIDTH>().0.iter().map(|value| value[byte]));
    }
}
