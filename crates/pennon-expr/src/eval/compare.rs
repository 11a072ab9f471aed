//! Compares two values of one type. Arrow orders floats by their bits, so they have a kernel here.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrowPrimitiveType, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::cmp;
use arrow_schema::DataType;
use pennon_format::Result;

use super::Value;
use crate::{Comparison, NanOrder, invalid};

/// `left` is not a scalar, and `right` is not a null scalar.
pub(crate) fn compare(
    comparison: Comparison,
    nan: NanOrder,
    left: &Value,
    right: &Value,
) -> Result<BooleanArray> {
    let kernel = match (left.array.data_type(), comparison) {
        (DataType::Float16, _) => return Ok(floats::<Float16Type>(comparison, nan, left, right)),
        (DataType::Float32, _) => return Ok(floats::<Float32Type>(comparison, nan, left, right)),
        (DataType::Float64, _) => return Ok(floats::<Float64Type>(comparison, nan, left, right)),
        (_, Comparison::Eq) => cmp::eq,
        (_, Comparison::NotEq) => cmp::neq,
        (_, Comparison::Lt) => cmp::lt,
        (_, Comparison::LtEq) => cmp::lt_eq,
        (_, Comparison::Gt) => cmp::gt,
        (_, Comparison::GtEq) => cmp::gt_eq,
    };
    kernel(left, right).map_err(invalid)
}

fn floats<T: ArrowPrimitiveType>(
    comparison: Comparison,
    nan: NanOrder,
    left: &Value,
    right: &Value,
) -> BooleanArray {
    let a: &[T::Native] = left.array.as_primitive::<T>().values();
    let b: &[T::Native] = right.array.as_primitive::<T>().values();
    let b = (b, right.is_scalar);
    let sql = nan == NanOrder::Greatest;
    let top = move |x: T::Native| sql & x.partial_cmp(&x).is_none();
    let equal = move |x: T::Native, y: T::Native| (x == y) | (top(x) & top(y));
    let less = move |x: T::Native, y: T::Native| (x < y) | (top(y) & !top(x));
    let at_most = move |x: T::Native, y: T::Native| (x <= y) | top(y);
    let values = match comparison {
        Comparison::Eq => pairwise(a, b, equal),
        Comparison::NotEq => pairwise(a, b, |x, y| !equal(x, y)),
        Comparison::Lt => pairwise(a, b, less),
        Comparison::LtEq => pairwise(a, b, at_most),
        Comparison::Gt => pairwise(a, b, |x, y| less(y, x)),
        Comparison::GtEq => pairwise(a, b, |x, y| at_most(y, x)),
    };
    let right_nulls = right.array.nulls().filter(|_| !right.is_scalar);
    BooleanArray::new(values, NullBuffer::union(left.array.nulls(), right_nulls))
}

/// Packs 64 answers at a time, in loops without bounds checks that the compiler vectorizes.
fn pairwise<T: Copy>(
    a: &[T],
    (b, is_scalar): (&[T], bool),
    test: impl Fn(T, T) -> bool,
) -> BooleanBuffer {
    fn pack(bits: impl Iterator<Item = bool>) -> u64 {
        bits.enumerate().fold(0, |word, (at, bit)| word | u64::from(bit) << at).to_le()
    }
    let words: Vec<u64> = if is_scalar {
        let y = b[0];
        a.chunks(64).map(|xs| pack(xs.iter().map(|&x| test(x, y)))).collect()
    } else {
        let chunks = a.chunks(64).zip(b.chunks(64));
        chunks.map(|(xs, ys)| pack(xs.iter().zip(ys).map(|(&x, &y)| test(x, y)))).collect()
    };
    BooleanBuffer::new(words.into(), 0, a.len())
}
