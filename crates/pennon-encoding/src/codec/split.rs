//! Byte-stream split: the first byte of every value, then the second of every value, and so on.
//!
//! The loops have the one shape that the compiler turns into shuffles. Others are far slower.

use std::ops::Range;

use pennon_format::{Result, ensure_intact};

use crate::values::FixedValues;
use crate::vectorized;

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
        let values = out.grow(range.len())?.as_chunks_mut::<WIDTH>().0;
        vectorized!({
            let len = values.len();
            let streams: [&[u8]; WIDTH] =
                std::array::from_fn(|byte| &bytes[byte * count + range.start..][..len]);
            for index in 0..len {
                for byte in 0..WIDTH {
                    values[index][byte] = streams[byte][index];
                }
            }
        });
    }
    Ok(())
}

pub(super) fn encode<const WIDTH: usize>(values: &[u8], out: &mut Vec<u8>) {
    const BLOCK: usize = 128;
    let (start, values) = (out.len(), values.as_chunks::<WIDTH>().0);
    out.resize(start + size_of_val(values), 0);
    let mut streams = [[0; BLOCK]; WIDTH];
    for (block, first) in values.chunks(BLOCK).zip((start..).step_by(BLOCK)) {
        vectorized!({
            for index in 0..block.len().min(BLOCK) {
                for byte in 0..WIDTH {
                    streams[byte][index] = block[index][byte];
                }
            }
        });
        for (byte, stream) in streams.iter().enumerate() {
            out[first + byte * values.len()..][..block.len()]
                .copy_from_slice(&stream[..block.len()]);
        }
    }
}
