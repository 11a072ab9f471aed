//! Removes old versions, and the files that only they name.
//!
//! The order is what makes it safe beside other writers and across a crash: raise the hint, remove
//! manifests durably, look again for whatever has come to need them, and only then remove files.

mod files;
mod keep;
mod row_maps;
mod run;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::BoxFuture;

use crate::{Dataset, Error, Result};

/// The age from which versions go if the caller sets no rule.
const DEFAULT_AGE: Duration = Duration::from_secs(14 * 24 * 3600);

/// Removes old versions when awaited. Made by [`Dataset::cleanup`].
///
/// A version goes if it meets every rule that is set; with none, if it is two weeks old. The
/// version that cleans up, newer ones, tagged ones and those that branches start from all stay.
#[derive(Clone, Debug)]
#[must_use = "nothing is removed until this is awaited"]
pub struct Cleanup {
    dataset: Dataset,
    older_than: Option<Duration>,
    retain_versions: Option<u64>,
    versions: Option<BTreeSet<u64>>,
    delete_unverified: bool,
    error_if_tagged: bool,
    dry_run: bool,
}

/// What a cleanup has removed, or in a dry run would remove.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CleanupStats {
    /// The size of all those files, manifests included.
    pub bytes_removed: u64,
    /// Versions.
    pub old_versions: u64,
    /// Data, overlay and lineage files.
    pub data_files_removed: u64,
    /// Transaction files.
    pub transaction_files_removed: u64,
    /// Files of indexes and of the reuse history, row maps included.
    pub index_files_removed: u64,
    /// Deletion files.
    pub deletion_files_removed: u64,
    /// Files that nothing needs, but that the store would not remove. They count nowhere else.
    pub failed_deletes: u64,
}

impl Dataset {
    /// Removes old versions, and the files that no remaining version needs.
    pub fn cleanup(&self) -> Cleanup {
        Cleanup {
            dataset: self.clone(),
            older_than: None,
            retain_versions: None,
            versions: None,
            delete_unverified: false,
            error_if_tagged: true,
            dry_run: false,
        }
    }
}

impl Cleanup {
    /// Removes only versions that were committed longer ago than this.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.older_than = Some(age);
        self
    }

    /// Keeps at least this many of the newest versions.
    pub fn retain_versions(mut self, count: u64) -> Self {
        self.retain_versions = Some(count);
        self
    }

    /// Removes only versions among these.
    pub fn versions(mut self, versions: impl IntoIterator<Item = u64>) -> Self {
        self.versions = Some(versions.into_iter().collect());
        self
    }

    /// Also removes files that no version names and that are less than 7 days old. They may be
    /// those of a write in progress, so **this is safe only while nobody else writes**.
    pub fn delete_unverified(mut self, delete: bool) -> Self {
        self.delete_unverified = delete;
        self
    }

    /// Whether to fail, as by default, and remove nothing if only a tag keeps a version.
    pub fn error_if_tagged_old_versions(mut self, error: bool) -> Self {
        self.error_if_tagged = error;
        self
    }

    /// Only counts what would be removed.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}

impl IntoFuture for Cleanup {
    type Output = Result<CleanupStats>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            match (self.older_than, self.retain_versions, &self.versions) {
                (_, Some(0), _) => {
                    return Err(Error::invalid("retain_versions must be at least 1"));
                }
                (None, None, None) => self.older_than = Some(DEFAULT_AGE),
                _ => {}
            }
            run::run(&self).await
        })
    }
}
