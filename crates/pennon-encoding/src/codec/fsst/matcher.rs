//! Codes strings with a set of symbols, taking at each position the longest that it finds.
//!
//! One step is a chain of dependent loads, and its outcome cannot be predicted. So it has no
//! branches, and four runs of strings advance in turn to keep the processor busy.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{ESCAPE, Symbol};

const LONG_SLOTS: usize = 1 << 12;
const LANES: usize = 4;
/// The input of one lane between refills. Four of them and their output fit in L2.
const LANE_BYTES: usize = 32 << 10;

/// A code in the low byte, and above it the input bytes that it stands for.
type Match = u16;

#[derive(Clone, Copy)]
struct Long {
    bytes: u64,
    /// Shifts the bits past the symbol's end out of a word.
    unused_bits: u8,
    found: Match,
}

/// No word matches this within any string.
const VACANT: Long = Long { bytes: 1, unused_bits: 8, found: 0 };

pub(super) struct Matcher {
    /// Symbols of three bytes or more, by a hash of the first three.
    long: Box<[Long; LONG_SLOTS]>,
    /// For any two bytes, their symbol or else the match of the first.
    pairs: Box<[Match; 1 << 16]>,
    singles: [Match; 256],
}

#[inline(always)]
fn long_slot(word: u64) -> usize {
    ((word as u32) << 8).wrapping_mul(0x9e37_79b1) as usize >> (32 - LONG_SLOTS.ilog2())
}

/// The first 255 of `candidates` that a matcher can hold together.
pub(super) fn admit(candidates: impl Iterator<Item = Symbol>) -> Vec<Symbol> {
    let mut taken = [false; LONG_SLOTS];
    let fits = |symbol: &Symbol| {
        symbol.len < 3 || !std::mem::replace(&mut taken[long_slot(symbol.bytes)], true)
    };
    candidates.filter(fits).take(ESCAPE.into()).collect()
}

/// The eight bytes from `at`, zeros past the end.
#[inline(always)]
pub(super) fn word_at(bytes: &[u8], at: usize) -> u64 {
    match bytes.get(at..at + 8) {
        Some(word) => u64::from_le_bytes(word.try_into().expect("it has eight bytes")),
        None => last_word(&bytes[at..]),
    }
}

#[cold]
fn last_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Where one run of strings stands.
#[derive(Clone, Copy)]
struct Lane {
    slot: usize,
    read: usize,
    written: usize,
}

impl Matcher {
    /// Takes symbols that [`admit`] let through. Their codes are their positions.
    pub(super) fn new(symbols: &[Symbol]) -> Self {
        let coded = || {
            (0..).zip(symbols).map(|(code, symbol)| (code | Match::from(symbol.len) << 8, symbol))
        };
        let mut singles = [Match::from(ESCAPE) | 1 << 8; 256];
        coded()
            .filter(|(_, s)| s.len == 1)
            .for_each(|(found, s)| singles[s.bytes as usize] = found);
        let (mut pairs, mut long) = (singles.repeat(256), vec![VACANT; LONG_SLOTS]);
        for (found, &Symbol { bytes, len }) in coded().filter(|(_, symbol)| symbol.len > 1) {
            let unused_bits = 64 - 8 * len;
            match len {
                2 => pairs[bytes as usize] = found,
                _ => {
                    long[long_slot(bytes)] =
                        Long { bytes: bytes << unused_bits, unused_bits, found }
                }
            }
        }
        let (Ok(long), Ok(pairs)) = (long.try_into(), pairs.try_into()) else {
            unreachable!("both tables were made at their full size")
        };
        Self { long, pairs, singles }
    }

    /// The code for the start of `word`, of which `left` bytes are in the string, and the bytes
    /// that it covers. An escape covers one.
    #[inline(always)]
    pub(super) fn find(&self, word: u64, left: usize) -> (u8, usize) {
        let long = &self.long[long_slot(word)];
        let pair = self.pairs[usize::from(word as u16)];
        let short = select_unpredictable(left > 1, pair, self.singles[usize::from(word as u8)]);
        let long_or_short =
            select_unpredictable(usize::from(long.found >> 8) <= left, long.found, short);
        let found = select_unpredictable(
            word << (long.unused_bits % 64) == long.bytes,
            long_or_short,
            short,
        );
        (found as u8, usize::from(found >> 8))
    }

    /// Codes the strings that `offsets` cut out of `bytes`. Appends the codes to `out`, and
    /// returns where in it each string ends, after a 0. Offsets wrap past 31 bits.
    pub(super) fn compress(&self, offsets: &[i32], bytes: &[u8], out: &mut Vec<u8>) -> Vec<i32> {
        let (mut ends, mut room, mut next) = (vec![0; offsets.len()], Vec::new(), 0);
        while next + 1 < offsets.len() {
            let runs: [Range<usize>; LANES] = std::array::from_fn(|_| {
                let (start, limit) = (next, offsets[next] as usize + LANE_BYTES);
                next +=
                    offsets[next..offsets.len() - 1].partition_point(|at| (*at as usize) < limit);
                start..next
            });
            // At worst every byte is escaped. Each step also writes two bytes ahead.
            let mut size = 0;
            let starts = runs.clone().map(|run| {
                let (read, written) = (offsets[run.start] as usize, size);
                size += 2 * (offsets[run.end] as usize - read) + 2;
                Lane { slot: run.start, read, written }
            });
            room.resize(room.len().max(size), 0);

            let mut lanes = starts;
            let (input_ends, room) = (&offsets[1..], &mut room[..]);
            let ends = &mut ends[1..][..input_ends.len()];
            // A step ends at most one string, and takes at most eight bytes.
            let sure_steps = |lanes: &[Lane; LANES]| {
                let left = |(lane, run): (&Lane, &Range<usize>)| {
                    (run.end - lane.slot).max((offsets[run.end] as usize - lane.read) / 8)
                };
                lanes.iter().zip(&runs).map(left).min().unwrap_or(0)
            };
            while let steps @ 1.. = sure_steps(&lanes) {
                let [mut a, mut b, mut c, mut d] = lanes;
                for _ in 0..steps {
                    self.step(&mut a, input_ends, bytes, ends, room);
                    self.step(&mut b, input_ends, bytes, ends, room);
                    self.step(&mut c, input_ends, bytes, ends, room);
                    self.step(&mut d, input_ends, bytes, ends, room);
                }
                lanes = [a, b, c, d];
            }
            for (lane, run) in lanes.iter_mut().zip(&runs) {
                while lane.slot < run.end {
                    self.step(lane, input_ends, bytes, ends, room);
                }
            }

            for ((start, lane), run) in starts.iter().zip(lanes).zip(runs) {
                let moved = out.len().wrapping_sub(start.written) as i32;
                ends[run].iter_mut().for_each(|end| *end = end.wrapping_add(moved));
                out.extend_from_slice(&room[start.written..lane.written]);
            }
        }
        ends
    }

    /// Writes one code, or none for an empty string.
    #[inline(always)]
    fn step(
        &self,
        lane: &mut Lane,
        input_ends: &[i32],
        bytes: &[u8],
        ends: &mut [i32],
        room: &mut [u8],
    ) {
        let (word, left) = (word_at(bytes, lane.read), input_ends[lane.slot] as usize - lane.read);
        let (code, covered) = self.find(word, left);
        room[lane.written..lane.written + 2].copy_from_slice(&[code, word as u8]);
        if left > 0 {
            lane.read += covered;
            lane.written += 1 + usize::from(code == ESCAPE);
        }
        ends[lane.slot] = lane.written as i32;
        lane.slot += usize::from(covered >= left);
    }
}
