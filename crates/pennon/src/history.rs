//! Finds and loads a table's manifests.

use bytes::Bytes;
use futures::future::join;
use pennon_io::Store;
use pennon_table::layout::{Naming, VERSIONS_DIR};
use pennon_table::{Committed, Manifest};

use crate::versions::{Survey, read_hint};
use crate::{Error, Result};

/// One version, as it is stored.
#[derive(Clone)]
pub(crate) struct Version {
    pub(crate) manifest: Manifest,
    pub(crate) naming: Naming,
    /// The manifest file, which tells this version from one of the same number in a table that
    /// has taken this table's place.
    pub(crate) bytes: Bytes,
}

/// The versions that a table has, ascending. There is at least one.
pub(crate) struct History {
    pub(crate) naming: Naming,
    pub(crate) versions: Vec<u64>,
}

impl History {
    /// `None` if there is no table.
    pub(crate) async fn list(store: &Store) -> Result<Option<Self>> {
        Self::of(store, &store.list(VERSIONS_DIR).await?)
    }

    /// The latest version, and perhaps not all the others. V2 names sort newest first.
    pub(crate) async fn recent(store: &Store) -> Result<Option<Self>> {
        let is_v2 = |name: &str| matches!(Naming::parse(name), Some((Naming::V2, _)));
        Self::of(store, &store.list_start(VERSIONS_DIR, is_v2).await?)
    }

    fn of(store: &Store, names: &[String]) -> Result<Option<Self>> {
        let latest = Naming::latest(names).map_err(|e| e.within(store.locate(VERSIONS_DIR)))?;
        Ok(latest.map(|(naming, _)| {
            let mut versions: Vec<_> =
                names.iter().filter_map(|name| Some(Naming::parse(name)?.1)).collect();
            versions.sort_unstable();
            Self { naming, versions }
        }))
    }

    /// Fails if there is no table, or if its newest manifest is missing.
    pub(crate) async fn require(store: &Store) -> Result<Self> {
        let (hint, listed) = join(read_hint(store), Self::list(store)).await;
        let mut listed = listed?;
        if hint > listed.as_ref().map(Self::latest) {
            listed = Box::pin(Survey::after(store, hint)).await?.into_history(store)?;
        }
        listed.ok_or_else(|| no_table(store))
    }

    pub(crate) fn latest(&self) -> u64 {
        self.versions[self.versions.len() - 1]
    }
}

impl Version {
    /// `None` if there is no such manifest.
    pub(crate) async fn load(store: &Store, naming: Naming, number: u64) -> Result<Option<Self>> {
        let bytes = read_if_present(store, &naming.manifest_path(number)).await?;
        bytes.map(|bytes| Self::decode(store, naming, number, bytes)).transpose()
    }

    pub(crate) fn decode(store: &Store, naming: Naming, number: u64, bytes: Bytes) -> Result<Self> {
        let path = || store.locate(&naming.manifest_path(number));
        let manifest = Manifest::decode(bytes.clone()).map_err(|error| error.within(path()))?;
        if manifest.version() != number {
            let message = format!("it holds version {}, not {number}", manifest.version());
            return Err(Error::corrupt(path(), message));
        }
        Ok(Self { manifest, naming, bytes })
    }

    /// `None` if there is no table. Fails if the newest manifest is missing.
    pub(crate) async fn latest(store: &Store) -> Result<Option<Self>> {
        let (hint, listed) = join(read_hint(store), Self::last_listed(store)).await;
        let listed = listed?;
        if hint <= listed.as_ref().map(|listed| listed.manifest.version()) {
            return Ok(listed);
        }
        let survey = Box::pin(Survey::after(store, hint)).await?;
        let Some(history) = survey.into_history(store)? else { return Ok(None) };
        match Self::newest_of(store, &history).await? {
            None => Self::last_listed(store).await,
            newest => Ok(newest),
        }
    }

    async fn newest_of(store: &Store, history: &History) -> Result<Option<Self>> {
        Self::load(store, history.naming, history.latest()).await.map_err(Error::with_way_back)
    }

    async fn last_listed(store: &Store) -> Result<Option<Self>> {
        // Between the listing and the read, others may commit and clean up.
        let mut missed = None;
        while let Some(history) = History::recent(store).await? {
            if missed.replace(history.latest()) == Some(history.latest()) {
                let path = store.locate(&history.naming.manifest_path(history.latest()));
                return Err(Error::corrupt(path, "it is listed, but cannot be read"));
            }
            if let Some(version) = Self::newest_of(store, &history).await? {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    pub(crate) async fn numbered(store: &Store, number: u64) -> Result<Self> {
        for naming in [Naming::V2, Naming::V1] {
            if let Some(version) = Self::load(store, naming, number).await? {
                return Ok(version);
            }
        }
        Err(no_version(store, number, History::require(store).await?.latest()))
    }

    /// The transaction that made this version, if it was recorded and is still there.
    pub(crate) async fn transaction(&self, store: &Store) -> Result<Option<Committed>> {
        let blame = |error: pennon_format::Error| error.within(self.path(store));
        if let Some(inline) = self.manifest.transaction().map_err(blame)? {
            return Ok(Some(inline));
        }
        let Some(path) = self.manifest.transaction_path().map_err(blame)? else { return Ok(None) };
        let decode =
            |bytes: Bytes| Committed::decode(&bytes).map_err(|e| e.within(store.locate(&path)));
        Ok(read_if_present(store, &path).await?.map(decode).transpose()?)
    }

    /// Where the manifest is, for messages.
    pub(crate) fn path(&self, store: &Store) -> String {
        store.locate(&self.naming.manifest_path(self.manifest.version()))
    }
}

pub(crate) async fn read_if_present(store: &Store, path: &str) -> Result<Option<Bytes>> {
    match store.read(path).await {
        Err(pennon_io::Error::NotFound { .. }) => Ok(None),
        bytes => Ok(Some(bytes?)),
    }
}

pub(crate) fn no_table(store: &Store) -> Error {
    Error::NotFound { message: format!("{store}: no table was found here") }
}

pub(crate) fn no_version(store: &Store, number: u64, latest: u64) -> Error {
    let message = format!("{store}: version {number} was not found; the latest is {latest}");
    Error::NotFound { message }
}

pub(crate) fn already_exists(store: &Store) -> Error {
    let message = format!("{store}: the table already exists; append to it or overwrite it");
    Error::AlreadyExists { message }
}
