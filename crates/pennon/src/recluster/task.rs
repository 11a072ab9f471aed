//! Writes the fragments of some key ranges of a group. The group's first task writes its row map.
//!
//! All rows are read before any is written, so that each fragment is written whole by one writer,
//! and only a few are open at a time. Half the budget holds rows, and half is for the readers and
//! then for the writers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::FragmentId;
use pennon_index::BuildOptions;
use pennon_table::{Fragment, RowMap};

use super::buckets::Buckets;
use super::destination::write;
use super::pieces::Reader;
use super::plan::{Group, rows};
use super::row_map::MapWriter;
use super::{Cluster, check_budget};
use crate::commit::{Change, at};
use crate::progress::Reporter;
use crate::tasks::{Spawned, workers};
use crate::write::Limits;
use crate::{Dataset, Error, Result, setters};

/// The rows that a writer should be able to gather, for pages of a good size.
const WRITER_BYTES: u64 = 16 << 20;
/// Small fragments mostly wait for the store, so at least this many may be written side by side.
const SMALL_WRITERS: usize = 8;

/// The writing of some neighbouring key ranges. It is plain data, tied to no open table.
#[derive(Clone, Debug)]
pub struct ReclusterTask {
    pub(super) group: Arc<Group>,
    pub(super) ranges: Range<u16>,
}

/// The files that a [`ReclusterTask`] wrote, for [`Dataset::commit_recluster`].
#[derive(Clone, Debug)]
pub struct ReclusterOutput {
    pub(super) group: String,
    pub(super) first_range: u16,
    /// Those of each range. It has several only if a dictionary ran out of keys.
    pub(super) fragments: Vec<Vec<Fragment>>,
    pub(super) map: Option<RowMap>,
}

/// Writes a task's files when awaited, and commits nothing. Made by [`ReclusterTask::execute`].
#[derive(Debug)]
#[must_use = "nothing is written until this is awaited"]
pub struct ExecuteRecluster {
    task: ReclusterTask,
    table: Dataset,
    options: BuildOptions,
    reporter: Reporter,
}

impl ReclusterTask {
    /// The version that it reads.
    pub fn read_version(&self) -> u64 {
        self.group.read_version
    }

    /// The fragments from which it takes rows. Other tasks may take the rest.
    pub fn fragments(&self) -> impl ExactSizeIterator<Item = FragmentId> {
        self.group.sources.iter().copied().map(FragmentId)
    }

    /// How many key ranges it writes, each as a fragment.
    pub fn key_ranges(&self) -> usize {
        self.ranges.len()
    }

    /// Runs the task. `table` may be at any version. Running it again does no harm.
    pub fn execute(&self, table: &Dataset) -> ExecuteRecluster {
        let (options, reporter) = Default::default();
        ExecuteRecluster { task: self.clone(), table: table.clone(), options, reporter }
    }

    pub(super) async fn run(
        &self,
        change: &Change,
        options: &BuildOptions,
        reporter: &Reporter,
    ) -> Result<ReclusterOutput> {
        let (base, group, half) = (change.base(), &self.group, options.memory_bytes / 2);
        let stage = reporter.start("reading", rows(&group.fragments(base)?));
        let reader = Reader::new(base, group, self.ranges.clone())?;
        let mut buckets = Buckets::new(self.ranges.clone(), half, options.spill_folder.clone());
        let mut map = match self.ranges.start {
            0 => Some(MapWriter::new(change, group, group.ranges().into()).await?),
            _ => None,
        };
        let mut pieces = reader.pieces(half as u64 / 2);
        while let Some(piece) = pieces.try_next().await? {
            let rows = piece.labels.len() as u64;
            if let Some(writer) = map.take() {
                map = Some(writer.write(piece.labels).await?);
            }
            for sorted in piece.rows {
                buckets.push(sorted).await?;
            }
            stage.advance(rows);
        }
        let map = match map {
            Some(writer) => Some(writer.finish().await?),
            None => None,
        };

        let written = self.write_all(change, Arc::new(buckets), half as u64, reporter).await?;
        let marked = |(fragments, range): (Vec<Fragment>, u16)| {
            let cluster = Cluster {
                key: reader.key.fields.clone(),
                target_rows: group.target_rows,
                run: (group.read_version, group.number),
                ranges: (range.into(), range.into(), group.ranges().into()),
            };
            fragments.iter().map(|fragment| cluster.mark(fragment)).collect()
        };
        let fragments = written.into_iter().zip(self.ranges.clone()).map(marked).collect();
        Ok(ReclusterOutput {
            group: group.id.clone(),
            first_range: self.ranges.start,
            fragments,
            map,
        })
    }

    /// When this returns, even with an error, nothing is still being written.
    async fn write_all(
        &self,
        change: &Change,
        buckets: Arc<Buckets>,
        budget: u64,
        reporter: &Reporter,
    ) -> Result<Vec<Vec<Fragment>>> {
        // A writer also has rows on their way in, pages being encoded and pages being stored.
        let budget = budget / 4;
        let gathered = (buckets.bytes / self.ranges.len() as u64).clamp(1, WRITER_BYTES);
        let most = (workers() + 1).max(if gathered < WRITER_BYTES { SMALL_WRITERS } else { 0 });
        let at_once = ((budget / gathered) as usize).clamp(1, most.min(self.ranges.len()));
        let mut change = change.clone();
        change.files.limits = Limits { keys: true, ..Limits::NONE };
        let affordable = (budget / at_once as u64 / WRITER_BYTES) as usize;
        change.files.options.threads = Some(workers().div_ceil(at_once).min(affordable).max(1));
        let columns = change.base().manifest().schema().walk().count() as u64;
        let share = (budget / at_once as u64).min(columns * (8 << 20));
        change.files.options.data_cache_bytes = Some(share.max(1));

        let (stage, failed) = (reporter.start("writing", buckets.rows), &AtomicBool::new(false));
        let one = |range: u16| {
            let work = write(change.clone(), buckets.read(range), stage.clone());
            async move {
                let written = match (failed.load(Relaxed), workers()) {
                    (true, _) => Ok(Vec::new()),
                    (false, 0) => work.await,
                    (false, _) => Spawned::new(work).await,
                };
                failed.fetch_or(written.is_err(), Relaxed);
                (range, written)
            }
        };
        let all = stream::iter(self.ranges.clone()).map(one).buffer_unordered(at_once);
        let mut written: Vec<_> = all.collect().await;
        written.sort_by_key(|(range, _)| *range);
        let written = written.into_iter().map(|(_, each)| each).collect::<Result<Vec<_>>>()?;
        match written.iter().any(Vec::is_empty) {
            true => Err(Error::invalid("the task's key ranges do not fit the table")),
            false => Ok(written),
        }
    }
}

impl ExecuteRecluster {
    setters::spilling!(options);
    setters::progress!(reporter);
}

impl IntoFuture for ExecuteRecluster {
    type Output = Result<ReclusterOutput>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let Self { task, table, options, reporter } = &self;
            check_budget(options)?;
            let work = |change: Change| async move {
                change.litter.hand_over(task.run(&change, options, reporter).await).await
            };
            Change::once(&at(table, task.read_version()).await?, work).await
        })
    }
}
