//! Builds one Arrow dictionary array from parts that each have their own dictionary.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, PrimitiveArray, UInt64Array, downcast_integer,
    new_empty_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;
use foldhash::HashMap;
use pennon_format::{Error, Result};

use super::Dictionary;
use crate::codec::with_word;
use crate::stream::Stream;
use crate::values::{FixedValues, grown, mismatch};

#[derive(Default)]
pub(crate) struct Keys {
    keys: Vec<u32>,
    /// Each dictionary, with the first slot whose key refers to it. Keys of valid slots are in
    /// range.
    parts: Vec<(ArrayRef, usize)>,
    /// The parts that are no dictionaries but one value for each slot, with repeats and blanks.
    plain_parts: Vec<usize>,
}

impl Keys {
    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    /// Adds slots whose indices were checked against `dictionary`.
    pub(crate) fn add(&mut self, dictionary: &Dictionary, indices: &FixedValues) -> Result<()> {
        self.start_part(&dictionary.array, indices.len())?;
        with_word!(indices.width, T => {
            self.keys.extend(indices.typed::<T>().iter().map(|index| index.as_usize() as u32));
        });
        Ok(())
    }

    /// Adds one slot for each of `values`.
    pub(crate) fn add_plain(&mut self, values: ArrayRef) -> Result<()> {
        self.start_part(&values, values.len())?;
        self.plain_parts.push(self.parts.len() - 1);
        self.keys.extend(0..values.len() as u32);
        Ok(())
    }

    fn start_part(&mut self, values: &ArrayRef, slots: usize) -> Result<()> {
        grown(4 * self.keys.len(), slots.saturating_mul(4))?;
        grown(0, values.len())?;
        let same = |last: &ArrayRef| {
            Arc::ptr_eq(last, values) || last.to_data().ptr_eq(&values.to_data()) || last == values
        };
        if !self.parts.last().is_some_and(|(last, _)| same(last)) {
            self.parts.push((values.clone(), self.keys.len()));
        }
        Ok(())
    }

    /// Fails with [`Error::Overflow`] if the rows use more values than the key type can number.
    pub(crate) fn finish(
        mut self,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let DataType::Dictionary(key_type, value_type) = data_type else { return Err(mismatch()) };
        let bits =
            8 * key_type.primitive_width().unwrap_or(0) - usize::from(key_type.is_signed_integer());
        let capacity = 1usize << bits.min(31);
        let items: usize = self.parts.iter().map(|(values, _)| values.len()).sum();
        let values = match &self.parts[..] {
            [] => new_empty_array(value_type),
            [(only, _)] if items <= capacity && self.plain_parts.is_empty() => only.clone(),
            // Unused items, such as the categories of a data frame, stay where that is cheap.
            _ => match (items <= 4 * self.keys.len() + 1024)
                .then(|| self.merge(nulls.as_ref(), true, capacity))
            {
                Some(Ok(values)) => values,
                _ => self.merge(nulls.as_ref(), false, capacity)?,
            },
        };
        macro_rules! array {
            ($key:ty) => {{
                let keys =
                    self.keys.iter().map(|&key| ArrowNativeType::usize_as(key as usize)).collect();
                let array =
                    DictionaryArray::try_new(PrimitiveArray::<$key>::new(keys, nulls), values);
                Ok(Arc::new(array.map_err(Error::corrupt)?))
            }};
        }
        downcast_integer! { key_type.as_ref() => (array), _ => Err(mismatch()) }
    }

