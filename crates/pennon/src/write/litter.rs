//! The files of a write that no manifest names yet.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pennon_io::Store;

/// Removes its files when it is dropped. Whoever may still finish a file holds it until then.
pub(super) struct Litter {
    pub(super) store: Store,
    paths: Mutex<Vec<String>>,
}

impl Litter {
    pub(super) fn new(store: Store) -> Self {
        Self { store, paths: Mutex::default() }
    }

    fn paths(&self) -> MutexGuard<'_, Vec<String>> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, paths: impl IntoIterator<Item = String>) {
        self.paths().extend(paths);
    }

    /// Gives up the files, since a manifest may be about to name them.
    pub(super) fn release(&self) -> Vec<String> {
        std::mem::take(&mut self.paths())
    }

    /// Removes the files now. One that stays does no harm beyond the room that it takes.
    pub(super) async fn sweep(&self) {
        loop {
            let Some(path) = self.paths().pop() else { return };
            if let Err(error) = self.store.delete(&path).await {
                tracing::warn!(%error, "a file of a failed write could not be removed");
            }
        }
    }
}

impl Drop for Litter {
    fn drop(&mut self) {
        self.release().iter().for_each(|path| self.store.discard(path));
    }
}
