//! Counts the values that one file has under dictionaries with 8-bit keys.
//!
//! pylance reads a file in batches that span its pages, and fails if a batch has more values than
//! the keys can tell apart. Wider keys outnumber the rows of its batches.

use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use foldhash::HashSet;

use crate::{Error, Result};

/// The values so far of each such dictionary, in the order of the schema.
#[derive(Default)]
pub(super) struct Dictionaries(Vec<HashSet<Box<[u8]>>>);

impl Dictionaries {
    /// Adds those of `batch`, and tells whether there are keys for them all. Afterwards the count
    /// is of no use if there are not. A first batch always fits.
    pub(super) fn admit(&mut self, batch: &RecordBatch) -> Result<bool> {
        let mut found = Vec::new();
        batch.columns().iter().for_each(|column| find(column, &mut found));
        self.0.resize_with(found.len(), Default::default);
        for (known, (values, keys)) in self.0.iter_mut().zip(found) {
            let rows = RowConverter::new(vec![SortField::new(values.data_type().clone())])
                .and_then(|each| each.convert_columns(&[values.slice(0, values.len().min(keys))]))
                .map_err(Error::invalid)?;
            for row in rows.iter() {
                if !known.contains(row.data()) {
                    known.insert(row.data().into());
                }
            }
            if known.len() > keys {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The values of each such dictionary in `array`, and the number of its keys.
fn find(array: &ArrayRef, found: &mut Vec<(ArrayRef, usize)>) {
    let children = || array.to_data().child_data().iter().cloned().map(make_array).collect();
    let (children, keys): (Vec<_>, _) = match array.data_type() {
        DataType::Dictionary(key, _) if **key == DataType::Int8 => (children(), Some(128)),
        DataType::Dictionary(key, _) if **key == DataType::UInt8 => (children(), Some(256)),
        DataType::FixedSizeList(item, _) if item.data_type().is_primitive() => return,
        kind if kind.is_nested() => (children(), None),
        _ => return,
    };
    for child in children {
        match keys {
            Some(keys) => found.push((child, keys)),
            None => find(&child, found),
        }
    }
}
