//! Reclustering. Plans, tasks and outputs cross as bytes, which pickle.

use pennon::{Recluster, ReclusterOutput, ReclusterPlan, ReclusterResult, ReclusterTask};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::OrRaise;
use crate::fields::fields;
use crate::runtime::run;
use crate::table::Table;
use crate::work::{Resources, run_with};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module, commit_recluster, execute_recluster, plan_recluster, recluster);
    Ok(())
}

fields! {
    get_item,
    struct Settings {
        by: Vec<String>,
        target_rows_per_fragment: Option<u64>,
        full: bool,
        num_tasks: Option<usize>,
        dry_run: bool,
    }
}

fields! {
    get_item,
    struct Outcome {
        fragments_removed: u64,
        fragments_added: u64,
        fragments_kept: u64,
        rows_rewritten: u64,
        indices_prepared: Vec<String>,
        indices_uncovered: Vec<String>,
        notes: Vec<String>,
    }
}

impl Settings {
    fn apply(self, table: &Table) -> Recluster {
        let all = table.dataset.recluster(self.by).full(self.full).dry_run(self.dry_run);
        let all = self.num_tasks.into_iter().fold(all, Recluster::tasks);
        self.target_rows_per_fragment.into_iter().fold(all, Recluster::target_rows_per_fragment)
    }
}

fn outcome(done: ReclusterResult) -> (Table, Outcome) {
    let outcome = Outcome {
        fragments_removed: done.fragments_removed,
        fragments_added: done.fragments_added,
        fragments_kept: done.fragments_kept,
        rows_rewritten: done.rows_rewritten,
        indices_prepared: done.indexes_prepared.into_iter().map(|index| index.name).collect(),
        indices_uncovered: done.indexes_uncovered,
        notes: done.notes,
    };
    (done.dataset.into(), outcome)
}

#[pyfunction]
fn recluster(
    py: Python<'_>,
    table: &Table,
    settings: Settings,
    resources: Resources,
) -> PyResult<(Table, Outcome)> {
    Ok(outcome(run_with!(py, settings.apply(table), resources)?))
}

/// The version read, each task's number of ranges and bytes, the notes, and the plan's bytes.
type Planned = (u64, Vec<(usize, Vec<u8>)>, Vec<String>, Vec<u8>);

#[pyfunction]
fn plan_recluster(py: Python<'_>, table: &Table, settings: Settings) -> PyResult<Planned> {
    let plan = run(py, settings.apply(table).plan())?;
    let tasks = plan.tasks().iter().map(|task| (task.key_ranges(), task.to_bytes()));
    Ok((plan.read_version(), tasks.collect(), plan.notes().into(), plan.to_bytes()))
}

#[pyfunction]
fn execute_recluster(
    py: Python<'_>,
    table: &Table,
    task: &[u8],
    resources: Resources,
) -> PyResult<Vec<u8>> {
    let execute = ReclusterTask::from_bytes(task).or_raise()?.execute(&table.dataset);
    Ok(run_with!(py, execute, resources)?.to_bytes())
}

#[pyfunction]
fn commit_recluster(
    py: Python<'_>,
    table: &Table,
    plan: &[u8],
    outputs: Vec<PyBackedBytes>,
) -> PyResult<(Table, Outcome)> {
    let outputs = outputs.iter().map(|output| ReclusterOutput::from_bytes(output).or_raise());
    let (plan, outputs) = (ReclusterPlan::from_bytes(plan), outputs.collect::<PyResult<Vec<_>>>()?);
    Ok(outcome(run(py, table.dataset.commit_recluster(&plan.or_raise()?, outputs))?))
}
