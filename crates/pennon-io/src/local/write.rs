//! Writes local files so that each appears whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::sys;

/// Write-back starts whenever this much more has been written.
const WRITE_BACK_BYTES: u64 = 8 << 20;

/// A file under a temporary name beside its final one. Dropping it removes that name.
#[derive(Debug)]
pub(crate) struct Draft {
    file: BufWriter<fs::File>,
    temporary: PathBuf,
    target: PathBuf,
    renamed: bool,
    written: u64,
    written_back: u64,
}

impl Draft {
    pub(crate) fn new(target: PathBuf) -> io::Result<Self> {
        let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // pylance's cleanup knows this prefix, and removes what a crash has left.
        let temporary = folder.join(format!(".tmp{}", uuid::Uuid::new_v4().simple()));
        let file = match fs::File::create_new(&temporary) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                make_folder(folder)?;
                fs::File::create_new(&temporary)
            }
            file => file,
        };
        let file = BufWriter::with_capacity(64 << 10, file?);
        Ok(Self { file, temporary, target, renamed: false, written: 0, written_back: 0 })
    }

    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        let behind = self.written - self.file.buffer().len() as u64 - self.written_back;
        if behind >= WRITE_BACK_BYTES {
            sys::start_write_back(self.file.get_ref(), self.written_back, behind);
            self.written_back += behind;
        }
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> io::Result<()> {
        self.file.flush()?;
        self.file.get_ref().sync_data()
    }

    /// Takes the final name from any file that has it.
    pub(crate) fn replace(mut self) -> io::Result<()> {
        self.file.flush()?;
        fs::rename(&self.temporary, &self.target)?;
        self.renamed = true;
        Ok(())
    }

    /// Takes the final name only if it is free.
    pub(crate) fn claim(mut self) -> io::Result<()> {
        self.file.flush()?;
        let linked = fs::hard_link(&self.temporary, &self.target);
        // Some file systems have no links but can rename without replacing.
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        if linked.as_ref().is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied)
        }) {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            return Ok(renameat_with(
                CWD,
                &self.temporary,
                CWD,
                &self.target,
                RenameFlags::NOREPLACE,
            )?);
        }
        linked
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.renamed {
            // Nothing refers to the name, so one that stays only takes up room.
            let _ = fs::remove_file(&self.temporary);
        }
    }
}

/// Makes a folder and any above it, each durable in its parent.
fn make_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent() else { return Ok(()) };
    let mut made = fs::create_dir(folder);
    if made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        make_folder(parent)?;
        made = fs::create_dir(folder);
    }
    match made {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => sync_folder(parent),
    }
}

/// Makes the names in a folder durable, where the platform and the file system offer that.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    if cfg!(windows) {
        return Ok(());
    }
    match fs::File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}
