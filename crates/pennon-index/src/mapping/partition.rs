//! The reader of a stable partition, which binds a row map to its transition's fragments.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use pennon_format::{Error, FragmentId, RowAddress, ensure_intact};
use pennon_table::Transition;
use roaring::RoaringBitmap;

use super::row_map::OpenMap;
use super::{BATCH, MappingReader, ROW_MAP_FILE, in_batches};
use crate::{DROPPED, Folder, Result, RowSet, StoredFile};

pub(super) struct StablePartition<'a> {
    transition: &'a Transition,
    folder: Folder,
}

/// A row map whose dimensions are those of a transition.
struct Bound {
    fingerprint: u128,
    map: OpenMap,
    /// The position of each source's first row, and its physical rows.
    sources: HashMap<FragmentId, (u64, u32)>,
    /// The address of each destination's first row.
    starts: Vec<u64>,
}

impl<'a> StablePartition<'a> {
    pub fn new(transition: &'a Transition, folder: Folder, size: u64) -> Self {
        let file = StoredFile { name: ROW_MAP_FILE.into(), size };
        Self { transition, folder: folder.with_files([file]) }
    }

    async fn bound(&self) -> Result<Arc<Bound>> {
        let fingerprint = self.transition.fingerprint();
        let cached = self.folder.get::<Bound>(fingerprint as u64);
        if let Some(bound) = cached.filter(|bound| bound.fingerprint == fingerprint) {
            return Ok(bound);
        }
        let bound = Bound::new(Box::pin(OpenMap::open(&self.folder)).await?, self.transition)
            .map_err(|error| error.within(format_args!("{}/{ROW_MAP_FILE}", self.folder)))?;
        let lookups = 32 * bound.sources.capacity() + 8 * bound.starts.capacity();
        let bytes = size_of::<Bound>() + bound.map.counts.heap_bytes() + lookups;
        Ok(self.folder.keep(fingerprint as u64, bound, bytes))
    }

    /// There is at least one address, and none is [`DROPPED`].
    async fn translate_all(&self, addresses: &mut [u64]) -> Result<()> {
        let bound = self.bound().await?;
        let mut last = (FragmentId(u32::MAX), (0, 0));
        for slot in addresses.iter_mut() {
            let address = RowAddress(*slot);
            if address.fragment() != last.0 {
                let source = bound.sources.get(&address.fragment());
                last = (address.fragment(), source.copied().unwrap_or_default());
            }
            let (start, rows) = last.1;
            if address.offset() >= rows {
                return Err(stranger(address));
            }
            *slot = start + u64::from(address.offset());
        }
        bound.map.place(&self.folder, addresses, |label| bound.starts[label]).await
    }

    /// Rows that go in the order of the sources arrive in order, so nothing needs sorting.
    async fn translate_in_order(&self, rows: &RowSet) -> Result<RowSet> {
        let (bound, mut parts) = (self.bound().await?, Vec::new());
        for (fragment, offsets) in rows.bitmaps() {
            let last = RowAddress::new(FragmentId(fragment), offsets.max().unwrap_or(0));
            match bound.sources.get(&last.fragment()) {
                Some(&(start, rows)) if last.offset() < rows => parts.push((start, offsets)),
                _ => return Err(stranger(last)),
            }
        }
        parts.sort_unstable_by_key(|(start, _)| *start);

        let (all, destinations) = (rows.len() as usize, self.transition.destinations());
        let share = || Vec::with_capacity(all / destinations.len() * 9 / 8);
        let mut arrived: Vec<Vec<u32>> = destinations.iter().map(|_| share()).collect();
        let mut batch = Vec::with_capacity(all.min(BATCH));
        for (at, &(start, offsets)) in parts.iter().enumerate() {
            let mut offsets = offsets.iter();
            while offsets.len() > 0 {
                let room = offsets.by_ref().take(BATCH - batch.len());
                batch.extend(room.map(|offset| start + u64::from(offset)));
                if batch.len() < BATCH && at + 1 < parts.len() {
                    continue;
                }
                bound.map.place(&self.folder, &mut batch, |label| (label as u64) << 32).await?;
                for place in batch.drain(..).filter(|&place| place != DROPPED) {
                    arrived[(place >> 32) as usize].push(place as u32);
                }
            }
        }
        Ok(RowSet::from_bitmaps(destinations.iter().zip(arrived).map(|(to, offsets)| {
            let offsets = RoaringBitmap::from_sorted_iter(offsets);
            (to.id.0, offsets.expect("counts never decrease, and each block agrees with them"))
        })))
    }
}

impl Bound {
    fn new(map: OpenMap, transition: &Transition) -> Result<Self, Error> {
        let (mut sources, mut rows) = (HashMap::default(), 0);
        for source in transition.sources() {
            sources.insert(source.id, (rows, source.physical_rows));
            rows += u64::from(source.physical_rows);
        }
        let (held, totals) = (map.counts.rows(), map.counts.totals());
        ensure_intact!(held == rows, "it has {held} labels, but its sources have {rows} rows");
        let (counted, listed) = (totals.len(), transition.destinations().len());
        ensure_intact!(counted == listed, "it has {counted} destinations, not {listed}");
        for (destination, &total) in transition.destinations().iter().zip(totals) {
            let (id, rows) = (destination.id, destination.physical_rows);
            ensure_intact!(total == rows, "it gives fragment {id} {total} rows, not {rows}");
        }
        let starts = transition.destinations().iter().map(|it| RowAddress::new(it.id, 0).0);
        Ok(Self { fingerprint: transition.fingerprint(), map, sources, starts: starts.collect() })
    }
}

#[async_trait]
impl MappingReader for StablePartition<'_> {
    async fn translate_batch(&self, addresses: &mut [u64]) -> Result<()> {
        match addresses.iter().filter(|&&address| address != DROPPED).count() {
            0 => Ok(()),
            all if all == addresses.len() => self.translate_all(addresses).await,
            _ => {
                let mut rest: Vec<_> =
                    addresses.iter().copied().filter(|&a| a != DROPPED).collect();
                self.translate_all(&mut rest).await?;
                let slots = addresses.iter_mut().filter(|slot| **slot != DROPPED);
                slots.zip(rest).for_each(|(slot, address)| *slot = address);
                Ok(())
            }
        }
    }

    async fn translate_set(&self, rows: &RowSet) -> Result<RowSet> {
        match rows.len() > self.transition.destinations().len() as u64 {
            true => self.translate_in_order(rows).await,
            false => in_batches(self, rows).await,
        }
    }
}

#[cold]
fn stranger(address: RowAddress) -> crate::Error {
    Error::invalid(format_args!("the partition did not read {address}")).into()
}
