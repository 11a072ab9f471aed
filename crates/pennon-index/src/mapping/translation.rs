//! Follows the addresses that a segment stores through any number of rewrites.
//!
//! Each address starts at its own fragment, since a segment's files may be older or newer than its
//! bitmap. Transitions are visited in the ledger's order, so each sees a batch once, however its
//! paths split and meet.

use std::collections::BTreeMap;

use foldhash::HashMap;
use pennon_format::{Error, FragmentId, RowAddress};
use pennon_table::{FragReuseLedger, Manifest, RowMap, SegmentCoverage};
use roaring::RoaringBitmap;

use crate::{DROPPED, Folder, Result, RowSet};

/// From the addresses in one segment's files to those of one version. It gives only addresses that
/// exist, in the segment's coverage. Rows that were deleted after their last move are among them.
pub struct Translation<'a, F> {
    manifest: &'a Manifest,
    ledger: &'a FragReuseLedger,
    coverage: &'a SegmentCoverage,
    folder_of: F,
}

/// What becomes of the addresses in one fragment.
#[derive(Clone, Copy, Default)]
struct Hop {
    /// The offsets below this go on. None does if it is 0.
    rows: u32,
    /// The transition that moves them, unless they have arrived.
    through: Option<usize>,
}

/// The positions in a batch that wait for each transition.
type Queues = BTreeMap<usize, Vec<usize>>;

impl<'a, F: Fn(&RowMap) -> Result<Folder>> Translation<'a, F> {
    /// `ledger` and `coverage` are those of `manifest`. `folder_of` gives a row map's folder.
    pub fn new(
        manifest: &'a Manifest,
        ledger: &'a FragReuseLedger,
        coverage: &'a SegmentCoverage,
        folder_of: F,
    ) -> Self {
        Self { manifest, ledger, coverage, folder_of }
    }

    /// Replaces each address by its present one, or by [`DROPPED`]. They come in any order and may
    /// repeat. After an error they mean nothing.
    pub async fn each(&self, addresses: &mut [u64]) -> Result<()> {
        let mut queues = Queues::new();
        self.route(addresses, 0..addresses.len(), false, &mut queues)?;
        while let Some((transition, slots)) = queues.pop_first() {
            let reader = super::reader(&self.ledger.transitions()[transition], &self.folder_of)?;
            if slots.len() == addresses.len() {
                reader.translate_batch(addresses).await?;
            } else {
                let mut batch: Vec<_> = slots.iter().map(|&slot| addresses[slot]).collect();
                reader.translate_batch(&mut batch).await?;
                slots.iter().zip(batch).for_each(|(&slot, address)| addresses[slot] = address);
            }
            self.route(addresses, slots.into_iter(), true, &mut queues)?;
        }
        Ok(())
    }

    /// The present addresses of a set. It is routed by fragments, so its parts that have not moved
    /// are not gone through.
    pub async fn set(&self, mut stored: RowSet) -> Result<RowSet> {
        let (mut gone, mut parts) = (Vec::new(), Vec::new());
        for (fragment, offsets) in stored.bitmaps() {
            let hop = self.hop(FragmentId(fragment), false);
            let fits = offsets.max() < Some(hop.rows);
            if fits && hop.through.is_none() {
                continue;
            }
            gone.push(fragment);
            let kept = if fits { offsets.clone() } else { below(hop.rows) & offsets };
            parts.push((hop.through, fragment, kept));
        }
        stored.retain_bitmaps(|fragment| gone.binary_search(&fragment).is_err());

        let mut waiting = BTreeMap::<usize, RowSet>::new();
        loop {
            for (through, fragment, offsets) in parts.drain(..) {
                let next = through.map_or(&mut stored, |it| waiting.entry(it).or_default());
                *next |= RowSet::from_bitmaps([(fragment, offsets)]);
            }
            let Some((transition, rows)) = waiting.pop_first() else { return Ok(stored) };
            let reader = super::reader(&self.ledger.transitions()[transition], &self.folder_of)?;
            for (fragment, offsets) in reader.translate_set(&rows).await?.into_bitmaps() {
                let (hop, last) =
                    (self.hop(FragmentId(fragment), true), offsets.max().unwrap_or(0));
                if last < hop.rows {
                    parts.push((hop.through, fragment, offsets));
                } else if hop.rows > 0 {
                    return Err(overrun(RowAddress::new(FragmentId(fragment), last), hop.rows));
                }
            }
        }
    }

    /// Drops the addresses at `slots` that lead nowhere, and queues those that have further to go.
    fn route(
        &self,
        addresses: &mut [u64],
        slots: impl Iterator<Item = usize>,
        moved: bool,
        queues: &mut Queues,
    ) -> Result<()> {
        // Queues are taken out of the map for as long as they are filled.
        let mut taken: Vec<Vec<usize>> = Vec::new();
        let mut places: HashMap<usize, usize> = HashMap::default();
        let mut hops: HashMap<FragmentId, (u32, Option<usize>)> = HashMap::default();
        let mut last = (FragmentId(u32::MAX), (0, None));
        for slot in slots {
            let address = RowAddress(addresses[slot]);
            let fragment = address.fragment();
            if fragment != last.0 {
                let hop = hops.entry(fragment).or_insert_with(|| {
                    let Hop { rows, through } = self.hop(fragment, moved);
                    let place = through.map(|transition| {
                        *places.entry(transition).or_insert_with(|| {
                            taken.push(queues.remove(&transition).unwrap_or_default());
                            taken.len() - 1
                        })
                    });
                    (rows, place)
                });
                last = (fragment, *hop);
            }
            match last.1 {
                (rows, None) if address.offset() < rows => {}
                (rows, Some(place)) if address.offset() < rows => taken[place].push(slot),
                (rows, _) if moved && rows > 0 => return Err(overrun(address, rows)),
                _ => addresses[slot] = DROPPED,
            }
        }
        for (transition, place) in places {
            let slots = std::mem::take(&mut taken[place]);
            queues.extend((!slots.is_empty()).then_some((transition, slots)));
        }
        Ok(())
    }

    /// The next step of addresses that are stored in `fragment`, or have `moved` into it.
    fn hop(&self, fragment: FragmentId, moved: bool) -> Hop {
        if self.coverage.cedes(fragment) || !(moved || self.coverage.admits(fragment)) {
            return Hop::default();
        }
        if let Some(live) = self.manifest.fragment(fragment) {
            let covered = self.coverage.fragments.contains(fragment.0);
            return Hop { rows: if covered { live.physical_rows() } else { 0 }, through: None };
        }
        let Some(transition) = self.ledger.consumer(fragment) else { return Hop::default() };
        // Sources need not ascend, but mostly do.
        let sources = self.ledger.transitions()[transition].sources();
        let guess = sources.get(sources.partition_point(|source| source.id < fragment));
        let source = guess.into_iter().chain(sources).find(|source| source.id == fragment);
        Hop { rows: source.map_or(0, |source| source.physical_rows), through: Some(transition) }
    }
}

fn below(rows: u32) -> RoaringBitmap {
    let mut all = RoaringBitmap::new();
    all.insert_range(0..rows);
    all
}

#[cold]
fn overrun(address: RowAddress, rows: u32) -> crate::Error {
    let message =
        format_args!("the fragment reuse history leads to {address}, which has {rows} rows");
    Error::corrupt(message).into()
}
