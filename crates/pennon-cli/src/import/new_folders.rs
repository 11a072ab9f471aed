//! The folders that a first import makes, which go again if it fails or is interrupted.
//!
//! The library removes the files. Only a folder that was missing before, and is empty, is removed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use pennon::Store;

/// The folders that a new table's first commit writes into.
const INSIDE: [&str; 3] = ["data", "_transactions", "_versions"];

static MISSING: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Notes what is missing for a table in `store`, before anything is written there.
pub(super) fn note(store: &Store) {
    if store.is_local() {
        MISSING.get_or_init(|| missing(Path::new(&store.to_string())));
    }
}

/// Removes those that are empty. No thread may be writing any more.
pub(crate) fn remove_empty() {
    MISSING.get().into_iter().flatten().for_each(|folder| drop(fs::remove_dir(folder)));
}

/// Each comes before the folder around it.
fn missing(table: &Path) -> Vec<PathBuf> {
    let is_missing = |path: &Path| {
        path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    };
    let inside = INSIDE.into_iter().map(|name| table.join(name)).filter(|path| is_missing(path));
    let around = table.ancestors().take_while(|path| is_missing(path)).map(Path::to_owned);
    let all: Vec<PathBuf> = inside.chain(around).collect();
    // `new/../old` is missing only as long as `new` is.
    if all.iter().any(|path| path.ends_with("..")) { Vec::new() } else { all }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_there_already_is_not_noted() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir_all(at("old/data")).unwrap();
        assert_eq!(missing(&at("old")), ["old/_transactions", "old/_versions"].map(at));
        assert_eq!(missing(&at("old/a/t"))[INSIDE.len()..], ["old/a/t", "old/a"].map(at));
        assert!(missing(&at("new/../old")).iter().all(|path| !path.ends_with("data")));
    }
}
