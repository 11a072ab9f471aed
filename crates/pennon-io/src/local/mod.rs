//! The local file system.

mod file;
mod scratch;
mod sys;
mod write;

use std::path::Path;
use std::{fs, io};

pub(crate) use self::file::{LocalFile, read_whole};
pub(crate) use self::scratch::Scratch;
pub(crate) use self::write::{Draft, remove_empty_folder, remove_file, sync_folder};
use crate::Listed;
use crate::probe::Call;

pub(crate) fn size(file: &Path) -> io::Result<u64> {
    Ok(Call::Look(file).make(|| fs::metadata(file))?.len())
}

fn entries(folder: &Path) -> io::Result<fs::ReadDir> {
    Call::Look(folder).make(|| fs::read_dir(folder))
}

/// The names in a folder. A folder that is not there has none.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match entries(folder) {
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

/// The files below a folder, with paths from it. Links below it are not followed, and what
/// vanishes meanwhile is left out.
pub(crate) fn walk(root: &Path) -> io::Result<Vec<Listed>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        let entries = match entries(&root.join(&folder)) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => continue,
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let facts = match entry.metadata() {
                Err(error) if error.kind() == NotFound => continue,
                facts => facts?,
            };
            let path = format!("{folder}{name}");
            match facts.is_dir() {
                true => folders.push(path + "/"),
                false => {
                    files.push(Listed { path, size: facts.len(), modified: facts.modified()? })
                }
            }
        }
    }
    Ok(files)
}
