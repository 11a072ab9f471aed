//! Finds the words of a text.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Splitter {
    /// Runs of letters and digits.
    Simple,
    /// Runs of anything but ASCII white space.
    Whitespace,
    /// The whole text, even if empty.
    Raw,
}

impl Splitter {
    /// Calls `word` with the bytes and the ordinal of each word.
    #[inline]
    pub fn split(self, text: &str, mut word: impl FnMut(Range<usize>, u32)) {
        let mut position = 0u32;
        let mut emit = |range| {
            word(range, position);
            position = position.wrapping_add(1);
        };
        match self {
            Self::Raw => emit(0..text.len()),
            Self::Whitespace => runs(text.len(), |at| non_space_bits(text, at), emit),
            Self::Simple => runs(text.len(), |at| alphanumeric_bits(text, at), emit),
        }
    }
}

/// Calls `emit` with each run of set bits. `bits(at)` has a bit for each of the 64 bytes from `at`,
/// clear past `length`. Working on masks spares a branch for each byte, and one that is hard to
/// predict at the end of each word.
#[inline]
fn runs(length: usize, bits: impl Fn(usize) -> u64, mut emit: impl FnMut(Range<usize>)) {
    let mut open = None;
    for at in (0..length).step_by(64) {
        let inside = bits(at);
        let before = inside << 1 | u64::from(open.is_some());
        let (mut starts, mut ends) = (inside & !before, !inside & before);
        while ends != 0 {
            let start = open.take().unwrap_or_else(|| at + take_lowest(&mut starts));
            emit(start..at + take_lowest(&mut ends));
        }
        if starts != 0 {
            open = Some(at + take_lowest(&mut starts));
        }
    }
    if let Some(start) = open {
        emit(start..length);
    }
}

#[inline]
fn take_lowest(bits: &mut u64) -> usize {
    let lowest = bits.trailing_zeros();
    *bits &= *bits - 1;
    lowest as usize
}

/// The 64 bytes from `at`, with spaces past the end.
#[inline]
fn window(text: &str, at: usize) -> [u8; 64] {
    let rest = &text.as_bytes()[at..];
    rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [b' '; 64];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    })
}

/// A bit for each byte that passes `test`.
#[inline]
fn mask(bytes: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0u8; 64];
    flags.iter_mut().zip(bytes).for_each(|(flag, &byte)| *flag = test(byte).into());
    // The product gathers the lowest bit of each of eight bytes in its top byte.
    let gather = |eight| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, &eight| bits << 8 | gather(eight))
}

#[inline]
fn non_space_bits(text: &str, at: usize) -> u64 {
    mask(&window(text, at), |byte| !byte.is_ascii_whitespace())
}

#[inline]
fn alphanumeric_bits(text: &str, at: usize) -> u64 {
    let bytes = window(text, at);
    let mut bits = mask(&bytes, |byte| byte.is_ascii_alphanumeric());
    let mut wide = if bytes.is_ascii() { 0 } else { mask(&bytes, |byte| !byte.is_ascii()) };
    while wide != 0 {
        // The character may start in the window before, or end in the next.
        let start = text.floor_char_boundary(at + wide.trailing_zeros() as usize);
        let Some(character) = text[start..].chars().next() else { break };
        let end = start + character.len_utf8() - at;
        let own = wide & !u64::MAX.unbounded_shl(end as u32);
        bits |= if character.is_alphanumeric() { own } else { 0 };
        wide ^= own;
    }
    bits
}
