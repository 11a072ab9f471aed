//! Turns Arrow data into types that the format holds.
//!
//! A type that the format lacks becomes the nearest one that keeps the values. Call [`schema`]
//! once, and [`batch`] or [`batches`] for the data.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, RecordBatch, StringViewArray};
//! use arrow_schema::DataType;
//! use pennon_file::storable;
//! use pennon_format::FileVersion;
//!
//! let words: ArrayRef = Arc::new(StringViewArray::from(vec!["flag", "pennon"]));
//! let batch = RecordBatch::try_from_iter([("word", words)])?;
//! let stored = Arc::new(storable::schema(&batch.schema(), FileVersion::default())?);
//! assert_eq!(storable::batch(&batch, &stored)?.column(0).data_type(), &DataType::Utf8);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arrays;
mod types;

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use pennon_format::{Error, FileVersion, Result};

pub(crate) use self::arrays::convert;

/// The schema in which rows of `arrow` are stored, and read back, in files of `version`.
///
/// Intervals, unions, maps before 2.2, repeated names, and top-level names that other Lance
/// readers cannot address are refused with an error that names the column.
pub fn schema(arrow: &Schema, version: FileVersion) -> Result<Schema> {
    let mut fields = Vec::with_capacity(arrow.fields().len());
    for (position, field) in arrow.fields().iter().enumerate() {
        check_name(field.name(), position)?;
        fields.push(types::nearest_field(field, version, 0)?);
    }
    let nearest = Schema::new_with_metadata(fields, arrow.metadata().clone());
    pennon_format::Schema::from_arrow(&nearest)?.to_arrow()
}

fn check_name(name: &str, position: usize) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid(format_args!("column {} has no name", position + 1)));
    }
    match name.chars().find(|letter| matches!(letter, '.' | '`')) {
        Some(letter) => Err(Error::invalid(format_args!(
            "column {name:?}: Lance does not allow {letter:?} in a top-level name; rename it"
        ))),
        None => Ok(()),
    }
}

/// `batch` in the types of `stored`, which [`schema`] made. Columns are matched by position, and
/// those that need no change are shared.
///
/// Fails with [`Error::Overflow`] if views, runs or dictionaries spell out more than one array can
/// hold; [`batches`] does not.
pub fn batch(batch: &RecordBatch, stored: &SchemaRef) -> Result<RecordBatch> {
    if Arc::ptr_eq(batch.schema_ref(), stored) {
        return Ok(batch.clone());
    }
    let (found, expected) = (batch.num_columns(), stored.fields().len());
    if found != expected {
        return Err(Error::invalid(format_args!("a batch has {found} columns, not {expected}")));
    }
    let columns = batch.columns().iter().zip(stored.fields());
    let columns = columns.map(|(column, field)| convert(column, field)).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(stored.clone(), columns, &options).map_err(arrays::refusal)
}

/// Like [`batch`], but in as many pieces as it takes for each column to fit an array.
pub fn batches(
    whole: &RecordBatch,
    stored: &SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let (mut pending, stored) = (vec![whole.clone()], stored.clone());
    std::iter::from_fn(move || {
        loop {
            let piece = pending.pop()?;
            let (rows, half) = (piece.num_rows(), piece.num_rows() / 2);
            match batch(&piece, &stored) {
                Err(Error::Overflow { .. }) if half > 0 => {
                    pending.extend([piece.slice(half, rows - half), piece.slice(0, half)]);
                }
                outcome => return Some(outcome),
            }
        }
    })
}
