//! Impacts: the (frequency, length) pairs that can give a block's best score under any statistics.
//!
//! A list has an item for each block, then one for each group of [`BLOCKS_PER_GROUP`] blocks.

use pennon_format::Result;

use super::bits::{Cursor, put_varint, too_large};

pub(crate) const BLOCKS_PER_GROUP: usize = 32;

/// A document's length in one byte: a float with three bits of fraction, rounded down.
#[inline]
pub(crate) fn length_code(length: u32) -> u8 {
    let shift = (length | 8).ilog2() - 3;
    ((shift << 3) + (length >> shift)) as u8
}

/// The least length with this code.
#[inline]
pub(crate) fn length_of(code: u8) -> u32 {
    match u32::from(code) {
        small @ ..8 => small,
        code => u32::try_from(u64::from(8 | code & 7) << ((code >> 3) - 1)).unwrap_or(u32::MAX),
    }
}

/// Calls `pair` with each frequency and length code of an item, both ascending, and returns the
/// last document that the item covers.
#[inline]
pub(crate) fn decode_impact(item: &[u8], mut pair: impl FnMut(u32, u8)) -> Result<u32> {
    let mut cursor = Cursor(item);
    let last = cursor.varint()?;
    let (mut frequency, mut code) = (0u32, 0u8);
    for _ in 0..cursor.varint()? {
        let head = cursor.wide_varint()?;
        let step = if head & 1 == 1 { cursor.byte()? } else { 1 };
        frequency =
            u32::try_from(u64::from(frequency) + (head >> 1) + 1).map_err(|_| too_large())?;
        code = code.checked_add(step).ok_or_else(too_large)?;
        pair(frequency, code);
    }
    Ok(last)
}

/// Gathers pairs, and writes those that no other beats.
pub(crate) struct ImpactEncoder {
    /// The highest frequency for each code. It is 0 outside `least..=most`.
    best: [u32; 256],
    least: u8,
    most: u8,
    frontier: Vec<(u32, u8)>,
}

impl Default for ImpactEncoder {
    fn default() -> Self {
        Self { best: [0; 256], least: u8::MAX, most: 0, frontier: Vec::new() }
    }
}

impl ImpactEncoder {
    #[inline]
    pub fn extend(&mut self, pairs: impl IntoIterator<Item = (u32, u8)>) {
        let (mut least, mut most) = (self.least, self.most);
        for (frequency, code) in pairs {
            let best = &mut self.best[usize::from(code)];
            *best = frequency.max(*best);
            (least, most) = (least.min(code), most.max(code));
        }
        (self.least, self.most) = (least, most);
    }

    /// Appends the item, starts afresh, and returns the pairs that it wrote.
    pub fn finish(&mut self, last_doc: u32, out: &mut Vec<u8>) -> &[(u32, u8)] {
        self.frontier.clear();
        let mut highest = 0;
        for code in self.least..=self.most {
            let frequency = std::mem::take(&mut self.best[usize::from(code)]);
            if frequency > highest {
                highest = frequency;
                self.frontier.push((frequency, code));
            }
        }
        (self.least, self.most) = (u8::MAX, 0);

        put_varint(last_doc, out);
        put_varint(self.frontier.len() as u32, out);
        let mut before = (0, 0);
        for &(frequency, code) in &self.frontier {
            let step = code - before.1;
            put_varint(u64::from(frequency - before.0 - 1) << 1 | u64::from(step != 1), out);
            if step != 1 {
                out.push(step);
            }
            before = (frequency, code);
        }
        &self.frontier
    }
}
