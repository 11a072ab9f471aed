//! Codes strings with a set of symbols, taking at each position the longest that it finds.
//!
//! One step is a chain of dependent loads, and its outcome cannot be predicted. So it has no
//! branches, and four parts of the input advance in turn to keep the processor busy.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{ESCAPE, MAX_SYMBOL, Symbol};

const LONG_SLOTS: usize = 1 << 12;
const LANES: usize = 4;
/// The input of one lane between refills. No symbol reaches from one lane into the next.
const LANE_BYTES: usize = PLACES / LANES - 16;
const BLOCK_BYTES: usize = LANES * LANE_BYTES;
/// The bytes that a block has room for. More gains nothing.
const PLACES: usize = 8192;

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

/// A piece of the input and its codes. Positions are cut to the arrays' sizes, and need no check.
struct Block {
    input: [u8; PLACES + MAX_SYMBOL],
    /// After `MAX_SYMBOL` spare ones: how far a symbol may reach from each byte.
    reach: [u8; MAX_SYMBOL + PLACES],
    /// For each byte at which a code starts, where that is in `codes`.
    marks: [u16; PLACES],
    /// A lane's codes start at twice its position, since at worst every byte is escaped.
    codes: [u8; 2 * PLACES + 1],
}

impl Block {
    /// No symbol may go on past `end`. Calls must go from the last end to the first.
    #[inline(always)]
    fn stop_at(&mut self, end: usize) {
        self.reach[end % PLACES..][..MAX_SYMBOL].copy_from_slice(&[8, 7, 6, 5, 4, 3, 2, 1]);
    }
}

/// Where one lane stands in its block.
#[derive(Clone, Copy)]
struct Lane {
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
        let first = offsets[0] as usize;
        let all = &bytes[first..offsets[offsets.len() - 1] as usize];
        let (mut ends, mut offsets) = (Vec::with_capacity(offsets.len()), offsets);
        let block = &mut Block { input: [0; _], reach: [0; _], marks: [0; _], codes: [0; _] };
        for (input, start) in all.chunks(BLOCK_BYTES).zip((first..).step_by(BLOCK_BYTES)) {
            let inside = offsets.iter().take_while(|&&at| (at as usize) < start + input.len());
            let own;
            (own, offsets) = offsets.split_at(inside.count());
            let own = own.iter().map(|&at| at as usize - start);
            let mut moved = [0; LANES];
            for (codes, moved) in self.code(input, own.clone(), block).into_iter().zip(&mut moved) {
                *moved = out.len().wrapping_sub(codes.start);
                out.extend_from_slice(&block.codes[codes]);
            }
            let place = |at: usize| moved[at / LANE_BYTES].wrapping_add(block.marks[at].into());
            ends.extend(own.map(|at| place(at) as i32));
        }
        ends.extend(offsets.iter().map(|_| out.len() as i32));
        ends
    }

    /// Codes `input`, in which strings begin at `starts`. Gives each lane's part of the codes.
    fn code(
        &self,
        input: &[u8],
        starts: impl DoubleEndedIterator<Item = usize>,
        block: &mut Block,
    ) -> [Range<usize>; LANES] {
        let border = |lane: usize| (lane * LANE_BYTES).min(input.len());
        block.input[..input.len()].copy_from_slice(input);
        block.reach.fill(MAX_SYMBOL as u8);
        let mut starts = starts.rev().peekable();
        for lane in (0..LANES).rev() {
            block.stop_at(border(lane + 1));
            while let Some(start) = starts.next_if(|&start| start >= border(lane)) {
                block.stop_at(start);
            }
        }

        let mut lanes: [Lane; LANES] =
            std::array::from_fn(|lane| Lane { read: border(lane), written: 2 * border(lane) });
        if input.len() == BLOCK_BYTES {
            while (0..LANES).all(|lane| lanes[lane].read < (lane + 1) * LANE_BYTES) {
                lanes.iter_mut().for_each(|lane| self.step(lane, block));
            }
        }
        std::array::from_fn(|number| {
            let mut lane = lanes[number];
            while lane.read < border(number + 1) {
                self.step(&mut lane, block);
            }
            2 * border(number)..lane.written
        })
    }

    /// Writes one code.
    #[inline(always)]
    fn step(&self, lane: &mut Lane, block: &mut Block) {
        let (read, written) = (lane.read % PLACES, lane.written % (2 * PLACES));
        let word = word_at(&block.input, read);
        let (code, covered) = self.find(word, block.reach[MAX_SYMBOL + read].into());
        block.marks[read] = written as u16;
        block.codes[written..written + 2].copy_from_slice(&[code, word as u8]);
        *lane = Lane { read: read + covered, written: written + 1 + usize::from(code == ESCAPE) };
    }
}
