//! Dictionaries: a page's distinct values, stored once, with an index in each slot.

mod build;
mod keys;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_schema::DataType;
use deepsize::{Context, DeepSizeOf};
use pennon_format::{Fetched, Result, ensure_intact};

pub(crate) use self::build::build;
pub(crate) use self::keys::Keys;
pub use self::keys::concat_dictionaries;
use crate::codec::bitpack::Word;
use crate::codec::with_word;
use crate::stream::{Stream, VariableStream};
use crate::values::{FixedValues, Values, VariableValues, grown, mismatch};

/// Text up to this long is copied at a fixed length, which needs no call and no branch.
const SHORT: usize = 32;

/// The decoded items of a page's dictionary, or the one value of a constant page.
#[derive(Debug)]
pub(crate) struct Dictionary {
    array: ArrayRef,
    /// The same items. If they are short text, [`SHORT`] spare bytes follow the last.
    items: Stream,
    longest: usize,
}

impl Dictionary {
    pub(crate) fn new(values: Values, value_type: &DataType) -> Result<Self> {
        let array = values.finish(value_type, None)?;
        let (mut items, mut longest) = (Stream::of(&array, None).map_err(|_| mismatch())?, 0);
        if let Stream::Variable(items) = &mut items {
            longest = items.longest();
            if longest <= SHORT {
                items.bytes = Buffer::from_vec([&items.bytes[..], &[0; SHORT]].concat());
            }
        }
        Ok(Self { array, items, longest })
    }

    /// Checks what [`Self::gather`] relies on.
    pub(crate) fn check(&self, value_type: &DataType, indices: &FixedValues) -> Result<()> {
        ensure_intact!(self.array.data_type() == value_type, "it is read as two different types");
        let highest = with_word!(indices.width, T => {
            indices.typed::<T>().iter().fold(0, |highest: T, &index| highest.max(index)).as_usize()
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
            (Stream::Variable(items), Values::Variable(out)) => match self.longest {
                ..=8 => gather_short::<T, 8>(items, self.longest, indices, out),
                9..=SHORT => gather_short::<T, SHORT>(items, self.longest, indices, out),
                _ => indices.iter().try_for_each(|index| out.push(items.value(index.as_usize()))),
            },
            (items, out) => {
                indices.iter().try_for_each(|index| copy(items, index.as_usize(), 1, out))
            }
        }
    }
}

impl DeepSizeOf for Dictionary {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        let copied =
            matches!(&self.items, Stream::Variable(items) if items.large || self.longest <= SHORT);
        self.array.get_array_memory_size() + if copied { self.items.memory_size() } else { 0 }
    }
}

fn gather_fixed<T: Word, const WIDTH: usize>(items: &[u8], indices: &[T], out: &mut [u8]) {
    let items = items.as_chunks::<WIDTH>().0;
    for (out, index) in out.as_chunks_mut::<WIDTH>().0.iter_mut().zip(indices) {
        *out = items[index.as_usize()];
    }
}

/// No item is longer than `longest`, which is at most `COPIED`.
fn gather_short<T: Word, const COPIED: usize>(
    items: &VariableStream,
    longest: usize,
    indices: &[T],
    out: &mut VariableValues,
) -> Result<()> {
    let (mut end, count) = (out.bytes.len(), out.ends.len());
    let most = grown(end, indices.len() * longest + COPIED)?;
    out.reserve(indices.len(), most - end)?;
    out.bytes.resize(most, 0);
    out.ends.resize(count + indices.len(), 0);
    let (offsets, source, bytes) = (&items.offsets[..], &items.bytes[..], &mut out.bytes[..]);
    for (index, out_end) in indices.iter().zip(&mut out.ends[count..]) {
        let index = index.as_usize();
        let (next, start) = (offsets[index + 1] as u32 as usize, offsets[index] as u32 as usize);
        bytes[end..end + COPIED].copy_from_slice(&source[start..start + COPIED]);
        end += next - start;
        *out_end = end as i32;
    }
    out.bytes.truncate(end);
    Ok(())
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
