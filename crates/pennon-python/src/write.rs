//! Writes batches from Python to a table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pennon::object_store::memory::InMemory;
use pennon::{Dataset, FileVersion, FragmentEvent, Source, Store, Write, WriteMode};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList};

use crate::engine::FragmentEntry;
use crate::error::OrRaise;
use crate::ffi::{import_batch, import_schema};
use crate::fields::fields;
use crate::fork::while_working;
use crate::runtime::run;
use crate::table::{Session, Table, store};

/// An iterator is advanced as the write polls it, which is on the thread that called.
pub(crate) fn source(schema: &Bound<'_, PyAny>, batches: &Bound<'_, PyAny>) -> PyResult<Source> {
    let schema = Arc::new(import_schema(schema)?);
    if let Ok(list) = batches.cast::<PyList>() {
        let batches = list.iter().map(|batch| import_batch(&batch, &schema));
        let batches = batches.collect::<PyResult<Vec<_>>>()?;
        return Ok(Source::batches(schema, batches));
    }
    let (mut iterator, declared) = (Some(batches.try_iter()?.unbind()), schema.clone());
    let next = move || {
        let current = iterator.take()?;
        let batch = while_working(false, || {
            Python::attach(|py| next_batch(current.into_bound(py), &declared))
        });
        Some(batch.transpose()?.map(|(batch, rest)| {
            iterator = Some(rest);
            batch
        }))
    };
    Ok(Source::stream(schema, futures::stream::iter(std::iter::from_fn(next))))
}

fn next_batch(
    mut iterator: Bound<'_, PyIterator>,
    schema: &SchemaRef,
) -> PyResult<Option<(RecordBatch, Py<PyIterator>)>> {
    iterator.py().check_signals()?;
    let Some(batch) = iterator.next() else { return Ok(None) };
    Ok(Some((import_batch(&batch?, schema)?, iterator.unbind())))
}

pub(crate) fn file_version(name: &str) -> PyResult<FileVersion> {
    name.parse::<FileVersion>().or_raise()
}

/// The version that a name such as `stable` stands for.
#[pyfunction]
pub(crate) fn resolve_file_version(name: &str) -> PyResult<String> {
    Ok(file_version(name)?.to_string())
}

/// `target` is a table, or a location and its options. Each use of `memory://` is a new store.
pub(crate) fn target_store(target: &Bound<'_, PyAny>) -> PyResult<Store> {
    match target.cast::<Table>() {
        Ok(table) => Ok(table.get().dataset.store().clone()),
        Err(_)
            if target
                .get_item(0)?
                .extract::<&str>()
                .is_ok_and(|uri| uri.starts_with("memory://")) =>
        {
            Ok(Store::from_object_store(Arc::new(InMemory::new()), ""))
        }
        Err(_) => store(target),
    }
}

fields! {
    get_item,
    pub(crate) struct WriteSettings {
        mode: String,
        data_storage_version: Option<String>,
        max_rows_per_file: u64,
        max_bytes_per_file: u64,
        data_cache_bytes: Option<u64>,
        max_page_bytes: Option<u64>,
        enable_v2_manifest_paths: bool,
        enable_stable_row_ids: bool,
        commit_message: Option<String>,
        properties: BTreeMap<String, String>,
        auto_cleanup: Option<(u64, Duration)>,
        on_fragment: Option<Py<PyAny>>,
    }
}

/// The callback gets `None` ahead of a fragment, and its record afterwards.
fn tell(callback: &Py<PyAny>, event: FragmentEvent<'_>) -> PyResult<()> {
    let call = |py: Python<'_>| match event {
        FragmentEvent::Written(fragment) => callback.call1(py, (FragmentEntry::of(fragment)?,)),
        _ => callback.call1(py, (py.None(),)),
    };
    while_working(false, || Python::attach(|py| call(py).map(drop)))
}

/// If `target` is a table, the write builds on its version.
pub(crate) fn prepare(
    target: &Bound<'_, PyAny>,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    session: &Session,
    settings: WriteSettings,
) -> PyResult<Write> {
    let mode = match settings.mode.to_ascii_lowercase().as_str() {
        "create" => WriteMode::Create,
        "append" => WriteMode::Append,
        "overwrite" => WriteMode::Overwrite,
        other => {
            let message = format!("mode must be create, append or overwrite, not {other:?}");
            return Err(PyValueError::new_err(message));
        }
    };
    let source = source(schema, batches)?;
    let mut write = match target.cast::<Table>() {
        Ok(table) => table.get().dataset.append(source),
        Err(_) => Dataset::write(target_store(target)?, source),
    };
    write = (write.mode(mode).session(&session.0))
        .max_rows_per_file(settings.max_rows_per_file)
        .max_bytes_per_file(settings.max_bytes_per_file)
        .v2_manifest_paths(settings.enable_v2_manifest_paths)
        .stable_row_ids(settings.enable_stable_row_ids);
    if let Some(version) = settings.data_storage_version {
        write = write.file_version(file_version(&version)?);
    }
    if let Some(bytes) = settings.data_cache_bytes {
        write = write.data_cache_bytes(bytes);
    }
    if let Some(bytes) = settings.max_page_bytes {
        write = write.max_page_bytes(bytes);
    }
    if let Some((interval, older_than)) = settings.auto_cleanup {
        write = write.auto_cleanup(interval, older_than);
    }
    if let Some(callback) = settings.on_fragment {
        write = write.on_fragment(move |event| Ok(tell(&callback, event)?));
    }
    for (key, value) in settings.properties {
        write = write.property(key, value);
    }
    if let Some(message) = settings.commit_message {
        write = write.commit_message(message);
    }
    Ok(write)
}

#[pyfunction]
pub(crate) fn write(
    target: &Bound<'_, PyAny>,
    schema: &Bound<'_, PyAny>,
    batches: &Bound<'_, PyAny>,
    session: &Session,
    settings: WriteSettings,
) -> PyResult<Table> {
    run(target.py(), prepare(target, schema, batches, session, settings)?).map(Table::from)
}
