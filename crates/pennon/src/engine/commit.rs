//! Commits an operation that the caller has assembled.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::{self, StreamExt, TryStreamExt};
use pennon_io::Store;
use pennon_table::layout::{DATA_DIR, Naming, index_folder};
use pennon_table::{DataFile, Fragment, Manifest, Operation, Transaction};

use crate::commit::{self, COMMIT_MESSAGE, Litter, Retries};
use crate::history::{Version, no_table};
use crate::{Dataset, Error, Location, Result, Session};

/// pylance opens a table with overlays only if this is set.
const OVERLAY_SWITCH: &str = "LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES";
const CHECKS_AT_ONCE: usize = 16;

/// Commits an operation when awaited, and gives the new version. Made by [`Dataset::commit`].
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct Commit {
    location: Location,
    operation: Operation,
    read_version: Option<u64>,
    session: Option<Session>,
    properties: BTreeMap<String, String>,
    naming: Naming,
    retries: Retries,
    stable_row_ids: bool,
    allow_overlays: bool,
}

impl Dataset {
    /// Commits an operation that the caller has [assembled](crate::engine). An
    /// [`Operation::Overwrite`] creates a table that is not there.
    ///
    /// It lands after whatever others have committed since its
    /// [read version](Commit::read_version), or fails with [`Error::Conflict`]. Deletions from one
    /// fragment are merged as long as they are of different rows.
    pub fn commit(location: impl Into<Location>, operation: Operation) -> Commit {
        Commit {
            location: location.into(),
            operation,
            read_version: None,
            session: None,
            properties: BTreeMap::new(),
            naming: Naming::default(),
            retries: Retries::default(),
            stable_row_ids: false,
            allow_overlays: false,
        }
    }
}

impl Commit {
    /// The version that the work was based on, or 0 to insist on creating the table. Only an
    /// overwrite and a restore can do without.
    pub fn read_version(mut self, version: u64) -> Self {
        self.read_version = Some(version);
        self
    }

    /// Whether the commit may add overlays. pylance then opens the table only if
    /// `LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES` is set, until a compaction has folded them in.
    /// That variable allows them here too.
    pub fn allow_overlays(mut self, allow: bool) -> Self {
        self.allow_overlays = allow;
        self
    }

    /// Whether the rows of a new table keep their ids for life.
    pub fn stable_row_ids(mut self, stable: bool) -> Self {
        self.stable_row_ids = stable;
        self
    }

    /// Whether a new table names its manifests so that the newest sorts first, as by default.
    pub fn v2_manifest_paths(mut self, v2: bool) -> Self {
        self.naming = if v2 { Naming::V2 } else { Naming::V1 };
        self
    }

    /// Tries again at most this often when another writer takes the version's number first. By
    /// default it gives up only after both 20 tries and 30 seconds.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.retries = Retries::at_most(retries);
        self
    }

    /// A message to record with the new version.
    pub fn commit_message(self, message: impl Into<String>) -> Self {
        self.property(COMMIT_MESSAGE, message)
    }

    /// An entry to record in the transaction.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(key.into(), value.into());
        self
    }

    /// The session of the table that the commit returns, and whose counters count its I/O.
    pub fn session(mut self, session: &Session) -> Self {
        self.session = Some(session.clone());
        self
    }

    async fn run(self) -> Result<Dataset> {
        let session = self.session.unwrap_or_default();
        let store = session.adopt(self.location.into_store()?);
        let read = match (self.read_version, &self.operation) {
            (Some(0), Operation::Overwrite { .. }) => None,
            (Some(number), _) => Some(Version::numbered(&store, number).await?),
            (None, Operation::Overwrite { .. }) => Version::latest(&store).await?,
            (None, Operation::Restore { .. }) => {
                Some(Version::latest(&store).await?.ok_or_else(|| no_table(&store))?)
            }
            (None, other) => {
                let name = other.name();
                return Err(Error::invalid(format_args!("to commit {name}, give a read version")));
            }
        };
        let table = read.as_ref().map(|read| &read.manifest);
        if self.stable_row_ids && table.is_some_and(|table| !table.has_stable_row_ids()) {
            return Err(crate::write::cannot_gain_row_ids(&store));
        }
        let added = Added::by(&self.operation, table);
        if added.overlays && !self.allow_overlays && std::env::var_os(OVERLAY_SWITCH).is_none() {
            return Err(Error::invalid(format_args!(
                "pylance opens a table with overlays only if {OVERLAY_SWITCH} is set; \
                 to add one all the same, allow overlays in the commit or set that variable"
            )));
        }
        added.check(&store).await?;

        let mut transaction = Transaction::new(table.map_or(0, Manifest::version), self.operation);
        transaction.properties = self.properties;
        let read = read.map(|read| Dataset::new(&store, &session, read));
        let litter = Arc::new(Litter::new(store));
        let mut commit = commit::Commit::new(litter, &session, read, transaction);
        commit.config.stable_row_ids = self.stable_row_ids;
        (commit.naming, commit.retries) = (self.naming, self.retries);
        commit.await
    }
}

