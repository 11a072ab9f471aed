//! A version's stored transaction, as the arguments of the classes of `pennon.LanceOperation`.

use std::collections::BTreeMap;

use pennon::engine::{FragmentRecord, RoaringBitmap};
use pennon_format::pb::table::transaction::{self as op, Operation};
use pennon_format::pb::{file, table as pb};
use prost::Message;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::record::{FileEntry, FragmentEntry, OverlayEntry, encode_offsets};
use crate::error::{OrRaise, invalid};
use crate::index::SegmentEntry;
use crate::runtime::run;
use crate::table::Table;

/// A read version, a UUID, properties, a tag, and an operation's name and arguments. An operation
/// that the classes cannot express has no arguments.
type Exported<'py> =
    (u64, String, BTreeMap<String, String>, String, &'static str, Option<Bound<'py, PyTuple>>);

#[pyfunction]
pub(crate) fn read_transaction<'py>(
    py: Python<'py>,
    table: &Table,
) -> PyResult<Option<Exported<'py>>> {
    let Some(made) = run(py, table.dataset.transaction())? else { return Ok(None) };
    let pb::Transaction { read_version, uuid, transaction_properties, tag, operation, .. } =
        Message::decode(&made.to_bytes()[..]).map_err(invalid)?;
    let arguments = operation.map(|each| arguments(py, each)).transpose()?.flatten();
    Ok(Some((read_version, uuid, transaction_properties, tag, made.operation_name(), arguments)))
}

fn arguments(py: Python<'_>, operation: Operation) -> PyResult<Option<Bound<'_, PyTuple>>> {
    let arguments = match operation {
        Operation::Append(it) => (fragments(it.fragments)?,).into_pyobject(py),
        Operation::Overwrite(it) if it.initial_bases.is_empty() => {
            (schema(it.schema, it.schema_metadata), fragments(it.fragments)?).into_pyobject(py)
        }
        Operation::Delete(it) => {
            let updated = fragments(it.updated_fragments)?;
            (updated, it.deleted_fragment_ids, it.predicate).into_pyobject(py)
        }
        Operation::Update(it) if it.compacted_sstables.is_empty() => update(py, it),
        Operation::Merge(it) => {
            let schema = schema(it.schema, it.schema_metadata);
            (fragments(it.fragments)?, schema, it.preserves_nullability).into_pyobject(py)
        }
        Operation::Project(it) => {
            (schema(it.schema, BTreeMap::new()), it.preserves_nullability).into_pyobject(py)
        }
        Operation::Restore(it) => (it.version,).into_pyobject(py),
        Operation::CreateIndex(it) => {
            (segments(it.new_indices)?, segments(it.removed_indices)?).into_pyobject(py)
        }
        Operation::Rewrite(it) if it.rewritten_indices.is_empty() && !it.groups.is_empty() => {
            let groups = (it.groups.into_iter())
                .map(|each| Ok((fragments(each.old_fragments)?, fragments(each.new_fragments)?)));
            (groups.collect::<PyResult<Vec<_>>>()?,).into_pyobject(py)
        }
        Operation::DataReplacement(it) => {
            let groups = (it.replacements.into_iter())
                .map(|each| (each.fragment_id, FileEntry::from(each.new_file.unwrap_or_default())));
            (Vec::from_iter(groups), it.data_change.unwrap_or(true)).into_pyobject(py)
        }
        Operation::DataOverlay(it) => {
            let groups = it.groups.into_iter().map(|each| {
                let overlays = each.overlays.into_iter().map(OverlayEntry::from_message);
                Ok((each.fragment_id, overlays.collect::<PyResult<Vec<_>>>()?))
            });
            (groups.collect::<PyResult<Vec<_>>>()?,).into_pyobject(py)
        }
        Operation::UpdateConfig(it) if !has_older_form(&it) => {
            let fields = it.field_metadata_updates.into_iter().map(|(id, each)| (id, map(each)));
            let maps = [it.config_updates, it.table_metadata_updates, it.schema_metadata_updates];
            (maps.map(|each| each.map(map)), BTreeMap::from_iter(fields)).into_pyobject(py)
        }
        _ => return Ok(None),
    };
    arguments.map(Some)
}

fn update(py: Python<'_>, it: op::Update) -> PyResult<Bound<'_, PyTuple>> {
    let mut offsets = it.updated_fragment_offset_bitmaps;
    for (id, list) in it.updated_fragment_offsets {
        offsets.entry(id).or_insert(encode_offsets(RoaringBitmap::from_iter(list.values))?);
    }
    let arguments = (
        it.removed_fragment_ids,
        fragments(it.updated_fragments)?,
        fragments(it.new_fragments)?,
        it.fields_modified,
        it.fields_for_preserving_frag_bitmap,
        if it.update_mode == 0 { "rewrite_rows" } else { "rewrite_columns" },
        Some(offsets).filter(|offsets| !offsets.is_empty()),
    );
    arguments.into_pyobject(py)
}

fn has_older_form(it: &op::UpdateConfig) -> bool {
    it.upsert_values.len() + it.delete_keys.len() + it.schema_metadata.len() > 0
        || !it.field_metadata.is_empty()
}

fn map(map: op::UpdateMap) -> (BTreeMap<String, Option<String>>, bool) {
    (map.update_entries.into_iter().map(|entry| (entry.key, entry.value)).collect(), map.replace)
}

fn schema(fields: Vec<file::Field>, metadata: BTreeMap<String, Vec<u8>>) -> Vec<u8> {
    file::Schema { fields, metadata }.encode_to_vec()
}

fn segments(messages: Vec<pb::IndexMetadata>) -> PyResult<Vec<SegmentEntry>> {
    messages.into_iter().map(SegmentEntry::from_message).collect()
}

fn fragments(messages: Vec<pb::DataFragment>) -> PyResult<Vec<FragmentEntry>> {
    let records = messages.iter().map(|each| FragmentRecord::from_bytes(each.encode_to_vec()));
    records.map(|record| FragmentEntry::of(&record.or_raise()?)).collect()
}
