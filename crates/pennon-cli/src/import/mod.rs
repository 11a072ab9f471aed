//! `import`: reads files into one commit.
//!
//! The columns and their types are settled before any row is written. Text files are read whole
//! for that and then read again, so a value on the last line counts as much as one on the first,
//! and memory holds one batch at a time.

mod columnar;
mod convert;
mod delimited;
mod guess;
mod json;
mod parquet_footer;
mod plan;
mod quoting;
mod shape;
mod source;
mod value;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, new_null_array};
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};
use pennon::{Dataset, WriteMode};

use self::plan::Plan;
use crate::args::{self, Mode};
use crate::error::{Error, Result, Within, fail};
use crate::format::FileFormat;
use crate::terminal::{counted, say};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;
/// A longer row means that the file is not what it is taken for.
const MAX_ROW_BYTES: usize = 128 << 20;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) async fn run(args: args::Import) -> Result {
    let name = &args.table;
    let existing = match crate::storage::open(name).await {
        Ok(table) => Some(table),
        Err(pennon::Error::NotFound { .. }) => None,
        Err(error) => return Err(error.into()),
    };
    if let Some(table) = &existing {
        if args.mode == Mode::Create {
            fail!("the table {name} exists; say --mode append or --mode overwrite");
        }
        if args.stable_row_ids && !table.has_stable_row_ids() {
            fail!("the table {name} exists without stable row ids; only a new table can get them");
        }
    }
    let appended = existing.as_ref().filter(|_| args.mode == Mode::Append);
    let stored = appended.map(Dataset::schema).transpose()?;
    let Input { rows: data, columns, count } =
        Input::new(&args.files, args.format, &args.text, stored.as_deref())?;
    let mut write = match (&existing, args.mode) {
        (Some(table), Mode::Append) => table.append(data),
        (Some(table), _) => table.overwrite(data),
        (None, _) => Dataset::write(crate::storage::at(name)?, data)
            .mode(WriteMode::Create)
            .stable_row_ids(args.stable_row_ids),
    };
    if let Some(version) = args.file_version {
        write = write.file_version(version);
    }
    let table = write.await.map_err(failure)?;

    let done = match (&existing, args.mode) {
        (None, _) => "created",
        (_, Mode::Append) => "appended to",
        _ => "overwrote",
    };
    say(format_args!(
        "{done} {name}: {} of {}, version {}",
        counted(count.load(Ordering::Relaxed), "row"),
        counted(columns as u64, "column"),
        table.version()
    ));
    Ok(())
}

/// The rows of some files, yet to be read.
pub(crate) struct Input {
    pub rows: pennon::Source,
    columns: usize,
    /// The rows that have been read.
    count: Arc<AtomicU64>,
}

impl Input {
    /// Columns that `table` has take its types.
    pub fn new(
        files: &[PathBuf],
        format: Option<FileFormat>,
        text: &args::TextOptions,
        table: Option<&Schema>,
    ) -> Result<Self> {
        let plan = Plan::new(files, format, text, table)?;
        let (schema, count) = (plan.schema.clone(), Arc::new(AtomicU64::new(0)));
        let (columns, counter) = (schema.fields().len(), count.clone());
        let batches = plan.batches().map(move |batch| {
            let batch = batch.map_err(|error| ArrowError::ExternalError(error.message().into()))?;
            counter.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            Ok(batch)
        });
        Ok(Self {
            rows: pennon::Source::reader(RecordBatchIterator::new(batches, schema)),
            columns,
            count,
        })
    }
}

/// The failure of a write that read an [`Input`], in our own words if a file was at fault.
pub(crate) fn failure(error: pennon::Error) -> Error {
    match error {
        pennon::Error::Input { source } => Error::Failed(match source.downcast_ref() {
            Some(ArrowError::ExternalError(ours)) => ours.to_string(),
            _ => source.to_string(),
        }),
        other => other.into(),
    }
}

/// A batch of `schema` from the columns that a file has, and nulls for the others.
fn assemble(
    schema: &SchemaRef,
    rows: usize,
    mut column: impl FnMut(&Field) -> Result<Option<ArrayRef>>,
) -> Result<RecordBatch> {
    let mut arrays = Vec::with_capacity(schema.fields().len());
    for field in schema.fields() {
        let array = column(field).within(format_args!("column {:?}", field.name()))?;
        arrays.push(array.unwrap_or_else(|| new_null_array(field.data_type(), rows)));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}
