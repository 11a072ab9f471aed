//! Learns a page's symbols. Each round codes a sample; the symbols that it used, and the pairs of
//! them that met, then compete for the next table by the bytes that they cover.
//!
//! The `fsst-rs` crate looks at 16 KiB whatever the page. That is too little to rank the words of
//! a large vocabulary, and its tables leave text 15% to 20% larger than these do.

use std::cmp::Reverse;

use super::matcher::{Matcher, admit, word_at};
use super::{ESCAPE, MAX_SYMBOL, Symbol};
use crate::stream::VariableStream;

/// Each round looks at one piece of the sample in this many. The last only drops symbols.
const ROUNDS: [usize; 8] = [16, 16, 8, 8, 4, 2, 1, 1];
const PIECE_BYTES: usize = 256;
/// Leaving a single byte out costs an escape each time, so it counts as this many.
const SINGLE_BYTE_WEIGHT: usize = 4;
/// The symbols' codes, then one for each escaped byte.
const CODES: usize = 512;

/// The symbols, and the share of the sample's size that it takes when coded with them.
pub(super) fn train(values: &VariableStream) -> (Vec<Symbol>, f64) {
    let sample = sample(values);
    let (mut symbols, mut ratio) = (Vec::<Symbol>::new(), 2.0);
    let mut pair_counts = vec![0u32; CODES * CODES];
    for (round, step) in ROUNDS.into_iter().enumerate() {
        let matcher = Matcher::new(&symbols);
        let (mut counts, mut pairs, mut plain) = ([0usize; CODES], Vec::new(), 1);
        for piece in sample.iter().skip(round % step).step_by(step) {
            let (mut at, mut previous) = (0, None);
            while at < piece.len() {
                let (code, covered) = matcher.find(word_at(piece, at), piece.len() - at);
                let code = if code == ESCAPE { 256 + usize::from(piece[at]) } else { code.into() };
                counts[code] += 1;
                if let Some(pair) = previous.map(|previous| previous * CODES + code) {
                    pairs.extend((pair_counts[pair] == 0).then_some(pair));
                    pair_counts[pair] += 1;
                }
                (at, previous) = (at + covered, Some(code));
            }
            plain += piece.len();
        }
        ratio = counts.iter().chain(&counts[256..]).sum::<usize>() as f64 / plain as f64;

        let symbol = |code: usize| {
            *symbols.get(code).unwrap_or(&Symbol { bytes: code as u64 % 256, len: 1 })
        };
        let used =
            (0..CODES).filter(|code| counts[*code] > 0).map(|code| (symbol(code), counts[code]));
        let joined = pairs.into_iter().filter_map(|pair| {
            let count = std::mem::take(&mut pair_counts[pair]) as usize;
            let (first, second) = (symbol(pair / CODES), symbol(pair % CODES));
            let len = first.len + second.len;
            (count > 1 && usize::from(len) <= MAX_SYMBOL && round + 1 < ROUNDS.len()).then(|| {
                (Symbol { bytes: first.bytes | second.bytes << (8 * first.len), len }, count)
            })
        });
        symbols = best(used.chain(joined).collect());
    }
    (symbols, ratio)
}

/// Takes symbols with how often each occurred. One may be listed several times.
fn best(mut candidates: Vec<(Symbol, usize)>) -> Vec<Symbol> {
    candidates.sort_unstable();
    candidates.dedup_by(|next, last| {
        last.1 += if next.0 == last.0 { next.1 } else { 0 };
        next.0 == last.0
    });
    candidates.sort_by_key(|(symbol, count)| {
        Reverse(count * if symbol.len == 1 { SINGLE_BYTE_WEIGHT } else { symbol.len.into() })
    });
    admit(candidates.into_iter().map(|(symbol, _)| symbol))
}

/// From 16 to 128 KiB of `values`, in pieces from all over them that each lie in one value.
fn sample(values: &VariableStream) -> Vec<&[u8]> {
    let offset = |slot: usize| values.offsets[slot] as usize;
    let all = offset(0)..offset(values.len());
    let stride = PIECE_BYTES * (all.len() / (all.len() / 32).clamp(16 << 10, 128 << 10)).max(1);
    let mut pieces = Vec::new();
    for position in all.clone().step_by(stride) {
        let mut slot = values.offsets.partition_point(|start| *start as usize <= position) - 1;
        let mut start = if position - offset(slot) < PIECE_BYTES { offset(slot) } else { position };
        let end = all.end.min(start + PIECE_BYTES);
        while start < end {
            slot += 1;
            let piece = &values.bytes[start..offset(slot).min(end + PIECE_BYTES)];
            pieces.extend((!piece.is_empty()).then_some(piece));
            start = offset(slot);
        }
    }
    pieces
}
