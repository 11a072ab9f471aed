//! Shows a test each call that this thread makes to the local file system, and lets it fail one.
//! Without the `probe` feature the calls go straight through.

use std::io;
use std::path::Path;

/// A call to the file system.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "probe"), expect(dead_code))]
pub enum Call<'a> {
    /// Opens a file for reading, asks for its size, or lists a folder.
    Look(&'a Path),
    /// Makes an empty file.
    Create(&'a Path),
    /// Adds bytes to a file.
    Write(&'a Path),
    /// Makes a file's bytes durable.
    Sync(&'a Path),
    /// Moves a file from the first name to the second.
    Rename(&'a Path, &'a Path),
    /// Gives a file the second name too.
    Link(&'a Path, &'a Path),
    /// Removes a file or an empty folder.
    Remove(&'a Path),
    /// Makes a folder.
    MakeFolder(&'a Path),
    /// Makes the names in a folder durable.
    SyncFolder(&'a Path),
}

impl Call<'_> {
    #[cfg(not(feature = "probe"))]
    #[inline]
    pub(crate) fn make<T>(self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        work()
    }

    #[cfg(feature = "probe")]
    pub(crate) fn make<T>(self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let Some(probe) = PROBE.with_borrow(Clone::clone) else { return work() };
        probe.before(self)?;
        let done = work()?;
        probe.after(self).map(|()| done)
    }
}

/// Sees calls. An error becomes the call's result.
#[cfg(feature = "probe")]
pub trait Probe {
    /// An error keeps the call from being made.
    fn before(&self, call: Call<'_>) -> io::Result<()>;
    /// The call has succeeded.
    fn after(&self, call: Call<'_>) -> io::Result<()>;
}

#[cfg(feature = "probe")]
thread_local! {
    static PROBE: std::cell::RefCell<Option<std::rc::Rc<dyn Probe>>> = Default::default();
}

/// Runs `work` under `probe`. Outside a tokio runtime, a store makes all its calls on this thread.
#[cfg(feature = "probe")]
pub fn watch<T>(probe: std::rc::Rc<dyn Probe>, work: impl FnOnce() -> T) -> T {
    let outer = PROBE.replace(Some(probe));
    let done = work();
    PROBE.set(outer);
    done
}
