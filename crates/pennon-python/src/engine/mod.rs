//! For engines, which write fragments on many workers and commit once.

mod fragment;
mod operation;
mod record;
mod schema;
mod transaction;

use std::collections::BTreeMap;

use pennon::Dataset;
use pyo3::prelude::*;

pub(crate) use self::operation::UpdateEntry;
pub(crate) use self::record::{FragmentEntry, encode_offsets, listed};
use crate::fields::fields;
use crate::runtime::run;
use crate::table::{Session, Table};
use crate::write::{WriteSettings, prepare, target_store};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<schema::Field>()?;
    crate::add_functions!(
        module,
        commit,
        stage,
        stored_schema,
        fragment::delete_offsets,
        fragment::delete_where,
        fragment::describe_file,
        fragment::fragment_record,
        fragment::merge_columns,
        fragment::update_columns,
        fragment::write_overlay,
        record::decode_row_ids,
        record::encode_row_ids,
        schema::arrow_schema,
        schema::number_schema,
        schema::primary_key,
        schema::schema_fields,
        transaction::read_transaction
    );
    Ok(())
}

/// The schema with its ids, and the highest id that is taken.
#[pyfunction]
fn stored_schema(table: &Table) -> (Vec<u8>, i32) {
    (schema::encode(table.dataset.stored_schema()), table.dataset.next_field_id().0 - 1)
}

/// Writes files and commits nothing. Also gives their schema, and the version that was read.
#[pyfunction]
fn stage(
    target: &Bound<'_, PyAny>,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    session: &Session,
    settings: WriteSettings,
) -> PyResult<(Vec<FragmentEntry>, Vec<u8>, Option<u64>)> {
    let staged = run(target.py(), prepare(target, schema, batches, session, settings)?.stage())?;
    let fragments = staged.fragments.iter().map(FragmentEntry::of).collect::<PyResult<_>>()?;
    Ok((fragments, schema::encode(&staged.schema), staged.read_version))
}

fields! {
    get_item,
    struct CommitSettings {
        read_version: Option<u64>,
        max_retries: u32,
        commit_message: Option<String>,
        properties: BTreeMap<String, String>,
        enable_v2_manifest_paths: bool,
        enable_stable_row_ids: bool,
        allow_overlays: bool,
    }
}

#[pyfunction]
fn commit(
    target: &Bound<'_, PyAny>,
    kind: &str,
    operation: &Bound<'_, PyAny>,
    session: &Session,
    settings: CommitSettings,
) -> PyResult<Table> {
    let mut commit = Dataset::commit(target_store(target)?, operation::import(kind, operation)?)
        .session(&session.0)
        .max_retries(settings.max_retries)
        .v2_manifest_paths(settings.enable_v2_manifest_paths)
        .stable_row_ids(settings.enable_stable_row_ids)
        .allow_overlays(settings.allow_overlays);
    if let Some(version) = settings.read_version {
        commit = commit.read_version(version);
    }
    for (key, value) in settings.properties {
        commit = commit.property(key, value);
    }
    if let Some(message) = settings.commit_message {
        commit = commit.commit_message(message);
    }
    run(target.py(), commit).map(Table::from)
}
