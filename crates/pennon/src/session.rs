//! What tables share between reads: open files with their page plans, deletion vectors and
//! spilled lineage, and under a budget of their own, the parts of indexes and row maps.
//!
//! The values of users' columns are kept only as an index's keys, in pages' dictionaries and
//! statistics, and in the stored bytes of small files from an object store. An entry's weight is
//! never less than its size.

use std::fmt;
use std::sync::Arc;

use deepsize::DeepSizeOf;
use moka::policy::EvictionPolicy;
use pennon_file::FileReader;
use pennon_io::{File, IoCounters, IoStats, Store};
use pennon_table::{DeletionVector, Sequence};

use crate::Result;

/// The budget for files, and that for indexes, unless the caller sets another.
const DEFAULT_BYTES: u64 = 1 << 30;

/// Caches with byte budgets, and I/O counters. Clones share them.
///
/// Each opened table has a session of its own unless it is given one. By default it keeps up to
/// 1 GiB for files, and as much for indexes.
#[derive(Clone)]
pub struct Session {
    cache: Arc<moka::sync::Cache<Arc<Key>, Entry, foldhash::fast::RandomState>>,
    indexes: pennon_index::Cache,
    counters: Arc<IoCounters>,
}

/// Names a cached file.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) store: Store,
    pub(crate) path: String,
    /// For a deletion file, whose name need not be random, the name of its fragment's first data
    /// file. That tells it from its namesake in an earlier table at the same place. For
    /// a spilled sequence, its column in the carrier.
    pub(crate) owner: String,
}

#[derive(Clone)]
enum Entry {
    File(Arc<OpenFile>),
    Deletions(Arc<DeletionVector>),
    Lineage(Arc<Sequence>),
}

/// A data file and all that is known about it.
pub(crate) struct OpenFile {
    pub(crate) file: File,
    pub(crate) reader: FileReader,
    key: Arc<Key>,
}

impl OpenFile {
    pub(crate) async fn open(
        key: Arc<Key>,
        size: Option<u64>,
        counters: Option<&IoCounters>,
    ) -> Result<Arc<Self>> {
        let file = key.store.open_small(&key.path, size, counters).await?;
        let reader = match key.store.is_local() {
            true => file.run(FileReader::open_nearby(file.size()), counters).await?,
            false => file.run(FileReader::open(file.size()), counters).await?,
        };
        Ok(Arc::new(Self { file, reader, key }))
    }

    /// Opens a file that no session is to keep.
    pub(crate) async fn uncached(
        store: &Store,
        path: &str,
        size: Option<u64>,
    ) -> Result<Arc<Self>> {
        let key = Key { store: store.clone(), path: path.into(), owner: String::new() };
        Self::open(Arc::new(key), size, None).await
    }

    fn weight(&self) -> usize {
        let file = 2 * self.file.path().len() + self.file.held_bytes();
        size_of::<Self>() + file + self.reader.weight()
    }
}

impl Session {
    /// A session that keeps up to `cache_bytes` of file metadata, deletion vectors and row lineage.
    pub fn new(cache_bytes: u64) -> Self {
        let weigh = |key: &Arc<Key>, entry: &Entry| {
            let value = match entry {
                Entry::File(file) => file.weight(),
                Entry::Deletions(deletions) => DeletionVector::deep_size_of(deletions),
                Entry::Lineage(sequence) => Sequence::deep_size_of(sequence),
            };
            let key = size_of::<Key>() + key.path.len() + key.owner.len();
            u32::try_from(key + value).unwrap_or(u32::MAX)
        };
        let cache = moka::sync::Cache::builder()
            .max_capacity(cache_bytes)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(weigh)
            .build_with_hasher(Default::default());
        let indexes = pennon_index::Cache::new(DEFAULT_BYTES);
        Self { cache: Arc::new(cache), indexes, counters: Arc::default() }
    }

    /// A new session with the same budget for files, which keeps up to `bytes` of indexes and
    /// row maps.
    #[must_use]
    pub fn with_index_cache(self, bytes: u64) -> Self {
        let files = self.cache.policy().max_capacity().unwrap_or(DEFAULT_BYTES);
        Self { indexes: pennon_index::Cache::new(bytes), ..Self::new(files) }
    }

    /// The bytes of indexes and row maps that it holds now.
    pub fn cached_index_bytes(&self) -> u64 {
        self.indexes.bytes()
    }

    /// The bytes of file metadata, deletion vectors and row lineage that it holds now.
    pub fn cached_bytes(&self) -> u64 {
        self.cache.run_pending_tasks();
        self.cache.weighted_size()
    }

    /// All I/O of the tables in this session so far.
    pub fn io_stats(&self) -> IoStats {
        self.counters.get()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.counters, &other.counters)
    }

    pub(crate) fn index_cache(&self) -> &pennon_index::Cache {
        &self.indexes
    }

    /// `store`, counting its I/O here.
    pub(crate) fn adopt(&self, store: Store) -> Store {
        store.with_counters(self.counters.clone())
    }

    pub(crate) fn file(&self, key: &Arc<Key>) -> Option<Arc<OpenFile>> {
        match self.cache.get(key)? {
            Entry::File(file) => Some(file),
            _ => None,
        }
    }

    /// Keeps a file that is new, or weighs one again that has outgrown its weight.
    pub(crate) fn keep_file(&self, file: &Arc<OpenFile>) {
        if file.reader.reweigh() {
            self.cache.insert(file.key.clone(), Entry::File(file.clone()));
        }
    }

    pub(crate) fn deletions(&self, key: &Arc<Key>) -> Option<Arc<DeletionVector>> {
        match self.cache.get(key)? {
            Entry::Deletions(deletions) => Some(deletions),
            _ => None,
        }
    }

    pub(crate) fn keep_deletions(&self, key: Arc<Key>, deletions: Arc<DeletionVector>) {
        self.cache.insert(key, Entry::Deletions(deletions));
    }

    pub(crate) fn lineage(&self, key: &Arc<Key>) -> Option<Arc<Sequence>> {
        match self.cache.get(key)? {
            Entry::Lineage(sequence) => Some(sequence),
            _ => None,
        }
    }

    pub(crate) fn keep_lineage(&self, key: Arc<Key>, sequence: Arc<Sequence>) {
        self.cache.insert(key, Entry::Lineage(sequence));
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new(DEFAULT_BYTES)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("io", &self.io_stats()).finish_non_exhaustive()
    }
}
