//! Parquet and Arrow IPC.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::Sink;
use crate::cast;
use crate::error::{Result, Within};

/// A Parquet row group is closed when it holds this much memory.
const ROW_GROUP_BYTES: usize = 128 << 20;

pub(crate) struct Columnar<W: Write + Send> {
    /// The table's schema, with the types that the format lacks replaced.
    schema: SchemaRef,
    writer: Writer<W>,
}

enum Writer<W: Write + Send> {
    Parquet(ArrowWriter<W>),
    File(FileWriter<W>),
    Stream(StreamWriter<W>),
}

impl<W: Write + Send> Columnar<W> {
    pub fn parquet(out: W, schema: &Schema) -> Result<Self> {
        // Parquet would store these as bare integers, which other readers take for numbers.
        let schema = changed(schema, |leaf| match leaf {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
            DataType::Date64 => DataType::Date32,
            other => other.clone(),
        });
        let zstd = Compression::ZSTD(Default::default());
        let properties = WriterProperties::builder().set_compression(zstd).build();
        let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties))?;
        Ok(Self { schema, writer: Writer::Parquet(writer) })
    }

    pub fn arrow_file(out: W, schema: &Schema) -> Result<Self> {
        // A file has one dictionary for a column, where a table has one for each page.
        let schema = changed(schema, DataType::clone);
        Ok(Self { writer: Writer::File(FileWriter::try_new(out, &schema)?), schema })
    }

    pub fn arrow_stream(out: W, schema: &Schema) -> Result<Self> {
        let writer = Writer::Stream(StreamWriter::try_new(out, schema)?);
        Ok(Self { schema: Arc::new(schema.clone()), writer })
    }
}

fn changed(schema: &Schema, change: fn(&DataType) -> DataType) -> SchemaRef {
    let fields: Vec<_> = schema.fields().iter().map(|f| cast::map_leaves(f, change)).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

impl<W: Write + Send> Sink for Columnar<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result {
        let mut arrays = Vec::with_capacity(batch.num_columns());
        let fields = batch.schema_ref().fields().iter().zip(self.schema.fields());
        for ((from, to), array) in fields.zip(batch.columns()) {
            let plain = cast::map_leaves(from, DataType::clone);
            let convert =
                || cast::lossless(&cast::strict(array, plain.data_type())?, to.data_type());
            let same = from.data_type() == to.data_type();
            let array = if same { Ok(array.clone()) } else { convert() };
            let array = array.hint("an Arrow stream, .arrows, holds every type as it is");
            arrays.push(array.within(format_args!("column {:?}", to.name()))?);
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &rows)?;
        match &mut self.writer {
            Writer::Parquet(writer) => {
                writer.write(&batch)?;
                if writer.memory_size() > ROW_GROUP_BYTES {
                    writer.flush()?;
                }
            }
            Writer::File(writer) => writer.write(&batch)?,
            Writer::Stream(writer) => writer.write(&batch)?,
        }
        Ok(())
    }

    /// Readers of Arrow get the batches as they are written, and want them large.
    fn step(&self) -> usize {
        usize::MAX
    }

    fn finish(&mut self) -> Result {
        match &mut self.writer {
            Writer::Parquet(writer) => {
                writer.finish()?;
                writer.inner_mut().flush()?;
            }
            Writer::File(writer) => writer.finish()?,
            Writer::Stream(writer) => writer.finish()?,
        }
        Ok(())
    }
}
