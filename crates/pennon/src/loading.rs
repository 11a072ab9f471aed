//! Has one task load what a snapshot shares, while the others wait for it.
//!
//! The waiting only saves work: after it, a task that still finds nothing loads for itself.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tokio::sync::{RwLock, RwLockWriteGuard};

use crate::Result;

#[derive(Default)]
pub(crate) struct Loading {
    /// Those who wait go on all at once. Handing a lock along would stall them behind any that is
    /// not being polled.
    gate: RwLock<()>,
    /// The process that began, or 0. A forked child cannot wait for its parent's task.
    process: AtomicU32,
}

impl Loading {
    /// The first task holds what this gives while it loads.
    pub(crate) async fn begin_or_wait(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        let (first, process) = (self.gate.try_write().ok(), std::process::id());
        if first.is_some() {
            self.process.store(process, Relaxed);
        } else if [0, process].contains(&self.process.load(Relaxed)) {
            drop(self.gate.read().await);
        }
        first
    }
}

/// A value that is loaded on first use, and kept.
pub(crate) struct Loaded<T> {
    value: OnceLock<T>,
    loading: Loading,
}

impl<T> Default for Loaded<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), loading: Loading::default() }
    }
}

impl<T> Loaded<T> {
    pub(crate) fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub(crate) async fn get_or_load<F>(&self, load: impl FnOnce() -> F) -> Result<&T>
    where
        F: Future<Output = Result<T>>,
    {
        let _first = if self.get().is_none() { self.loading.begin_or_wait().await } else { None };
        match self.get() {
            Some(value) => Ok(value),
            None => load().await.map(|value| self.value.get_or_init(|| value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn one_who_waits_is_not_held_up_by_another_that_nobody_polls() {
        let loading = Loading::default();
        let first = loading.begin_or_wait().now_or_never().unwrap();
        let mut waiting = [(); 2].map(|()| Box::pin(loading.begin_or_wait()));
        assert!(waiting.iter_mut().all(|each| each.now_or_never().is_none()));
        drop(first);
        assert!((&mut waiting[1]).now_or_never().is_some());
    }
}
