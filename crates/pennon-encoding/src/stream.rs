//! The value slots of a page in plain form, as the encoders take them.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::ByteArrayType;
use arrow_array::{Array, GenericByteArray};
use arrow_buffer::{
    ArrowNativeType, BooleanBuffer, Buffer, MutableBuffer, NullBuffer, ScalarBuffer,
};
use arrow_schema::DataType;
use pennon_format::{Error, Result};

use crate::values::{fixed_width, grown};
use crate::vectorized;

#[derive(Clone, Debug)]
pub(crate) enum Stream {
    Bits(BooleanBuffer),
    Fixed(FixedStream),
    Variable(VariableStream),
    /// `validity` is that of the items.
    Vector {
        size: usize,
        validity: Option<BooleanBuffer>,
        items: Box<Stream>,
    },
}

/// `bytes` is aligned to `width` if that is 2, 4 or 8.
#[derive(Clone, Debug)]
pub(crate) struct FixedStream {
    pub(crate) width: usize,
    pub(crate) bytes: Buffer,
}

/// The offsets ascend within `bytes`, but need not start at 0.
#[derive(Clone, Debug)]
pub(crate) struct VariableStream {
    pub(crate) offsets: ScalarBuffer<i32>,
    pub(crate) bytes: Buffer,
    /// Whether the Arrow type has 64-bit offsets, which the stored ones must then have too.
    pub(crate) large: bool,
}

impl Stream {
    /// The values of `array`. Slots that `nulls` marks get whatever costs least to store: a
    /// neighbour's value, or no bytes.
    pub(crate) fn of(array: &dyn Array, nulls: Option<&NullBuffer>) -> Result<Self> {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        if let Some(width) = fixed_width(array.data_type()) {
            let data = array.to_data();
            let bytes =
                data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
            return Ok(Self::Fixed(FixedStream::new(width, bytes, nulls)));
        }
        Ok(match array.data_type() {
            DataType::Boolean => Self::Bits(array.as_boolean().values().clone()),
            DataType::Utf8 => Self::Variable(VariableStream::of(array.as_string::<i32>(), nulls)?),
            DataType::Binary => {
                Self::Variable(VariableStream::of(array.as_binary::<i32>(), nulls)?)
            }
            DataType::LargeUtf8 => {
                Self::Variable(VariableStream::of(array.as_string::<i64>(), nulls)?)
            }
            DataType::LargeBinary => {
                Self::Variable(VariableStream::of(array.as_binary::<i64>(), nulls)?)
            }
            DataType::FixedSizeList(_, size) => {
                let (size, items) = (*size as usize, array.as_fixed_size_list().values());
                let outer = nulls.map(|nulls| nulls.expand(size));
                // Null items need no bitmap if they all lie in null vectors.
                let validity = items.nulls().filter(|own| match &outer {
                    Some(outer) => !outer.contains(own),
                    None => own.null_count() > 0,
                });
                let unused = NullBuffer::union(outer.as_ref(), items.nulls());
                let validity = validity.map(|nulls| nulls.inner().clone());
                Self::Vector { size, validity, items: Box::new(Self::of(items, unused.as_ref())?) }
            }
            other => {
                return Err(Error::invalid(format_args!("no page holds values of type {other}")));
            }
        })
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Bits(bits) => bits.len(),
            Self::Fixed(fixed) => fixed.bytes.len() / fixed.width,
            Self::Variable(variable) => variable.len(),
            Self::Vector { size, items, .. } => items.len() / size,
        }
    }

    /// The bytes of one value, a boolean taking a whole one. Vectors have none to give.
    pub(crate) fn value(&self, slot: usize) -> Option<&[u8]> {
        match self {
            Self::Bits(bits) => Some(if bits.value(slot) { &[1] } else { &[0] }),
            Self::Fixed(fixed) => Some(fixed.slice(slot..slot + 1)),
            Self::Variable(variable) => Some(variable.value(slot)),
            Self::Vector { .. } => None,
        }
    }

    /// About the bytes that `slots` take in a chunk without compression.
    pub(crate) fn plain_size(&self, slots: Range<usize>) -> usize {
        match self {
            Self::Bits(_) => slots.len().div_ceil(8),
            Self::Fixed(fixed) => slots.len() * fixed.width,
            Self::Variable(variable) => {
                slots.len() * variable.offset_width() + variable.slice(slots).len()
            }
            Self::Vector { size, items, .. } => {
                items.plain_size(slots.start * size..slots.end * size)
            }
        }
    }

    pub(crate) fn memory_size(&self) -> usize {
        match self {
            Self::Bits(bits) => bits.inner().capacity(),
            Self::Fixed(fixed) => fixed.bytes.capacity(),
            Self::Variable(variable) => {
                variable.bytes.capacity() + variable.offsets.inner().capacity()
            }
            Self::Vector { items, .. } => items.memory_size(),
        }
    }
}

