//! Deletes, updates and merges.

use std::time::Duration;

use pennon::engine::Operation;
use pennon::{MergeInsert, MergeMode, Merged};
use pyo3::prelude::*;

use crate::engine::UpdateEntry;
use crate::error::invalid;
use crate::fields::fields;
use crate::runtime::run;
use crate::table::Table;
use crate::write::{file_version, source};

/// How often, and for how long, to start again after a conflict.
type Retries = (u32, Duration);

#[pyfunction]
pub(crate) fn delete(
    table: &Table,
    predicate: &Bound<'_, PyAny>,
    retries: Retries,
) -> PyResult<(Table, u64)> {
    let delete = table.dataset.delete(table.rows().filter(predicate)?);
    let done = run(predicate.py(), delete.conflict_retries(retries.0).retry_timeout(retries.1))?;
    Ok((done.dataset.into(), done.rows_deleted))
}

#[pyfunction]
pub(crate) fn update(
    py: Python<'_>,
    table: &Table,
    values: Vec<(String, String)>,
    filter: Option<&Bound<'_, PyAny>>,
    retries: Retries,
) -> PyResult<(Table, u64)> {
    let mut update = table.dataset.update().conflict_retries(retries.0).retry_timeout(retries.1);
    for (column, value) in values {
        update = update.set(column, value);
    }
    if let Some(filter) = filter {
        update = update.filter(table.rows().filter(filter)?);
    }
    let done = run(py, update)?;
    Ok((done.dataset.into(), done.rows_updated))
}

fields! {
    getattr,
    /// What a `MergeInsertBuilder` has been told.
    pub(crate) struct MergeSettings {
        on: Option<Vec<String>>,
        matched: String,
        matched_if: Option<String>,
        insert: bool,
        delete_missing: bool,
        delete_missing_if: Option<String>,
        mode: String,
        version: Option<String>,
        use_index: bool,
        retries: u32,
        timeout: Duration,
    }
}

fn prepare(
    table: &Table,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    settings: MergeSettings,
) -> PyResult<MergeInsert> {
    let mode = match settings.mode.as_str() {
        "auto" => MergeMode::Auto,
        "rewrite_rows" => MergeMode::RewriteRows,
        "rewrite_columns" => MergeMode::RewriteColumns,
        other => return Err(invalid(format_args!("there is no write mode {other:?}"))),
    };
    let mut merge = (table.dataset.merge_insert(source(schema, batches)?).write_mode(mode))
        .use_indices(settings.use_index)
        .conflict_retries(settings.retries)
        .retry_timeout(settings.timeout);
    if let Some(columns) = settings.on {
        merge = merge.on(columns);
    }
    merge = match (settings.matched.as_str(), settings.matched_if) {
        ("update", Some(condition)) => merge.when_matched_update_if(condition),
        ("update", None) => merge.when_matched_update_all(),
        ("delete", _) => merge.when_matched_delete(),
        ("fail", _) => merge.when_matched_fail(),
        _ => merge,
    };
    if settings.insert {
        merge = merge.when_not_matched_insert_all();
    }
    merge = match (settings.delete_missing, settings.delete_missing_if) {
        (true, Some(filter)) => merge.when_not_matched_by_source_delete_if(filter),
        (true, None) => merge.when_not_matched_by_source_delete(),
        (false, _) => merge,
    };
    if let Some(version) = settings.version {
        merge = merge.file_version(file_version(&version)?);
    }
    Ok(merge)
}

/// The rows inserted, updated and deleted.
type Counts = [u64; 3];

fn counts(merged: &Merged) -> Counts {
    [merged.inserted, merged.updated, merged.deleted]
}

#[pyfunction]
pub(crate) fn merge_insert(
    table: &Table,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    settings: MergeSettings,
) -> PyResult<(Table, Counts)> {
    let done = run(schema.py(), prepare(table, schema, batches, settings)?)?;
    Ok((done.dataset.clone().into(), counts(&done)))
}

#[pyfunction]
pub(crate) fn rehearse_merge(
    table: &Table,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    settings: MergeSettings,
) -> PyResult<Counts> {
    Ok(counts(&run(schema.py(), prepare(table, schema, batches, settings)?.dry_run(true))?))
}

/// Writes the files and commits nothing.
#[pyfunction]
pub(crate) fn stage_merge(
    table: &Table,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    settings: MergeSettings,
) -> PyResult<(UpdateEntry, Counts)> {
    match run(schema.py(), prepare(table, schema, batches, settings)?.stage())? {
        (merged, Operation::Update(update)) => Ok((UpdateEntry::of(update)?, counts(&merged))),
        (_, other) => Err(invalid(format_args!("a merge gave the operation {}", other.name()))),
    }
}
