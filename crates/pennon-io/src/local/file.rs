//! Reads a local file through a descriptor that may be taken away between reads.
//!
//! The process keeps a bounded number of descriptors. A file that has lost its own opens again,
//! and checks that it is still the same file.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::SystemTime;
use std::{fs, io};

use arrow_buffer::{Buffer, MutableBuffer};
use bytes::Bytes;
use pennon_format::ByteRange;

use super::sys::{self, Attempt};
use crate::probe::Call;
use crate::unblock;

/// The cold reads of one round are spread over this many threads, to fill a device's queue.
const COLD_THREADS: usize = 16;

/// A quarter of what the process may have open: the rest is the application's.
static MOST_OPEN: LazyLock<usize> =
    LazyLock::new(|| (sys::descriptor_limit().unwrap_or(u64::MAX) / 4).clamp(4, 4096) as usize);

/// The files that hold a descriptor, oldest first.
static OPEN: Mutex<VecDeque<Weak<LocalFile>>> = Mutex::new(VecDeque::new());

#[derive(Debug)]
pub(crate) struct LocalFile {
    path: PathBuf,
    identity: Identity,
    descriptor: Mutex<Option<Arc<Descriptor>>>,
    used_lately: AtomicBool,
}

#[derive(Debug, PartialEq)]
struct Identity {
    size: u64,
    inode: u64,
    modified: Option<SystemTime>,
}

impl From<fs::Metadata> for Identity {
    fn from(file: fs::Metadata) -> Self {
        Self { size: file.len(), inode: sys::inode(&file), modified: file.modified().ok() }
    }
}

impl LocalFile {
    pub(crate) fn open(path: PathBuf) -> io::Result<Arc<Self>> {
        let (descriptor, identity) = Descriptor::open(&path)?;
        let descriptor = Mutex::new(Some(Arc::new(descriptor)));
        let file = Arc::new(Self { path, identity, descriptor, used_lately: false.into() });
        file.enrol();
        Ok(file)
    }

    pub(crate) fn size(&self) -> u64 {
        self.identity.size
    }

    pub(crate) fn is_stale(&self) -> bool {
        !fs::metadata(&self.path).is_ok_and(|now| Identity::from(now) == self.identity)
    }

    pub(super) fn descriptor(self: &Arc<Self>) -> io::Result<Arc<Descriptor>> {
        self.used_lately.store(true, Relaxed);
        if let Some(descriptor) = &*lock(&self.descriptor) {
            return Ok(descriptor.clone());
        }
        let (descriptor, identity) = Descriptor::open(&self.path)?;
        if identity != self.identity {
            return Err(io::Error::other("the file was replaced while it was being read"));
        }
        let descriptor = Arc::new(descriptor);
        let earlier = lock(&self.descriptor).replace(descriptor.clone());
        if earlier.is_none() {
            self.enrol();
        }
        Ok(descriptor)
    }

    /// Counts this file's descriptor, and closes another if there are too many. A file that was
    /// used since its last turn gets a second chance.
    fn enrol(self: &Arc<Self>) {
        let mut open = lock(&OPEN);
        if open.len() >= *MOST_OPEN {
            open.retain(|file| file.strong_count() > 0);
        }
        let mut chances = open.len();
        while open.len() >= *MOST_OPEN {
            let Some(oldest) = open.pop_front().and_then(|file| file.upgrade()) else { continue };
            if chances > 0 && oldest.used_lately.swap(false, Relaxed) {
                chances -= 1;
                open.push_back(Arc::downgrade(&oldest));
            } else {
                *lock(&oldest.descriptor) = None;
            }
        }
        open.push_back(Arc::downgrade(self));
    }

    /// Reads each range into a buffer of its own, on the blocking pool.
    pub(crate) async fn read_cold(
        self: &Arc<Self>,
        reads: &[ByteRange],
    ) -> io::Result<Vec<Buffer>> {
        let mut batches = Vec::new();
        for batch in reads.chunks(reads.len().div_ceil(COLD_THREADS).max(1)) {
            let (file, batch) = (self.clone(), batch.to_vec());
            batches.push(unblock(move || {
                let descriptor = file.descriptor()?;
                let read = |range: &ByteRange| descriptor.read_owned(range, Wait::Yes);
                batch.iter().map(read).collect::<io::Result<Vec<_>>>()
            }));
        }
        let mut buffers = Vec::with_capacity(reads.len());
        for batch in batches {
            buffers.extend(batch.await?);
        }
        Ok(buffers)
    }
}

