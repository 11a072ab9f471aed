//! A root under which files are named by relative paths.

use std::hash::{Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{ObjectStore, PutMode};
use pennon_format::Error as Fault;

use crate::driver::Source;
use crate::local::{self, Draft, LocalFile};
use crate::remote::{Client, Remote, RemoteFile};
use crate::sink::Target;
use crate::upload::Upload;
use crate::{
    Error, File, IoCounters, IoStats, Listed, Result, Sink, StorageOptions, background, unblock,
};

/// A local folder, or a prefix in an object store. Cheap to clone.
///
/// Paths are relative, with `/` between their parts, and cannot lead out of the root. The empty
/// path is the root itself, which may be a file. Two stores are equal if they have the same root.
#[derive(Clone, Debug)]
pub struct Store {
    root: Arc<Place>,
    counters: Arc<IoCounters>,
}

#[derive(Debug)]
enum Place {
    Local(PathBuf),
    Remote(Remote, Key),
}

impl Store {
    /// The store at a local path. A relative one is resolved now.
    pub fn local(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.as_os_str().is_empty() {
            return Err(Error::format("\"\"", Fault::invalid("the path is empty")));
        }
        let path = std::path::absolute(path).map_err(|error| Error::io(path.display(), error))?;
        Ok(Self::at(Place::Local(path.components().collect())))
    }

    /// The store under `prefix` in any object store. Using it needs a tokio runtime, unless it
    /// answers at once and its files are below 16 MiB.
    pub fn from_object_store(store: Arc<dyn ObjectStore>, prefix: impl Into<Key>) -> Self {
        Self::remote(Remote::Given(Client::new(store)), prefix.into())
    }

    pub(crate) fn remote(remote: Remote, prefix: Key) -> Self {
        Self::at(Place::Remote(remote, prefix))
    }

    fn at(root: Place) -> Self {
        Self { root: Arc::new(root), counters: Arc::default() }
    }

    /// The same store, counting its I/O in `counters`.
    #[must_use]
    pub fn with_counters(self, counters: Arc<IoCounters>) -> Self {
        Self { counters, ..self }
    }

    /// The I/O of this store and of all that share its counters.
    pub fn stats(&self) -> IoStats {
        self.counters.get()
    }

    /// Whether this is the local file system.
    pub fn is_local(&self) -> bool {
        matches!(*self.root, Place::Local(_))
    }

    /// The options that an object store's URL was opened with, for opening it in another process.
    pub fn storage_options(&self) -> Option<&StorageOptions> {
        match &*self.root {
            Place::Local(_) => None,
            Place::Remote(remote, _) => remote.options(),
        }
    }

    /// Where `path` is, for messages.
    pub fn locate(&self, path: &str) -> String {
        if path.is_empty() { self.to_string() } else { format!("{self}/{path}") }
    }

    fn resolve(&self, path: &str) -> Result<Place> {
        let refuse = |why: &dyn fmt::Display| Error::format(self.locate(path), Fault::invalid(why));
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(path).components().all(inside) {
            return Err(refuse(&"the path leads out of its folder"));
        }
        Ok(match &*self.root {
            Place::Local(root) if path.is_empty() => Place::Local(root.clone()),
            Place::Local(root) => Place::Local(root.join(path)),
            Place::Remote(remote, root) => {
                let path = Key::parse(path).map_err(|error| refuse(&error))?;
                Place::Remote(remote.clone(), root.parts().chain(path.parts()).collect())
            }
        })
    }

    fn named<T>(&self, path: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| Error::io(self.locate(path), error))
    }

    /// The names of the files directly in `folder`, in no order. A missing folder has none.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.counters.add(IoStats::one_read(0));
        let names = match self.resolve(folder)? {
            Place::Local(path) => local::list(&path),
            Place::Remote(remote, key) => remote.list(&key).await,
        };
        self.named(folder, names)
    }

    /// Like [`Store::list`], but may leave out names that sort after a `wanted` one. Of a long
    /// listing in an object store, that takes only the first request.
    pub async fn list_start(&self, folder: &str, wanted: fn(&str) -> bool) -> Result<Vec<String>> {
        let Place::Remote(remote, key) = self.resolve(folder)? else {
            return self.list(folder).await;
        };
        self.counters.add(IoStats::one_read(0));
        self.named(folder, remote.list_start(&key, wanted).await)
    }

    /// The files at any depth below `folder`, in no order. A missing folder has none.
    pub async fn walk(&self, folder: &str) -> Result<Vec<Listed>> {
        self.counters.add(IoStats::one_read(0));
        let files = match self.resolve(folder)? {
            Place::Local(path) => unblock(move || local::walk(&path)).await,
            Place::Remote(remote, key) => remote.walk(&key).await,
        };
        let mut files = self.named(folder, files)?;
        if !folder.is_empty() {
            files.iter_mut().for_each(|file| file.path = format!("{folder}/{}", file.path));
        }
        Ok(files)
    }

    /// The length of a file.
    pub async fn size(&self, path: &str) -> Result<u64> {
        self.counters.add(IoStats::one_read(0));
        let size = match self.resolve(path)? {
            Place::Local(path) => local::size(&path),
            Place::Remote(remote, key) => remote.size(&key).await,
        };
        self.named(path, size)
    }

    /// A whole file.
    pub async fn read(&self, path: &str) -> Result<Bytes> {
        let bytes = match self.resolve(path)? {
            Place::Local(path) => local::read_whole(&path).await,
            Place::Remote(remote, key) => remote.read(&key).await,
        };
        self.counters.add(IoStats::one_read(bytes.as_ref().map_or(0, Bytes::len)));
        self.named(path, bytes)
    }

    /// Opens a file for reads of its parts. Knowing its `size` saves a request to an object
    /// store; a local file of another size is corrupt.
    pub async fn open(&self, path: &str, size: Option<u64>) -> Result<File> {
        let (size, source) = match self.resolve(path)? {
            Place::Local(local) => {
                let file = self.named(path, LocalFile::open(local))?;
                if let Some(size) = size.filter(|&size| size != file.size()) {
                    let message = format!("it has {} bytes, but should have {size}", file.size());
                    return Err(Error::format(self.locate(path), Fault::corrupt(message)));
                }
                (file.size(), Source::Local(file))
            }
            Place::Remote(remote, key) => {
                let size = if let Some(size) = size { size } else { self.size(path).await? };
                (size, Source::Remote(RemoteFile { remote, path: key }))
            }
        };
        Ok(File { source, path: self.locate(path), size, counters: self.counters.clone() })
    }

    /// Like [`Store::open`], but a small file in an object store is read whole and kept in memory,
    /// since its parts would take several round trips. That read is counted in `counters` too.
    pub async fn open_small(
        &self,
        path: &str,
        size: Option<u64>,
        counters: Option<&IoCounters>,
    ) -> Result<File> {
        let mut file = self.open(path, size).await?;
        file.hold_if_small(counters).await?;
        Ok(file)
    }

    /// Starts a file of any size, making its folders if need be.
    pub fn create(&self, path: &str) -> Result<Sink> {
        let target = match self.resolve(path)? {
            Place::Local(path) => Draft::new(path).map(Target::Local),
            Place::Remote(remote, path) => {
                Ok(Target::Remote(Upload::new(RemoteFile { remote, path })))
            }
        };
        Ok(Sink::new(self.named(path, target)?, self.locate(path), self.counters.clone()))
    }

    /// Writes or replaces a file atomically, without waiting for it to be durable.
    pub async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.put_as(PutMode::Overwrite, path, bytes, |draft, _| draft.replace()).await
    }

    /// Like [`Store::put`], for a file that only repeats what a listing tells. Where listings are
    /// sorted nobody depends on it, so it goes in the background and may be lost: see
    /// [`settle`](crate::settle). On a disk its name is synced, and a power cut may leave it empty.
    pub async fn put_hint(&self, path: &str, bytes: Bytes) -> Result<()> {
        match &*self.root {
            Place::Remote(remote, _) if remote.sorts() => {
                let (store, path) = (self.clone(), path.to_owned());
                background::detach(async move { drop(store.put(&path, bytes).await) }).await;
                Ok(())
            }
            _ => {
                let publish = |draft: Draft, folder: &Path| {
                    draft.replace()?;
                    local::sync_folder(folder)
                };
                self.put_as(PutMode::Overwrite, path, bytes, publish).await
            }
        }
    }

    /// Writes or replaces a file atomically and durably.
    pub async fn put_durably(&self, path: &str, bytes: Bytes) -> Result<()> {
        let publish = |mut draft: Draft, folder: &Path| {
            draft.sync()?;
            draft.replace()?;
            local::sync_folder(folder)
        };
        self.put_as(PutMode::Overwrite, path, bytes, publish).await
    }

    /// Writes a file atomically and durably, or fails with [`Error::AlreadyExists`]. Of several
    /// callers, in any processes, one succeeds.
    pub async fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<()> {
        let publish = |mut draft: Draft, folder: &Path| {
            draft.sync()?;
            draft.claim()?;
            local::sync_folder(folder)
        };
        self.check_put_if_absent().await?;
        self.put_as(PutMode::Create, path, bytes, publish).await
    }

    /// Fails if the server would let [`Store::put_if_absent`] replace a file. Only a custom
    /// endpoint is in doubt, and each process tries it once.
    pub async fn check_put_if_absent(&self) -> Result<()> {
        #[cfg(feature = "cloud")]
        if let Place::Remote(remote, key) = &*self.root {
            self.named("", remote.check_conditions(key).await)?;
        }
        Ok(())
    }

    async fn put_as(
        &self,
        mode: PutMode,
        path: &str,
        bytes: Bytes,
        publish: fn(Draft, &Path) -> io::Result<()>,
    ) -> Result<()> {
        self.counters.add(IoStats::one_write(bytes.len() as u64));
        let put = match self.resolve(path)? {
            Place::Local(path) => {
                let write = move || {
                    let mut draft = Draft::new(path.clone())?;
                    draft.write_all(&bytes)?;
                    publish(draft, path.parent().unwrap_or(&path))
                };
                crate::unblock_briefly(write).await
            }
            Place::Remote(remote, key) => remote.put(&key, bytes, mode).await,
        };
        self.named(path, put)
    }

    /// Makes the names of the files in `folder` durable.
    pub async fn sync_folder(&self, folder: &str) -> Result<()> {
        match self.resolve(folder)? {
            Place::Local(path) => {
                self.named(folder, unblock(move || local::sync_folder(&path)).await)
            }
            Place::Remote(..) => Ok(()),
        }
    }

    /// Removes a file, if it is there.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let deleted = match self.resolve(path)? {
            Place::Local(path) => unblock(move || local::remove_file(&path)).await,
            Place::Remote(remote, key) => remote.delete(&key).await,
        };
        match deleted {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            deleted => self.named(path, deleted),
        }
    }

    /// Removes a file that does no harm if it stays, without waiting for an object store.
    pub async fn delete_soon(&self, path: &str) {
        match self.resolve(path) {
            Ok(Place::Remote(remote, key)) => remote.delete_soon(key).await,
            _ => self.discard(path),
        }
    }

    /// Removes a local folder if it is empty. An object store has no folders.
    pub fn discard_folder(&self, folder: &str) {
        if let Ok(Place::Local(path)) = self.resolve(folder) {
            drop(local::remove_empty_folder(&path));
        }
    }

    /// Removes a file from a destructor, which can neither wait nor fail: a local one at once, a
    /// remote one in the background.
    pub fn discard(&self, path: &str) {
        match (self.resolve(path), tokio::runtime::Handle::try_current()) {
            (Ok(Place::Local(path)), _) => drop(local::remove_file(&path)),
            (Ok(Place::Remote(remote, key)), Ok(runtime)) => {
                background::start(&runtime, async move { drop(remote.delete(&key).await) });
            }
            _ => {}
        }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.root {
            Place::Local(path) => path.display().fmt(f),
            Place::Remote(remote, key) => write!(f, "{remote}/{key}"),
        }
    }
}

impl PartialEq for Store {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.root, &other.root)
            || match (&*self.root, &*other.root) {
                (Place::Local(a), Place::Local(b)) => a.as_os_str() == b.as_os_str(),
                (Place::Remote(a, x), Place::Remote(b, y)) => a == b && x == y,
                _ => false,
            }
    }
}

impl Eq for Store {}

impl Hash for Store {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &*self.root {
            Place::Local(path) => path.as_os_str().hash(state),
            Place::Remote(_, key) => key.hash(state),
        }
    }
}
