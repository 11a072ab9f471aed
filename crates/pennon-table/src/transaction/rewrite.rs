//! The parts of a `Rewrite`: groups of fragments, how their rows moved, and remapped segments.

use pennon_format::{FragmentId, Result};
use roaring::RoaringBitmap;
use uuid::Uuid;

use crate::{Fragment, FragmentDigest, IndexEntry, Operation, RowMap, Transition};

/// Fragments, and those that take over their live rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RewriteGroup {
    /// The fragments as they were read.
    pub old_fragments: Vec<Fragment>,
    /// Their live rows, with overlays applied and lineage carried. Each has a reserved id, or 0 to
    /// take the next one.
    pub new_fragments: Vec<Fragment>,
    /// Where each row went. With this, rows that others delete meanwhile are deleted from the new
    /// fragments. Without, such a delete is a conflict.
    pub moves: Option<RowMoves>,
    /// Whether `moves` goes into the reuse history, so that indexes which store addresses go on
    /// covering the rows. A table with stable row ids can have no such history.
    pub recorded: bool,
    /// The old fragments as they were read, once they have taken in later deletes.
    pub(crate) before_folding: Option<Vec<FragmentDigest>>,
}

/// Where the rows of a [`RewriteGroup`] went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RowMoves {
    /// They fill the new fragments in order. These are the deleted offsets of each old one.
    InOrder(Vec<RoaringBitmap>),
    /// A row map gives the place among the new fragments of each.
    Partitioned(RowMap),
}

/// A segment that holds the rows of others under the addresses that a `Rewrite` gives them, which
/// takes reserved fragment ids.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remapped {
    /// The segments that it replaces, all of one index.
    pub old: Vec<Uuid>,
    /// The segment. Of the fragments that it names, the commit keeps those whose rows `old` alone
    /// still answer for.
    pub new: IndexEntry,
}

impl RewriteGroup {
    /// A group that replaces `old_fragments` by `new_fragments`.
    pub fn new(old_fragments: Vec<Fragment>, new_fragments: Vec<Fragment>) -> Self {
        Self { old_fragments, new_fragments, moves: None, recorded: false, before_folding: None }
    }

    /// The same, with its [`moves`](Self::moves), and whether they are [`recorded`](Self::recorded).
    #[must_use]
    pub fn with_moves(self, moves: RowMoves, recorded: bool) -> Self {
        Self { moves: Some(moves), recorded, ..self }
    }

    /// Its moves as a step of the history, if it has any. The new fragments need their ids.
    pub fn transition(&self) -> Result<Option<Transition>> {
        let (old, new) = self.digests();
        let transition = self.moves.as_ref().map(|moves| match moves {
            RowMoves::InOrder(deleted) => Transition::compaction(old, new, deleted),
            RowMoves::Partitioned(map) => Transition::partition(old, new, map.clone()),
        });
        transition.transpose()
    }

    /// The old and the new fragments as they were when the rows were copied.
    pub(crate) fn digests(&self) -> (Vec<FragmentDigest>, Vec<FragmentDigest>) {
        let old = || self.old_fragments.iter().map(FragmentDigest::of).collect();
        let whole = |new| FragmentDigest { deleted_rows: 0, ..FragmentDigest::of(new) };
        let new = self.new_fragments.iter().map(whole).collect();
        (self.before_folding.clone().unwrap_or_else(old), new)
    }

    pub(crate) fn old_ids(&self) -> RoaringBitmap {
        self.old_fragments.iter().map(|fragment| fragment.id().0).collect()
    }

    pub(crate) fn new_ids(&self) -> RoaringBitmap {
        self.new_fragments.iter().map(|fragment| fragment.id().0).collect()
    }

    pub(crate) fn row_map(&self) -> Option<&RowMap> {
        match &self.moves {
            Some(RowMoves::Partitioned(map)) => Some(map),
            _ => None,
        }
    }

    pub(crate) fn is_partition(&self) -> bool {
        self.row_map().is_some()
    }
}

/// Gives the new fragments without an id those after `highest`. Where ids run out they get the one
/// that no fragment may have.
pub(crate) fn number(groups: &mut [RewriteGroup], highest: Option<FragmentId>) {
    let mut last = highest.map_or(0, |id| id.0);
    let new = groups.iter_mut().flat_map(|group| &mut group.new_fragments);
    for fragment in new.filter(|fragment| fragment.id().0 == 0) {
        last = last.saturating_add(1);
        *fragment = fragment.with_id(FragmentId(last));
    }
}

impl Remapped {
    /// `new` in the place of the segments with the ids `old`.
    pub fn new(old: Vec<Uuid>, new: IndexEntry) -> Self {
        Self { old, new }
    }
}

impl Operation {
    /// An [`Operation::Rewrite`] that leaves the files of all indexes as they are.
    pub fn rewrite(groups: Vec<RewriteGroup>) -> Self {
        Self::rewrite_remapping(groups, Vec::new())
    }

    /// An [`Operation::Rewrite`] that replaces index segments too.
    pub fn rewrite_remapping(groups: Vec<RewriteGroup>, remapped: Vec<Remapped>) -> Self {
        Self::Rewrite { groups, remapped }
    }
}
