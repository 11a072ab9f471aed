//! Refuses nulls in fields that are not nullable, at any depth.
//!
//! Arrays from other languages arrive unchecked, and no reader could build them again. A null is
//! allowed where no row shows it: under a null parent, or outside every list.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, OffsetSizeTrait};
use arrow_schema::DataType;
use pennon_format::{Error, Field, FieldShape, Result};

/// `array` is of the field's type.
pub(super) fn check(field: &Field, array: &dyn Array) -> Result<()> {
    if !has_suspects(field, array) {
        return Ok(());
    }
    check_rows(field, array, std::slice::from_ref(&(0..array.len())))
}

/// Whether some field that is not nullable has nulls, shown or not.
fn has_suspects(field: &Field, array: &dyn Array) -> bool {
    (!field.nullable && array.logical_null_count() > 0)
        || children(field, array).any(|(field, child)| has_suspects(field, child))
}

fn check_rows(field: &Field, array: &dyn Array, shown: &[Range<usize>]) -> Result<()> {
    let (nulls, mut inner) = (array.logical_nulls(), Vec::new());
    for rows in shown {
        let Some(nulls) = &nulls else {
            inner.push(child_rows(array, rows.clone()));
            continue;
        };
        let nulls = nulls.slice(rows.start, rows.len());
        if !field.nullable && nulls.null_count() > 0 {
            return Err(Error::invalid(format_args!(
                "column {:?} is not nullable, but the data has nulls",
                field.name
            )));
        }
        let valid = nulls.valid_slices().map(|(start, end)| rows.start + start..rows.start + end);
        inner.extend(valid.map(|rows| child_rows(array, rows)));
    }
    children(field, array)
        .filter(|(field, child)| has_suspects(field, *child))
        .try_for_each(|(field, child)| check_rows(field, child, &inner))
        .map_err(|error| error.within(format_args!("column {:?}", field.name)))
}

fn children<'a>(
    field: &'a Field,
    array: &'a dyn Array,
) -> impl Iterator<Item = (&'a Field, &'a dyn Array)> {
    // A packed struct refuses all null members by itself.
    let fields = if field.shape() == FieldShape::Leaf { &[] } else { &field.children[..] };
    fields.iter().enumerate().filter_map(move |(position, field)| {
        let child: &dyn Array = match array.data_type() {
            DataType::Struct(_) => array.as_struct().column(position),
            DataType::List(_) => array.as_list::<i32>().values(),
            DataType::LargeList(_) => array.as_list::<i64>().values(),
            DataType::FixedSizeList(..) => array.as_fixed_size_list().values(),
            DataType::Map(..) => array.as_map().entries(),
            _ => return None,
        };
        Some((field, child))
    })
}

fn child_rows(array: &dyn Array, rows: Range<usize>) -> Range<usize> {
    fn items<O: OffsetSizeTrait>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    match array.data_type() {
        DataType::List(_) => items(array.as_list::<i32>().offsets(), rows),
        DataType::LargeList(_) => items(array.as_list::<i64>().offsets(), rows),
        DataType::Map(..) => items(array.as_map().offsets(), rows),
        DataType::FixedSizeList(_, size) => rows.start * *size as usize..rows.end * *size as usize,
        _ => rows,
    }
}
