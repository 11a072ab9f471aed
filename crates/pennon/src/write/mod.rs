//! Creates, appends to and overwrites tables, in two steps: write fragments, then commit them.
//!
//! Until the commit, new files belong to a [`Litter`], which removes them if the write goes no
//! further.

mod commit;
mod fragments;
mod litter;
mod shape;
mod source;

use std::sync::Arc;
use std::time::SystemTime;

use futures::future::BoxFuture;
use pennon_file::WriteOptions;
use pennon_format::FileVersion;
use pennon_io::Store;
use pennon_table::layout::Naming;
use pennon_table::{ManifestBuildConfig, Operation, Transaction};

use self::commit::Commit;
use self::fragments::Limits;
use self::litter::Litter;
pub(crate) use self::shape::Shape;
pub use self::source::Source;
use crate::dataset::Snapshot;
use crate::history::Version;
use crate::{Dataset, Error, Location, Result, Session};

/// The transaction property that holds the commit message.
pub(crate) const COMMIT_MESSAGE: &str = "__lance_commit_message";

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
    file: WriteOptions,
    limits: Limits,
    naming: Naming,
    stable_row_ids: bool,
    message: Option<String>,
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
    pub fn max_rows_per_file(mut self, rows: u64) -> Self {
        self.settings.limits.rows = rows;
        self
    }

    /// Starts a new fragment once a file has about this size. The default is 90 GiB.
    pub fn max_bytes_per_file(mut self, bytes: u64) -> Self {
        self.settings.limits.bytes = bytes;
        self
    }

    /// The Arrow bytes that all columns together gather before they write pages.
    pub fn data_cache_bytes(mut self, bytes: u64) -> Self {
        self.settings.file.data_cache_bytes = Some(bytes);
        self
    }

    /// Aims to put no more Arrow bytes than this into one page.
    pub fn max_page_bytes(mut self, bytes: u64) -> Self {
        self.settings.file.max_page_bytes = Some(bytes);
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

    /// A message to record with the new version.
    pub fn commit_message(mut self, message: impl Into<String>) -> Self {
        self.settings.message = Some(message.into());
        self
    }

    /// The session of the table that the write returns, and whose counters count its I/O.
    pub fn session(mut self, session: &Session) -> Self {
        self.session = Some(session.clone());
        self
    }
}

impl IntoFuture for Write {
    type Output = Result<Dataset>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let session = self.session.unwrap_or_default();
            let store = session.adopt(self.location.into_store()?);
            let base = match self.base {
                Some(dataset) => Some(dataset.0.version.clone()),
                None => Version::latest(&store).await?,
            };
            let litter = Arc::new(Litter::new(store.clone()));
            let written = self.settings.write(&store, base, self.source, &litter).await;
            litter.sweep().await;
            Ok(Dataset(Arc::new(Snapshot::new(store, session, written?))))
        })
    }
}

impl Settings {
    async fn write(
        &self,
        store: &Store,
        base: Option<Version>,
        source: Source,
        litter: &Arc<Litter>,
    ) -> Result<Version> {
        self.limits.check()?;
        base.as_ref().map(|base| self.check(store, base)).transpose()?;
        let table = base.as_ref().map(|base| &base.manifest);
        let mut options = self.file.clone();
        options.version =
            self.file_version.or(table.map(|table| table.file_version())).unwrap_or_default();
        let shape = Arc::new(match table {
            Some(table) if self.mode == WriteMode::Append => {
                Shape::matching(source.schema(), table.schema(), options.version)?
            }
            _ => {
                let first_id = table.map_or(0, |table| table.first_field_id_for_overwrite());
                Shape::of_table(source.schema(), options.version, first_id)?
            }
        });
        let fragments = fragments::write(litter, source, &shape, &options, self.limits).await?;

        let mut config = ManifestBuildConfig::new(SystemTime::now());
        (config.stable_row_ids, config.file_version) = (self.stable_row_ids, Some(options.version));
        let commit = |base: Option<Version>| {
            let operation = match &base {
                Some(_) if self.mode == WriteMode::Append => Operation::append(fragments.clone()),
                _ => Operation::overwrite(shape.schema.clone(), fragments.clone()),
            };
            let read_version = base.as_ref().map_or(0, |base| base.manifest.version());
            let mut transaction = Transaction::new(read_version, operation);
            transaction.properties.extend(self.message.clone().map(|m| (COMMIT_MESSAGE.into(), m)));
            Commit { store, litter, transaction, config: config.clone(), naming: self.naming }
                .run(base)
        };
        match commit(base).await {
            // Another writer created the table meanwhile. Our files fit it if it has our columns.
            Err(lost @ Error::AlreadyExists { .. }) if self.mode != WriteMode::Create => {
                let fits = |winner: &Version| {
                    self.mode == WriteMode::Overwrite
                        || winner.manifest.schema().fields == shape.schema.fields
                };
                let winner = Version::latest(store).await?.filter(fits).ok_or(lost)?;
                self.check(store, &winner)?;
                commit(Some(winner)).await
            }
            committed => committed,
        }
    }

    /// Refuses, before anything is written, a table that the commit would refuse.
    fn check(&self, store: &Store, base: &Version) -> Result<()> {
        let writable = match self.mode {
            WriteMode::Create => return Err(already_exists(store)),
            WriteMode::Append => base.manifest.check_writable(),
            WriteMode::Overwrite => base.manifest.check_overwritable(),
        };
        if self.stable_row_ids && !base.manifest.has_stable_row_ids() {
            return Err(Error::invalid(format_args!(
                "{store}: the table was created without stable row ids, and cannot gain them"
            )));
        }
        Ok(writable.map_err(|error| error.within(store))?)
    }
}

fn already_exists(store: &Store) -> Error {
    let message = format!("{store}: the table already exists; append to it or overwrite it");
    Error::AlreadyExists { message }
}