impl IntoFuture for Commit {
    type Output = Result<Dataset>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

/// What an operation brings that the version it read does not have.
struct Added {
    /// The paths of files below the table's root, and their sizes where those are recorded.
    files: Vec<(String, Option<u64>)>,
    overlays: bool,
}

impl Added {
    fn by(operation: &Operation, table: Option<&Manifest>) -> Self {
        let mut files: Vec<&DataFile> = Vec::new();
        let fragments: Vec<&Fragment> = match operation {
            Operation::Append { fragments, .. }
            | Operation::Overwrite { fragments, .. }
            | Operation::Merge { fragments, .. } => fragments.iter().collect(),
            Operation::Delete { updated_fragments, .. } => updated_fragments.iter().collect(),
            Operation::Update(update) => {
                update.updated_fragments.iter().chain(&update.new_fragments).collect()
            }
            Operation::Rewrite { groups, .. } => {
                groups.iter().flat_map(|group| &group.new_fragments).collect()
            }
            Operation::DataReplacement { replacements, .. } => {
                files.extend(replacements.iter().map(|(_, file)| file));
                Vec::new()
            }
            Operation::DataOverlay { overlays, .. } => {
                files.extend(overlays.iter().map(|(_, overlay)| overlay.file()));
                Vec::new()
            }
            _ => Vec::new(),
        };
        let overlays = matches!(operation, Operation::DataOverlay { .. });
        let mut added = Self { files: Vec::new(), overlays };
        for fragment in fragments {
            let before = table.and_then(|table| table.fragment(fragment.id()));
            let known: HashSet<_> =
                before.iter().flat_map(|each| each.all_files()).map(DataFile::path).collect();
            let is_new = |file: &DataFile| !known.contains(file.path());
            added.overlays |= fragment.overlays().iter().any(|overlay| is_new(overlay.file()));
            files.extend(fragment.all_files().filter(|file| is_new(file)));
            if let (Some(table), Some(deletions)) = (table, fragment.deletion_file())
                && Some(deletions) != before.and_then(Fragment::deletion_file)
                && let Ok(Some(place)) = table.locate_deletions(deletions)
                && place.base.is_none()
            {
                added.files.push((place.path, None));
            }
        }
        if let Operation::CreateIndex(change) = operation {
            for segment in change.added().iter().filter(|segment| segment.base_id().is_none()) {
                let folder = index_folder(segment.id());
                let files =
                    segment.files().map(|(name, size)| (format!("{folder}/{name}"), Some(size)));
                added.files.extend(files);
            }
        }
        let own = files.into_iter().filter(|file| file.base_id().is_none());
        added.files.extend(own.map(|file| (format!("{DATA_DIR}/{}", file.path()), file.size())));
        added
    }

    /// Files that were staged for another table, or cleaned up since, would make a version that
    /// cannot be read.
    async fn check(self, store: &Store) -> Result<()> {
        let check = |(path, recorded): (String, Option<u64>)| async move {
            let size = store.size(&path).await?;
            match recorded.filter(|&recorded| recorded != size) {
                Some(recorded) => Err(Error::invalid(format_args!(
                    "{} has {size} bytes, but the operation says {recorded}",
                    store.locate(&path)
                ))),
                None => Ok(()),
            }
        };
        stream::iter(self.files).map(check).buffer_unordered(CHECKS_AT_ONCE).try_collect().await
    }
}
