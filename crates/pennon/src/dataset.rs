//! One version of a table. It never changes; a write gives a new one.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use arrow_schema::SchemaRef;
use futures::future::BoxFuture;
use pennon_format::{FileVersion, FragmentId};
use pennon_io::Store;
use pennon_table::Manifest;

use crate::history::{History, Version};
use crate::index::Catalog;
use crate::loading::Loaded;
use crate::read::{FragmentFiles, Projections};
use crate::session::OpenFile;
use crate::take::By;
use crate::versions::Wanted;
use crate::{Fragment, Location, Result, Scan, Session, Source, Take, Write, WriteMode};

/// One version of a table. Clones are cheap, and may be used from many threads at once.
#[derive(Clone)]
pub struct Dataset(pub(crate) Arc<Snapshot>);

pub(crate) struct Snapshot {
    pub(crate) store: Store,
    pub(crate) session: Session,
    pub(crate) version: Version,
    /// The live rows ahead of each fragment, and last those of the table.
    pub(crate) starts: Vec<u64>,
    pub(crate) files: Arc<[OnceLock<Box<FragmentFiles>>]>,
    /// Set in the view that [`Dataset::with_deleted_rows`] gives.
    pub(crate) shows_deleted: bool,
    /// In the view of [`Dataset::scan_with_deleted_rows`], the version that knows those rows.
    pub(crate) live: Option<Dataset>,
    physical: OnceLock<Dataset>,
    pub(crate) projections: Projections,
    pub(crate) catalog: Arc<Loaded<Arc<Catalog>>>,
    /// Set if this is no table but a view of one file.
    pub(crate) lone_file: Option<Arc<OpenFile>>,
    schema: OnceLock<SchemaRef>,
    /// The place of each top-level column.
    places: OnceLock<foldhash::HashMap<String, usize>>,
}

impl Snapshot {
    pub(crate) fn new(store: Store, session: Session, version: Version) -> Self {
        let fragments = version.manifest.fragments();
        let ends = fragments.iter().scan(0, |rows, fragment| {
            *rows += u64::from(fragment.live_rows());
            Some(*rows)
        });
        Self {
            starts: std::iter::once(0).chain(ends).collect(),
            files: fragments.iter().map(|_| OnceLock::new()).collect(),
            projections: Projections::default(),
            catalog: Arc::default(),
            shows_deleted: false,
            live: None,
            physical: OnceLock::new(),
            lone_file: None,
            schema: OnceLock::new(),
            places: OnceLock::new(),
            store,
            session,
            version,
        }
    }
}

impl Dataset {
    /// `store` counts its I/O in `session`.
    pub(crate) fn new(store: &Store, session: &Session, version: Version) -> Self {
        Self(Arc::new(Snapshot::new(store.clone(), session.clone(), version)))
    }

    /// The top-level field of this name.
    pub(crate) fn column(&self, name: &str) -> Option<&pennon_format::Field> {
        let fields = &self.manifest().schema().fields;
        let places =
            || fields.iter().enumerate().rev().map(|(at, it)| (it.name.clone(), at)).collect();
        Some(&fields[*self.0.places.get_or_init(places).get(name)?])
    }

    /// Opens the latest version of a table, or another with [`Open::version`].
    pub fn open(location: impl Into<Location>) -> Open {
        Open { location: location.into(), version: Wanted::Latest, session: None }
    }

    /// Creates a table, or with [`Write::mode`] appends to or overwrites one.
    pub fn write(location: impl Into<Location>, data: impl Into<Source>) -> Write {
        Write::new(location.into(), None, data.into())
    }

    /// Adds rows, which are matched to this version's columns by name. The result is a new
    /// version, which also has whatever others have committed since this one.
    pub fn append(&self, data: impl Into<Source>) -> Write {
        self.rewrite(data.into()).mode(WriteMode::Append)
    }

    /// Replaces the schema and all rows, in a new version.
    pub fn overwrite(&self, data: impl Into<Source>) -> Write {
        self.rewrite(data.into()).mode(WriteMode::Overwrite)
    }

    fn rewrite(&self, data: Source) -> Write {
        Write::new(self.store().into(), Some(self.clone()), data).session(self.session())
    }

    /// Reads rows in order.
    pub fn scan(&self) -> Scan {
        Scan::new(self.clone(), self.all_rows())
    }

    /// Like [`scan`](Self::scan), with the deleted rows that are still in the fragments' files.
    /// Their `_rowid` and `_rowaddr` are null. It uses neither indexes nor statistics.
    pub fn scan_with_deleted_rows(&self) -> Scan {
        Self(Arc::new(Snapshot { live: Some(self.clone()), ..self.physical_view() })).scan()
    }

    /// Reads rows by their positions, counted from 0 in the order of a scan. They may come in any
    /// order and may repeat.
    pub fn take(&self, rows: impl Into<Vec<u64>>) -> Take {
        Take::new(self.clone(), self.all_rows(), rows.into())
    }

    /// Reads rows by their `_rowid`, in the order given. Without stable row ids that is the address.
    pub fn take_by_id(&self, ids: impl Into<Vec<u64>>) -> Take {
        self.take(ids).by(if self.has_stable_row_ids() { By::Id } else { By::Address })
    }

    /// Reads rows by their `_rowaddr`, in the order given.
    pub fn take_by_address(&self, addresses: impl Into<Vec<u64>>) -> Take {
        self.take(addresses).by(By::Address)
    }

