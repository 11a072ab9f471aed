//! Scores the documents of one token, and finds its positions in them.
//!
//! Both only move forward: no document that is asked for lies before an earlier one's block.

use std::ops::Range;
use std::sync::Arc;

use pennon_format::Result;

use super::bm25::{Norm, score};
use super::list::{Block, List, Places};
use super::node::{Hit, NONE};

/// A place in a list, and the block that was decoded last.
struct Cursor<'a> {
    list: &'a List,
    at: usize,
    decoded: Option<usize>,
    block: Block,
}

impl<'a> Cursor<'a> {
    fn new(list: &'a List) -> Self {
        Self { list, at: 0, decoded: None, block: Block::default() }
    }

    /// Moves to the only block that may hold `doc`. False past the end.
    fn seek(&mut self, doc: u32) -> bool {
        let lasts = self.list.lasts();
        while lasts.get(self.at).is_some_and(|last| *last < doc) {
            self.at += 1;
        }
        self.at < lasts.len()
    }

    /// The blocks that may hold documents of `window`.
    fn blocks(&mut self, window: &Range<u32>) -> Range<usize> {
        self.seek(window.start);
        let rest = &self.list.lasts()[self.at..];
        let last = rest.iter().position(|last| *last >= window.end - 1);
        self.at..self.at + last.map_or(rest.len(), |last| last + 1)
    }

    fn decode(&mut self, block: usize) -> Result<&Block> {
        if self.decoded != Some(block) {
            self.list.decode(block, &mut self.block)?;
            self.decoded = Some(block);
        }
        Ok(&self.block)
    }

    /// The place of `doc` in `self.block`.
    fn find(&mut self, doc: u32) -> Result<Option<usize>> {
        if !self.seek(doc) {
            return Ok(None);
        }
        Ok(self.decode(self.at)?.docs.binary_search(&doc).ok())
    }
}

pub(super) struct Term<'a> {
    cursor: Cursor<'a>,
    weight: f32,
    norm: Norm,
    lengths: &'a [f32],
    /// The least in each block.
    dampings: Arc<[f32]>,
    scores: Vec<f32>,
}

impl<'a> Term<'a> {
    pub(super) fn new(list: &'a List, weight: f32, norm: Norm, lengths: &'a [f32]) -> Result<Self> {
        let dampings = list.dampings(norm, lengths)?;
        Ok(Self { cursor: Cursor::new(list), weight, norm, lengths, dampings, scores: Vec::new() })
    }

    pub(super) fn cost(&self) -> u64 {
        self.cursor.list.len().into()
    }

    pub(super) fn bound(&mut self, window: &Range<u32>) -> f64 {
        let dampings = self.dampings[self.cursor.blocks(window)].iter().copied();
        let least = dampings.reduce(|a, b| if b < a { b } else { a });
        least.map_or(NONE, |least| score(self.weight, least).into())
    }

    pub(super) fn list(
        &mut self,
        window: &Range<u32>,
        floor: f64,
        out: &mut Vec<Hit>,
    ) -> Result<()> {
        let (weight, norm) = (self.weight, self.norm);
        for at in self.cursor.blocks(window) {
            if f64::from(score(weight, self.dampings[at])) <= floor {
                continue;
            }
            let Block { docs, frequencies } = self.cursor.decode(at)?;
            let before = |end| match docs[..] {
                [first, ..] if first >= end => 0,
                [.., last] if last < end => docs.len(),
                _ => docs.partition_point(|doc| *doc < end),
            };
            let inside = before(window.start)..before(window.end);
            let (docs, frequencies) = (&docs[inside.clone()], &frequencies[inside]);

            // Apart from the gather and the choice, so that the divisions are vectorised.
            self.scores.clear();
            self.scores.extend(docs.iter().map(|doc| self.lengths[*doc as usize]));
            for (slot, frequency) in self.scores.iter_mut().zip(frequencies) {
                *slot = score(weight, norm.damping(*frequency as f32, *slot));
            }
            let hits = docs.iter().zip(&self.scores);
            let hits = hits.map(|(&doc, &score)| Hit { doc, score: score.into() });
            out.extend(hits.filter(|hit| hit.score > floor));
        }
        Ok(())
    }

    pub(super) fn score(&mut self, doc: u32) -> Result<f64> {
        Ok(self.cursor.find(doc)?.map_or(NONE, |at| {
            let frequency = self.cursor.block.frequencies[at] as f32;
            score(self.weight, self.norm.damping(frequency, self.lengths[doc as usize])).into()
        }))
    }
}

/// One token of a phrase.
pub(super) struct Word<'a> {
    cursor: Cursor<'a>,
    places: &'a Places,
    /// Its position in the phrase.
    pub(super) offset: u32,
    decoded: Option<usize>,
    positions: Vec<u32>,
    /// Where each document of the block ends in `positions`.
    ends: Vec<usize>,
}

impl<'a> Word<'a> {
    pub(super) fn new(list: &'a List, places: &'a Places, offset: u32) -> Self {
        let (positions, ends) = Default::default();
        Self { cursor: Cursor::new(list), places, offset, decoded: None, positions, ends }
    }

    pub(super) fn positions(&mut self, doc: u32) -> Result<&[u32]> {
        let Some(at) = self.cursor.find(doc)? else { return Ok(&[]) };
        if self.decoded != self.cursor.decoded {
            let frequencies = &self.cursor.block.frequencies;
            self.places.decode(self.cursor.at, frequencies, &mut self.positions)?;
            self.ends.clear();
            self.ends.extend(frequencies.iter().scan(0, |end, frequency| {
                *end += *frequency as usize;
                Some(*end)
            }));
            self.decoded = self.cursor.decoded;
        }
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        Ok(&self.positions[start..self.ends[at]])
    }
}
