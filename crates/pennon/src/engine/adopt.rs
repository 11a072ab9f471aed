//! Takes in a data file that something else has written.

use std::sync::Arc;

use pennon_format::{Field, Schema};
use pennon_table::layout::DATA_DIR;
use pennon_table::{DataFile, FileColumns};

use crate::session::OpenFile;
use crate::{Dataset, Error, Result};

impl Dataset {
    /// The entry for a file that is in the table's `data` folder already, and the number of its
    /// rows. Its columns must be columns of the table, by name and type.
    pub async fn describe_file(&self, name: &str) -> Result<(DataFile, u64)> {
        let file = OpenFile::uncached(self.store(), &format!("{DATA_DIR}/{name}"), None).await?;
        let ours = |theirs: &Field| match self.column(&theirs.name) {
            Some(ours) if alike(ours, theirs) => Ok(ours.clone()),
            Some(_) => Err(Error::invalid(format_args!(
                "{name}: the column {:?} has another type in the table",
                theirs.name
            ))),
            None => Err(Error::invalid(format_args!(
                "{name}: the table has no column {:?}",
                theirs.name
            ))),
        };
        let fields = file.reader.schema()?.fields.iter().map(ours).collect::<Result<_>>()?;
        let (schema, version) = (Schema { fields, ..Schema::default() }, file.reader.version());
        let columns = FileColumns::in_order(version, &schema.column_owners(version));
        Ok((DataFile::new(name, Arc::new(columns), file.file.size()), file.reader.num_rows()))
    }
}

/// Whether a column written as `theirs` can be read as `ours`.
fn alike(ours: &Field, theirs: &Field) -> bool {
    let named = ours.logical_type == "struct";
    ours.logical_type == theirs.logical_type
        && ours.is_packed() == theirs.is_packed()
        && ours.children.len() == theirs.children.len()
        && (ours.children.iter().zip(&theirs.children))
            .all(|(ours, theirs)| (!named || ours.name == theirs.name) && alike(ours, theirs))
}
