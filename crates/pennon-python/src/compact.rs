//! Compaction, in one call or as tasks. Plans, tasks and results are bytes in Python.

use pennon::engine::FragmentRecord;
use pennon::{
    Compact, CompactResult, CompactionMode, CompactionPlan, CompactionTask, FragmentId,
    RewriteResult,
};
use pyo3::prelude::*;

use crate::engine::FragmentEntry;
use crate::error::OrRaise;
use crate::fields::fields;
use crate::runtime::run;
use crate::table::Table;
use crate::work::Relay;
use crate::write::file_version;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(
        module,
        commit_compaction,
        compact,
        compaction_plan,
        compaction_task,
        plan_compaction,
        rewrite_result,
        run_compaction_task
    );
    Ok(())
}

fields! {
    get_item,
    struct Settings {
        target_rows_per_fragment: Option<u64>,
        max_bytes_per_file: Option<u64>,
        min_bytes_per_file: Option<u64>,
        materialize_deletions: Option<bool>,
        materialize_deletions_threshold: Option<f64>,
        max_overlays_per_fragment: Option<usize>,
        max_source_fragments: Option<u64>,
        max_source_rows: Option<u64>,
        max_source_bytes: Option<u64>,
        soft_source_budget: Option<bool>,
        defer_index_remap: Option<bool>,
        compaction_mode: Option<String>,
        excluded_fragment_ids: Vec<u32>,
        data_storage_version: Option<String>,
    }
}

impl Settings {
    fn builder(self, table: &Table) -> PyResult<Compact> {
        let excluded = self.excluded_fragment_ids.into_iter().map(FragmentId);
        let mut compact = table.dataset.compact().exclude_fragments(excluded);
        macro_rules! pass_on {
            ($($name:ident),+) => {$(
                if let Some(value) = self.$name {
                    compact = compact.$name(value);
                }
            )+};
        }
        pass_on!(
            target_rows_per_fragment,
            max_bytes_per_file,
            min_bytes_per_file,
            materialize_deletions,
            materialize_deletions_threshold,
            max_overlays_per_fragment,
            max_source_fragments,
            max_source_rows,
            max_source_bytes,
            soft_source_budget,
            defer_index_remap
        );
        if let Some(mode) = self.compaction_mode {
            compact = compact.mode(mode.parse::<CompactionMode>().or_raise()?);
        }
        if let Some(version) = self.data_storage_version {
            compact = compact.file_version(file_version(&version)?);
        }
        Ok(compact)
    }
}

/// The counts, in the order of `CompactionMetrics`.
type Counts = [u64; 4];
/// The new version, the counts and the warnings.
type Done = (Table, Counts, Vec<String>);

fn export(done: CompactResult) -> Done {
    let counts =
        [done.fragments_removed, done.fragments_added, done.files_removed, done.files_added];
    (done.dataset.into(), counts, done.warnings)
}

fn entries(records: &[FragmentRecord]) -> PyResult<Vec<FragmentEntry>> {
    records.iter().map(FragmentEntry::of).collect()
}

#[pyfunction]
fn compact(
    py: Python<'_>,
    table: &Table,
    settings: Settings,
    dry_run: bool,
    progress: Option<Py<PyAny>>,
) -> PyResult<Done> {
    let compact = settings.builder(table)?.dry_run(dry_run);
    let done = match progress.map(Relay::to) {
        None => run(py, compact),
        Some((relay, report)) => relay.run(py, compact.progress(report)),
    };
    done.map(export)
}

#[pyfunction]
fn plan_compaction(py: Python<'_>, table: &Table, settings: Settings) -> PyResult<Vec<u8>> {
    Ok(run(py, settings.builder(table)?.plan())?.to_bytes())
}

/// A plan's version and its tasks.
#[pyfunction]
fn compaction_plan(plan: &[u8]) -> PyResult<(u64, Vec<Vec<u8>>)> {
    let plan = CompactionPlan::from_bytes(plan).or_raise()?;
    Ok((plan.read_version, plan.tasks.iter().map(CompactionTask::to_bytes).collect()))
}

/// A task's version and its fragments.
#[pyfunction]
fn compaction_task(task: &[u8]) -> PyResult<(u64, Vec<FragmentEntry>)> {
    let task = CompactionTask::from_bytes(task).or_raise()?;
    Ok((task.read_version(), entries(task.records())?))
}

#[pyfunction]
fn run_compaction_task(py: Python<'_>, table: &Table, task: &[u8]) -> PyResult<Vec<u8>> {
    let task = CompactionTask::from_bytes(task).or_raise()?;
    Ok(run(py, task.execute(&table.dataset))?.to_bytes())
}

/// A result's version, its old and its new fragments, and its counts.
#[pyfunction]
fn rewrite_result(
    result: &[u8],
) -> PyResult<(u64, Vec<FragmentEntry>, Vec<FragmentEntry>, Counts)> {
    let result = RewriteResult::from_bytes(result).or_raise()?;
    let (old, new) = (&result.group().old_fragments, &result.group().new_fragments);
    let counts = [old.len() as u64, new.len() as u64, result.files_removed(), new.len() as u64];
    Ok((result.read_version(), entries(old)?, entries(new)?, counts))
}

#[pyfunction]
fn commit_compaction(
    py: Python<'_>,
    table: &Table,
    results: Vec<Vec<u8>>,
    defer: Option<bool>,
) -> PyResult<Done> {
    let import = |bytes: Vec<u8>| {
        let result = RewriteResult::from_bytes(&bytes).or_raise()?;
        Ok(defer.into_iter().fold(result, RewriteResult::defer_index_remap))
    };
    let results = results.into_iter().map(import).collect::<PyResult<Vec<_>>>()?;
    run(py, table.dataset.commit_compaction(results)).map(export)
}
