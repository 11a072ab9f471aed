//! The files of a change that no manifest names yet.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use futures::future::{BoxFuture, join_all, try_join_all};
use pennon_io::{Sink, Store, unblock};

use crate::tasks::lock;
use crate::{Error, Result};

/// For small files, whose cost is the wait for each.
pub(super) const AT_ONCE: usize = 16;

/// Removes its files when it is dropped. Whoever may still finish a file holds it until then.
pub(crate) struct Litter {
    pub(crate) store: Store,
    paths: Mutex<Vec<String>>,
    /// Files that are being finished on other threads.
    under_way: Mutex<Vec<BoxFuture<'static, Result<()>>>>,
    /// How many of those have not arrived, whether or not anybody has seen why.
    missing: AtomicUsize,
}

impl Litter {
    pub(crate) fn new(store: Store) -> Self {
        let (paths, under_way, missing) = Default::default();
        Self { store, paths, under_way, missing }
    }

    fn paths(&self) -> MutexGuard<'_, Vec<String>> {
        lock(&self.paths)
    }

    pub(crate) fn add(&self, paths: impl IntoIterator<Item = String>) {
        self.paths().extend(paths);
    }

    /// Adds a small file, whose content is durable on return.
    pub(super) async fn put(self: &Arc<Self>, path: String, content: Vec<u8>) -> Result<()> {
        let this = self.clone();
        unblock(move || this.write(path, &content)).await
    }

    /// Starts to [`put`](Self::put) a file. It is there after [`sync`](Self::sync), so a commit
    /// sends its own first request meanwhile.
    pub(super) fn start_put(self: &Arc<Self>, path: String, content: Vec<u8>) {
        self.start(move |this| this.write(path, &content));
    }

    /// Likewise starts to finish a file that has been [added](Self::add).
    pub(crate) fn start_finish(self: &Arc<Self>, sink: Sink) {
        self.start(move |_| Ok(sink.finish()?));
    }

    fn start(self: &Arc<Self>, work: impl FnOnce(&Self) -> Result<()> + Send + 'static) {
        let this = self.clone();
        self.missing.fetch_add(1, SeqCst);
        let started = Box::pin(unblock(move || {
            work(&this)?;
            this.missing.fetch_sub(1, SeqCst);
            Ok(())
        }));
        lock(&self.under_way).push(started);
    }

    fn write(&self, path: String, content: &[u8]) -> Result<()> {
        let mut sink = self.store.create(&path)?;
        let written = sink.write_all(content);
        written.map_err(|source| Error::Io { path: sink.path().into(), source })?;
        // Noted first, since a store that reports a failure may have made the file all the same.
        self.add([path]);
        Ok(sink.finish()?)
    }

    /// Each runs to its end, so that no file appears after a sweep.
    async fn wait(&self) -> Result<()> {
        let all = std::mem::take(&mut *lock(&self.under_way));
        join_all(all).await.into_iter().collect()
    }

    /// Waits for the files that are under way, and makes the names of all durable.
    pub(crate) async fn sync(&self) -> Result<()> {
        self.wait().await?;
        if self.missing.load(SeqCst) > 0 {
            let source = std::io::Error::other("a new file was not written");
            return Err(Error::Io { path: self.store.to_string(), source });
        }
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
        drop(self.wait().await);
        let remove = |_| async {
            loop {
                let Some(path) = self.paths().pop() else { return };
                if let Err(error) = self.store.delete(&path).await {
                    tracing::warn!(%error, "a file of a failed write could not be removed");
                }
                self.discard_own_folder(&path);
            }
        };
        let files = self.paths().len();
        join_all((0..files.min(AT_ONCE)).map(remove)).await;
    }

    /// Removes the files without waiting for an object store.
    pub(super) async fn sweep_soon(&self) {
        for path in self.release() {
            self.store.delete_soon(&path).await;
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