/// Whether a read may wait for a device. One that may not fails with `WouldBlock`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    No,
    Yes,
}

#[derive(Debug)]
pub(super) struct Descriptor {
    file: fs::File,
    /// Set once the file system has turned down a read that must not wait.
    in_memory: OnceLock<bool>,
}

impl Descriptor {
    fn open(path: &Path) -> io::Result<(Self, Identity)> {
        let file = Call::Look(path).make(|| fs::File::open(path))?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok((Self { file, in_memory: OnceLock::new() }, metadata.into()))
    }

    /// Initialises all of `into`, or fails. Never writes an uninitialised byte.
    pub(super) fn fill(
        &self,
        mut into: &mut [MaybeUninit<u8>],
        mut at: u64,
        wait: Wait,
    ) -> io::Result<()> {
        while !into.is_empty() {
            let in_memory = self.in_memory.get();
            let read = if wait == Wait::Yes || in_memory == Some(&true) {
                match sys::read_at(&self.file, into, at) {
                    Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                    read => read?,
                }
            } else if in_memory.is_some() {
                return Err(io::ErrorKind::WouldBlock.into());
            } else {
                match sys::read_without_waiting(&self.file, into, at) {
                    Attempt::Read(read) => read,
                    Attempt::WouldWait => return Err(io::ErrorKind::WouldBlock.into()),
                    Attempt::Unsupported => {
                        self.in_memory.get_or_init(|| sys::is_in_memory(&self.file));
                        0
                    }
                }
            };
            into = &mut into[read..];
            at += read as u64;
        }
        Ok(())
    }

    /// Reads into a new, aligned buffer that is not zeroed first.
    pub(super) fn read_owned(&self, range: &ByteRange, wait: Wait) -> io::Result<Buffer> {
        let len = usize::try_from(range.len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let mut buffer =
            MutableBuffer::try_with_capacity(len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        // SAFETY: the buffer has room for `len` bytes, and nothing else refers to them.
        let room = unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), len) };
        self.fill(room, range.offset, wait)?;
        // SAFETY: `fill` succeeded, so it initialised `len` bytes.
        unsafe { buffer.set_len(len) };
        Ok(buffer.into())
    }
}

pub(crate) async fn read_whole(path: &Path) -> io::Result<Bytes> {
    let (descriptor, identity) = Descriptor::open(path)?;
    let all = ByteRange::from(0..identity.size);
    let buffer = match descriptor.read_owned(&all, Wait::No) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            unblock(move || descriptor.read_owned(&all, Wait::Yes)).await
        }
        buffer => buffer,
    };
    Ok(Bytes::from_owner(Owner(buffer?)))
}

struct Owner(Buffer);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptors_are_bounded_and_come_back_only_for_the_same_file() {
        let folder = tempfile::tempdir().unwrap();
        let [kept, replaced, other] = ["kept", "replaced", "other"].map(|name| {
            fs::write(folder.path().join(name), name).unwrap();
            LocalFile::open(folder.path().join(name)).unwrap()
        });
        let crowd: Vec<_> =
            (0..*MOST_OPEN + 9).map(|_| LocalFile::open(other.path.clone()).unwrap()).collect();
        let holding = crowd.iter().filter(|file| lock(&file.descriptor).is_some()).count();
        assert_eq!(holding, *MOST_OPEN);

        let read = kept.descriptor().unwrap().read_owned(&(1..4).into(), Wait::Yes).unwrap();
        assert_eq!(read.as_slice(), b"ept");
        fs::write(&replaced.path, "something else").unwrap();
        assert!(replaced.is_stale() && !kept.is_stale());
        assert!(replaced.descriptor().unwrap_err().to_string().contains("replaced"));
    }
}
