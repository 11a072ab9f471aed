//! Merges the segments that a caller picks into one that is yet to be committed.

use futures::future::BoxFuture;
use pennon_format::FragmentId;
use pennon_index::{BuildOptions, IndexKind};
use pennon_table::Fragment;
use roaring::RoaringBitmap;

use super::build::Workshop;
use super::commit::no_older;
use super::plan::listed;
use super::recipe::{Recipe, named};
use super::{Index, IndexSegment, Segment, guard};
use crate::commit::{Change, at};
use crate::fragment::live_rows_in;
use crate::progress::Reporter;
use crate::{Dataset, Error, Result, setters};

/// Writes one segment when awaited, and commits nothing. Made by
/// [`Dataset::merge_index_segments`].
#[derive(Debug)]
#[must_use = "nothing is merged until this is awaited"]
pub struct MergeSegments {
    dataset: Dataset,
    segments: Vec<IndexSegment>,
    options: BuildOptions,
    reporter: Reporter,
}

impl Dataset {
    /// One segment with the live rows of several, committed or not. They must be of one kind and
    /// column, and share no fragment. They stay as they are.
    pub fn merge_index_segments(
        &self,
        segments: impl IntoIterator<Item = IndexSegment>,
    ) -> MergeSegments {
        let (segments, (options, reporter)) = (segments.into_iter().collect(), Default::default());
        MergeSegments { dataset: self.clone(), segments, options, reporter }
    }

    /// The committed segments of an index, to pass to [`Dataset::merge_index_segments`].
    pub async fn index_segments(&self, name: &str) -> Result<Vec<IndexSegment>> {
        let catalog = self.catalog().await?;
        let index = named(self, &catalog, name)?;
        index.segments.iter().map(|segment| IndexSegment::of(segment.entry.clone())).collect()
    }
}

impl MergeSegments {
    setters::spilling!(options);
    setters::progress!(reporter);

    /// The version to merge in: the caller's, if the uncommitted segments are still current there.
    /// Otherwise the one that they all read, and the commit will examine what came after.
    async fn base(&self) -> Result<Dataset> {
        let latest = no_older(&self.dataset, &self.segments).await?;
        let catalog = latest.catalog().await?;
        let is_new = |each: &&IndexSegment| !catalog.indexes.iter().any(|index| index.has(each));
        let new = self.segments.iter().filter(is_new).cloned().collect();
        let mut new = guard::with_files(&latest, new).await?;
        new.sort_by_key(IndexSegment::read_version);
        for alike in new.chunk_by(|a, b| a.read_version() == b.read_version()) {
            let built = at(&latest, alike[0].read_version()).await?;
            let is_untouched = |&id: &FragmentId| {
                let (then, now) = (built.manifest().fragment(id), latest.manifest().fragment(id));
                then.map(Fragment::files) == now.map(Fragment::files) && now.is_some()
            };
            if alike.iter().flat_map(IndexSegment::fragments).all(is_untouched) {
                continue;
            } else if alike.len() == self.segments.len() {
                return Ok(built);
            }
            let reason = "conflict: fragments have changed since the segments to merge were built";
            return Err(Error::conflict(latest.store(), reason, true));
        }
        Ok(latest)
    }

    async fn run(&self, change: Change) -> Result<IndexSegment> {
        let (base, catalog) = (change.base(), change.base().catalog().await?);
        let (mut segments, mut recipe) = (Vec::new(), None::<Recipe>);
        for given in &self.segments {
            let alone;
            let index = match catalog.indexes.iter().find(|index| index.has(given)) {
                Some(index) => index,
                None => {
                    alone = Index::new(base, &catalog.ledger, vec![given.entry.clone()])?;
                    &alone
                }
            };
            let (kind, field) = Recipe::subject_of(index)?;
            for segment in index.segments.iter().filter(|each| each.entry.id() == given.entry.id())
            {
                let own = Recipe::of_segment(kind, field, segment).await?;
                check_alike(recipe.get_or_insert_with(|| own.clone()), &own)?;
                self.check_company(index, segment)?;
                segments.push(segment.clone());
            }
        }
        let recipe = recipe.expect("the guard refuses an empty list");
        let coverage = segments.iter().fold(RoaringBitmap::new(), |all, each| all | &each.coverage);
        let rows = live_rows_in(base.manifest(), &coverage);
        let workshop = Workshop::new(&change, &self.options)?;
        let stage = self.reporter.start("merging", rows);
        let merged = workshop.merge(&recipe, &segments, &[], &stage).await;
        change.litter.hand_over(merged.map(|(segment, _)| segment)).await
    }

    /// After a rewrite several segments may each hold a part of one fragment.
    fn check_company(&self, index: &Index, segment: &Segment) -> Result<()> {
        let is_given =
            |other: &Segment| self.segments.iter().any(|s| s.entry.id() == other.entry.id());
        let mut sharing =
            index.segments.iter().filter(|s| !s.coverage.is_disjoint(&segment.coverage));
        match sharing.find(|other| !is_given(other)) {
            None => Ok(()),
            Some(other) => Err(Error::invalid(format_args!(
                "segment {} can be merged only together with {}, since a rewrite mixed their rows",
                segment.entry.uuid(),
                other.entry.uuid()
            ))),
        }
    }
}

impl Index {
    fn has(&self, segment: &IndexSegment) -> bool {
        self.segments.iter().any(|own| own.entry.id() == segment.entry.id())
    }
}

fn check_disjoint(segments: &[IndexSegment]) -> Result<()> {
    let (mut covered, mut twice) = (RoaringBitmap::new(), RoaringBitmap::new());
    for own in segments.iter().map(IndexSegment::coverage) {
        twice |= &covered & &own;
        covered |= own;
    }
    if twice.is_empty() {
        return Ok(());
    }
    let twice = listed(&twice);
    Err(Error::invalid(format_args!(
        "fragments {twice} are in more than one of the segments to merge"
    )))
}

fn check_alike(first: &Recipe, other: &Recipe) -> Result<()> {
    if first.domain() != other.domain() {
        Err(Error::invalid("row-id and row-address segments cannot be merged"))
    } else if first.params.kind() == IndexKind::Inverted && first.params != other.params {
        Err(Error::invalid("segments with different text settings cannot be merged"))
    } else {
        Ok(())
    }
}

impl IntoFuture for MergeSegments {
    type Output = Result<IndexSegment>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let first = guard::first(&self.segments)?;
            guard::check_fit(&self.segments, first.kind, first.field)?;
            check_disjoint(&self.segments)?;
            Change::once(&self.base().await?, |change| self.run(change)).await
        })
    }
}
