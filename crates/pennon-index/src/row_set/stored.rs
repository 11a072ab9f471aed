//! The stored form of a [`RowSet`].
//!
//! It is a count, and for each upper half that half, a length, and a portable Roaring bitmap of so
//! many bytes. A length of 0 stands for every row.

use std::borrow::Cow;

use pennon_format::{Error, Result, ensure_intact};
use roaring::RoaringBitmap;

use super::{RowSet, is_whole};

/// Starts a Roaring bitmap that has no run containers.
const COOKIE: u32 = 12346;
/// A Roaring container with more values than this is a bitset.
const MAX_ARRAY: usize = 4096;
const BITSET_BYTES: usize = 8192;

impl RowSet {
    /// Reads a set as index files hold it.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut set = Self::new();
        for (high, bitmap) in parts(bytes)? {
            set.add_stored(high, bitmap)?;
        }
        Ok(set)
    }

    /// The set as index files hold it.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put(&mut out, self.parts.len() as u32);
        self.encode_parts(&mut out);
        out
    }

    fn encode_parts(&self, out: &mut Vec<u8>) {
        for (high, part) in &self.parts {
            put(out, *high);
            if is_whole(part) {
                put(out, 0);
            } else {
                put(out, part.serialized_size() as u32);
                part.serialize_into(&mut *out).expect("a vector takes any bytes");
            }
        }
    }

    fn add_stored(&mut self, high: u32, mut bitmap: &[u8]) -> Result<()> {
        if bitmap.is_empty() {
            self.insert_whole(high);
            return Ok(());
        }
        let lows = RoaringBitmap::deserialize_from(&mut bitmap)
            .map_err(|error| Error::corrupt(format_args!("a set of rows is damaged: {error}")))?;
        ensure_intact!(bitmap.is_empty(), "a set of rows has a bitmap of the wrong length");
        self.add(high, Cow::Owned(lows));
        Ok(())
    }
}

fn put(out: &mut Vec<u8>, number: u32) {
    out.extend(number.to_le_bytes());
}

fn patch(out: &mut [u8], at: usize, number: usize) {
    out[at..at + 4].copy_from_slice(&(number as u32).to_le_bytes());
}

/// The upper halves of a stored set, each with the bytes of its bitmap.
fn parts(mut bytes: &[u8]) -> Result<Vec<(u32, &[u8])>> {
    let short = || Error::corrupt("a set of rows is cut short");
    let number = |bytes: &mut &[u8]| {
        let (first, rest) = bytes.split_first_chunk().ok_or_else(short)?;
        *bytes = rest;
        Ok::<_, Error>(u32::from_le_bytes(*first))
    };
    let mut parts = Vec::new();
    for _ in 0..number(&mut bytes)? {
        let (high, length) = (number(&mut bytes)?, number(&mut bytes)?);
        parts.push((high, bytes.split_off(..length as usize).ok_or_else(short)?));
    }
    ensure_intact!(bytes.is_empty(), "a set of rows is followed by {} bytes", bytes.len());
    Ok(parts)
}

/// Appends the stored set of `ids`, which strictly ascend. It gives the bytes of
/// [`RowSet::encode`] without building the set.
pub(crate) fn encode_sorted(ids: &[u64], out: &mut Vec<u8>) {
    let (count_at, mut count) = (out.len(), 0);
    put(out, 0);
    for ids in runs(ids, 32) {
        put(out, (ids[0] >> 32) as u32);
        put(out, 0);
        let start = out.len();
        encode_bitmap(ids, out);
        let length = out.len() - start;
        patch(out, start - 4, length);
        count += 1;
    }
    patch(out, count_at, count);
}

/// Cuts ascending `ids` wherever they differ above their lowest `bits`.
fn runs(mut ids: &[u64], bits: u32) -> impl Iterator<Item = &[u64]> {
    std::iter::from_fn(move || {
        let upper = ids.first()? >> bits;
        // Most runs of a rare key are a few ids long, where a search of all would cost the most.
        let short = ids.iter().take(8).position(|id| id >> bits != upper);
        ids.split_off(..short.unwrap_or_else(|| ids.partition_point(|id| id >> bits == upper)))
    })
}

fn encode_bitmap(ids: &[u64], out: &mut Vec<u8>) {
    let (start, containers) = (out.len(), runs(ids, 16).count());
    put(out, COOKIE);
    put(out, containers as u32);
    let (headers, offsets) = (out.len(), out.len() + 4 * containers);
    out.resize(offsets + 4 * containers, 0);
    for (n, ids) in runs(ids, 16).enumerate() {
        let (at, key) = (out.len(), usize::from((ids[0] >> 16) as u16));
        patch(out, headers + 4 * n, (ids.len() - 1) << 16 | key);
        patch(out, offsets + 4 * n, at - start);
        if ids.len() <= MAX_ARRAY {
            out.extend(ids.iter().flat_map(|id| (*id as u16).to_le_bytes()));
        } else {
            let mut bits = [0u8; BITSET_BYTES];
            ids.iter().for_each(|id| bits[usize::from(*id as u16 / 8)] |= 1 << (id % 8));
            out.extend(bits);
        }
    }
}

/// Appends the union of stored `sets`. Only the upper halves that they share are decoded.
pub(crate) fn unite<'a>(sets: impl Iterator<Item = &'a [u8]>, out: &mut Vec<u8>) -> Result<()> {
    let mut all = Vec::new();
    for set in sets {
        all.extend(parts(set)?);
    }
    all.sort_by_key(|(high, _)| *high);
    let (count_at, mut count) = (out.len(), 0);
    put(out, 0);
    for shared in all.chunk_by(|a, b| a.0 == b.0) {
        if let [(high, bitmap)] = shared {
            put(out, *high);
            put(out, bitmap.len() as u32);
            out.extend(*bitmap);
            count += 1;
        } else {
            let mut set = RowSet::new();
            shared.iter().try_for_each(|(high, bitmap)| set.add_stored(*high, bitmap))?;
            set.encode_parts(out);
            count += set.parts.len();
        }
    }
    patch(out, count_at, count);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_give_the_bytes_of_the_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sets = Vec::new();
        for (len, spread) in [(0, 1), (1, 9), (4096, 1), (4097, 1), (900, 1 << 12), (300, 1 << 27)]
        {
            let step = |id: &u64| Some(id + rng.u64(1..=spread));
            let ids: Vec<u64> = std::iter::successors(Some(7), step).take(len).collect();
            let mut bytes = vec![9];
            encode_sorted(&ids, &mut bytes);
            sets.push(RowSet::from(ids));
            assert_eq!(bytes[1..], sets[sets.len() - 1].encode(), "{len} ids");
        }
        let (stored, mut united): (Vec<_>, _) = (sets.iter().map(RowSet::encode).collect(), vec![]);
        unite(stored.iter().map(Vec::as_slice), &mut united).unwrap();
        assert_eq!(united, RowSet::union(&sets).encode());
    }
}
