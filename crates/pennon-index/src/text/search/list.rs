//! One token's documents in one partition, stored or made for this query.
//!
//! The blocks' last documents ascend and lie inside the partition. A block is checked against them
//! when it is decoded, so every document that leaves this module can index the partition's arrays.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::Array;
use pennon_format::{Result, ensure_intact};

use super::bm25::Norm;
use crate::text::codec::{Layout, Postings, decode_impact, length_of};
use crate::text::read::{StoredList, StoredPositions};

/// The documents in a block of a list that is not stored.
const PLAIN_BLOCK: usize = 128;

#[derive(Default)]
pub(super) struct Block {
    pub(super) docs: Vec<u32>,
    pub(super) frequencies: Vec<u32>,
}

pub(super) struct List {
    body: Body,
    /// Each block's last document.
    lasts: Vec<u32>,
    /// Each block's least damping, under the statistics of the latest query.
    dampings: Mutex<Option<(Norm, Arc<[f32]>)>>,
}

#[expect(clippy::large_enum_variant, reason = "most lists are stored, and each is in an Arc")]
enum Body {
    Stored(Layout, StoredList),
    Plain(Block),
}

/// The positions that go with a [`List`].
pub(super) enum Places {
    Stored(Layout, StoredPositions),
    /// Those of each block.
    Plain(Vec<Vec<u32>>),
}

impl List {
    pub(super) fn stored(layout: Layout, stored: StoredList, documents: u32) -> Result<Self> {
        let mut docs = Vec::new();
        let last = |at: usize| match &stored.impacts {
            Some(impacts) => decode_impact(impacts.value(at), |_, _| {}),
            None => {
                docs.resize(layout.block_len(stored.length, at), 0);
                layout.decode_docs(stored.blocks.value(at), &mut docs)?;
                Ok(docs[docs.len() - 1])
            }
        };
        let lasts = (0..stored.blocks.len()).map(last).collect::<Result<Vec<_>>>()?;
        ensure_intact!(
            lasts.is_sorted_by(|a, b| a < b) && lasts.last() < Some(&documents),
            "a posting list's blocks are out of order or of range"
        );
        Ok(Self { body: Body::Stored(layout, stored), lasts, dampings: Mutex::default() })
    }

    pub(super) fn plain(postings: Postings) -> (Self, Places) {
        let Postings { docs, frequencies, positions } = postings;
        let mut positions = positions.into_iter();
        let places = frequencies.chunks(PLAIN_BLOCK).map(|block| {
            positions.by_ref().take(block.iter().map(|count| *count as usize).sum()).collect()
        });
        let places = Places::Plain(places.collect());
        let lasts = docs.chunks(PLAIN_BLOCK).map(|block| block[block.len() - 1]).collect();
        let body = Body::Plain(Block { docs, frequencies });
        (Self { body, lasts, dampings: Mutex::default() }, places)
    }

    /// The number of documents.
    pub(super) fn len(&self) -> u32 {
        match &self.body {
            Body::Stored(_, stored) => stored.length as u32,
            Body::Plain(all) => all.docs.len() as u32,
        }
    }

    pub(super) fn lasts(&self) -> &[u32] {
        &self.lasts
    }

    /// The memory that a stored list takes.
    pub(super) fn bytes(&self) -> usize {
        let Body::Stored(_, StoredList { blocks, impacts, .. }) = &self.body else { return 0 };
        let arrays = impacts.iter().chain([blocks]).map(Array::get_array_memory_size);
        size_of::<Self>() + 8 * self.lasts.len() + arrays.sum::<usize>()
    }

    pub(super) fn decode(&self, at: usize, block: &mut Block) -> Result<()> {
        let Block { docs, frequencies } = block;
        match &self.body {
            Body::Plain(all) => {
                let range = at * PLAIN_BLOCK..all.docs.len().min((at + 1) * PLAIN_BLOCK);
                all.docs[range.clone()].clone_into(docs);
                all.frequencies[range].clone_into(frequencies);
            }
            Body::Stored(layout, stored) => {
                let count = layout.block_len(stored.length, at);
                docs.resize(count, 0);
                frequencies.resize(count, 0);
                let rest = layout.decode_docs(stored.blocks.value(at), docs)?;
                layout.decode_frequencies(rest, frequencies)?;
                let ascend = docs.iter().zip(&docs[1..]).fold(true, |all, (a, b)| all & (a < b));
                let follows = at == 0 || self.lasts[at - 1] < docs[0];
                ensure_intact!(
                    ascend && follows && docs[count - 1] == self.lasts[at],
                    "a posting list's documents are out of order"
                );
            }
        }
        Ok(())
    }

    /// For each block, no more than the least damping of its documents.
    pub(super) fn dampings(&self, norm: Norm, lengths: &[f32]) -> Result<Arc<[f32]>> {
        let kept = || self.dampings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, dampings)) = kept().as_ref().filter(|(known, _)| *known == norm) {
            return Ok(dampings.clone());
        }
        let mut block = Block::default();
        let least = |at: usize| {
            let mut least = f32::INFINITY;
            let mut pair =
                |count: u32, length| least = least.min(norm.damping(count as f32, length));
            if let Body::Stored(_, StoredList { impacts: Some(impacts), .. }) = &self.body {
                decode_impact(impacts.value(at), |count, code| {
                    pair(count, length_of(code) as f32)
                })?;
            } else {
                self.decode(at, &mut block)?;
                let pairs = block.frequencies.iter().zip(&block.docs);
                pairs.for_each(|(count, doc)| pair(*count, lengths[*doc as usize]));
            }
            Ok(least)
        };
        let dampings: Arc<[f32]> = (0..self.lasts.len()).map(least).collect::<Result<_>>()?;
        *kept() = Some((norm, dampings.clone()));
        Ok(dampings)
    }
}

impl Places {
    /// Replaces `out` with as many positions as the block's `frequencies` add up to.
    pub(super) fn decode(&self, at: usize, frequencies: &[u32], out: &mut Vec<u32>) -> Result<()> {
        out.clear();
        match self {
            Self::Stored(layout, stored) => stored.decode(*layout, at, frequencies, out)?,
            Self::Plain(blocks) => out.extend(&blocks[at]),
        }
        Ok(())
    }
}
