//! Removes a whole table.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use pennon_io::{Store, unblock};

use crate::history::{History, Version, no_table};
use crate::versions::CONCURRENT_FILES;
use crate::{Dataset, Error, Location, Result};

impl Dataset {
    /// Removes a table for good, with **every file below its root**, whoever put it there. A link
    /// is removed, and not followed.
    ///
    /// A place that has files but no manifest that can be read is refused, and one that has no
    /// file is [`Error::NotFound`]. That manifest goes last, so a call that was interrupted can be
    /// made again. Nobody may write to the table meanwhile.
    pub async fn destroy(location: impl Into<Location>) -> Result<()> {
        let store = location.into().into_store()?;
        let files = Vec::from_iter(store.walk("").await?.into_iter().map(|file| file.path));
        // Manifests that the walk has not found are behind a link, and another table's.
        let own = manifests(&store).await?.filter(|(_, proof)| files.contains(proof));
        let Some((others, proof)) = own else {
            if files.is_empty() {
                return Err(no_table(&store));
            }
            return Err(Error::invalid(format_args!(
                "{store}: nothing was removed, since no table's manifest can be read here"
            )));
        };
        let (older, rest) =
            files.into_iter().filter(|path| *path != proof).partition(|path| others.contains(path));
        remove(&store, older).await?;
        remove(&store, rest).await?;
        store.delete(&proof).await?;
        if store.is_local() {
            unblock(move || remove_empty_folders(Path::new(&store.to_string()))).await;
        }
        Ok(())
    }
}

/// The paths of all other manifests, and of the newest that proves this to be a table.
async fn manifests(store: &Store) -> Result<Option<(HashSet<String>, String)>> {
    let Some(History { naming, versions }) = History::list(store).await? else { return Ok(None) };
    for &number in versions.iter().rev() {
        match Version::load(store, naming, number).await {
            Ok(Some(_)) | Err(Error::Unsupported { .. }) => {
                let others = versions.iter().filter(|&&other| other != number);
                let others = others.map(|&other| naming.manifest_path(other)).collect();
                return Ok(Some((others, naming.manifest_path(number))));
            }
            Ok(None) | Err(Error::Corrupt { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

async fn remove(store: &Store, paths: Vec<String>) -> Result<()> {
    let delete = |path: String| async move { store.delete(&path).await };
    Ok(stream::iter(paths).map(delete).buffer_unordered(CONCURRENT_FILES).try_collect().await?)
}

fn remove_empty_folders(root: &Path) {
    let (mut folders, mut next) = (vec![root.to_owned()], 0);
    while let Some(folder) = folders.get(next) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(Vec::from_iter(below.map(|entry| entry.path())));
        next += 1;
    }
    folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
}
