//! Binds a field to the columns that hold it.

use pennon_encoding::FieldDecoder;
use pennon_format::{Error, Field, FieldId, FileVersion, Result};

use crate::v20;

/// How to read one top-level field. It fits every file with the same version and column numbers.
#[derive(Debug)]
pub struct FieldPlan {
    pub(crate) version: FileVersion,
    pub(crate) columns: Columns,
    /// The field as it is read, if it holds JSON, which the pages give as JSONB.
    pub(crate) json: Option<arrow_schema::Field>,
}

#[derive(Debug)]
pub(crate) enum Columns {
    /// Version 2.0.
    Arrays(v20::Plan),
    Leaves(Leaves),
}

#[derive(Debug)]
pub(crate) struct Leaves {
    pub(crate) decoder: FieldDecoder,
    /// The column of each of the decoder's leaves.
    pub(crate) columns: Vec<u32>,
}

impl FieldPlan {
    /// Binds `field`, which may lack some of its members ([`Field::with_children`]), in files of
    /// `version`. `column_of` gives the column of each field that owns one.
    pub fn new(
        field: &Field,
        version: FileVersion,
        column_of: &dyn Fn(FieldId) -> Option<u32>,
    ) -> Result<Self> {
        refuse_blobs(field)?;
        let binary = field.walk().any(Field::is_json).then(|| field.with_json_as_binary());
        let json = binary.as_ref().map(|_| field.to_arrow()).transpose()?;
        let field = binary.as_ref().unwrap_or(field);
        let missing =
            |id| Error::corrupt(format_args!("column {:?}: the file lacks field {id}", field.name));
        let column_of = |id| column_of(id).ok_or_else(|| missing(id));
        let columns = if version == FileVersion::V2_0 {
            Columns::Arrays(v20::Plan::new(field, &column_of)?)
        } else {
            let decoder = FieldDecoder::new(field)?;
            let columns = decoder.leaves().iter().map(|leaf| column_of(leaf.id()));
            Columns::Leaves(Leaves { columns: columns.collect::<Result<_>>()?, decoder })
        };
        Ok(Self { version, columns, json })
    }
}

pub(crate) fn refuse_blobs(field: &Field) -> Result<()> {
    if field.walk().any(Field::is_blob) {
        return Err(Error::unsupported(format_args!(
            "column {:?} is a blob column, which pennon does not support",
            field.name
        )));
    }
    Ok(())
}
