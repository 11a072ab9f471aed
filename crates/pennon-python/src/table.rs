//! One version of a table, and the session that it is read in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pennon::{Dataset, Fragment, FragmentId, Store};
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::rows::{Exporters, Origin, Rows};
use crate::runtime::{is_started, run, wait};

/// A path or a URL, paired with its storage options.
pub(crate) fn store(location: &Bound<'_, PyAny>) -> PyResult<Store> {
    let (uri, options): (PathBuf, Option<BTreeMap<String, String>>) = location.extract()?;
    let options = options.into_iter().flatten().collect();
    let store =
        uri.to_str().map_or_else(|| Store::local(&uri), |uri| Store::from_uri_with(uri, &options));
    store.map_err(pennon::Error::from).or_raise()
}

/// Waits until object stores are rid of what failed writes had put there.
#[pyfunction]
pub(crate) fn settle(py: Python<'_>) -> PyResult<()> {
    if is_started(py) { wait(py, pennon::settle(Duration::from_secs(10))) } else { Ok(()) }
}

pub(crate) fn microseconds(time: SystemTime) -> u64 {
    let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since_1970.as_micros()).unwrap_or(u64::MAX)
}

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Session(pub(crate) pennon::Session);

#[pymethods]
impl Session {
    #[new]
    #[pyo3(signature = (cache_bytes, index_cache_bytes = None))]
    fn new(cache_bytes: Option<u64>, index_cache_bytes: Option<u64>) -> Self {
        let session = cache_bytes.map_or_else(pennon::Session::default, pennon::Session::new);
        Self(index_cache_bytes.into_iter().fold(session, pennon::Session::with_index_cache))
    }

    fn cached_bytes(&self) -> u64 {
        self.0.cached_bytes() + self.0.cached_index_bytes()
    }

    fn cached_index_bytes(&self) -> u64 {
        self.0.cached_index_bytes()
    }

    /// Reads, bytes read, writes and bytes written.
    fn io(&self) -> (u64, u64, u64, u64) {
        let io = self.0.io_stats();
        (io.reads, io.bytes_read, io.writes, io.bytes_written)
    }
}

#[derive(FromPyObject)]
enum Reference {
    Number(u64),
    Tag(String),
}

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Table {
    pub(crate) dataset: Dataset,
    pub(crate) exporters: Exporters,
}

impl From<Dataset> for Table {
    fn from(dataset: Dataset) -> Self {
        Self { dataset, exporters: Exporters::default() }
    }
}

#[pymethods]
impl Table {
    /// `as_of` is in microseconds, and counts only without a version.
    #[new]
    fn new(
        py: Python<'_>,
        location: &Bound<'_, PyAny>,
        version: Option<Reference>,
        as_of: Option<u64>,
        session: &Session,
    ) -> PyResult<Self> {
        let open = Dataset::open(store(location)?).session(&session.0);
        let open = match (version, as_of) {
            (Some(Reference::Number(number)), _) => open.version(number),
            (Some(Reference::Tag(name)), _) => open.tag(name),
            // Python cuts a version's time down to the microsecond, and that must still find it.
            (None, Some(time)) => {
                open.as_of(UNIX_EPOCH + Duration::from_micros(time) + Duration::from_nanos(999))
            }
            (None, None) => open,
        };
        run(py, open).map(Self::from)
    }

    /// Another version, or the latest.
    fn checkout(&self, py: Python<'_>, version: Option<Reference>) -> PyResult<Self> {
        let opened = match version {
            Some(Reference::Number(number)) => run(py, self.dataset.checkout(number)),
            Some(Reference::Tag(name)) => run(py, self.dataset.checkout_tag(&name)),
            None => run(py, self.dataset.checkout_latest()),
        };
        opened.map(Self::from)
    }

    pub(crate) fn rows(&self) -> Rows {
        Rows { origin: Origin::Table(self.dataset.clone()), exporters: self.exporters.clone() }
    }

    fn schema(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(self.exporters.get(py, &self.dataset.schema().or_raise()?)?.twin.clone_ref(py))
    }

    fn storage_options(&self) -> Option<BTreeMap<&str, &str>> {
        Some(self.dataset.store().storage_options()?.iter().collect())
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
        run(py, self.dataset.latest_version())
    }

    fn versions(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        Ok(run(py, self.dataset.versions())?.iter().map(|info| info.version).collect())
    }

    /// The `metadata` of this version's entry in the history.
    fn totals(&self) -> [(&'static str, u64); 7] {
        let sum = |count: fn(Fragment) -> u64| self.dataset.fragments().map(count).sum();
        [
            ("total_data_file_rows", sum(|each| each.physical_rows())),
            ("total_data_files", sum(|each| each.files().len() as u64)),
            ("total_deletion_file_rows", sum(|each| each.deleted_rows())),
            ("total_deletion_files", sum(|each| (each.deleted_rows() > 0).into())),
            ("total_files_size", sum(|each| each.files().iter().filter_map(|f| f.size).sum())),
            ("total_fragments", sum(|_| 1)),
            ("total_rows", self.dataset.count_rows()),
        ]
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

    fn field_sizes(&self, py: Python<'_>) -> PyResult<BTreeMap<i32, u64>> {
        let sizes = run(py, self.dataset.field_sizes())?;
        Ok(sizes.into_iter().map(|(id, bytes)| (id.0, bytes)).collect())
    }

    fn prewarm_index(&self, py: Python<'_>, name: &str, with_positions: bool) -> PyResult<()> {
        run(py, self.dataset.prewarm_index(name, with_positions))
    }

    fn fragment_ids(&self) -> Vec<u32> {
        self.dataset.fragments().map(|fragment| fragment.id().0).collect()
    }

    /// A fragment's rows, how many its files hold, and how many of those are deleted.
    fn fragment(&self, id: u32) -> Option<(Rows, u64, u64)> {
        let fragment = self.dataset.fragment(FragmentId(id))?;
        let (physical, deleted) = (fragment.physical_rows(), fragment.deleted_rows());
        let rows = Rows { origin: Origin::Fragment(fragment), exporters: self.exporters.clone() };
        Some((rows, physical, deleted))
    }
}
