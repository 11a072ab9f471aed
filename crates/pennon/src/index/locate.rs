//! From the ids that a segment stores to where those rows are now.
//!
//! Each call takes the version whose catalog the segment is from. It gives only addresses that
//! exist, in the segment's own coverage. Reads of row maps are counted in `counters`.

use std::sync::Arc;

use pennon_format::RowAddress;
use pennon_index::mapping::Translation;
use pennon_index::{DROPPED, Folder, IdDomain, RowSet};
use pennon_io::IoCounters;
use pennon_table::{LineageColumn, RowMap};

use super::catalog::Segment;
use super::locate_ids::{Found, IdDirectory};
use crate::{Dataset, Result};

impl Segment {
    /// Whether its ids are stable row ids, and not addresses.
    pub(crate) fn holds_stable_ids(&self, dataset: &Dataset) -> bool {
        self.domain == IdDomain::RowId && dataset.has_stable_row_ids()
    }

    /// The present addresses of the rows that it stores as `ids`. Deleted rows may be among them.
    pub(crate) async fn locate(
        &self,
        dataset: &Dataset,
        ids: RowSet,
        counters: Option<&Arc<IoCounters>>,
    ) -> Result<RowSet> {
        if self.holds_stable_ids(dataset) {
            return Box::pin(self.locate_stable(dataset, ids)).await;
        }
        Ok(self.translation(dataset, counters).set(ids).await?)
    }

    /// Replaces each stored id by its row's present address, or by [`DROPPED`]. They come in any
    /// order and may repeat. A deleted row may get either.
    pub(crate) async fn locate_each(
        &self,
        dataset: &Dataset,
        ids: &mut [u64],
        counters: Option<&Arc<IoCounters>>,
    ) -> Result<()> {
        if self.holds_stable_ids(dataset) {
            return Box::pin(self.locate_each_stable(dataset, ids)).await;
        }
        Ok(self.translation(dataset, counters).each(ids).await?)
    }

    fn translation<'a>(
        &'a self,
        dataset: &'a Dataset,
        counters: Option<&'a Arc<IoCounters>>,
    ) -> Translation<'a, impl Fn(&RowMap) -> pennon_index::Result<Folder> + Send + Sync> {
        Translation::new(dataset.manifest(), &self.ledger, &self.derived, move |map: &RowMap| {
            let folder = dataset.row_map_folder(map)?;
            Ok(match counters {
                Some(counters) => folder.counted(counters.clone()),
                None => folder,
            })
        })
    }

    /// The covered fragments, each with its index.
    pub(super) fn fragments<'a>(
        &'a self,
        dataset: &'a Dataset,
    ) -> impl Iterator<Item = (usize, &'a pennon_table::Fragment)> + Send {
        let all = dataset.manifest().fragments().iter().enumerate();
        all.filter(|(_, fragment)| self.coverage.contains(fragment.id().0))
    }

    async fn find(&self, dataset: &Dataset, ids: &[u64]) -> Result<Vec<Found>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let directory = self.directory.get_or_load(|| IdDirectory::new(dataset, self));
        directory.await?.find(dataset, ids).await
    }

    async fn locate_stable(&self, dataset: &Dataset, ids: RowSet) -> Result<RowSet> {
        let fragments = dataset.manifest().fragments();
        let address = |index: usize, offset| RowAddress::new(fragments[index].id(), offset).0;
        // A stored set of a few bytes can name more ids than memory holds.
        if ids.len() > dataset.count_rows().max(1 << 16) {
            let mut addresses = RowSet::new();
            for index in self.fragments(dataset).map(|(index, _)| index).collect::<Vec<_>>() {
                let own = dataset.lineage(index, LineageColumn::RowId, None).await?;
                let offsets = own.iter().zip(0..).filter(|(id, _)| ids.contains(*id));
                addresses |= RowSet::from_iter(offsets.map(|(_, at)| address(index, at)));
            }
            return Ok(addresses);
        }
        let found = self.find(dataset, &Vec::from_iter(ids.iter())).await?;
        let each =
            found.iter().flat_map(|it| it.rows.iter().map(|row| address(it.fragment, row.1)));
        Ok(RowSet::from(Vec::from_iter(each)))
    }

    /// An update leaves a deleted row with the same id behind, so only live rows count here.
    async fn locate_each_stable(&self, dataset: &Dataset, ids: &mut [u64]) -> Result<()> {
        let sorted = (!ids.is_sorted_by(|a, b| a < b)).then(|| {
            let mut sorted = ids.to_vec();
            sorted.sort_unstable();
            sorted.dedup();
            sorted
        });
        let wanted = sorted.as_deref().unwrap_or(ids);
        let mut addresses = vec![DROPPED; wanted.len()];
        for Found { fragment, rows } in self.find(dataset, wanted).await? {
            let id = dataset.manifest().fragments()[fragment].id();
            let deleted = dataset.deletions(fragment).await?;
            for (at, offset) in rows {
                if !deleted.as_ref().is_some_and(|deleted| deleted.contains(offset.into())) {
                    addresses[at] = RowAddress::new(id, offset).0;
                }
            }
        }
        match sorted {
            None => ids.copy_from_slice(&addresses),
            Some(sorted) => {
                ids.iter_mut().for_each(|id| *id = addresses[sorted.partition_point(|it| it < id)]);
            }
        }
        Ok(())
    }
}
