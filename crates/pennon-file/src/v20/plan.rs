//! Binds the levels of a field to their columns.

use arrow_schema::{DataType, Fields};
use pennon_format::{Error, Field, FieldId, FieldShape, Result};

#[derive(Debug)]
pub(crate) enum Plan {
    Leaf {
        column: u32,
        data_type: DataType,
    },
    /// Its own column holds nothing and is not read.
    Struct {
        fields: Fields,
        members: Vec<Plan>,
    },
    List {
        column: u32,
        data_type: DataType,
        item: Box<Plan>,
    },
}

impl Plan {
    pub(crate) fn new(field: &Field, column_of: &dyn Fn(FieldId) -> Result<u32>) -> Result<Self> {
        let child = |child| Self::new(child, column_of);
        Ok(match (field.shape(), field.data_type()?, &field.children[..]) {
            (FieldShape::Leaf, data_type, _) => {
                Self::Leaf { column: column_of(field.id)?, data_type }
            }
            (_, DataType::Struct(fields), members) => {
                Self::Struct { fields, members: members.iter().map(child).collect::<Result<_>>()? }
            }
            (_, data_type @ (DataType::List(_) | DataType::LargeList(_)), [item]) => {
                Self::List { column: column_of(field.id)?, data_type, item: Box::new(child(item)?) }
            }
            (_, data_type, _) => {
                return Err(Error::unsupported(format_args!(
                    "column {:?}: file version 2.0 cannot hold type {data_type}",
                    field.name
                )));
            }
        })
    }
}
