//! The local file system.

mod file;
mod scratch;
mod sys;
mod write;

use std::path::Path;
use std::{fs, io};

pub(crate) use self::file::{LocalFile, read_whole};
pub(crate) use self::scratch::Scratch;
pub(crate) use self::write::{Draft, sync_folder};

/// The names in a folder. A folder that is not there has none.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(e) if matches!(e.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry?;
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}
