//! Finds and stores the lower and upper bound of a zone.

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, GenericByteArray};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;
use pennon_encoding::vectorized;
use pennon_format::pb::file::v2 as pb;

/// Bytes of a value that the fast comparison sees.
const SHORT_BOUND: usize = 15;
/// Bytes that a bound keeps in a zone whose values all begin alike, as URLs and paths do.
const LONG_BOUND: usize = 64;

/// How the values of a type compare.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    None,
    Boolean,
    Integer { bytes: usize, signed: bool },
    Float { bytes: usize },
    Bytes { text: bool },
}

impl Order {
    pub(super) fn of(data_type: &DataType) -> Self {
        match (data_type, data_type.primitive_width()) {
            (DataType::Boolean, _) => Self::Boolean,
            (DataType::Utf8 | DataType::LargeUtf8, _) => Self::Bytes { text: true },
            (DataType::Binary | DataType::LargeBinary, _) => Self::Bytes { text: false },
            (_, Some(bytes)) if data_type.is_floating() => Self::Float { bytes },
            (_, Some(bytes @ ..=16)) => {
                Self::Integer { bytes, signed: !data_type.is_unsigned_integer() }
            }
            _ => Self::None,
        }
    }
}

#[derive(Default)]
pub(super) enum Bounds {
    /// There is no value to bound, or no order.
    #[default]
    Empty,
    Integer(i128, i128),
    Float(f64, f64),
    /// Without an upper bound if no short value is high enough to be one.
    Bytes(Vec<u8>, Option<Vec<u8>>),
}

impl Bounds {
    /// The bounds of the values that `nulls` leaves valid, and how many of them are NaN.
    pub(super) fn of(order: Order, array: &ArrayRef, nulls: Option<&NullBuffer>) -> (Self, u32) {
        if nulls.map_or(0, NullBuffer::null_count) == array.len() {
            return (Self::Empty, 0);
        }
        let bounds = match order {
            Order::None => Self::Empty,
            Order::Boolean => {
                let bits = array.as_boolean().values();
                let (set, valid) = match nulls {
                    None => (bits.count_set_bits(), bits.len()),
                    Some(n) => ((bits & n.inner()).count_set_bits(), n.len() - n.null_count()),
                };
                Self::Integer((set == valid).into(), (set > 0).into())
            }
            Order::Integer { bytes, signed } => match (bytes, signed) {
                (1, true) => integers::<i8>(array, nulls),
                (2, true) => integers::<i16>(array, nulls),
                (4, true) => integers::<i32>(array, nulls),
                (8, true) => integers::<i64>(array, nulls),
                (1, false) => integers::<u8>(array, nulls),
                (2, false) => integers::<u16>(array, nulls),
                (4, false) => integers::<u32>(array, nulls),
                (8, false) => integers::<u64>(array, nulls),
                _ => wide_integers(array, nulls),
            },
            Order::Float { bytes: 2 } => return floats::<Float16Type>(array, nulls),
            Order::Float { bytes: 4 } => return floats::<Float32Type>(array, nulls),
            Order::Float { .. } => return floats::<Float64Type>(array, nulls),
            Order::Bytes { text } => match array.data_type() {
                DataType::Utf8 => strings(array.as_string::<i32>(), nulls, text),
                DataType::LargeUtf8 => strings(array.as_string::<i64>(), nulls, text),
                DataType::Binary => strings(array.as_binary::<i32>(), nulls, text),
                _ => strings(array.as_binary::<i64>(), nulls, text),
            },
        };
        (bounds, 0)
    }

    pub(super) fn include(&mut self, other: Self) {
        *self = match (std::mem::take(self), other) {
            (Self::Integer(a, b), Self::Integer(c, d)) => Self::Integer(a.min(c), b.max(d)),
            (Self::Float(a, b), Self::Float(c, d)) => Self::Float(a.min(c), b.max(d)),
            (Self::Bytes(a, b), Self::Bytes(c, d)) => {
                Self::Bytes(a.min(c), b.zip(d).map(|(b, d)| b.max(d)))
            }
            (Self::Empty, only) | (only, _) => only,
        };
    }

