//! A stable radix sort of pairs by their first word, from the highest digit down.
//!
//! A digit is taken from the bits in which the keys at hand differ, so narrow or clustered keys
//! need few passes. After the first pass a bucket usually fits the processor's cache.

use std::ops::Range;

use crate::parallel::{parallel, threads_for};

/// A key, and what goes with it.
pub(in crate::scalar) type Pair = (u64, u64);

/// The write positions of this many buckets still fit the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;
/// So few are sorted by comparison.
const FEW: usize = 48;

#[derive(Clone, Copy)]
struct Digit {
    min: u64,
    shift: u32,
}

impl Digit {
    #[inline]
    fn of(self, key: u64) -> u64 {
        (key - self.min) >> self.shift
    }
}

/// Pairs after the first pass, which is the last to need their source.
pub(super) struct Distributed(Vec<Pair>, Digit);

/// Starts to sort `len` pairs, of which `source` gives any range.
pub(super) fn distributed<I: Iterator<Item = Pair>>(
    source: impl Fn(Range<usize>) -> I + Sync,
    len: usize,
    threads: usize,
) -> Distributed {
    let mut pairs = vec![(0, 0); len];
    let digit = distribute(source, &mut pairs, threads);
    Distributed(pairs, digit)
}

impl Distributed {
    pub(super) fn finish(mut self, threads: usize) -> Vec<Pair> {
        sort_buckets(&mut self.0, self.1, threads);
        self.0
    }
}

pub(super) fn sort(pairs: &mut [Pair], threads: usize) {
    if pairs.len() <= FEW {
        pairs.sort_by_key(|pair| pair.0);
    } else if !pairs.is_sorted_by_key(|pair| pair.0) {
        let copy = pairs.to_vec();
        let digit = distribute(|range| copy[range].iter().copied(), pairs, threads);
        drop(copy);
        sort_buckets(pairs, digit, threads);
    }
}

fn sort_buckets(pairs: &mut [Pair], digit: Digit, threads: usize) {
    if digit.shift > 0 {
        each_run(pairs, threads, |key| digit.of(key), &sort);
    }
}

/// Fills `out` with the pairs of `source` in the order of their highest digit.
fn distribute<I: Iterator<Item = Pair>>(
    source: impl Fn(Range<usize>) -> I + Sync,
    out: &mut [Pair],
    threads: usize,
) -> Digit {
    let (len, threads) = (out.len(), threads_for(out.len(), threads));
    let share = |thread: usize| source(len * thread / threads..len * (thread + 1) / threads);

    let widen = |(min, max): Pair, (low, high): Pair| (min.min(low), max.max(high));
    let bounds = |thread| share(thread).map(|(key, _)| (key, key)).fold((u64::MAX, 0), widen);
    let (min, max) = parallel(0..threads, threads, bounds).into_iter().fold((u64::MAX, 0), widen);
    let differing = u64::BITS - max.saturating_sub(min).leading_zeros();
    let bits = differing.min(MAX_DIGIT_BITS).min(len.max(2).ilog2());
    let digit = Digit { min, shift: differing - bits };

    let counts = parallel(0..threads, threads, |thread| {
        let mut counts = vec![0; 1 << bits];
        share(thread).for_each(|(key, _)| counts[digit.of(key) as usize] += 1);
        counts
    });
    // Each thread gets its own stretch of every bucket.
    let mut places: Vec<_> = (0..threads).map(|_| Vec::with_capacity(1 << bits)).collect();
    let mut rest = out;
    for bucket in 0..1 << bits {
        for (places, counts) in places.iter_mut().zip(&counts) {
            let stretch;
            (stretch, rest) = rest.split_at_mut(counts[bucket]);
            places.push(stretch.iter_mut());
        }
    }
    parallel(places.into_iter().enumerate(), threads, |(thread, mut places)| {
        share(thread).for_each(|pair| {
            *places[digit.of(pair.0) as usize].next().expect("it was counted") = pair;
        });
    });
    digit
}

/// Calls `work` for each run of two or more `pairs` of one class, with the threads that it may
/// use. The classes ascend.
pub(super) fn each_run(
    pairs: &mut [Pair],
    threads: usize,
    class: impl Fn(u64) -> u64 + Sync,
    work: &(dyn Fn(&mut [Pair], usize) + Sync),
) {
    let runs = |pairs: &mut [Pair], threads| {
        let runs = pairs.chunk_by_mut(|a, b| class(a.0) == class(b.0));
        runs.filter(|run| run.len() > 1).for_each(|run| work(run, threads));
    };
    let (len, threads) = (pairs.len(), threads_for(pairs.len(), threads));
    if threads == 1 {
        return runs(pairs, 1);
    }
    let (large, small): (Vec<_>, Vec<_>) =
        cut(pairs, len / threads / 8, &class).partition(|job| job.len() > len / threads);
    large.into_iter().for_each(|job| runs(job, threads));
    parallel(small, threads, |job| runs(job, 1));
}

/// Cuts `pairs`, whose classes ascend, after about every `len` of them, but never within a class.
pub(in crate::scalar) fn cut(
    mut pairs: &mut [Pair],
    len: usize,
    class: impl Fn(u64) -> u64,
) -> impl Iterator<Item = &mut [Pair]> {
    std::iter::from_fn(move || {
        let last = class(pairs.get(len).or(pairs.last())?.0);
        pairs.split_off_mut(..pairs.partition_point(|pair| class(pair.0) <= last))
    })
}
