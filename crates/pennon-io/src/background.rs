//! Requests that nobody waits for, and those that destructors start.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// Each with the process that started it, since a forked child cannot wait for its parent's.
static STARTED: Mutex<Vec<(u32, JoinHandle<()>)>> = Mutex::new(Vec::new());

pub(crate) fn start(runtime: &Handle, work: impl Future<Output = ()> + Send + 'static) {
    let task = runtime.spawn(work);
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if started.len() == started.capacity() {
        started.retain(|(_, task)| !task.is_finished());
    }
    started.push((std::process::id(), task));
}

/// Starts `work` here, and leaves to the runtime whatever of it has to wait.
pub(crate) async fn detach(work: impl Future<Output = ()> + Send + 'static) {
    let Ok(runtime) = Handle::try_current() else { return work.await };
    let mut work = Box::pin(work);
    if (&mut work).now_or_never().is_none() {
        start(&runtime, work);
    }
}

/// Waits up to `patience` until object stores have the hints of commits, and are rid of the files
/// and unfinished uploads of failed writes. Call it before a runtime shuts down.
pub async fn settle(patience: Duration) {
    let next = || STARTED.lock().unwrap_or_else(PoisonError::into_inner).pop();
    let all = async {
        while let Some((process, task)) = next() {
            if process == std::process::id() {
                drop(task.await);
            }
        }
    };
    let _ = tokio::time::timeout(patience, all).await;
}
