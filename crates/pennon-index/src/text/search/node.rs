//! Evaluates a query in one partition, a window of document numbers at a time.
//!
//! Every node bounds its scores in a window, lists the documents above a floor, and scores a given
//! document. Windows ascend, and so do the documents within one. A sum is block-max MaxScore: the
//! clauses whose bounds add up to no more than the floor are only asked about the others' documents.
//!
//! Scores are `f32` values added as `f64`, which is exact unless one is 2²⁹ times another. So the
//! order of the additions, which pruning changes, does not change a score.

use std::ops::Range;

use pennon_format::Result;

use super::term::{Term, Word};

/// The most documents in a window.
pub(super) const WINDOW: u32 = 4096;
/// The score of a document that does not match, and the bound of a window in which none does.
pub(super) const NONE: f64 = f64::NEG_INFINITY;

#[derive(Clone, Copy, Debug)]
pub(super) struct Hit {
    pub(super) doc: u32,
    pub(super) score: f64,
}

pub(super) enum Node<'a> {
    Term(Term<'a>),
    Sum(Sum<'a>),
    /// All the words in any order, the words, and the slop.
    Phrase(Box<Node<'a>>, Vec<Word<'a>>, u32),
    /// The positive query and the negative one.
    Demote(Box<[Node<'a>; 2]>, f32),
}

pub(super) struct Sum<'a> {
    /// The cheapest first.
    required: Vec<Node<'a>>,
    optional: Vec<Node<'a>>,
    excluded: Vec<Node<'a>>,
    /// The optional clauses that may match in the window, by rising bound.
    order: Vec<(f64, usize)>,
    /// For each of those, the sum of the bounds before it.
    below: Vec<f64>,
    dense: Vec<f64>,
}

impl<'a> Node<'a> {
    pub(super) fn sum(mut required: Vec<Self>, optional: Vec<Self>, excluded: Vec<Self>) -> Self {
        required.sort_by_key(Self::cost);
        let (order, below, dense) = Default::default();
        Self::Sum(Sum { required, optional, excluded, order, below, dense })
    }

    /// About how many documents it lists.
    fn cost(&self) -> u64 {
        match self {
            Self::Term(term) => term.cost(),
            Self::Sum(sum) => match sum.required.first() {
                Some(lead) => lead.cost(),
                None => sum.optional.iter().map(Self::cost).sum(),
            },
            Self::Phrase(words, ..) => words.cost(),
            Self::Demote(both, _) => both[0].cost(),
        }
    }

    fn may_be_negative(&self) -> bool {
        match self {
            Self::Term(_) | Self::Phrase(..) => false,
            Self::Sum(sum) => sum.required.iter().chain(&sum.optional).any(Self::may_be_negative),
            Self::Demote(..) => true,
        }
    }

    /// No score in `window` is higher.
    pub(super) fn bound(&mut self, window: &Range<u32>) -> f64 {
        match self {
            Self::Term(term) => term.bound(window),
            Self::Sum(Sum { required, optional, .. }) => {
                let optional = optional.iter_mut().map(|node| node.bound(window));
                let start = if required.is_empty() { NONE } else { 0.0 };
                let optional = optional.map(at_least_zero).fold(start, either);
                required.iter_mut().map(|node| node.bound(window)).fold(optional, both)
            }
            Self::Phrase(words, ..) => words.bound(window),
            Self::Demote(nodes, _) => both(nodes[0].bound(window), gain(&nodes[1])),
        }
    }

    /// Fills `out`, which must be empty, with the documents of `window` that score above `floor`.
    pub(super) fn list(
        &mut self,
        window: &Range<u32>,
        floor: f64,
        out: &mut Vec<Hit>,
    ) -> Result<()> {
        match self {
            Self::Term(term) => term.list(window, floor, out),
            Self::Sum(sum) => sum.list(window, floor, out),
            Self::Phrase(all, words, slop) => {
                all.list(window, floor, out)?;
                let mut starts = Vec::new();
                refine(out, floor, |hit| {
                    Ok(if in_order(words, *slop, hit.doc, &mut starts)? { hit.score } else { NONE })
                })
            }
            Self::Demote(nodes, factor) => {
                let [positive, negative] = &mut **nodes;
                positive.list(window, floor - gain(negative), out)?;
                refine(out, floor, |hit| Ok(demoted(hit.score, negative.score(hit.doc)?, *factor)))
            }
        }
    }

    fn score(&mut self, doc: u32) -> Result<f64> {
        Ok(match self {
            Self::Term(term) => term.score(doc)?,
            Self::Sum(sum) => sum.score(doc)?,
            Self::Phrase(all, words, slop) => match all.score(doc)? {
                score if score > NONE && in_order(words, *slop, doc, &mut Vec::new())? => score,
                _ => NONE,
            },
            Self::Demote(nodes, factor) => {
                demoted(nodes[0].score(doc)?, nodes[1].score(doc)?, *factor)
            }
        })
    }
}

impl Sum<'_> {
    fn list(&mut self, window: &Range<u32>, floor: f64, out: &mut Vec<Hit>) -> Result<()> {
        let bounds = self.optional.iter_mut().map(|node| at_least_zero(node.bound(window)));
        self.order.clear();
        self.order.extend(bounds.zip(0..).filter(|(bound, _)| *bound > NONE));
        self.order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        self.below.clear();
        self.below.push(0.0);
        for (at, (bound, _)) in self.order.iter().enumerate() {
            self.below.push(self.below[at] + bound);
        }

        let left = match self.required.is_empty() {
            true => self.list_essential(window, floor, out)?,
            false => self.list_required(window, floor, out)?,
        };
        for at in (0..left).rev() {
            let node = &mut self.optional[self.order[at].1];
            refine(out, floor - self.below[at], |hit| Ok(either(hit.score, node.score(hit.doc)?)))?;
        }
        for node in &mut self.excluded {
            refine(out, floor, |hit| {
                Ok(if node.score(hit.doc)? > NONE { NONE } else { hit.score })
            })?;
        }
        Ok(())
    }

    /// Lists what the required clauses share. Gives how many of `order` are still to be added.
    fn list_required(
        &mut self,
        window: &Range<u32>,
        floor: f64,
        out: &mut Vec<Hit>,
    ) -> Result<usize> {
        let left = self.order.len();
        // What the clauses after each can add.
        self.dense.clear();
        self.dense.push(self.below[left]);
        for node in self.required[1..].iter_mut().rev() {
            match node.bound(window) {
                NONE => return Ok(0),
                bound => self.dense.push(self.dense[self.dense.len() - 1] + bound),
            }
        }
        for (at, (node, after)) in self.required.iter_mut().zip(self.dense.iter().rev()).enumerate()
        {
            match at {
                0 => node.list(window, floor - after, out)?,
                _ => refine(out, floor - after, |hit| Ok(both(hit.score, node.score(hit.doc)?)))?,
            }
        }
        Ok(left)
    }

    /// Lists the documents of the clauses without which none gets above `floor`. Gives how many of
    /// `order` are still to be added.
    fn list_essential(
        &mut self,
        window: &Range<u32>,
        floor: f64,
        out: &mut Vec<Hit>,
    ) -> Result<usize> {
        let left = self.below[1..].partition_point(|sum| *sum <= floor);
        let floor = floor - self.below[left];
        match self.order[left..] {
            [] => {}
            [(_, only)] => self.optional[only].list(window, floor, out)?,
            ref several => {
                let mut seen = [0u64; WINDOW as usize / 64];
                self.dense.resize(WINDOW as usize, 0.0);
                for (_, node) in several {
                    self.optional[*node].list(window, NONE, out)?;
                    for hit in out.drain(..) {
                        let slot = (hit.doc - window.start) as usize;
                        seen[slot / 64] |= 1 << (slot % 64);
                        self.dense[slot] += hit.score;
                    }
                }
                for (word, mut bits) in (0..).zip(seen) {
                    while bits != 0 {
                        let slot = word * 64 + bits.trailing_zeros();
                        bits &= bits - 1;
                        let score = std::mem::take(&mut self.dense[slot as usize]);
                        if score > floor {
                            out.push(Hit { doc: window.start + slot, score });
                        }
                    }
                }
            }
        }
        Ok(left)
    }

    fn score(&mut self, doc: u32) -> Result<f64> {
        let mut sum = if self.required.is_empty() { NONE } else { 0.0 };
        for node in &mut self.required {
            sum = both(sum, node.score(doc)?);
            if sum == NONE {
                return Ok(NONE);
            }
        }
        for node in &mut self.optional {
            sum = either(sum, node.score(doc)?);
        }
        for node in &mut self.excluded {
            if sum > NONE && node.score(doc)? > NONE {
                return Ok(NONE);
            }
        }
        Ok(sum)
    }
}

/// Gives each hit a new score, and keeps those above `floor`.
fn refine(hits: &mut Vec<Hit>, floor: f64, mut new: impl FnMut(Hit) -> Result<f64>) -> Result<()> {
    let mut kept = 0;
    for at in 0..hits.len() {
        let score = new(hits[at])?;
        hits[kept] = Hit { doc: hits[at].doc, score };
        kept += usize::from(score > floor);
    }
    hits.truncate(kept);
    Ok(())
}

fn both(a: f64, b: f64) -> f64 {
    if a == NONE || b == NONE { NONE } else { a + b }
}

fn either(a: f64, b: f64) -> f64 {
    if a == NONE || b == NONE { a.max(b) } else { a + b }
}

/// The bound of a clause that a document need not match.
fn at_least_zero(bound: f64) -> f64 {
    if bound == NONE { NONE } else { bound.max(0.0) }
}

/// The most that taking away the score of `negative` can add.
fn gain(negative: &Node<'_>) -> f64 {
    if negative.may_be_negative() { f64::INFINITY } else { 0.0 }
}

fn demoted(positive: f64, negative: f64, factor: f32) -> f64 {
    if negative == NONE { positive } else { both(positive, (-factor * negative as f32).into()) }
}

/// Whether `doc` has the words in order, with at most `slop` more in each gap than the phrase has.
fn in_order(words: &mut [Word<'_>], slop: u32, doc: u32, starts: &mut Vec<i64>) -> Result<bool> {
    // Each occurrence puts the phrase's start somewhere. Those of the word before come first.
    starts.clear();
    for (at, word) in words.iter_mut().enumerate() {
        let (offset, earlier, mut next) = (i64::from(word.offset), starts.len(), 0);
        for start in word.positions(doc)?.iter().map(|position| i64::from(*position) - offset) {
            while next < earlier && starts[next] < start - i64::from(slop) {
                next += 1;
            }
            if at == 0 || next < earlier && starts[next] <= start {
                starts.push(start);
            }
        }
        starts.drain(..earlier);
        if starts.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}
