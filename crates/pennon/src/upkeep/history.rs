//! The reuse history as its users see it: the graph of rewrites, and where an address has gone.

use std::collections::BTreeMap;

use arrow_array::UInt64Array;
use arrow_buffer::NullBufferBuilder;
use foldhash::HashMap;
use pennon_format::{FragmentId, RowAddress};
use pennon_index::{DROPPED, mapping};
use pennon_table::{FragmentDigest, IndexEntry, Mapping, Transition};

use crate::index::Index;
use crate::{Dataset, Error, Result};

/// The rewrites that a version records for the sake of its indexes. They form a graph: each
/// fragment is the destination of at most one, and the source of at most one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RewriteHistory {
    /// Each comes after those that made its sources.
    pub rewrites: Vec<RecordedRewrite>,
    /// Whether it leaves out records of kinds that pennon does not know. Queries then scan the
    /// fragments concerned, and upkeep is refused.
    pub has_unknown: bool,
}

/// Some fragments, and those that took their live rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedRewrite {
    /// How the rows moved.
    pub kind: RewriteKind,
    /// The version that it made, which only a history of version 0 records.
    pub version: Option<u64>,
    /// The fragments that it read, in that order and as they were then.
    pub sources: Vec<FragmentDigest>,
    /// Those that it made.
    pub destinations: Vec<FragmentDigest>,
    /// The destinations that are still in the table.
    pub live: Vec<FragmentId>,
    /// The folder of a partition's row map under `_fri`, and the size of its file.
    pub row_map: Option<(String, u64)>,
    /// The indexes whose addresses pass through it.
    pub indexes: Vec<String>,
}

/// How a rewrite moved rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RewriteKind {
    /// They filled the destinations in order, as in a compaction.
    Compaction,
    /// Each went to the destination that a row map gives, as in a recluster.
    Partition,
}

impl RewriteKind {
    /// `compaction` or `partition`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compaction => "compaction",
            Self::Partition => "partition",
        }
    }
}

impl Dataset {
    /// The rewrites that this version records. This opens no index and no row map.
    pub async fn rewrite_history(&self) -> Result<RewriteHistory> {
        let catalog = self.catalog().await?;
        let describe = |transition: &Transition| {
            let (sources, destinations) = (transition.sources(), transition.destinations());
            let passes = |index: &&Index| {
                let mut segments = index.segments.iter();
                segments.any(|each| sources.iter().any(|source| each.derived.admits(source.id)))
            };
            let (kind, row_map) = match transition.mapping() {
                Mapping::StablePartition(map) => {
                    (RewriteKind::Partition, Some((map.id.clone(), map.size)))
                }
                _ => (RewriteKind::Compaction, None),
            };
            let made = destinations.iter().map(|digest| digest.id);
            RecordedRewrite {
                kind,
                version: transition.dataset_version().map(|base| base.saturating_add(1)),
                sources: sources.into(),
                destinations: destinations.into(),
                live: made.filter(|&id| self.manifest().fragment(id).is_some()).collect(),
                row_map,
                indexes: catalog.indexes.iter().filter(passes).map(|it| it.name.clone()).collect(),
            }
        };
        let rewrites = catalog.ledger.transitions().iter().map(describe).collect();
        Ok(RewriteHistory { rewrites, has_unknown: !catalog.ledger.is_complete() })
    }

    /// Where the recorded rewrites have put the rows at `addresses`, or `None` if this version has
    /// no reuse history. A row that a rewrite left out gives null, but one that was deleted after
    /// its last move does not.
    ///
    /// An address that no recorded rewrite has read stays as it is, so ask before a trim.
    pub async fn remap_row_addresses(
        &self,
        addresses: &UInt64Array,
    ) -> Result<Option<UInt64Array>> {
        let ledger = self.catalog().await?.ledger.clone();
        if !self.manifest().indices()?.iter().any(IndexEntry::is_fragment_reuse) {
            return Ok(None);
        } else if !ledger.is_complete() {
            return Err(Error::unsupported(format_args!(
                "{}: its fragment reuse history has records that pennon does not know; upgrade \
                 pennon",
                self.store()
            )));
        }
        let mut consumers = HashMap::default();
        for (place, transition) in ledger.transitions().iter().enumerate() {
            let sources = transition.sources().iter();
            consumers.extend(sources.map(|source| (source.id, (place, source.physical_rows))));
        }
        // The places in the batch that wait for each transition. Each is visited once, in order.
        let mut queues = BTreeMap::<usize, Vec<usize>>::new();
        let enqueue = |queues: &mut BTreeMap<_, Vec<_>>, slot: usize, address: RowAddress| {
            let consumer = consumers.get(&address.fragment());
            if let Some(&(place, _)) = consumer.filter(|&&(_, rows)| address.offset() < rows) {
                queues.entry(place).or_default().push(slot);
            }
        };
        let (mut values, mut valid) = (addresses.values().to_vec(), NullBufferBuilder::new(0));
        for (slot, address) in addresses.iter().enumerate() {
            valid.append(address.is_some());
            address.into_iter().for_each(|address| enqueue(&mut queues, slot, RowAddress(address)));
        }
        while let Some((place, slots)) = queues.pop_first() {
            let transition = &ledger.transitions()[place];
            let reader = mapping::reader(transition, |map| Ok(self.row_map_folder(map)?))?;
            let mut batch = Vec::from_iter(slots.iter().map(|&slot| values[slot]));
            reader.translate_batch(&mut batch).await?;
            for (slot, address) in slots.into_iter().zip(batch) {
                values[slot] = address;
                match address {
                    DROPPED => valid.set_bit(slot, false),
                    _ => enqueue(&mut queues, slot, RowAddress(address)),
                }
            }
        }
        Ok(Some(UInt64Array::new(values.into(), valid.finish())))
    }
}
