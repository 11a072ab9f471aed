//! A scan, and its batches as an iterator.

use std::sync::Arc;

use futures::TryStreamExt;
use pennon::{ScanStats, ScanStream};
use pyo3::prelude::*;

use crate::ffi::Exporter;
use crate::fork::Unforkable;
use crate::rows::Exporters;
use crate::runtime::run;

/// The reads and bytes of data, the rows skipped, the index segments used, and their reads and bytes.
type Cost = [u64; 6];

fn cost(stats: ScanStats) -> Cost {
    let ScanStats { io, index_io, rows_skipped, indices_loaded, .. } = stats;
    [io.reads, io.bytes_read, rows_skipped, indices_loaded, index_io.reads, index_io.bytes_read]
}

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Scan {
    pub(crate) scan: pennon::Scan,
    pub(crate) exporters: Exporters,
}

#[pymethods]
impl Scan {
    fn schema(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let schema = run(py, async { self.scan.schema() })?;
        Ok(self.exporters.get(py, &schema)?.twin.clone_ref(py))
    }

    fn to_table<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Cost)> {
        let read = async {
            let mut stream = self.scan.clone().stream().await?;
            let batches: Vec<_> = (&mut stream).try_collect().await?;
            pennon::Result::<_>::Ok((stream.schema(), batches, stream.stats()))
        };
        let (schema, batches, stats) = run(py, read)?;
        Ok((self.exporters.get(py, &schema)?.table(py, batches)?, cost(stats)))
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        run(py, self.scan.clone().count())
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        Ok(run(py, self.scan.explain())?.to_string())
    }

    fn batches(&self, py: Python<'_>) -> PyResult<Batches> {
        let stream = run(py, self.scan.clone().stream())?;
        let exporter = self.exporters.get(py, &stream.schema())?;
        Ok(Batches { stream: Unforkable::new(stream), exporter })
    }
}

#[pyclass(module = "pennon._native")]
pub(crate) struct Batches {
    stream: Unforkable<ScanStream>,
    exporter: Arc<Exporter>,
}

#[pymethods]
impl Batches {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let batch = run(py, self.stream.get()?.try_next())?;
        batch.map(|batch| self.exporter.batch(py, batch)).transpose()
    }

    fn cost(&mut self) -> PyResult<Cost> {
        Ok(cost(self.stream.get()?.stats()))
    }
}
