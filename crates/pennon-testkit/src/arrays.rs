//! Random arrays at any nesting.

use arrow_array::{ArrayRef, make_array, new_null_array};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType::{self, *};
use arrow_schema::Field;
use fastrand::Rng;

use crate::values::{Shape, values};

/// Where the nulls are. The pattern applies at every nullable level of a nested type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nulls {
    /// Nowhere.
    None,
    /// In one row of five.
    Some,
    /// In runs of up to 600 rows.
    Runs,
    /// Everywhere.
    All,
}

impl Nulls {
    /// Every pattern.
    pub const ALL: [Self; 4] = [Self::None, Self::Some, Self::Runs, Self::All];

    fn draw(self, rng: &mut Rng, len: usize) -> Option<NullBuffer> {
        let mut valid = Vec::with_capacity(len);
        match self {
            Self::None => return None,
            Self::All => valid.resize(len, false),
            Self::Some => valid.resize_with(len, || rng.u8(..5) > 0),
            Self::Runs => {
                while valid.len() < len {
                    let run = rng.usize(1..=(len / 3).clamp(1, 600));
                    valid.resize(len.min(valid.len() + run), rng.bool());
                }
            }
        }
        Some(valid.into())
    }
}

/// `len` rows of a type that the format holds.
///
/// Real values lie under the nulls, be they numbers, text, list items or struct members, so a
/// writer that forgets a validity bitmap is found out. Fields that are not nullable get no nulls.
pub fn random_array(
    rng: &mut Rng,
    data_type: &DataType,
    len: usize,
    nulls: Nulls,
    shape: Shape,
) -> ArrayRef {
    build(rng, data_type, true, len, nulls, shape)
}

fn build(
    rng: &mut Rng,
    data_type: &DataType,
    nullable: bool,
    len: usize,
    nulls: Nulls,
    shape: Shape,
) -> ArrayRef {
    let inner = if nulls == Nulls::All { Nulls::Some } else { nulls };
    let child = |rng: &mut Rng, field: &Field, len| {
        build(rng, field.data_type(), field.is_nullable(), len, inner, shape).to_data()
    };
    let data = ArrayData::builder(data_type.clone()).len(len);
    let data = match data_type {
        Null => return new_null_array(data_type, len),
        Struct(members) => data.child_data(members.iter().map(|m| child(rng, m, len)).collect()),
        FixedSizeList(item, size) => data.add_child_data(child(rng, item, len * *size as usize)),
        List(item) | LargeList(item) | Map(item, _) => {
            let sizes = list_sizes(rng, len, shape);
            let items = child(rng, item, sizes.iter().sum());
            let offsets = match data_type {
                LargeList(_) => OffsetBuffer::<i64>::from_lengths(sizes).into_inner().into_inner(),
                _ => OffsetBuffer::<i32>::from_lengths(sizes).into_inner().into_inner(),
            };
            data.add_buffer(offsets).add_child_data(items)
        }
        Dictionary(key, value) => {
            let width = key.primitive_width().expect("an integer key");
            let picks = shape.picks(rng, len, 20).into_iter().map(u64::from);
            let keys = picks.flat_map(|pick| pick.to_le_bytes().into_iter().take(width));
            data.add_buffer(Buffer::from_slice_ref(keys.collect::<Vec<_>>()))
                .add_child_data(values(rng, value, 20, Shape::Random).to_data())
                .align_buffers(true)
        }
        _ => values(rng, data_type, len, shape).to_data().into_builder(),
    };
    let validity = if nullable { nulls.draw(rng, len) } else { None };
    make_array(data.nulls(validity).build().unwrap())
}

fn list_sizes(rng: &mut Rng, len: usize, shape: Shape) -> Vec<usize> {
    let size = |_| match shape {
        Shape::LongText if rng.u8(..200) == 0 => rng.usize(100..300),
        _ => rng.usize(..4),
    };
    (0..len).map(size).collect()
}
