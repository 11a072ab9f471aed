//! What a compaction does for each index, so that it goes on covering the rows that move.
//!
//! Stable row ids just follow. Addresses are remapped in the compaction's own commit, or else
//! translated by readers through the reuse history, which a table with stable row ids cannot have.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use pennon_format::{Feature, FragmentId, RowAddress};
use pennon_index::{BuildOptions, DROPPED, IdDomain, IdMap, IndexKind, Input};
use pennon_table::{Mapping, Remapped, RewriteGroup, RowAddrRemap};
use roaring::{MultiOps, RoaringBitmap};

use crate::commit::Change;
use crate::fragment::live_rows_in;
use crate::index::build::Workshop;
use crate::index::recipe::Recipe;
use crate::index::{Index, Segment};
use crate::progress::{Reporter, Stage};
use crate::{Dataset, Error, Result};

/// The work on the indexes for one commit.
#[derive(Default)]
pub(super) struct IndexWork {
    jobs: Vec<Job>,
    /// Whether the moves go into the reuse history.
    pub(super) recorded: bool,
    pub(super) warnings: Vec<String>,
}

/// Segments of one index that become one.
struct Job {
    name: String,
    recipe: Recipe,
    kind: IndexKind,
    segments: Vec<Arc<Segment>>,
    coverage: RoaringBitmap,
}

impl IndexWork {
    /// `groups` has the ids of each group's old fragments. No index file is written.
    pub(super) async fn of(base: &Dataset, groups: &[RoaringBitmap], defer: bool) -> Result<Self> {
        let (catalog, moved) = (base.catalog().await?, groups.union());
        let stable = base.has_stable_row_ids();
        let tagged = base.manifest().flags().has(Feature::TaggedFragmentReuse);
        // Lance moves rows of a tagged table only with a record.
        let mut work = Self { recorded: !stable && (defer || tagged), ..Self::default() };
        for index in catalog.indexes.iter().filter(|index| !index.coverage.is_disjoint(&moved)) {
            let (name, entries) = (&index.name, || index.segments.iter().map(|each| &each.entry));
            if stable && entries().all(|entry| entry.domain() == Some(IdDomain::RowId)) {
                continue;
            }
            let splits = |group: &RoaringBitmap| {
                let holds_part = |s: &Arc<Segment>| {
                    !s.coverage.is_disjoint(group) && !group.is_subset(&s.coverage)
                };
                index.segments.iter().any(holds_part)
            };
            let is_lost = tagged && !entries().all(|entry| entry.is_translated());
            let follows = !stable && !is_lost && !groups.iter().any(splits);
            if defer && follows {
                continue;
            }
            match (Recipe::of_index(index).await, index.kind) {
                (Ok(recipe), Some(kind)) => work.add(index, &recipe, kind, groups),
                (Ok(_) | Err(Error::Unsupported { .. }), _) if follows => work.recorded = true,
                (Ok(_) | Err(Error::Unsupported { .. }), _) => work.warnings.push(uncovered(name)),
                (Err(error), _) => return Err(error),
            }
        }
        Ok(work)
    }

    /// Segments come together if they share a group or a fragment.
    fn add(&mut self, index: &Index, recipe: &Recipe, kind: IndexKind, groups: &[RoaringBitmap]) {
        let mut sets: Vec<(RoaringBitmap, Vec<Arc<Segment>>)> = Vec::new();
        for segment in &index.segments {
            let touched = groups.iter().filter(|group| !group.is_disjoint(&segment.coverage));
            let (mut reach, mut segments) = (touched.union() | &segment.coverage, Vec::new());
            let linked: Vec<_> = sets.extract_if(.., |(ids, _)| !ids.is_disjoint(&reach)).collect();
            for (ids, others) in linked {
                reach |= ids;
                segments.extend(others);
            }
            segments.push(segment.clone());
            sets.push((reach, segments));
        }
        for (reach, segments) in sets {
            if groups.iter().any(|group| !group.is_disjoint(&reach)) {
                let (name, recipe) = (index.name.clone(), recipe.clone());
                let coverage = segments.iter().map(|segment| &segment.coverage).union();
                self.jobs.push(Job { name, recipe, kind, segments, coverage });
            }
        }
    }

    /// The names of the indexes that get new segments.
    pub(super) fn remapped(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.jobs.iter().map(|job| job.name.clone()));
        names.dedup();
        names
    }

    /// Writes the new segments. The groups have their moves, and their new fragments have ids.
    pub(super) async fn run(
        &self,
        change: &Change,
        groups: &[RewriteGroup],
        reporter: &Reporter,
    ) -> Result<Vec<Remapped>> {
        let (base, moves) = (change.base(), Arc::new(Moves::of(groups)?));
        let workshop = Workshop::new(change, &BuildOptions::default())?;
        let total = self.jobs.iter().map(|job| live_rows_in(base.manifest(), &job.coverage)).sum();
        let (stage, mut remapped) = (reporter.start("remapping", total), Vec::new());
        for job in &self.jobs {
            let run = |reread| job.run(base, &workshop, (groups, &moves), reread, &stage);
            remapped.push(match run(false).await {
                // A layout that is too old to merge shows only when its files are read.
                Err(Error::Unsupported { .. }) => run(true).await?,
                done => done?,
            });
        }
        Ok(remapped)
    }
}

