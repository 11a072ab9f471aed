//! The classes of `pennon.LanceOperation` as operations.

use std::collections::BTreeMap;

use pennon::FragmentId;
use pennon::engine::{
    ConfigUpdate, FieldId, FragmentRecord, IndexEntry, KeyFilter, MapUpdate, Operation,
    RewriteGroup, Schema, Update, UpdateMode,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::record::{FileEntry, FragmentEntry, OverlayEntry, decode_offsets, encode_offsets};
use super::schema;
use crate::error::invalid;
use crate::fields::fields;
use crate::index::SegmentEntry;

type Object<'py> = Bound<'py, PyAny>;

/// `kind` is the name of its class.
pub(crate) fn import(kind: &str, given: &Object<'_>) -> PyResult<Operation> {
    let flag = |name| given.getattr(name)?.extract::<bool>();
    Ok(match kind {
        "Append" => Operation::append(fragments(given, "fragments")?),
        "Overwrite" => {
            Operation::overwrite(schema(given, "new_schema")?, fragments(given, "fragments")?)
        }
        "Delete" => Operation::delete(
            fragments(given, "updated_fragments")?,
            fragment_ids(given, "deleted_fragment_ids")?,
            given.getattr("predicate")?.extract::<String>()?,
        ),
        "Update" => Operation::Update(update(given)?),
        "Merge" => Operation::merge(
            schema(given, "schema")?,
            fragments(given, "fragments")?,
            flag("preserves_nullability")?,
        ),
        "Project" => Operation::project(schema(given, "schema")?, flag("preserves_nullability")?),
        "Restore" => Operation::restore(given.getattr("version")?.extract()?),
        "CreateIndex" => {
            let (new, removed) = given.call_method0("_records")?.extract()?;
            Operation::exchange_segments(segments(removed)?, segments(new)?)
        }
        "Rewrite" => Operation::rewrite(each(given, "groups", |group| {
            let old = fragments(group, "old_fragments")?;
            Ok(RewriteGroup::new(old, fragments(group, "new_fragments")?))
        })?),
        "DataReplacement" => {
            let mut operation =
                Operation::data_replacement(each(given, "replacements", |group| {
                    let file = group.getattr("new_file")?.extract::<FileEntry>()?;
                    Ok((fragment_id(group)?, file.into_file()?))
                })?);
            if let Operation::DataReplacement { data_change, .. } = &mut operation {
                *data_change = flag("data_change")?;
            }
            operation
        }
        "DataOverlay" => {
            let groups = each(given, "groups", |group| {
                each(group, "overlays", |overlay| {
                    Ok((fragment_id(group)?, overlay.extract::<OverlayEntry>()?.into_overlay()?))
                })
            })?;
            Operation::data_overlay(groups.concat())
        }
        "UpdateConfig" => Operation::UpdateConfig(config(given)?),
        other => return Err(PyTypeError::new_err(format!("{other} cannot be committed"))),
    })
}

fn update(given: &Object<'_>) -> PyResult<Update> {
    let field_ids = |name| each(given, name, |id| id.extract().map(FieldId));
    let mut update = Update::default();
    update.removed_fragments = fragment_ids(given, "removed_fragment_ids")?;
    update.updated_fragments = fragments(given, "updated_fragments")?;
    update.new_fragments = fragments(given, "new_fragments")?;
    update.fields_modified = field_ids("fields_modified")?;
    update.fields_assigned = field_ids("fields_for_preserving_frag_bitmap")?;
    let offsets: Option<BTreeMap<u32, Vec<u8>>> =
        given.getattr("updated_fragment_offsets")?.extract()?;
    for (id, offsets) in offsets.unwrap_or_default() {
        update.patched_offsets.insert(FragmentId(id), decode_offsets(&offsets)?);
    }
    if let Some(stored) = given.getattr("inserted_rows_filter")?.extract::<Option<Vec<u8>>>()? {
        let keys = KeyFilter::from_bytes(&stored);
        update.inserted_keys =
            Some(keys.ok_or_else(|| invalid("inserted_rows_filter is not from a merge"))?);
    }
    update.mode = match given.getattr("update_mode")?.extract::<String>()?.as_str() {
        "" if update.fields_modified.is_empty() => UpdateMode::RewriteRows,
        "rewrite_rows" => UpdateMode::RewriteRows,
        "" | "rewrite_columns" => UpdateMode::RewriteColumns,
        other => {
            return Err(invalid(format_args!(
                "update_mode must be rewrite_rows or rewrite_columns, not {other:?}"
            )));
        }
    };
    Ok(update)
}

fields! {
    getattr,
    /// The arguments of `LanceOperation.Update`.
    pub(crate) struct UpdateEntry {
        removed_fragment_ids: Vec<u32>,
        updated_fragments: Vec<FragmentEntry>,
        new_fragments: Vec<FragmentEntry>,
        fields_modified: Vec<i32>,
        fields_for_preserving_frag_bitmap: Vec<i32>,
        update_mode: String,
        updated_fragment_offsets: Option<BTreeMap<u32, Vec<u8>>>,
        inserted_rows_filter: Option<Vec<u8>>,
    }
}

impl UpdateEntry {
    pub(crate) fn of(update: Update) -> PyResult<Self> {
        let entries = |all: &[FragmentRecord]| {
            all.iter().map(FragmentEntry::of).collect::<PyResult<Vec<_>>>()
        };
        let offsets = (update.patched_offsets.into_iter())
            .map(|(id, rows)| Ok((id.0, encode_offsets(rows)?)));
        let offsets = offsets.collect::<PyResult<BTreeMap<_, _>>>()?;
        let moves_rows = matches!(update.mode, UpdateMode::RewriteRows);
        Ok(Self {
            removed_fragment_ids: update.removed_fragments.iter().map(|id| id.0).collect(),
            updated_fragments: entries(&update.updated_fragments)?,
            new_fragments: entries(&update.new_fragments)?,
            fields_modified: update.fields_modified.iter().map(|id| id.0).collect(),
            fields_for_preserving_frag_bitmap: update
                .fields_assigned
                .iter()
                .map(|id| id.0)
                .collect(),
            update_mode: if moves_rows { "rewrite_rows" } else { "rewrite_columns" }.into(),
            updated_fragment_offsets: Some(offsets).filter(|offsets| !offsets.is_empty()),
            inserted_rows_filter: update.inserted_keys.as_ref().map(KeyFilter::to_bytes),
        })
    }
}

fields! {
    getattr,
    struct UpdateMap {
        updates: BTreeMap<String, Option<String>>,
        replace: bool,
    }
}

impl From<UpdateMap> for MapUpdate {
    fn from(map: UpdateMap) -> Self {
        Self { entries: map.updates.into_iter().collect(), replace: map.replace }
    }
}

fn config(given: &Object<'_>) -> PyResult<ConfigUpdate> {
    let map = |name| -> PyResult<MapUpdate> {
        Ok(given.getattr(name)?.extract::<Option<UpdateMap>>()?.map(Into::into).unwrap_or_default())
    };
    let fields: Option<BTreeMap<i32, UpdateMap>> =
        given.getattr("field_metadata_updates")?.extract()?;
    let mut update = ConfigUpdate::default();
    update.config = map("config_updates")?;
    update.table_metadata = map("table_metadata_updates")?;
    update.schema_metadata = map("schema_metadata_updates")?;
    update.field_metadata =
        fields.into_iter().flatten().map(|(id, map)| (FieldId(id), map.into())).collect();
    Ok(update)
}

fn each<T>(
    owner: &Object<'_>,
    name: &str,
    convert: impl Fn(&Object<'_>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    owner.getattr(name)?.try_iter()?.map(|item| convert(&item?)).collect()
}

fn fragments(owner: &Object<'_>, name: &str) -> PyResult<Vec<FragmentRecord>> {
    each(owner, name, |fragment| fragment.extract::<FragmentEntry>()?.into_record())
}

fn segments(records: Vec<SegmentEntry>) -> PyResult<Vec<IndexEntry>> {
    records.into_iter().map(SegmentEntry::into_entry).collect()
}

fn fragment_ids(owner: &Object<'_>, name: &str) -> PyResult<Vec<FragmentId>> {
    each(owner, name, |id| id.extract().map(FragmentId))
}

fn fragment_id(group: &Object<'_>) -> PyResult<FragmentId> {
    group.getattr("fragment_id")?.extract().map(FragmentId)
}

fn schema(owner: &Object<'_>, name: &str) -> PyResult<Schema> {
    schema::decode(owner.getattr(name)?.getattr("_stored")?.extract()?)
}
