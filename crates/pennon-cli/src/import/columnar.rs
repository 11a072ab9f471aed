//! Reads Parquet and Arrow IPC, whose columns come with their types.

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{Field, SchemaRef};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

use super::source::Source;
use super::{BATCH_BYTES, BATCH_ROWS, Batches, assemble, parquet_footer};
use crate::cast;
use crate::error::{Result, catching};
use crate::format::FileFormat;

/// The readers of these formats panic on some kinds of damage.
const DAMAGED: &str = "the file is damaged";

fn open(source: &Source) -> Result<Box<dyn RecordBatchReader + Send>> {
    let file = source.open()?;
    catching(DAMAGED, || {
        Ok(match source.format {
            FileFormat::Arrow => Box::new(FileReader::try_new_buffered(file, None)?) as _,
            FileFormat::ArrowStream => Box::new(StreamReader::try_new_buffered(file, None)?) as _,
            _ => {
                let footer = parquet_footer::read(&file)?.into();
                let metadata = ArrowReaderMetadata::try_new(footer, Default::default())?;
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
                let groups = builder.metadata().row_groups().iter();
                let row_bytes =
                    groups.map(|group| group.total_byte_size() / group.num_rows().max(1));
                let row_bytes = row_bytes.max().unwrap_or(1).max(1) as usize;
                let rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS);
                // The reader's own schema lacks the metadata.
                let schema = builder.schema().clone();
                let batches = builder.with_batch_size(rows).build()?;
                Box::new(arrow_array::RecordBatchIterator::new(batches, schema)) as _
            }
        })
    })
}

pub(super) fn schema(source: &Source) -> Result<SchemaRef> {
    Ok(open(source)?.schema())
}

pub(super) fn read(source: &Source, schema: SchemaRef) -> Result<Batches> {
    let mut reader = open(source)?;
    let mut next = move || {
        let Some(batch) = reader.next().transpose()? else { return Ok(None) };
        let column = |field: &Field| {
            let array = batch.column_by_name(field.name());
            array.map(|array| cast::lossless(array, field.data_type())).transpose()
        };
        assemble(&schema, batch.num_rows(), column).map(Some)
    };
    Ok(Box::new(std::iter::from_fn(move || catching(DAMAGED, &mut next).transpose())))
}
