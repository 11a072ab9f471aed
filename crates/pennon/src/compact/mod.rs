//! Ordered compaction: neighbouring fragments become fewer, without their deleted rows and with
//! their overlays folded in.
//!
//! [`options`] settles the settings, [`plan`] picks runs of fragments, [`rewrite`] copies a run,
//! and one `Rewrite` commits them all.

mod options;
mod plan;
mod rewrite;

use futures::future::BoxFuture;
use pennon_format::{FileVersion, FragmentId};
use pennon_table::{Fragment, Operation, RewriteGroup};

use self::options::Options;
pub use self::plan::{CompactionPlan, CompactionTask};
use crate::commit::{Change, Retries};
use crate::{Dataset, Error, Result};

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
}

/// What a compaction did, or in a dry run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactResult {
    /// The new version. After a dry run, or with nothing to do, the one that was read.
    pub dataset: Dataset,
    /// The fragments that were rewritten.
    pub fragments_removed: u64,
    /// Those that took their place. A dry run leaves the limit on bytes out of account.
    pub fragments_added: u64,
    /// The data, overlay and deletion files of the removed fragments. Older versions keep them.
    pub files_removed: u64,
    /// The new data files.
    pub files_added: u64,
}

/// The files that a [`CompactionTask`] wrote, for [`Dataset::commit_compaction`].
#[derive(Clone, Debug)]
pub struct RewriteResult {
    read_version: u64,
    group: RewriteGroup,
}

impl Dataset {
    /// Merges small fragments with their neighbours, and rewrites those with many deleted rows or
    /// overlays. It makes one version, or none if there is nothing to do.
    ///
    /// Rewritten rows keep their order, their stable ids and their versions, and move to the end
    /// of the table. Indexes that store row addresses no longer cover them.
    pub fn compact(&self) -> Compact {
        let (options, dry_run, message) = Default::default();
        let retries = Retries::at_most(RETRIES);
        Compact { dataset: self.clone(), options, dry_run, retries, message }
    }

    /// Commits the results of any of one plan's tasks, as one version.
    ///
    /// If this fails their files stay, since it may be called again, until a cleanup finds them.
    pub async fn commit_compaction(
        &self,
        results: impl IntoIterator<Item = RewriteResult>,
    ) -> Result<CompactResult> {
        let mut results = Vec::from_iter(results);
        let Some(version) = results.first().map(|result| result.read_version) else {
            return Ok(CompactResult::removing(self, []));
        };
        if results.iter().any(|result| result.read_version != version) {
            return Err(Error::invalid("the results are of plans for different versions"));
        }
        results.sort_by_key(|result| result.group.old_fragments.first().map(Fragment::id));
        let groups = results.into_iter().map(|result| result.group).collect();
        commit(&Change::new(&at(self, version).await?)?, groups, None).await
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

    /// A message to record with the new version.
    pub fn commit_message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// The work as independent tasks, to run anywhere and then commit with
    /// [`Dataset::commit_compaction`]. This reads only the manifest.
    pub fn plan(&self) -> Result<CompactionPlan> {
        CompactionPlan::of(&self.dataset, &self.options)
    }

    async fn run(&self, change: Change) -> Result<CompactResult> {
        let base = change.base();
        let plan = CompactionPlan::of(base, &self.options)?;
        if self.dry_run || plan.tasks.is_empty() {
            let old = plan.tasks.iter().flat_map(|task| &task.fragments);
            let added = plan.tasks.iter().map(|task| task.outputs).sum();
            let removing = CompactResult::removing(base, old);
            return Ok(CompactResult { fragments_added: added, files_added: added, ..removing });
        }
        commit(&change, rewrite::all(&change, &plan.tasks).await?, self.message.clone()).await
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

impl CompactionTask {
    /// Writes the new files, and commits nothing. `table` may be at any version.
    pub async fn execute(&self, table: &Dataset) -> Result<RewriteResult> {
        let change = Change::new(&at(table, self.read_version).await?)?;
        let written = rewrite::all(&change, std::slice::from_ref(self)).await;
        let group = change.litter.hand_over(written).await?.remove(0);
        Ok(RewriteResult { read_version: self.read_version, group })
    }
}

impl RewriteResult {
    /// The version that the task read.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// The fragments that it read and those that it wrote.
    pub fn group(&self) -> &RewriteGroup {
        &self.group
    }
}

impl CompactResult {
    fn removing<'a>(dataset: &Dataset, old: impl IntoIterator<Item = &'a Fragment>) -> Self {
        let files = |each: &Fragment| each.all_files().count() + each.deletion_file().iter().len();
        let (fragments_removed, files_removed) = old
            .into_iter()
            .fold((0, 0), |(count, all), each| (count + 1, all + files(each) as u64));
        let dataset = dataset.clone();
        Self { dataset, fragments_removed, fragments_added: 0, files_removed, files_added: 0 }
    }
}

async fn at(table: &Dataset, version: u64) -> Result<Dataset> {
    if table.version() == version { Ok(table.clone()) } else { table.checkout(version).await }
}

/// The commit numbers the new fragments, so no version is spent on reserving ids.
async fn commit(
    change: &Change,
    groups: Vec<RewriteGroup>,
    message: Option<String>,
) -> Result<CompactResult> {
    let removing =
        CompactResult::removing(change.base(), groups.iter().flat_map(|g| &g.old_fragments));
    let added = groups.iter().map(|group| group.new_fragments.len() as u64).sum();
    let dataset = change.commit(Operation::rewrite(groups)).message(message).await?;
    Ok(CompactResult { dataset, fragments_added: added, files_added: added, ..removing })
}
