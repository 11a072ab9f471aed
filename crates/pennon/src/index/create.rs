//! Plans, builds and commits an index in one call.

use futures::future::BoxFuture;
use pennon_format::FragmentId;
use pennon_index::BuildOptions;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::build::Workshop;
use super::commit::operation;
use super::plan::{Request, listed};
use super::{IndexChange, IndexPlan, IndexSpec, IndexTask, IndexesChanged, guard};
use crate::commit::{Change, Retries};
use crate::progress::Reporter;
use crate::{Dataset, Error, Result, setters};

/// Each try reads the column again, so there are few.
pub(super) const RETRIES: u32 = 5;

/// Builds and commits an index when awaited. Made by [`Dataset::create_index`].
#[derive(Debug)]
#[must_use = "nothing is indexed until this is awaited"]
pub struct CreateIndex {
    dataset: Dataset,
    request: Request,
    options: BuildOptions,
    reporter: Reporter,
    dry_run: bool,
    message: Option<String>,
}

impl Dataset {
    /// Indexes the whole table, or with [`CreateIndex::fragments`] a part of it. It makes one
    /// version, or none if there is nothing to do.
    pub fn create_index(&self, spec: IndexSpec) -> CreateIndex {
        let (fragments, allow_empty, deferred, keep_other_kinds) = Default::default();
        let (group_size, replace) = (usize::MAX, true);
        let request = Request {
            spec,
            fragments,
            group_size,
            replace,
            allow_empty,
            deferred,
            keep_other_kinds,
        };
        let (options, reporter, dry_run, message) = Default::default();
        CreateIndex { dataset: self.clone(), request, options, reporter, dry_run, message }
    }
}

impl CreateIndex {
    /// Indexes only these fragments. If the index exists, those that it covers are skipped, and
    /// the others are added to it as new segments. An empty list or an unknown id is an error.
    pub fn fragments(mut self, ids: impl IntoIterator<Item = FragmentId>) -> Self {
        self.request.fragments = Some(ids.into_iter().collect());
        self
    }

    /// The most fragments in one segment, and so in one task. By default there is one segment.
    pub fn fragment_group_size(mut self, fragments: usize) -> Self {
        self.request.group_size = fragments;
        self
    }

    /// Whether an index of this name is built again and swapped, as it is by default, or is an
    /// error. It does not apply together with [`fragments`](Self::fragments).
    pub fn replace(mut self, replace: bool) -> Self {
        self.request.replace = replace;
        self
    }

    /// Whether a table with no fragments gets an index that covers none, for
    /// [`Dataset::optimize_indexes`] to fill later. By default such a table is an error.
    pub fn allow_empty(mut self, allow: bool) -> Self {
        self.request.allow_empty = allow;
        self
    }

    /// Commits an index that covers nothing, for [`Dataset::optimize_indexes`] to fill later.
    pub fn deferred(mut self, deferred: bool) -> Self {
        self.request.deferred = deferred;
        self
    }

    /// If no name is given and an index of another kind or column has the default one, leaves that
    /// index alone and takes the name with `_2`, `_3` and so on after it.
    pub fn keep_other_kinds(mut self, keep: bool) -> Self {
        self.request.keep_other_kinds = keep;
        self
    }

    setters::spilling!(options);
    setters::progress!(reporter);

    /// Only plans, and reports what would change.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    setters::commit_message!(message);

    /// The work as independent tasks, to run anywhere and then commit with
    /// [`Dataset::commit_index`]. This reads none of the table's rows.
    pub async fn plan(&self) -> Result<IndexPlan> {
        IndexPlan::of(&self.dataset, &self.request).await
    }

    async fn run(&self, change: Change) -> Result<IndexesChanged> {
        let (base, workshop) = (change.base(), Workshop::new(&change, &self.options)?);
        self.check_not_overtaken(base)?;
        let plan = IndexPlan::of(base, &self.request).await?;
        if plan.tasks.is_empty() {
            return Ok(IndexesChanged::nothing(base, plan.warnings));
        }
        // What the commit would refuse is known before any row is read.
        let sketch = |task: &IndexTask| {
            plan.recipe.segment(Uuid::new_v4(), base.version(), task.fragments.clone(), Vec::new())
        };
        let sketches = Vec::from_iter(plan.tasks.iter().map(sketch));
        let rehearsed =
            change.commit(operation(plan.name(), plan.replaces, &sketches)).rehearse().await?;
        let mut index = IndexChange::adding(base, plan.name(), &sketches);
        index.count_removed(base.manifest(), &rehearsed);

        let mut dataset = base.clone();
        if !self.dry_run {
            let stage = self.reporter.start("indexing", index.rows_indexed);
            let segments = workshop.run(&plan.tasks, &stage).await?;
            guard::check_scheduled(&plan, &segments)?;
            let segments = guard::with_files(base, segments).await?;
            let commit = change.commit(operation(plan.name(), plan.replaces, &segments));
            dataset = commit.message(self.message.clone()).await?;
        }
        Ok(IndexesChanged { dataset, indexes: vec![index], warnings: plan.warnings })
    }

    /// On a later try, fragments that the caller rightly named may be gone.
    fn check_not_overtaken(&self, base: &Dataset) -> Result<()> {
        let named = self.request.fragments.iter().flatten();
        let gone = named.filter(|&&id| base.fragment(id).is_none()).map(|id| id.0);
        let gone: RoaringBitmap = gone.collect();
        if base.version() == self.dataset.version() || gone.is_empty() {
            return Ok(());
        }
        let reason = format!("conflict: fragments {} no longer exist", listed(&gone));
        Err(Error::conflict(base.store(), reason, false))
    }
}

impl IntoFuture for CreateIndex {
    type Output = Result<IndexesChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let retries = Retries::at_most(RETRIES);
        Box::pin(async move { Change::redo(&self.dataset, retries, |each| self.run(each)).await })
    }
}
