//! Carries values from one Arrow layout to another, led by the type that is wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, Decimal32Type, Decimal64Type};
use arrow_array::types::{Decimal128Type, Utf8Type};
use arrow_array::{
    Array, ArrayAccessor, ArrayRef, BinaryArray, FixedSizeListArray, GenericByteArray,
    GenericListArray, GenericListViewArray, MapArray, OffsetSizeTrait, StructArray, UInt64Array,
    builder::GenericByteBuilder, downcast_run_array, new_null_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType::{self, *};
use arrow_schema::{ArrowError, Field, FieldRef};
use pennon_format::{Error, Result};

use crate::json;

/// `array` in the type of `field`. Text becomes JSONB, and the reverse, where the field says so.
pub(crate) fn convert(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    to_field(array, field, None)
}

/// `shown` is false for the entries that lie under a null, and may hold anything.
fn to_field(array: &ArrayRef, field: &Field, shown: Option<&NullBuffer>) -> Result<ArrayRef> {
    match (array.data_type(), field.data_type(), field.extension_type_name()) {
        (Utf8, LargeBinary, Some("lance.json")) => json::encode(array.as_string(), shown),
        (LargeBinary, Utf8, Some("arrow.json")) => json::decode(array.as_binary()),
        (_, wanted, _) => to_type(array, wanted, shown),
    }
    .map_err(|error| error.within(format_args!("column {:?}", field.name())))
}

fn to_type(array: &ArrayRef, wanted: &DataType, shown: Option<&NullBuffer>) -> Result<ArrayRef> {
    if array.data_type() == wanted {
        return Ok(array.clone());
    }
    let nulls = array.nulls().cloned();
    let shown = NullBuffer::union(shown, array.nulls());
    let shown = shown.as_ref();
    Ok(match (array.data_type(), wanted) {
        (Utf8View, Utf8) => copy_bytes::<Utf8Type>(array.as_string_view())?,
        (LargeUtf8, Utf8) => copy_bytes::<Utf8Type>(array.as_string::<i64>())?,
        (BinaryView, Binary) => copy_bytes::<BinaryType>(array.as_binary_view())?,
        (FixedSizeBinary(0), Binary) => {
            let offsets = OffsetBuffer::new_zeroed(array.len());
            Arc::new(BinaryArray::new(offsets, Buffer::default(), nulls))
        }
        (Decimal32(_, from), Decimal128(_, to)) if from == to => {
            let wide = array.as_primitive::<Decimal32Type>().unary::<_, Decimal128Type>(i128::from);
            Arc::new(wide.with_data_type(wanted.clone()))
        }
        (Decimal64(_, from), Decimal128(_, to)) if from == to => {
            let wide = array.as_primitive::<Decimal64Type>().unary::<_, Decimal128Type>(i128::from);
            Arc::new(wide.with_data_type(wanted.clone()))
        }
        (Dictionary(from, _), Dictionary(to, value)) if from == to => {
            let dictionary = array.as_any_dictionary();
            dictionary.with_values(to_type(dictionary.values(), value, None)?)
        }
        (Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            if dictionary.values().is_empty() {
                return Ok(new_null_array(wanted, array.len()));
            }
            to_type(&take(dictionary.values(), dictionary.keys())?, wanted, None)?
        }
        (RunEndEncoded(..), _) => to_type(&expand_runs(array)?, wanted, None)?,
        (Struct(members), Struct(fields)) if members.len() == fields.len() => {
            let members = array.as_struct().columns().iter().zip(fields);
            let members = members.map(|(member, field)| to_field(member, field, shown));
            let members = members.collect::<Result<_>>()?;
            let built =
                StructArray::try_new_with_length(fields.clone(), members, nulls, array.len());
            Arc::new(built.map_err(refusal)?)
        }
        (List(_), List(item)) => list::<i32>(array.as_list(), item, shown)?,
        (LargeList(_), LargeList(item)) => list::<i64>(array.as_list(), item, shown)?,
        (ListView(_), List(item)) => list_view::<i32>(array.as_list_view(), item)?,
        (LargeListView(_), LargeList(item)) => list_view::<i64>(array.as_list_view(), item)?,
        (Map(..), Map(entries, sorted)) => {
            let map = array.as_map();
            let pairs: ArrayRef = Arc::new(map.entries().clone());
            let (offsets, pairs) = items(map.offsets(), &pairs, entries, shown)?;
            let pairs = pairs.as_struct().clone();
            let built = MapArray::try_new(entries.clone(), offsets, pairs, nulls, *sorted);
            Arc::new(built.map_err(refusal)?)
        }
        (FixedSizeList(_, from), FixedSizeList(item, size)) if from == size => {
            let shown = shown.map(|shown| shown.expand(*size as usize));
            let values = to_field(array.as_fixed_size_list().values(), item, shown.as_ref())?;
            Arc::new(
                FixedSizeListArray::try_new(item.clone(), *size, values, nulls).map_err(refusal)?,
            )
        }
        (FixedSizeList(_, size), List(item)) => {
            let size = *size as usize;
            let values = array.as_fixed_size_list().values();
            gather::<i32>(array, values, |row| row * size..(row + 1) * size, item)?
        }
        (found, _) => {
            return Err(Error::invalid(format_args!("its type is {found}, not {wanted}")));
        }
    })
}

fn copy_bytes<'a, T: ByteArrayType<Offset = i32>>(
    array: impl ArrayAccessor<Item = &'a T::Native>,
) -> Result<ArrayRef> {
    let values = || (0..array.len()).map(|row| array.is_valid(row).then(|| array.value(row)));
    let size = values().flatten().map(|value| AsRef::<[u8]>::as_ref(value).len()).sum();
    if size > i32::MAX as usize {
        return Err(Error::overflow("its values take over 2 GiB"));
    }
    let mut builder = GenericByteBuilder::<T>::with_capacity(array.len(), size);
    builder.extend(values());
    let copy: GenericByteArray<T> = builder.finish();
    Ok(Arc::new(copy))
}

