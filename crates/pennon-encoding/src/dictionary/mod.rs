//! Dictionaries: a page's distinct values, stored once, with an index in each slot.

mod build;
mod keys;
mod short;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use deepsize::{Context, DeepSizeOf};
use pennon_format::{Fetched, Result, ensure_intact};

pub(crate) use self::build::build;
pub(crate) use self::keys::{Keys, concat_dictionaries};
use self::short::ShortText;
use crate::codec::bitpack::Word;
use crate::codec::with_word;
use crate::stream::Stream;
use crate::values::{FixedValues, Values, mismatch};
use crate::vectorized;

/// The decoded items of a page's dictionary, or the one value of a constant page.
#[derive(Debug)]
pub(crate) struct Dictionary {
    array: ArrayRef,
    /// The same items.
    items: Stream,
    short: Option<ShortText>,
}

impl Dictionary {
    pub(crate) fn new(values: Values, value_type: &DataType) -> Result<Self> {
        let array = values.finish(value_type, None)?;
        let items = Stream::of(&array, None).map_err(|_| mismatch())?;
        let short = if let Stream::Variable(text) = &items { ShortText::new(text) } else { None };
        Ok(Self { array, items, short })
    }

    /// Checks what [`Self::gather`] relies on.
    pub(crate) fn check(&self, value_type: &DataType, indices: &FixedValues) -> Result<()> {
        ensure_intact!(self.array.data_type() == value_type, "it is read as two different types");
        let highest = with_word!(indices.width, T => {
            vectorized!(indices.typed::<T>().iter().copied().fold(0, T::max)).as_usize()
        });
        let items = self.array.len();
        ensure_intact!(highest < items || indices.len() == 0, "it names item {highest} of {items}");
        Ok(())
    }

    pub(crate) fn gather(&self, indices: &FixedValues, out: &mut Values) -> Result<()> {
        with_word!(indices.width, T => self.gather_as::<T>(indices.typed(), out))
    }

    fn gather_as<T: Word>(&self, indices: &[T], out: &mut Values) -> Result<()> {
        match (&self.items, out) {
            (Stream::Fixed(items), Values::Fixed(out))
                if items.width.is_power_of_two() && items.width <= 16 =>
            {
                let gather = match items.width {
                    1 => gather_fixed::<T, 1>,
                    2 => gather_fixed::<T, 2>,
                    4 => gather_fixed::<T, 4>,
                    8 => gather_fixed::<T, 8>,
                    _ => gather_fixed::<T, 16>,
                };
                gather(&items.bytes, indices, out.grow(indices.len())?);
                Ok(())
            }
            (Stream::Variable(items), Values::Variable(out)) => match &self.short {
                Some(short) => short.gather(indices, out),
                None => {
                    indices.iter().try_for_each(|index| out.push(items.value(index.as_usize())))
                }
            },
            (items, out) => {
                indices.iter().try_for_each(|index| copy(items, index.as_usize(), 1, out))
            }
        }
    }
}

impl DeepSizeOf for Dictionary {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        let copied = matches!(&self.items, Stream::Variable(items) if items.large);
        self.array.get_array_memory_size()
            + if copied { self.items.memory_size() } else { 0 }
            + self.short.as_ref().map_or(0, ShortText::memory_size)
    }
}

fn gather_fixed<T: Word, const WIDTH: usize>(items: &[u8], indices: &[T], out: &mut [u8]) {
    let items = items.as_chunks::<WIDTH>().0;
    for (out, index) in out.as_chunks_mut::<WIDTH>().0.iter_mut().zip(indices) {
        *out = items[index.as_usize()];
    }
}

/// Appends the `index`th run of `count` items.
fn copy(items: &Stream, index: usize, count: usize, out: &mut Values) -> Result<()> {
    let range = index * count..(index + 1) * count;
    match (items, out) {
        (Stream::Fixed(items), out) => out.append_plain(&Fetched::Borrowed(items.slice(range)))?,
        (Stream::Bits(bits), Values::Bits(out)) => {
            range.for_each(|bit| out.append(bits.value(bit)))
        }
        (Stream::Vector { size, validity, items }, Values::Vector(out)) => {
            if let Some(validity) = validity {
                let first = validity.offset() + range.start * size;
                out.append_validity(validity.values(), first..first + count * size);
            }
            copy(items, index, count * size, &mut out.items)?;
        }
        _ => return Err(mismatch()),
    }
    Ok(())
}
