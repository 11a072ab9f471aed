//! Local files and folders for what does not fit in memory. Only their owner can read them, and
//! they go when they are dropped.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{Path, PathBuf};

fn unused_path(parent: &Path) -> PathBuf {
    parent.join(format!("pennon-spill-{}", uuid::Uuid::new_v4()))
}

/// A file in `parent` that the system removes once it is closed, even if the process is killed.
pub fn spill_file(parent: &Path) -> io::Result<File> {
    let (path, mut options) = (unused_path(parent), File::options());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // FILE_FLAG_DELETE_ON_CLOSE
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::custom_flags(&mut options, 0x0400_0000);
    let file = options.read(true).write(true).create_new(true).open(&path)?;
    #[cfg(not(windows))]
    fs::remove_file(&path)?;
    Ok(file)
}

/// A new folder, which is removed with its content when this is dropped.
#[derive(Debug)]
pub struct SpillFolder(PathBuf);

impl SpillFolder {
    /// Makes the folder in `parent`.
    pub fn new(parent: &Path) -> io::Result<Self> {
        let (path, builder) = (std::path::absolute(unused_path(parent))?, &mut DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(&path).map(|()| Self(path))
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for SpillFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};

    use super::*;

    #[test]
    fn nothing_is_left_behind() {
        let parent = tempfile::tempdir().unwrap();
        let folder = SpillFolder::new(parent.path()).unwrap();
        fs::write(folder.path().join("run"), "rows").unwrap();
        let mut file = spill_file(parent.path()).unwrap();
        file.write_all(b"keys").and_then(|()| file.rewind()).unwrap();
        assert_eq!(io::read_to_string(&file).unwrap(), "keys");
        drop((file, folder));
        assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
    }
}
