//! The conflicts over config keys and metadata.

use std::collections::BTreeMap;

use pennon_format::pb::table::transaction::{self as op, Operation as Theirs};

use super::rules::collide;
use super::{Incompatible, Outcome, Retryable};
use crate::{ConfigUpdate, MapUpdate};

const EDITED_SCHEMA: &str = "changed the metadata of the schema or of a field";

pub(super) fn update_config(ours: &ConfigUpdate, theirs: &Theirs) -> Outcome {
    config_keys(ours.config.entries.iter().map(|(key, _)| key), theirs)?;
    let on_schema = edits_schema(&ours.to_message());
    match theirs {
        Theirs::Merge(_) | Theirs::Project(_) if on_schema => {
            collide!(Retryable, "changed the schema")
        }
        Theirs::Overwrite(_) | Theirs::Restore(_) if on_schema => {
            collide!(Incompatible, "replaced the schema")
        }
        Theirs::UpdateConfig(theirs) => {
            same_map(&ours.table_metadata, &theirs.table_metadata_updates, "table metadata")?;
            same_map(&ours.schema_metadata, &theirs.schema_metadata_updates, "schema metadata")?;
            if !ours.schema_metadata.is_empty() && !theirs.schema_metadata.is_empty() {
                collide!(Incompatible, "replaced the schema metadata");
            }
            for (id, _) in ours.field_metadata.iter().filter(|(_, update)| !update.is_empty()) {
                if theirs.field_metadata_updates.contains_key(&id.0)
                    || theirs.field_metadata.contains_key(&(id.0 as u32))
                {
                    collide!(Incompatible, "also changed the metadata of field {id}");
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

pub(super) fn overwrite(config: &BTreeMap<String, String>, theirs: &Theirs) -> Outcome {
    config_keys(config.keys(), theirs)?;
    match theirs {
        Theirs::Overwrite(_) => collide!(Retryable, "also overwrote or created the table"),
        _ => Ok(()),
    }
}

pub(super) fn restore(theirs: &Theirs) -> Outcome {
    match theirs {
        Theirs::UpdateConfig(update) if edits_schema(update) => {
            collide!(Incompatible, "{EDITED_SCHEMA}")
        }
        _ => Ok(()),
    }
}

/// Our new schema would undo their edit of its metadata.
pub(super) fn schema_change(theirs: &Theirs) -> Outcome {
    match theirs {
        Theirs::UpdateConfig(update) if edits_schema(update) => {
            collide!(Retryable, "{EDITED_SCHEMA}")
        }
        _ => Ok(()),
    }
}

fn edits_schema(update: &op::UpdateConfig) -> bool {
    update.schema_metadata_updates.is_some()
        || !update.field_metadata_updates.is_empty()
        || !update.schema_metadata.is_empty()
        || !update.field_metadata.is_empty()
}

fn config_keys<'a>(mut ours: impl Iterator<Item = &'a String>, theirs: &Theirs) -> Outcome {
    let keys: Vec<&String> = match theirs {
        Theirs::Overwrite(overwrite) => overwrite.config_upsert_values.keys().collect(),
        Theirs::UpdateConfig(update) => {
            let entries = update.config_updates.iter().flat_map(|map| &map.update_entries);
            let old_style = update.upsert_values.keys().chain(&update.delete_keys);
            entries.map(|entry| &entry.key).chain(old_style).collect()
        }
        _ => return Ok(()),
    };
    match ours.find(|key| keys.contains(key)) {
        Some(key) => collide!(Incompatible, "also changed the config key {key:?}"),
        None => Ok(()),
    }
}

fn same_map(ours: &MapUpdate, theirs: &Option<op::UpdateMap>, what: &str) -> Outcome {
    let Some(theirs) = theirs.as_ref().filter(|_| !ours.is_empty()) else { return Ok(()) };
    if ours.replace || theirs.replace {
        collide!(Incompatible, "also changed the {what}, which one of the two replaces whole");
    }
    let mut keys = theirs.update_entries.iter().map(|entry| &entry.key);
    match keys.find(|key| ours.entries.iter().any(|(ours, _)| ours == *key)) {
        Some(key) => collide!(Incompatible, "also changed the {what} key {key:?}"),
        None => Ok(()),
    }
}
