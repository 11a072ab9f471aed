//! Equality of what arrays mean, down to the last bit.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_schema::DataType::*;

/// Panics, with `context` and the first row that differs, unless [`difference`] finds none.
#[track_caller]
pub fn assert_same(actual: &dyn Array, expected: &dyn Array, context: impl Display) {
    if let Some(difference) = difference(actual, expected) {
        panic!("{context}: {difference}");
    }
}

/// How `actual` is malformed or differs from `expected`, if it is or does.
///
/// Types must be equal, with the names, nullability and metadata of children. Floats are compared
/// by their bits and dictionaries by their values. What lies under a null does not count.
pub fn difference(actual: &dyn Array, expected: &dyn Array) -> Option<String> {
    if let Err(error) = actual.to_data().validate_full() {
        return Some(format!("the array is malformed: {error}"));
    }
    if actual.data_type() != expected.data_type() {
        return Some(format!("type {:?}, expected {:?}", actual.data_type(), expected.data_type()));
    }
    if actual.len() != expected.len() {
        return Some(format!("{} rows, expected {}", actual.len(), expected.len()));
    }
    let (left, right) = (speller(actual), speller(expected));
    let (mut left_bytes, mut right_bytes) = (Vec::new(), Vec::new());
    let row = (0..actual.len()).find(|&row| {
        left_bytes.clear();
        right_bytes.clear();
        left(row, &mut left_bytes);
        right(row, &mut right_bytes);
        left_bytes != right_bytes
    })?;
    let (actual, expected) = (one_row(actual, row), one_row(expected, row));
    Some(format!("row {row} is {actual:?}, expected {expected:?}"))
}

fn one_row(array: &dyn Array, row: usize) -> ArrayRef {
    arrow_select::take::take(array, &UInt64Array::from(vec![row as u64]), None).unwrap()
}

/// Appends bytes that two rows share exactly if they mean the same.
type Speller<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

fn speller(array: &dyn Array) -> Speller<'_> {
    let value: Speller = match array.data_type() {
        Null => Box::new(|_, _| ()),
        Boolean => Box::new(|row, out| out.push(array.as_boolean().value(row).into())),
        Utf8 => bytes(|row| array.as_string::<i32>().value(row).as_bytes()),
        LargeUtf8 => bytes(|row| array.as_string::<i64>().value(row).as_bytes()),
        Binary => bytes(|row| array.as_binary::<i32>().value(row)),
        LargeBinary => bytes(|row| array.as_binary::<i64>().value(row)),
        FixedSizeBinary(_) => bytes(|row| array.as_fixed_size_binary().value(row)),
        List(_) => {
            let lists = array.as_list::<i32>();
            items(lists.values(), |row| lists.offsets()[row] as usize)
        }
        LargeList(_) => {
            let lists = array.as_list::<i64>();
            items(lists.values(), |row| lists.offsets()[row] as usize)
        }
        Map(..) => items(array.as_map().entries(), |row| array.as_map().offsets()[row] as usize),
        FixedSizeList(_, size) => {
            items(array.as_fixed_size_list().values(), move |row| row * *size as usize)
        }
        Struct(_) => {
            let members: Vec<_> = array.as_struct().columns().iter().map(|m| speller(m)).collect();
            Box::new(move |row, out| members.iter().for_each(|member| member(row, out)))
        }
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let values = speller(dictionary.values());
            let empty = dictionary.values().is_empty();
            let keys = if empty { Vec::new() } else { dictionary.normalized_keys() };
            Box::new(move |row, out| values(keys[row], out))
        }
        other => {
            let width = other.primitive_width().expect("a type that the format holds");
            let data = array.to_data();
            Box::new(move |row, out| {
                out.extend(&data.buffers()[0][(data.offset() + row) * width..][..width]);
            })
        }
    };
    let nulls = array.logical_nulls();
    Box::new(move |row, out| {
        let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        out.push(valid.into());
        if valid {
            value(row, out);
        }
    })
}

fn bytes<'a>(value: impl Fn(usize) -> &'a [u8] + 'a) -> Speller<'a> {
    Box::new(move |row, out| {
        out.extend(value(row).len().to_le_bytes());
        out.extend(value(row));
    })
}

fn items<'a>(items: &'a dyn Array, start: impl Fn(usize) -> usize + 'a) -> Speller<'a> {
    let item = speller(items);
    Box::new(move |row, out| {
        let range = start(row)..start(row + 1);
        out.extend(range.len().to_le_bytes());
        range.for_each(|index| item(index, out));
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{DictionaryArray, Float32Array, Int8Array, StringArray};

    use super::*;
    use crate::{Nulls, Rng, Shape, random_array, types};

    #[test]
    fn floats_differ_by_their_bits() {
        let float = |bits| Float32Array::from(vec![f32::from_bits(bits)]);
        assert_eq!(difference(&float(0x7fc0_0001), &float(0x7fc0_0001)), None);
        assert!(difference(&float(0x7fc0_0001), &float(0x7fc0_0002)).is_some());
        assert!(difference(&float(0), &float(1 << 31)).is_some());
    }

    #[test]
    fn dictionaries_are_equal_by_value() {
        let dictionary = |keys: Vec<Option<i8>>, values: Vec<Option<&str>>| {
            DictionaryArray::new(Int8Array::from(keys), Arc::new(StringArray::from(values)))
        };
        let null_key = dictionary(vec![Some(0), None], vec![Some("a")]);
        let null_value = dictionary(vec![Some(1), Some(0)], vec![None, Some("a")]);
        assert_same(&null_key, &null_value, "nulls");
    }

    #[test]
    fn the_seed_decides_every_array() {
        for (name, data_type) in types() {
            for (nulls, shape) in Nulls::ALL.into_iter().cycle().zip(Shape::ALL) {
                let draw =
                    |seed| random_array(&mut Rng::with_seed(seed), &data_type, 50, nulls, shape);
                assert_same(&draw(1), &draw(1), name);
                if data_type != Null && shape == Shape::Random {
                    assert!(difference(&draw(1), &draw(2)).is_some(), "{name}");
                }
            }
        }
    }
}
