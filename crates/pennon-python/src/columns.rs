//! Changes to the columns.

use std::sync::Arc;

use pennon::{Alteration, NewColumns};
use pyo3::prelude::*;

use crate::ffi::import_schema;
use crate::runtime::run;
use crate::table::Table;
use crate::write::source;

#[pyfunction]
pub(crate) fn add_null_columns(table: &Table, schema: &Bound<'_, PyAny>) -> PyResult<Table> {
    let columns = NewColumns::nulls(Arc::new(import_schema(schema)?));
    Ok(run(schema.py(), table.dataset.add_columns(columns))?.dataset.into())
}

#[pyfunction]
pub(crate) fn add_sql_columns(
    py: Python<'_>,
    table: &Table,
    columns: Vec<(String, String)>,
    batch_size: Option<usize>,
) -> PyResult<Table> {
    let mut add = table.dataset.add_columns(NewColumns::computed(columns));
    if let Some(rows) = batch_size {
        add = add.batch_size(rows);
    }
    Ok(run(py, add)?.dataset.into())
}

#[pyfunction]
pub(crate) fn add_data_columns(
    table: &Table,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
) -> PyResult<Table> {
    let columns = NewColumns::data(source(schema, batches)?);
    Ok(run(schema.py(), table.dataset.add_columns(columns))?.dataset.into())
}

#[pyfunction]
pub(crate) fn join_columns(
    table: &Table,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    left_on: &str,
    right_on: &str,
) -> PyResult<Table> {
    let join = table.dataset.join_columns(source(schema, batches)?, left_on, right_on);
    Ok(run(schema.py(), join)?.dataset.into())
}

/// A path, a new name, whether it takes nulls, and a schema whose one column has the new type.
type Change<'py> = (String, Option<String>, Option<bool>, Option<Bound<'py, PyAny>>);

#[pyfunction]
pub(crate) fn alter_columns(
    py: Python<'_>,
    table: &Table,
    changes: Vec<Change<'_>>,
) -> PyResult<Table> {
    let mut alterations = Vec::new();
    for (path, name, nullable, holder) in changes {
        let mut alteration = Alteration::new(path);
        if let Some(name) = name {
            alteration = alteration.rename(name);
        }
        if let Some(nullable) = nullable {
            alteration = alteration.nullable(nullable);
        }
        if let Some(holder) = holder {
            alteration = alteration.cast(import_schema(&holder)?.field(0).data_type().clone());
        }
        alterations.push(alteration);
    }
    Ok(run(py, table.dataset.alter_columns(alterations))?.dataset.into())
}

#[pyfunction]
pub(crate) fn drop_columns(py: Python<'_>, table: &Table, paths: Vec<String>) -> PyResult<Table> {
    Ok(run(py, table.dataset.drop_columns(paths))?.dataset.into())
}
