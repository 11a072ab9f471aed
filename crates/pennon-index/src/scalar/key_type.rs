//! Turns Arrow arrays into [`Values`] that sort in stored order, and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type};
use arrow_array::{Array, ArrayRef, BooleanArray, GenericByteArray, make_array, new_null_array};
use arrow_buffer::{ArrowNativeType, Buffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::ArrowError;
use arrow_schema::DataType::{self, *};
use pennon_format::{Error, Result};

use super::values::{Entries, Value, Values};
use crate::DROPPED;

const SIGN: u64 = 1 << 63;

/// A type that has a stored order.
#[derive(Clone, Debug)]
pub(super) struct KeyType {
    data_type: DataType,
    layout: Layout,
}

/// The numbers are widths in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Boolean,
    Unsigned(usize),
    Signed(usize),
    Float(usize),
    /// Signed and wider than a word. Its key is big-endian, with the sign flipped.
    Wide(usize),
    Fixed(usize),
    Variable,
}

/// The type of a dictionary's values, or else the type itself.
fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        Dictionary(_, values) => values,
        other => other,
    }
}

/// Flips all but the sign of a negative float, which makes it sort as a signed integer. It is its
/// own inverse.
fn fold(bits: i64, width: usize) -> i64 {
    bits ^ ((bits >> 63) & (i64::MAX >> (64 - 8 * width)))
}

fn refusal(error: ArrowError) -> Error {
    match error {
        ArrowError::DictionaryKeyOverflowError => {
            Error::unsupported("an index has more distinct keys than its dictionary type can hold")
        }
        other => Error::invalid(other),
    }
}

