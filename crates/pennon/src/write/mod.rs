//! Creates, appends to and overwrites tables, in two steps: write fragments, then commit them.

mod dictionaries;
pub(crate) mod fragments;
mod shape;
mod source;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use pennon_format::FileVersion;
use pennon_io::Store;
use pennon_table::layout::Naming;
use pennon_table::{Operation, Transaction};

pub(crate) use self::fragments::{FileSettings, Limits};
pub(crate) use self::shape::Shape;
pub use self::source::Source;
pub use self::watch::FragmentEvent;
use self::watch::{Refusal, Watcher};
use crate::commit::{Commit, Litter};
use crate::engine::Staged;
use crate::history::{Version, already_exists};
use crate::{Dataset, Error, Location, Result, Session, setters};

/// What a write does if the table exists. Every mode creates one that does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Fails with [`Error::AlreadyExists`].
    #[default]
    Create,
    /// Adds the rows. Columns and struct members are matched by name, in any order, and nullable
    /// ones may be left out.
    Append,
    /// Replaces the schema and all rows. Earlier versions stay readable.
    Overwrite,
}

/// Writes and commits when awaited, and gives the new version. Made by [`Dataset::write`].
///
/// A write that fails, or is dropped before its commit has begun, leaves no file behind.
#[derive(Debug)]
#[must_use = "nothing is written until this is awaited"]
pub struct Write {
    location: Location,
    /// The version to build on, if not the latest.
    base: Option<Dataset>,
    source: Source,
    session: Option<Session>,
    settings: Settings,
}

#[derive(Debug, Default)]
struct Settings {
    mode: WriteMode,
    file_version: Option<FileVersion>,
    files: FileSettings,
    naming: Naming,
    stable_row_ids: bool,
    /// For a new table.
    config: BTreeMap<String, String>,
    message: Option<String>,
    properties: BTreeMap<String, String>,
}

impl Write {
    pub(crate) fn new(location: Location, base: Option<Dataset>, source: Source) -> Self {
        Self { location, base, source, session: None, settings: Settings::default() }
    }

    /// What to do if the table exists.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// The version of the new data files. The default is the table's, and 2.2 for a new table.
    pub fn file_version(mut self, version: FileVersion) -> Self {
        self.settings.file_version = Some(version);
        self
    }

    /// The most rows in a fragment. The default is 1,048,576.
    ///
    /// A file also ends where a dictionary runs out of 8-bit keys, unless this is `u32::MAX` or more.
    pub fn max_rows_per_file(mut self, rows: u64) -> Self {
        self.settings.files.limits.rows = rows;
        self.settings.files.limits.keys = rows < u32::MAX.into();
        self
    }

    /// Starts a new fragment once a file has about this size. The default is 90 GiB.
    pub fn max_bytes_per_file(mut self, bytes: u64) -> Self {
        self.settings.files.limits.bytes = bytes;
        self
    }

    /// The Arrow bytes that all columns together gather before they write pages.
    pub fn data_cache_bytes(mut self, bytes: u64) -> Self {
        self.settings.files.options.data_cache_bytes = Some(bytes);
        self
    }

    /// Aims to put no more Arrow bytes than this into one page.
    pub fn max_page_bytes(mut self, bytes: u64) -> Self {
        self.settings.files.options.max_page_bytes = Some(bytes);
        self
    }

    /// Whether a new table names its manifests so that the newest sorts first, as by default. A
    /// table that exists keeps its naming.
    pub fn v2_manifest_paths(mut self, v2: bool) -> Self {
        self.settings.naming = if v2 { Naming::V2 } else { Naming::V1 };
        self
    }

    /// Whether the rows of a new table keep their ids for life. A table that exists cannot gain
    /// or lose that.
    pub fn stable_row_ids(mut self, stable: bool) -> Self {
        self.settings.stable_row_ids = stable;
        self
    }

    /// Has the writers of a new table [clean up](Dataset::cleanup) after each `interval` commits,
    /// what is `older_than` this. For a table that exists, set `lance.auto_cleanup.interval` and
    /// `lance.auto_cleanup.older_than` with [`Dataset::update_config`].
    pub fn auto_cleanup(mut self, interval: u64, older_than: Duration) -> Self {
        self.settings.config = crate::cleanup::auto_settings(interval, older_than);
        self
    }

    /// Calls `watch` before and after each fragment is written. Its error fails the write as
    /// [`Error::Input`]. A file is then finished before the next starts, which is a little slower.
    pub fn on_fragment(
        mut self,
        watch: impl Fn(FragmentEvent<'_>) -> Result<(), Refusal> + Send + Sync + 'static,
    ) -> Self {
        self.settings.files.watcher = Some(Watcher(Arc::new(watch)));
        self
    }

    setters::commit_message!(settings.message);

    /// An entry to record in the transaction.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.properties.insert(key.into(), value.into());
        self
    }

    /// The session of the table that the write returns, and whose counters count its I/O.
    pub fn session(mut self, session: &Session) -> Self {
        self.session = Some(session.clone());
        self
    }

