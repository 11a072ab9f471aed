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
mod blocking;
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
pub use blocking::{unblock, unblock_briefly};
pub use counters::{IoCounters, IoStats};
pub use driver::File;
pub use error::{Error, Result};
pub use listing::Listed;
pub use object_store;
pub use options::StorageOptions;
pub use sink::Sink;
pub use spill::{SpillFolder, spill_file};
pub use store::Store;
