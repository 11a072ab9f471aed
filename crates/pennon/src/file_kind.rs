//! The kinds of files that a table has.

use std::fmt;

/// What a file of a table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileKind {
    /// One version.
    Manifest,
    /// The number of a recent version.
    Hint,
    /// The record of a commit.
    Transaction,
    /// A name for a version.
    Tag,
    /// Values: a data file, an overlay or spilled lineage.
    Data,
    /// The deleted rows of a fragment.
    Deletions,
    /// A part of an index.
    Index,
    /// The record of rewrites that indexes follow.
    ReuseHistory,
    /// Where a recluster put the rows, for indexes to follow.
    RowMap,
    /// What a writer that crashed has left.
    Temporary,
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Manifest => "manifest",
            Self::Hint => "hint",
            Self::Transaction => "transaction",
            Self::Tag => "tag",
            Self::Data => "data",
            Self::Deletions => "deletions",
            Self::Index => "index",
            Self::ReuseHistory => "reuse history",
            Self::RowMap => "row map",
            Self::Temporary => "temporary",
        })
    }
}
