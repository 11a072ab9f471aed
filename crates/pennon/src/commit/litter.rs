//! The files of a change that no manifest names yet.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::try_join_all;
use pennon_io::{Store, unblock};

use crate::{Error, Result};

/// Removes its files when it is dropped. Whoever may still finish a file holds it until then.
pub(crate) struct Litter {
    pub(crate) store: Store,
    paths: Mutex<Vec<String>>,
}

impl Litter {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, paths: Mutex::default() }
    }

    fn paths(&self) -> MutexGuard<'_, Vec<String>> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, paths: impl IntoIterator<Item = String>) {
        self.paths().extend(paths);
    }

    /// Adds a small file, whose content is durable on return.
    pub(super) async fn put(self: &Arc<Self>, path: String, content: Vec<u8>) -> Result<()> {
        let this = self.clone();
        unblock(move || {
            let mut sink = this.store.create(&path)?;
            let written = sink.write_all(&content);
            written.map_err(|source| Error::Io { path: sink.path().into(), source })?;
            // Noted first, since a store that reports a failure may have made the file all the same.
            this.add([path]);
            Ok(sink.finish()?)
        })
        .await
    }

    /// Makes the files' names durable. Their content is so already.
    pub(crate) async fn sync(&self) -> Result<()> {
        let folder = |path: &String| Some(path.rsplit_once('/')?.0.to_owned());
        let folders: BTreeSet<_> = self.paths().iter().filter_map(folder).collect();
        try_join_all(folders.iter().map(|folder| self.store.sync_folder(folder))).await?;
        Ok(())
    }

    /// Gives up the files, since a manifest may be about to name them.
    pub(crate) fn release(&self) -> Vec<String> {
        std::mem::take(&mut self.paths())
    }

    /// Leaves the files, durable, to whoever gets `outcome`, or removes them if that is an error.
    pub(crate) async fn hand_over<T>(&self, outcome: Result<T>) -> Result<T> {
        let outcome = match outcome {
            Ok(done) => self.sync().await.map(|()| done),
            failed => failed,
        };
        match outcome.is_ok() {
            true => drop(self.release()),
            false => self.sweep().await,
        }
        outcome
    }

    /// Removes the files now. One that stays does no harm beyond the room that it takes.
    pub(crate) async fn sweep(&self) {
        loop {
            let Some(path) = self.paths().pop() else { return };
            if let Err(error) = self.store.delete(&path).await {
                tracing::warn!(%error, "a file of a failed write could not be removed");
            }
            self.discard_own_folder(&path);
        }
    }

    /// A folder such as `_indices/UUID` belongs to its files, and goes with the last of them.
    fn discard_own_folder(&self, path: &str) {
        if let Some((folder, _)) = path.rsplit_once('/').filter(|(folder, _)| folder.contains('/'))
        {
            self.store.discard_folder(folder);
        }
    }
}

impl Drop for Litter {
    fn drop(&mut self) {
        for path in self.release() {
            self.store.discard(&path);
            self.discard_own_folder(&path);
        }
    }
}
