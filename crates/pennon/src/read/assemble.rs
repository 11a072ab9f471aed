//! Puts a column together from the parts that several files hold, and takes members out of one.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait,
    StructArray, new_null_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};

type Result<T> = std::result::Result<T, ArrowError>;

/// An array of `field` with `len` rows. Each part has that field's shape with other members, which
/// are matched by name. The first part that has a member gives it, and what none has is null.
pub(crate) fn assemble(field: &Field, parts: &[ArrayRef], len: usize) -> Result<ArrayRef> {
    if parts.iter().any(|part| part.len() != len) {
        return Err(disagreement());
    }
    if let Some(whole) = parts.first().filter(|part| part.data_type() == field.data_type()) {
        return Ok(whole.clone());
    }
    match field.data_type() {
        DataType::Struct(members) if !parts.is_empty() || !field.is_nullable() => {
            assemble_struct(members, parts, len)
        }
        data_type if parts.is_empty() => Ok(new_null_array(data_type, len)),
        DataType::List(item) => assemble_list::<i32>(item, parts),
        DataType::LargeList(item) => assemble_list::<i64>(item, parts),
        DataType::FixedSizeList(item, size) => {
            let items: Vec<_> =
                parts.iter().map(|part| part.as_fixed_size_list().values().clone()).collect();
            let items = assemble(item, &items, items[0].len())?;
            let nulls = parts[0].nulls().cloned();
            Ok(Arc::new(FixedSizeListArray::try_new_with_length(
                item.clone(),
                *size,
                items,
                nulls,
                len,
            )?))
        }
        DataType::Map(entry, sorted) => {
            let (first, nulls) = (parts[0].as_map(), parts[0].nulls().cloned());
            if parts.iter().any(|part| part.as_map().offsets()[..] != first.offsets()[..]) {
                return Err(disagreement());
            }
            let entries: Vec<ArrayRef> =
                parts.iter().map(|part| Arc::new(part.as_map().entries().clone()) as _).collect();
            let entries = assemble(entry, &entries, first.entries().len())?.as_struct().clone();
            let offsets = first.offsets().clone();
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?))
        }
        _ => Err(disagreement()),
    }
}

fn assemble_struct(members: &Fields, parts: &[ArrayRef], len: usize) -> Result<ArrayRef> {
    // A struct is there if any file says so.
    let valid = parts.iter().map(|part| part.nulls().map(|nulls| nulls.inner().clone()));
    let nulls = valid.reduce(|a, b| Some(&a? | &b?)).flatten().map(NullBuffer::new);
    let member = |member: &FieldRef| {
        let held = parts.iter().filter_map(|part| {
            let array = part.as_struct().column_by_name(member.name())?;
            let own_nulls = part.nulls().filter(|&own| Some(own) != nulls.as_ref());
            Some(hide(array, own_nulls))
        });
        assemble(member, &held.collect::<Result<Vec<_>>>()?, len)
    };
    let arrays = members.iter().map(member).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(members.clone(), arrays, nulls, len)?))
}

fn assemble_list<O: OffsetSizeTrait>(item: &FieldRef, parts: &[ArrayRef]) -> Result<ArrayRef> {
    let first = parts[0].as_list::<O>();
    if parts.iter().any(|part| part.as_list::<O>().offsets()[..] != first.offsets()[..]) {
        return Err(disagreement());
    }
    let items: Vec<_> = parts.iter().map(|part| part.as_list::<O>().values().clone()).collect();
    let items = assemble(item, &items, first.values().len())?;
    let (offsets, nulls) = (first.offsets().clone(), first.nulls().cloned());
    Ok(Arc::new(GenericListArray::try_new(item.clone(), offsets, items, nulls)?))
}

fn disagreement() -> ArrowError {
    ArrowError::InvalidArgumentError("its files disagree about its shape".into())
}

/// The member of nested structs at `path`, which is null wherever a struct above it is.
pub(super) fn member(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef> {
    path.iter().try_fold(array.clone(), |parent, &place| {
        hide(parent.as_struct().column(place), parent.nulls())
    })
}

/// `array`, null also where `nulls` says so.
fn hide(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<ArrayRef> {
    let adds = |nulls: &&NullBuffer| {
        nulls.null_count() > 0
            && *array.data_type() != DataType::Null
            && !array.nulls().is_some_and(|own| own.contains(nulls))
    };
    match nulls.filter(adds) {
        Some(nulls) => {
            arrow_select::nullif::nullif(array, &BooleanArray::new(!nulls.inner(), None))
        }
        None => Ok(array.clone()),
    }
}
