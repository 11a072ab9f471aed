//! Moves bytes between stores and code that does no I/O. Knows nothing of Lance's layouts.
//!
//! A [`Store`] is a local folder or a prefix in an [`object_store::ObjectStore`]. A [`File`]
//! drives [`pennon_format::Task`]s. Local bytes that are in the page cache are read on the calling
//! thread, in the first poll; so are local folders and file attributes. Other reads, and
//! everything that waits for a disk to sync, go to tokio's blocking pool if there is one, but
//! see [`unblock_briefly`].
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> pennon_io::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! let store = pennon_io::Store::local(folder.path())?;
//! store.put_if_absent("notes/first", "hello".into()).await?;
//! assert!(store.put_if_absent("notes/first", "again".into()).await.is_err());
//! assert_eq!(store.read("notes/first").await?, "hello");
//! # Ok(())
//! # }
//! ```

mod background;
#[cfg(feature = "cloud")]
mod cloud;
mod coalesce;
mod counters;
mod driver;
mod error;
mod listing;
mod local;
mod options;
#[cfg(feature = "probe")]
#[doc(hidden)]
pub mod probe;
#[cfg(not(feature = "probe"))]
mod probe;
mod remote;
mod sink;
mod spill;
mod store;
mod upload;
mod uri;

pub use background::settle;
pub use counters::{IoCounters, IoStats};
pub use driver::File;
pub use error::{Error, Result};
pub use listing::Listed;
pub use object_store;
pub use options::StorageOptions;
pub use sink::Sink;
pub use spill::{SpillFolder, spill_file};
pub use store::Store;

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
