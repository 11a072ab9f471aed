//! Writes rows out, in each format that the program has.

mod cell;
mod columnar;
mod packer;
mod stdout;
mod table;
mod text;

use arrow_array::RecordBatch;
use futures::{Stream, TryStreamExt};

use self::cell::Cells;
pub(crate) use self::cell::json_char;
pub(crate) use self::columnar::Columnar;
pub(crate) use self::packer::Packer;
pub(crate) use self::stdout::Stdout;
pub(crate) use self::table::Table;
pub(crate) use self::text::{Delimited, Json};
use crate::error::{Result, Within};
use crate::interrupt;
use crate::progress::Counter;

/// Where batches go.
pub(crate) trait Sink {
    fn write(&mut self, batch: &RecordBatch) -> Result;
    /// Writes what is held back, and flushes.
    fn finish(&mut self) -> Result;
    /// The most rows for one `write`. Progress and Ctrl-C are seen between two.
    fn step(&self) -> usize {
        1024
    }
}

/// Writes all of `rows`, and returns how many they were.
pub(crate) async fn drain(
    mut sink: Box<dyn Sink + '_>,
    mut rows: impl Stream<Item = pennon::Result<RecordBatch>> + Unpin,
    done: &Counter,
) -> Result<u64> {
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        for start in (0..batch.num_rows()).step_by(sink.step()) {
            interrupt::check()?;
            let length = sink.step().min(batch.num_rows() - start);
            sink.write(&batch.slice(start, length))?;
            done.add(length as u64);
        }
        count += batch.num_rows() as u64;
    }
    sink.finish().map(|()| count)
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
