//! The columns to cluster by, and their values as bytes that compare in the same order.

use arrow_array::RecordBatch;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::SortOptions;
use pennon_format::FieldId;

use crate::columns::find;
use crate::{Dataset, Error, Result};

/// Keys that agree in this many bytes count as one, which bounds the size of a sample and a plan.
const LONGEST: usize = 1024;

pub(super) struct Key {
    pub(super) paths: Vec<String>,
    pub(super) fields: Vec<FieldId>,
    converter: RowConverter,
}

/// The keys of some rows.
pub(super) struct Keys(Rows);

impl Key {
    pub(super) fn new(table: &Dataset, paths: &[String]) -> Result<Self> {
        if paths.is_empty() {
            return Err(Error::invalid("name at least one column to recluster by"));
        }
        let (mut fields, mut sorting) = (Vec::new(), Vec::new());
        for path in paths {
            let field = find(table, path)?.1.id;
            if fields.contains(&field) {
                return Err(Error::invalid(format_args!("the key names column {path:?} twice")));
            }
            let data_type = table.scan().columns([path]).schema()?.field(0).data_type().clone();
            if data_type.is_nested() {
                return Err(Error::invalid(format_args!(
                    "cannot recluster by column {path:?}: a key has one plain value a row, not a \
                     {data_type}"
                )));
            }
            fields.push(field);
            sorting.push(SortField::new_with_options(data_type, SortOptions::new(false, false)));
        }
        let converter = RowConverter::new(sorting).map_err(Error::unsupported)?;
        Ok(Self { paths: paths.into(), fields, converter })
    }

    /// `batch` has the columns of [`paths`](Self::paths).
    pub(super) fn of(&self, batch: &RecordBatch) -> Result<Keys> {
        self.converter.convert_columns(batch.columns()).map(Keys).map_err(Error::too_large)
    }
}

impl Keys {
    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|row| &row.data()[..row.data().len().min(LONGEST)])
    }
}
