//! What scans and takes share: from column names to fields, from fields to the columns of a
//! fragment's files, and from those to Arrow arrays.

mod assemble;
mod binding;
mod columns;
mod concat;
mod expression;
mod files;
mod fragment;
mod lineage;
mod overlay;
mod projection;
mod rows;

pub(crate) use self::assemble::assemble;
pub(crate) use self::binding::part_with;
pub(crate) use self::columns::{
    CREATED_AT, Column, Columns, Leaves, ROW_ADDRESS, ROW_ID, SYSTEM_COLUMNS, UPDATED_AT, resolve,
};
pub(crate) use self::concat::concat;
pub use self::expression::Expression;
pub(crate) use self::expression::scope;
pub(crate) use self::files::FragmentFiles;
pub(crate) use self::fragment::OpenFragment;
pub(crate) use self::lineage::lineage_field;
pub(crate) use self::projection::{
    Choice, Projection, Projections, Wanted, parse_path, quote, quote_path,
};
pub(crate) use self::rows::Rows;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, SchemaRef};

/// A batch that knows its length even without columns.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}
