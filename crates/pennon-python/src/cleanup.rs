//! Cleaning up, listing and removing a table's files.

use std::time::Duration;

use pennon::{Cleanup, CleanupStats, Dataset, FileKind};
use pyo3::prelude::*;

use crate::fields::fields;
use crate::runtime::run;
use crate::table::{Table, microseconds, store};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module, all_files, cleanup, destroy, plan_cleanup, tracked_files);
    Ok(())
}

fields! {
    getattr,
    /// A band is an interval and an age.
    struct Rules {
        older_than: Option<Duration>,
        retain_versions: Option<u64>,
        versions: Option<Vec<u64>>,
        before_version: Option<u64>,
        bands: Vec<(Duration, Duration)>,
        history_only: bool,
        delete_unverified: bool,
        error_if_tagged: bool,
        delete_rate_limit: Option<u64>,
    }
}

impl Rules {
    fn on(self, table: &Table) -> Cleanup {
        let mut cleanup = (table.dataset.cleanup().history_only(self.history_only))
            .delete_unverified(self.delete_unverified)
            .error_if_tagged_old_versions(self.error_if_tagged);
        cleanup = self.older_than.into_iter().fold(cleanup, Cleanup::older_than);
        cleanup = self.retain_versions.into_iter().fold(cleanup, Cleanup::retain_versions);
        cleanup = self.versions.into_iter().fold(cleanup, Cleanup::versions);
        cleanup = self.before_version.into_iter().fold(cleanup, Cleanup::before_version);
        cleanup = self.delete_rate_limit.into_iter().fold(cleanup, Cleanup::delete_rate_limit);
        self.bands.into_iter().fold(cleanup, |all, (interval, age)| all.keep_one_per(interval, age))
    }
}

/// In the order of `pennon.CleanupStats`.
fn counts(stats: &CleanupStats) -> [u64; 8] {
    [
        stats.bytes_removed,
        stats.old_versions,
        stats.data_files_removed,
        stats.transaction_files_removed,
        stats.index_files_removed,
        stats.deletion_files_removed,
        stats.failed_deletes,
        stats.files_deferred,
    ]
}

/// pylance's word for it.
fn name(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Manifest => "manifest",
        FileKind::Data => "data",
        FileKind::Deletions => "deletion",
        FileKind::Transaction => "transaction",
        FileKind::Index | FileKind::RowMap => "index",
        _ => "temporary",
    }
}

#[pyfunction]
fn cleanup(py: Python<'_>, table: &Table, rules: Rules, dry_run: bool) -> PyResult<[u64; 8]> {
    Ok(counts(&run(py, rules.on(table).dry_run(dry_run))?))
}

/// The counts, the versions, those kept for tags, and files as `CleanupCandidateFile` has them.
type Plan = ([u64; 8], Vec<u64>, Vec<u64>, Vec<(String, &'static str, bool, u64)>);

#[pyfunction]
fn plan_cleanup(py: Python<'_>, table: &Table, rules: Rules, max_files: usize) -> PyResult<Plan> {
    let plan = run(py, rules.on(table).plan())?;
    let files = plan.files.into_iter().take(max_files);
    let files = files.map(|file| (file.path, name(file.kind), file.unverified, file.size));
    Ok((counts(&plan.stats), plan.versions, plan.tagged_versions, files.collect()))
}

/// Each file's base path, path and kind.
#[pyfunction]
fn tracked_files(
    py: Python<'_>,
    table: &Table,
) -> PyResult<Vec<(Option<String>, String, &'static str)>> {
    let files = run(py, table.dataset.tracked_files())?.into_iter();
    Ok(files.map(|file| (file.base, file.path, name(file.kind))).collect())
}

/// Each file's path, size and time.
#[pyfunction]
fn all_files(py: Python<'_>, table: &Table) -> PyResult<Vec<(String, u64, u64)>> {
    let files = run(py, async { Ok(table.dataset.store().walk("").await?) })?.into_iter();
    Ok(files.map(|file| (file.path, file.size, microseconds(file.modified))).collect())
}

#[pyfunction]
fn destroy(location: &Bound<'_, PyAny>) -> PyResult<()> {
    run(location.py(), Dataset::destroy(store(location)?))
}
