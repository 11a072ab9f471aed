//! Finds a page's distinct values, and gives up early if there are too many.

use std::hash::Hash;

use arrow_buffer::Buffer;
use foldhash::{HashMap, HashMapExt};

use crate::codec::with_word;
use crate::stream::{FixedStream, Stream, VariableStream};

/// Indices have at most 16 bits.
const MAX_ITEMS: usize = 1 << 16;
/// When the first values hardly ever repeat, there are more distinct ones than that.
const PROBE: usize = 4096;

/// The distinct values in order of appearance and the index of each slot, if there are no more
/// than `limit`.
pub(crate) fn build(values: &Stream, limit: usize) -> Option<(Stream, FixedStream)> {
    let limit = limit.min(MAX_ITEMS);
    let (items, indices) = match values {
        Stream::Fixed(values) => {
            let (firsts, indices) = match values.width {
                1 | 2 | 4 | 8 => {
                    with_word!(values.width, T => number(values.bytes.typed_data::<T>().iter().copied(), limit))
                }
                16 => number(
                    values.bytes.as_chunks().0.iter().map(|v| u128::from_le_bytes(*v)),
                    limit,
                ),
                width => number(values.bytes.chunks_exact(width), limit),
            }?;
            let bytes: Vec<u8> =
                firsts.iter().flat_map(|&slot| values.slice(slot..slot + 1)).copied().collect();
            (Stream::Fixed(FixedStream::new(values.width, Buffer::from_vec(bytes), None)), indices)
        }
        Stream::Variable(values) => {
            let slots = 0..values.len();
            let (firsts, indices) = match values.longest() {
                ..8 => number(slots.map(|slot| short_key(values, slot)), limit),
                _ => number(slots.map(|slot| values.value(slot)), limit),
            }?;
            let items = VariableStream::build(firsts.len(), values.large, |item, out| {
                out.extend_from_slice(values.value(firsts[item]));
                Ok(())
            });
            (Stream::Variable(items.ok()?), indices)
        }
        Stream::Bits(_) | Stream::Vector { .. } => return None,
    };
    let indices = match items.len() {
        ..=256 => FixedStream::from_vec(indices.iter().map(|&index| index as u8).collect()),
        _ => FixedStream::from_vec(indices),
    };
    Some((items, indices))
}

/// A value of under 8 bytes, and its length, as one number.
#[inline]
fn short_key(values: &VariableStream, slot: usize) -> u64 {
    let value = values.value(slot);
    let word = match values.bytes[values.offsets[slot] as usize..].first_chunk::<8>() {
        Some(word) => u64::from_le_bytes(*word) & !(u64::MAX << (8 * value.len())),
        None => value.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    word << 8 | value.len() as u64
}

/// Numbers the distinct keys. Returns the slot in which each first occurs, and each slot's number.
fn number<K: Hash + Eq>(
    keys: impl ExactSizeIterator<Item = K>,
    limit: usize,
) -> Option<(Vec<usize>, Vec<u16>)> {
    let (mut numbers, mut firsts) = (HashMap::<K, u16>::with_capacity(limit.min(256)), Vec::new());
    let mut indices = vec![0; keys.len()];
    for (slot, (key, index)) in keys.zip(&mut indices).enumerate() {
        if let Some(number) = numbers.get(&key) {
            *index = *number;
            continue;
        }
        if firsts.len() >= limit || (firsts.len() == PROBE && slot < PROBE + PROBE / 50) {
            return None;
        }
        *index = firsts.len() as u16;
        numbers.insert(key, *index);
        firsts.push(slot);
    }
    Some((firsts, indices))
}
