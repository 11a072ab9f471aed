//! Replaces some segments of an index by one, which may also cover fragments that the index lacks.
//! A backfill, a merge and a remap are all of this form.

use std::sync::Arc;

use pennon_format::FragmentId;
use pennon_index::IndexKind;
use pennon_table::IndexEntry;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::build::{Workshop, rows_of, sources};
use super::recipe::Recipe;
use super::{Index, IndexChange, IndexSegment, IndexTask, OptimizeGroup, Segment};
use crate::fragment::live_rows_in;
use crate::progress::Stage;
use crate::{Dataset, Result};

/// Segments with fewer rows than a full fragment are merged whenever there are two.
const SMALL_ROWS: u64 = 1 << 20;
/// Segments with this many rows are left alone, so that an optimisation stays a small job.
const LARGE_ROWS: u64 = 1 << 25;

/// Which segments an optimisation takes.
#[derive(Clone, Copy)]
pub(crate) enum Merging {
    Small,
    Last(usize),
    /// All go, and the whole table is read.
    Rebuild,
}

/// One new segment for an index. Commit it with `Operation::replace_segments`.
pub(crate) struct Refresh {
    recipe: Recipe,
    /// Those whose rows go into it.
    merged: Vec<Arc<Segment>>,
    /// Those that it replaces and takes nothing from.
    dropped: Vec<Arc<Segment>>,
    /// The fragments that it indexes anew.
    fragments: Vec<FragmentId>,
}

impl Refresh {
    /// Merges the segments at the places `chosen`, and indexes those `fragments` that the index
    /// lacks. It also takes the segments that cannot stay beside the new one.
    pub(crate) fn new(
        index: &Index,
        recipe: Recipe,
        chosen: impl IntoIterator<Item = usize>,
        fragments: &RoaringBitmap,
    ) -> Self {
        let fragments = fragments - &index.coverage;
        let mut taken = Vec::from_iter(index.segments.iter().map(|each| each.coverage.is_empty()));
        chosen.into_iter().for_each(|place| taken[place] = true);
        // A segment that names a fragment answers for it alone, so it needs the rows that a rewrite
        // has put there from any other.
        let mut due = Vec::from_iter((0..taken.len()).filter(|&place| taken[place]));
        while let Some(place) = due.pop() {
            for (other, segment) in index.segments.iter().enumerate() {
                if !taken[other] && !segment.coverage.is_disjoint(&index.segments[place].coverage) {
                    taken[other] = true;
                    due.push(other);
                }
            }
        }
        let taken = index.segments.iter().zip(taken).filter(|(_, taken)| *taken);
        let (dropped, merged) =
            taken.map(|(segment, _)| segment.clone()).partition(|each| each.coverage.is_empty());
        Self { recipe, merged, dropped, fragments: fragments.iter().map(FragmentId).collect() }
    }

    /// What makes `index` cover the whole table, unless there is nothing to do.
    pub(crate) fn of(
        base: &Dataset,
        index: &Index,
        recipe: Recipe,
        merging: Merging,
    ) -> Option<Self> {
        let (all, segments) = (base.manifest().fragment_ids(), &index.segments);
        let missing = &all - &index.coverage;
        let rows = |ids: &RoaringBitmap| live_rows_in(base.manifest(), ids);
        let mut chosen = match merging {
            Merging::Rebuild => {
                let fragments = all.iter().map(FragmentId).collect();
                let (merged, dropped) = (Vec::new(), segments.clone());
                return Some(Self { recipe, merged, dropped, fragments });
            }
            Merging::Last(count) => {
                Vec::from_iter(segments.len().saturating_sub(count)..segments.len())
            }
            Merging::Small => {
                let mut sizes = Vec::from_iter(segments.iter().map(|each| rows(&each.coverage)));
                sizes.extend((!missing.is_empty()).then(|| rows(&missing)));
                small(&sizes)
            }
        };
        chosen.retain(|&place| place < segments.len());
        let mut is_due = !missing.is_empty() || chosen.len() > 1;
        // Zones of rows that have moved describe a layout that is gone.
        if matches!(merging, Merging::Small) && index.kind == Some(IndexKind::ZoneMap) {
            let is_outdated = |each: &Segment| each.derived.lags && !each.coverage.is_empty();
            for place in (0..segments.len()).filter(|&place| is_outdated(&segments[place])) {
                chosen.push(place);
                is_due = true;
            }
        }
        is_due.then(|| Self::new(index, recipe, chosen, &missing))
    }

