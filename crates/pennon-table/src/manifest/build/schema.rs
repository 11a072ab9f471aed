//! Changes to the schema, to its metadata and to the config.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use pennon_format::pb::{file, table as pb};
use pennon_format::{Error, Field, FieldId, Result, Schema};
use prost::Message;

use super::{Builder, require};
use crate::{ConfigUpdate, MapUpdate};

const PRIMARY_KEY: &str = "lance-schema:unenforced-primary-key";
const PRIMARY_KEY_POSITION: &str = "lance-schema:unenforced-primary-key:position";
const CLUSTERING_KEY_POSITION: &str = "lance-schema:unenforced-clustering-key:position";
/// Every spelling that [`Schema::primary_key`] takes for true, so that no key escapes the checks.
const YES: [&str; 5] = ["true", "1", "on", "yes", "y"];

/// The fields of a new schema that the files of the base cannot supply, by name.
#[derive(Default)]
pub(super) struct Changes {
    pub added: Vec<String>,
    pub retyped: BTreeMap<FieldId, String>,
}

impl Builder<'_> {
    pub(super) fn overwrite_schema(&mut self, schema: &Schema) -> Result<()> {
        let first = self.base.first_field_id_for_overwrite();
        schema.walk().try_for_each(|field| require_fresh(field, first))?;
        self.set_schema(schema.to_messages(), schema.metadata.clone())
    }

    /// Replaces the schema by one that goes on reading the table's files.
    pub(super) fn evolve_schema(
        &mut self,
        schema: &Schema,
        preserves_nullability: bool,
    ) -> Result<Changes> {
        self.base.check_schema_changeable()?;
        require!(!schema.fields.is_empty(), "a table keeps at least one column");
        self.set_schema(schema.to_messages(), schema.metadata.clone())?;
        self.check_primary_key()?;
        for id in self.base.header.clustering.iter().flat_map(|clustering| &clustering.columns) {
            if !self.fields.contains(&FieldId(*id)) {
                let why = "the table's clustering refers to it";
                return Err(Error::unsupported(format_args!(
                    "pennon cannot drop field {id}: {why}"
                )));
            }
        }
        let old: HashMap<_, _> =
            with_parents(&self.base.schema).map(|each| (each.1.id, each)).collect();
        let (mut changes, mut first_fresh, mut names) = (Changes::default(), None, BTreeSet::new());
        for (parent, field) in with_parents(schema) {
            let name = &field.name;
            require!(names.insert((parent, name)), "two columns are named {name:?}");
            let before = old.get(&field.id).copied();
            if before.is_none_or(|(_, before)| before.data_type().is_ok()) {
                field.data_type().map_err(Error::invalid)?;
            }
            let took_nulls = match before {
                Some((was_under, before)) => {
                    require!(was_under == parent, "column {name:?} cannot move to another parent");
                    if !stored_alike(before, field) {
                        changes.retyped.extend(field.walk().map(|part| (part.id, name.clone())));
                    }
                    before.nullable
                }
                None => {
                    require_fresh(
                        field,
                        *first_fresh.get_or_insert_with(|| self.base.next_field_id()),
                    )?;
                    changes.added.push(name.clone());
                    parent.is_none_or(|parent| old.contains_key(&parent))
                }
            };
            require!(
                field.nullable || !took_nulls || !preserves_nullability,
                "column {name:?} now requires values, so preserves_nullability must be false"
            );
        }
        Ok(changes)
    }

    pub(super) fn update_config(&mut self, update: &ConfigUpdate) -> Result<()> {
        update.config.apply(&mut self.next.header.config);
        update.table_metadata.apply(&mut self.next.header.table_metadata);
        if update.schema_metadata.is_empty() && update.field_metadata.is_empty() {
            return Ok(());
        }
        let (before, mut metadata) =
            (self.base.schema.to_messages(), self.base.schema.metadata.clone());
        update.schema_metadata.apply(&mut metadata);
        let mut fields = before.clone();
        for (id, edits) in &update.field_metadata {
            let field = fields.iter_mut().find(|field| field.id == id.0);
            edit(
                field.ok_or_else(|| Error::invalid(format_args!("the table has no field {id}")))?,
                edits,
            );
        }
        let primary = |field: &file::Field| {
            field.unenforced_primary_key.then_some(field.unenforced_primary_key_position)
        };
        let clustering = |field: &file::Field| {
            Some(field.unenforced_clustering_key_position).filter(|&at| at > 0)
        };
        require!(
            is_kept(&before, &fields, primary),
            "the primary key cannot change once it is set"
        );
        require!(
            is_kept(&before, &fields, clustering),
            "the clustering key cannot change once it is set"
        );
        self.set_schema(fields, metadata)?;
        self.check_primary_key()?;
        for (before, after) in self.base.schema.walk().zip(self.next.schema.walk()) {
            let name = &before.name;
            require!(
                stored_alike(before, after),
                "that metadata says how column {name:?} is stored"
            );
        }
        Ok(())
    }

    /// Refuses a key that comes to take nulls, or that gains a column.
    fn check_primary_key(&self) -> Result<()> {
        let (before, after) = (key_columns(&self.base.schema), key_columns(&self.next.schema));
        require!(
            before.is_empty() || after.len() <= before.len(),
            "the primary key cannot change once it is set"
        );
        let took_nulls = before.iter().any(|(_, takes_nulls)| *takes_nulls);
        for (name, takes_nulls) in after {
            require!(
                took_nulls || !takes_nulls,
                "column {name:?} of the primary key cannot be nullable, nor lie in one that is"
            );
        }
        Ok(())
    }

    fn set_schema(
        &mut self,
        fields: Vec<file::Field>,
        metadata: BTreeMap<String, Vec<u8>>,
    ) -> Result<()> {
        if let Some(mark) = &mut self.next.header.max_allocated_field_id {
            *mark = fields.iter().map(|field| field.id).fold(*mark, i32::max);
        }
        let message = pb::Manifest { fields, schema_metadata: metadata, ..Default::default() };
        self.next.stored_schema = message.encode_to_vec().into();
        // Going through the reader's checks keeps out a schema that could not be opened again.
        let checked = Schema::from_messages(message.fields, message.schema_metadata);
        self.next.schema = Arc::new(checked.map_err(Error::invalid)?);
        self.fields = self.next.schema.walk().map(|field| field.id).collect();
        Ok(())
    }
}

