//! A change to a table's indexes.

mod check;
mod segments;

use bytes::Bytes;

pub use self::check::IndexCheck;
use crate::{IndexEntry, Operation};

/// The content of an [`Operation::CreateIndex`]. What it removes may depend on the version on
/// which it lands: see [`IndexCheck`].
#[derive(Clone, Debug)]
pub struct CreateIndex {
    pub(crate) intent: Intent,
    pub(crate) added: Vec<IndexEntry>,
    pub(crate) removed: Vec<IndexEntry>,
    /// The version for which the two lists are final.
    pub(crate) fits: Option<u64>,
    /// The file of a trimmed history, if it is still large.
    pub(crate) file: Option<(String, Bytes)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Add,
    Rebuild,
    Replace,
    Exchange,
    Trim,
}

impl CreateIndex {
    fn new(intent: Intent, added: Vec<IndexEntry>, removed: Vec<IndexEntry>) -> Self {
        Self { intent, added, removed, fits: None, file: None }
    }

    /// A drop does not, so that it works whatever state the history is in.
    pub(super) fn needs_history(&self) -> bool {
        self.intent == Intent::Trim || !self.added.is_empty()
    }

    /// The new segments.
    pub fn added(&self) -> &[IndexEntry] {
        &self.added
    }

    /// The segments that it is known to remove.
    pub fn removed(&self) -> &[IndexEntry] {
        &self.removed
    }
}

impl Operation {
    /// Adds segments to the indexes of their names, or creates those. An existing segment stays if
    /// the new ones cover none of its fragments, and goes if they cover all. Anything between is
    /// refused, as is another kind of index that does not cover the whole table.
    pub fn add_segments(segments: Vec<IndexEntry>) -> Self {
        Self::on_indexes(Intent::Add, segments, Vec::new())
    }

    /// Puts `segments` in the place of all that have their names, whatever their kind.
    pub fn rebuild_index(segments: Vec<IndexEntry>) -> Self {
        Self::on_indexes(Intent::Rebuild, segments, Vec::new())
    }

    /// Removes exactly `removed`, and adds segments that were made from the version that the
    /// transaction read: a merge, a remap or an optimization, or with none to add, a drop.
    pub fn replace_segments(removed: Vec<IndexEntry>, added: Vec<IndexEntry>) -> Self {
        Self::on_indexes(Intent::Replace, added, removed)
    }

    /// Removes exactly `removed`, and adds segments that may be older than the version that the
    /// transaction read. They lose the fragments in which their column has changed since theirs.
    pub fn exchange_segments(removed: Vec<IndexEntry>, added: Vec<IndexEntry>) -> Self {
        Self::on_indexes(Intent::Exchange, added, removed)
    }

    /// Removes from the reuse history what no index of the version on which it lands needs: see
    /// [`obsolete`](crate::FragReuseLedger::obsolete). It deletes no file.
    pub fn trim_history() -> Self {
        Self::on_indexes(Intent::Trim, Vec::new(), Vec::new())
    }

    fn on_indexes(intent: Intent, added: Vec<IndexEntry>, removed: Vec<IndexEntry>) -> Self {
        Self::CreateIndex(CreateIndex::new(intent, added, removed))
    }
}
