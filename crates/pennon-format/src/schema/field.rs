//! One node of the schema tree.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};
use deepsize::{Context, DeepSizeOf};

use super::{MAX_DEPTH, logical_type, refuse_repeated_names, to_bytes, to_text};
use crate::{Error, FileVersion, Result, pb};

pub(super) const EXTENSION_NAME: &str = "ARROW:extension:name";
pub(super) const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
/// JSON is text under Arrow's extension name, and JSONB under Lance's.
const ARROW_JSON: &str = "arrow.json";
const LANCE_JSON: &str = "lance.json";
const PRIMARY_KEY: &str = "lance-schema:unenforced-primary-key";
const PRIMARY_KEY_POSITION: &str = "lance-schema:unenforced-primary-key:position";
const CLUSTERING_KEY_POSITION: &str = "lance-schema:unenforced-clustering-key:position";

/// What binds a field to its columns in data files. A rename keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldId(pub i32);

impl fmt::Display for FieldId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A column, or a member or item of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// One path component.
    pub name: String,
    /// Unique in the schema.
    pub id: FieldId,
    /// The type as it is stored, such as `timestamp:us:UTC` or `list.struct`.
    pub logical_type: String,
    /// Whether it may hold nulls.
    pub nullable: bool,
    /// Arrow's field metadata.
    pub metadata: BTreeMap<String, Vec<u8>>,
    /// A struct's members, or the one item of a list or map. A fixed-size list has an item here
    /// only if that is a struct.
    pub children: Vec<Field>,
    /// The rest of the stored message, carried as it came.
    rest: Box<pb::file::Field>,
}

/// How a field's children hang together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldShape {
    /// Stored as one column: no children, or a packed struct, or a blob.
    Leaf,
    /// A struct with at least one member.
    Struct,
    /// A list, a large list or a map.
    List,
    /// A fixed-size list of structs.
    StructVector,
}

impl Field {
    /// The Arrow field in which this one is read.
    pub fn to_arrow(&self) -> Result<arrow_schema::Field> {
        let mut metadata = to_text(&self.metadata);
        if !self.rest.extension_name.is_empty() {
            metadata.entry(EXTENSION_NAME.into()).or_insert(self.rest.extension_name.clone());
        }
        if self.is_json() {
            metadata.insert(EXTENSION_NAME.into(), ARROW_JSON.into());
            metadata.entry(EXTENSION_METADATA.into()).or_default();
        }
        let field = arrow_schema::Field::new(&self.name, self.data_type()?, self.nullable);
        Ok(field.with_metadata(metadata))
    }

    /// The Arrow type in which this field is read.
    pub fn data_type(&self) -> Result<DataType> {
        let children = self.children.iter().map(|child| child.to_arrow().map(Arc::new));
        children
            .collect::<Result<Vec<_>>>()
            .and_then(|children| logical_type::parse(&self.logical_type, children))
            .map_err(|error| error.within(format_args!("column {:?}", self.name)))
    }

    /// How the children are stored.
    pub fn shape(&self) -> FieldShape {
        if self.children.is_empty() || self.is_packed() || self.is_blob() {
            FieldShape::Leaf
        } else if self.logical_type == "struct" {
            FieldShape::Struct
        } else if self.logical_type.starts_with("fixed_size_list:") {
            FieldShape::StructVector
        } else {
            FieldShape::List
        }
    }

    /// Whether this is a struct whose members are stored together in one column.
    pub fn is_packed(&self) -> bool {
        self.logical_type == "struct" && (self.flag("packed") || self.flag("lance-encoding:packed"))
    }

    /// Whether this is a blob column, whose values lie outside the pages.
    pub fn is_blob(&self) -> bool {
        self.metadata.contains_key("lance-encoding:blob")
            || self.logical_type == "blob"
            || self.text(EXTENSION_NAME).unwrap_or(&self.rest.extension_name) == "lance.blob.v2"
    }

    /// Whether this holds JSON, which is read and written as text and stored as JSONB.
    pub fn is_json(&self) -> bool {
        self.logical_type == "json"
    }

    /// This field as its pages hold it, with binary in the place of JSON at any depth.
    #[must_use]
    pub fn with_json_as_binary(&self) -> Self {
        let mut field =
            self.with_children(self.children.iter().map(Self::with_json_as_binary).collect());
        if self.is_json() {
            field.logical_type = "large_binary".into();
            field.metadata.insert(EXTENSION_NAME.into(), LANCE_JSON.into());
        }
        field
    }

