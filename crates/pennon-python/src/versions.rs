//! Tags, restore and cleanup.

use std::collections::BTreeMap;
use std::time::Duration;

use pyo3::prelude::*;

use crate::runtime::run;
use crate::table::{Table, microseconds};

/// A name, a branch, a version, when it was made and moved, the manifest's size, and metadata.
type Tag = (String, Option<String>, u64, Option<u64>, Option<u64>, u64, BTreeMap<String, String>);

fn export(tag: pennon::Tag) -> Tag {
    let [created, updated] = [tag.created_at, tag.updated_at].map(|time| time.map(microseconds));
    (tag.name, tag.branch, tag.version, created, updated, tag.manifest_size, tag.metadata)
}

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Tags(pennon::Tags);

#[pymethods]
impl Tags {
    #[new]
    fn new(table: &Table) -> Self {
        Self(table.dataset.tags())
    }

    fn list(&self, py: Python<'_>) -> PyResult<Vec<Tag>> {
        Ok(run(py, self.0.list())?.into_iter().map(export).collect())
    }

    fn get(&self, py: Python<'_>, name: &str) -> PyResult<Tag> {
        run(py, self.0.get(name)).map(export)
    }

    fn create(&self, py: Python<'_>, name: &str, version: u64) -> PyResult<()> {
        run(py, self.0.create(name, version))
    }

    fn update(&self, py: Python<'_>, name: &str, version: u64) -> PyResult<()> {
        run(py, self.0.update(name, version))
    }

    fn replace_metadata(
        &self,
        py: Python<'_>,
        name: &str,
        metadata: BTreeMap<String, String>,
    ) -> PyResult<()> {
        run(py, self.0.replace_metadata(name, metadata))
    }

    fn delete(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, self.0.delete(name))
    }
}

#[pyfunction]
pub(crate) fn restore(py: Python<'_>, table: &Table) -> PyResult<Table> {
    run(py, table.dataset.restore()).map(Table::from)
}

/// Gives the counts in the order of `pennon.CleanupStats`.
#[pyfunction]
pub(crate) fn cleanup(
    table: &Bound<'_, Table>,
    older_than: Option<Duration>,
    retain_versions: Option<u64>,
    versions: Option<Vec<u64>>,
    delete_unverified: bool,
    error_if_tagged: bool,
    dry_run: bool,
) -> PyResult<[u64; 7]> {
    let mut cleanup = (table.get().dataset.cleanup().delete_unverified(delete_unverified))
        .error_if_tagged_old_versions(error_if_tagged)
        .dry_run(dry_run);
    if let Some(age) = older_than {
        cleanup = cleanup.older_than(age);
    }
    if let Some(count) = retain_versions {
        cleanup = cleanup.retain_versions(count);
    }
    if let Some(versions) = versions {
        cleanup = cleanup.versions(versions);
    }
    let stats = run(table.py(), cleanup)?;
    Ok([
        stats.bytes_removed,
        stats.old_versions,
        stats.data_files_removed,
        stats.transaction_files_removed,
        stats.index_files_removed,
        stats.deletion_files_removed,
        stats.failed_deletes,
    ])
}
