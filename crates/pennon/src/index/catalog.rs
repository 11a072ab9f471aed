//! The indexes of one version, and the fragments that each segment answers for. No index is opened.
//!
//! A segment's coverage has only live fragments. Coverages overlap where a rewrite has mixed the
//! rows of several segments: each then holds some of the fragment's rows, and together they hold
//! all. So a reader consults every segment of an index that covers a fragment, or none.

use std::sync::Arc;

use deepsize::DeepSizeOf;
use pennon_format::FieldId;
use pennon_index::{Folder, IdDomain, IndexKind, StoredFile};
use pennon_table::layout::{self, Location};
use pennon_table::{FragReuseLedger, IndexEntry, RowMap, SegmentCoverage};
use roaring::RoaringBitmap;

use super::column::misfit;
use super::locate_ids::IdDirectory;
use crate::loading::Loaded;
use crate::{Dataset, Error, Result};

/// The indexes of one version.
pub(crate) struct Catalog {
    /// In the manifest's order, without Lance's own bookkeeping.
    pub(crate) indexes: Vec<Index>,
    /// Empty if the table has no reuse history.
    pub(crate) ledger: Arc<FragReuseLedger>,
}

/// All the segments of one name.
pub(crate) struct Index {
    pub(crate) name: String,
    /// The field, if it has exactly one. A usable index has.
    pub(crate) field: Option<FieldId>,
    /// A usable index has one.
    pub(crate) kind: Option<IndexKind>,
    /// Why it must not be searched, merged or remapped, as a clause such as "pennon does not read
    /// its type".
    pub(crate) unusable: Option<String>,
    /// Why pennon cannot read its column to build on it. That alone does not stop a search.
    pub(super) misfit: Option<String>,
    /// In the manifest's order, those that cover nothing too. There is at least one.
    pub(crate) segments: Vec<Arc<Segment>>,
    /// The fragments that any of them covers.
    pub(crate) coverage: RoaringBitmap,
}

/// One entry of an index.
pub(crate) struct Segment {
    pub(crate) entry: IndexEntry,
    pub(crate) folder: Folder,
    /// What its entry says that its files hold. It means nothing in an unusable index.
    pub(crate) domain: IdDomain,
    /// The ids of the fragments that it answers for.
    pub(crate) coverage: RoaringBitmap,
    /// How that came about: which of them it shares, and whether its rows have moved.
    pub(crate) derived: SegmentCoverage,
    pub(super) ledger: Arc<FragReuseLedger>,
    pub(super) directory: Loaded<IdDirectory>,
}

impl Catalog {
    /// The index of this name.
    pub(crate) fn index(&self, name: &str) -> Option<&Index> {
        self.indexes.iter().find(|index| index.name == name)
    }

    /// The usable indexes on `field`, each with its kind.
    pub(crate) fn on(&self, field: FieldId) -> impl Iterator<Item = (&Index, IndexKind)> {
        let usable = self.indexes.iter().filter(|index| index.unusable.is_none());
        let on_field = usable.filter(move |index| index.field == Some(field));
        on_field.filter_map(|index| Some((index, index.kind?)))
    }

    async fn load(dataset: &Dataset) -> Result<Self> {
        let entries = dataset.manifest().indices().map_err(|error| dataset.blame(error))?;
        let mut groups: Vec<Vec<IndexEntry>> = Vec::new();
        for entry in entries.iter().filter(|entry| !entry.is_system()) {
            match groups.iter_mut().find(|group| group[0].name() == entry.name()) {
                Some(group) => group.push(entry.clone()),
                None => groups.push(vec![entry.clone()]),
            }
        }
        let ledger = match entries.iter().find(|entry| entry.is_fragment_reuse()) {
            Some(entry) => dataset.load_ledger(entry).await?,
            None => Arc::default(),
        };
        let indexes = groups.into_iter().map(|group| Index::new(dataset, &ledger, group));
        Ok(Self { indexes: indexes.collect::<Result<_>>()?, ledger })
    }
}