/// The names of the primary key's fields, and whether each or a field above it is nullable.
fn key_columns(schema: &Schema) -> Vec<(String, bool)> {
    let (mut nullable, mut key) = (BTreeSet::new(), Vec::new());
    for field in schema.to_messages() {
        let takes_nulls = field.nullable || nullable.contains(&field.parent_id);
        nullable.extend(takes_nulls.then_some(field.id));
        key.extend(field.unenforced_primary_key.then_some((field.name, takes_nulls)));
    }
    key
}

fn require_fresh(field: &Field, first: i32) -> Result<()> {
    let Field { name, id, .. } = field;
    require!(
        id.0 >= first,
        "column {name:?} has field id {id}, and this table's new ids start at {first}"
    );
    Ok(())
}

/// Every field, with the id of its parent.
fn with_parents(schema: &Schema) -> impl Iterator<Item = (Option<FieldId>, &Field)> {
    let nested = schema
        .walk()
        .flat_map(|parent| parent.children.iter().map(|child| (Some(parent.id), child)));
    schema.fields.iter().map(|field| (None, field)).chain(nested)
}

/// Whether columns written for one field can be read as the other's.
fn stored_alike(a: &Field, b: &Field) -> bool {
    let members = |field: &Field| field.children.iter().map(|child| child.id).collect::<Vec<_>>();
    (&a.logical_type, a.is_packed(), a.is_blob()) == (&b.logical_type, b.is_packed(), b.is_blob())
        && (!a.is_packed() || members(a) == members(b))
}

/// Edits a field's metadata, and the fields of the message that mirror it.
fn edit(field: &mut file::Field, edits: &MapUpdate) {
    edits.apply(&mut field.metadata);
    let named = |key| edits.entries.iter().any(|(edited, _)| edited == key);
    let text = |key| field.metadata.get(key).and_then(|value| str::from_utf8(value).ok());
    let position = |key| text(key).and_then(|text| text.parse().ok()).unwrap_or(0);
    if named(PRIMARY_KEY) || named(PRIMARY_KEY_POSITION) {
        let yes = |text: &str| YES.iter().any(|yes| text.eq_ignore_ascii_case(yes));
        field.unenforced_primary_key_position = position(PRIMARY_KEY_POSITION);
        field.unenforced_primary_key =
            text(PRIMARY_KEY).is_some_and(yes) || position(PRIMARY_KEY_POSITION) > 0;
    }
    if named(CLUSTERING_KEY_POSITION) {
        field.unenforced_clustering_key_position = position(CLUSTERING_KEY_POSITION);
    }
}

/// Whether a key was unset before or is the same after.
fn is_kept(
    before: &[file::Field],
    after: &[file::Field],
    place: impl Fn(&file::Field) -> Option<u32>,
) -> bool {
    before.iter().all(|field| place(field).is_none())
        || before.iter().map(&place).eq(after.iter().map(&place))
}
