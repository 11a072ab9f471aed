//! What a change to a table's indexes did.

use pennon_format::FragmentId;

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
