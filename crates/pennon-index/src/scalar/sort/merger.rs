//! Merges sorted streams a block at a time. It reads nothing: the caller brings what it asks for.
//!
//! No entry yet to come lies below the least of the blocks' last keys, so everything up to that key
//! can go out. That empties at least one block.

use super::memory::sort;
use crate::scalar::values::Entries;

pub(in crate::scalar) struct Merger {
    /// The streams that have not ended.
    heads: Vec<Head>,
    threads: usize,
    block_bytes: usize,
}

struct Head {
    stream: usize,
    /// A block and how much of it has gone out, which is never all.
    block: Option<(Entries, usize)>,
}

impl Merger {
    pub(in crate::scalar) fn new(streams: usize, threads: usize, block_bytes: usize) -> Self {
        let heads = (0..streams).map(|stream| Head { stream, block: None }).collect();
        Self { heads, threads, block_bytes }
    }

    /// The stream whose next block it needs, until all have ended.
    pub(in crate::scalar) fn wanted(&self) -> Option<usize> {
        self.heads.iter().find(|head| head.block.is_none()).map(|head| head.stream)
    }

    /// Takes the next block of the [`wanted`](Self::wanted) stream, or `None` at its end. Returns
    /// the blocks that can now go out.
    pub(in crate::scalar) fn supply(&mut self, block: Option<Entries>) -> Vec<Entries> {
        let at = self.heads.iter().position(|head| head.block.is_none()).expect("one is wanted");
        match block {
            None => drop(self.heads.remove(at)),
            Some(block) => self.heads[at].block = (!block.is_empty()).then_some((block, 0)),
        }
        let blocks: Option<Vec<_>> = self.heads.iter().map(|head| head.block.as_ref()).collect();
        let Some(blocks) = blocks else { return Vec::new() };
        let Some(bound) = blocks.iter().filter_map(|(block, _)| block.keys.last()).min() else {
            return Vec::new();
        };
        let ends: Vec<_> = blocks
            .iter()
            .map(|(block, _)| block.keys.partition_point(|key| key <= bound))
            .collect();

        let mut pieces = Vec::new();
        for (head, end) in self.heads.iter_mut().zip(ends) {
            let Some((block, start)) = head.block.take() else { continue };
            if (start, end) == (0, block.len()) {
                pieces.push(block);
                continue;
            }
            if start < end {
                pieces.push(block.slice(start..end));
            }
            head.block = (end < block.len()).then_some((block, end.max(start)));
        }
        if pieces.len() == 1 { pieces } else { sort(pieces, self.threads, self.block_bytes) }
    }
}
