//! One constant of any Arrow type.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Float32Array, Float64Array, Int8Array, Int16Array,
    Int32Array, Int64Array, NullArray, StringArray, UInt8Array, UInt16Array, UInt32Array,
    UInt64Array, new_null_array,
};
use arrow_schema::DataType;
use pennon_format::{Error, Result};

use crate::eval::plain;
use crate::exact::Exact;

/// A constant: an Arrow array of one element.
#[derive(Clone, Debug)]
pub struct Literal(pub(crate) ArrayRef);

impl Literal {
    /// SQL's `NULL`, which fits every type.
    pub fn null() -> Self {
        Self(Arc::new(NullArray::new(1)))
    }

    pub(crate) fn null_of(data_type: &DataType) -> Self {
        Self(new_null_array(data_type, 1))
    }

    /// Element `index` of `array`. This is the way to dates, timestamps, decimals and lists.
    pub fn from_array(array: &dyn Array, index: usize) -> Result<Self> {
        if index >= array.len() {
            let len = array.len();
            return Err(Error::invalid(format_args!("no element {index} in an array of {len}")));
        }
        plain(array.slice(index, 1)).map(Self)
    }

    /// A number as SQL reads it: `12` is an integer, `1.25` an exact decimal, `1e3` a double.
    pub fn number(text: &str) -> Result<Self> {
        if let Ok(value) = text.parse::<i64>() {
            return Ok(value.into());
        }
        if let Ok(value) = text.parse::<u64>() {
            return Ok(value.into());
        }
        let number = if text.contains(['e', 'E']) {
            text.parse::<f64>().ok().map(Self::from)
        } else {
            Exact::parse(text).and_then(Exact::to_decimal)
        };
        number.ok_or_else(|| {
            Error::invalid(format_args!("{text:?} is not a number of at most 76 digits"))
        })
    }

    /// The value, as an array of one element.
    pub fn as_array(&self) -> &ArrayRef {
        &self.0
    }

    pub(crate) fn data_type(&self) -> &DataType {
        self.0.data_type()
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.logical_null_count() > 0
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        self.0.as_boolean_opt()?.iter().next()?
    }

    /// The value, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        match self.data_type() {
            DataType::Utf8 => self.0.as_string::<i32>().iter().next()?,
            DataType::LargeUtf8 => self.0.as_string::<i64>().iter().next()?,
            DataType::Utf8View => self.0.as_string_view().iter().next()?,
            _ => None,
        }
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

macro_rules! from_rust {
    ($($rust:ty => $array:ty),*) => {$(
        impl From<$rust> for Literal {
            fn from(value: $rust) -> Self {
                Self(Arc::new(<$array>::from(vec![value])))
            }
        }
    )*};
}

from_rust!(
    bool => BooleanArray, f32 => Float32Array, f64 => Float64Array,
    i8 => Int8Array, i16 => Int16Array, i32 => Int32Array, i64 => Int64Array,
    u8 => UInt8Array, u16 => UInt16Array, u32 => UInt32Array, u64 => UInt64Array,
    &str => StringArray, String => StringArray, &[u8] => BinaryArray
);

impl<T: Into<Literal>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::null, T::into)
    }
}
