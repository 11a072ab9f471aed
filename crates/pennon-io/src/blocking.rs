//! Keeps work that blocks off the threads of a runtime.

/// Starts `work` on tokio's blocking pool. Outside a runtime it runs at once, on this thread.
///
/// The work runs to its end even if the future is dropped. Its panic is passed on.
pub fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> + Send + 'static {
    let started = match tokio::runtime::Handle::try_current() {
        Ok(runtime) => Ok(runtime.spawn_blocking(work)),
        Err(_) => Err(work()),
    };
    async {
        let joined = match started {
            Ok(handle) => handle.await,
            Err(output) => return output,
        };
        match joined.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the task that waits here.
            Err(Err(_)) if tokio::task::try_id().is_some() => std::future::pending().await,
            Err(Err(_)) => panic!("the tokio runtime shut down while a future was still in use"),
        }
    }
}

/// Like [`unblock`], for a few small writes and syncs that the caller waits for at once.
///
/// A thread that blocks on a multi-threaded runtime from outside does them itself. It holds up no
/// task by that, and waking another thread and being woken would take longer than the writes.
/// Unlike [`unblock`], this starts only when it is polled.
pub async fn unblock_briefly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    use tokio::runtime::{Handle, RuntimeFlavor};
    let has_workers =
        Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    if has_workers && tokio::task::try_id().is_none() { work() } else { unblock(work).await }
}
