//! Removes old versions, and the files that only they name.
//!
//! The order is what makes it safe beside other writers and across a crash: raise the hint, remove
//! manifests durably, look again for whatever has come to need them, and only then remove files.

mod auto;
mod destroy;
mod files;
mod keep;
mod pace;
mod row_maps;
mod run;
mod thin;
mod tracked;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::BoxFuture;

pub(crate) use self::auto::{after_commit, check_setting, settings as auto_settings};
use self::thin::Band;
pub use self::tracked::TrackedFile;
use crate::{Dataset, Error, FileKind, Result};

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
    before_version: Option<u64>,
    bands: Vec<Band>,
    history_only: bool,
    delete_rate_limit: Option<u64>,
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
    /// Files that would have been removed, but stay since another cleanup was running. They are
    /// left to that one, or to a later one once they are 7 days old, and count nowhere else.
    pub files_deferred: u64,
}

/// What a cleanup would remove. Made by [`Cleanup::plan`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CleanupPlan {
    /// The counts.
    pub stats: CleanupStats,
    /// The versions, ascending.
    pub versions: Vec<u64>,
    /// The versions that stay only for their tags, ascending.
    pub tagged_versions: Vec<u64>,
    /// The files, manifests included, in the order of their paths.
    pub files: Vec<RemovedFile>,
}

/// A file that nothing needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemovedFile {
    /// Its path from the table's root.
    pub path: String,
    /// What it holds.
    pub kind: FileKind,
    /// Its length in bytes.
    pub size: u64,
    /// Whether not even a removed version names it.
    pub unverified: bool,
}

impl CleanupPlan {
    fn add(&mut self, file: RemovedFile) {
        let stats = &mut self.stats;
        stats.bytes_removed += file.size;
        match file.kind {
            FileKind::Manifest => stats.old_versions += 1,
            FileKind::Data => stats.data_files_removed += 1,
            FileKind::Deletions => stats.deletion_files_removed += 1,
            FileKind::Transaction => stats.transaction_files_removed += 1,
            FileKind::Index | FileKind::ReuseHistory | FileKind::RowMap => {
                stats.index_files_removed += 1
            }
            FileKind::Hint | FileKind::Tag | FileKind::Temporary => {}
        }
        self.files.push(file);
    }
}

impl Dataset {
    /// Removes old versions, and the files that no remaining version needs.
    pub fn cleanup(&self) -> Cleanup {
        Cleanup {
            dataset: self.clone(),
            older_than: None,
            retain_versions: None,
            versions: None,
            before_version: None,
            bands: Vec::new(),
            history_only: false,
            delete_rate_limit: None,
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

    /// Removes only versions with lower numbers.
    pub fn before_version(mut self, version: u64) -> Self {
        self.before_version = Some(version);
        self
    }

    /// Thins out the versions that are over `age` older than this one: the newest in each
    /// `interval` since 1970 stays. Call it again for another interval from a greater age on. Then
    /// [`older_than`](Self::older_than) is the age from which not even those stay.
    pub fn keep_one_per(mut self, interval: Duration, age: Duration) -> Self {
        self.bands.push(Band { interval, older_than: age });
        self
    }

    /// Removes only the versions' manifests and transaction files. A later cleanup finds their
    /// other files named by no version, and removes them once they are 7 days old.
    pub fn history_only(mut self, history_only: bool) -> Self {
        self.history_only = history_only;
        self
    }

    /// Removes at most this many files in a second.
    pub fn delete_rate_limit(mut self, per_second: u64) -> Self {
        self.delete_rate_limit = Some(per_second);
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

    /// Names the versions and files that would be removed, and removes nothing.
    pub async fn plan(self) -> Result<CleanupPlan> {
        let mut plan = self.dry_run(true).run().await?;
        plan.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(plan)
    }

    async fn run(mut self) -> Result<CleanupPlan> {
        if self.retain_versions == Some(0) {
            return Err(Error::invalid("retain_versions must be at least 1"));
        } else if self.delete_rate_limit == Some(0) {
            return Err(Error::invalid("delete_rate_limit must be at least 1"));
        } else if self.bands.iter().any(|band| band.interval.is_zero()) {
            return Err(Error::invalid("the interval in which one version stays cannot be zero"));
        }
        let by_number = self.retain_versions.or(self.before_version).is_some();
        if !by_number && self.versions.is_none() && self.bands.is_empty() {
            self.older_than.get_or_insert(DEFAULT_AGE);
        }
        run::run(&self).await
    }
}

impl IntoFuture for Cleanup {
    type Output = Result<CleanupStats>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { Ok(self.run().await?.stats) })
    }
}
