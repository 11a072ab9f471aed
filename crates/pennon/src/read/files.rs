//! Gets a fragment's data files and deletion vector, through the session's cache.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pennon_io::{IoCounters, Store};
use pennon_table::DeletionVector;
use pennon_table::layout::Location;

use super::lineage::LineageSlot;
use super::overlay::Layer;
use crate::loading::Loading;
use crate::session::{Key, OpenFile};
use crate::{Dataset, Error, Result};

/// The cache keys of one fragment's files. The snapshot does not hold the files themselves, so
/// that the session's budget holds: only what it has decoded from its own manifest.
pub(crate) struct FragmentFiles {
    /// The fragment's files, and then those of its overlays.
    data: Vec<Slot>,
    deletions: Option<Slot>,
    pub(super) lineage: [OnceLock<LineageSlot>; 3],
    pub(super) layers: OnceLock<Vec<Layer>>,
}

struct Slot {
    key: Arc<Key>,
    /// Whether this snapshot has seen that the cached file is the one now in the store.
    confirmed: AtomicBool,
    loading: Loading,
}

impl Dataset {
    pub(super) fn files_of(&self, index: usize) -> Result<&FragmentFiles> {
        if let Some(files) = self.0.files[index].get() {
            return Ok(files);
        }
        let (manifest, fragment) = (self.manifest(), &self.manifest().fragments()[index]);
        let blame = |error: pennon_format::Error| error.within(self.0.version.path(self.store()));
        let slot = |Location { base, path }, owner: &str| {
            let store = self.store_at(base)?;
            let key = Arc::new(Key { store, path, owner: owner.into() });
            Result::<_>::Ok(Slot { key, confirmed: false.into(), loading: Loading::default() })
        };
        let data = fragment.all_files().map(|file| slot(manifest.locate(file).map_err(blame)?, ""));
        let deletions = fragment.deletion_file().map(|file| manifest.locate_deletions(file));
        let owner = fragment.files().first().map_or("/", |file| file.path());
        let deletions = deletions.transpose().map_err(blame)?.map(|location| {
            // An inline vector has no path, so the version and the fragment name it.
            let inline = || format!("{}#{}", self.version(), fragment.id());
            slot(location.unwrap_or_else(|| Location { base: None, path: inline() }), owner)
        });
        let files = FragmentFiles {
            data: data.collect::<Result<_>>()?,
            deletions: deletions.transpose()?,
            lineage: Default::default(),
            layers: OnceLock::new(),
        };
        Ok(self.0.files[index].get_or_init(|| Box::new(files)))
    }

    pub(crate) fn store_at(&self, base: Option<&str>) -> Result<Store> {
        let is_local = |base: &str| !base.contains("://") || base.starts_with("file://");
        match base {
            None => Ok(self.store().clone()),
            Some(base) if self.store().is_local() && is_local(base) => {
                Ok(self.session().adopt(Store::from_uri(base)?))
            }
            // No manifest may lead to local files from afar, or use our credentials elsewhere.
            Some(base) => Err(Error::unsupported(format_args!(
                "{}: it has files under {base:?}; pennon follows only local tables' local base paths",
                self.store()
            ))),
        }
    }

    /// File number `file` of the fragment at `index`, checked against the manifest. The files
    /// of overlays follow the others.
    pub(crate) async fn open_file(
        &self,
        index: usize,
        file: usize,
        counters: Option<&IoCounters>,
    ) -> Result<Arc<OpenFile>> {
        if let Some(lone) = &self.0.lone_file {
            return Ok(lone.clone());
        }
        let slot = &self.files_of(index)?.data[file];
        if slot.confirmed.load(Relaxed)
            && let Some(open) = self.session().file(&slot.key)
        {
            return Ok(open);
        }
        Box::pin(self.load_file(index, file, slot, counters)).await
    }

    async fn load_file(
        &self,
        index: usize,
        file: usize,
        slot: &Slot,
        counters: Option<&IoCounters>,
    ) -> Result<Arc<OpenFile>> {
        let fragment = &self.manifest().fragments()[index];
        let overlay = file.checked_sub(fragment.files().len()).map(|at| &fragment.overlays()[at]);
        let entry = overlay.map_or_else(|| &fragment.files()[file], |overlay| overlay.file());
        let _loading = slot.loading.begin_or_wait().await;
        let current = |open: &Arc<OpenFile>| {
            entry.size().is_none_or(|size| size == open.file.size()) && !open.file.is_stale()
        };
        let open = match self.session().file(&slot.key).filter(current) {
            Some(open) => open,
            None => OpenFile::open(slot.key.clone(), entry.size(), counters).await?,
        };
        let found = (open.reader.num_rows(), open.reader.version());
        // The length of an overlay's column is checked when it is read.
        let rows = overlay.map_or(fragment.physical_rows().into(), |_| found.0);
        let listed = (rows, entry.columns().version());
        if found != listed {
            let message = format!(
                "it has {} rows in file version {}, but the manifest says {} rows in {}",
                found.0, found.1, listed.0, listed.1
            );
            return Err(Error::corrupt(open.file.path(), message));
        }
        self.session().keep_file(&open);
        slot.confirmed.store(true, Relaxed);
        Ok(open)
    }

    /// The deleted rows of the fragment at `index`, if it has any.
    pub(crate) async fn deletions(&self, index: usize) -> Result<Option<Arc<DeletionVector>>> {
        let fragment = &self.manifest().fragments()[index];
        let Some(file) = fragment.deletion_file().filter(|_| !self.0.shows_deleted) else {
            return Ok(None);
        };
        let Some(Slot { key, loading, .. }) = &self.files_of(index)?.deletions else {
            return Ok(None);
        };
        let fits =
            |cached: &Arc<DeletionVector>| cached.deleted_rows() == u64::from(file.deleted_rows());
        let cached = || self.session().deletions(key).filter(fits);
        if let Some(deletions) = cached() {
            return Ok(Some(deletions));
        }
        let load = async {
            let _loading = loading.begin_or_wait().await;
            if let Some(deletions) = cached() {
                return Ok(Some(deletions));
            }
            let decoded = match file.inline() {
                Some(bytes) => {
                    file.decode(bytes).map_err(|e| e.within(self.0.version.path(self.store())))
                }
                None => file
                    .decode(&key.store.read(&key.path).await?)
                    .map_err(|error| error.within(key.store.locate(&key.path))),
            };
            let deletions = Arc::new(decoded?);
            self.session().keep_deletions(key.clone(), deletions.clone());
            Ok(Some(deletions))
        };
        Box::pin(load).await
    }
}
