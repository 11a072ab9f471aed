//! Random values of the types that have no children.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, LargeBinaryArray, LargeStringArray, StringArray};
use arrow_array::{BinaryArray, UInt32Array, make_array};
use arrow_buffer::{MutableBuffer, i256};
use arrow_data::ArrayData;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use fastrand::Rng;

/// How values relate to each other, which is what steers a writer's choice of encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Any bits, NaNs of all kinds among them; short text in several scripts.
    Random,
    /// Numbers below 100; text that compresses well.
    SmallRange,
    /// Seven values in random order.
    FewDistinct,
    /// Runs of equal values, from 1 to 700 long.
    Runs,
    /// One value.
    Constant,
    /// Text of several hundred bytes, and now and then a list of a hundred items or more.
    LongText,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 6] = [
        Self::Random,
        Self::SmallRange,
        Self::FewDistinct,
        Self::Runs,
        Self::Constant,
        Self::LongText,
    ];

    /// For each of `len` rows, which of `distinct` values it takes.
    pub(crate) fn picks(self, rng: &mut Rng, len: usize, distinct: u32) -> Vec<u32> {
        let mut picks = Vec::with_capacity(len);
        while picks.len() < len {
            let run = match self {
                Self::Constant => len,
                Self::Runs => [1, 3, 20, 255, 256, 700][rng.usize(..6)],
                _ => 1,
            };
            picks.resize(len.min(picks.len() + run), rng.u32(..distinct));
        }
        picks
    }
}

/// `len` values, none of them null.
pub(crate) fn values(rng: &mut Rng, data_type: &DataType, len: usize, shape: Shape) -> ArrayRef {
    let distinct = match shape {
        Shape::FewDistinct | Shape::Constant => 7,
        Shape::Runs => 200,
        _ => return independent(rng, data_type, len, shape),
    };
    let pool = independent(rng, data_type, distinct as usize, Shape::Random);
    let picks = UInt32Array::from(shape.picks(rng, len, distinct));
    arrow_select::take::take(&pool, &picks, None).unwrap()
}

fn independent(rng: &mut Rng, data_type: &DataType, len: usize, shape: Shape) -> ArrayRef {
    let rows = 0..len;
    match data_type {
        Boolean => Arc::new(BooleanArray::from(rows.map(|_| rng.bool()).collect::<Vec<_>>())),
        Utf8 => Arc::new(StringArray::from_iter_values(rows.map(|_| text(rng, shape)))),
        LargeUtf8 => Arc::new(LargeStringArray::from_iter_values(rows.map(|_| text(rng, shape)))),
        Binary => Arc::new(BinaryArray::from_iter_values(rows.map(|_| bytes(rng, shape)))),
        LargeBinary => {
            Arc::new(LargeBinaryArray::from_iter_values(rows.map(|_| bytes(rng, shape))))
        }
        _ => {
            let width = match data_type {
                FixedSizeBinary(width) => *width as usize,
                _ => data_type.primitive_width().expect("a type that the format holds"),
            };
            let mut buffer = MutableBuffer::from_len_zeroed(len * width);
            for value in buffer.chunks_exact_mut(width.max(1)) {
                fill(rng, data_type, shape, value);
            }
            let data = ArrayData::builder(data_type.clone()).len(len).add_buffer(buffer.into());
            make_array(data.build().unwrap())
        }
    }
}

/// Draws one fixed-width value from the range that its type allows.
fn fill(rng: &mut Rng, data_type: &DataType, shape: Shape, value: &mut [u8]) {
    let small = shape == Shape::SmallRange;
    let day = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 86_400,
        TimeUnit::Millisecond => 86_400_000,
        TimeUnit::Microsecond => 86_400_000_000,
        TimeUnit::Nanosecond => 86_400_000_000_000,
    };
    let number = match data_type {
        Date64 => rng.i128(if small { 0..100 } else { -50_000..50_000 }) * 86_400_000,
        Decimal32(digits, _)
        | Decimal64(digits, _)
        | Decimal128(digits, _)
        | Decimal256(digits, _) => {
            let limit = 10i128.pow(u32::from(*digits).min(if small { 2 } else { 38 }));
            rng.i128(if small { 0..limit } else { 1 - limit..limit })
        }
        _ if small => rng.i128(0..100),
        Date32 => rng.i128(-50_000..50_000),
        Time32(unit) | Time64(unit) => rng.i128(0..day(unit)),
        Timestamp(unit, _) => rng.i128(-50_000 * day(unit)..50_000 * day(unit)),
        _ => return rng.fill(value),
    };
    let width = value.len().min(32);
    value[..width].copy_from_slice(&i256::from_i128(number).to_le_bytes()[..width]);
}

fn text(rng: &mut Rng, shape: Shape) -> String {
    const LETTERS: [char; 12] = ['a', 'b', 'e', 'z', 'Q', '0', ' ', '\0', 'é', 'ж', '旗', '🚩'];
    match shape {
        Shape::SmallRange => format!("https://example.org/item/{}", rng.u32(..1_000_000)),
        Shape::LongText => format!("{:x}é ", rng.u64(..)).repeat(rng.usize(10..40)),
        _ => (0..rng.usize(..12)).map(|_| LETTERS[rng.usize(..LETTERS.len())]).collect(),
    }
}

fn bytes(rng: &mut Rng, shape: Shape) -> Vec<u8> {
    match shape {
        Shape::Random => (0..rng.usize(..20)).map(|_| rng.u8(..)).collect(),
        _ => text(rng, shape).into_bytes(),
    }
}
