//! Looks for nulls in a column that is to take none.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, GenericListArray, OffsetSizeTrait};
use arrow_schema::DataType;
use futures::TryStreamExt;

use super::find;
use crate::{Dataset, Error, Result};

/// Whether any row has a null at `path`. One under a null parent is no value at all.
pub(super) async fn has_nulls(dataset: &Dataset, path: &str) -> Result<bool> {
    let (above, field) = find(dataset, path)?;
    let names: Vec<&str> = above.iter().chain([&field]).skip(1).map(|each| &*each.name).collect();
    let mut batches = dataset.scan().nested_columns([path]).stream().await?;
    while let Some(batch) = batches.try_next().await? {
        let values = names.iter().try_fold(batch.column(0).clone(), |at, name| child(&at, name))?;
        if values.logical_null_count() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The items, or the member `name`, of the rows that are not null.
fn child(parent: &ArrayRef, name: &str) -> Result<ArrayRef> {
    let parent = match parent.nulls() {
        Some(nulls) => {
            let valid = BooleanArray::new(nulls.inner().clone(), None);
            arrow_select::filter::filter(parent, &valid).map_err(Error::too_large)?
        }
        None => parent.clone(),
    };
    let found = match parent.data_type() {
        DataType::Struct(_) => parent.as_struct().column_by_name(name).cloned(),
        DataType::List(_) => Some(items(parent.as_list::<i32>())),
        DataType::LargeList(_) => Some(items(parent.as_list::<i64>())),
        DataType::FixedSizeList(..) => Some(parent.as_fixed_size_list().values().clone()),
        DataType::Map(..) => Some(items(&parent.as_map().clone().into())),
        _ => None,
    };
    found.ok_or_else(|| Error::invalid(format_args!("{name:?} cannot be read by itself")))
}

fn items<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> ArrayRef {
    let (first, last) = (lists.offsets()[0].as_usize(), lists.offsets()[lists.len()].as_usize());
    lists.values().slice(first, last - first)
}
