//! Converts values for a column, or refuses those that would not stay what they are.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, OffsetSizeTrait, StructArray,
    new_null_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, Fields, TimeUnit};
use pennon_format::{Error, Result};

use crate::eval::{cast, plain};
use crate::invalid;

/// `values` as the type `to`, for storing in a column of that type.
///
/// Unlike a cast, this refuses to drop a fraction, digits or a time of day. Text is parsed, and
/// struct members are matched by name. The one change allowed is that a number with a fraction
/// becomes the nearest value of a floating-point type.
pub fn assign(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    match (from, to) {
        _ if from == to => Ok(values.clone()),
        (Null, _) => Ok(new_null_array(to, values.len())),
        (Dictionary(..) | RunEndEncoded(..), _) => assign(&plain(values.clone())?, to),
        (_, Dictionary(_, plain)) => cast(&assign(values, plain)?, to, false),
        (Struct(given), Struct(members)) if given.len() == members.len() => {
            by_member(values.as_struct(), members)
        }
        (List(item) | FixedSizeList(item, _), List(_) | LargeList(_) | FixedSizeList(..)) => {
            assign(&cast(values, &LargeList(item.clone()), false)?, to)
        }
        (LargeList(_), LargeList(item)) => by_item(values.as_list::<i64>(), item),
        (LargeList(given), List(item)) => {
            by_item(cast(values, &List(given.clone()), false)?.as_list::<i32>(), item)
        }
        (LargeList(given), FixedSizeList(item, size)) => {
            // The items of null lists are padded with nulls.
            let padded = Arc::new(given.as_ref().clone().with_nullable(true));
            let lists = cast(values, &FixedSizeList(padded, *size), false)?;
            let items = assign(lists.as_fixed_size_list().values(), item.data_type())?;
            let (item, nulls, len) = (item.clone(), lists.nulls().cloned(), lists.len());
            let lists = FixedSizeListArray::try_new_with_length(item, *size, items, nulls, len);
            Ok(Arc::new(lists.map_err(invalid)?))
        }
        (Map(..), Map(..)) if from.equals_datatype(to) => cast(values, to, false),
        _ if from.is_nested() || to.is_nested() || !arrow_cast::can_cast_types(from, to) => {
            Err(Error::invalid(format_args!("a value of type {from} cannot become {to}")))
        }
        _ => {
            let converted = cast(values, to, false)?;
            let Some(row) = first_changed(values, &converted)? else { return Ok(converted) };
            let value = array_value_to_string(values, row).map_err(invalid)?;
            Err(Error::invalid(format_args!(
                "{to} cannot hold {value:?} exactly; round or cast it if that is meant"
            )))
        }
    }
}

fn by_member(given: &StructArray, members: &Fields) -> Result<ArrayRef> {
    let member = |member: &FieldRef| {
        let missing = || Error::invalid(format_args!("member {:?} is missing", member.name()));
        assign(given.column_by_name(member.name()).ok_or_else(missing)?, member.data_type())
    };
    let (arrays, nulls) = (members.iter().map(member).collect::<Result<_>>()?, given.nulls());
    let built =
        StructArray::try_new_with_length(members.clone(), arrays, nulls.cloned(), given.len());
    Ok(Arc::new(built.map_err(invalid)?))
}

fn by_item<O: OffsetSizeTrait>(lists: &GenericListArray<O>, item: &FieldRef) -> Result<ArrayRef> {
    let offsets = lists.offsets();
    let (first, last) = (offsets[0].as_usize(), offsets[lists.len()].as_usize());
    let items = assign(&lists.values().slice(first, last - first), item.data_type())?;
    let offsets = OffsetBuffer::<O>::from_lengths(offsets.lengths());
    let lists = GenericListArray::try_new(item.clone(), offsets, items, lists.nulls().cloned());
    Ok(Arc::new(lists.map_err(invalid)?))
}

/// The first row in which `after` does not say what `before` does.
fn first_changed(before: &ArrayRef, after: &ArrayRef) -> Result<Option<usize>> {
    let (from, to) = (before.data_type(), after.data_type());
    let floats = |after: &ArrayRef, differ: fn(f64, f64) -> bool| {
        let (before, after) = (cast(before, &Float64, false)?, cast(after, &Float64, true)?);
        let pairs = before.as_primitive::<Float64Type>().iter();
        Ok(pairs.zip(after.as_primitive::<Float64Type>()).position(|pair| match pair {
            (Some(before), Some(after)) => differ(before, after),
            (before, _) => before.is_some(),
        }))
    };
    let (before, after) = match to {
        _ if to.is_string() => return Ok(None),
        _ if to.is_floating() && !from.is_integer() => {
            return floats(after, |before, after| before.is_finite() && !after.is_finite());
        }
        _ if from.is_floating() => return floats(&cast(after, from, true)?, |a, b| a != b),
        // Text is compared in the finest type of its kind, wherever it fits that.
        _ if from.is_string() => {
            let finest = match to {
                Decimal32(..) | Decimal64(..) | Decimal128(..) => Decimal256(76, 38),
                Decimal256(digits, scale) => {
                    Decimal256(76, scale.saturating_add(76 - *digits as i8))
                }
                Date32 | Date64 => Timestamp(TimeUnit::Microsecond, None),
                Timestamp(_, zone) => Timestamp(TimeUnit::Nanosecond, zone.clone()),
                Time32(_) | Time64(_) => Time64(TimeUnit::Nanosecond),
                _ => return Ok(None),
            };
            let (before, after) = (cast(before, &finest, true)?, cast(after, &finest, true)?);
            let differ = arrow_ord::cmp::neq(&before, &after).map_err(invalid)?;
            return Ok(differ.iter().position(|differs| differs == Some(true)));
        }
        // Casting back would not undo the step from a wall clock to an instant.
        Timestamp(_, Some(zone)) if matches!(from, Timestamp(_, None) | Date32 | Date64) => {
            let unit = if let Timestamp(unit, _) = from { *unit } else { TimeUnit::Millisecond };
            let own = Timestamp(unit, Some(zone.clone()));
            (cast(before, &own, false)?, cast(after, &own, true)?)
        }
        _ => (before.clone(), cast(after, from, true)?),
    };
    let differ = arrow_ord::cmp::distinct(&before, &after).map_err(invalid)?;
    Ok(differ.values().set_indices().next())
}
