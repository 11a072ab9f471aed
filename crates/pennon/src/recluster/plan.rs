//! Picks the fragments to rewrite, cuts their keys into ranges, and the ranges into tasks.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use pennon_format::FragmentId;
use pennon_table::Fragment;
use prost::Message;
use roaring::RoaringBitmap;
use twox_hash::XxHash64;
use uuid::Uuid;

use super::cover::{Cover, Mended};
use super::key::Key;
use super::ranges::{Point, bounds};
use super::sample::sample;
use super::{Cluster, RETRIES, Recluster, ReclusterResult, ReclusterTask, check_budget};
use crate::tasks::lock;
use crate::{Dataset, Error, IndexChange, Result};

/// The destinations that a row map can tell apart.
pub(super) const MOST_RANGES: u64 = u16::MAX as u64;
/// The stored bytes that a task has by default. It bounds what one spills.
const TASK_BYTES: u64 = 16 << 30;

/// The work of a recluster. Made by [`Recluster::plan`].
#[derive(Clone, Debug)]
pub struct ReclusterPlan {
    pub(super) read_version: u64,
    /// Those of one group are neighbours, in key order.
    pub(super) tasks: Vec<ReclusterTask>,
    pub(super) counts: Counts,
    pub(super) prepared: Vec<IndexChange>,
    pub(super) uncovered: Vec<String>,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Copy, Message)]
pub(super) struct Counts {
    #[prost(uint64, tag = "1")]
    sources: u64,
    #[prost(uint64, tag = "2")]
    ranges: u64,
    #[prost(uint64, tag = "3")]
    kept: u64,
    #[prost(uint64, tag = "4")]
    rows: u64,
}

/// Fragments whose rows are regrouped together, under one row map. A plan has just one unless an
/// index that pennon cannot build keeps some fragments apart.
#[derive(Clone, Message)]
pub(super) struct Group {
    /// No other group of any plan has it.
    #[prost(string, tag = "1")]
    pub(super) id: String,
    #[prost(uint64, tag = "2")]
    pub(super) read_version: u64,
    /// Its place in the plan.
    #[prost(uint64, tag = "3")]
    pub(super) number: u64,
    #[prost(string, repeated, tag = "4")]
    pub(super) by: Vec<String>,
    #[prost(uint64, tag = "5")]
    pub(super) target_rows: u64,
    /// Their ids, ascending.
    #[prost(uint32, repeated, tag = "6")]
    pub(super) sources: Vec<u32>,
    /// A hash of their entries in the manifest.
    #[prost(fixed64, tag = "7")]
    digest: u64,
    #[prost(message, repeated, tag = "8")]
    pub(super) bounds: Vec<Point>,
}

impl Recluster {
    /// The plan, and the version that it reads. `mended` outlasts a try, as its commits do.
    pub(super) async fn plan_on(
        &self,
        base: &Dataset,
        mended: &Mutex<Mended>,
    ) -> Result<(Dataset, ReclusterPlan)> {
        check_budget(&self.options)?;
        if self.target_rows == 0 {
            return Err(Error::invalid("target_rows_per_fragment must be at least 1"));
        } else if self.tasks == Some(0) {
            return Err(Error::invalid("the number of tasks must be at least 1"));
        }
        let mended = || lock(mended);
        let (mut base, mut sources) = (base.clone(), self.sources(base)?);
        for _ in 0..=RETRIES {
            let cover = Cover::of(&base, &sources, &self.options).await?;
            let ranges = self.ranges(&base, &cover)?;
            if self.dry_run || cover.is_ready() {
                let all = [mended().clone(), cover.forecast(&base)].concat();
                let plan = self.cut(&base, cover, &ranges, all).await?;
                return Ok((base, plan));
            }
            let done;
            (base, done) =
                cover.mend(&base, &self.options, &self.reporter, self.message.clone()).await?;
            mended().extend(done);
            // Rows that have arrived meanwhile would need another backfill, and so on for ever.
            if !sources.is_subset(&base.manifest().fragment_ids()) {
                sources = self.sources(&base)?;
            }
        }
        Err(Error::conflict(base.store(), "its indexes kept changing during a recluster", false))
    }

    /// The fragments to rewrite. A clustered one is among them if it is far above a new target.
    fn sources(&self, base: &Dataset) -> Result<RoaringBitmap> {
        let (manifest, key) = (base.manifest(), Key::new(base, &self.by)?);
        manifest.check_rows_movable().map_err(|error| error.within(base.store()))?;
        let is_done = |fragment: &Fragment| {
            let is_large = u64::from(fragment.live_rows()) > self.target_rows.saturating_mul(2);
            Cluster::read(manifest, fragment).is_some_and(|cluster| {
                cluster.key == key.fields && !(is_large && cluster.target_rows > self.target_rows)
            })
        };
        let all = manifest.fragments().iter().filter(|fragment| fragment.live_rows() > 0);
        Ok(all.filter(|each| self.full || !is_done(each)).map(|each| each.id().0).collect())
    }

