//! The commit point: creating a manifest if it is absent, and finding out whether that happened.

use pennon_io::Store;
use pennon_table::layout;

use crate::history::{Version, read_if_present};
use crate::{Error, Result};

/// Tries to create the manifest. False if another writer has taken its number. After any error but
/// [`Error::CommitUnknown`], it is certain that the manifest is not there.
pub(super) async fn publish(store: &Store, next: &Version) -> Result<bool> {
    let version = next.manifest.version();
    let path = next.naming.manifest_path(version);
    let Err(failure) = store.put_if_absent(&path, next.bytes.clone()).await else {
        return Ok(true);
    };
    let unknown = |source| Error::CommitUnknown { version, source: Box::new(source) };
    let taken = matches!(failure, pennon_io::Error::AlreadyExists { .. });
    match read_if_present(store, &path).await.map_err(unknown)? {
        // The manifest holds the transaction's UUID, so nobody else's is equal to it.
        Some(stored) if stored == next.bytes => {
            let synced = store.sync_folder(layout::VERSIONS_DIR).await;
            synced.map(|()| true).map_err(|error| unknown(error.into()))
        }
        Some(_) => Ok(false),
        None if taken => Ok(false),
        // A request to an object store may still take effect after it has timed out.
        None if !store.is_local() && !was_refused(&failure) => Err(unknown(failure.into())),
        None => Err(failure.into()),
    }
}

/// Whether the store has said that it will not do the request.
fn was_refused(failure: &pennon_io::Error) -> bool {
    use std::io::ErrorKind::{PermissionDenied, Unsupported};
    match failure {
        pennon_io::Error::Io { source, .. } => {
            matches!(source.kind(), PermissionDenied | Unsupported)
        }
        _ => true,
    }
}
