//! What a change to a table's indexes did.

use std::collections::HashSet;

use pennon_format::FragmentId;
use pennon_table::Manifest;

use super::IndexSegment;
use super::build::rows_of;
use crate::Dataset;

/// The outcome of building, committing, optimising or dropping indexes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IndexesChanged {
    /// The new version. After a dry run, or with nothing to do, the one that was read.
    pub dataset: Dataset,
    /// The indexes that changed, or in a dry run would. It is empty if there was nothing to do.
    pub indexes: Vec<IndexChange>,
    /// What the caller should know, such as that a fragment was named twice. Each is logged too.
    pub warnings: Vec<String>,
}

/// What changed about one index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexChange {
    /// Its name.
    pub name: String,
    /// The new segments.
    pub segments_added: u64,
    /// Those that were replaced, merged or dropped. Older versions keep their files.
    pub segments_removed: u64,
    /// The fragments that were read and indexed, ascending.
    pub fragments_indexed: Vec<FragmentId>,
    /// Their rows.
    pub rows_indexed: u64,
}

impl IndexesChanged {
    pub(super) fn nothing(dataset: &Dataset, warnings: Vec<String>) -> Self {
        Self { dataset: dataset.clone(), indexes: Vec::new(), warnings }
    }
}

impl IndexChange {
    pub(super) fn new(base: &Dataset, name: &str, mut indexed: Vec<FragmentId>) -> Self {
        indexed.sort_unstable();
        Self {
            name: name.into(),
            segments_added: 0,
            segments_removed: 0,
            rows_indexed: rows_of(base, &indexed),
            fragments_indexed: indexed,
        }
    }

    pub(super) fn adding(base: &Dataset, name: &str, segments: &[IndexSegment]) -> Self {
        let indexed = segments.iter().flat_map(IndexSegment::fragments).copied().collect();
        Self { segments_added: segments.len() as u64, ..Self::new(base, name, indexed) }
    }

    /// This follows a commit, so it cannot fail. Both lists have been read by then.
    pub(super) fn count_removed(&mut self, before: &Manifest, after: &Manifest) {
        let ids = |manifest: &Manifest| -> HashSet<_> {
            let entries = manifest.indices().into_iter().flatten();
            entries.filter(|entry| entry.name() == self.name).map(|entry| entry.id()).collect()
        };
        self.segments_removed = ids(before).difference(&ids(after)).count() as u64;
    }
}
