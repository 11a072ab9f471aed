//! Walks a protobuf message without copying it, so that a field can be kept as it was stored.

use pennon_format::{Error, Result};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use roaring::RoaringBitmap;

/// One field of a message.
pub(crate) struct Entry<'a> {
    pub number: u64,
    pub value: Value<'a>,
    /// The key and the value, as stored.
    pub stored: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    Fixed,
}

/// Unlike an [`Error`] it has no size, so a loop over fields keeps each in registers.
#[derive(Debug)]
pub(crate) struct Malformed;

impl From<Malformed> for Error {
    #[cold]
    fn from(_: Malformed) -> Self {
        Self::corrupt("a protobuf message is malformed")
    }
}

/// Takes the first field off `message`.
#[inline(always)]
pub(crate) fn next<'a>(message: &mut &'a [u8]) -> Result<Option<Entry<'a>>, Malformed> {
    if message.is_empty() {
        return Ok(None);
    }
    entry(message).map(Some).ok_or(Malformed)
}

#[inline(always)]
fn entry<'a>(message: &mut &'a [u8]) -> Option<Entry<'a>> {
    let start = *message;
    let key = varint(message).filter(|key| (1..1 << 29).contains(&(key >> 3)))?;
    let value = match key & 7 {
        0 => Value::Varint(varint(message)?),
        1 => message.split_off(..8).map(|_| Value::Fixed)?,
        2 => {
            let length = usize::try_from(varint(message)?).ok()?;
            Value::Bytes(message.split_off(..length)?)
        }
        5 => message.split_off(..4).map(|_| Value::Fixed)?,
        _ => return None,
    };
    Some(Entry { number: key >> 3, value, stored: &start[..start.len() - message.len()] })
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

impl<'a> Entry<'a> {
    pub fn varint<T: TryFrom<u64>>(&self) -> Result<T> {
        match self.value {
            Value::Varint(value) => T::try_from(value).map_err(|_| {
                Error::corrupt(format_args!("{value} is too large for field {}", self.number))
            }),
            _ => Err(Malformed.into()),
        }
    }

    pub fn bytes(&self) -> Result<&'a [u8]> {
        match self.value {
            Value::Bytes(bytes) => Ok(bytes),
            _ => Err(Malformed.into()),
        }
    }

    pub fn text(&self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed.into())
    }
}

pub(crate) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(Error::corrupt)
}

/// Appends a length-delimited field.
pub(crate) fn put(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Appends an integer field, unless it is 0.
pub(crate) fn put_number(number: u32, value: u64, out: &mut Vec<u8>) {
    if value != 0 {
        encode_key(number, WireType::Varint, out);
        encode_varint(value, out);
    }
}

/// The fields of a message that has been walked before, and so is well-formed.
pub(crate) fn entries(mut message: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    std::iter::from_fn(move || entry(&mut message))
}

/// A well-formed `message` with `new` in the place of the fields numbered `old`.
pub(crate) fn replace(message: &[u8], old: &[u32], new: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(message.len() + new.len());
    for entry in entries(message).filter(|entry| !old.contains(&(entry.number as u32))) {
        out.extend_from_slice(entry.stored);
    }
    out.extend_from_slice(new);
    out
}

/// The portable form of a bitmap, with runs where those are smaller.
pub(crate) fn encode_bitmap(bitmap: &RoaringBitmap) -> Vec<u8> {
    let mut bitmap = bitmap.clone();
    bitmap.optimize();
    let mut out = Vec::with_capacity(bitmap.serialized_size());
    bitmap.serialize_into(&mut out).expect("a vector takes any bytes");
    out
}

pub(crate) fn decode_bitmap(stored: &[u8]) -> Result<RoaringBitmap> {
    RoaringBitmap::deserialize_from(stored)
        .map_err(|error| Error::corrupt(error).within("a bitmap"))
}
