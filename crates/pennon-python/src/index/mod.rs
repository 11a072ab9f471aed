//! Building, committing, optimizing and dropping indexes.

mod info;
mod optimize;
mod segment;
mod upkeep;

use pennon::{FragmentId, IndexKind, IndexPlan, IndexSpec, IndexTask, TextSettings};
use pyo3::prelude::*;

pub(crate) use self::segment::SegmentEntry;
use crate::error::OrRaise;
use crate::fields::fields;
use crate::runtime::run;
use crate::table::Table;
use crate::work::{Resources, run_with};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(
        module,
        build_index_segment,
        build_index_task,
        commit_index,
        commit_index_segments,
        create_index,
        drop_index,
        index_kind,
        index_kinds,
        merge_index_segments,
        plan_index,
        info::index_statistics,
        info::indexes,
        optimize::commit_optimized,
        optimize::optimize_indexes,
        optimize::plan_optimize,
        segment::decode_segment,
        segment::encode_segment,
        upkeep::commit_remap,
        upkeep::maintain,
        upkeep::plan_remap,
        upkeep::remap_indexes,
        upkeep::remap_row_addresses,
        upkeep::rewrite_history,
        upkeep::run_remap_task,
        upkeep::trim_history
    );
    Ok(())
}

fields! {
    getattr,
    /// Which index is wanted, and over which fragments. `text` is JSON.
    struct Request {
        column: String,
        kind: String,
        name: Option<String>,
        zone_rows: Option<u64>,
        text: Option<String>,
        addresses: Option<bool>,
        replace: bool,
        fragment_ids: Option<Vec<u32>>,
        fragment_group_size: Option<usize>,
        like_pylance: bool,
        train: bool,
    }
}

impl Request {
    fn spec(&self) -> PyResult<IndexSpec> {
        let mut spec = IndexSpec::new(self.kind.parse::<IndexKind>().or_raise()?, &self.column);
        let text = self.text.as_deref().map(TextSettings::from_json).transpose().or_raise()?;
        spec = text.into_iter().fold(spec, IndexSpec::text);
        spec = self.name.iter().fold(spec, IndexSpec::name);
        spec = self.zone_rows.into_iter().fold(spec, IndexSpec::zone_rows);
        Ok(self.addresses.into_iter().fold(spec, IndexSpec::addresses))
    }

    fn fragments(&self) -> Option<Vec<FragmentId>> {
        self.fragment_ids.as_ref().map(|ids| ids.iter().copied().map(FragmentId).collect())
    }

    fn create(&self, table: &Table) -> PyResult<pennon::CreateIndex> {
        let create = (table.dataset.create_index(self.spec()?).replace(self.replace))
            .allow_empty(self.like_pylance)
            .keep_other_kinds(self.like_pylance)
            .deferred(!self.train);
        let create = self.fragments().into_iter().fold(create, pennon::CreateIndex::fragments);
        let group_size = self.fragment_group_size.into_iter();
        Ok(group_size.fold(create, pennon::CreateIndex::fragment_group_size))
    }
}

/// The name by which pennon knows a type of index, if it builds that.
#[pyfunction]
fn index_kind(name: &str) -> PyResult<String> {
    Ok(name.parse::<IndexKind>().or_raise()?.to_string())
}

#[pyfunction]
fn index_kinds(table: &Table, column: &str) -> PyResult<Vec<String>> {
    Ok(table.dataset.index_kinds(column).or_raise()?.iter().map(ToString::to_string).collect())
}

/// Also gives the warnings.
#[pyfunction]
fn create_index(
    py: Python<'_>,
    table: &Table,
    request: Request,
    resources: Resources,
) -> PyResult<(Table, Vec<String>)> {
    let done = run_with!(py, request.create(table)?, resources)?;
    Ok((done.dataset.into(), done.warnings))
}

/// A task's fragments, its rows and its bytes.
type Task = (Vec<u32>, u64, Vec<u8>);

/// The index's name, the tasks, the plan's bytes and its warnings.
type Plan = (String, Vec<Task>, Vec<u8>, Vec<String>);

#[pyfunction]
fn plan_index(py: Python<'_>, table: &Table, request: Request) -> PyResult<Plan> {
    let plan = run(py, request.create(table)?.plan())?;
    let tasks = plan.tasks().iter();
    let tasks = tasks.map(|task| (numbers(task.fragments()), task.rows(), task.to_bytes()));
    Ok((plan.name().into(), tasks.collect(), plan.to_bytes(), plan.warnings().to_vec()))
}

#[pyfunction]
fn build_index_task(
    py: Python<'_>,
    table: &Table,
    task: &[u8],
    resources: Resources,
) -> PyResult<SegmentEntry> {
    let build = IndexTask::from_bytes(task).or_raise()?.build(&table.dataset);
    SegmentEntry::of(&run_with!(py, build, resources)?)
}

#[pyfunction]
fn build_index_segment(
    py: Python<'_>,
    table: &Table,
    request: Request,
    resources: Resources,
) -> PyResult<SegmentEntry> {
    let build = table.dataset.build_index_segment(request.spec()?).replace(request.replace);
    let build = request.fragments().into_iter().fold(build, pennon::BuildSegment::fragments);
    SegmentEntry::of(&run_with!(py, build, resources)?)
}

#[pyfunction]
fn merge_index_segments(
    py: Python<'_>,
    table: &Table,
    segments: Vec<SegmentEntry>,
) -> PyResult<SegmentEntry> {
    SegmentEntry::of(&run(py, table.dataset.merge_index_segments(segment::import(segments)?))?)
}

#[pyfunction]
fn commit_index(
    py: Python<'_>,
    table: &Table,
    plan: &[u8],
    segments: Vec<SegmentEntry>,
) -> PyResult<Table> {
    let plan = IndexPlan::from_bytes(plan).or_raise()?;
    Ok(run(py, table.dataset.commit_index(&plan, segment::import(segments)?))?.dataset.into())
}

#[pyfunction]
fn commit_index_segments(
    py: Python<'_>,
    table: &Table,
    name: &str,
    column: &str,
    segments: Vec<SegmentEntry>,
) -> PyResult<Table> {
    let commit = table.dataset.commit_index_segments(name, column, segment::import(segments)?);
    Ok(run(py, commit)?.dataset.into())
}

#[pyfunction]
fn drop_index(py: Python<'_>, table: &Table, name: &str) -> PyResult<Table> {
    Ok(run(py, table.dataset.drop_index(name))?.dataset.into())
}

fn numbers(fragments: &[FragmentId]) -> Vec<u32> {
    fragments.iter().map(|id| id.0).collect()
}
