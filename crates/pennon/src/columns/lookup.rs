//! Adds columns whose values are looked up by a key.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use futures::TryStreamExt;

use super::{ColumnsChanged, NewColumns};
use crate::{Dataset, Error, Result, Source};

impl Dataset {
    /// Adds the columns of `rows`, all but `right_on`, as a left join would. Each row of the table
    /// gets the values of the row whose `right_on` equals its `left_on`, or nulls if none does.
    ///
    /// `rows` is held in memory, and no key may be in it twice. A null key matches a null key.
    pub async fn join_columns(
        &self,
        rows: impl Into<Source>,
        left_on: &str,
        right_on: &str,
    ) -> Result<ColumnsChanged> {
        let key = self.scan().columns([left_on]).schema()?.field(0).data_type().clone();
        let lookup = Lookup::read(rows.into(), right_on, key).await?;
        let columns = NewColumns::function(lookup.schema.clone(), move |keys| lookup.find(&keys));
        self.add_columns(columns).read_columns([left_on]).await
    }
}

struct Lookup {
    schema: SchemaRef,
    converter: RowConverter,
    /// For each column, a lone null and then its array in each batch.
    columns: Vec<Vec<ArrayRef>>,
    /// Each key's array in `columns`, and its row there.
    places: HashMap<Box<[u8]>, (usize, usize), foldhash::fast::RandomState>,
}

impl Lookup {
    async fn read(rows: Source, name: &str, key: DataType) -> Result<Self> {
        let Some((at, given)) = rows.schema().column_with_name(name) else {
            return Err(Error::invalid(format_args!("the data has no column {name:?}")));
        };
        if !comparable(given.data_type(), &key) {
            let given = given.data_type();
            return Err(Error::invalid(format_args!(
                "the key {name:?} is {given} in the data, but the table's is {key}"
            )));
        }
        let others: Vec<_> = (0..rows.schema().fields().len()).filter(|n| *n != at).collect();
        let schema = Arc::new(rows.schema().project(&others).map_err(Error::invalid)?);
        let nulls = schema.fields().iter().map(|field| vec![new_null_array(field.data_type(), 1)]);
        let mut columns: Vec<_> = nulls.collect();
        let converter =
            RowConverter::new(vec![SortField::new(key.clone())]).map_err(Error::invalid)?;

        let (mut places, mut number, mut before) = (HashMap::default(), 0, 0);
        let mut batches = std::pin::pin!(rows.into_batches());
        while let Some(batch) = batches.try_next().await? {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            let keys = cast_with_options(batch.column(at), &key, &strict);
            let keys = keys.and_then(|keys| converter.convert_columns(&[keys]));
            number += 1;
            for (row, key) in keys.map_err(Error::invalid)?.iter().enumerate() {
                if places.insert(Box::<[u8]>::from(key.as_ref()), (number, row)).is_some() {
                    let row = before + row;
                    return Err(Error::invalid(format_args!(
                        "row {row} of the data has the same {name:?} as an earlier row"
                    )));
                }
            }
            before += batch.num_rows();
            for (arrays, column) in columns.iter_mut().zip(&others) {
                arrays.push(batch.column(*column).clone());
            }
        }
        Ok(Self { schema, converter, columns, places })
    }

    fn find(&self, keys: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let keys = self.converter.convert_columns(keys.columns())?;
        let place = |key: &[u8]| self.places.get(key).copied().unwrap_or((0, 0));
        let places: Vec<_> = keys.iter().map(|key| place(key.as_ref())).collect();
        let column = |arrays: &Vec<ArrayRef>| {
            let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
            arrow_select::interleave::interleave(&arrays, &places)
        };
        let columns = self.columns.iter().map(column).collect::<Result<_, _>>()?;
        RecordBatch::try_new(self.schema.clone(), columns)
    }
}

/// Whether a cast from one to the other keeps every value that it takes.
fn comparable(given: &DataType, key: &DataType) -> bool {
    use DataType::*;
    match (given, key) {
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => {
            comparable(values, other)
        }
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        _ => given == key || given.is_integer() && key.is_integer(),
    }
}
