//! Changes of type that keep every value, or fail.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, FieldRef};

use crate::error::{Result, fail};

/// Arrow's cast, with an error and not a null for a value that does not fit.
pub(crate) fn strict(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?)
}

/// `array` as `to`, if converting back gives the same values.
pub(crate) fn lossless(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    if from == to {
        return Ok(array.clone());
    }
    let converted = strict(array, to)?;
    if *from != DataType::Null && *strict(&converted, from)? != **array {
        fail!("a value would change on the way from {from} to {to}");
    }
    Ok(converted)
}

/// Whether the two types say the same kind of thing, so that converting guesses nothing.
pub(crate) fn alike(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _) => true,
        (Timestamp(_, a), Timestamp(_, b)) => a.is_some() == b.is_some(),
        (Date32 | Date64, Date32 | Date64) | (Duration(_), Duration(_)) => true,
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (Dictionary(_, values), _) => alike(values, to),
        (_, Dictionary(_, values)) => alike(from, values),
        (
            List(a) | LargeList(a) | FixedSizeList(a, _),
            List(b) | LargeList(b) | FixedSizeList(b, _),
        ) => alike(a.data_type(), b.data_type()),
        (Struct(a), Struct(b)) => {
            let same = |(a, b): (&FieldRef, &FieldRef)| {
                a.name() == b.name() && alike(a.data_type(), b.data_type())
            };
            a.len() == b.len() && a.iter().zip(b).all(same)
        }
        _ => {
            from == to || from.is_numeric() && to.is_numeric() || from.is_string() && to.is_string()
        }
    }
}

/// `field` with `change` applied to each type in it that has no children. Dictionaries become
/// their values.
pub(crate) fn map_leaves(field: &FieldRef, change: fn(&DataType) -> DataType) -> FieldRef {
    fn map(data_type: &DataType, change: fn(&DataType) -> DataType) -> DataType {
        use DataType::*;
        let child = |field| map_leaves(field, change);
        match data_type {
            Dictionary(_, values) => map(values, change),
            List(item) => List(child(item)),
            LargeList(item) => LargeList(child(item)),
            FixedSizeList(item, size) => FixedSizeList(child(item), *size),
            Map(entries, sorted) => Map(child(entries), *sorted),
            Struct(members) => Struct(members.iter().map(child).collect()),
            leaf => change(leaf),
        }
    }
    Arc::new((**field).clone().with_data_type(map(field.data_type(), change)))
}
