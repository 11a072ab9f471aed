//! One step of the history. Its destinations hold exactly the live rows of its sources.

use std::sync::Arc;

use pennon_format::{Error, FragmentId, Result, ensure_intact};
use roaring::RoaringBitmap;
use twox_hash::XxHash64;
use uuid::Uuid;

use super::{RowAddrRemap, codec};
use crate::Fragment;

/// A fragment as a rewrite saw it or made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FragmentDigest {
    /// Which one.
    pub id: FragmentId,
    /// Its rows, deleted ones included.
    pub physical_rows: u32,
    /// Those that the rewrite left out. A destination has none.
    pub deleted_rows: u32,
}

/// Where the row map of a stable partition is: see
/// [`locate_row_map`](crate::Manifest::locate_row_map).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RowMap {
    /// The name of its folder, which is a UUID.
    pub id: String,
    /// The exact length of its file.
    pub size: u64,
    /// The base path that holds it, if not the table's root.
    pub base_id: Option<u32>,
}

/// How a transition tells where each row went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Mapping {
    /// The surviving rows fill the destinations in order.
    OrderedCompaction(Arc<RowAddrRemap>),
    /// A file gives each row's destination, and each destination keeps the order of its rows.
    StablePartition(RowMap),
}

/// Source fragments, the fragments that took their live rows, and the mapping between them.
#[derive(Clone, Debug)]
pub struct Transition {
    sources: Vec<FragmentDigest>,
    destinations: Vec<FragmentDigest>,
    mapping: Mapping,
    fingerprint: u128,
    /// Set if it was stored as a group of version 0.
    pub(super) stamp: Option<u64>,
    /// The place of the ledger's record that holds it.
    pub(super) record: usize,
}

impl FragmentDigest {
    /// The digest of `fragment` as it is.
    pub fn of(fragment: &Fragment) -> Self {
        let physical_rows = fragment.physical_rows();
        Self {
            id: fragment.id(),
            physical_rows,
            deleted_rows: physical_rows - fragment.live_rows(),
        }
    }

    /// Its rows that are not deleted.
    pub fn live_rows(&self) -> u32 {
        self.physical_rows.saturating_sub(self.deleted_rows)
    }
}

impl RowMap {
    /// A row map of `size` bytes at this table's [`row_map_path`](crate::layout::row_map_path).
    pub fn new(id: Uuid, size: u64) -> Self {
        Self { id: id.to_string(), size, base_id: None }
    }
}

impl Transition {
    /// An ordered compaction. `deleted` has the offsets that it left out of each source.
    pub fn compaction(
        sources: Vec<FragmentDigest>,
        destinations: Vec<FragmentDigest>,
        deleted: &[RoaringBitmap],
    ) -> Result<Self> {
        let survivors = codec::survivors(&sources, deleted);
        Self::compacted(sources, destinations, &survivors).map_err(Error::invalid)
    }

    /// A stable partition, whose labels are places in `destinations`.
    pub fn partition(
        sources: Vec<FragmentDigest>,
        destinations: Vec<FragmentDigest>,
        map: RowMap,
    ) -> Result<Self> {
        Self::partitioned(sources, destinations, map).map_err(Error::invalid)
    }

    pub(super) fn compacted(
        sources: Vec<FragmentDigest>,
        destinations: Vec<FragmentDigest>,
        survivors: &[u8],
    ) -> Result<Self> {
        check(&sources, &destinations)?;
        let remap = RowAddrRemap::decode(&sources, &destinations, survivors)?;
        Ok(Self::new(sources, destinations, Mapping::OrderedCompaction(Arc::new(remap)), survivors))
    }

    pub(super) fn partitioned(
        sources: Vec<FragmentDigest>,
        destinations: Vec<FragmentDigest>,
        map: RowMap,
    ) -> Result<Self> {
        check(&sources, &destinations)?;
        ensure_intact!(Uuid::try_parse(&map.id).is_ok(), "the row map {:?} has no UUID", map.id);
        ensure_intact!(map.size > 0, "the row map {} has no size", map.id);
        let count = destinations.len();
        ensure_intact!(count <= 65_535, "a partition has {count} destinations, over 65535");
        let stored = codec::row_map(&map);
        Ok(Self::new(sources, destinations, Mapping::StablePartition(map), &stored))
    }

    fn new(
        sources: Vec<FragmentDigest>,
        destinations: Vec<FragmentDigest>,
        mapping: Mapping,
        stored: &[u8],
    ) -> Self {
        let is_partition = matches!(mapping, Mapping::StablePartition(_));
        let head = [is_partition.into(), sources.len() as u32, destinations.len() as u32];
        let digests = sources.iter().chain(&destinations);
        let words = digests.flat_map(|each| [each.id.0, each.physical_rows, each.deleted_rows]);
        let words: Vec<u8> = head.into_iter().chain(words).flat_map(u32::to_le_bytes).collect();
        let half = |seed| u128::from(XxHash64::oneshot(XxHash64::oneshot(seed, &words), stored));
        let fingerprint = half(0) << 64 | half(1);
        Self { sources, destinations, mapping, fingerprint, stamp: None, record: 0 }
    }

    /// The fragments that it read, in that order.
    pub fn sources(&self) -> &[FragmentDigest] {
        &self.sources
    }

    /// The fragments that it made, in the order of writing or of their labels.
    pub fn destinations(&self) -> &[FragmentDigest] {
        &self.destinations
    }

    /// Where each row went.
    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// A hash of its digests and its mapping, the same in every version that has it. It is for
    /// keys of caches, and is never stored.
    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
    }

    /// The version on which it was committed, which only a group of version 0 records.
    pub fn dataset_version(&self) -> Option<u64> {
        self.stamp
    }

    pub(crate) fn source_ids(&self) -> impl Iterator<Item = u32> {
        self.sources.iter().map(|digest| digest.id.0)
    }

    pub(crate) fn destination_ids(&self) -> impl Iterator<Item = u32> {
        self.destinations.iter().map(|digest| digest.id.0)
    }
}

fn check(sources: &[FragmentDigest], destinations: &[FragmentDigest]) -> Result<()> {
    ensure_intact!(!sources.is_empty(), "a transition has no source");
    for digests in [sources, destinations] {
        for &FragmentDigest { id, physical_rows, deleted_rows } in digests {
            ensure_intact!(id.0 != u32::MAX, "{id} is no fragment id");
            ensure_intact!(
                deleted_rows <= physical_rows,
                "{deleted_rows} of the {physical_rows} rows of fragment {id} are deleted"
            );
        }
        if !digests.is_sorted_by(|a, b| a.id < b.id) {
            let mut seen = RoaringBitmap::new();
            for FragmentDigest { id, .. } in digests {
                ensure_intact!(seen.insert(id.0), "a transition lists fragment {id} twice");
            }
        }
    }
    for FragmentDigest { id, deleted_rows, .. } in destinations {
        ensure_intact!(*deleted_rows == 0, "the destination {id} has deleted rows");
    }
    let rows = |all: &[FragmentDigest]| all.iter().map(|d| u64::from(d.live_rows())).sum::<u64>();
    let (before, after) = (rows(sources), rows(destinations));
    ensure_intact!(before == after, "a transition turns {before} rows into {after}");
    Ok(())
}
