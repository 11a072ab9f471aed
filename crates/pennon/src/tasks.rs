//! Spreads work over the workers of the current tokio runtime, if there is one.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use futures::future::poll_immediate;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::{Error, Result};

/// A remote store's latency needs at least this many pieces of a read under way.
pub(crate) const REMOTE_PIECES: usize = 16;

/// A task's panic reaches whoever awaits it, so a poisoned lock has nothing to add.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many tasks can run at once. Zero outside a runtime.
pub(crate) fn workers() -> usize {
    Handle::try_current().map_or(0, |runtime| runtime.metrics().num_workers())
}

/// A task that stops when this is dropped, and whose panic is passed on.
pub(crate) struct Spawned<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Spawned<T> {
    pub(crate) fn new(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> Future for Spawned<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let joined = ready!(Pin::new(&mut self.0).poll(context));
        Poll::Ready(joined.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => Err(Error::invalid("the tokio runtime shut down during the read")),
        }))
    }
}

impl<T> Drop for Spawned<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Does here as much of `work` as needs no waiting, and the rest in a task. A stream's work must
/// not stand still when nobody polls the stream, since other reads may be waiting for its files.
pub(crate) async fn unstalled<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut work = Box::pin(work);
    match poll_immediate(&mut work).await {
        Some(done) => done,
        None if workers() > 0 => Spawned::new(work).await,
        None => work.await,
    }
}

/// Runs `unit` for `0..units`, and gives the results in order. The caller works too, and each
/// thread takes the next unit when it is free, so the longest units should come first.
pub(crate) async fn fan_out<T, F>(
    units: usize,
    unit: impl Fn(usize) -> F + Send + Sync + 'static,
) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send,
{
    let shared = Arc::new((unit, AtomicUsize::new(0)));
    let work = || {
        let shared = shared.clone();
        async move {
            let ((unit, next), mut done) = (&*shared, Vec::new());
            loop {
                let index = next.fetch_add(1, Relaxed);
                if index >= units {
                    return Ok(done);
                }
                done.push((index, unit(index).await.inspect_err(|_| next.store(units, Relaxed))?));
            }
        }
    };
    // A worker keeps the task that it spawned last for itself, so that one would be no help.
    let spare = usize::from(tokio::task::try_id().is_some());
    let helpers = workers().min(units).saturating_sub(1);
    let helpers: Vec<_> = (0..helpers + spare.min(helpers)).map(|_| Spawned::new(work())).collect();
    let mut done = work().await?;
    for helper in helpers {
        if done.len() < units {
            done.extend(helper.await?);
        }
    }
    done.sort_unstable_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

/// Gives the executor a turn. Unlike tokio's, this wakes any executor at once.
pub(crate) async fn yield_now() {
    let mut first = true;
    let once = |context: &mut Context<'_>| {
        if !std::mem::take(&mut first) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(once).await;
}
