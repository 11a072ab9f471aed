//! Tags and restore.

use std::collections::BTreeMap;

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
