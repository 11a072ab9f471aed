//! The buffers that decoders write into, which become an Arrow array without another copy.
//!
//! No buffer grows past [`MAX_BYTES`]. That bounds what a few stored bytes can make us allocate,
//! and lets every offset be 32 bits wide until the end.

mod fixed;
mod variable;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, FixedSizeListArray, NullArray, StructArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;
use pennon_format::{Error, Fetched, Result};

pub(crate) use self::fixed::FixedValues;
pub(crate) use self::variable::VariableValues;

/// The most bytes in one buffer, and the most values in one array.
pub(crate) const MAX_BYTES: usize = i32::MAX as usize;
/// The most that is allocated ahead of the values, on the word of a stored count.
const MAX_RESERVED: usize = 256 << 20;

pub(crate) enum Values {
    /// The null type, or a struct without members.
    Null(usize),
    Bits(BooleanBufferBuilder),
    Fixed(FixedValues),
    Variable(VariableValues),
    Vector(Box<VectorValues>),
    /// The members of a packed struct.
    Packed(Vec<Values>),
}

pub(crate) struct VectorValues {
    pub(crate) size: usize,
    /// Of the items, once any have had a bitmap.
    validity: Option<BooleanBufferBuilder>,
    pub(crate) items: Values,
}

impl VectorValues {
    /// Appends the validity of some items, ahead of the items themselves.
    pub(crate) fn append_validity(&mut self, bitmap: &[u8], items: Range<usize>) {
        self.filled_validity().append_packed_range(items, bitmap);
    }

    /// The bitmap, in which the items that came without one are valid.
    fn filled_validity(&mut self) -> &mut BooleanBufferBuilder {
        let validity = self.validity.get_or_insert_with(|| BooleanBufferBuilder::new(0));
        validity.append_n(self.items.len().saturating_sub(validity.len()), true);
        validity
    }
}

/// `len + more`, if an array can hold that.
#[inline]
pub(crate) fn grown(len: usize, more: usize) -> Result<usize> {
    len.checked_add(more)
        .filter(|total| *total <= MAX_BYTES)
        .ok_or_else(|| Error::overflow("the rows take over 2 GiB, which one array cannot hold"))
}

/// The bytes in each value of a type that is stored as plain bytes.
pub(crate) fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::FixedSizeBinary(width) => usize::try_from(*width).ok(),
        other => other.primitive_width(),
    }
}

/// Whether the type is a struct without members, whose pages hold no values.
pub(crate) fn is_memberless(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(members) if members.is_empty())
}

impl Values {
    pub(crate) fn new(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        if let Some(width @ 1..) = fixed_width(data_type) {
            return Ok(Self::Fixed(FixedValues::new(width)));
        }
        Ok(match data_type {
            Null => Self::Null(0),
            Boolean => Self::Bits(BooleanBufferBuilder::new(0)),
            Utf8 | LargeUtf8 | Binary | LargeBinary => Self::Variable(VariableValues::new()),
            FixedSizeList(item, size @ 1..) => Self::Vector(Box::new(VectorValues {
                size: *size as usize,
                validity: None,
                items: Self::new(item.data_type())?,
            })),
            Struct(members) if members.is_empty() => Self::Null(0),
            Struct(members) => Self::Packed(
                members.iter().map(|m| Self::new(m.data_type())).collect::<Result<_>>()?,
            ),
            other => {
                return Err(Error::unsupported(format_args!(
                    "no page holds values of type {other}"
                )));
            }
        })
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Null(len) => *len,
            Self::Bits(bits) => bits.len(),
            Self::Fixed(values) => values.len(),
            Self::Variable(values) => values.len(),
            Self::Vector(vector) => vector.items.len() / vector.size,
            Self::Packed(members) => members[0].len(),
        }
    }

    /// Says that about `total` values will be here in the end. Room is made on the next append.
    pub(crate) fn expect(&mut self, total: usize) {
        match self {
            Self::Fixed(values) => values.expected = total,
            Self::Variable(values) => values.expected = total,
            Self::Vector(vector) => vector.items.expect(total.saturating_mul(vector.size)),
            Self::Packed(members) => members.iter_mut().for_each(|member| member.expect(total)),
            Self::Null(_) | Self::Bits(_) => {}
        }
    }

    /// The bytes in each value, if values are nothing but bytes.
    pub(crate) fn plain_width(&self) -> Option<usize> {
        match self {
            Self::Fixed(values) => Some(values.width),
            Self::Vector(vector) => vector.items.plain_width()?.checked_mul(vector.size),
            _ => None,
        }
    }

    /// Appends whole values of [`Self::plain_width`].
    pub(crate) fn append_plain(&mut self, bytes: &Fetched<'_>) -> Result<()> {
        match self {
            Self::Fixed(values) => values.adopt(bytes),
            Self::Vector(vector) => vector.items.append_plain(bytes),
            _ => Err(mismatch()),
        }
    }

    /// Appends values for slots that are null.
    pub(crate) fn push_blanks(&mut self, count: usize) -> Result<()> {
        match self {
            Self::Null(len) => *len = grown(*len, count)?,
            Self::Bits(bits) => bits.resize(grown(bits.len(), count)?),
            Self::Fixed(values) => drop(values.grow(count)?),
            Self::Variable(values) => values.push_blanks(count)?,
            Self::Vector(vector) => vector.items.push_blanks(count.saturating_mul(vector.size))?,
            Self::Packed(members) => members.iter_mut().try_for_each(|m| m.push_blanks(count))?,
        }
        Ok(())
    }

    /// The array, given the type that [`Self::new`] was given and one validity bit for each value.
    pub(crate) fn finish(
        self,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        Ok(match (self, data_type) {
            // A struct without members is stored as nulls, which stand for valid rows.
            (Self::Null(len), DataType::Struct(_)) => {
                Arc::new(StructArray::new_empty_fields(len, None))
            }
            (Self::Null(len), _) => Arc::new(NullArray::new(len)),
            (Self::Bits(mut bits), _) => Arc::new(BooleanArray::new(bits.finish(), nulls)),
            (Self::Fixed(values), _) => values.finish(data_type, nulls)?,
            (Self::Variable(values), _) => values.finish(data_type, nulls)?,
            (Self::Vector(mut vector), DataType::FixedSizeList(item, size)) => {
                let validity = vector.validity.is_some().then(|| vector.filled_validity().finish());
                let validity = validity.map(NullBuffer::new);
                let items = vector.items.finish(item.data_type(), validity)?;
                let list = FixedSizeListArray::try_new(item.clone(), *size, items, nulls);
                Arc::new(list.map_err(Error::corrupt)?)
            }
            (Self::Packed(values), DataType::Struct(members)) => {
                let arrays = values.into_iter().zip(members);
                let arrays = arrays.map(|(values, member)| values.finish(member.data_type(), None));
                let array =
                    StructArray::try_new(members.clone(), arrays.collect::<Result<_>>()?, nulls);
                Arc::new(array.map_err(Error::corrupt)?)
            }
            _ => return Err(mismatch()),
        })
    }
}

pub(crate) fn mismatch() -> Error {
    Error::corrupt("its encoding does not fit the column's type")
}
