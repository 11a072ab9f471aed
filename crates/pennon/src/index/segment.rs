//! Segments that are written and not yet committed.

use std::sync::Arc;

use futures::future::BoxFuture;
use pennon_format::{FieldId, FragmentId};
use pennon_index::{BuildOptions, IndexKind};
use pennon_table::IndexEntry;
use roaring::RoaringBitmap;

use super::build::Workshop;
use super::plan::{checked, taken};
use super::recipe::{Recipe, Role};
use super::{IndexSpec, IndexTask};
use crate::commit::{Change, at};
use crate::progress::Reporter;
use crate::{Dataset, Error, Result, setters};

/// A few bytes can name four billion fragments, and no manifest lists this many.
const MOST_FRAGMENTS: u64 = 1 << 24;

/// A segment whose files are written. No query sees it until it is committed.
///
/// Until then a cleanup takes it for a write in progress, and spares it for seven days.
#[derive(Clone, Debug)]
pub struct IndexSegment {
    pub(crate) entry: IndexEntry,
    pub(super) kind: IndexKind,
    pub(super) field: FieldId,
    pub(super) fragments: Vec<FragmentId>,
}

impl IndexSegment {
    pub(super) fn of(entry: IndexEntry) -> Result<Self> {
        let id = entry.uuid();
        let Some(kind) = entry.kind().filter(|kind| kind.domain(entry.index_version()).is_some())
        else {
            return Err(Error::unsupported(format_args!(
                "pennon does not know the type of segment {id}"
            )));
        };
        let fragments = entry.bitmap().map_err(Error::invalid)?;
        let fragments = fragments.filter(|ids| ids.len() <= MOST_FRAGMENTS);
        let (&[field], Some(fragments)) = (&Vec::from_iter(entry.fields())[..], fragments) else {
            return Err(Error::invalid(format_args!(
                "segment {id} must name one field, and its fragments"
            )));
        };
        Ok(Self { entry, kind, field, fragments: fragments.iter().map(FragmentId).collect() })
    }

    /// Its description, as the format's `IndexMetadata` message.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.entry.to_bytes().into()
    }

    /// Reads an `IndexMetadata` message, whichever library built the segment.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let unreadable =
            |error| Error::invalid(format_args!("these bytes are no index segment: {error}"));
        Self::of(IndexEntry::from_bytes(bytes.to_vec()).map_err(unreadable)?)
    }

    /// The name of its folder.
    pub fn uuid(&self) -> String {
        self.entry.uuid()
    }

    /// The name of the index that it was built for.
    pub fn name(&self) -> &str {
        self.entry.name()
    }

    /// Its kind.
    pub fn kind(&self) -> IndexKind {
        self.kind
    }

    /// The id of the indexed field.
    pub fn field_id(&self) -> i32 {
        self.field.0
    }

    /// Lance's number for its layout and for what its ids are.
    pub fn index_version(&self) -> i32 {
        self.entry.index_version()
    }

    /// The version that it was built from.
    pub fn read_version(&self) -> u64 {
        self.entry.dataset_version()
    }

    /// The fragments that it names, ascending.
    pub fn fragments(&self) -> &[FragmentId] {
        &self.fragments
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.entry.files().map(|(_, size)| size).fold(0, u64::saturating_add)
    }

    pub(super) fn coverage(&self) -> RoaringBitmap {
        self.fragments.iter().map(|id| id.0).collect()
    }
}

/// Writes one segment when awaited, and commits nothing. Made by [`IndexTask::build`] and
/// [`Dataset::build_index_segment`].
#[derive(Debug)]
#[must_use = "nothing is built until this is awaited"]
pub struct BuildSegment {
    dataset: Dataset,
    work: Work,
    fragments: Option<Vec<FragmentId>>,
    replace: bool,
    options: BuildOptions,
    reporter: Reporter,
}

#[derive(Debug)]
enum Work {
    Planned(IndexTask),
    Asked(IndexSpec),
}

impl Dataset {
    /// One segment over all fragments, or over [`BuildSegment::fragments`], covered or not. If the
    /// index exists, the segment has its id domain and settings, unless `spec` says otherwise.
    pub fn build_index_segment(&self, spec: IndexSpec) -> BuildSegment {
        BuildSegment::new(self, Work::Asked(spec), None)
    }
}

impl IndexTask {
    /// Writes the segment when awaited, and commits nothing. `table` may be at any version.
    pub fn build(&self, table: &Dataset) -> BuildSegment {
        BuildSegment::new(table, Work::Planned(self.clone()), Some(self.fragments.clone()))
    }
}

impl BuildSegment {
    fn new(dataset: &Dataset, work: Work, fragments: Option<Vec<FragmentId>>) -> Self {
        let (options, reporter) = Default::default();
        Self { dataset: dataset.clone(), work, fragments, replace: true, options, reporter }
    }

    /// Indexes these fragments. With none, the segment only records the index's settings.
    pub fn fragments(mut self, ids: impl IntoIterator<Item = FragmentId>) -> Self {
        self.fragments = Some(ids.into_iter().collect());
        self
    }

    /// Whether an index may have this name already, as it may by default. Nothing is removed.
    pub fn replace(mut self, replace: bool) -> Self {
        self.replace = replace;
        self
    }

    setters::spilling!(options);

    /// The threads that sort and encode. The default is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads;
        self
    }

    setters::progress!(reporter);

    async fn run(&self, change: Change) -> Result<IndexSegment> {
        let base = change.base();
        let recipe = match &self.work {
            Work::Planned(task) => task.recipe.clone(),
            Work::Asked(spec) => {
                Arc::new(Recipe::settle(base, spec, spec.name_or_default(), Role::Either).await?)
            }
        };
        if !self.replace && base.catalog().await?.index(&recipe.name).is_some() {
            return Err(taken(&recipe.name));
        }
        let fragments = match &self.fragments {
            Some(ids) => checked(base, ids, &mut Vec::new())?,
            None => base.manifest().fragment_ids(),
        };
        let task = IndexTask::new(base, recipe, fragments.iter().map(FragmentId).collect());
        let workshop = Workshop::new(&change, &self.options)?;
        let stage = self.reporter.start("indexing", task.rows);
        change.litter.hand_over(workshop.index(&task.recipe, &task.fragments, &stage).await).await
    }
}

impl IntoFuture for BuildSegment {
    type Output = Result<IndexSegment>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let base = match &self.work {
                Work::Planned(task) => at(&self.dataset, task.read_version).await?,
                Work::Asked(_) => self.dataset.clone(),
            };
            Change::once(&base, |change| self.run(change)).await
        })
    }
}
