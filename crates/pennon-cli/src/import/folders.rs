//! Finds the files in the folders that an import names.

use std::path::{Path, PathBuf};

use crate::error::{Result, Within, fail};
use crate::format::FileFormat;
use crate::terminal::{counted, say};

/// Deeper than this, a link leads in a circle.
const MAX_DEPTH: usize = 32;

/// `paths`, with each folder replaced by its files in the order of their names. Unless `any_file`
/// goes, those are the ones whose extension names a format.
pub(super) fn expand(paths: &[PathBuf], any_file: bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new("-") || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let (name, mut found) = (path.display(), Vec::new());
        if path.join("_versions").is_dir() {
            fail!(hint: "export it to a file, and import that"; "{name} is a table");
        }
        walk(path, 0, &mut found)?;
        let (known, others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|file| any_file || FileFormat::of(file).is_some());
        if known.is_empty() {
            fail!(hint: "say --format if their extensions do not tell"; "{name} has no files to import");
        }
        if let Some(other) = others.first() {
            let (count, other) = (counted(others.len() as u64, "file"), other.display());
            say(format_args!("note: left out {count} of no known format, such as {other}"));
        }
        let mut below = known.iter().filter_map(|file| file.parent()?.strip_prefix(path).ok());
        if let Some(keyed) = below.find(|folder| folder.to_string_lossy().contains('=')) {
            let keyed = keyed.display();
            say(format_args!("warning: folder names such as {keyed} do not become columns"));
        }
        files.extend(known);
    }
    Ok(files)
}

fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result {
    if depth > MAX_DEPTH {
        fail!("{}: folders are nested over {MAX_DEPTH} deep", folder.display());
    }
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.within(folder.display())?;
    entries.sort_by_cached_key(std::fs::DirEntry::file_name);
    for entry in entries {
        // Such as .DS_Store and _SUCCESS.
        if matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..]) {
            continue;
        }
        let path = entry.path();
        if path.is_dir() { walk(&path, depth + 1, files)? } else { files.push(path) }
    }
    Ok(())
}
