//! New files for a fragment that is in a table.

use pennon::engine::RoaringBitmap;
use pennon::{Fragment, FragmentId};
use pyo3::prelude::*;

use super::record::{FileEntry, FragmentEntry, OverlayEntry, encode_offsets};
use super::schema;
use crate::error::invalid;
use crate::ffi::import_rows;
use crate::runtime::run;
use crate::table::Table;
use crate::write::source;

fn find(table: &Table, id: u32) -> PyResult<Fragment> {
    let fragment = table.dataset.fragment(FragmentId(id));
    fragment.ok_or_else(|| invalid(format_args!("there is no fragment {id}")))
}

fn import_offsets(offsets: &Bound<'_, PyAny>) -> PyResult<RoaringBitmap> {
    let narrow = |offset| {
        u32::try_from(offset).map_err(|_| invalid(format_args!("{offset} is not an offset")))
    };
    import_rows(offsets)?.into_iter().map(narrow).collect()
}

#[pyfunction]
pub(crate) fn fragment_record(table: &Table, id: u32) -> PyResult<FragmentEntry> {
    FragmentEntry::of(&find(table, id)?.record())
}

#[pyfunction]
pub(crate) fn delete_where(
    table: &Table,
    id: u32,
    predicate: &Bound<'_, PyAny>,
) -> PyResult<Option<FragmentEntry>> {
    let rest = run(predicate.py(), find(table, id)?.delete(table.rows().filter(predicate)?))?;
    rest.as_ref().map(FragmentEntry::of).transpose()
}

#[pyfunction]
pub(crate) fn delete_offsets(
    table: &Table,
    id: u32,
    offsets: &Bound<'_, PyAny>,
) -> PyResult<Option<FragmentEntry>> {
    let rest = run(offsets.py(), find(table, id)?.delete_rows(import_offsets(offsets)?))?;
    rest.as_ref().map(FragmentEntry::of).transpose()
}

/// Also gives the ids of the fields that were written, and the offsets as a Roaring bitmap.
#[pyfunction]
pub(crate) fn update_columns(
    table: &Table,
    id: u32,
    offsets: &Bound<'_, PyAny>,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
) -> PyResult<(FragmentEntry, Vec<i32>, Vec<u8>)> {
    let (offsets, data) = (import_offsets(offsets)?, source(schema, batches)?);
    let done = run(schema.py(), find(table, id)?.rewrite_columns(&offsets, data))?;
    let fields = done.fields_modified.iter().map(|field| field.0).collect();
    Ok((FragmentEntry::of(&done.fragment)?, fields, encode_offsets(offsets)?))
}

/// The batches have a row for each offset. Also gives the table's schema with the new columns.
#[pyfunction]
pub(crate) fn merge_columns(
    table: &Table,
    id: u32,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
) -> PyResult<(FragmentEntry, Vec<u8>)> {
    let (fragment, mut whole) = (find(table, id)?, table.dataset.stored_schema().clone());
    let mut added = schema::import(schema, table.dataset.file_version())?;
    added.number_from(table.dataset.next_field_id().0);
    if let Some(field) = added.fields.iter().find(|field| whole.field(&field.name).is_some()) {
        return Err(invalid(format_args!("there is a column {:?} already", field.name)));
    }
    let file = run(schema.py(), fragment.write_file(&added.fields, source(schema, batches)?))?;
    whole.fields.extend(added.fields);
    Ok((FragmentEntry::of(&fragment.record().with_file(file))?, schema::encode(&whole)))
}

#[pyfunction]
pub(crate) fn write_overlay(
    table: &Table,
    id: u32,
    offsets: &Bound<'_, PyAny>,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
) -> PyResult<OverlayEntry> {
    let (offsets, data) = (import_offsets(offsets)?, source(schema, batches)?);
    OverlayEntry::of(run(schema.py(), find(table, id)?.write_overlay(&offsets, data))?)
}

/// The entry for a file in the table's data folder, and the number of its rows.
#[pyfunction]
pub(crate) fn describe_file(
    py: Python<'_>,
    table: &Table,
    name: &str,
) -> PyResult<(FileEntry, u64)> {
    let (file, rows) = run(py, table.dataset.describe_file(name))?;
    Ok((FileEntry::of(&file)?, rows))
}
