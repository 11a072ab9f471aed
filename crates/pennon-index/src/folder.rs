//! The directory of one segment or row map.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use pennon_file::WriteOptions;
use pennon_io::{IoCounters, Store};

use crate::cache::Scope;
use crate::{Cache, IndexFile, IndexFileWriter, Result, StoredFile};

/// No encoding packs more rows into a byte, if they differ from each other.
const MAX_ROWS_PER_BYTE: u64 = 1024;

/// A directory of immutable Lance files, and the cache for what is read of them. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Folder {
    scope: Scope,
    files: Arc<[StoredFile]>,
    pub(crate) cache: Cache,
    pub(crate) counters: Option<Arc<IoCounters>>,
    watcher: Watcher,
}

/// Hears of each file that is written. See [`Folder::watched`].
#[derive(Clone, Default)]
pub(crate) struct Watcher(Option<Arc<dyn Fn(String) + Send + Sync>>);

impl Watcher {
    pub(crate) fn note(&self, file: &Scope) {
        self.0.iter().for_each(|note| note(file.path().into()));
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}

impl Folder {
    /// The directory `path` of `store`. Nothing is read.
    pub fn new(store: Store, path: impl Into<String>, cache: Cache) -> Self {
        let (files, counters, watcher) = Default::default();
        Self { scope: Scope::new(store, path), files, cache, counters, watcher }
    }

    /// Tells it the sizes of its files, which saves a request for each.
    #[must_use]
    pub fn with_files(self, files: impl IntoIterator<Item = StoredFile>) -> Self {
        Self { files: files.into_iter().collect(), ..self }
    }

    /// Calls `note` with a file's path in the store when the file is started, and again just before
    /// it appears. `note` lives as long as any clone or writer, so it may remove what they leave.
    #[must_use]
    pub fn watched(self, note: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { watcher: Watcher(Some(Arc::new(note))), ..self }
    }

    /// The same folder, which counts its reads in `counters` too.
    #[must_use]
    pub fn counted(&self, counters: Arc<IoCounters>) -> Self {
        Self { counters: Some(counters), ..self.clone() }
    }

    /// The same folder with no cache, for reading it once from end to end.
    #[must_use]
    pub fn uncached(&self) -> Self {
        Self { cache: Cache::new(0), ..self.clone() }
    }

    /// The store that it is in.
    pub fn store(&self) -> &Store {
        self.scope.store()
    }

    /// The names of its files.
    pub async fn list(&self) -> Result<Vec<String>> {
        match &*self.files {
            [] => Ok(self.scope.store().list(self.scope.path()).await?),
            known => Ok(known.iter().map(|file| file.name.clone()).collect()),
        }
    }

    /// Opens a file, or finds it in the cache.
    pub async fn open(&self, name: &str) -> Result<IndexFile> {
        let size = self.files.iter().find(|file| file.name == name).map(|file| file.size);
        IndexFile::open(self, self.child(name), size.filter(|size| *size > 0)).await
    }

    /// Opens a file whose rows differ from each other. It has no more of them than its bytes can
    /// hold, so a column may be read whole.
    pub(crate) async fn open_distinct(&self, name: &str) -> Result<IndexFile> {
        let file = self.open(name).await?;
        let rows = file.rows();
        if rows / MAX_ROWS_PER_BYTE > file.size() {
            return Err(file.corrupt(format_args!("it is too short for its {rows} rows")));
        }
        Ok(file)
    }

    /// Starts a file. This blocks, as do the writer's methods.
    pub fn create(
        &self,
        name: &str,
        schema: &arrow_schema::Schema,
        options: &WriteOptions,
    ) -> Result<IndexFileWriter> {
        IndexFileWriter::new(self.child(name), name, schema, options, self.watcher.clone())
    }

    /// The `T` that is cached for this folder under `item`.
    pub fn get<T: Any + Send + Sync>(&self, item: u64) -> Option<Arc<T>> {
        self.cache.get(&self.scope, item)
    }

    /// Caches `value`, which takes `bytes` of memory.
    pub fn keep<T: Any + Send + Sync>(&self, item: u64, value: T, bytes: usize) -> Arc<T> {
        let value = Arc::new(value);
        self.cache.keep(&self.scope, item, value.clone(), bytes);
        value
    }

    fn child(&self, name: &str) -> Scope {
        let path = match self.scope.path() {
            "" => name.to_owned(),
            folder => format!("{folder}/{name}"),
        };
        Scope::new(self.scope.store().clone(), path)
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope.fmt(f)
    }
}
