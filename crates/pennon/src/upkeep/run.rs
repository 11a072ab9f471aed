//! Takes the steps of upkeep one after another.
//!
//! A dry run takes the same ones, on versions that it makes up in memory. It cannot make up the
//! outcome of a compaction, so there it notes which fragments would move, and plans no other round.

use std::sync::Arc;

use pennon_format::{Feature, FragmentId};
use pennon_table::{IdDomain, Operation};
use roaring::{MultiOps, RoaringBitmap};

use super::indexes::{Indexes, Job, fragments, replacement};
use super::{Maintained, Settings, UpkeepStep};
use crate::commit::{Change, Commit, Retries};
use crate::history::Version;
use crate::index::build::Workshop;
use crate::index::{Catalog, Index};
use crate::{Compact, Dataset, Error, Result};

/// Each try writes its segments again, so there are few.
const RETRIES: u32 = 5;
/// One round may make work for another: a cleaned fragment can be small, and merged segments let
/// their fragments merge. That ends within a few, but others' commits could keep it going.
const ROUNDS: usize = 8;
/// The settings that limit the work of one compaction, and so of one run.
const BUDGETS: &str = "lance.compaction.max_source_";
/// By this Lance tells that a removal of segments takes no coverage away.
const PRUNE: &str = "__lance.frag_reuse.superseded_prune";

pub(super) struct Run {
    settings: Settings,
    first: Dataset,
    /// The version that the next step is planned on.
    table: Dataset,
    steps: Vec<UpkeepStep>,
    warnings: Vec<String>,
    /// In a dry run, the sources of each rewrite that the compaction would record.
    unmade: Vec<RoaringBitmap>,
}

/// What one commit has done.
struct Done {
    table: Dataset,
    steps: Vec<UpkeepStep>,
    warnings: Vec<String>,
}

impl Run {
    pub(super) async fn start(table: &Dataset, settings: Settings) -> Result<Self> {
        let first = table.checkout_latest().await?;
        let (steps, warnings, unmade) = Default::default();
        Ok(Self { settings, table: first.clone(), first, steps, warnings, unmade })
    }

    pub(super) fn finish(self) -> Maintained {
        let dataset = if self.settings.dry_run { self.first } else { self.table };
        Maintained { dataset, steps: self.steps, warnings: self.warnings }
    }

    /// Backfills come first, since fragments are merged only if the same indexes cover them. The
    /// compactions defer their remaps, so that each index is remapped once.
    pub(super) async fn maintain(&mut self, target_rows: Option<u64>) -> Result<()> {
        // Wrong settings are refused before anything is committed.
        match self.compaction(target_rows).plan().await {
            Ok(_) | Err(Error::Unsupported { .. }) => {}
            Err(error) => return Err(error),
        }
        let is_limited = self.table.config().keys().any(|key| key.starts_with(BUDGETS));
        let mut compactions = if is_limited || self.settings.dry_run { 1 } else { ROUNDS };
        for _ in 0..ROUNDS {
            // Those of an earlier round name fragments that may be gone.
            self.warnings.clear();
            self.refresh(None, |indexes, warnings| Ok(indexes.backfills(warnings))).await?;
            let (backfilled, allowed) = (self.steps.len(), compactions);
            while compactions > 0 && self.compact(target_rows).await? {
                compactions -= 1;
            }
            self.remap(None).await?;
            if self.steps.len() == backfilled || self.settings.dry_run && compactions < allowed {
                break;
            }
        }
        self.trim().await
    }

    pub(super) async fn remap(&mut self, names: Option<&[String]>) -> Result<()> {
        let moving = self.unmade.iter().union();
        self.refresh(names, |indexes, warnings| indexes.remaps(&moving, warnings)).await
    }