fn uncovered(index: &str) -> String {
    format!(
        "the index {index:?} loses the compacted rows, since pennon cannot remap it; queries scan \
         them until the library that built it has indexed them again"
    )
}

impl Job {
    /// With `reread`, all comes from the table and nothing from the old segments.
    async fn run(
        &self,
        base: &Dataset,
        workshop: &Workshop,
        (groups, moves): (&[RewriteGroup], &Arc<Moves>),
        reread: bool,
        stage: &Stage,
    ) -> Result<Remapped> {
        let (mut stays, mut moved, mut made) = (self.coverage.clone(), Vec::new(), Vec::new());
        for RewriteGroup { old_fragments, new_fragments, .. } in groups {
            let held = old_fragments.iter().filter(|old| stays.remove(old.id().0)).count();
            if held == old_fragments.len() {
                moved.extend(old_fragments.iter().map(|old| old.id()));
                made.extend(new_fragments.iter().map(|new| new.id().0));
            }
        }
        // A zone is a stretch of addresses, so those of rows that move are made again.
        let zones = self.kind == IndexKind::ZoneMap;
        let (mut inputs, mut merged) = (Vec::new(), self.coverage.clone());
        let lags = self.segments.iter().any(|each| each.derived.lags);
        if reread || zones && (lags || stays.is_empty()) {
            let fragments = Vec::from_iter(stays.iter().map(FragmentId));
            inputs.push(workshop.input(&self.recipe, &fragments, None, stage).await?);
            merged -= &stays;
        } else {
            let kept = Arc::new(match zones {
                true => stays.clone(),
                false => moved.iter().map(|id| id.0).chain(&stays).collect(),
            });
            for segment in &self.segments {
                let (before, kept) = (segment.id_map(base).await?, kept.clone());
                let map = Arc::new(Onward { before, kept, moves: moves.clone() });
                inputs.push(Input { folder: segment.folder.uncached(), map });
            }
        }
        if reread || zones {
            inputs.push(workshop.input(&self.recipe, &moved, Some(&**moves), stage).await?);
            merged -= RoaringBitmap::from_iter(moved.iter().map(|id| id.0));
        }
        stays.extend(made);
        let new = workshop.merge_inputs(&self.recipe, inputs, &stays).await?;
        stage.advance(live_rows_in(base.manifest(), &merged));
        Ok(Remapped::new(self.segments.iter().map(|each| each.entry.id()).collect(), new.entry))
    }
}

/// From addresses in the version that was read to those after the commit.
#[derive(Default)]
struct Moves {
    /// The place in `remaps` for each old fragment.
    places: HashMap<FragmentId, usize>,
    remaps: Vec<Arc<RowAddrRemap>>,
}

impl Moves {
    fn of(groups: &[RewriteGroup]) -> Result<Self> {
        let mut moves = Self::default();
        for group in groups {
            if let Some(transition) = group.transition()?
                && let Mapping::OrderedCompaction(remap) = transition.mapping()
            {
                let place = moves.remaps.len();
                moves.places.extend(group.old_fragments.iter().map(|old| (old.id(), place)));
                moves.remaps.push(remap.clone());
            }
        }
        Ok(moves)
    }
}

#[async_trait]
impl IdMap for Moves {
    async fn map(&self, ids: &mut [u64]) -> pennon_index::Result<()> {
        let mut positions = vec![Vec::new(); self.remaps.len()];
        for (position, &id) in ids.iter().enumerate() {
            if let Some(&place) = self.places.get(&RowAddress(id).fragment()) {
                positions[place].push(position);
            }
        }
        for (remap, positions) in self.remaps.iter().zip(positions) {
            let mut own = Vec::from_iter(positions.iter().map(|&position| ids[position]));
            remap.map_all(&mut own)?;
            positions.into_iter().zip(own).for_each(|(position, id)| ids[position] = id);
        }
        Ok(())
    }
}

/// From the addresses that a segment stores to those after the commit.
struct Onward {
    before: Arc<dyn IdMap>,
    /// The fragments that were read whose rows go on.
    kept: Arc<RoaringBitmap>,
    moves: Arc<Moves>,
}

#[async_trait]
impl IdMap for Onward {
    async fn map(&self, ids: &mut [u64]) -> pennon_index::Result<()> {
        self.before.map(ids).await?;
        let is_left = |id: &&mut u64| !self.kept.contains(RowAddress(**id).fragment().0);
        ids.iter_mut().filter(is_left).for_each(|id| *id = DROPPED);
        self.moves.map(ids).await
    }
}
