//! Deletes and updates the rows that a filter picks.

mod assignments;
mod delete;
mod update;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;

pub(crate) use self::assignments::assign;
pub(crate) use self::delete::matching_rows;
pub use self::delete::{Delete, DeleteResult};
pub use self::update::{Update, UpdateResult};

/// The values of a column of row addresses or ids.
fn numbers(batch: &RecordBatch, column: usize) -> &[u64] {
    batch.column(column).as_primitive::<UInt64Type>().values()
}
