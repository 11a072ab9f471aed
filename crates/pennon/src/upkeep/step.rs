//! What upkeep did or would do, as data and in words.

use std::fmt;

use roaring::RoaringBitmap;

use super::indexes::fragments;
use crate::Dataset;
use crate::index::counted;

/// The outcome of upkeep. It displays as its steps, one to a line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Maintained {
    /// The last version that it made. After a dry run, or with nothing to do, the one that it read.
    pub dataset: Dataset,
    /// What it did, or in a dry run would do, in order. It is empty if there was nothing to do.
    pub steps: Vec<UpkeepStep>,
    /// What it left alone, and why.
    pub warnings: Vec<String>,
}

/// One piece of upkeep.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpkeepStep {
    /// What sort it is.
    pub kind: UpkeepKind,
    /// The index that it is for, if it is for one.
    pub index: Option<String>,
    /// The live rows that it indexes, remaps or copies.
    pub rows: u64,
    /// A sentence for a person, which says what and why. Its wording may change.
    pub description: String,
}

/// The sorts of upkeep. Each displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UpkeepKind {
    /// An index gets the fragments that it lacks.
    Backfill,
    /// Small segments become one.
    Merge,
    /// Fragments that are small, or have many deleted rows or overlays, are rewritten.
    Compact,
    /// Segments are written again with the present addresses of their rows.
    Remap,
    /// Segments that cannot be remapped or merged are built again from the table.
    Rebuild,
    /// Segments that answer for no fragment are dropped.
    Prune,
    /// Rewrites that no index needs leave the reuse history.
    Trim,
}

impl UpkeepStep {
    pub(super) fn new(kind: UpkeepKind, index: Option<&str>, rows: u64, words: String) -> Self {
        Self { kind, index: index.map(Into::into), rows, description: words }
    }

    pub(super) fn compact(sources: &RoaringBitmap, rows: u64, made: u64) -> Self {
        let (which, size) = (fragments(sources).unwrap_or_default(), counted(rows, "row"));
        let words = format!("Compact {which} ({size}) into {}.", counted(made, "fragment"));
        Self::new(UpkeepKind::Compact, None, rows, words)
    }

    pub(super) fn prune(index: &str, segments: usize) -> Self {
        let segments = counted(segments as u64, "segment");
        let words = format!("Drop {segments} of the index {index:?} with no fragment left.");
        Self::new(UpkeepKind::Prune, Some(index), 0, words)
    }

    pub(super) fn trim(rewrites: usize) -> Self {
        let rewrites = counted(rewrites as u64, "rewrite");
        let words = format!("Forget {rewrites} that no index needs any more.");
        Self::new(UpkeepKind::Trim, None, 0, words)
    }
}

impl fmt::Display for UpkeepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Backfill => "backfill",
            Self::Merge => "merge",
            Self::Compact => "compact",
            Self::Remap => "remap",
            Self::Rebuild => "rebuild",
            Self::Prune => "prune",
            Self::Trim => "trim",
        })
    }
}

impl fmt::Display for Maintained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Vec::from_iter(self.steps.iter().map(|step| &*step.description))[..] {
            [] => f.write_str("There is nothing to do."),
            ref lines => f.write_str(&lines.join("\n")),
        }
    }
}
