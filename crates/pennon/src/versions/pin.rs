//! Keeps cleanup off an old version while a tag or a restore comes to depend on it.
//!
//! The holder writes its pin and then looks for the manifest. Cleanup removes the manifest and
//! then looks for pins, tags and new versions, in that order. So one of them sees the other.
//!
//! A cleanup that sees a holder puts the manifest back. Until it knows, it has a pin of its own,
//! which keeps other cleanups off the files.

use std::fmt::Display;

use bytes::Bytes;
use pennon_io::Store;

use crate::Result;
use crate::history::Version;

/// Every Lance reader ignores such a name, and every cleanup removes one that a crash has left.
const PREFIX: &str = "_versions/.tmp-pin-";
const CLEANUP: &str = "cleanup";

pub(crate) struct Pin {
    store: Store,
    path: Option<String>,
}

impl Pin {
    /// Runs `work` on a version that pennon's cleanup leaves alone meanwhile.
    pub(crate) async fn hold<T, F: Future<Output = Result<T>>>(
        store: &Store,
        number: u64,
        work: impl FnOnce(Version) -> F,
    ) -> Result<T> {
        let pin = Self::put(store, number).await?;
        let done = match Version::numbered(store, number).await {
            Ok(version) => work(version).await,
            Err(error) => Err(error),
        };
        pin.release().await;
        done
    }

    /// Tells other cleanups that manifests which are gone may yet be put back.
    pub(crate) async fn for_cleanup(store: &Store) -> Result<Self> {
        Self::put(store, CLEANUP).await
    }

    async fn put(store: &Store, subject: impl Display) -> Result<Self> {
        let path = format!("{PREFIX}{subject}-{}", uuid::Uuid::new_v4().simple());
        let pin = Self { store: store.clone(), path: Some(path.clone()) };
        store.put(&path, Bytes::new()).await?;
        Ok(pin)
    }

    pub(crate) async fn release(mut self) {
        if let Some(path) = &self.path
            && self.store.delete(path).await.is_ok()
        {
            self.path = None;
        }
    }

    pub(crate) fn is_for_cleanup(path: &str) -> bool {
        path.strip_prefix(PREFIX).is_some_and(|subject| subject.starts_with(CLEANUP))
    }

    /// The version that the file at `path` pins, if it is a pin.
    pub(crate) fn version_of(path: &str) -> Option<u64> {
        path.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok()
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| self.store.discard(path));
    }
}
