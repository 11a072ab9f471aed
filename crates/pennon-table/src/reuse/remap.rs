//! Where an ordered compaction put each row: the nth survivor is row n of the destinations laid
//! end to end.
//!
//! Each source has as many survivors as its digest has live rows, and the destinations hold them
//! all, so every rank falls into a destination.

use pennon_format::{Error, FragmentId, Result, RowAddress, ensure_intact};
use roaring::RoaringBitmap;

use super::FragmentDigest;

/// A table of ranks costs about as much for this many rows as a bitmap does for one rank.
const ROWS_PER_RANK: u64 = 256;

/// The mapping of an ordered compaction.
#[derive(Clone, Debug)]
pub struct RowAddrRemap {
    /// Ascending by id.
    sources: Vec<Source>,
    /// Each destination that has rows, after the rank of its first.
    destinations: Vec<(u64, FragmentId)>,
}

#[derive(Clone, Debug)]
struct Source {
    digest: FragmentDigest,
    /// The survivors of the sources that were read before it.
    start: u64,
    survivors: RoaringBitmap,
}

impl RowAddrRemap {
    /// What [`map_all`](Self::map_all) gives for a row that was left out. No row has this address.
    pub const DROPPED: u64 = u64::MAX;

    /// `stored` is the surviving addresses as a 64-bit Roaring bitmap. The digests are checked.
    pub(super) fn decode(
        sources: &[FragmentDigest],
        destinations: &[FragmentDigest],
        mut stored: &[u8],
    ) -> Result<Self> {
        let source = |(start, &digest)| Source { digest, start, survivors: RoaringBitmap::new() };
        let mut sources: Vec<_> = with_starts(sources).map(source).collect();
        sources.sort_unstable_by_key(|source| source.digest.id);
        let (buckets, mut last) = (u64::from_le_bytes(take(&mut stored)?), None);
        for _ in 0..buckets {
            let id = FragmentId(u32::from_le_bytes(take(&mut stored)?));
            ensure_intact!(last.replace(id) < Some(id), "the survivors are out of order");
            let offsets = RoaringBitmap::deserialize_from(&mut stored)
                .map_err(|error| Error::corrupt(error).within("the survivors"))?;
            match sources.binary_search_by_key(&id, |source| source.digest.id) {
                Ok(place) => sources[place].survivors = offsets,
                Err(_) => ensure_intact!(offsets.is_empty(), "fragment {id} is not a source"),
            }
        }
        ensure_intact!(stored.is_empty(), "{} bytes follow the survivors", stored.len());
        for Source { digest, survivors, .. } in &sources {
            let (id, rows, live) = (digest.id, digest.physical_rows, digest.live_rows());
            ensure_intact!(survivors.max() < Some(rows), "a survivor is past fragment {id}");
            let found = survivors.len();
            ensure_intact!(
                found == u64::from(live),
                "fragment {id} has {live} live rows and {found} survivors"
            );
        }
        let filled = with_starts(destinations).filter(|(_, digest)| digest.physical_rows > 0);
        Ok(Self { sources, destinations: filled.map(|(start, each)| (start, each.id)).collect() })
    }

    /// The new address of a row, or `None` if it was left out. An address that no source has is an
    /// error.
    pub fn map(&self, address: RowAddress) -> Result<Option<RowAddress>> {
        let source = &self.sources[self.source_of(address)?];
        Ok(source.rank(address.offset()).map(|rank| self.row(source.start + rank)))
    }

    /// Replaces each address by its new one, or by [`DROPPED`](Self::DROPPED), which stays as it
    /// is. They come in any order and may repeat.
    pub fn map_all(&self, addresses: &mut [u64]) -> Result<()> {
        let holed = self.sources.iter().filter(|source| source.digest.deleted_rows > 0);
        let rows: u64 = holed.map(|source| u64::from(source.digest.physical_rows)).sum();
        // This also bounds the tables by the size of the batch, whatever the digests claim.
        let tabulate = rows > 0 && rows / ROWS_PER_RANK <= addresses.len() as u64;
        let mut tables = vec![Vec::new(); if tabulate { self.sources.len() } else { 0 }];
        for slot in addresses.iter_mut().filter(|slot| **slot != Self::DROPPED) {
            let (place, offset) = (self.source_of(RowAddress(*slot))?, *slot as u32);
            let source = &self.sources[place];
            let rank = match tables.get_mut(place).filter(|_| source.digest.deleted_rows > 0) {
                Some(table) => {
                    if table.is_empty() {
                        *table = source.table();
                    }
                    let ((word, before), bit) = (table[offset as usize / 64], 1 << (offset % 64));
                    (word & bit != 0).then(|| u64::from(before + (word & (bit - 1)).count_ones()))
                }
                None => source.rank(offset),
            };
            *slot = rank.map_or(Self::DROPPED, |rank| self.row(source.start + rank).0);
        }
        Ok(())
    }

    #[inline]
    fn source_of(&self, address: RowAddress) -> Result<usize> {
        let place = self.sources.binary_search_by_key(&address.fragment(), |each| each.digest.id);
        let place =
            place.ok().filter(|&at| address.offset() < self.sources[at].digest.physical_rows);
        place.ok_or_else(|| Error::invalid(format_args!("the compaction did not read {address}")))
    }

    #[inline]
    fn row(&self, rank: u64) -> RowAddress {
        let after = self.destinations.partition_point(|&(start, _)| start <= rank);
        let (start, id) = self.destinations[after - 1];
        RowAddress::new(id, (rank - start) as u32)
    }
}

impl Source {
    /// The survivors below `offset`, if it is one.
    #[inline]
    fn rank(&self, offset: u32) -> Option<u64> {
        match self.digest.deleted_rows {
            0 => Some(offset.into()),
            _ => self.survivors.contains(offset).then(|| self.survivors.rank(offset) - 1),
        }
    }

    /// For each 64 rows, which survive and how many do before them.
    fn table(&self) -> Vec<(u64, u32)> {
        let rows = self.digest.physical_rows;
        let mut table = vec![(u64::MAX, 0); rows.div_ceil(64) as usize];
        let mut dropped = RoaringBitmap::new();
        dropped.insert_range(0..rows);
        dropped -= &self.survivors;
        dropped.iter().for_each(|offset| table[offset as usize / 64].0 &= !(1 << (offset % 64)));
        for at in 1..table.len() {
            table[at].1 = table[at - 1].1 + table[at - 1].0.count_ones();
        }
        table
    }
}

/// Each digest, after the live rows of those before it.
fn with_starts(digests: &[FragmentDigest]) -> impl Iterator<Item = (u64, &FragmentDigest)> {
    digests.iter().scan(0, |rows, digest| {
        Some((std::mem::replace(rows, *rows + u64::from(digest.live_rows())), digest))
    })
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) =
        bytes.split_first_chunk().ok_or_else(|| Error::corrupt("the survivors are cut short"))?;
    *bytes = rest;
    Ok(*first)
}