impl FixedStream {
    pub(crate) fn from_vec<T: ArrowNativeType>(values: Vec<T>) -> Self {
        Self { width: size_of::<T>(), bytes: Buffer::from_vec(values) }
    }

    pub(crate) fn new(width: usize, bytes: Buffer, nulls: Option<&NullBuffer>) -> Self {
        let aligned = !matches!(width, 2 | 4 | 8) || bytes.as_ptr().addr().is_multiple_of(width);
        if aligned && nulls.is_none() {
            return Self { width, bytes };
        }
        let mut copy = MutableBuffer::with_capacity(bytes.len());
        copy.extend_from_slice(&bytes);
        if let Some(nulls) = nulls {
            let first_valid = nulls.valid_indices().next().unwrap_or(0);
            for slot in (!nulls.inner()).set_indices() {
                let neighbour =
                    if slot < first_valid { first_valid } else { slot.saturating_sub(1) };
                copy.copy_within(neighbour * width..(neighbour + 1) * width, slot * width);
            }
        }
        Self { width, bytes: copy.into() }
    }

    pub(crate) fn slice(&self, slots: Range<usize>) -> &[u8] {
        &self.bytes[slots.start * self.width..slots.end * self.width]
    }
}

impl VariableStream {
    fn of<T: ByteArrayType>(
        array: &GenericByteArray<T>,
        nulls: Option<&NullBuffer>,
    ) -> Result<Self> {
        let (offsets, large) = (array.offsets(), size_of::<T::Offset>() == 8);
        let has_bytes = |slot: usize| offsets[slot] != offsets[slot + 1];
        let nulls = nulls.filter(|nulls| (!nulls.inner()).set_indices().any(has_bytes));
        if !large && nulls.is_none() {
            let offsets = offsets.inner().inner().clone().into();
            return Ok(Self { offsets, bytes: array.values().clone(), large });
        }
        Self::build(array.len(), large, |slot, bytes| {
            if nulls.is_none_or(|nulls| nulls.is_valid(slot)) {
                bytes.extend_from_slice(array.value(slot).as_ref());
            }
            Ok(())
        })
    }

    /// Has `write` append each of `count` values in turn.
    pub(crate) fn build(
        count: usize,
        large: bool,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<Self> {
        let (mut offsets, mut bytes) = (Vec::with_capacity(count + 1), Vec::new());
        offsets.push(0);
        for slot in 0..count {
            write(slot, &mut bytes)?;
            offsets.push(grown(bytes.len(), 0)? as i32);
        }
        Ok(Self { offsets: offsets.into(), bytes: Buffer::from_vec(bytes), large })
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn offset_width(&self) -> usize {
        if self.large { 8 } else { 4 }
    }

    #[inline]
    pub(crate) fn value(&self, slot: usize) -> &[u8] {
        self.slice(slot..slot + 1)
    }

    /// The bytes of `slots`, back to back.
    #[inline]
    pub(crate) fn slice(&self, slots: Range<usize>) -> &[u8] {
        &self.bytes[self.offsets[slots.start] as usize..self.offsets[slots.end] as usize]
    }

    pub(crate) fn longest(&self) -> usize {
        let lengths = self.offsets.iter().zip(&self.offsets[1..]).map(|(start, end)| end - start);
        vectorized!(lengths.fold(0, i32::max)) as usize
    }
}
