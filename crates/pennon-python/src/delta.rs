//! What changed between two versions.

use std::sync::Arc;

use futures::TryStreamExt;
use pennon::DeltaStream;
use pyo3::prelude::*;

use crate::error::invalid;
use crate::ffi::Exporter;
use crate::fork::Unforkable;
use crate::runtime::run;
use crate::table::Table;

#[pyclass(module = "pennon._native")]
pub(crate) struct DeltaBatches {
    stream: Unforkable<DeltaStream>,
    exporter: Arc<Exporter>,
}

#[pymethods]
impl DeltaBatches {
    #[new]
    fn new(
        py: Python<'_>,
        table: &Table,
        begin: u64,
        end: u64,
        kind: &str,
        columns: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let mut delta = table.dataset.delta(begin, end);
        if let Some(columns) = columns {
            delta = delta.columns(columns);
        }
        let stream = match kind {
            "inserted" => run(py, delta.inserted_rows()),
            "updated" => run(py, delta.updated_rows()),
            "deleted" => run(py, delta.deleted_row_ids()),
            "changes" => run(py, delta.changes()),
            other => Err(invalid(format_args!("a delta has no {other} rows"))),
        }?;
        let exporter = table.exporters.get(py, &stream.schema())?;
        Ok(Self { stream: Unforkable::new(stream), exporter })
    }

    fn schema(&self, py: Python<'_>) -> Py<PyAny> {
        self.exporter.twin.clone_ref(py)
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let batch = run(py, self.stream.get()?.try_next())?;
        batch.map(|batch| self.exporter.batch(py, batch)).transpose()
    }
}
