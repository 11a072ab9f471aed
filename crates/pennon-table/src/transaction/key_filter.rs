//! The Bloom filter by which concurrent upserts find out that they inserted the same key.

use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use pennon_format::FieldId;
use pennon_format::pb::table::transaction::{self as pb, key_existence_filter::Data};
use prost::Message;
use twox_hash::XxHash64;

const BLOCKS: usize = 1024;
const BLOCK_BYTES: usize = 32;
/// What Lance sizes its filter for. It compares only filters that agree in these.
const ITEMS: u64 = 8192;
const PROBABILITY: f64 = 0.00057;
/// Those of Parquet's split-block filter.
const SALTS: [u32; 8] = [
    0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31,
];

/// The primary keys that an [`Update`](crate::Update) inserts.
#[derive(Clone, PartialEq, Eq)]
pub struct KeyFilter {
    fields: Vec<FieldId>,
    blocks: Vec<[u32; 8]>,
}

impl KeyFilter {
    /// An empty filter for keys made of `fields`.
    pub fn new(fields: Vec<FieldId>) -> Self {
        Self { fields, blocks: vec![[0; 8]; BLOCKS] }
    }

    /// Adds the keys in `columns`, one array for each field. As in Lance, it leaves out keys with
    /// a null, and those not made of text, bytes and integers of 32 or 64 bits.
    pub fn insert(&mut self, columns: &[ArrayRef]) {
        let mut key = Vec::new();
        for row in 0..columns.iter().map(|column| column.len()).min().unwrap_or(0) {
            key.clear();
            let spelled = match columns {
                [column] => spell(column, row, &mut key),
                _ => spell_parts(columns.iter().map(|column| (column, row)), &mut key),
            };
            if spelled.is_some() {
                let hash = XxHash64::oneshot(0, &key);
                let block = &mut self.blocks[(((hash >> 32) * BLOCKS as u64) >> 32) as usize];
                for (word, salt) in block.iter_mut().zip(SALTS) {
                    *word |= 1 << ((hash as u32).wrapping_mul(salt) >> 27);
                }
            }
        }
    }

    /// Whether one key could be in both. A key sets a bit in each word of its block, so a block
    /// in which any pair of words is disjoint holds no common key.
    pub(super) fn may_meet(&self, theirs: &pb::KeyExistenceFilter) -> bool {
        let Some(Data::Bloom(bloom)) = &theirs.data else { return true };
        let same_fields = self.fields.iter().map(|id| id.0).eq(theirs.field_ids.iter().copied());
        if !same_fields || bloom.bitmap.len() != BLOCKS * BLOCK_BYTES {
            return true;
        }
        self.blocks.iter().zip(bloom.bitmap.as_chunks::<BLOCK_BYTES>().0).any(|(ours, theirs)| {
            let theirs = theirs.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
            ours.iter().zip(theirs).all(|(ours, theirs)| ours & theirs != 0)
        })
    }

    /// The filter as a transaction stores it, to carry it to the process that commits.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_message().encode_to_vec()
    }

    /// The filter that [`to_bytes`](Self::to_bytes) gave these bytes for, if they are such.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let message = pb::KeyExistenceFilter::decode(bytes).ok()?;
        let Some(Data::Bloom(bloom)) = message.data else { return None };
        let word = |word: &[u8; 4]| u32::from_le_bytes(*word);
        let words: Vec<_> = bloom.bitmap.as_chunks::<4>().0.iter().map(word).collect();
        (bloom.bitmap.len() == BLOCKS * BLOCK_BYTES).then(|| Self {
            fields: message.field_ids.into_iter().map(FieldId).collect(),
            blocks: words.as_chunks::<8>().0.to_vec(),
        })
    }

    pub(super) fn to_message(&self) -> pb::KeyExistenceFilter {
        let bloom = pb::BloomFilter {
            bitmap: self.blocks.iter().flatten().flat_map(|word| word.to_le_bytes()).collect(),
            num_bits: (BLOCKS * BLOCK_BYTES * 8) as u32,
            number_of_items: ITEMS,
            probability: PROBABILITY,
        };
        let field_ids = self.fields.iter().map(|id| id.0).collect();
        pb::KeyExistenceFilter { field_ids, data: Some(Data::Bloom(bloom)) }
    }
}

impl fmt::Debug for KeyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyFilter").field("fields", &self.fields).finish_non_exhaustive()
    }
}

/// Appends the bytes that Lance hashes for one value, if it hashes that value at all.
fn spell(array: &ArrayRef, row: usize, key: &mut Vec<u8>) -> Option<()> {
    if array.is_null(row) {
        return None;
    }
    let items = |items: ArrayRef, key: &mut Vec<u8>| {
        spell_parts((0..items.len()).map(|item| (&items, item)), key)
    };
    match array.data_type() {
        DataType::Int32 => {
            key.extend(i64::from(array.as_primitive::<Int32Type>().value(row)).to_le_bytes());
        }
        DataType::UInt32 => {
            key.extend(u64::from(array.as_primitive::<UInt32Type>().value(row)).to_le_bytes());
        }
        DataType::Int64 => key.extend(array.as_primitive::<Int64Type>().value(row).to_le_bytes()),
        DataType::UInt64 => key.extend(array.as_primitive::<UInt64Type>().value(row).to_le_bytes()),
        DataType::Utf8 => key.extend(array.as_string::<i32>().value(row).bytes()),
        DataType::LargeUtf8 => key.extend(array.as_string::<i64>().value(row).bytes()),
        DataType::Binary => key.extend(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => key.extend(array.as_binary::<i64>().value(row)),
        DataType::List(_) => items(array.as_list::<i32>().value(row), key)?,
        DataType::LargeList(_) => items(array.as_list::<i64>().value(row), key)?,
        DataType::Struct(_) => {
            spell_parts(array.as_struct().columns().iter().map(|member| (member, row)), key)?;
        }
        _ => return None,
    }
    Some(())
}

fn spell_parts<'a>(
    mut parts: impl Iterator<Item = (&'a ArrayRef, usize)>,
    key: &mut Vec<u8>,
) -> Option<()> {
    parts.try_for_each(|(array, row)| spell(array, row, key).map(|()| key.push(0)))
}