    /// Writes the new segment, and says what that took.
    pub(crate) async fn run(
        &self,
        workshop: &Workshop,
        stage: &Stage,
    ) -> Result<(IndexSegment, IndexChange)> {
        let (segment, read) =
            workshop.merge(&self.recipe, &self.merged, &self.fragments, stage).await?;
        Ok((segment, self.change(workshop.base(), read)))
    }

    /// The same work, with the new fragments cut into tasks.
    pub(super) fn into_group(self, base: &Dataset, rows_per_task: u64) -> Result<OptimizeGroup> {
        let (mut runs, mut rows) = (Vec::<Vec<_>>::new(), 0);
        for id in self.fragments {
            let more = rows_of(base, &[id]);
            rows += more;
            match runs.last_mut() {
                Some(run) if rows <= rows_per_task => run.push(id),
                _ => {
                    runs.push(vec![id]);
                    rows = more;
                }
            }
        }
        let (name, recipe) = (self.recipe.name.clone(), Arc::new(self.recipe));
        let tasks = runs.into_iter().map(|run| IndexTask::new(base, recipe.clone(), run)).collect();
        let segments = self.merged.iter().map(|each| IndexSegment::of(each.entry.clone()));
        Ok(OptimizeGroup { name, tasks, segments: segments.collect::<Result<_>>()? })
    }

    /// The entries that it replaces.
    pub(crate) fn removed(&self) -> impl Iterator<Item = IndexEntry> {
        self.merged.iter().chain(&self.dropped).map(|segment| segment.entry.clone())
    }

    /// The rows that the new segment has, by which [`run`](Self::run) advances its stage.
    pub(crate) fn rows(&self, base: &Dataset) -> u64 {
        rows_of(base, &self.coverage())
    }

    /// The fragments that the new segment covers, ascending.
    pub(crate) fn coverage(&self) -> Vec<FragmentId> {
        let new: RoaringBitmap = self.fragments.iter().map(|id| id.0).collect();
        let all = self.merged.iter().fold(new, |all, each| all | &each.coverage);
        all.iter().map(FragmentId).collect()
    }

    /// An entry like the new segment's, but with no files, for a dry run to go on from.
    pub(crate) fn outline(&self, base: &Dataset) -> IndexEntry {
        self.recipe.segment(Uuid::new_v4(), base.version(), self.coverage(), Vec::new()).entry
    }

    /// What [`run`](Self::run) is expected to do.
    pub(crate) fn forecast(&self, base: &Dataset) -> IndexChange {
        self.change(base, sources(self.recipe.params.kind(), &self.merged, &self.fragments).1)
    }

    fn change(&self, base: &Dataset, read: Vec<FragmentId>) -> IndexChange {
        let mut change = IndexChange::new(base, &self.recipe.name, read);
        (change.segments_added, change.segments_removed) = (1, self.removed().count() as u64);
        change
    }
}

/// The places of the sizes that are worth merging: the smallest, up to the last that is small or
/// has at most twice the rows of all below it. What stays apart thus grows geometrically, so a row
/// is rewritten a logarithmic number of times, and a second call finds nothing.
fn small(sizes: &[u64]) -> Vec<usize> {
    let mut places = Vec::from_iter((0..sizes.len()).filter(|&place| sizes[place] < LARGE_ROWS));
    places.sort_by_key(|&place| sizes[place]);
    let (mut below, mut count) = (0, 0);
    for (rank, &place) in places.iter().enumerate() {
        if rank > 0 && sizes[place] <= SMALL_ROWS.max(2 * below) {
            count = rank + 1;
        }
        below += sizes[place];
    }
    places.truncate(count);
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_segments_of_like_size_are_merged() {
        const M: u64 = SMALL_ROWS;
        for (sizes, merged) in [
            (&[5][..], &[][..]),
            (&[9, 5], &[1, 0]),
            (&[10 * M, 5], &[]),
            (&[10 * M, M, 5], &[2, 1]),
            (&[10 * M, 3 * M, 2 * M], &[2, 1, 0]),
            (&[40 * M, 40 * M, 40 * M], &[]),
        ] {
            assert_eq!(small(sizes), merged, "{sizes:?}");
        }
    }

    #[test]
    fn steady_appends_keep_segments_few_and_rewrites_rare() {
        let (mut sizes, mut written) = (Vec::new(), 0);
        for _ in 0..1000 {
            sizes.push(100_000);
            let merged = small(&sizes);
            let rows: u64 = merged.iter().map(|&place| std::mem::take(&mut sizes[place])).sum();
            sizes.push(rows);
            sizes.retain(|&rows| rows > 0);
            written += rows;
            assert!(sizes.len() <= 8 && small(&sizes).is_empty(), "{sizes:?}");
        }
        assert!(written < 15 * sizes.iter().sum::<u64>(), "{written}");
    }
}
