//! The schema: a tree of fields with ids, and its conversions to Arrow and to the wire.
//!
//! A field keeps its type as the stored string, so a type that pennon does not know survives a
//! commit and fails only the reads that ask for it.

mod field;
mod logical_type;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use deepsize::{Context, DeepSizeOf};

pub use self::field::{Field, FieldId, FieldShape};
use crate::{Error, FileVersion, Result, ensure_intact, pb};

/// Deeper trees are refused, which bounds every recursion over a schema.
const MAX_DEPTH: usize = 100;
/// Members at any depth count. Each takes kilobytes in a writer, however few its values.
const MAX_FIELDS: usize = 200_000;

/// The fields of a table or a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// The top-level fields.
    pub fields: Vec<Field>,
    /// Arrow's schema metadata.
    pub metadata: BTreeMap<String, Vec<u8>>,
}

impl Schema {
    /// Converts an Arrow schema, numbering its fields depth-first from 0. A type that the format
    /// lacks, or a repeated name, is an error that names the column.
    pub fn from_arrow(arrow: &arrow_schema::Schema) -> Result<Self> {
        let fields = field::all_from_arrow(arrow.fields(), 0)?;
        let mut schema = Self { fields, metadata: to_bytes(arrow.metadata().iter()) };
        too_wide(schema.walk().count()).map_or(Ok(()), |why| Err(Error::invalid(why)))?;
        schema.number_from(0);
        Ok(schema)
    }

    /// The Arrow schema in which rows are read.
    pub fn to_arrow(&self) -> Result<arrow_schema::Schema> {
        let fields = self.fields.iter().map(Field::to_arrow).collect::<Result<Vec<_>>>()?;
        Ok(arrow_schema::Schema::new_with_metadata(fields, to_text(&self.metadata)))
    }

    /// Rebuilds the tree from its flattened form.
    #[doc(hidden)]
    pub fn from_messages(
        messages: Vec<pb::file::Field>,
        metadata: BTreeMap<String, Vec<u8>>,
    ) -> Result<Self> {
        too_wide(messages.len()).map_or(Ok(()), |why| Err(Error::unsupported(why)))?;
        // Where each id stands in `flat`, and how deep.
        let mut places: HashMap<i32, (usize, usize)> = HashMap::with_capacity(messages.len());
        let mut flat = Vec::with_capacity(messages.len());
        // The members of a blob column have no id. They look like roots and own no column.
        for message in messages.into_iter().filter(|message| message.id != -1) {
            let (id, parent_id) = (message.id, message.parent_id);
            let parent = places.get(&parent_id).copied();
            ensure_intact!(
                parent.is_some() || parent_id == -1,
                "field {id} does not follow its parent {parent_id}"
            );
            let depth = parent.map_or(0, |(_, depth)| depth + 1);
            ensure_intact!(depth < MAX_DEPTH, "field {id} is nested over {MAX_DEPTH} deep");
            let repeated = places.insert(id, (flat.len(), depth)).is_some();
            ensure_intact!(!repeated, "the schema has two fields with id {id}");
            flat.push((parent.map(|(place, _)| place), Field::from_message(message)));
        }
        let mut fields = Vec::new();
        while let Some((parent, mut field)) = flat.pop() {
            field.children.reverse();
            parent.map_or(&mut fields, |place| &mut flat[place].1.children).push(field);
        }
        fields.reverse();
        Ok(Self { fields, metadata })
    }

    /// The tree, flattened with each parent ahead of its children.
    #[doc(hidden)]
    pub fn to_messages(&self) -> Vec<pb::file::Field> {
        let mut messages = Vec::new();
        self.fields.iter().for_each(|field| field.flatten(-1, &mut messages));
        messages
    }

    /// Gives every field a new id, depth-first from `first`.
    pub fn number_from(&mut self, first: i32) {
        let mut next = first;
        self.fields.iter_mut().for_each(|field| field.number(&mut next));
    }

    /// Every field at any depth, each parent ahead of its children.
    pub fn walk(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().flat_map(Field::walk)
    }

    /// The top-level field of this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The fields of the primary key, which nothing enforces: by position, and then by id.
    pub fn primary_key(&self) -> Vec<FieldId> {
        let place = |field: &Field| field.primary_key_position().map(|at| (at == 0, at, field.id));
        let mut parts: Vec<_> = self.walk().filter_map(place).collect();
        parts.sort_unstable();
        parts.into_iter().map(|(.., id)| id).collect()
    }

    /// The fields that own a column in a file of `version` with this schema, in column order.
    pub fn column_owners(&self, version: FileVersion) -> Vec<FieldId> {
        let mut owners = Vec::new();
        self.fields.iter().for_each(|field| field.collect_owners(version, &mut owners));
        owners
    }
}

impl DeepSizeOf for Schema {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        self.fields.deep_size_of_children(context) + self.metadata.deep_size_of_children(context)
    }
}

fn too_wide(fields: usize) -> Option<String> {
    (fields > MAX_FIELDS)
        .then(|| format!("the schema has {fields} fields; the limit is {MAX_FIELDS}"))
}

fn to_bytes<'a>(
    entries: impl Iterator<Item = (&'a String, &'a String)>,
) -> BTreeMap<String, Vec<u8>> {
    entries.map(|(key, value)| (key.clone(), value.clone().into_bytes())).collect()
}

fn to_text(metadata: &BTreeMap<String, Vec<u8>>) -> HashMap<String, String> {
    let text = |value| String::from_utf8_lossy(value).into_owned();
    metadata.iter().map(|(key, value)| (key.clone(), text(value))).collect()
}

fn refuse_repeated_names(fields: &[arrow_schema::FieldRef]) -> Result<()> {
    let mut seen = HashSet::new();
    match fields.iter().find(|field| !seen.insert(field.name())) {
        Some(field) => {
            Err(Error::invalid(format_args!("two columns are named {:?}", field.name())))
        }
        None => Ok(()),
    }
}
