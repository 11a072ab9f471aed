//! The [`IdMap`] through which a segment goes into a merge or a remap.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use pennon_format::RowAddress;
use pennon_index::{DROPPED, IdMap};
use pennon_table::{DeletionVector, LineageColumn};
use roaring::RoaringTreemap;

use super::catalog::Segment;
use crate::{Dataset, Result};

/// The stable ids of the live rows that a segment covers.
struct LiveIds(RoaringTreemap);

struct LiveAddresses {
    dataset: Dataset,
    segment: Arc<Segment>,
    deleted: HashMap<u32, Arc<DeletionVector>>,
}

impl Segment {
    /// Keeps the rows that are live and covered, under their present ids in this segment's domain:
    /// a stable row id stays, and an address follows the rewrites since.
    pub(crate) async fn id_map(self: &Arc<Self>, dataset: &Dataset) -> Result<Arc<dyn IdMap>> {
        let fragments: Vec<_> = self.fragments(dataset).collect();
        if !self.holds_stable_ids(dataset) {
            let mut deleted = HashMap::default();
            for (index, fragment) in fragments {
                deleted.extend(dataset.deletions(index).await?.map(|rows| (fragment.id().0, rows)));
            }
            let (dataset, segment) = (dataset.clone(), self.clone());
            return Ok(Arc::new(LiveAddresses { dataset, segment, deleted }));
        }
        let (mut live, mut ids) = (RoaringTreemap::new(), Vec::new());
        for (index, fragment) in fragments {
            let all = 0..u64::from(fragment.physical_rows());
            let ranges = match dataset.deletions(index).await? {
                Some(deleted) => deleted.live_ranges(all),
                None => vec![all],
            };
            let sequence = dataset.lineage(index, LineageColumn::RowId, None).await?;
            ids.clear();
            ranges.iter().for_each(|at| sequence.read(at.start as u32..at.end as u32, &mut ids));
            ids.sort_unstable();
            ids.dedup();
            live |= RoaringTreemap::from_sorted_iter(ids.iter().copied()).expect("they ascend");
        }
        Ok(Arc::new(LiveIds(live)))
    }
}

#[async_trait]
impl IdMap for LiveIds {
    async fn map(&self, ids: &mut [u64]) -> pennon_index::Result<()> {
        ids.iter_mut().filter(|id| !self.0.contains(**id)).for_each(|id| *id = DROPPED);
        Ok(())
    }
}

#[async_trait]
impl IdMap for LiveAddresses {
    async fn map(&self, ids: &mut [u64]) -> pennon_index::Result<()> {
        self.segment.locate_each(&self.dataset, ids, None).await?;
        if self.deleted.is_empty() {
            return Ok(());
        }
        for id in ids {
            let address = RowAddress(*id);
            let deleted = self.deleted.get(&address.fragment().0);
            if deleted.is_some_and(|deleted| deleted.contains(address.offset().into())) {
                *id = DROPPED;
            }
        }
        Ok(())
    }
}
