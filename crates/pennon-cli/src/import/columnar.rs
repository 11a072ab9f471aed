//! Reads Parquet and Arrow IPC, whose columns come with their types.

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::SchemaRef;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

use super::plan::Plan;
use super::source::Source;
use super::{int96, parquet_footer};
use crate::cast;
use crate::error::{Result, catching};
use crate::format::FileFormat;
use crate::progress::Counter;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;
/// The readers of these formats panic on some kinds of damage.
const DAMAGED: &str = "the file is damaged";

fn open(source: &Source, counter: Option<Counter>) -> Result<Box<dyn RecordBatchReader + Send>> {
    let file = source.open(counter.clone())?;
    catching(DAMAGED, || {
        Ok(match source.format {
            FileFormat::Arrow => Box::new(FileReader::try_new_buffered(file, None)?) as _,
            FileFormat::ArrowStream => Box::new(StreamReader::try_new_buffered(file, None)?) as _,
            _ => {
                let file = file.input;
                let footer = parquet_footer::read(&file)?.into();
                let metadata = ArrowReaderMetadata::try_new(footer, Default::default())?;
                let metadata = int96::widen(&file, metadata)?;
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
                let groups = builder.metadata().row_groups().iter();
                let row_bytes =
                    groups.map(|group| group.total_byte_size() / group.num_rows().max(1));
                let row_bytes = row_bytes.max().unwrap_or(1).max(1) as usize;
                let rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS);
                // The reader's own schema lacks the metadata.
                let schema = builder.schema().clone();
                let all_rows = builder.metadata().file_metadata().num_rows().max(1);
                let stored_row = source.size as f64 / all_rows as f64;
                let batches = builder.with_batch_size(rows).build()?.inspect(move |batch| {
                    if let (Some(counter), Ok(batch)) = (&counter, batch) {
                        counter.add((batch.num_rows() as f64 * stored_row) as u64);
                    }
                });
                Box::new(RecordBatchIterator::new(batches, schema)) as _
            }
        })
    })
}

pub(super) fn schema(source: &Source) -> Result<SchemaRef> {
    Ok(open(source, None)?.schema())
}

/// Gives the next batch each time that it is called.
pub(super) fn reader(
    source: &Source,
    counter: Option<Counter>,
) -> Result<impl FnMut() -> Result<Option<RecordBatch>> + Send + use<>> {
    let mut reader = open(source, counter)?;
    Ok(move || catching(DAMAGED, || Ok(reader.next().transpose()?)))
}

pub(super) fn convert(batch: &RecordBatch, plan: &Plan) -> Result<RecordBatch> {
    catching(DAMAGED, || {
        plan.assemble(batch.num_rows(), |name, field| {
            let array = batch.column_by_name(name);
            array.map(|array| cast::lossless(array, field.data_type())).transpose()
        })
    })
}
