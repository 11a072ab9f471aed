//! Regroups a table's rows by a key, so that each fragment holds one range of it.
//!
//! The [`plan`] picks the fragments to rewrite, has [`cover`] see to it that no index loses rows by
//! the move, and cuts [`ranges`] from a [`sample`]. A [`task`] reads [`pieces`] into [`buckets`],
//! and writes a fragment for each of its ranges. The [`commit`] records the row map, through which
//! the untouched indexes find the rows again.

mod buckets;
mod cluster;
mod commit;
mod cover;
mod destination;
mod key;
mod pieces;
mod plan;
mod ranges;
mod row_map;
mod sample;
mod spill;
mod stale;
mod task;
mod wire;

use std::sync::Mutex;

use futures::future::BoxFuture;
use pennon_index::BuildOptions;

pub(crate) use self::cluster::Cluster;
pub use self::commit::{CommitRecluster, ReclusterResult};
pub use self::plan::ReclusterPlan;
pub use self::task::{ExecuteRecluster, ReclusterOutput, ReclusterTask};
use crate::commit::{Change, Retries};
use crate::progress::Reporter;
use crate::write::Limits;
use crate::{Dataset, Error, Result, setters};

/// Each try copies all the rows again, so there are few.
const RETRIES: u32 = 5;

/// Reclusters a table when awaited. Made by [`Dataset::recluster`].
#[derive(Debug)]
#[must_use = "nothing is reclustered until this is awaited"]
pub struct Recluster {
    dataset: Dataset,
    by: Vec<String>,
    target_rows: u64,
    full: bool,
    tasks: Option<usize>,
    options: BuildOptions,
    reporter: Reporter,
    dry_run: bool,
    retries: Retries,
    message: Option<String>,
}

impl Dataset {
    /// Regroups the rows so that each fragment holds one range of the key `by`, and filters on the
    /// key skip the others. The first column counts most, and nulls come last. Within a fragment
    /// the rows keep their order.
    ///
    /// Indexes go on answering from the files that they have, and row lineage is unchanged.
    /// Fragments that an earlier call made by the same key stay as they are.
    pub fn recluster(&self, by: impl IntoIterator<Item: Into<String>>) -> Recluster {
        let (full, tasks, options, reporter, dry_run, message) = Default::default();
        Recluster {
            dataset: self.clone(),
            by: by.into_iter().map(Into::into).collect(),
            target_rows: Limits::default().rows,
            full,
            tasks,
            options,
            reporter,
            dry_run,
            retries: Retries::at_most(RETRIES),
            message,
        }
    }
}

impl Recluster {
    /// The rows that a new fragment should have, give or take a half. The default is 1,048,576.
    pub fn target_rows_per_fragment(mut self, rows: u64) -> Self {
        self.target_rows = rows;
        self
    }

    /// Also rewrites the fragments that are clustered by this key already, so that no two ranges
    /// overlap afterwards.
    pub fn full(mut self, full: bool) -> Self {
        self.full = full;
        self
    }

    /// Shares the key ranges among this many tasks, if there are enough. Each reads the key of
    /// every row, and spills and writes only its own rows. Awaiting runs them one after another.
    /// The default is one for every 16 GiB of data files.
    pub fn tasks(mut self, tasks: usize) -> Self {
        self.tasks = Some(tasks);
        self
    }

    setters::spilling!(options);
    setters::progress!(
        /// Each task has the stages `reading` and `writing`, and `indexing` may come first.
        reporter
    );

    /// Only reports what would change.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Starts again at most this often after others changed the same fragments, other than by
    /// deleting some of their rows. The default is 5.
    pub fn conflict_retries(mut self, retries: u32) -> Self {
        self.retries = Retries::at_most(retries);
        self
    }

    setters::commit_message!(message);

    /// The work as independent tasks, to run anywhere and then commit with
    /// [`Dataset::commit_recluster`].
    ///
    /// This reads a sample of the key. If an index has to be backfilled or merged first, it does
    /// that too, and commits it: the plan is then for the new version.
    pub async fn plan(&self) -> Result<ReclusterPlan> {
        if self.dry_run {
            return Err(Error::invalid("a dry run has no tasks to plan"));
        }
        let mended = &Mutex::default();
        let plan = |change: Change| async move { self.plan_on(change.base(), mended).await };
        Ok(Change::redo(&self.dataset, self.retries, plan).await?.1)
    }

    async fn run(&self, base: Dataset, mended: &Mutex<cover::Mended>) -> Result<ReclusterResult> {
        let (base, plan) = self.plan_on(&base, mended).await?;
        if self.dry_run || plan.tasks.is_empty() {
            return Ok(plan.outcome(base));
        }
        let work = |change: Change| async move {
            let mut outputs = Vec::new();
            for task in &plan.tasks {
                outputs.push(task.run(&change, &self.options, &self.reporter).await?);
            }
            commit::commit(&change, &plan, outputs, self.message.clone()).await
        };
        Change::once(&base, work).await
    }
}

impl IntoFuture for Recluster {
    type Output = Result<ReclusterResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let mended = Mutex::default();
            let run = |change: Change| self.run(change.base().clone(), &mended);
            Change::redo(&self.dataset, self.retries, run).await
        })
    }
}

fn check_budget(options: &BuildOptions) -> Result<()> {
    match options.memory_bytes {
        0 => Err(Error::invalid("the memory budget must be at least 1")),
        _ => Ok(()),
    }
}
