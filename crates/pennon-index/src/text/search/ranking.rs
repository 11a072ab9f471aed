//! Finds the best documents of all partitions, with one threshold for them all.
//!
//! Ties go to the earlier partition, and then to the earlier document. So the order is total, and
//! a later document has to beat the threshold, not just reach it.

use std::cmp::Ordering;
use std::fmt;

use pennon_format::Result as Decoded;

use super::node::{Hit, NONE, Node, WINDOW};
use super::segment::Part;
use super::tree::{Tree, Weights};
use crate::{Folder, Result};

/// The documents of one token that are scored to find a first threshold. More would take longer
/// than the few windows that a higher threshold spares.
const SAMPLE: usize = 1024;

/// A query, and all that it needs of the documents. Made by [`Search::rank`](super::Search::rank).
pub struct Ranking {
    pub(super) tree: Tree,
    pub(super) weights: Weights,
    /// Each with the segment that it is from, if any.
    pub(super) parts: Vec<(Option<usize>, Part)>,
    /// Of each segment.
    pub(super) folders: Vec<Folder>,
}

/// A document that matches. Its row may have been deleted or changed since it was indexed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// Which of the segments holds it. `None` for an unindexed row.
    pub segment: Option<usize>,
    /// Its row's id, as that was given.
    pub id: u64,
    /// Its score.
    pub score: f32,
}

struct Entry {
    score: f32,
    part: u32,
    doc: u32,
}

fn best_first(a: &Entry, b: &Entry) -> Ordering {
    b.score.total_cmp(&a.score).then((a.part, a.doc).cmp(&(b.part, b.doc)))
}

impl Ranking {
    /// The best `count` documents, best first. They are the start of any longer list.
    pub fn top(&self, count: usize) -> Result<Vec<Candidate>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let (mut best, mut floor) = (Vec::new(), self.first_floor(count)?);
        for part in 0..self.parts.len() {
            self.walk(&self.tree, part, floor, |hits| {
                // Adding zero turns -0 into 0, so that the two tie.
                let entry = |hit: &Hit| Entry {
                    score: hit.score as f32 + 0.0,
                    part: part as u32,
                    doc: hit.doc,
                };
                best.extend(hits.iter().map(entry));
                if !hits.is_empty() && best.len() >= count.saturating_add(count / 8) {
                    floor = best.select_nth_unstable_by(count - 1, best_first).1.score.into();
                    best.truncate(count);
                }
                Some(floor)
            })?;
        }
        best.sort_unstable_by(best_first);
        let candidate = |&Entry { score, part, doc }: &Entry| {
            let (segment, part) = &self.parts[part as usize];
            Candidate { segment: *segment, id: part.docs.ids[doc as usize], score }
        };
        Ok(best.iter().take(count).map(candidate).collect())
    }

    /// Gives `each` the hits above `floor`, window by window. It says the next floor, or stops.
    fn walk(
        &self,
        tree: &Tree,
        part: usize,
        floor: f64,
        each: impl FnMut(&[Hit]) -> Option<f64>,
    ) -> Result<()> {
        let (segment, part) = &self.parts[part];
        let walked = tree.node(part, &self.weights).and_then(|node| {
            node.map_or(Ok(()), |node| walk(node, part.docs.ids.len() as u32, floor, each))
        });
        Ok(walked.map_err(|fault| match segment {
            Some(segment) => fault.within(&self.folders[*segment]),
            None => fault,
        })?)
    }

    /// A score that `count` documents are known to beat.
    ///
    /// Where any of several tokens will do, a document scores at least what one token gives it.
    /// Without this, common tokens would be scored in full until enough of a rare one were met.
    fn first_floor(&self, count: usize) -> Result<f64> {
        let tokens = self.tree.alternatives().filter(|all| all.len() > 1 && count <= SAMPLE);
        let mut rarest = (0.0, None);
        for tree in tokens.unwrap_or_default() {
            let Tree::Token(token, factor) = tree else { return Ok(NONE) };
            let lists = self.parts.iter().filter_map(|(_, part)| part.lists[*token].as_ref());
            let weight = self.weights.weights[*token] * factor;
            if weight > rarest.0 && lists.map(|list| list.len() as usize).sum::<usize>() >= count {
                rarest = (weight, Some(tree));
            }
        }
        let (Some(tree), mut scores) = (rarest.1, Vec::new()) else { return Ok(NONE) };
        for part in 0..self.parts.len() {
            if scores.len() < SAMPLE {
                self.walk(tree, part, NONE, |hits| {
                    scores.extend(hits.iter().map(|hit| hit.score as f32));
                    (scores.len() < SAMPLE).then_some(NONE)
                })?;
            }
        }
        if scores.len() < count {
            return Ok(NONE);
        }
        Ok(scores.select_nth_unstable_by(count - 1, |a, b| b.total_cmp(a)).1.next_down().into())
    }
}

fn walk(
    mut node: Node<'_>,
    documents: u32,
    mut floor: f64,
    mut each: impl FnMut(&[Hit]) -> Option<f64>,
) -> Decoded<()> {
    let mut hits = Vec::new();
    for start in (0..documents).step_by(WINDOW as usize) {
        let window = start..documents.min(start.saturating_add(WINDOW));
        if node.bound(&window) > floor {
            hits.clear();
            node.list(&window, floor, &mut hits)?;
            let Some(next) = each(&hits) else { break };
            floor = next;
        }
    }
    Ok(())
}

impl fmt::Debug for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ranking").field("query", &self.tree).finish_non_exhaustive()
    }
}
