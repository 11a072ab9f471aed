//! Keeps cleanup off an old version while a tag or a restore comes to depend on it.
//!
//! The holder writes its pin and then looks for the manifest. Cleanup removes the manifest and
//! then looks for pins, tags and new versions, in that order. So one of them sees the other.

use bytes::Bytes;
use pennon_io::Store;

use crate::Result;
use crate::history::Version;

/// Every Lance reader ignores such a name, and every cleanup removes one that a crash has left.
const PREFIX: &str = "_versions/.tmp-pin-";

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
        let path = format!("{PREFIX}{number}-{}", uuid::Uuid::new_v4().simple());
        let mut pin = Self { store: store.clone(), path: Some(path.clone()) };
        store.put(&path, Bytes::new()).await?;
        let done = match Version::numbered(store, number).await {
            Ok(version) => work(version).await,
            Err(error) => Err(error),
        };
        if store.delete(&path).await.is_ok() {
            pin.path = None;
        }
        done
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