    /// Renumbers the keys for one dictionary without repeats, and returns that. On failure the
    /// keys are as they were.
    fn merge(
        &mut self,
        nulls: Option<&NullBuffer>,
        keep_unused: bool,
        capacity: usize,
    ) -> Result<ArrayRef> {
        let streams = self.parts.iter().map(|(values, _)| Stream::of(values, None));
        let streams = streams.collect::<Result<Vec<_>>>()?;
        let mut numbers = HashMap::<Option<&[u8]>, u32>::default();
        let (mut keys, mut chosen) = (vec![0; self.keys.len()], Vec::new());
        for (part, ((values, start), stream)) in self.parts.iter().zip(&streams).enumerate() {
            let (mut known, mut firsts) = (vec![None; values.len()], Vec::new());
            let mut number = |item: usize| {
                *known[item].get_or_insert_with(|| {
                    let next = numbers.len() as u32;
                    let value = stream.value(item).filter(|_| values.is_valid(item));
                    *numbers.entry(value).or_insert_with(|| {
                        firsts.push(item as u64);
                        next
                    })
                })
            };
            if keep_unused && self.plain_parts.binary_search(&part).is_err() {
                (0..values.len()).for_each(|item| _ = number(item));
            }
            let end = self.parts.get(part + 1).map_or(keys.len(), |(_, next)| *next);
            for slot in (*start..end).filter(|&slot| nulls.is_none_or(|nulls| nulls.is_valid(slot)))
            {
                let item = self.keys[slot] as usize;
                keys[slot] = if item < values.len() { number(item) } else { 0 };
            }
            let firsts = UInt64Array::from(firsts);
            chosen.push(arrow_select::take::take(values, &firsts, None).map_err(Error::overflow)?);
        }
        if numbers.len() > capacity {
            return Err(Error::overflow(format_args!(
                "the rows have {} distinct values, and the dictionary's keys can number {capacity}",
                numbers.len()
            )));
        }
        let chosen: Vec<&dyn Array> = chosen.iter().map(AsRef::as_ref).collect();
        let values = arrow_select::concat::concat(&chosen).map_err(Error::overflow)?;
        self.keys = keys;
        Ok(values)
    }
}

/// Concatenates dictionary arrays of one type, whose values are of no nested type.
///
/// Equal dictionaries are kept as they are, and others are merged without repeats. The error is
/// [`Error::Overflow`] if the key type cannot number the values that the rows use.
pub(crate) fn concat_dictionaries(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    let (mut keys, mut nulls) = (Keys::default(), NullBufferBuilder::new(0));
    let first = pieces.first().ok_or_else(|| Error::invalid("there is nothing to concatenate"))?;
    for piece in pieces {
        let same_type =
            piece.as_any_dictionary_opt().filter(|_| piece.data_type() == first.data_type());
        let piece = same_type
            .ok_or_else(|| Error::invalid("the arrays are not dictionaries of one type"))?;
        match piece.logical_nulls() {
            Some(own) => nulls.append_buffer(&own),
            None => nulls.append_n_non_nulls(piece.len()),
        }
        if piece.logical_null_count() == piece.len() {
            keys.keys.resize(keys.len() + piece.len(), 0);
        } else {
            keys.start_part(piece.values(), piece.len())?;
            keys.keys.extend(piece.normalized_keys().into_iter().map(|key| key as u32));
        }
    }
    keys.finish(first.data_type(), nulls.finish())
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use arrow_array::types::{Int8Type, Int32Type};
    use arrow_array::{Int8Array, Int32Array};

    use super::*;

    fn piece(values: Range<i32>, used: i8) -> ArrayRef {
        let values = Arc::new(Int32Array::from_iter_values(values));
        Arc::new(DictionaryArray::new(Int8Array::from_iter_values(0..used), values))
    }

    fn cells(array: &ArrayRef) -> (Vec<i32>, usize) {
        let array = array.as_dictionary::<Int8Type>();
        let values = array.values().as_primitive::<Int32Type>();
        (array.keys_iter().map(|key| values.value(key.unwrap())).collect(), values.len())
    }

    #[test]
    fn merges_without_repeats_and_drops_unused_items_only_to_fit() {
        let merged = concat_dictionaries(&[piece(0..4, 2), piece(1..6, 2)]).unwrap();
        assert_eq!(cells(&merged), (vec![0, 1, 1, 2], 6));
        let merged = concat_dictionaries(&[piece(0..100, 2), piece(100..200, 1)]).unwrap();
        assert_eq!(cells(&merged), (vec![0, 1, 100], 3));
        let too_many = concat_dictionaries(&[piece(0..100, 100), piece(100..200, 100)]);
        assert!(matches!(too_many, Err(Error::Overflow { .. })));
    }
}
