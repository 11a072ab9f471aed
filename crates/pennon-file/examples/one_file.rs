//! Writes a Lance file and reads a few rows of it, with its own I/O and no async runtime.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use pennon_file::format::{Schema, run_in_memory};
use pennon_file::{FileReader, FileWriter, WriteOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let squares: ArrayRef = Arc::new(Int64Array::from_iter_values((0..10_000).map(|n| n * n)));
    let batch = RecordBatch::try_from_iter([("square", squares)])?;
    let schema = Schema::from_arrow(&batch.schema())?;
    let mut writer = FileWriter::new(Vec::new(), &schema, &WriteOptions::default())?;
    writer.write(&batch)?;
    let (bytes, summary) = writer.finish()?;

    // Each call gives a task that names the byte ranges it needs. Here they are all at hand.
    let reader = run_in_memory(FileReader::open(summary.size), &bytes)?;
    let plan = reader.plan(&reader.schema()?.fields[0])?;
    let rows = run_in_memory(reader.read(&plan, &[7..9, 100..101]), &bytes)?;
    assert_eq!(rows.as_ref(), &Int64Array::from(vec![49, 64, 10_000]));
    println!("read {} rows from a file of {} bytes", rows.len(), summary.size);
    Ok(())
}
