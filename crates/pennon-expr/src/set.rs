//! The constants of an `IN` list.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, new_empty_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, ScalarBuffer};
use arrow_schema::DataType;
use foldhash::HashSet;
use pennon_format::Result;

use crate::eval::{Value, cast, compare};
use crate::{Comparison, Literal, NanOrder, invalid};

/// Up to this many values, a vectorized pass for each takes the place of a hash lookup per row.
const FEW: usize = 4;

/// Constants of one type, none of them null. NaN is a value, and `-0.0` is `0.0`.
#[derive(Debug)]
pub struct ValueSet {
    values: ArrayRef,
    /// The same values in [`canonical`] form, ascending.
    sorted: ArrayRef,
    lookup: Lookup,
}

#[derive(Debug)]
enum Lookup {
    Compare,
    Words(HashSet<u64>),
    Bytes(HashSet<Box<[u8]>>),
}

impl ValueSet {
    pub(crate) fn new(values: &[Literal], data_type: &DataType) -> Result<Self> {
        let values = if values.is_empty() {
            new_empty_array(data_type)
        } else {
            let arrays: Vec<_> = values.iter().map(|value| value.0.as_ref()).collect();
            arrow_select::concat::concat(&arrays).map_err(invalid)?
        };
        let lookup = if values.len() <= FEW || *data_type == DataType::Boolean {
            Lookup::Compare
        } else if data_type.primitive_width().is_some_and(|width| width <= 8) {
            let mut words = HashSet::default();
            test_words(&values, |word| words.insert(word))?;
            Lookup::Words(words)
        } else {
            let mut strings = HashSet::default();
            test_bytes(&values, |bytes| strings.insert(bytes.into()));
            Lookup::Bytes(strings)
        };
        let sorted = sorted(&canonical(&values)?)?;
        Ok(Self { values, sorted, lookup })
    }

    /// The constants, in the order written and perhaps with repeats.
    pub fn values(&self) -> &ArrayRef {
        &self.values
    }

    pub(crate) fn sorted(&self) -> &ArrayRef {
        &self.sorted
    }

    /// Which elements are in the set. The bits of nulls mean nothing.
    pub(crate) fn contains(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        match &self.lookup {
            Lookup::Words(words) => test_words(array, |word| words.contains(&word)),
            Lookup::Bytes(strings) => Ok(test_bytes(array, |bytes| strings.contains(bytes))),
            Lookup::Compare => {
                let column = Value::column(array.clone());
                (0..self.values.len()).try_fold(BooleanBuffer::new_unset(array.len()), |any, at| {
                    let value = Value::scalar(self.values.slice(at, 1));
                    Ok(&any
                        | compare(Comparison::Eq, NanOrder::Greatest, &column, &value)?.values())
                })
            }
        }
    }
}

/// Arrow's own `sort` would add over 1 MB to a program.
fn sorted(values: &ArrayRef) -> Result<ArrayRef> {
    let compare = arrow_ord::ord::make_comparator(values, values, Default::default());
    let (compare, mut order) = (compare.map_err(invalid)?, Vec::from_iter(0..values.len() as u64));
    order.sort_unstable_by(|&a, &b| compare(a as usize, b as usize));
    arrow_select::take::take(values, &arrow_array::UInt64Array::from(order), None).map_err(invalid)
}

/// Floats as doubles with one zero and one NaN, so that Arrow orders them as SQL does.
pub(crate) fn canonical(array: &ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_floating() {
        return Ok(array.clone());
    }
    let doubles = cast(array, &DataType::Float64, false)?;
    let one_form = |x: f64| if x.is_nan() { f64::NAN.abs() } else { x + 0.0 };
    Ok(Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(one_form)))
}

/// Tests a word for each element, the same for equal elements.
fn test_words(array: &ArrayRef, test: impl FnMut(u64) -> bool) -> Result<BooleanBuffer> {
    fn each<T: ArrowNativeType + Into<u64>>(
        array: &ArrayRef,
        mut test: impl FnMut(u64) -> bool,
    ) -> BooleanBuffer {
        let data = array.to_data();
        let words = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
        BooleanBuffer::collect_bool(words.len(), |row| test(words[row].into()))
    }
    let array = &canonical(array)?;
    Ok(match array.data_type().primitive_width() {
        Some(1) => each::<u8>(array, test),
        Some(2) => each::<u16>(array, test),
        Some(4) => each::<u32>(array, test),
        _ => each::<u64>(array, test),
    })
}

/// Tests the bytes of each element: text, binary or a wide decimal.
fn test_bytes(array: &ArrayRef, mut test: impl FnMut(&[u8]) -> bool) -> BooleanBuffer {
    macro_rules! each {
        ($array:expr) => {{
            let array = $array;
            BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row).as_ref()))
        }};
    }
    match array.data_type() {
        DataType::Utf8 => each!(array.as_string::<i32>()),
        DataType::LargeUtf8 => each!(array.as_string::<i64>()),
        DataType::Utf8View => each!(array.as_string_view()),
        DataType::Binary => each!(array.as_binary::<i32>()),
        DataType::LargeBinary => each!(array.as_binary::<i64>()),
        DataType::BinaryView => each!(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => each!(array.as_fixed_size_binary()),
        wide => {
            let width = wide.primitive_width().expect("sets are of types that compare");
            let data = array.to_data();
            let bytes = &data.buffers()[0][data.offset() * width..];
            BooleanBuffer::collect_bool(data.len(), |row| test(&bytes[row * width..][..width]))
        }
    }
}
