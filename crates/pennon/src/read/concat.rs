//! Joins arrays, also where Arrow's kernel would give up or panic.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, FieldRef};

use crate::{Error, Result};

/// The rows of all `arrays`, of which there must be at least one.
pub(crate) fn concat(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    if let [only] = arrays {
        return Ok(only.clone());
    }
    let items: usize = arrays.iter().map(|array| most_items(array)).sum();
    let joined = match i32::try_from(items) {
        Ok(_) => plain_concat(arrays),
        Err(_) => Err(ArrowError::OffsetOverflowError(items)),
    };
    match joined {
        Err(ArrowError::DictionaryKeyOverflowError) => concat_with_new_dictionaries(arrays),
        joined => joined,
    }
    .map_err(Error::too_large)
}

fn plain_concat(arrays: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

/// Arrow merges dictionaries only roughly, so it can run out of keys although the values fit.
fn concat_with_new_dictionaries(arrays: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    let (packed, strict) =
        (arrays[0].data_type(), CastOptions { safe: false, ..Default::default() });
    let plain = unpacked(packed);
    let arrays = arrays.iter().map(|array| cast_with_options(array, &plain, &strict));
    cast_with_options(&plain_concat(&arrays.collect::<Result<Vec<_>, _>>()?)?, packed, &strict)
}

fn unpacked(data_type: &DataType) -> DataType {
    let field = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(unpacked(field.data_type())))
    };
    match data_type {
        DataType::Dictionary(_, values) => values.as_ref().clone(),
        DataType::List(item) => DataType::List(field(item)),
        DataType::LargeList(item) => DataType::LargeList(field(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field(item), *size),
        DataType::Map(entry, sorted) => DataType::Map(field(entry), *sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(field).collect()),
        other => other.clone(),
    }
}

/// The most items that any list with 32-bit offsets in `array` has.
fn most_items(array: &dyn Array) -> usize {
    let with = |items: &dyn Array| items.len().max(most_items(items));
    match array.data_type() {
        DataType::List(_) => with(array.as_list::<i32>().values()),
        DataType::Map(..) => with(array.as_map().entries()),
        DataType::LargeList(_) => most_items(array.as_list::<i64>().values()),
        DataType::FixedSizeList(..) => most_items(array.as_fixed_size_list().values()),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|member| most_items(member)).max().unwrap_or(0)
        }
        _ => 0,
    }
}
