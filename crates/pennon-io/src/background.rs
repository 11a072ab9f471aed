//! Requests that destructors start and cannot wait for.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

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

/// Waits up to `patience` until object stores are rid of what failed writes had put there: their
/// files and their unfinished uploads. Call it before a runtime shuts down.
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
