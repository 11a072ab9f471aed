//! The system calls that differ between platforms.

use std::fs::{File, Metadata};
use std::io;
use std::mem::MaybeUninit;

/// What came of a read that must not wait for a device.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) enum Attempt {
    /// This many bytes were read, and at least one.
    Read(usize),
    WouldWait,
    /// The platform or the file system cannot tell.
    Unsupported,
}

#[cfg(target_os = "linux")]
pub(super) fn read_without_waiting(file: &File, into: &mut [MaybeUninit<u8>], at: u64) -> Attempt {
    use std::os::fd::AsRawFd;

    use libc::{c_long, c_ulong};

    const RWF_NOWAIT: c_long = 8;
    let vector = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    // The call is made by number because glibc has a wrapper only from 2.26 on.
    // SAFETY: the one vector describes `into`, which is borrowed mutably, and `file` is open.
    let read = unsafe {
        let (fd, low, high) = (file.as_raw_fd() as c_long, at as c_ulong, (at >> 32) as c_ulong);
        libc::syscall(libc::SYS_preadv2, fd, &raw const vector, 1 as c_long, low, high, RWF_NOWAIT)
    };
    // A true error, or the end of the file, shows again in the read that may wait.
    match read {
        1.. => Attempt::Read(read as usize),
        0 => Attempt::WouldWait,
        _ => match io::Error::last_os_error().raw_os_error() {
            Some(libc::EOPNOTSUPP | libc::ENOSYS | libc::EINVAL | libc::EPERM) => {
                Attempt::Unsupported
            }
            _ => Attempt::WouldWait,
        },
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn read_without_waiting(_: &File, _: &mut [MaybeUninit<u8>], _: u64) -> Attempt {
    Attempt::Unsupported
}

/// Whether the file system keeps its files in memory, so that no read waits.
#[cfg(target_os = "linux")]
pub(super) fn is_in_memory(file: &File) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    rustix::fs::fstatfs(file).is_ok_and(|system| matches!(system.f_type as u32, TMPFS | RAMFS))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_in_memory(_: &File) -> bool {
    false
}

/// Starts writing a part of the file to its device, so that the final sync has little to wait for.
#[cfg(target_os = "linux")]
pub(super) fn start_write_back(file: &File, at: u64, len: u64) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call touches no memory of ours. A failure shows in the final sync.
    unsafe {
        libc::sync_file_range(file.as_raw_fd(), at as _, len as _, libc::SYNC_FILE_RANGE_WRITE)
    };
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_write_back(_: &File, _: u64, _: u64) {}

/// Initialises the first bytes of `into`, and says how many.
#[cfg(unix)]
pub(super) fn read_at(file: &File, into: &mut [MaybeUninit<u8>], at: u64) -> io::Result<usize> {
    Ok(rustix::io::pread(file, into, at)?.0.len())
}

#[cfg(windows)]
pub(super) fn read_at(file: &File, into: &mut [MaybeUninit<u8>], at: u64) -> io::Result<usize> {
    into.fill(MaybeUninit::new(0));
    // SAFETY: every byte was just written.
    std::os::windows::fs::FileExt::seek_read(file, unsafe { into.assume_init_mut() }, at)
}

/// How many files the process may have open.
#[cfg(unix)]
pub(super) fn descriptor_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

#[cfg(not(unix))]
pub(super) fn descriptor_limit() -> Option<u64> {
    None
}

/// The file's number on its device, where there is such a thing.
#[cfg(unix)]
pub(super) fn inode(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(metadata)
}

#[cfg(not(unix))]
pub(super) fn inode(_: &Metadata) -> u64 {
    0
}