    /// This version as if no row were deleted, so that the positions of its scans and takes, and
    /// of its fragments', are physical offsets. It is for reading only.
    pub(crate) fn with_deleted_rows(&self) -> Self {
        if self.0.shows_deleted {
            return self.clone();
        }
        self.0.physical.get_or_init(|| Self(Arc::new(self.physical_view()))).clone()
    }

    fn physical_view(&self) -> Snapshot {
        let Snapshot { store, session, version, files, lone_file, .. } = &*self.0;
        let mut view = Snapshot::new(store.clone(), session.clone(), version.clone());
        for (index, fragment) in self.manifest().fragments().iter().enumerate() {
            view.starts[index + 1] = view.starts[index] + u64::from(fragment.physical_rows());
        }
        (view.files, view.lone_file) = (files.clone(), lone_file.clone());
        view.catalog = self.0.catalog.clone();
        Snapshot { shows_deleted: true, ..view }
    }

    /// The number of rows. To count those that match a filter, use [`Scan::count`].
    pub fn count_rows(&self) -> u64 {
        self.0.starts[self.0.starts.len() - 1]
    }

    /// The columns. This fails only if one has a type that pennon does not know.
    pub fn schema(&self) -> Result<SchemaRef> {
        if let Some(schema) = self.0.schema.get() {
            return Ok(schema.clone());
        }
        let schema = self.manifest().schema().to_arrow().map_err(|e| e.within(self.store()))?;
        Ok(self.0.schema.get_or_init(|| Arc::new(schema)).clone())
    }

    /// The fragments, in the order of a scan.
    pub fn fragments(&self) -> impl ExactSizeIterator<Item = Fragment> + '_ {
        (0..self.manifest().fragments().len()).map(|index| Fragment::new(self.clone(), index))
    }

    /// The fragment with this id.
    pub fn fragment(&self, id: FragmentId) -> Option<Fragment> {
        let found = self.manifest().fragments().binary_search_by_key(&id, |each| each.id());
        found.ok().map(|index| Fragment::new(self.clone(), index))
    }

    /// The number of this version.
    pub fn version(&self) -> u64 {
        self.manifest().version()
    }

    /// The number of the table's newest version, as of now.
    pub async fn latest_version(&self) -> Result<u64> {
        Ok(History::require(self.store()).await?.latest())
    }

    /// Another version of the table, in the same session.
    pub async fn checkout(&self, version: u64) -> Result<Self> {
        Self::open(self.store()).session(self.session()).version(version).await
    }

    /// The version that a tag names, in the same session.
    pub async fn checkout_tag(&self, name: &str) -> Result<Self> {
        Self::open(self.store()).session(self.session()).tag(name).await
    }

    /// The table's newest version, in the same session.
    pub async fn checkout_latest(&self) -> Result<Self> {
        Self::open(self.store()).session(self.session()).await
    }

    /// When this version was committed.
    pub fn timestamp(&self) -> SystemTime {
        self.manifest().timestamp()
    }

    /// The library that committed this version, and that library's version.
    pub fn writer(&self) -> Option<(&str, &str)> {
        self.manifest().writer()
    }

    /// The format version in which data files are added by default.
    pub fn file_version(&self) -> FileVersion {
        self.manifest().file_version()
    }

    /// Whether rows keep their ids for life.
    pub fn has_stable_row_ids(&self) -> bool {
        self.manifest().has_stable_row_ids()
    }

    /// The table's settings.
    pub fn config(&self) -> &BTreeMap<String, String> {
        self.manifest().config()
    }

    /// The table's own metadata, as opposed to its schema's.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        self.manifest().table_metadata()
    }

    /// Where the table is. A local store displays as its absolute path.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The cache and the I/O counters that this table uses.
    pub fn session(&self) -> &Session {
        &self.0.session
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.0.version.manifest
    }

    fn all_rows(&self) -> Range<u64> {
        0..self.count_rows()
    }

    /// The index of the fragment that holds the row at `position`, which must be in range.
    pub(crate) fn fragment_at(&self, position: u64) -> usize {
        self.0.starts.partition_point(|&start| start <= position) - 1
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({}, version {})", self.store(), self.version())
    }
}

/// Opens a table when awaited. Made by [`Dataset::open`].
#[derive(Debug)]
#[must_use = "nothing is opened until this is awaited"]
pub struct Open {
    location: Location,
    version: Wanted,
    session: Option<Session>,
}

impl Open {
    /// Opens this version instead of the latest.
    pub fn version(mut self, version: u64) -> Self {
        self.version = Wanted::Number(version);
        self
    }

    /// Opens the version that a tag names.
    pub fn tag(mut self, name: impl Into<String>) -> Self {
        self.version = Wanted::Tag(name.into());
        self
    }

    /// Opens the newest version that was committed no later than `time`. Times are compared in
    /// whole microseconds, and a version's own timestamp finds that version.
    pub fn as_of(mut self, time: SystemTime) -> Self {
        self.version = Wanted::AsOf(time);
        self
    }

    /// Shares a cache and I/O counters with other tables.
    pub fn session(mut self, session: &Session) -> Self {
        self.session = Some(session.clone());
        self
    }
}

impl IntoFuture for Open {
    type Output = Result<Dataset>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let session = self.session.unwrap_or_default();
            let store = session.adopt(self.location.into_store()?);
            let version = self.version.find(&store).await?;
            Ok(Dataset::new(&store, &session, version))
        })
    }
}
