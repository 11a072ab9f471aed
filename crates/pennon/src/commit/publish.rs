//! The commit point: creating a manifest if it is absent, and finding out whether that happened.

use std::time::Duration;

use pennon_io::Store;
use pennon_table::layout;

use super::retry::pause;
use crate::history::{Version, read_if_present};
use crate::{Error, Result};

/// The milliseconds between looks for a manifest whose put may still be under way.
const PAUSES: [u64; 5] = [25, 50, 100, 200, 400];

/// Tries to create the manifest. False if another writer has taken its number. After any error but
/// [`Error::CommitUnknown`], it is certain that the manifest is not there.
pub(crate) async fn publish(store: &Store, next: &Version) -> Result<bool> {
    let version = next.manifest.version();
    let path = next.naming.manifest_path(version);
    let Err(failure) = store.put_if_absent(&path, next.bytes.clone()).await else {
        return Ok(true);
    };
    let unknown = |source| Error::CommitUnknown { version, source: Box::new(source) };
    let taken = matches!(failure, pennon_io::Error::AlreadyExists { .. });
    // A request to an object store may take effect after it has timed out. Even "taken" settles
    // nothing: S3 says so while another put is under way, which may be our own first attempt.
    let may_land = !store.is_local() && (taken || !was_refused(&failure));
    let mut stored = read_if_present(store, &path).await.map_err(unknown)?;
    for milliseconds in PAUSES {
        if may_land && stored.is_none() {
            pause(Duration::from_millis(milliseconds)).await;
            stored = read_if_present(store, &path).await.map_err(unknown)?;
        }
    }
    match stored {
        // The manifest holds the transaction's UUID, so nobody else's is equal to it.
        Some(stored) if stored == next.bytes => {
            let synced = store.sync_folder(layout::VERSIONS_DIR).await;
            synced.map(|()| true).map_err(|error| unknown(error.into()))
        }
        Some(_) => Ok(false),
        None if may_land => Err(unknown(failure.into())),
        None if taken => Ok(false),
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
