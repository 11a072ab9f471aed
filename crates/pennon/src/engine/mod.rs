//! For engines that write on many workers and commit once.
//!
//! Workers make files with [`Write::stage`](crate::Write::stage) and the methods of
//! [`Fragment`](crate::Fragment), and send the resulting [`FragmentRecord`]s to one place as bytes.
//! There they go into an [`Operation`] for [`Dataset::commit`].
//!
//! Such files belong to the caller. A commit that fails leaves them, so that they can go into
//! another; those that no commit ever names are removed by a cleanup once they are old enough.
//!
//! ```
//! use arrow_array::record_batch;
//! use pennon::Dataset;
//! use pennon::engine::{FragmentRecord, Operation};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let table = Dataset::write(folder.path(), record_batch!(("n", Int64, [1]))?).await?;
//!
//! let staged = table.append(record_batch!(("n", Int64, [2, 3]))?).stage().await?;
//! let message = staged.fragments[0].to_bytes();
//!
//! let append = Operation::append(vec![FragmentRecord::from_bytes(message)?]);
//! let table = Dataset::commit(table.store(), append).read_version(table.version()).await?;
//! assert_eq!(table.count_rows(), 3);
//! # Ok(())
//! # }
//! ```

mod adopt;
mod commit;
mod fragment;

pub use pennon_format::{Field, FieldId, Schema};
pub use pennon_table::{
    Committed, ConfigUpdate, DataFile, DeletionFile, FileColumns, Fragment as FragmentRecord,
    IndexEntry, KeyFilter, LineageColumn, MapUpdate, Operation, Overlay, Placement, RewriteGroup,
    Sequence, Update, UpdateMode,
};
pub use roaring::RoaringBitmap;

pub use self::commit::Commit;
pub use self::fragment::RewrittenColumns;
use crate::{Dataset, FragmentId};

/// Rows that are in files but in no version. Made by [`Write::stage`](crate::Write::stage).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Staged {
    /// The rows, in order. The commit gives the fragments their ids.
    pub fragments: Vec<FragmentRecord>,
    /// The fields that the files hold, as [`Operation::overwrite`] takes them. Workers that stage
    /// the same Arrow schema get the same.
    pub schema: Schema,
    /// The version that the write was based on, if the table exists.
    pub read_version: Option<u64>,
}

impl Dataset {
    /// The columns with their field ids, by which operations and files refer to them.
    pub fn stored_schema(&self) -> &Schema {
        self.manifest().schema()
    }

    /// The transaction that made this version, if it was recorded and is still there.
    pub async fn transaction(&self) -> crate::Result<Option<Committed>> {
        self.0.version.transaction(self.store()).await
    }

    /// The id for the first field of a new column.
    pub fn next_field_id(&self) -> FieldId {
        FieldId(self.manifest().next_field_id())
    }

    /// The highest fragment id that was ever taken or [reserved](Operation::ReserveFragments).
    pub fn max_fragment_id(&self) -> Option<FragmentId> {
        self.manifest().max_fragment_id()
    }
}
