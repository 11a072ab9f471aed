//! Turns row ranges into what is wanted of each chunk.

use std::ops::Range;

use smallvec::SmallVec;

use super::MiniBlockChunkIndex;

/// A read of one row seldom has more than one, which then needs no allocation.
pub(crate) type Instructions = SmallVec<[ChunkInstruction; 1]>;

/// One unbroken run of a chunk's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChunkInstruction {
    pub(super) chunk: usize,
    /// Whether it begins with the end of a row from an earlier chunk. `skip` is then 0.
    pub(super) preamble: bool,
    /// Of the rows that start in the chunk, those to pass over and those to take after them.
    pub(super) skip: u64,
    pub(super) take: u64,
}

/// The instructions for ascending ranges, in the order of the entries.
pub(super) fn schedule(
    index: &MiniBlockChunkIndex,
    ranges: impl Iterator<Item = Range<u64>>,
) -> Instructions {
    let mut instructions = Instructions::with_capacity(ranges.size_hint().1.unwrap_or(0));
    for Range { start: mut row, end } in ranges.filter(|rows| !rows.is_empty()) {
        let (mut chunk, mut preamble) = (index.find_chunk(row), false);
        while row < end || preamble {
            let (skip, rows) = (row - index.first_row(chunk), index.rows_in_chunk(chunk));
            let take = (rows - skip).min(end - row);
            let wanted = take > 0 || preamble;
            if wanted {
                instructions.push(ChunkInstruction { chunk, preamble, skip, take });
            }
            preamble = wanted && skip + take == rows && index.has_trailer(chunk);
            (row, chunk) = (row + take, chunk + 1);
        }
    }
    instructions.dedup_by(|next, last| {
        let joins = next.chunk == last.chunk && next.skip == last.skip + last.take;
        last.take += if joins { next.take } else { 0 };
        joins
    });
    instructions
}
