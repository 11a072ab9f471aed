//! Marks rows as deleted.

use std::collections::BTreeMap;

use pennon_format::{FragmentId, RowAddress};
use pennon_table::Fragment;
use roaring::RoaringBitmap;

use super::Change;
use crate::Result;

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
    /// Writes deletion files that hold `rows` and the rows that are deleted in the base.
    pub(crate) async fn delete_rows(&self, rows: RowSet) -> Result<Deleted> {
        Err(crate::Error::unsupported(format_args!("cannot delete {} rows", rows.len())))
    }
}