    /// Appends both bounds, each in the Arrow representation of the column's type.
    pub(super) fn store(&self, order: Order, message: &mut pb::Zones) {
        let out = &mut message.bounds;
        let width = match order {
            Order::Boolean => 1,
            Order::Integer { bytes, .. } | Order::Float { bytes } => bytes,
            Order::None | Order::Bytes { .. } => 0,
        };
        match self {
            Self::Empty if matches!(order, Order::Bytes { .. }) => {
                message.bound_sizes.extend([0, 0])
            }
            Self::Empty => out.resize(out.len() + 2 * width, 0),
            Self::Integer(lower, upper) => {
                [lower, upper].iter().for_each(|bound| out.extend(&bound.to_le_bytes()[..width]));
            }
            Self::Float(lower, upper) => {
                type Half = <Float16Type as ArrowPrimitiveType>::Native;
                for bound in [*lower, *upper] {
                    match width {
                        2 => out.extend(Half::from_f64(bound).to_le_bytes()),
                        4 => out.extend((bound as f32).to_le_bytes()),
                        _ => out.extend(bound.to_le_bytes()),
                    }
                }
            }
            Self::Bytes(lower, upper) => {
                for bound in [Some(lower), upper.as_ref()] {
                    message.bound_sizes.push(bound.map_or(0, |bound| bound.len() as u32 + 1));
                    out.extend(bound.into_iter().flatten());
                }
            }
        }
    }
}

/// Calls `visit` with each run of valid rows.
fn for_valid_runs(len: usize, nulls: Option<&NullBuffer>, mut visit: impl FnMut(usize, usize)) {
    match nulls {
        None => visit(0, len),
        Some(nulls) => nulls.valid_slices().for_each(|(start, end)| visit(start, end)),
    }
}

fn integers<T: ArrowNativeType + Ord + Into<i128>>(
    array: &ArrayRef,
    nulls: Option<&NullBuffer>,
) -> Bounds {
    let data = array.to_data();
    let values = &data.buffer::<T>(0)[..data.len()];
    let mut bounds = Bounds::Empty;
    for_valid_runs(values.len(), nulls, |start, end| {
        let (run, first) = (values[start..end].iter(), (values[start], values[start]));
        let (lower, upper) = vectorized!(run.fold(first, |(lo, hi), &v| (lo.min(v), hi.max(v))));
        bounds.include(Bounds::Integer(lower.into(), upper.into()));
    });
    bounds
}

