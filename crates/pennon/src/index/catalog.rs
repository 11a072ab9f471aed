//! The indexes of one version, and the fragments that each segment answers for. No index is opened.
//!
//! A segment's coverage has only live fragments. Coverages overlap where a rewrite has mixed the
//! rows of several segments: each then holds some of the fragment's rows, and together they hold
//! all. So a reader consults every segment of an index that covers a fragment, or none.

use std::sync::Arc;

use pennon_format::{Field, FieldId};
use pennon_index::{Folder, IdDomain, IndexKind};
use pennon_table::{Fragment, IndexEntry};
use roaring::RoaringBitmap;
use tokio::sync::OnceCell;

use super::locate_ids::IdDirectory;
use crate::{Dataset, Result};

/// The indexes of one version.
pub(crate) struct Catalog {
    /// In the manifest's order, without Lance's own bookkeeping.
    pub(crate) indexes: Vec<Index>,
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
    pub(super) directory: OnceCell<IdDirectory>,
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
        let indexes = groups.into_iter().map(|group| Index::new(dataset, group));
        let mut indexes: Vec<Index> = indexes.collect::<Result<_>>()?;
        // PENDING: translation.
        if entries.iter().any(|entry| entry.name() == "__lance_frag_reuse") {
            indexes
                .iter_mut()
                .for_each(|index| index.unusable = Some("its rows have moved".into()));
        }
        Ok(Self { indexes })
    }
}

impl Index {
    fn new(dataset: &Dataset, entries: Vec<IndexEntry>) -> Result<Self> {
        let manifest = dataset.manifest();
        let fields: Vec<_> = entries[0].fields().collect();
        let field = fields.first().copied().filter(|_| fields.len() == 1);
        let kind = entries[0].type_url().and_then(IndexKind::from_type_url);
        let name = entries[0].name().to_owned();
        let mut unusable = None;

        let mut segments = Vec::new();
        for entry in entries {
            // PENDING: the entry's own version, files and base.
            let stored = entry.fragments().map_err(|error| dataset.blame(error))?;
            let stored = stored.into_iter().flatten();
            let live = stored.take_while(|&id| Some(id) <= manifest.max_fragment_id());
            let coverage =
                live.filter(|&id| manifest.fragment(id).is_some()).map(|id| id.0).collect();
            if kind.is_none() || field.is_none() {
                unusable = Some("pennon does not read its type".into());
            }
            if dataset.has_stable_row_ids() {
                unusable = Some("its ids are unknown".into());
            }
            let (path, cache) =
                (format!("_indices/{}", entry.uuid()), dataset.session().index_cache());
            let folder = Folder::new(dataset.store().clone(), path, cache.clone());
            let domain = IdDomain::RowId;
            segments.push(Segment { entry, folder, domain, coverage, directory: OnceCell::new() });
        }
        uncover_overlaid(dataset, &fields, &mut segments);
        let coverage = segments.iter().fold(RoaringBitmap::new(), |all, each| all | &each.coverage);
        let segments = segments.into_iter().map(Arc::new).collect();
        Ok(Self { name, field, kind, unusable, segments, coverage })
    }
}

/// Takes out the fragments in which an overlay has changed `fields` since a segment was built.
fn uncover_overlaid(dataset: &Dataset, fields: &[FieldId], segments: &mut [Segment]) {
    let holds = |above: &Field, id| above.walk().any(|below| below.id == id);
    let all = || dataset.manifest().schema().walk();
    let overlaid = |fragment: &&Fragment| !fragment.overlays().is_empty();
    let mut related = None;
    for fragment in dataset.manifest().fragments().iter().filter(overlaid) {
        // A file lists the leaves below an indexed list, or the packed struct above a member.
        let related: &Vec<FieldId> = related.get_or_insert_with(|| {
            let keys = all().filter(|field| fields.contains(&field.id));
            let above = all().filter(|field| fields.iter().any(|&id| holds(field, id)));
            keys.flat_map(Field::walk).chain(above).map(|field| field.id).collect()
        });
        let changes = fragment.overlays().iter().filter(|overlay| {
            related.iter().any(|&id| overlay.file().columns().column_of(id).is_some())
        });
        let (id, newest) = (fragment.id().0, changes.map(|each| each.committed_version()).max());
        let stale = |segment: &Segment| {
            segment.coverage.contains(id) && Some(segment.entry.dataset_version()) < newest
        };
        if segments.iter().any(stale) {
            segments.iter_mut().for_each(|segment| _ = segment.coverage.remove(id));
        }
    }
}

impl Dataset {
    /// The indexes of this version. The first call may read the history of rewrites.
    pub(crate) async fn catalog(&self) -> Result<Arc<Catalog>> {
        if let Some(catalog) = self.0.catalog.get() {
            return Ok(catalog.clone());
        }
        let load = || async { Catalog::load(self).await.map(Arc::new) };
        Box::pin(self.0.catalog.get_or_try_init(load)).await.cloned()
    }

    /// Names this version's manifest as the place of a fault.
    pub(super) fn blame(&self, error: pennon_format::Error) -> crate::Error {
        error.within(self.0.version.path(self.store())).into()
    }
}
