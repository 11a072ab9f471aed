//! Changes to the config and the metadata.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use crate::runtime::run;
use crate::table::Table;

type Updates = BTreeMap<String, Option<String>>;

#[pyfunction]
pub(crate) fn update_config(
    py: Python<'_>,
    table: &Table,
    updates: Updates,
    replace: bool,
) -> PyResult<Table> {
    run(py, table.dataset.update_config(updates).replace(replace)).map(Table::from)
}

#[pyfunction]
pub(crate) fn update_metadata(
    py: Python<'_>,
    table: &Table,
    updates: Updates,
    replace: bool,
) -> PyResult<Table> {
    run(py, table.dataset.update_metadata(updates).replace(replace)).map(Table::from)
}

#[pyfunction]
pub(crate) fn update_schema_metadata(
    py: Python<'_>,
    table: &Table,
    updates: Updates,
    replace: bool,
) -> PyResult<Table> {
    run(py, table.dataset.update_schema_metadata(updates).replace(replace)).map(Table::from)
}

#[pyfunction]
pub(crate) fn update_field_metadata(
    py: Python<'_>,
    table: &Table,
    updates: BTreeMap<String, Updates>,
    replace: bool,
) -> PyResult<Table> {
    run(py, table.dataset.update_field_metadata(updates).replace(replace)).map(Table::from)
}
