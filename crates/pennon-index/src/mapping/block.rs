//! The labels of one block of a row map, which agree with its counts.
//!
//! A row's offset in its destination is the count before the block plus its rank in the block. A
//! few ranks are counted on demand. Once that has cost as much as a sweep, one sweep ranks every
//! row for good.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{Array, UInt16Array};
use pennon_format::{Error, Result, ensure_intact};

use super::rank;

/// The rows within which a rank fits 16 bits. Only other writers make longer blocks.
const PIECE: usize = 1 << 16;
/// The ranks on demand that cost about as much as a sweep: each compares a quarter of the labels,
/// 16 at a time. The `translate` benchmarks lie on either side of it.
const RANKS_PER_SWEEP: usize = 64;

#[derive(Debug)]
pub(super) struct Block {
    /// A deleted row has the label `destinations`.
    labels: Box<[u16]>,
    destinations: usize,
    /// Each destination's count before each piece, and after the last.
    edges: Vec<u32>,
    /// Each row's rank in its piece.
    ranks: OnceLock<Box<[u16]>>,
    asked: AtomicUsize,
}

impl Block {
    /// Checks `stored` against the counts `before` and `after` it, of at most 65,535 destinations.
    /// If many ranks are `wanted`, the same sweep finds them.
    pub fn new(stored: &UInt16Array, before: &[u32], after: &[u32], wanted: usize) -> Result<Self> {
        let destinations = before.len();
        let mut labels: Box<[u16]> = stored.values()[..].into();
        if let Some(nulls) = stored.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| labels[row] = destinations as u16);
        }
        let beyond = || Error::corrupt(format_args!("a label is not below {destinations}"));
        if usize::from(labels.iter().fold(0, |most, &label| label.max(most))) > destinations {
            return Err(beyond());
        }

        let mut ranks = (wanted >= RANKS_PER_SWEEP).then(|| vec![0; labels.len()]);
        let (mut edges, mut deleted) = (before.to_vec(), 0);
        for (start, piece) in (0..).step_by(PIECE).zip(labels.chunks(PIECE)) {
            let tally = match &mut ranks {
                Some(ranks) => sweep(piece, destinations, &mut ranks[start..]),
                None => histogram(piece, destinations),
            };
            deleted += tally[destinations] as usize;
            let last = edges.len() - destinations;
            edges.extend_from_within(last..);
            let ends = edges[last + destinations..].iter_mut();
            ends.zip(tally).for_each(|(end, gained)| *end = end.wrapping_add(gained));
        }
        if deleted != stored.null_count() {
            return Err(beyond());
        }
        ensure_intact!(edges.ends_with(after), "the labels disagree with the counts");
        let ranks = ranks.map_or_else(OnceLock::new, |ranks| ranks.into_boxed_slice().into());
        Ok(Self { labels, destinations, edges, ranks, asked: AtomicUsize::new(0) })
    }

    /// A function from a row of the block to its label and its offset in that destination, for a
    /// caller that has `wanted` rows to ask about.
    #[inline]
    pub fn places(&self, wanted: usize) -> impl Fn(usize) -> Option<(usize, u32)> {
        let pays = || self.asked.fetch_add(wanted, Relaxed) + wanted >= RANKS_PER_SWEEP;
        let ranks = self.ranks.get().or_else(|| pays().then(|| self.all_ranks()));
        move |row| {
            let label = usize::from(self.labels[row]);
            let edge = row / PIECE * self.destinations + label;
            (label < self.destinations).then(|| match ranks {
                Some(ranks) => (label, self.edges[edge] + u32::from(ranks[row])),
                None => (label, self.count_from_nearer_edge(row, edge)),
            })
        }
    }

    #[allow(clippy::borrowed_box)]
    fn all_ranks(&self) -> &Box<[u16]> {
        self.ranks.get_or_init(|| {
            let mut ranks = vec![0; self.labels.len()];
            for (piece, ranks) in self.labels.chunks(PIECE).zip(ranks.chunks_mut(PIECE)) {
                sweep(piece, self.destinations, ranks);
            }
            ranks.into()
        })
    }

    fn count_from_nearer_edge(&self, row: usize, edge: usize) -> u32 {
        let piece = &self.labels[row - row % PIECE..];
        let (ahead, rest) = piece[..piece.len().min(PIECE)].split_at(row % PIECE);
        match ahead.len() <= rest.len() {
            true => self.edges[edge] + rank::count(ahead, rest[0]),
            false => self.edges[edge + self.destinations] - rank::count(rest, rest[0]),
        }
    }

    /// What it holds, or will once every row is ranked.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 4 * self.labels.len() + 4 * self.edges.capacity()
    }
}

/// How often each label up to `highest` occurs. Each row's rank goes into `ranks`.
fn sweep(labels: &[u16], highest: usize, ranks: &mut [u16]) -> Vec<u32> {
    let mut tally = vec![0; highest + 1];
    for (&label, rank) in labels.iter().zip(ranks) {
        let seen = &mut tally[usize::from(label)];
        *rank = *seen as u16;
        *seen += 1;
    }
    tally
}

/// How often each label up to `highest` occurs. Neighbours have counters of their own, so that
/// equal ones do not wait for each other.
fn histogram(labels: &[u16], highest: usize) -> Vec<u32> {
    let mut tally = vec![[0; 4]; highest + 1];
    let (groups, rest) = labels.as_chunks::<4>();
    for group in groups {
        (0..4).for_each(|lane| tally[usize::from(group[lane])][lane] += 1);
    }
    rest.iter().for_each(|&label| tally[usize::from(label)][0] += 1);
    tally.iter().map(|lanes| lanes.iter().sum()).collect()
}