fn expand_runs(array: &dyn Array) -> Result<ArrayRef> {
    let mut picks = Vec::with_capacity(array.len());
    let values = downcast_run_array!(
        array => {
            for (run, end) in array.run_ends().sliced_values().enumerate() {
                picks.resize(end.as_usize(), run as u64);
            }
            array.values_slice()
        },
        other => return Err(Error::invalid(format_args!("{other} has no valid run ends")))
    );
    take(&values, &UInt64Array::from(picks))
}

fn list<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    item: &FieldRef,
    shown: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let (offsets, values) = items(lists.offsets(), lists.values(), item, shown)?;
    let built = GenericListArray::try_new(item.clone(), offsets, values, lists.nulls().cloned());
    Ok(Arc::new(built.map_err(refusal)?))
}

/// Converts only the items that `offsets` span, so that a slice costs no more than its size.
fn items<O: OffsetSizeTrait>(
    offsets: &OffsetBuffer<O>,
    values: &ArrayRef,
    item: &Field,
    shown: Option<&NullBuffer>,
) -> Result<(OffsetBuffer<O>, ArrayRef)> {
    let first = offsets.first();
    let values = values.slice(first.as_usize(), (offsets.last() - first).as_usize());
    let shown = shown.map(|shown| {
        let mut items = BooleanBufferBuilder::new(values.len());
        offsets.lengths().zip(shown).for_each(|(length, shown)| items.append_n(length, shown));
        NullBuffer::new(items.finish())
    });
    Ok((offsets.clone().subtract(first), to_field(&values, item, shown.as_ref())?))
}

fn list_view<O: OffsetSizeTrait>(
    views: &GenericListViewArray<O>,
    item: &FieldRef,
) -> Result<ArrayRef> {
    let span = |row: usize| {
        let start = views.offsets()[row].as_usize();
        start..start + views.sizes()[row].as_usize()
    };
    gather::<O>(views, views.values(), span, item)
}

/// A list with the nulls of `lists`, whose valid rows hold the `values` in their `span`.
fn gather<O: OffsetSizeTrait>(
    lists: &dyn Array,
    values: &ArrayRef,
    span: impl Fn(usize) -> Range<usize>,
    item: &FieldRef,
) -> Result<ArrayRef> {
    let spans = || (0..lists.len()).map(|row| if lists.is_valid(row) { span(row) } else { 0..0 });
    let offsets = OffsetBuffer::<O>::try_from_lengths(spans().map(|span| span.len()))
        .map_err(|_| Error::overflow("its lists have over 2^31 items"))?;
    let picks = UInt64Array::from_iter_values(spans().flatten().map(|index| index as u64));
    let values = to_field(&take(values, &picks)?, item, None)?;
    let built = GenericListArray::try_new(item.clone(), offsets, values, lists.nulls().cloned());
    Ok(Arc::new(built.map_err(refusal)?))
}

fn take(values: &dyn Array, picks: &dyn Array) -> Result<ArrayRef> {
    arrow_select::take::take(values, picks, None).map_err(refusal)
}

pub(super) fn refusal(error: ArrowError) -> Error {
    match error {
        ArrowError::OffsetOverflowError(_) | ArrowError::RunEndIndexOverflowError => {
            Error::overflow("its values do not fit one array")
        }
        ArrowError::InvalidArgumentError(message) => Error::invalid(message),
        other => Error::invalid(other),
    }
}
