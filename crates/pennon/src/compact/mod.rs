//! Ordered compaction: neighbouring fragments become fewer, without their deleted rows and with
//! their overlays folded in.
//!
//! [`options`] settles the settings, and [`plan`] picks runs of fragments within the borders of
//! [`cover`]. [`rewrite`] or [`copy`] makes the files of a run, [`remap`] has the indexes follow, and
//! [`commit`] commits them all as one `Rewrite`.

mod commit;
mod copy;
mod cover;
mod execute;
mod options;
mod outcome;
mod plan;
mod remap;
mod rewrite;
mod wire;

use futures::future::BoxFuture;
use pennon_format::{FileVersion, FragmentId};

pub use self::commit::CommitCompaction;
pub use self::execute::ExecuteCompaction;
pub use self::options::CompactionMode;
use self::options::Options;
pub use self::outcome::{CompactResult, RewriteResult};
pub use self::plan::{CompactionPlan, CompactionTask};
use self::remap::IndexWork;
use crate::commit::{Change, Retries};
use crate::progress::Reporter;
use crate::{Dataset, Result, setters};

/// Each try copies all the rows again, so there are few.
const RETRIES: u32 = 5;

/// Compacts a table when awaited. Made by [`Dataset::compact`].
///
/// An option that is not set takes the table's setting `lance.compaction.` + its name, if any.
#[derive(Debug)]
#[must_use = "nothing is compacted until this is awaited"]
pub struct Compact {
    dataset: Dataset,
    options: Options,
    dry_run: bool,
    retries: Retries,
    message: Option<String>,
    reporter: Reporter,
}

impl Dataset {
    /// Merges small fragments with their neighbours, and rewrites those with many deleted rows or
    /// overlays. With nothing to do it makes no version.
    ///
    /// Rewritten rows keep their order, their stable ids and their versions, and move to the end
    /// of the table. Indexes go on covering them, and a clustering is kept. Rows that others delete
    /// meanwhile are deleted from the new fragments.
    pub fn compact(&self) -> Compact {
        let (options, dry_run, message, reporter) = Default::default();
        let retries = Retries::at_most(RETRIES);
        Compact { dataset: self.clone(), options, dry_run, retries, message, reporter }
    }
}

impl Compact {
    /// Fragments with fewer rows are merged with their neighbours. A new one has from this many
    /// to twice as many, if there are that many. The default is 1,048,576.
    pub fn target_rows_per_fragment(mut self, rows: u64) -> Self {
        self.options.target_rows_per_fragment = Some(rows);
        self
    }

    /// Starts a new fragment once a file has about this size. The default is 90 GiB.
    pub fn max_bytes_per_file(mut self, bytes: u64) -> Self {
        self.options.max_bytes_per_file = Some(bytes);
        self
    }

    /// A fragment of this size is not small, whatever its rows. The default is 95% of the maximum.
    pub fn min_bytes_per_file(mut self, bytes: u64) -> Self {
        self.options.min_bytes_per_file = Some(bytes);
        self
    }

    /// Whether deleted rows alone are a reason to rewrite a fragment, as they are by default.
    pub fn materialize_deletions(mut self, materialize: bool) -> Self {
        self.options.materialize_deletions = Some(materialize);
        self
    }

    /// The share of deleted rows over which they are such a reason. The default is 0.1.
    pub fn materialize_deletions_threshold(mut self, share: f64) -> Self {
        self.options.materialize_deletions_threshold = Some(share);
        self
    }

    /// A fragment with more overlays is rewritten. The default is 10, and 0 folds them all.
    pub fn max_overlays_per_fragment(mut self, overlays: usize) -> Self {
        self.options.max_overlays_per_fragment = Some(overlays);
        self
    }

    /// Stops planning before the task that would take the fragments read over this number.
    pub fn max_source_fragments(mut self, fragments: u64) -> Self {
        self.options.max_source_fragments = Some(fragments);
        self
    }

    /// The same, for the live rows read.
    pub fn max_source_rows(mut self, rows: u64) -> Self {
        self.options.max_source_rows = Some(rows);
        self
    }

    /// The same, for the size of the files read.
    pub fn max_source_bytes(mut self, bytes: u64) -> Self {
        self.options.max_source_bytes = Some(bytes);
        self
    }

    /// Has those limits let the first task through, whatever it reads. The setting is
    /// `source_budget_mode`, `soft` or `hard`.
    pub fn soft_source_budget(mut self, soft: bool) -> Self {
        self.options.soft_budget = Some(soft);
        self
    }

    /// Leaves the files of indexes as they are, and records the moves in the reuse history for
    /// queries to follow. With stable row ids there is no such history, and this has no effect.
    pub fn defer_index_remap(mut self, defer: bool) -> Self {
        self.options.defer_index_remap = Some(defer);
        self
    }

    /// Whether pages are copied without being decoded. The setting is `compaction_mode`.
    pub fn mode(mut self, mode: CompactionMode) -> Self {
        self.options.compaction_mode = Some(mode);
        self
    }

    setters::progress!(reporter);

    /// Leaves these fragments alone, and merges none across them.
    pub fn exclude_fragments(mut self, ids: impl IntoIterator<Item = FragmentId>) -> Self {
        self.options.excluded.extend(ids);
        self
    }

    /// The version of the new files, by default the table's. The setting is `data_storage_version`.
    pub fn file_version(mut self, version: FileVersion) -> Self {
        self.options.data_storage_version = Some(version);
        self
    }

    /// Only plans, and reports what would change.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Starts again at most this often after others changed the same fragments. The default is 5.
    pub fn conflict_retries(mut self, retries: u32) -> Self {
        self.retries = Retries::at_most(retries);
        self
    }

    setters::commit_message!(message);

    /// The work as independent tasks, to run anywhere and then commit with
    /// [`Dataset::commit_compaction`]. This may read the reuse history.
    pub async fn plan(&self) -> Result<CompactionPlan> {
        let catalog = self.dataset.catalog().await?;
        CompactionPlan::of(&self.dataset, &catalog.ledger, &self.options)
    }

    async fn run(&self, change: Change) -> Result<CompactResult> {
        let (base, catalog) = (change.base(), change.base().catalog().await?);
        let tasks = CompactionPlan::of(base, &catalog.ledger, &self.options)?.tasks;
        let Some(defer) = tasks.first().map(|task| task.defer_remap) else {
            return Ok(CompactResult::removing(base, []));
        };
        if self.dry_run {
            let sources = Vec::from_iter(tasks.iter().map(|task| commit::ids(&task.fragments)));
            let work = IndexWork::of(base, &sources, defer).await?;
            let removing = CompactResult::removing(base, tasks.iter().flat_map(|t| &t.fragments));
            return Ok(removing.adding(tasks.iter().map(CompactionTask::expected).sum(), work));
        }
        let groups = rewrite::all(&change, &tasks, &self.reporter).await?;
        commit::commit(&change, groups, defer, &self.reporter, self.message.clone()).await
    }
}

impl IntoFuture for Compact {
    type Output = Result<CompactResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(
            async move { Change::redo(&self.dataset, self.retries, |each| self.run(each)).await },
        )
    }
}