/// Most decimals fit 64 bits, and those compare in vector registers.
fn wide_integers(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Bounds {
    let data = array.to_data();
    let values = &data.buffer::<i128>(0)[..data.len()];
    let (mut lower, mut upper, mut excess) = (i64::MAX, i64::MIN, 0);
    for_valid_runs(values.len(), nulls, |start, end| {
        let run = values[start..end].iter().map(|&value| (value as i64, (value >> 64) as i64));
        (lower, upper, excess) =
            vectorized!(run.fold((lower, upper, excess), |(lower, upper, excess), (low, high)| (
                lower.min(low),
                upper.max(low),
                excess | (high ^ (low >> 63))
            )));
    });
    match excess {
        0 => Bounds::Integer(lower.into(), upper.into()),
        _ => integers::<i128>(array, nulls),
    }
}

fn floats<T>(array: &ArrayRef, nulls: Option<&NullBuffer>) -> (Bounds, u32)
where
    T: ArrowPrimitiveType<Native: Into<f64>>,
{
    let values = array.as_primitive::<T>().values();
    let (mut lower, mut upper, mut nans) = (f64::INFINITY, f64::NEG_INFINITY, 0);
    for_valid_runs(values.len(), nulls, |start, end| {
        for &value in &values[start..end] {
            let value: f64 = value.into();
            // A NaN fails both comparisons.
            lower = if value < lower { value } else { lower };
            upper = if value > upper { value } else { upper };
            nans += u32::from(value.is_nan());
        }
    });
    // A zero bound takes the sign that also holds where -0.0 sorts below 0.0.
    let lower = if lower == 0.0 { -0.0 } else { lower };
    let upper = if upper == 0.0 { 0.0 } else { upper };
    (if lower <= upper { Bounds::Float(lower, upper) } else { Bounds::Empty }, nans)
}

fn strings<T: ByteArrayType>(
    array: &GenericByteArray<T>,
    nulls: Option<&NullBuffer>,
    text: bool,
) -> Bounds {
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    let lengths = offsets.iter().zip(&offsets[1..]).map(|(start, end)| *end - *start);
    let (lowest, highest) =
        if vectorized!(lengths.fold(T::Offset::default(), Ord::max)).as_usize() < 8 {
            let key = |start, end| code_key(bytes, start, end);
            let (lowest, highest) = extremes(offsets, nulls, (u64::MAX, 0), key);
            let widen = |key: u64| u128::from(key & !0xff) << 64 | u128::from(key as u8);
            (widen(lowest), widen(highest))
        } else {
            extremes(offsets, nulls, (u128::MAX, 0), |start, end| short_key(bytes, start, end))
        };
    let unpack = |key: u128| {
        let length = key as u8 as usize;
        (key.to_be_bytes()[..length.min(SHORT_BOUND)].to_vec(), length > SHORT_BOUND)
    };
    let ((mut lower, lower_cut), (mut upper, mut upper_cut)) = (unpack(lowest), unpack(highest));

    if (lower_cut || upper_cut) && lowest >> 64 == highest >> 64 {
        let mut ends: Option<(&[u8], &[u8])> = None;
        for_valid_runs(array.len(), nulls, |start, end| {
            for pair in offsets[start..=end].windows(2) {
                let value = &bytes[pair[0].as_usize()..pair[1].as_usize()];
                let (low, high) = ends.unwrap_or((value, value));
                ends = Some((low.min(value), high.max(value)));
            }
        });
        let (low, high) = ends.unwrap_or_default();
        let head = |value: &[u8]| value[..value.len().min(LONG_BOUND)].to_vec();
        (lower, upper, upper_cut) = (head(low), head(high), high.len() > LONG_BOUND);
    }
    if text {
        lower.truncate(whole_characters(&lower).len());
    }
    Bounds::Bytes(lower, if upper_cut { successor(upper, text) } else { Some(upper) })
}

/// The lowest and the highest `key` of the valid values, beginning with `found`.
#[inline(always)]
fn extremes<O: ArrowNativeType, K: Ord + Copy>(
    offsets: &[O],
    nulls: Option<&NullBuffer>,
    mut found: (K, K),
    key: impl Fn(usize, usize) -> K,
) -> (K, K) {
    for_valid_runs(offsets.len() - 1, nulls, |start, end| {
        let keys =
            offsets[start..=end].windows(2).map(|at| key(at[0].as_usize(), at[1].as_usize()));
        found = keys.fold(found, |(lowest, highest), key| (lowest.min(key), highest.max(key)));
    });
    found
}

/// Like [`short_key`] at half its cost, for a value of under 8 bytes.
#[inline]
fn code_key(bytes: &[u8], start: usize, end: usize) -> u64 {
    let length = (end - start) % 8;
    match bytes.get(start..start + 8).and_then(<[u8]>::first_chunk) {
        Some(window) => u64::from_be_bytes(*window) & !(u64::MAX >> (8 * length)) | length as u64,
        None => (short_key(bytes, start, end) >> 64) as u64 | length as u64,
    }
}

/// A number that orders values as their first 15 bytes do: those bytes, then the length up to 16.
#[inline]
fn short_key(bytes: &[u8], start: usize, end: usize) -> u128 {
    const MASKS: [u128; 17] = {
        let mut masks = [!0xff; 17];
        let mut kept = 0;
        while kept < SHORT_BOUND {
            masks[kept] = !(u128::MAX >> (8 * kept));
            kept += 1;
        }
        masks
    };
    let length = (end - start).min(SHORT_BOUND + 1);
    let window = bytes[start..].first_chunk::<16>().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..length].copy_from_slice(&bytes[start..start + length]);
        padded
    });
    u128::from_be_bytes(window) & MASKS[length] | length as u128
}

fn whole_characters(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A short value above everything that starts with `prefix`.
fn successor(mut prefix: Vec<u8>, text: bool) -> Option<Vec<u8>> {
    if text {
        let mut prefix = whole_characters(&prefix).to_owned();
        let next =
            std::iter::from_fn(|| prefix.pop()).find_map(|last| (last..=char::MAX).nth(1))?;
        prefix.push(next);
        return Some(prefix.into_bytes());
    }
    let next = std::iter::from_fn(|| prefix.pop()).find_map(|last| last.checked_add(1))?;
    prefix.push(next);
    Some(prefix)
}
