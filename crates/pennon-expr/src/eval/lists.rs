//! Functions of lists.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, GenericListArray, LargeListArray, NullArray, OffsetSizeTrait,
    UInt64Array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use pennon_format::{Error, Result};

use super::{Value, cast, compare, plain, take, true_rows, valid_rows};
use crate::{Comparison, NanOrder, ValueSet, invalid};

/// The items of all the lists, and which of them each list has.
pub(crate) fn list_parts(lists: &ArrayRef) -> Result<(ArrayRef, Vec<Range<usize>>)> {
    fn parts<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> (ArrayRef, Vec<Range<usize>>) {
        let offsets = lists.value_offsets();
        let at = |row: usize| (offsets[row] - offsets[0]).as_usize();
        let items = lists.values().slice(offsets[0].as_usize(), at(lists.len()));
        (items, (0..lists.len()).map(|row| at(row)..at(row + 1)).collect())
    }
    match lists.data_type() {
        DataType::List(_) => Ok(parts(lists.as_list::<i32>())),
        DataType::LargeList(_) => Ok(parts(lists.as_list::<i64>())),
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            let ranges = (0..lists.len()).map(|row| row * size..(row + 1) * size);
            Ok((lists.as_fixed_size_list().values().clone(), ranges.collect()))
        }
        other => Err(Error::invalid(format_args!("{other} is not a list"))),
    }
}

fn any_within(found: &BooleanBuffer, ranges: &[Range<usize>]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(ranges.len(), |row| ranges[row].clone().any(|at| found.value(at)))
}

pub(super) fn has_any(lists: &ArrayRef, set: &ValueSet) -> Result<BooleanBuffer> {
    let (items, ranges) = list_parts(lists)?;
    let items = plain(items)?;
    Ok(any_within(&(&set.contains(&items)? & &valid_rows(&items)), &ranges))
}

pub(super) fn has(lists: &ArrayRef, wanted: &ArrayRef) -> Result<ArrayRef> {
    let (items, ranges) = list_parts(lists)?;
    let rows = ranges.iter().zip(0..).flat_map(|(range, row)| range.clone().map(move |_| row));
    let repeated = Value::column(take(wanted, &UInt64Array::from_iter_values(rows))?);
    let items = Value::column(cast(&plain(items)?, wanted.data_type(), false)?);
    let found = true_rows(&compare(Comparison::Eq, NanOrder::Greatest, &items, &repeated)?);
    let nulls = NullBuffer::union(lists.nulls(), wanted.nulls());
    Ok(Arc::new(BooleanArray::new(any_within(&found, &ranges), nulls)))
}

pub(super) fn length(lists: &ArrayRef) -> Result<ArrayRef> {
    let lengths = list_parts(lists)?.1.into_iter().map(|range| range.len() as i64).collect();
    Ok(Arc::new(arrow_array::Int64Array::new(lengths, lists.nulls().cloned())))
}

/// Counts from 1, or from the end if negative; null if there is no such item.
pub(super) fn element(lists: &ArrayRef, positions: &ArrayRef) -> Result<ArrayRef> {
    let (items, ranges) = list_parts(lists)?;
    let positions = positions.as_primitive::<Int64Type>().iter().enumerate();
    let picks = positions.map(|(row, position)| {
        let position = position.filter(|_| lists.is_valid(row))?;
        let skipped = usize::try_from(position.unsigned_abs().checked_sub(1)?).ok()?;
        let mut range = ranges[row].clone();
        let pick = if position > 0 { range.nth(skipped) } else { range.nth_back(skipped) };
        pick.map(|at| at as u64)
    });
    plain(take(&items, &picks.collect::<UInt64Array>())?)
}

pub(super) fn make(args: &[Value], rows: usize) -> Result<ArrayRef> {
    let items: ArrayRef = if args.is_empty() {
        Arc::new(NullArray::new(0))
    } else {
        let arrays: Vec<_> = args.iter().map(|arg| arg.array.as_ref()).collect();
        let picks =
            (0..rows).flat_map(|row| args.iter().map(move |arg| arg.index(row)).enumerate());
        arrow_select::interleave::interleave(&arrays, &picks.collect::<Vec<_>>())
            .map_err(invalid)?
    };
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(args.len(), rows));
    let lists = LargeListArray::try_new(field.clone(), offsets, items, None).map_err(invalid)?;
    cast(&(Arc::new(lists) as ArrayRef), &DataType::List(field), false)
}
