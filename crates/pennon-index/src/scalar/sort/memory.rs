//! Sorts entries that fit in memory, on several threads. Equal keys keep their order.

use std::ops::Range;

use super::radix::{self, Pair};
use crate::parallel::{parallel, threads_for};
use crate::scalar::values::{Entries, Value, Values};

/// The bytes of a key in one word. The eighth says how many are left.
const WORD_BYTES: usize = 7;
/// Keys that agree this far are likely to be equal, which a comparison finds out sooner.
const MAX_DEPTH: usize = 12 * WORD_BYTES;

/// The most memory that `entries` take while they are sorted.
pub(in crate::scalar) fn weight(entries: &Entries) -> usize {
    2 * entries.memory() + if is_pairs(entries) { 0 } else { size_of::<Pair>() * entries.len() }
}

fn is_pairs(entries: &Entries) -> bool {
    matches!(entries, Entries { keys: Values::Words(_), values: Values::Words(_) })
}

/// All of `pieces` in the order of their keys, in blocks of about `block_bytes`. None is empty.
pub(in crate::scalar) fn sort(
    pieces: Vec<Entries>,
    threads: usize,
    block_bytes: usize,
) -> Vec<Entries> {
    let Some(empty) = pieces.first().map(Entries::emptied) else { return Vec::new() };
    let (rows, bytes) = pieces.iter().fold((0, 0), |(n, b), p| (n + p.len(), b + p.memory()));
    let threads = threads_for(rows, threads);
    let block_rows = (block_bytes / (bytes / rows.max(1)).max(1)).max(1);
    if is_pairs(&empty) {
        return parallel(sort_pairs(pieces, threads).chunks(block_rows), threads, |pairs| {
            Entries {
                keys: Values::Words(pairs.iter().map(|pair| pair.0).collect()),
                values: Values::Words(pairs.iter().map(|pair| pair.1).collect()),
            }
        });
    }
    let gather = |pairs: &[Pair]| {
        let mut blocks = vec![empty.clone()];
        for (_, place) in pairs {
            // Entries may be much longer in one stretch of keys than on average.
            if blocks.last().is_some_and(|last| !last.is_empty() && last.memory() / 2 > block_bytes)
            {
                blocks.push(empty.clone());
            }
            let (block, (piece, row)) = (blocks.len() - 1, find(&pieces, *place));
            blocks[block].keys.push(piece.keys.get(row));
            blocks[block].values.push(piece.values.get(row));
        }
        blocks
    };
    let order = sort_places(&pieces, threads);
    parallel(order.chunks(block_rows), threads, gather).into_iter().flatten().collect()
}

/// The keys and values of `pieces`, which are words, in order.
pub(in crate::scalar) fn sort_pairs(pieces: Vec<Entries>, threads: usize) -> Vec<Pair> {
    let rows = pieces.iter().map(Entries::len).sum();
    let source = |range| {
        stretches(&pieces, range).flat_map(|(n, rows)| {
            let (keys, values) = (pieces[n].keys.words(), pieces[n].values.words());
            keys[rows.clone()].iter().copied().zip(values[rows].iter().copied())
        })
    };
    let pairs = radix::distributed(source, rows, threads);
    drop(pieces);
    pairs.finish(threads)
}

/// For each entry in order, a word of its key and its place in `pieces`.
fn sort_places(pieces: &[Entries], threads: usize) -> Vec<Pair> {
    let source = |range| {
        stretches(pieces, range).flat_map(|(n, rows)| {
            let keys = &pieces[n].keys;
            rows.map(move |row| (word(keys.get(row), 0), (n as u64) << 32 | row as u64))
        })
    };
    let rows = pieces.iter().map(Entries::len).sum();
    let mut order = radix::distributed(source, rows, threads).finish(threads);
    if matches!(pieces[0].keys, Values::Bytes { .. }) {
        break_ties(&mut order, pieces, WORD_BYTES, threads);
    }
    order
}

/// The piece and the rows in it of each part of `range`, which counts through all `pieces`.
fn stretches(
    pieces: &[Entries],
    range: Range<usize>,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let mut end = 0;
    pieces.iter().enumerate().map(move |(n, piece)| {
        let start = end;
        end += piece.len();
        (n, range.start.clamp(start, end) - start..range.end.clamp(start, end) - start)
    })
}

fn find(pieces: &[Entries], place: u64) -> (&Entries, usize) {
    (&pieces[(place >> 32) as usize], place as u32 as usize)
}

/// A word that sorts like `key` from byte `depth` on, as far as it goes.
#[inline]
fn word(key: Value<'_>, depth: usize) -> u64 {
    let rest = match key {
        Value::Word(word) => return word,
        Value::Bytes(bytes) => &bytes[depth..],
    };
    match rest.first_chunk() {
        Some(eight) => u64::from_be_bytes(*eight) | 0xff,
        None => {
            let placed = rest.iter().zip(1..).map(|(byte, n)| u64::from(*byte) << (64 - 8 * n));
            placed.sum::<u64>() | rest.len() as u64
        }
    }
}

/// Finishes the sorting of `order`, which is sorted by the first `depth` bytes of the keys.
fn break_ties(order: &mut [Pair], pieces: &[Entries], depth: usize, threads: usize) {
    let key = |place| {
        let (piece, row) = find(pieces, place);
        piece.keys.get(row)
    };
    let sort_run = |run: &mut [Pair], threads| {
        if run[0].0 & 0xff != 0xff {
            // The keys end here, so they are equal.
        } else if depth >= MAX_DEPTH || run.len() <= 4 {
            run.sort_by_key(|pair| &key(pair.1).bytes()[depth..]);
        } else {
            let threads = threads_for(run.len(), threads);
            parallel(run.chunks_mut(run.len().div_ceil(threads)), threads, |share| {
                share.iter_mut().for_each(|pair| pair.0 = word(key(pair.1), depth));
            });
            radix::sort(run, threads);
            break_ties(run, pieces, depth + WORD_BYTES, threads);
        }
    };
    radix::each_run(order, threads, |word| word, &sort_run);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Enough rows for three threads, with keys that are narrow, skewed, wide, or share prefixes.
    #[test]
    fn it_agrees_with_a_stable_sort() {
        let mut rng = fastrand::Rng::with_seed(2);
        for case in 0..5 {
            let mut keys = if case < 3 { Values::Words(Vec::new()) } else { Values::no_bytes() };
            for _ in 0..50_000 {
                match case {
                    0 => keys.push(Value::Word(rng.u64(900..1000))),
                    1 => keys.push(Value::Word(rng.u64(..) >> (rng.u32(..50).min(1) * 45))),
                    2 => keys.push(Value::Word(rng.u64(..))),
                    _ => keys.push_with(|data| {
                        data.resize(data.len() + [0, 0, 0, 6, 100][case] * rng.usize(1..3), 0xff);
                        data.extend((0..rng.usize(..10)).map(|_| [0, 0xff][rng.usize(..2)]));
                    }),
                }
            }
            let all = Entries { keys, values: Values::Words((0..50_000).collect()) };
            let mut expected: Vec<_> = all.keys.iter().zip(all.values.iter()).collect();
            expected.sort();

            let pieces = [0..7, 7..7, 7..30_000, 30_000..50_000].map(|rows| all.slice(rows));
            let blocks = sort(pieces.into(), 3, 10_000);
            let found = blocks.iter().flat_map(|block| block.keys.iter().zip(block.values.iter()));
            assert!(found.eq(expected), "case {case}");
        }
    }
}
