//! Marks rows as deleted.

use std::collections::BTreeMap;

use futures::stream::{self, StreamExt};
use pennon_format::{FragmentId, RowAddress};
use pennon_table::{DeletionFile, Fragment};
use roaring::RoaringBitmap;

use super::Change;
use super::litter::AT_ONCE;
use crate::{Dataset, Error, Result};

/// Physical offsets by fragment.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowSet(pub(crate) BTreeMap<FragmentId, RoaringBitmap>);

impl RowSet {
    /// Adds the values of a `_rowaddr` column. Ascending ones are the quickest.
    pub(crate) fn add(&mut self, addresses: &[u64]) {
        for run in addresses.chunk_by(|a, b| a >> 32 == b >> 32 && a < b) {
            let offsets = self.0.entry(RowAddress(run[0]).fragment()).or_default();
            let (first, last) = (run[0] as u32, run[run.len() - 1] as u32);
            if (last - first) as usize == run.len() - 1 {
                offsets.insert_range(first..=last);
            } else {
                offsets.extend(run.iter().map(|&address| address as u32));
            }
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.values().map(RoaringBitmap::len).sum()
    }
}

/// What a `Delete` or an `Update` says about the rows that it removes.
#[derive(Debug, Default)]
pub(crate) struct Deleted {
    /// The post-images of the fragments that keep some rows, ascending.
    pub(crate) updated: Vec<Fragment>,
    /// The fragments that keep none.
    pub(crate) removed: Vec<FragmentId>,
}

impl Change {
    /// Writes deletion files that hold `rows` and the rows that are deleted in the base. They may
    /// be under way until the litter is synced.
    pub(crate) async fn delete_rows(&self, rows: RowSet) -> Result<Deleted> {
        let mut sets = Vec::new();
        for (id, offsets) in rows.0.into_iter().filter(|(_, offsets)| !offsets.is_empty()) {
            sets.push((self.base().index_of(id)?, offsets));
        }
        let are_few = sets.len() <= AT_ONCE;
        let delete = |(index, offsets): (usize, RoaringBitmap)| async move {
            let fragment = &self.base().manifest().fragments()[index];
            let (all, rows) =
                (offsets | self.base().deleted_offsets(index).await?, fragment.physical_rows());
            if all.len() == u64::from(rows) && all.max() < Some(rows) {
                return Ok((fragment.id(), None));
            }
            let file = DeletionFile::create(fragment, self.base().version(), &all)?;
            match are_few {
                true => self.litter.start_put(file.path, file.content),
                false => self.litter.put(file.path, file.content).await?,
            }
            Result::<_>::Ok((fragment.id(), Some(fragment.with_deletion_file(file.record)?)))
        };
        // Each runs to its end, so that no file appears after a sweep.
        let results: Vec<_> = stream::iter(sets).map(delete).buffered(AT_ONCE).collect().await;
        let mut deleted = Deleted::default();
        for result in results {
            match result? {
                (_, Some(updated)) => deleted.updated.push(updated),
                (id, None) => deleted.removed.push(id),
            }
        }
        Ok(deleted)
    }
}

impl Dataset {
    /// The place among the fragments of one that a caller has named.
    pub(crate) fn index_of(&self, id: FragmentId) -> Result<usize> {
        self.manifest().fragments().binary_search_by_key(&id, Fragment::id).map_err(|_| {
            let (store, version) = (self.store(), self.version());
            Error::invalid(format_args!("{store}: version {version} has no fragment {id}"))
        })
    }

    pub(crate) async fn deleted_offsets(&self, index: usize) -> Result<RoaringBitmap> {
        Ok(self.deletions(index).await?.map(|deleted| deleted.to_bitmap()).unwrap_or_default())
    }
}
