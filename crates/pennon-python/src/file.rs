//! Single Lance files.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use pennon::file::{Reader, WriteOptions, Writer};
use pennon::{FileVersion, Store};
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::ffi::{import_batch, import_schema};
use crate::fork::Unforkable;
use crate::rows::{Exporters, Origin, Rows};
use crate::runtime::{run, wait};
use crate::table::store;

/// The position and size of each buffer, and the encoding.
type Page = (Vec<(u64, u64)>, String);

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct FileReader {
    reader: Reader,
    exporters: Exporters,
}

#[pymethods]
impl FileReader {
    #[new]
    fn new(py: Python<'_>, location: &Bound<'_, PyAny>) -> PyResult<Self> {
        let reader = wait(py, Reader::open(store(location)?))?.or_raise()?;
        Ok(Self { reader, exporters: Exporters::default() })
    }

    fn rows(&self) -> Rows {
        Rows { origin: Origin::File(self.reader.clone()), exporters: self.exporters.clone() }
    }

    fn schema(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(self.exporters.get(py, &self.reader.schema().or_raise()?)?.twin.clone_ref(py))
    }

    fn num_rows(&self) -> u64 {
        self.reader.num_rows()
    }

    fn version(&self) -> (u32, u32) {
        self.reader.version().numbers()
    }

    /// The position and size of each.
    fn global_buffers(&self) -> PyResult<Vec<(u64, u64)>> {
        let places = self.reader.global_buffers().or_raise()?;
        Ok(places.into_iter().map(|at| (at.start, at.end - at.start)).collect())
    }

    fn global_buffer(&self, py: Python<'_>, number: u32) -> PyResult<Vec<u8>> {
        run(py, self.reader.global_buffer(number))
    }

    /// The pages of each column.
    fn pages(&self) -> PyResult<Vec<Vec<Page>>> {
        let of_column = |column| {
            let pages = self.reader.pages(column).or_raise()?.into_iter().map(|page| {
                let buffers = page.buffers.iter().map(|at| (at.start, at.end - at.start));
                (buffers.collect(), page.encoding.to_string())
            });
            Ok(pages.collect())
        };
        (0..self.reader.num_columns()).map(of_column).collect()
    }
}

/// One that is dropped before `finish` leaves no file.
#[pyclass(module = "pennon._native")]
pub(crate) struct FileWriter {
    writer: Unforkable<Writer>,
    schema: SchemaRef,
    store: Store,
}

#[pymethods]
impl FileWriter {
    #[new]
    fn new(
        location: &Bound<'_, PyAny>,
        schema: &Bound<'_, PyAny>,
        version: Option<&str>,
        data_cache_bytes: Option<u64>,
        max_page_bytes: Option<u64>,
    ) -> PyResult<Self> {
        let mut options = WriteOptions::default();
        options.version =
            version.map(str::parse::<FileVersion>).transpose().or_raise()?.unwrap_or_default();
        (options.data_cache_bytes, options.max_page_bytes) = (data_cache_bytes, max_page_bytes);
        let (py, schema) = (schema.py(), Arc::new(import_schema(schema)?));
        let store = store(location)?;
        // An upload keeps the runtime that it is started in.
        let writer = wait(py, async { Writer::create(&store, &schema, &options) })?.or_raise()?;
        Ok(Self { writer: Unforkable::new(writer), schema, store })
    }

    fn write(&mut self, batch: &Bound<'_, PyAny>) -> PyResult<()> {
        let (rows, writer) = (import_batch(batch, &self.schema)?, self.writer.get()?);
        batch.py().detach(|| writer.write(&rows)).or_raise()
    }

    fn add_global_buffer(&mut self, py: Python<'_>, bytes: &[u8]) -> PyResult<u32> {
        let writer = self.writer.get()?;
        py.detach(|| writer.add_global_buffer(bytes)).or_raise()
    }

    fn set_metadata(&mut self, key: String, value: String) -> PyResult<()> {
        self.writer.get()?.set_metadata(key, value);
        Ok(())
    }

    /// Gives the number of rows and of bytes.
    fn finish(&mut self, py: Python<'_>) -> PyResult<(u64, u64)> {
        let writer = self.writer.take()?;
        let rows = py.detach(|| writer.finish()).or_raise()?;
        Ok((rows, wait(py, self.store.size(""))?.map_err(pennon::Error::from).or_raise()?))
    }

    fn abandon(&mut self) {
        self.writer.clear();
    }
}
