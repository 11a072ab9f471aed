//! Turns rows into one stored set of ids for each key.
//!
//! Keys that are bytes are first numbered through hash tables. One counting pass of the radix sort
//! then brings the ids of up to 2,048 keys together, still in ascending order.

use foldhash::{HashMap, HashMapExt};

use crate::parallel::{parallel, threads_for};
use crate::row_set::stored::encode_sorted;
use crate::scalar::sort::{Pair, cut, sort_pairs};
use crate::scalar::values::{Entries, Value, Values};

/// The distinct keys of `pieces`, in no order, with their sets.
pub(super) fn group(mut pieces: Vec<Entries>, threads: usize) -> Vec<Entries> {
    let Some(empty) = pieces.first().map(|piece| piece.keys.emptied()) else { return Vec::new() };
    let rows = pieces.iter().map(Entries::len).sum();
    let threads = threads_for(rows, threads);
    let names = matches!(empty, Values::Bytes { .. }).then(|| number(&mut pieces, threads));

    let mut pairs = sort_pairs(pieces, threads);
    parallel(cut(&mut pairs, rows / threads / 4, |key| key), threads, |pairs: &mut [Pair]| {
        let mut sets = Entries { keys: empty.clone(), values: Values::no_bytes() };
        let mut ids = Vec::new();
        for run in pairs.chunk_by(|a, b| a.0 == b.0) {
            let key = run[0].0;
            let key = names.as_ref().map_or(Value::Word(key), |names| names.get(key as usize));
            ids.clear();
            ids.extend(run.iter().map(|(_, id)| id));
            push_set(&mut sets, key, &mut ids);
        }
        sets
    })
}

/// Adds the set of `ids`, which may repeat and come in any order, unless there are none.
pub(super) fn push_set(sets: &mut Entries, key: Value<'_>, ids: &mut Vec<u64>) {
    if !ids.is_sorted_by(|a, b| a < b) {
        ids.sort_unstable();
        ids.dedup();
    }
    if !ids.is_empty() {
        sets.keys.push(key);
        sets.values.push_with(|bytes| encode_sorted(ids, bytes));
    }
}

/// Gives distinct keys the numbers from 0 up.
struct Numbering<'a> {
    numbers: HashMap<&'a [u8], u64>,
    names: Values,
}

impl<'a> Numbering<'a> {
    fn new() -> Self {
        Self { numbers: HashMap::new(), names: Values::no_bytes() }
    }

    fn of(&mut self, keys: &'a Values) -> Vec<u64> {
        let number = |key: Value<'a>| {
            *self.numbers.entry(key.bytes()).or_insert_with(|| {
                self.names.push(key);
                self.names.len() as u64 - 1
            })
        };
        keys.iter().map(number).collect()
    }
}

/// Replaces the keys of `pieces` by numbers, and returns the key of each number.
fn number(pieces: &mut [Entries], threads: usize) -> Values {
    let share = pieces.len().div_ceil(threads);
    let (names, numbers): (Vec<_>, Vec<_>) = parallel(pieces.chunks(share), threads, |pieces| {
        let mut own = Numbering::new();
        let numbers: Vec<_> = pieces.iter().map(|piece| own.of(&piece.keys)).collect();
        (own.names, numbers)
    })
    .into_iter()
    .unzip();

    let mut all = Numbering::new();
    let common: Vec<_> = names.iter().map(|names| all.of(names)).collect();
    let shares = pieces.chunks_mut(share).zip(numbers).zip(common);
    parallel(shares, threads, |((pieces, numbers), common)| {
        for (piece, own) in pieces.iter_mut().zip(numbers) {
            piece.keys = Values::Words(own.into_iter().map(|n| common[n as usize]).collect());
        }
    });
    all.names
}
