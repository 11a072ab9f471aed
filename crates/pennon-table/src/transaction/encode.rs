//! The stored form of an operation. Fragments, files and overlays go in as their own bytes.

use std::collections::BTreeMap;

use pennon_format::pb::table::transaction as pb;
use pennon_format::{FieldId, FragmentId};
use prost::Message;

use super::{ConfigUpdate, MapUpdate, Operation, Update, UpdateMode};
use crate::{Fragment, KeyFilter, Remapped, wire};

impl Operation {
    /// Appends the field of a transaction that holds this operation.
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let (number, message) = match self {
            Self::Append { fragments } => (100, with(Vec::new(), 1, fragments)),
            Self::Delete { updated_fragments, removed_fragments, predicate } => {
                let message = pb::Delete {
                    deleted_fragment_ids: ids(removed_fragments),
                    predicate: predicate.clone(),
                    ..Default::default()
                };
                (101, with(message.encode_to_vec(), 1, updated_fragments))
            }
            Self::Overwrite { schema, fragments, config } => {
                let message = pb::Overwrite {
                    schema: schema.to_messages(),
                    schema_metadata: schema.metadata.clone(),
                    config_upsert_values: config.clone(),
                    ..Default::default()
                };
                (102, with(message.encode_to_vec(), 1, fragments))
            }
            Self::CreateIndex(change) => {
                let mut message = Vec::new();
                change.added.iter().for_each(|entry| wire::put(1, &entry.stored, &mut message));
                change.removed.iter().for_each(|entry| wire::put(2, &entry.stored, &mut message));
                (103, message)
            }
            Self::Rewrite { groups, remapped } => {
                let mut message = Vec::new();
                for group in groups {
                    let old = with(Vec::new(), 1, &group.old_fragments);
                    wire::put(3, &with(old, 2, &group.new_fragments), &mut message);
                }
                remapped.iter().for_each(|each| each.encode(&mut message));
                (104, message)
            }
            Self::Merge { schema, fragments, preserves_nullability } => {
                let message = pb::Merge {
                    schema: schema.to_messages(),
                    schema_metadata: schema.metadata.clone(),
                    preserves_nullability: *preserves_nullability,
                    ..Default::default()
                };
                (105, with(message.encode_to_vec(), 1, fragments))
            }
            &Self::Restore { version } => (106, pb::Restore { version }.encode_to_vec()),
            &Self::ReserveFragments { count } => {
                (107, pb::ReserveFragments { num_fragments: count }.encode_to_vec())
            }
            Self::Update(update) => (108, update.encode()),
            &Self::Project { ref schema, preserves_nullability } => {
                let message = pb::Project { schema: schema.to_messages(), preserves_nullability };
                (109, message.encode_to_vec())
            }
            Self::UpdateConfig(update) => (110, update.to_message().encode_to_vec()),
            Self::DataReplacement { replacements, data_change } => {
                let data_change = (!data_change).then_some(false);
                let mut message =
                    pb::DataReplacement { data_change, ..Default::default() }.encode_to_vec();
                for (fragment, file) in replacements {
                    let mut group = group_of(*fragment);
                    wire::put(2, &file.encode(), &mut group);
                    wire::put(1, &group, &mut message);
                }
                (111, message)
            }
            Self::DataOverlay { overlays } => {
                let (mut groups, mut message) = (BTreeMap::new(), Vec::new());
                for (fragment, overlay) in overlays {
                    let group = groups.entry(fragment).or_insert_with(|| group_of(*fragment));
                    wire::put(2, overlay.stored(), group);
                }
                groups.values().for_each(|group| wire::put(1, group, &mut message));
                (115, message)
            }
        };
        wire::put(number, &message, out);
    }
}

impl Update {
    fn encode(&self) -> Vec<u8> {
        let fields = |fields: &[FieldId]| fields.iter().map(|field| field.0 as u32).collect();
        let patched = self.patched_offsets.iter();
        let message = pb::Update {
            removed_fragment_ids: ids(&self.removed_fragments),
            fields_modified: fields(&self.fields_modified),
            fields_for_preserving_frag_bitmap: fields(&self.fields_assigned),
            update_mode: (self.mode == UpdateMode::RewriteColumns).into(),
            inserted_rows: self.inserted_keys.as_ref().map(KeyFilter::to_message),
            updated_fragment_offset_bitmaps: patched
                .map(|(id, offsets)| (id.0.into(), wire::encode_bitmap(offsets)))
                .collect(),
            ..Default::default()
        };
        with(with(message.encode_to_vec(), 2, &self.updated_fragments), 3, &self.new_fragments)
    }
}

impl Remapped {
    fn encode(&self, out: &mut Vec<u8>) {
        let new = &self.new.message;
        for old in &self.old {
            let message = pb::rewrite::RewrittenIndex {
                old_id: Some(pennon_format::pb::table::Uuid { uuid: old.as_bytes().into() }),
                new_id: new.uuid.clone(),
                new_index_details: new.index_details.clone(),
                new_index_version: new.index_version() as u32,
                new_index_files: new.files.clone(),
            };
            wire::put(4, &message.encode_to_vec(), out);
        }
    }
}

impl ConfigUpdate {
    pub(super) fn to_message(&self) -> pb::UpdateConfig {
        let fields = self.field_metadata.iter();
        pb::UpdateConfig {
            config_updates: self.config.to_message(),
            table_metadata_updates: self.table_metadata.to_message(),
            schema_metadata_updates: self.schema_metadata.to_message(),
            field_metadata_updates: fields
                .filter_map(|(id, update)| Some((id.0, update.to_message()?)))
                .collect(),
            ..Default::default()
        }
    }
}

impl MapUpdate {
    fn to_message(&self) -> Option<pb::UpdateMap> {
        let entries = self.entries.iter().cloned();
        let update_entries =
            entries.map(|(key, value)| pb::UpdateMapEntry { key, value }).collect();
        (!self.is_empty()).then_some(pb::UpdateMap { update_entries, replace: self.replace })
    }
}

fn with(mut message: Vec<u8>, number: u32, fragments: &[Fragment]) -> Vec<u8> {
    fragments.iter().for_each(|fragment| wire::put(number, fragment.stored(), &mut message));
    message
}

fn ids(fragments: &[FragmentId]) -> Vec<u64> {
    fragments.iter().map(|id| id.0.into()).collect()
}

fn group_of(fragment: FragmentId) -> Vec<u8> {
    let mut group = Vec::new();
    wire::put_number(1, fragment.0.into(), &mut group);
    group
}
