//! Finds a page's distinct values, and gives up early if there are too many.

use std::hash::Hash;

use arrow_buffer::Buffer;
use foldhash::{HashMap, HashMapExt};

use crate::codec::bitpack::{Word, load};
use crate::codec::with_word;
use crate::stream::{FixedStream, Stream, VariableStream};

/// Indices have at most 16 bits.
const MAX_ITEMS: usize = 1 << 16;
/// When the first values hardly ever repeat, there are more distinct ones than that. Each pair is
/// a number of distinct values, and the repeats that must have come by then.
const PROBES: [(usize, usize); 2] = [(1024, 1), (4096, 81)];
/// The most slots in the cache ahead of the hash table.
const CACHE_SLOTS: usize = 1 << 13;

/// The slot in which each distinct value first occurs, and each slot's number.
type Numbered = Option<(Vec<usize>, Vec<u16>)>;

/// The distinct values in order of appearance and the index of each slot, if there are no more
/// than `limit`.
pub(crate) fn build(values: &Stream, limit: usize) -> Option<(Stream, FixedStream)> {
    let limit = limit.min(MAX_ITEMS);
    let (items, indices) = match values {
        Stream::Fixed(values) => {
            let (firsts, indices) = match values.width {
                1 | 2 | 4 | 8 => {
                    with_word!(values.width, T => number_words::<T>(values.bytes.typed_data(), limit))
                }
                16 => {
                    let halves = |value: &[u8; 16]| [load(value, 0), load(value, 1)];
                    number_short(values.bytes.as_chunks().0.iter().map(halves), limit)
                }
                width => number_long(values.bytes.chunks_exact(width), limit),
            }?;
            let bytes: Vec<u8> =
                firsts.iter().flat_map(|&slot| values.slice(slot..slot + 1)).copied().collect();
            (Stream::Fixed(FixedStream::new(values.width, Buffer::from_vec(bytes), None)), indices)
        }
        Stream::Variable(values) => {
            let (firsts, indices) = match values.longest() {
                ..8 => number_short(padded::<1>(values), limit),
                8..16 => number_short(padded::<2>(values), limit),
                16..32 => number_short(padded::<4>(values), limit),
                _ => number_long((0..values.len()).map(|slot| values.value(slot)), limit),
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

/// Each value filled up with zeros, and with its length in the last byte, which none may reach.
fn padded<const WORDS: usize>(
    values: &VariableStream,
) -> impl ExactSizeIterator<Item = [u64; WORDS]> + Clone {
    const MASKS: [[u8; 32]; 2] = [[0xff; 32], [0; 32]];
    let bytes = values.bytes.as_slice();
    values.offsets.windows(2).map(
        #[inline(always)]
        move |ends| {
            let (start, len) = (ends[0] as u32 as usize, (ends[1] - ends[0]) as usize % 32);
            let mask = &MASKS.as_flattened()[32 - len..];
            let mut words = match bytes.get(start..start + 8 * WORDS) {
                Some(window) => std::array::from_fn(|at| load(window, at)),
                None => last_words(&bytes[start..start + len]),
            };
            for (at, word) in words.iter_mut().enumerate() {
                *word &= load::<u64>(mask, at);
            }
            words[WORDS - 1] |= (len as u64) << 56;
            words
        },
    )
}

#[cold]
fn last_words<const WORDS: usize>(value: &[u8]) -> [u64; WORDS] {
    let mut words = [0; WORDS];
    bytemuck::cast_slice_mut(&mut words)[..value.len()].copy_from_slice(value);
    words
}

fn number_words<T: Word>(values: &[T], limit: usize) -> Numbered {
    number_short(values.iter().map(|&value| [value.into()]), limit)
}

/// Most keys are found in a cache with one place for each, at a third of a hash table's cost.
#[inline(never)]
fn number_short<const WORDS: usize>(
    keys: impl ExactSizeIterator<Item = [u64; WORDS]> + Clone,
    limit: usize,
) -> Numbered {
    let count = keys.len();
    let (mut numbering, mut indices) = (Numbering::new(keys.clone(), limit), vec![0; count]);
    let Some(first) = keys.clone().next() else { return Some((numbering.firsts, indices)) };
    let slots = (4 * limit).next_power_of_two().clamp(2, CACHE_SLOTS);
    let mut cache = vec![(first, numbering.of(first, 0)?); slots];
    let mut rest = keys.zip(indices.iter_mut());
    while let Some((key, index)) = number_cached(&mut rest, &cache) {
        let slot = count - rest.len() - 1;
        *index = numbering.of(key, slot)?;
        cache[cache_place(&key, slots)] = (key, *index);
    }
    Some((numbering.firsts, indices))
}

/// Numbers keys up to the first that the cache lacks, which it gives. With no call in it, the loop
/// keeps all that it needs in registers.
#[inline(always)]
fn number_cached<'a, const WORDS: usize>(
    keys: &mut impl Iterator<Item = ([u64; WORDS], &'a mut u16)>,
    cache: &[([u64; WORDS], u16)],
) -> Option<([u64; WORDS], &'a mut u16)> {
    for (key, index) in keys {
        let (cached, number) = &cache[cache_place(&key, cache.len())];
        if (0..WORDS).fold(0, |differ, at| differ | cached[at] ^ key[at]) != 0 {
            return Some((key, index));
        }
        *index = *number;
    }
    None
}

/// `slots` is a power of two.
#[inline(always)]
fn cache_place<const WORDS: usize>(key: &[u64; WORDS], slots: usize) -> usize {
    let folded = key.iter().fold(0, |hash: u64, word| hash.rotate_left(23) ^ word);
    let hash = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_SLOTS.ilog2());
    hash as usize & (slots - 1)
}

fn number_long<'a>(
    keys: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    limit: usize,
) -> Numbered {
    let (mut numbering, mut indices) =
        (Numbering::new(keys.clone(), limit), Vec::with_capacity(keys.len()));
    for (slot, key) in keys.enumerate() {
        indices.push(numbering.of(key, slot)?);
    }
    Some((numbering.firsts, indices))
}

struct Numbering<K> {
    numbers: HashMap<K, u16>,
    firsts: Vec<usize>,
    limit: usize,
    probes: &'static [(usize, usize)],
}

impl<K: Hash + Eq> Numbering<K> {
    fn new(mut keys: impl Iterator<Item = K>, limit: usize) -> Self {
        // Values that come in a long cycle, such as each day's sensors, repeat only later.
        let period = keys.next().and_then(|first| keys.take(limit).position(|key| key == first));
        let probes = if period >= Some(PROBES[0].0 - 1) { &[] } else { &PROBES[..] };
        let numbers = HashMap::with_capacity(limit.min(PROBES[0].0));
        Self { numbers, firsts: Vec::new(), limit, probes }
    }

    /// The number of the key in `slot`, or `None` to give up.
    #[inline(never)]
    fn of(&mut self, key: K, slot: usize) -> Option<u16> {
        if let Some(number) = self.numbers.get(&key) {
            return Some(*number);
        }
        let number = self.firsts.len();
        let is_hopeless = |&(distinct, repeats): &_| number == distinct && slot - number < repeats;
        if number >= self.limit || self.probes.iter().any(is_hopeless) {
            return None;
        }
        self.numbers.insert(key, number as u16);
        self.firsts.push(slot);
        Some(number as u16)
    }
}

#[cfg(test)]
mod tests {
    use arrow_buffer::ArrowNativeType;

    use super::*;

    /// Values differ only in their length or in one byte, and outnumber the places in the cache.
    #[test]
    fn each_value_has_one_item_whatever_its_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        for longest in [0, 1, 7, 8, 15, 16, 31, 32] {
            let values = VariableStream::build(30_000, false, |_, out| {
                let mut value = vec![0; rng.usize(..=longest)];
                if let Some(at) = rng.choice(0..value.len()) {
                    value[at] = rng.u8(..40);
                }
                out.extend(value);
                Ok(())
            });
            let values = Stream::Variable(values.unwrap());
            let (items, indices) = build(&values, MAX_ITEMS).unwrap();
            let index =
                |slot| with_word!(indices.width, T => load::<T>(&indices.bytes, slot).as_usize());
            let all = (0..values.len()).map(|slot| values.value(slot));
            assert!(all.clone().eq((0..values.len()).map(|slot| items.value(index(slot)))));
            assert_eq!(std::collections::HashSet::<_>::from_iter(all).len(), items.len());
            assert!(build(&values, items.len() - 1).is_none());
        }
    }

    #[test]
    fn a_long_cycle_gets_a_dictionary_and_distinct_values_get_none() {
        let items = |period: u32| {
            let values = FixedStream::from_vec(Vec::from_iter((0..40_000).map(|n| n % period)));
            build(&Stream::Fixed(values), MAX_ITEMS).map(|(items, _)| items.len())
        };
        assert_eq!(
            [1024, 1025, 9000, 40_000].map(items),
            [Some(1024), Some(1025), Some(9000), None]
        );
    }
}