    /// Writes the files and commits nothing: see [`engine`](crate::engine).
    pub async fn stage(self) -> Result<Staged> {
        let (_, litter, base) = open(self.location, self.session, self.base).await?;
        let staged = self.settings.stage(base.as_ref(), self.source, &litter).await;
        litter.hand_over(staged).await
    }
}

impl IntoFuture for Write {
    type Output = Result<Dataset>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (session, litter, base) = open(self.location, self.session, self.base).await?;
            let written = self.settings.write(&session, base, self.source, &litter).await;
            litter.sweep().await;
            written
        })
    }
}

/// Where a write's files go, and the version that it builds on if the table exists.
async fn open(
    location: Location,
    session: Option<Session>,
    base: Option<Dataset>,
) -> Result<(Session, Arc<Litter>, Option<Dataset>)> {
    let session = session.unwrap_or_default();
    let store = session.adopt(location.into_store()?);
    let base = match base {
        Some(dataset) if dataset.session().is(&session) => Some(dataset),
        Some(dataset) => Some(Dataset::new(&store, &session, dataset.0.version.clone())),
        None => latest(&store, &session).await?,
    };
    Ok((session, Arc::new(Litter::new(store)), base))
}

async fn latest(store: &Store, session: &Session) -> Result<Option<Dataset>> {
    Ok(Version::latest(store).await?.map(|version| Dataset::new(store, session, version)))
}

impl Settings {
    fn version_for(&self, base: Option<&Dataset>) -> FileVersion {
        self.file_version.or(base.map(Dataset::file_version)).unwrap_or_default()
    }

    async fn stage(
        &self,
        base: Option<&Dataset>,
        source: Source,
        litter: &Arc<Litter>,
    ) -> Result<Staged> {
        base.map(|base| self.check(base)).transpose()?;
        let (table, version) = (base.map(Dataset::manifest), self.version_for(base));
        let shape = Arc::new(match table {
            Some(table) if self.mode == WriteMode::Append => {
                Shape::matching(source.schema(), table.schema(), version)?
            }
            _ => {
                let first_id = table.map_or(0, |table| table.first_field_id_for_overwrite());
                Shape::of_table(source.schema(), version, first_id)?
            }
        });
        let mut files = self.files.clone();
        (files.options.version, files.unread) = (version, true);
        let fragments = fragments::write(litter, source, &shape, &files).await?;
        let read_version = base.map(Dataset::version);
        Ok(Staged { fragments, schema: shape.schema.clone(), read_version })
    }

    async fn write(
        &self,
        session: &Session,
        base: Option<Dataset>,
        source: Source,
        litter: &Arc<Litter>,
    ) -> Result<Dataset> {
        let Staged { fragments, schema, .. } = self.stage(base.as_ref(), source, litter).await?;
        let version = self.version_for(base.as_ref());
        let commit = |base: Option<Dataset>| {
            let mut operation = match &base {
                Some(_) if self.mode == WriteMode::Append => Operation::append(fragments.clone()),
                _ => Operation::overwrite(schema.clone(), fragments.clone()),
            };
            if let (None, Operation::Overwrite { config, .. }) = (&base, &mut operation) {
                config.clone_from(&self.config);
            }
            let transaction =
                Transaction::new(base.as_ref().map_or(0, Dataset::version), operation);
            let mut commit = Commit::new(litter.clone(), session, base, transaction);
            commit.config.stable_row_ids = self.stable_row_ids;
            (commit.config.file_version, commit.naming) = (Some(version), self.naming);
            commit.properties(self.properties.clone()).message(self.message.clone())
        };
        match commit(base).await {
            // Another writer created the table meanwhile. Our files fit it if it has our columns.
            Err(lost @ Error::AlreadyExists { .. }) if self.mode != WriteMode::Create => {
                let fits = |winner: &Dataset| {
                    self.mode == WriteMode::Overwrite
                        || winner.manifest().schema().fields == schema.fields
                };
                let winner = latest(&litter.store, session).await?.filter(fits).ok_or(lost)?;
                self.check(&winner)?;
                commit(Some(winner)).await
            }
            committed => committed,
        }
    }

    /// Refuses, before anything is written, a table that the commit would refuse.
    fn check(&self, base: &Dataset) -> Result<()> {
        let store = base.store();
        let writable = match self.mode {
            WriteMode::Create => return Err(already_exists(store)),
            WriteMode::Append => base.manifest().check_writable(),
            WriteMode::Overwrite => base.manifest().check_overwritable(),
        };
        if self.stable_row_ids && !base.has_stable_row_ids() {
            return Err(cannot_gain_row_ids(store));
        }
        Ok(writable.map_err(|error| error.within(store))?)
    }
}

pub(crate) fn cannot_gain_row_ids(store: &Store) -> Error {
    Error::invalid(format_args!(
        "{store}: the table was created without stable row ids, and cannot gain them"
    ))
}
