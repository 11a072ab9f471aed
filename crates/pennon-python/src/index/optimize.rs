//! Optimizing indexes, in one call or in steps.

use pennon::{OptimizeGroup, OptimizeIndexes};
use pyo3::prelude::*;

use super::{SegmentEntry, numbers, segment};
use crate::runtime::run;
use crate::table::Table;
use crate::work::{Resources, run_with};

/// The names of the indexes, how many of the last segments to merge, and whether to rebuild.
type Choice = (Option<Vec<String>>, Option<usize>, bool);
/// An index's name, each task's fragments and bytes, and the bytes of the segments to merge.
type Group = (String, Vec<(Vec<u32>, Vec<u8>)>, Vec<Vec<u8>>);

fn prepare(table: &Table, (names, merge_last, rebuild): Choice) -> OptimizeIndexes {
    let optimize = table.dataset.optimize_indexes().rebuild(rebuild);
    let optimize = names.into_iter().fold(optimize, OptimizeIndexes::names);
    merge_last.into_iter().fold(optimize, OptimizeIndexes::merge_last)
}

/// Also gives the warnings.
#[pyfunction]
pub(super) fn optimize_indexes(
    py: Python<'_>,
    table: &Table,
    choice: Choice,
    resources: Resources,
) -> PyResult<(Table, Vec<String>)> {
    let done = run_with!(py, prepare(table, choice), resources)?;
    Ok((done.dataset.into(), done.warnings))
}

/// Also gives the warnings.
#[pyfunction]
pub(super) fn plan_optimize(
    py: Python<'_>,
    table: &Table,
    choice: Choice,
    rows_per_task: Option<u64>,
) -> PyResult<(Vec<Group>, Vec<String>)> {
    let plan = run(py, prepare(table, choice).plan(rows_per_task.unwrap_or(u64::MAX)))?;
    let export = |OptimizeGroup { name, tasks, segments, .. }| {
        let tasks = tasks.iter().map(|task| (numbers(task.fragments()), task.to_bytes()));
        (name, tasks.collect(), segments.iter().map(|each| each.to_bytes()).collect())
    };
    Ok((plan.groups.into_iter().map(export).collect(), plan.warnings))
}

#[pyfunction]
pub(super) fn commit_optimized(
    py: Python<'_>,
    table: &Table,
    segments: Vec<SegmentEntry>,
) -> PyResult<Table> {
    run(py, table.dataset.commit_optimized_indexes(segment::import(segments)?)).map(Table::from)
}
