//! Writes local files so that each appears whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::sys;
use crate::probe::Call;

/// Write-back starts whenever this much more has been written.
const WRITE_BACK_BYTES: u64 = 8 << 20;

/// A file under a temporary name beside its final one. Dropping it removes that name.
#[derive(Debug)]
pub(crate) struct Draft {
    file: BufWriter<Temporary>,
    target: PathBuf,
    written: u64,
    written_back: u64,
}

#[derive(Debug)]
struct Temporary {
    file: fs::File,
    path: PathBuf,
    renamed: bool,
}

impl Draft {
    pub(crate) fn new(target: PathBuf) -> io::Result<Self> {
        let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // pylance's cleanup knows this prefix, and removes what a crash has left.
        let path = folder.join(format!(".tmp{}", uuid::Uuid::new_v4().simple()));
        let create = || Call::Create(&path).make(|| fs::File::create_new(&path));
        let file = match create() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                make_folder(folder)?;
                create()
            }
            file => file,
        }?;
        let file = BufWriter::with_capacity(64 << 10, Temporary { file, path, renamed: false });
        Ok(Self { file, target, written: 0, written_back: 0 })
    }

    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        let behind = self.written - self.file.buffer().len() as u64 - self.written_back;
        if behind >= WRITE_BACK_BYTES {
            sys::start_write_back(&self.file.get_ref().file, self.written_back, behind);
            self.written_back += behind;
        }
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> io::Result<()> {
        self.file.flush()?;
        let Temporary { file, path, .. } = self.file.get_ref();
        Call::Sync(path).make(|| file.sync_data())
    }

    /// Takes the final name from any file that has it.
    pub(crate) fn replace(mut self) -> io::Result<()> {
        self.file.flush()?;
        let (Temporary { path, renamed, .. }, target) = (self.file.get_mut(), &self.target);
        Call::Rename(path, target).make(|| fs::rename(&path, target))?;
        *renamed = true;
        Ok(())
    }

    /// Takes the final name only if it is free.
    pub(crate) fn claim(mut self) -> io::Result<()> {
        self.file.flush()?;
        let (path, target) = (&self.file.get_ref().path, &self.target);
        let linked = Call::Link(path, target).make(|| fs::hard_link(path, target));
        // Some file systems have no links but can rename without replacing.
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        if linked.as_ref().is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied)
        }) {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            let rename = || Ok(renameat_with(CWD, path, CWD, target, RenameFlags::NOREPLACE)?);
            return Call::Rename(path, target).make(rename);
        }
        linked
    }
}

impl Write for Temporary {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Call::Write(&self.path).make(|| self.file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if !self.renamed {
            // Nothing refers to the name, so one that stays only takes up room.
            let _ = remove_file(&self.path);
        }
    }
}

pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    Call::Remove(path).make(|| fs::remove_file(path))
}

pub(crate) fn remove_empty_folder(path: &Path) -> io::Result<()> {
    Call::Remove(path).make(|| fs::remove_dir(path))
}

/// Makes a folder and any above it, each durable in its parent.
fn make_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent() else { return Ok(()) };
    let make = || Call::MakeFolder(folder).make(|| fs::create_dir(folder));
    let mut made = make();
    if made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        make_folder(parent)?;
        made = make();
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
    match Call::SyncFolder(folder).make(|| fs::File::open(folder)?.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}
