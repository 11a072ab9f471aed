//! The two kinds of dictionary page.
//!
//! In a column of a dictionary type, a key is the number of its item, and a null is a key whose
//! item is null. In a column of text, a key is one byte: 0 for a null, else its item's number plus 1.

use std::sync::Arc;

use arrow_array::types::ArrowDictionaryKeyType;
use arrow_array::{Array, ArrayRef, DictionaryArray, PrimitiveArray, downcast_integer_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use arrow_schema::{ArrowError, DataType};
use deepsize::{Context, DeepSizeOf};
use pennon_format::{Error, Result};

use crate::dictionary::Dictionary;
use crate::values::{FixedValues, Values, mismatch};

#[derive(Debug)]
pub(super) enum Items {
    Typed(ArrayRef),
    /// Binaries, behind an empty one for key 0. A page of nothing but nulls has a null among
    /// them, and only then is there a bitmap.
    Words(Dictionary, Option<NullBuffer>),
}

impl DeepSizeOf for Items {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        match self {
            Self::Typed(items) => items.get_array_memory_size(),
            Self::Words(words, _) => words.deep_size_of_children(context),
        }
    }
}

/// Appends the word of each of `keys`, and returns their validity unless all are valid.
pub(super) fn spell(
    words: &Dictionary,
    nulls: Option<&NullBuffer>,
    keys: &FixedValues,
    out: &mut Values,
) -> Result<Option<BooleanBuffer>> {
    words.check(&DataType::Binary, keys)?;
    words.gather(keys, out)?;
    let keys = keys.typed::<u8>();
    Ok(match nulls {
        None => {
            keys.contains(&0).then(|| BooleanBuffer::collect_bool(keys.len(), |at| keys[at] != 0))
        }
        Some(nulls) => {
            Some(keys.iter().map(|&key| key != 0 && nulls.is_valid(key.into())).collect())
        }
    })
}

/// The dictionary array of stored `keys`, with its nulls in the keys as Arrow users expect.
pub(super) fn keyed(keys: &dyn Array, items: &ArrayRef) -> Result<ArrayRef> {
    downcast_integer_array!(
        keys => keyed_by(keys, items).map_err(Error::corrupt),
        _ => Err(mismatch())
    )
}

fn keyed_by<K: ArrowDictionaryKeyType>(
    keys: &PrimitiveArray<K>,
    items: &ArrayRef,
) -> Result<ArrayRef, ArrowError> {
    let stored = DictionaryArray::try_new(keys.clone(), items.clone())?;
    let Some(valid) = items.logical_nulls().filter(|valid| valid.null_count() > 0) else {
        return Ok(Arc::new(stored));
    };
    // A null at the end is the item that the writer added.
    let kept = items.len() - usize::from(valid.is_null(items.len() - 1));
    let in_range =
        |key: &K::Native| if key.as_usize() < kept { *key } else { K::Native::default() };
    let keys = PrimitiveArray::<K>::new(
        keys.values().iter().map(in_range).collect(),
        stored.logical_nulls(),
    );
    Ok(Arc::new(DictionaryArray::try_new(keys, items.slice(0, kept))?))
}