impl KeyType {
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        let plain = plain(data_type);
        let layout = match (plain, plain.primitive_width()) {
            (Boolean, _) => Layout::Boolean,
            (Utf8 | LargeUtf8 | Binary | LargeBinary, _) => Layout::Variable,
            (FixedSizeBinary(width), _) => Layout::Fixed(usize::try_from(*width).ok()?),
            (Interval(_), _) | (_, None) => return None,
            (_, Some(width)) if plain.is_unsigned_integer() => Layout::Unsigned(width),
            (_, Some(width)) if plain.is_floating() => Layout::Float(width),
            (_, Some(width @ ..=8)) => Layout::Signed(width),
            (_, Some(width)) => Layout::Wide(width),
        };
        Some(Self { data_type: data_type.clone(), layout })
    }

    pub(super) fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Whether keys of type `other` mean the same as these.
    pub(super) fn accepts(&self, other: &DataType) -> bool {
        match (plain(&self.data_type), plain(other)) {
            (Utf8 | LargeUtf8, Utf8 | LargeUtf8) => true,
            (Binary | LargeBinary, Binary | LargeBinary) => true,
            (Timestamp(ours, _), Timestamp(theirs, _)) => ours == theirs,
            (ours, theirs) => ours == theirs,
        }
    }

    /// Refuses more distinct keys than one array of this type can hold.
    pub(super) fn check_distinct(&self, keys: usize) -> Result<()> {
        let Dictionary(codes, _) = &self.data_type else { return Ok(()) };
        let bits =
            8 * codes.primitive_width().unwrap_or(8) - usize::from(codes.is_signed_integer());
        match keys as u128 > 1 << bits {
            true => Err(refusal(ArrowError::DictionaryKeyOverflowError)),
            false => Ok(()),
        }
    }

    pub(super) fn no_keys(&self) -> Values {
        match self.layout {
            Layout::Wide(_) | Layout::Fixed(_) | Layout::Variable => Values::no_bytes(),
            _ => Values::Words(Vec::new()),
        }
    }

    /// The keys of the two infinities, if these are floats. What lies beyond them is NaN.
    pub(super) fn infinities(&self) -> Option<(Value<'static>, Value<'static>)> {
        let bits = match self.layout {
            Layout::Float(2) => 0x7c00,
            Layout::Float(4) => u64::from(f32::INFINITY.to_bits()),
            Layout::Float(_) => f64::INFINITY.to_bits(),
            _ => return None,
        };
        Some((Value::Word(!bits ^ SIGN), Value::Word(bits ^ SIGN)))
    }

    /// A key for each row. That of a null means nothing.
    pub(super) fn keys(&self, array: &dyn Array) -> Result<Values> {
        if !self.accepts(array.data_type()) {
            return Err(Error::invalid(format_args!(
                "the index has keys of type {}, not {}",
                self.data_type,
                array.data_type()
            )));
        }
        fn words<T: ArrowNativeType>(data: &ArrayData, word: impl Fn(T) -> u64) -> Values {
            Values::Words(data.buffer::<T>(0)[..data.len()].iter().map(|n| word(*n)).collect())
        }
        fn signed(data: &ArrayData, width: usize, order: impl Fn(i64) -> i64) -> Values {
            let word = |number| order(number) as u64 ^ SIGN;
            match width {
                1 => words(data, |n: i8| word(n.into())),
                2 => words(data, |n: i16| word(n.into())),
                4 => words(data, |n: i32| word(n.into())),
                _ => words(data, word),
            }
        }
        fn variable<T: ByteArrayType>(array: &dyn Array) -> Values {
            let (array, rows) = (array.as_bytes::<T>(), array.len());
            let (start, end) = (array.offsets()[0].as_usize(), array.offsets()[rows].as_usize());
            let offsets = array.offsets().iter().map(|at| at.as_usize() - start).collect();
            Values::Bytes { offsets, data: array.value_data()[start..end].to_vec() }
        }
        let data = array.to_data();
        Ok(match (array.data_type(), self.layout) {
            (Dictionary(_, values), _) => {
                self.keys(&arrow_cast::cast(array, values).map_err(refusal)?)?
            }
            (Utf8, _) => variable::<Utf8Type>(array),
            (LargeUtf8, _) => variable::<LargeUtf8Type>(array),
            (Binary, _) => variable::<BinaryType>(array),
            (_, Layout::Variable) => variable::<LargeBinaryType>(array),
            (_, Layout::Boolean) => {
                Values::Words(array.as_boolean().values().iter().map(u64::from).collect())
            }
            (_, Layout::Unsigned(1)) => words(&data, |n: u8| n.into()),
            (_, Layout::Unsigned(2)) => words(&data, |n: u16| n.into()),
            (_, Layout::Unsigned(4)) => words(&data, |n: u32| n.into()),
            (_, Layout::Unsigned(_)) => words(&data, |n: u64| n),
            (_, Layout::Signed(width)) => signed(&data, width, |n| n),
            (_, Layout::Float(width)) => signed(&data, width, |n| fold(n, width)),
            (_, Layout::Wide(width) | Layout::Fixed(width)) => {
                let bytes = &data.buffers()[0][data.offset() * width..][..data.len() * width];
                let mut bytes = bytes.to_vec();
                if self.layout == Layout::Wide(width) {
                    for number in bytes.chunks_exact_mut(width) {
                        number.reverse();
                        number[0] ^= 0x80;
                    }
                }
                let offsets = (0..=data.len()).map(|row| row * width).collect();
                Values::Bytes { offsets, data: bytes }
            }
        })
    }

    /// The keys of `array` with their `ids`, and apart from them the ids of its nulls. Rows whose
    /// id is [`DROPPED`] are in neither.
    pub(super) fn entries(&self, array: &dyn Array, ids: Vec<u64>) -> Result<(Entries, Vec<u64>)> {
        let keys = self.keys(array)?;
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        if nulls.is_none() && !ids.contains(&DROPPED) {
            return Ok((Entries { keys, values: Values::Words(ids) }, Vec::new()));
        }
        let is_null = |row: &usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(*row));
        let (null, valid): (Vec<_>, Vec<_>) =
            (0..ids.len()).filter(|row| ids[*row] != DROPPED).partition(is_null);
        let ids_of = |rows: &[usize]| rows.iter().map(|row| ids[*row]).collect();
        let keys = keys.take(valid.iter().copied());
        Ok((Entries { keys, values: Values::Words(ids_of(&valid)) }, ids_of(&null)))
    }

    pub(super) fn array(&self, keys: Values) -> Result<ArrayRef> {
        fn narrow(words: Vec<u64>, width: usize, bits: impl Fn(u64) -> u64) -> Buffer {
            let bits = words.into_iter().map(bits);
            match width {
                1 => Buffer::from_vec(bits.map(|n| n as u8).collect()),
                2 => Buffer::from_vec(bits.map(|n| n as u16).collect()),
                4 => Buffer::from_vec(bits.map(|n| n as u32).collect()),
                _ => Buffer::from_vec(bits.collect()),
            }
        }
        let (plain, rows) = (plain(&self.data_type), keys.len());
        let fixed = |buffer| {
            let data = ArrayData::builder(plain.clone()).len(rows).add_buffer(buffer);
            data.align_buffers(true).build().map(make_array).map_err(refusal)
        };
        let array = match (keys, self.layout) {
            (Values::Words(words), Layout::Unsigned(width)) => fixed(narrow(words, width, |n| n)),
            (Values::Words(words), Layout::Signed(width)) => {
                fixed(narrow(words, width, |n| n ^ SIGN))
            }
            (Values::Words(words), Layout::Float(width)) => {
                fixed(narrow(words, width, |n| fold((n ^ SIGN) as i64, width) as u64))
            }
            (Values::Words(words), _) => {
                Ok(Arc::new(BooleanArray::new(words.iter().map(|n| *n != 0).collect(), None)) as _)
            }
            (Values::Bytes { mut data, .. }, Layout::Wide(width)) => {
                for number in data.chunks_exact_mut(width) {
                    number[0] ^= 0x80;
                    number.reverse();
                }
                fixed(Buffer::from_vec(data))
            }
            (Values::Bytes { offsets, data }, _) => match plain {
                Utf8 => byte_array::<Utf8Type>(&offsets, data),
                LargeUtf8 => byte_array::<LargeUtf8Type>(&offsets, data),
                Binary => byte_array::<BinaryType>(&offsets, data),
                LargeBinary => byte_array::<LargeBinaryType>(&offsets, data),
                _ => fixed(Buffer::from_vec(data)),
            },
        }?;
        match &self.data_type {
            Dictionary(..) => arrow_cast::cast(&array, &self.data_type).map_err(refusal),
            _ => Ok(array),
        }
    }

    /// The array that has these keys and nulls.
    pub(super) fn nullable<'a>(
        &self,
        keys: impl Iterator<Item = Option<Value<'a>>>,
    ) -> Result<ArrayRef> {
        let mut present = self.no_keys();
        let mut place = |key| {
            present.push(key);
            present.len() as u64 - 1
        };
        let picks: arrow_array::UInt64Array = keys.map(|key| key.map(&mut place)).collect();
        if present.is_empty() {
            return Ok(new_null_array(&self.data_type, picks.len()));
        }
        arrow_select::take::take(&self.array(present)?, &picks, None).map_err(refusal)
    }
}

fn byte_array<T: ByteArrayType>(offsets: &[usize], data: Vec<u8>) -> Result<ArrayRef> {
    if T::Offset::from_usize(data.len()).is_none() {
        return Err(Error::overflow("the values of an index are too long for their type"));
    }
    let offsets = OffsetBuffer::new(offsets.iter().map(|at| T::Offset::usize_as(*at)).collect());
    let array = GenericByteArray::<T>::try_new(offsets, Buffer::from_vec(data), None);
    Ok(Arc::new(array.map_err(refusal)?))
}
