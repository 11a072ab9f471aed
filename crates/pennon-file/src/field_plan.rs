//! Binds a field to the columns that hold it.

use pennon_encoding::FieldDecoder;
use pennon_format::{Error, Field, FieldId, FileVersion, Result};

/// How to read one top-level field. It fits every file with the same version and column numbers.
#[derive(Debug)]
pub struct FieldPlan {
    pub(crate) version: FileVersion,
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
        let decoder = FieldDecoder::new(field)?;
        let missing =
            |id| Error::corrupt(format_args!("column {:?}: the file lacks field {id}", field.name));
        let columns = decoder
            .leaves()
            .iter()
            .map(|leaf| column_of(leaf.id()).ok_or_else(|| missing(leaf.id())));
        Ok(Self { version, columns: columns.collect::<Result<_>>()?, decoder })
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