    /// A metadata value, if it is there and is UTF-8.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).and_then(|value| str::from_utf8(value).ok())
    }

    /// This field and all below it, each parent ahead of its children.
    pub fn walk(&self) -> impl Iterator<Item = &Field> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            pending.pop().inspect(|field| pending.extend(field.children.iter().rev()))
        })
    }

    /// This field with other children, as in a projection of some of a struct's members.
    #[must_use]
    pub fn with_children(&self, children: Vec<Field>) -> Self {
        Self {
            name: self.name.clone(),
            id: self.id,
            logical_type: self.logical_type.clone(),
            nullable: self.nullable,
            metadata: self.metadata.clone(),
            children,
            rest: self.rest.clone(),
        }
    }

    /// Its place in the primary key, counted from 1, or 0 if it is there without a place.
    pub(super) fn primary_key_position(&self) -> Option<u32> {
        let stated = self.text(PRIMARY_KEY_POSITION).and_then(|text| text.parse().ok());
        let position = stated.unwrap_or(self.rest.unenforced_primary_key_position);
        (self.rest.unenforced_primary_key || self.flag(PRIMARY_KEY) || position > 0)
            .then_some(position)
    }

    fn flag(&self, key: &str) -> bool {
        self.text(key).is_some_and(|value| {
            ["true", "1", "on", "yes", "y"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
        })
    }

    fn from_arrow(arrow: &arrow_schema::Field, depth: usize) -> Result<Self> {
        if depth >= MAX_DEPTH {
            return Err(Error::invalid(format_args!("it is nested over {MAX_DEPTH} deep")));
        }
        let (logical_type, children) = logical_type::spell(arrow.data_type())?;
        let mut field = Self {
            name: arrow.name().clone(),
            id: FieldId(-1),
            logical_type,
            nullable: arrow.is_nullable(),
            metadata: to_bytes(arrow.metadata().iter()),
            children: all_from_arrow(children, depth + 1)?,
            rest: Box::default(),
        };
        if arrow.extension_type_name() == Some(ARROW_JSON) && arrow.data_type() == &DataType::Utf8 {
            field.logical_type = "json".into();
            field.metadata.insert(EXTENSION_NAME.into(), LANCE_JSON.into());
            field.metadata.entry(EXTENSION_METADATA.into()).or_default();
        }
        let position = |key| field.text(key).and_then(|text| text.parse().ok()).unwrap_or(0);
        *field.rest = pb::file::Field {
            encoding: logical_type::legacy_encoding(arrow.data_type()),
            extension_name: field.text(EXTENSION_NAME).unwrap_or_default().into(),
            unenforced_primary_key: field.flag(PRIMARY_KEY) || position(PRIMARY_KEY_POSITION) > 0,
            unenforced_primary_key_position: position(PRIMARY_KEY_POSITION),
            unenforced_clustering_key_position: position(CLUSTERING_KEY_POSITION),
            ..Default::default()
        };
        Ok(field)
    }

    pub(super) fn from_message(mut message: pb::file::Field) -> Self {
        use std::mem::take;
        message.parent_id = 0;
        Self {
            name: take(&mut message.name),
            id: FieldId(take(&mut message.id)),
            logical_type: take(&mut message.logical_type),
            nullable: take(&mut message.nullable),
            metadata: take(&mut message.metadata),
            children: Vec::new(),
            rest: Box::new(message),
        }
    }

    pub(super) fn flatten(&self, parent_id: i32, messages: &mut Vec<pb::file::Field>) {
        messages.push(pb::file::Field {
            name: self.name.clone(),
            id: self.id.0,
            parent_id,
            logical_type: self.logical_type.clone(),
            nullable: self.nullable,
            metadata: self.metadata.clone(),
            ..(*self.rest).clone()
        });
        self.children.iter().for_each(|child| child.flatten(self.id.0, messages));
    }

    pub(super) fn number(&mut self, next: &mut i32) {
        self.id = FieldId(*next);
        *next = next.saturating_add(1);
        self.children.iter_mut().for_each(|child| child.number(next));
    }

    pub(super) fn collect_owners(&self, version: FileVersion, owners: &mut Vec<FieldId>) {
        let leaf = self.shape() == FieldShape::Leaf;
        if leaf || version == FileVersion::V2_0 {
            owners.push(self.id);
        }
        if !leaf {
            self.children.iter().for_each(|child| child.collect_owners(version, owners));
        }
    }
}

impl DeepSizeOf for Field {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        self.name.capacity()
            + self.logical_type.capacity()
            + self.metadata.deep_size_of_children(context)
            + self.children.deep_size_of_children(context)
            + size_of::<pb::file::Field>()
    }
}

pub(super) fn all_from_arrow(arrow: &[FieldRef], depth: usize) -> Result<Vec<Field>> {
    let convert = |field: &FieldRef| {
        Field::from_arrow(field, depth)
            .map_err(|error| error.within(format_args!("column {:?}", field.name())))
    };
    refuse_repeated_names(arrow)?;
    arrow.iter().map(convert).collect()
}
