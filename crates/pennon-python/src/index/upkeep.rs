//! Remapping, trimming, `maintain`, and the history of rewrites.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Schema};
use pennon::{FragmentDigest, Maintain, Maintained, RecordedRewrite, RemapIndexes, RemapTask};
use pyo3::prelude::*;

use super::{SegmentEntry, numbers, segment};
use crate::error::OrRaise;
use crate::ffi::{Exporter, import_batch};
use crate::fields::fields;
use crate::runtime::run;
use crate::table::Table;
use crate::work::{Resources, run_with};

/// The table, the steps in the order of `UpkeepStep`'s fields, and the warnings.
type Upkeep = (Table, Vec<(String, Option<String>, u64, String)>, Vec<String>);
/// A task's index, its rows and its bytes.
type Task = (String, u64, Vec<u8>);

fn export(done: Maintained) -> Upkeep {
    let steps = done.steps.into_iter();
    let steps = steps.map(|step| (step.kind.to_string(), step.index, step.rows, step.description));
    (done.dataset.into(), steps.collect(), done.warnings)
}

#[pyfunction]
pub(super) fn maintain(
    py: Python<'_>,
    table: &Table,
    target_rows: Option<u64>,
    dry_run: bool,
    resources: Resources,
) -> PyResult<Upkeep> {
    let maintain = table.dataset.maintain().dry_run(dry_run);
    let maintain = target_rows.into_iter().fold(maintain, Maintain::target_rows_per_fragment);
    run_with!(py, maintain, resources).map(export)
}

#[pyfunction]
pub(super) fn remap_indexes(
    py: Python<'_>,
    table: &Table,
    names: Option<Vec<String>>,
    dry_run: bool,
    resources: Resources,
) -> PyResult<Upkeep> {
    let remap = names.into_iter().fold(table.dataset.remap_indexes(), RemapIndexes::names);
    run_with!(py, remap.dry_run(dry_run), resources).map(export)
}

/// Also gives the warnings.
#[pyfunction]
pub(super) fn plan_remap(
    py: Python<'_>,
    table: &Table,
    names: Option<Vec<String>>,
) -> PyResult<(Vec<Task>, Vec<String>)> {
    let remap = names.into_iter().fold(table.dataset.remap_indexes(), RemapIndexes::names);
    let plan = run(py, remap.plan())?;
    let tasks = plan.tasks.iter().map(|task| (task.name().into(), task.rows(), task.to_bytes()));
    Ok((tasks.collect(), plan.warnings))
}

#[pyfunction]
pub(super) fn run_remap_task(
    py: Python<'_>,
    table: &Table,
    task: &[u8],
    resources: Resources,
) -> PyResult<SegmentEntry> {
    let remap = RemapTask::from_bytes(task).or_raise()?.execute(&table.dataset);
    SegmentEntry::of(&run_with!(py, remap, resources)?)
}

#[pyfunction]
pub(super) fn commit_remap(
    py: Python<'_>,
    table: &Table,
    segments: Vec<SegmentEntry>,
) -> PyResult<Upkeep> {
    run(py, table.dataset.commit_remap(segment::import(segments)?)).map(export)
}

#[pyfunction]
pub(super) fn trim_history(py: Python<'_>, table: &Table, dry_run: bool) -> PyResult<Upkeep> {
    run(py, table.dataset.trim_history().dry_run(dry_run)).map(export)
}

fields! {
    get_item,
    /// Fragments are in the order of `FragmentDigest`'s fields.
    pub(super) struct Rewrite {
        kind: String,
        version: Option<u64>,
        sources: Vec<(u32, u32, u32)>,
        destinations: Vec<(u32, u32, u32)>,
        live_fragment_ids: Vec<u32>,
        row_map: Option<String>,
        indexes: Vec<String>,
    }
}

/// Also says whether some records are unknown.
#[pyfunction]
pub(super) fn rewrite_history(py: Python<'_>, table: &Table) -> PyResult<(Vec<Rewrite>, bool)> {
    let digests = |all: &[FragmentDigest]| {
        all.iter().map(|each| (each.id.0, each.physical_rows, each.deleted_rows)).collect()
    };
    let export = |rewrite: RecordedRewrite| Rewrite {
        kind: rewrite.kind.name().into(),
        version: rewrite.version,
        sources: digests(&rewrite.sources),
        destinations: digests(&rewrite.destinations),
        live_fragment_ids: numbers(&rewrite.live),
        row_map: rewrite.row_map.map(|(id, _)| id),
        indexes: rewrite.indexes,
    };
    let history = run(py, table.dataset.rewrite_history())?;
    Ok((history.rewrites.into_iter().map(export).collect(), history.has_unknown))
}

/// Both batches have one column of `uint64`.
#[pyfunction]
pub(super) fn remap_row_addresses<'py>(
    table: &Table,
    addresses: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let schema = Arc::new(Schema::new(vec![Field::new("address", DataType::UInt64, true)]));
    let (py, given) = (addresses.py(), import_batch(addresses, &schema)?);
    let remapped = run(py, table.dataset.remap_row_addresses(given.column(0).as_primitive()))?;
    let Some(remapped) = remapped else { return Ok(None) };
    let batch = RecordBatch::try_new(schema.clone(), vec![Arc::new(remapped)]).or_raise()?;
    Exporter::new(py, schema)?.batch(py, batch).map(Some)
}