    /// Writes the segments that `plan` asks for, and commits them together.
    async fn refresh(
        &mut self,
        names: Option<&[String]>,
        plan: impl Fn(&Indexes<'_>, &mut Vec<String>) -> Result<Vec<Job>> + Sync,
    ) -> Result<()> {
        let work = |change| self.write(change, names, &plan);
        let done = Change::redo(&self.table, Retries::at_most(RETRIES), work).await?;
        self.note(done);
        Ok(())
    }

    async fn write(
        &self,
        change: Change,
        names: Option<&[String]>,
        plan: &(impl Fn(&Indexes<'_>, &mut Vec<String>) -> Result<Vec<Job>> + Sync),
    ) -> Result<Done> {
        let (base, workshop) = (change.base(), Workshop::new(&change, &self.settings.options)?);
        let (catalog, written) = self.catalogs(base).await?;
        let mut done = Done::nothing(base);
        let jobs = plan(&Indexes::of(base, &catalog, &written, names).await?, &mut done.warnings)?;
        if jobs.is_empty() {
            return Ok(done);
        }
        let mut added = Vec::new();
        if self.settings.dry_run {
            added.extend(jobs.iter().map(|job| job.refresh.outline(base)));
            done.steps.extend(jobs.iter().map(|job| job.step(base, &job.refresh.forecast(base))));
        } else {
            let rows = jobs.iter().map(|job| job.refresh.rows(base)).sum();
            let stage = self.settings.reporter.start(jobs[0].stage(), rows);
            for job in &jobs {
                let (segment, took) = job.refresh.run(&workshop, &stage).await?;
                added.push(segment.entry);
                done.steps.push(job.step(base, &took));
            }
        }
        let commit = change.commit(replacement(&jobs, added));
        done.table = self.commit(base, commit).await?;
        Ok(done)
    }

    fn compaction(&self, target_rows: Option<u64>) -> Compact {
        target_rows.into_iter().fold(self.table.compact(), Compact::target_rows_per_fragment)
    }

    /// One compaction. It says whether there was anything to compact.
    async fn compact(&mut self, target_rows: Option<u64>) -> Result<bool> {
        let mut done = Done::nothing(&self.table);
        let (catalog, written) = self.catalogs(&self.table).await?;
        let indexes = Indexes::of(&self.table, &catalog, &written, None).await?;
        let defers = !catalog.indexes.is_empty();
        let mut compact = self.compaction(target_rows).defer_index_remap(defers);
        for (index, _) in indexes.foreign().filter(|(index, _)| !follows(&self.table, index)) {
            compact = compact.exclude_fragments(index.coverage.iter().map(FragmentId));
            done.warnings.extend(fragments(&index.coverage).map(|which| {
                format!(
                    "compaction leaves {which} alone, which the index {:?} would lose",
                    index.name
                )
            }));
        }
        let tasks = match compact.plan().await {
            Err(Error::Unsupported { message }) => {
                done.warnings.push(format!("nothing is compacted: {message}"));
                Vec::new()
            }
            plan => plan?.tasks,
        };
        if tasks.is_empty() {
            self.note(done);
            return Ok(false);
        }
        let sources = tasks.iter().map(|task| task.fragments().map(|id| id.0).collect());
        let sources: Vec<RoaringBitmap> = sources.collect();
        let (all, mut made) = (sources.iter().union(), tasks.iter().map(|it| it.expected()).sum());
        // The compaction's own dry run would open segments that this one has only made up.
        if !self.settings.dry_run {
            let reporter = self.settings.reporter.clone();
            let compact = compact.progress(move |progress| reporter.relay(progress));
            let result =
                self.settings.message.iter().fold(compact, Compact::commit_message).await?;
            done.warnings.extend(result.warnings);
            (done.table, made) = (result.dataset, result.fragments_added);
        } else if !self.table.has_stable_row_ids() && (defers || is_tagged(&self.table)) {
            self.unmade = sources;
        }
        done.steps.push(UpkeepStep::compact(&all, tasks.iter().map(|it| it.rows()).sum(), made));
        self.note(done);
        Ok(true)
    }

    pub(super) async fn trim(&mut self) -> Result<()> {
        let retries = Retries::at_most(RETRIES);
        let done = Change::redo(&self.table, retries, |change| self.prune(change)).await?;
        self.note(done);
        let done = Change::redo(&self.table, retries, |change| self.forget(change)).await?;
        self.note(done);
        Ok(())
    }

    async fn prune(&self, change: Change) -> Result<Done> {
        let (base, mut done) = (change.base(), Done::nothing(change.base()));
        let idle = base.catalog().await?.ledger.superseded(base.manifest());
        let idle = idle.map_err(|error| error.within(base.store()))?;
        if !idle.is_empty() {
            let by_name = idle.chunk_by(|a, b| a.name() == b.name());
            done.steps.extend(by_name.map(|alike| UpkeepStep::prune(alike[0].name(), alike.len())));
            let commit = change.commit(Operation::replace_segments(idle, Vec::new()));
            done.table =
                self.commit(base, commit.properties([(PRUNE.into(), "true".into())])).await?;
        }
        Ok(done)
    }

    async fn forget(&self, change: Change) -> Result<Done> {
        let (base, mut done) = (change.base(), Done::nothing(change.base()));
        let (catalog, written) = self.catalogs(base).await?;
        let mut obsolete = catalog.ledger.obsolete(base.manifest())?;
        if !self.unmade.is_empty() {
            let indexes = Indexes::of(base, &catalog, &written, None).await?;
            let is_free = |sources: &&RoaringBitmap| {
                indexes.foreign().all(|(index, _)| index.coverage.is_disjoint(sources))
            };
            obsolete += self.unmade.iter().filter(is_free).count();
        }
        if obsolete > 0 {
            done.steps.push(UpkeepStep::trim(obsolete));
            if !self.settings.dry_run {
                done.table = self.commit(base, change.commit(Operation::trim_history())).await?;
            }
        }
        Ok(done)
    }

    /// The catalog of `base`, and one of the same indexes whose files exist.
    async fn catalogs(&self, base: &Dataset) -> Result<(Arc<Catalog>, Arc<Catalog>)> {
        let written = if self.settings.dry_run { &self.first } else { base };
        Ok((base.catalog().await?, written.catalog().await?))
    }

    /// The version after `base`, which in a dry run exists only in memory.
    async fn commit(&self, base: &Dataset, commit: Commit) -> Result<Dataset> {
        if !self.settings.dry_run {
            return commit.message(self.settings.message.clone()).await;
        }
        let manifest = commit.rehearse().await?;
        let (naming, bytes) = (base.0.version.naming, manifest.encode().into());
        Ok(Dataset::new(base.store(), base.session(), Version { manifest, naming, bytes }))
    }

    fn note(&mut self, done: Done) {
        self.table = done.table;
        self.steps.extend(done.steps);
        for warning in done.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

impl Done {
    fn nothing(table: &Dataset) -> Self {
        Self { table: table.clone(), steps: Vec::new(), warnings: Vec::new() }
    }
}

/// Whether every rewrite of the table is recorded.
fn is_tagged(table: &Dataset) -> bool {
    table.manifest().flags().has(Feature::TaggedFragmentReuse)
}

/// Whether an index that pennon cannot write still covers rows after a deferred compaction. Stable
/// ids need no record, and Lance follows a version 0 history for every kind of index.
fn follows(table: &Dataset, index: &Index) -> bool {
    index.segments.iter().map(|segment| &segment.entry).all(|entry| {
        match table.has_stable_row_ids() {
            true => entry.domain() == Some(IdDomain::RowId),
            false => !is_tagged(table) || entry.is_translated(),
        }
    })
}
