//! Writes rows out, in each format that the program has.

mod cell;
mod columnar;
mod table;
mod text;

use arrow_array::RecordBatch;

use self::cell::Cells;
pub(crate) use self::cell::json_char;
pub(crate) use self::columnar::Columnar;
pub(crate) use self::table::Table;
pub(crate) use self::text::{Delimited, Json};
use crate::error::{Result, Within};

/// Where batches go.
pub(crate) trait Sink {
    fn write(&mut self, batch: &RecordBatch) -> Result;
    /// Writes what is held back, and flushes.
    fn finish(&mut self) -> Result;
}

/// The name and the cells of each column.
fn columns(batch: &RecordBatch) -> Result<Vec<(&str, Cells<'_>)>> {
    (batch.schema_ref().fields().iter().zip(batch.columns()))
        .map(|(field, array)| {
            let cells = Cells::new(field, array).within(format_args!("column {:?}", field.name()));
            Ok((&**field.name(), cells?))
        })
        .collect()
}
