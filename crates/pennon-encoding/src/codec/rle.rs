//! Run-length encoding: the value of each run, and its length from 1 to 255.

use std::ops::Range;

use pennon_format::{Error, Result, ensure_intact};

use super::bitpack::{Word, load};
use crate::values::FixedValues;
use crate::{Cursor, vectorized};

const MAX_RUN: usize = 255;

/// The run values and the run lengths of a block.
pub(crate) fn split_block(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    let mut cursor = Cursor::new(bytes, "a block of runs");
    let size = cursor.size(8)?;
    Ok((cursor.take(size)?, cursor.rest()))
}

pub(crate) fn total(lengths: &[u8]) -> usize {
    lengths.iter().map(|&length| usize::from(length)).sum()
}

pub(super) fn decode<T: Word>(
    values: &[u8],
    lengths: &[u8],
    ranges: &[Range<usize>],
    out: &mut FixedValues,
) -> Result<()> {
    const STRIDE: usize = 32;
    let too_few = || Error::corrupt("its runs are too few");
    ensure_intact!(
        values.len() == lengths.len() * size_of::<T>(),
        "its runs lack values or lengths"
    );
    if ranges.last().is_some_and(|last| last.end > lengths.len() * MAX_RUN) {
        return Err(too_few());
    }
    // The runs before `next` cover the values before `covered`.
    let (mut next, mut covered) = (0, 0);
    for range in ranges {
        while let Some(stride) = lengths[next..].first_chunk::<STRIDE>()
            && covered + total(stride) <= range.start
        {
            (next, covered) = (next + STRIDE, covered + total(stride));
        }
        let (out, mut at) = (out.grow_as::<T>(range.len())?, range.start);
        while at < range.end {
            while covered <= at {
                covered += usize::from(*lengths.get(next).ok_or_else(too_few)?);
                next += 1;
            }
            let (value, end) = (load::<T>(values, next - 1), covered.min(range.end));
            let rest = &mut out[at - range.start..];
            // A short run is written at a fixed length; the runs after it overwrite the excess.
            match rest.first_chunk_mut::<8>() {
                Some(eight) if end - at <= 8 => *eight = [value; 8],
                _ => rest[..end - at].fill(value),
            }
            at = end;
        }
    }
    Ok(())
}

/// About the bytes that the runs of `values` take.
pub(crate) fn size<T: Word>(values: &[T]) -> usize {
    (runs(values) + values.len() / MAX_RUN) * (size_of::<T>() + 1)
}

pub(crate) fn runs<T: Word>(values: &[T]) -> usize {
    // Sums as narrow as the values fill vector registers best.
    const BLOCK: usize = 128;
    let mut runs = 1;
    let blocks = values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK));
    vectorized!(for (block, next) in blocks {
        let ends = block.iter().zip(next).map(|(a, b)| T::usize_as((a != b).into()));
        runs += ends.fold(T::zeroed(), |sum, end| sum + end).as_usize();
    });
    runs
}

/// Appends the run values to `out` and returns the run lengths.
pub(super) fn encode<T: Word>(values: &[T], out: &mut Vec<u8>) -> Vec<u8> {
    let mut lengths = Vec::new();
    for run in values.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(MAX_RUN)) {
        out.extend_from_slice(bytemuck::bytes_of(&run[0]));
        lengths.push(run.len() as u8);
    }
    lengths
}