impl Index {
    pub(super) fn new(
        dataset: &Dataset,
        ledger: &Arc<FragReuseLedger>,
        entries: Vec<IndexEntry>,
    ) -> Result<Self> {
        let (manifest, first) = (dataset.manifest(), &entries[0]);
        let (name, kind) = (first.name().to_owned(), first.kind());
        let field = first.fields().next().filter(|_| first.fields().count() == 1);
        let blame = |error| dataset.blame(error);
        let coverages = ledger.coverage(manifest, &entries).map_err(blame)?;
        let mut unusable = entries.iter().find_map(|entry| objection(dataset, first, entry));

        let (mut segments, mut coverage) = (Vec::new(), RoaringBitmap::new());
        for (entry, derived) in entries.into_iter().zip(coverages) {
            let location = manifest.locate_index(&entry).map_err(blame)?;
            let folder = dataset.folder_at(location).or_else(|_| {
                unusable.get_or_insert("its files are under a base path out of reach".into());
                dataset.folder_at(Location { base: None, path: layout::index_folder(entry.id()) })
            })?;
            let files = entry.files().map(|(name, size)| StoredFile { name: name.into(), size });
            coverage |= &derived.fragments;
            segments.push(Arc::new(Segment {
                folder: folder.with_files(files),
                domain: entry.domain().unwrap_or(IdDomain::RowId),
                coverage: derived.fragments.clone(),
                ledger: ledger.clone(),
                directory: Loaded::default(),
                derived,
                entry,
            }));
        }
        let fields = &manifest.schema().fields;
        let misfit = field.zip(kind).and_then(|(field, kind)| misfit(fields, field, kind));
        let misfit = misfit.map(|why| format!("its column does not suit: {why}"));
        Ok(Self { name, field, kind, unusable, misfit, segments, coverage })
    }

    /// Names an index beside a damaged or missing file, whose path has only a segment's UUID, and
    /// says how to go on.
    pub(crate) fn blame(name: &str, mut error: Error) -> Error {
        if let Error::Corrupt { message } | Error::NotFound { message } = &mut error {
            *message = format!("index {name:?}: {message}; drop the index, or create it again");
        }
        error
    }
}

/// Says how to go on without the file of the reuse history.
fn lost_history(mut error: Error) -> Error {
    if let Error::Corrupt { message } | Error::NotFound { message } = &mut error {
        *message += "; all indexes depend on this file, so drop them all and create them again";
    }
    error
}

/// What stands against using an index, whose `first` entry is given, for the sake of `entry`.
fn objection(dataset: &Dataset, first: &IndexEntry, entry: &IndexEntry) -> Option<String> {
    let exists = |id| dataset.manifest().schema().walk().any(|field| field.id == id);
    Some(if entry.kind().is_none() {
        "pennon does not read its type".into()
    } else if entry.domain().is_none() {
        format!("pennon does not read its version, {}", entry.index_version())
    } else if entry.fields().count() != 1 || !entry.fields().all(exists) {
        "it is not on one column of the table".into()
    } else if entry.kind() != first.kind() || !entry.fields().eq(first.fields()) {
        "its segments differ in type or column".into()
    } else if matches!(entry.bitmap(), Ok(None)) {
        "it does not record which fragments it covers".into()
    } else {
        return None;
    })
}

impl Dataset {
    /// The indexes of this version. The first call may read the history of rewrites.
    pub(crate) async fn catalog(&self) -> Result<Arc<Catalog>> {
        if let Some(catalog) = self.0.catalog.get() {
            return Ok(catalog.clone());
        }
        let load = || async { Catalog::load(self).await.map(Arc::new) };
        Box::pin(self.0.catalog.get_or_load(load)).await.cloned()
    }

    /// An entry's UUID changes with its content, so versions that have the same share the ledger.
    async fn load_ledger(&self, entry: &IndexEntry) -> Result<Arc<FragReuseLedger>> {
        let (manifest, blame) = (self.manifest(), |error| self.blame(error));
        let folder =
            self.folder_at(Location { base: None, path: layout::index_folder(entry.id()) })?;
        let file = FragReuseLedger::external_file(manifest).map_err(blame)?;
        if let Some(ledger) = folder.get(0) {
            return Ok(ledger);
        }
        let ledger = match file {
            None => FragReuseLedger::of(manifest, None).map_err(blame)?,
            Some(Location { base, path }) => {
                let store = self.store_at(base)?;
                let content = store.read(&path).await.map_err(|e| lost_history(e.into()))?;
                FragReuseLedger::of(manifest, Some(&content))
                    .map_err(|error| lost_history(error.within(store.locate(&path)).into()))?
            }
        };
        let bytes = ledger.deep_size_of();
        Ok(folder.keep(0, ledger, bytes))
    }

    /// The folder of a stable partition's row map.
    pub(crate) fn row_map_folder(&self, map: &RowMap) -> Result<Folder> {
        let mut location = self.manifest().locate_row_map(map).map_err(|e| self.blame(e))?;
        location.path.truncate(location.path.rfind('/').unwrap_or(0));
        self.folder_at(location)
    }

    fn folder_at(&self, Location { base, path }: Location<'_>) -> Result<Folder> {
        Ok(Folder::new(self.store_at(base)?, path, self.session().index_cache().clone()))
    }

    /// Names this version's manifest as the place of a fault.
    pub(crate) fn blame(&self, error: pennon_format::Error) -> crate::Error {
        error.within(self.0.version.path(self.store())).into()
    }
}
