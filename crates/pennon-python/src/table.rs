//! One version of a table, and the session that it is read in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use pennon::{Dataset, FragmentId, Store};
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::rows::{Exporters, Origin, Rows};
use crate::runtime::wait;

/// A path or a URL.
pub(crate) fn store(uri: &Path) -> PyResult<Store> {
    let store = uri.to_str().map_or_else(|| Store::local(uri), Store::from_uri);
    store.map_err(pennon::Error::from).or_raise()
}

fn microseconds(time: SystemTime) -> u64 {
    let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since_1970.as_micros()).unwrap_or(u64::MAX)
}

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Session(pub(crate) pennon::Session);

#[pymethods]
impl Session {
    #[new]
    fn new(cache_bytes: Option<u64>) -> Self {
        Self(cache_bytes.map_or_else(pennon::Session::default, pennon::Session::new))
    }

    fn cached_bytes(&self) -> u64 {
        self.0.cached_bytes()
    }

    /// Reads, bytes read, writes and bytes written.
    fn io(&self) -> (u64, u64, u64, u64) {
        let io = self.0.io_stats();
        (io.reads, io.bytes_read, io.writes, io.bytes_written)
    }
}

/// A path, its fields and their columns, its major and minor version, and its size.
type DataFile = (String, Vec<i32>, Vec<i32>, u32, u32, Option<u64>);

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Table {
    pub(crate) dataset: Dataset,
    exporters: Exporters,
}

impl From<Dataset> for Table {
    fn from(dataset: Dataset) -> Self {
        Self { dataset, exporters: Exporters::default() }
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(
        py: Python<'_>,
        uri: PathBuf,
        version: Option<u64>,
        session: &Session,
    ) -> PyResult<Self> {
        let mut open = Dataset::open(store(&uri)?).session(&session.0);
        if let Some(version) = version {
            open = open.version(version);
        }
        wait(py, open.into_future())?.or_raise().map(Self::from)
    }

    /// Another version, or the latest.
    fn checkout(&self, py: Python<'_>, version: Option<u64>) -> PyResult<Self> {
        let opened = match version {
            Some(version) => wait(py, self.dataset.checkout(version))?,
            None => wait(py, self.dataset.checkout_latest())?,
        };
        opened.or_raise().map(Self::from)
    }

    fn rows(&self) -> Rows {
        Rows { origin: Origin::Table(self.dataset.clone()), exporters: self.exporters.clone() }
    }

    fn schema(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(self.exporters.get(py, &self.dataset.schema().or_raise()?)?.twin.clone_ref(py))
    }

    fn count_rows(&self) -> u64 {
        self.dataset.count_rows()
    }

    fn version(&self) -> u64 {
        self.dataset.version()
    }

    fn timestamp(&self) -> u64 {
        microseconds(self.dataset.timestamp())
    }

    fn latest_version(&self, py: Python<'_>) -> PyResult<u64> {
        wait(py, self.dataset.latest_version())?.or_raise()
    }

    /// Each version's number and timestamp.
    fn versions(&self, py: Python<'_>) -> PyResult<Vec<(u64, u64)>> {
        let versions = wait(py, self.dataset.versions())?.or_raise()?;
        Ok(versions.iter().map(|info| (info.version, microseconds(info.timestamp))).collect())
    }

    fn file_version(&self) -> String {
        self.dataset.file_version().to_string()
    }

    fn has_stable_row_ids(&self) -> bool {
        self.dataset.has_stable_row_ids()
    }

    fn config(&self) -> BTreeMap<String, String> {
        self.dataset.config().clone()
    }

    fn metadata(&self) -> BTreeMap<String, String> {
        self.dataset.metadata().clone()
    }

    fn fragment_ids(&self) -> Vec<u32> {
        self.dataset.fragments().map(|fragment| fragment.id().0).collect()
    }

    /// A fragment's rows, how many its files hold, how many of those are deleted, and the files.
    fn fragment(&self, id: u32) -> Option<(Rows, u64, u64, Vec<DataFile>)> {
        let fragment = self.dataset.fragment(FragmentId(id))?;
        let files = fragment.files().into_iter().map(|file| {
            let (major, minor) = file.version.numbers();
            (file.path, file.fields, file.column_indices, major, minor, file.size)
        });
        let (physical, deleted) = (fragment.physical_rows(), fragment.deleted_rows());
        let rows = Rows { origin: Origin::Fragment(fragment), exporters: self.exporters.clone() };
        Some((rows, physical, deleted, files.collect()))
    }
}