    /// How many ranges each group gets.
    fn ranges(&self, base: &Dataset, cover: &Cover) -> Result<Vec<u64>> {
        let count = |sources: &RoaringBitmap| {
            let rows = rows(&fragments(base, sources)?);
            match rows.div_ceil(self.target_rows.min(u64::from(u32::MAX / 2))) {
                ranges @ ..=MOST_RANGES => Ok(ranges),
                ranges => Err(Error::invalid(format_args!(
                    "one recluster makes at most {MOST_RANGES} fragments, not {ranges}; \
                     target_rows_per_fragment must be at least {}",
                    rows.div_ceil(MOST_RANGES)
                ))),
            }
        };
        cover.groups.iter().map(count).collect()
    }

    /// A dry run takes no sample, and so has no tasks.
    async fn cut(
        &self,
        base: &Dataset,
        cover: Cover,
        ranges: &[u64],
        mended: Mended,
    ) -> Result<ReclusterPlan> {
        let (key, read_version) = (Key::new(base, &self.by)?, base.version());
        let all = fragments(base, cover.groups.iter().flatten())?;
        let counts = Counts {
            sources: all.len() as u64,
            ranges: ranges.iter().sum(),
            kept: (base.fragments().len() - all.len()) as u64,
            rows: rows(&all),
        };
        let files = all.iter().flat_map(Fragment::all_files);
        let bytes = files.filter_map(|file| file.size()).fold(0, u64::saturating_add);
        let wanted = self.tasks.map_or(bytes.div_ceil(TASK_BYTES), |tasks| tasks as u64);

        let mut tasks = Vec::new();
        let groups = cover.groups.iter().zip(ranges).zip(0..).filter(|_| !self.dry_run);
        for ((sources, &ranges), number) in Vec::from_iter(groups) {
            let mut group = Group {
                id: Uuid::new_v4().to_string(),
                read_version,
                number,
                by: self.by.clone(),
                target_rows: self.target_rows,
                sources: sources.iter().collect(),
                digest: digest(&fragments(base, sources)?),
                bounds: Vec::new(),
            };
            if ranges > 1 {
                let budget = self.options.memory_bytes as u64;
                let sample = sample(base, &key, &group.spans(base)?, ranges, budget).await?;
                group.bounds = bounds(sample, ranges as usize);
            }
            let shares = (wanted.saturating_mul(ranges) / counts.ranges).clamp(1, ranges);
            let (group, cut) = (Arc::new(group), |share: u64| (share * ranges / shares) as u16);
            let task = |n| ReclusterTask { group: group.clone(), ranges: cut(n)..cut(n + 1) };
            tasks.extend((0..shares).map(task));
        }

        let (prepared, mut notes): (_, Vec<_>) = mended.into_iter().unzip();
        notes.extend(cover.notes);
        if counts.ranges == 1 && counts.kept == 0 {
            notes.push("all rows fit one fragment; lower the target for filters to gain".into());
        }
        Ok(ReclusterPlan {
            read_version,
            tasks,
            counts,
            prepared,
            uncovered: cover.uncovered,
            notes,
        })
    }
}

impl ReclusterPlan {
    /// The version that it is for.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// Its tasks, which share no key range. There are none if there is nothing to rewrite.
    pub fn tasks(&self) -> &[ReclusterTask] {
        &self.tasks
    }

    /// What the caller should know. The result has them too.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(super) fn outcome(&self, dataset: Dataset) -> ReclusterResult {
        ReclusterResult {
            dataset,
            fragments_removed: self.counts.sources,
            fragments_added: self.counts.ranges,
            fragments_kept: self.counts.kept,
            rows_rewritten: self.counts.rows,
            indexes_prepared: self.prepared.clone(),
            indexes_uncovered: self.uncovered.clone(),
            notes: self.notes.clone(),
        }
    }
}

impl Group {
    pub(super) fn ranges(&self) -> u16 {
        self.bounds.len() as u16 + 1
    }

    /// Its sources in `base`, which must have them as they were planned.
    pub(super) fn fragments(&self, base: &Dataset) -> Result<Vec<Fragment>> {
        let found = fragments(base, self.sources.iter().copied()).ok();
        found.filter(|found| digest(found) == self.digest).ok_or_else(|| {
            Error::invalid(format_args!("{}: the plan is for another table", base.store()))
        })
    }

    /// Where its rows are among the live ones of `base`, with neighbours joined.
    pub(super) fn spans(&self, base: &Dataset) -> Result<Vec<Range<u64>>> {
        let mut spans: Vec<Range<u64>> = Vec::new();
        for &id in &self.sources {
            let (starts, index) = (&base.0.starts, base.index_of(FragmentId(id))?);
            match spans.last_mut() {
                Some(last) if last.end == starts[index] => last.end = starts[index + 1],
                _ => spans.push(starts[index]..starts[index + 1]),
            }
        }
        Ok(spans)
    }
}

fn fragments(base: &Dataset, ids: impl IntoIterator<Item = u32>) -> Result<Vec<Fragment>> {
    let all = base.manifest().fragments();
    ids.into_iter().map(|id| Ok(all[base.index_of(FragmentId(id))?].clone())).collect()
}

pub(super) fn rows(fragments: &[Fragment]) -> u64 {
    fragments.iter().map(|fragment| u64::from(fragment.live_rows())).sum()
}

fn digest(fragments: &[Fragment]) -> u64 {
    fragments.iter().fold(0, |hash, fragment| XxHash64::oneshot(hash, &fragment.to_bytes()))
}
