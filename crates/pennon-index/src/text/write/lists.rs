//! Encodes posting lists into the columns of a postings file.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, LargeBinaryArray, ListArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use pennon_format::{Error, Result};

use super::Columns;
use crate::text::codec::{
    BLOCKS_PER_GROUP, ImpactEncoder, Layout, MAX_BLOCK, Positions, Postings, encode_chunk,
    encode_document, length_code,
};
use crate::text::{B, K1, names};

/// The documents of a partition, as its stored scores see them.
#[derive(Clone, Copy)]
pub(super) struct Corpus<'a> {
    pub lengths: &'a [u32],
    pub total_tokens: u64,
}

/// Byte strings, end to end.
#[derive(Default)]
struct Items {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Items {
    fn end_item(&mut self) {
        self.ends.push(self.bytes.len());
    }

    fn finish(self) -> ArrayRef {
        let offsets = [0].into_iter().chain(self.ends.into_iter().map(|end| end as i64));
        let offsets = OffsetBuffer::new(offsets.collect());
        Arc::new(LargeBinaryArray::new(offsets, self.bytes.into(), None))
    }
}

fn list_of(items: ArrayRef, ends: &[usize]) -> Result<ArrayRef> {
    if i32::try_from(items.len()).is_err() {
        return Err(Error::overflow("a token has too many positions; lower the memory budget"));
    }
    let offsets = [0].into_iter().chain(ends.iter().map(|&end| end as i32));
    let field = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::new(field.into(), OffsetBuffer::new(offsets.collect()), items, None)))
}

/// Rows of a postings file. Each `_ends` has, for each list, the number of items up to its end.
#[derive(Default)]
pub(super) struct ListEncoder {
    blocks: Items,
    block_ends: Vec<usize>,
    max_scores: Vec<f32>,
    lengths: Vec<u32>,
    impacts: Items,
    impact_ends: Vec<usize>,
    /// A stream for each token, or the items of each document.
    positions: Items,
    /// For a stream, where each block's chunk starts.
    chunk_starts: Vec<u32>,
    document_ends: Vec<usize>,
    posting_ends: Vec<usize>,

    block_impact: ImpactEncoder,
    group_impact: ImpactEncoder,
    groups: Items,
}

impl ListEncoder {
    /// Adds a list that is not empty. It uses up the list's positions.
    pub fn push(&mut self, layout: Layout, corpus: Corpus, list: &mut Postings) -> Result<()> {
        let (documents, holders) = (corpus.lengths.len() as f32, list.docs.len() as f32);
        let weight = (1.0 + (documents - holders + 0.5) / (holders + 0.5)).ln() * (K1 + 1.0);
        let per_token = K1 * B * documents / corpus.total_tokens as f32;

        let (mut max_score, count) = (0f32, layout.blocks(list.docs.len()));
        let mut lengths = [0; MAX_BLOCK];
        let blocks = list.docs.chunks(layout.block).zip(list.frequencies.chunks(layout.block));
        for (number, (docs, frequencies)) in (1..).zip(blocks) {
            for (length, &doc) in lengths.iter_mut().zip(docs) {
                *length = layout.scored_length(corpus.lengths[doc as usize]);
            }
            let pairs = || frequencies.iter().copied().zip(lengths.iter().copied());
            // Positive floats order as their bits do, and a maximum of integers is vectorised.
            let best = pairs().fold(0, |best, (frequency, length)| {
                let (frequency, length) = (frequency as f32, length as f32);
                best.max((frequency / (frequency + K1 * (1.0 - B) + per_token * length)).to_bits())
            });
            let score = weight * f32::from_bits(best);
            max_score = max_score.max(score);
            layout.encode_block(score, docs, frequencies, &mut self.blocks.bytes);
            self.blocks.end_item();

            let last = docs[docs.len() - 1];
            self.block_impact.extend(pairs().map(|(f, length)| (f, length_code(length))));
            let frontier = self.block_impact.finish(last, &mut self.impacts.bytes);
            self.impacts.end_item();
            self.group_impact.extend(frontier.iter().copied());
            if number % BLOCKS_PER_GROUP == 0 || number == count {
                self.group_impact.finish(last, &mut self.groups.bytes);
                self.groups.end_item();
            }
        }
        let start = self.impacts.bytes.len();
        self.impacts.bytes.append(&mut self.groups.bytes);
        self.impacts.ends.extend(self.groups.ends.drain(..).map(|end| start + end));

        self.block_ends.push(self.blocks.ends.len());
        self.impact_ends.push(self.impacts.ends.len());
        self.max_scores.push(max_score);
        self.lengths.push(list.docs.len() as u32);
        self.push_positions(layout, list)
    }

    fn push_positions(&mut self, layout: Layout, list: &mut Postings) -> Result<()> {
        let Items { bytes, ends } = &mut self.positions;
        let mut rest = list.positions.as_mut_slice();
        let mut next = |count: usize| {
            rest.split_off_mut(..count).ok_or_else(|| Error::corrupt("positions are missing"))
        };
        match layout.positions {
            None => {}
            Some(Positions::PerDocument) => {
                for &frequency in &list.frequencies {
                    encode_document(next(frequency as usize)?, bytes, |end| ends.push(end));
                    self.document_ends.push(ends.len());
                }
                self.posting_ends.push(self.document_ends.len());
            }
            Some(Positions::Shared { packed }) => {
                let start = bytes.len();
                for frequencies in list.frequencies.chunks(layout.block) {
                    self.chunk_starts.push(u32::try_from(bytes.len() - start).map_err(|_| {
                        Error::overflow("a token's positions pass 4 GiB; lower the memory budget")
                    })?);
                    let count = frequencies.iter().map(|&frequency| frequency as usize).sum();
                    encode_chunk(frequencies, next(count)?, packed, bytes);
                }
                ends.push(bytes.len());
            }
        }
        Ok(())
    }

    pub fn finish(self, layout: Layout) -> Result<Columns> {
        let mut columns: Columns = vec![
            (names::POSTING, list_of(self.blocks.finish(), &self.block_ends)?),
            (names::MAX_SCORE, Arc::new(Float32Array::from(self.max_scores))),
            (names::LENGTH, Arc::new(UInt32Array::from(self.lengths))),
            (names::IMPACTS, list_of(self.impacts.finish(), &self.impact_ends)?),
        ];
        match layout.positions {
            None => {}
            Some(Positions::PerDocument) => {
                let documents = list_of(self.positions.finish(), &self.document_ends)?;
                columns.push((names::POSITION, list_of(documents, &self.posting_ends)?));
            }
            Some(Positions::Shared { .. }) => {
                let starts = Arc::new(UInt32Array::from(self.chunk_starts));
                columns.push((names::POSITION_STREAM, self.positions.finish()));
                columns.push((names::POSITION_OFFSETS, list_of(starts, &self.block_ends)?));
            }
        }
        Ok(columns)
    }
}
