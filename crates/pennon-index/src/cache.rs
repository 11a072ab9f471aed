//! Keeps what has been read of immutable files, within a byte budget.

use std::any::{Any, TypeId};
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::fast::{FixedState, RandomState};
use moka::policy::EvictionPolicy;
use pennon_io::Store;

/// What the cache itself spends on an entry.
const ENTRY_BYTES: usize = 192;

/// Holds what is read of any number of [`Folder`](crate::Folder)s. Clones share the content.
#[derive(Clone)]
pub struct Cache {
    budget: u64,
    /// Made on first use, since most sessions never read an index.
    entries: Arc<OnceLock<moka::sync::Cache<Key, Entry, RandomState>>>,
}

/// A file or a folder whose content never changes. Clones are cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scope(Arc<Place>);

#[derive(Debug, PartialEq, Eq)]
struct Place {
    hash: u64,
    store: Store,
    path: String,
}

type Key = (Scope, TypeId, u64);

#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: u32,
}

impl Scope {
    /// Names `path` in `store`.
    pub(crate) fn new(store: Store, path: impl Into<String>) -> Self {
        let path = path.into();
        Self(Arc::new(Place { hash: FixedState::default().hash_one(&path), store, path }))
    }

    /// The store.
    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    /// The path in the store.
    pub(crate) fn path(&self) -> &str {
        &self.0.path
    }
}

impl Hash for Scope {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.store().locate(self.path()))
    }
}

impl Cache {
    /// A cache that holds up to `budget` bytes.
    pub fn new(budget: u64) -> Self {
        Self { budget, entries: Arc::default() }
    }

    /// The bytes that it holds now.
    pub fn bytes(&self) -> u64 {
        self.entries.get().map_or(0, |entries| {
            entries.run_pending_tasks();
            entries.weighted_size()
        })
    }

    /// The `T` kept under `scope` and `item`.
    pub(crate) fn get<T: Any + Send + Sync>(&self, scope: &Scope, item: u64) -> Option<Arc<T>> {
        let entry = self.entries.get()?.get(&(scope.clone(), TypeId::of::<T>(), item))?;
        entry.value.downcast().ok()
    }

    /// Keeps `value`, which takes `bytes` of memory, in place of any other `T` under that key.
    pub(crate) fn keep<T: Any + Send + Sync>(
        &self,
        scope: &Scope,
        item: u64,
        value: Arc<T>,
        bytes: usize,
    ) {
        if self.budget == 0 {
            return;
        }
        let entries = self.entries.get_or_init(|| {
            moka::sync::Cache::builder()
                .max_capacity(self.budget)
                .eviction_policy(EvictionPolicy::lru())
                .weigher(|_, entry: &Entry| entry.bytes)
                .build_with_hasher(RandomState::default())
        });
        let bytes = u32::try_from(bytes.saturating_add(ENTRY_BYTES)).unwrap_or(u32::MAX);
        entries.insert((scope.clone(), TypeId::of::<T>(), item), Entry { value, bytes });
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("budget", &self.budget).finish_non_exhaustive()
    }
}
