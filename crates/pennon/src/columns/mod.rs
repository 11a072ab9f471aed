//! Adds, alters and drops columns. Rows keep their places: new values go into one more file for
//! each fragment, and everything else changes only the schema.

mod add;
mod alter;
mod drop;
mod feed;
mod files;
mod join;
mod lookup;
mod nulls;
mod pad;
mod tree;

use std::sync::Arc;
use std::time::SystemTime;

use arrow_schema::SchemaRef;
use pennon_format::Schema;
use pennon_table::{ManifestBuildConfig, Operation, Transaction, build_manifest};

pub use self::add::{AddColumns, NewColumns};
pub use self::alter::{AlterColumns, Alteration};
pub use self::drop::DropColumns;
pub(crate) use self::tree::find;
use crate::{Dataset, Result};

/// The outcome of adding, altering or dropping columns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnsChanged {
    /// The new version, or after a dry run the one that was examined.
    pub dataset: Dataset,
    /// The columns that the table has now, or would have.
    pub schema: SchemaRef,
    /// The data files that were written, or would be.
    pub files_written: u64,
}

impl ColumnsChanged {
    /// Made before the commit, since nothing may fail after it.
    fn planned(base: &Dataset, schema: &Schema, files: usize) -> Result<Self> {
        Ok(Self {
            dataset: base.clone(),
            schema: Arc::new(schema.to_arrow()?),
            files_written: files as u64,
        })
    }

    /// Checks `operation` as its commit would, and commits nothing.
    fn rehearsed(self, operation: Operation) -> Result<Self> {
        let transaction = Transaction::new(self.dataset.version(), operation);
        let config = ManifestBuildConfig::new(SystemTime::now());
        build_manifest(Some(self.dataset.manifest()), &transaction, &config)
            .map_err(|error| error.within(self.dataset.store()))?;
        Ok(self)
    }

    fn committed(self, dataset: Dataset) -> Self {
        Self { schema: dataset.schema().unwrap_or(self.schema), dataset, ..self }
    }
}
