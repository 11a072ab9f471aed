//! Entries that arithmetic finds: numbers, booleans, vectors and packed structs.
//!
//! `scale` is how many of a node's entries make one of the page's: above 1 inside a vector.

use std::ops::Range;

use arrow_buffer::BooleanBufferBuilder;
use pennon_format::Result;

use super::fetch::{Supply, Wanted};
use super::layout::{Body, Flat, Node, product};
use crate::values::{FixedValues, Values, grown, mismatch};

fn scaled(entries: &[Range<u64>], scale: u64) -> impl Iterator<Item = Range<u64>> {
    entries.iter().map(move |entries| entries.start * scale..entries.end * scale)
}

/// How many entries these are, if an array can hold them.
pub(super) fn count(entries: &[Range<u64>], scale: u64) -> Result<usize> {
    let count: u64 = scaled(entries, scale).map(|entries| entries.end - entries.start).sum();
    grown(0, usize::try_from(count).unwrap_or(usize::MAX))
}

pub(super) fn want_flat(
    flat: Option<Flat>,
    entries: &[Range<u64>],
    scale: u64,
    wanted: &mut Wanted<'_>,
) {
    if let Some(flat) = flat {
        scaled(entries, scale).for_each(|entries| wanted.add(flat, entries));
    }
}

/// Asks for what [`append`] needs.
pub(super) fn want(body: &Body, entries: &[Range<u64>], scale: u64, wanted: &mut Wanted<'_>) {
    match (body, entries) {
        (Body::Flat(flat), [only]) if flat.bits > 1 => {
            wanted.add_to_keep(*flat, only.start * scale..only.end * scale);
        }
        (Body::Flat(flat), _) => want_flat(Some(*flat), entries, scale, wanted),
        (Body::Vector { size, items }, _) => {
            want_flat(items.validity, entries, scale.saturating_mul(*size), wanted);
            want(&items.body, entries, scale.saturating_mul(*size), wanted);
        }
        _ => {}
    }
}

/// Calls `each` with a bitmap and the range of its bits, for each run of entries.
fn bits(
    flat: Flat,
    entries: &[Range<u64>],
    scale: u64,
    supply: &mut Supply<'_>,
    mut each: impl FnMut(&[u8], Range<usize>),
) -> Result<()> {
    for entries in scaled(entries, scale) {
        let (first, count) = ((entries.start % 8) as usize, (entries.end - entries.start) as usize);
        if count > 0 {
            each(supply.bytes(flat, entries)?, first..first + count);
        }
    }
    Ok(())
}

pub(super) fn append_bits(
    flat: Flat,
    entries: &[Range<u64>],
    scale: u64,
    supply: &mut Supply<'_>,
    out: &mut BooleanBufferBuilder,
) -> Result<()> {
    bits(flat, entries, scale, supply, |bitmap, range| out.append_packed_range(range, bitmap))
}

/// Appends the values of `entries`. Their own validity is the caller's affair.
pub(super) fn append(
    body: &Body,
    entries: &[Range<u64>],
    scale: u64,
    supply: &mut Supply<'_>,
    values: &mut Values,
) -> Result<()> {
    match (body, values) {
        (Body::AllNull, values) | (Body::Struct, values @ Values::Null(_)) => {
            values.push_blanks(count(entries, scale)?)
        }
        (Body::Flat(flat), Values::Bits(out)) if flat.bits == 1 => {
            append_bits(*flat, entries, scale, supply, out)
        }
        (Body::Flat(flat), Values::Fixed(out)) => append_flat(*flat, entries, scale, supply, out),
        (Body::Vector { size, items }, Values::Vector(out)) if *size == out.size as u64 => {
            let scale = product(scale, *size)?;
            match &**items {
                Node { validity: Some(validity), .. } => {
                    bits(*validity, entries, scale, supply, |map, range| {
                        out.append_validity(map, range)
                    })?;
                }
                Node { body: Body::AllNull, .. } => {
                    let count = count(entries, scale)?;
                    out.append_validity(&vec![0; count.div_ceil(8)], 0..count);
                }
                _ => {}
            }
            append(&items.body, entries, scale, supply, &mut out.items)
        }
        _ => Err(mismatch()),
    }
}

pub(super) fn append_flat(
    flat: Flat,
    entries: &[Range<u64>],
    scale: u64,
    supply: &mut Supply<'_>,
    out: &mut FixedValues,
) -> Result<()> {
    if flat.bits != 8 * out.width as u64 {
        return Err(mismatch());
    }
    scaled(entries, scale).try_for_each(|entries| out.adopt(&supply.bytes_to_keep(flat, entries)?))
}

/// The rows of a packed struct, as entries as wide as all of `members` together.
pub(super) fn packed_rows(bytes: Flat, members: &[Values], entries: &[Range<u64>]) -> Result<Flat> {
    let width =
        members.iter().try_fold(0u64, |sum, member| sum.checked_add(member.plain_width()? as u64));
    let bits = product(width.ok_or_else(mismatch)?, 8)?;
    product(entries.last().map_or(0, |last| last.end), bits)?;
    Ok(Flat { bits, ..bytes })
}

pub(super) fn append_packed(
    rows: Flat,
    entries: &[Range<u64>],
    supply: &mut Supply<'_>,
    members: &mut [Values],
) -> Result<()> {
    let stride = (rows.bits / 8) as usize;
    for entries in entries.iter().filter(|entries| !entries.is_empty()) {
        let (bytes, mut position) = (supply.bytes(rows, entries.clone())?, 0);
        for mut member in members.iter_mut() {
            let width = member.plain_width().ok_or_else(mismatch)?;
            while let Values::Vector(vector) = member {
                member = &mut vector.items;
            }
            let Values::Fixed(out) = member else { return Err(mismatch()) };
            let count = bytes.len() / stride * (width / out.width);
            copy_strided(&bytes[position..], stride, out.grow(count)?, width, width);
            position += width;
        }
    }
    Ok(())
}

/// Copies the first `width` bytes of each stride of `from` to the start of each stride of `to`.
pub(super) fn copy_strided(
    from: &[u8],
    from_stride: usize,
    to: &mut [u8],
    to_stride: usize,
    width: usize,
) {
    let pairs = to.chunks_mut(to_stride).zip(from.chunks(from_stride));
    // A constant width makes each copy one move.
    match width {
        1 => pairs.for_each(|(to, from)| to[0] = from[0]),
        2 => pairs.for_each(|(to, from)| to[..2].copy_from_slice(&from[..2])),
        4 => pairs.for_each(|(to, from)| to[..4].copy_from_slice(&from[..4])),
        8 => pairs.for_each(|(to, from)| to[..8].copy_from_slice(&from[..8])),
        _ => pairs.for_each(|(to, from)| to[..width].copy_from_slice(&from[..width])),
    }
}
