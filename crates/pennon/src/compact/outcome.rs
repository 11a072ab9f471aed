//! What a task, and a whole compaction, hand back.

use pennon_table::{Fragment, RewriteGroup};

use super::remap::IndexWork;
use crate::Dataset;

/// What a compaction did, or in a dry run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactResult {
    /// The new version. After a dry run, or with nothing to do, the one that was read.
    pub dataset: Dataset,
    /// The fragments that were rewritten.
    pub fragments_removed: u64,
    /// Those that took their place. A dry run may leave the limit on bytes out of account.
    pub fragments_added: u64,
    /// The data, overlay and deletion files of the removed fragments. Older versions keep them.
    pub files_removed: u64,
    /// The new data files.
    pub files_added: u64,
    /// The indexes that got new segments, which hold the new addresses.
    pub indexes_remapped: Vec<String>,
    /// Whether the moves went into the reuse history.
    pub recorded: bool,
    /// A sentence for each index that no longer covers the rewritten rows.
    pub warnings: Vec<String>,
}

/// The files that a [`CompactionTask`](super::CompactionTask) wrote, for
/// [`Dataset::commit_compaction`].
#[derive(Clone, Debug)]
pub struct RewriteResult {
    pub(super) read_version: u64,
    pub(super) group: RewriteGroup,
    pub(super) defer_remap: bool,
}

impl RewriteResult {
    /// The version that the task read.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// The fragments that it read and those that it wrote.
    pub fn group(&self) -> &RewriteGroup {
        &self.group
    }

    /// The data, overlay and deletion files of the fragments that it read.
    pub fn files_removed(&self) -> u64 {
        self.group.old_fragments.iter().map(files).sum()
    }

    /// Overrules its plan. A commit defers the remap if all its results do.
    #[must_use]
    pub fn defer_index_remap(self, defer: bool) -> Self {
        Self { defer_remap: defer, ..self }
    }
}

impl CompactResult {
    pub(super) fn removing<'a>(
        dataset: &Dataset,
        old: impl IntoIterator<Item = &'a Fragment>,
    ) -> Self {
        let (fragments_removed, files_removed) =
            old.into_iter().fold((0, 0), |(count, all), each| (count + 1, all + files(each)));
        Self {
            dataset: dataset.clone(),
            fragments_removed,
            fragments_added: 0,
            files_removed,
            files_added: 0,
            indexes_remapped: Vec::new(),
            recorded: false,
            warnings: Vec::new(),
        }
    }

    pub(super) fn adding(self, fragments: u64, work: IndexWork) -> Self {
        Self {
            fragments_added: fragments,
            files_added: fragments,
            indexes_remapped: work.remapped(),
            recorded: work.recorded,
            warnings: work.warnings,
            ..self
        }
    }
}

fn files(fragment: &Fragment) -> u64 {
    (fragment.all_files().count() + fragment.deletion_file().iter().len()) as u64
}
