//! Where rewrites have put rows.
//!
//! A [`MappingReader`] serves one transition of a table's reuse history, and a [`Translation`]
//! follows a segment's addresses through all of them. [`RowMapWriter`] stores the mapping of a
//! stable partition.

mod block;
mod compaction;
mod counts;
mod partition;
mod rank;
mod row_map;
mod translation;
mod writer;

use async_trait::async_trait;
use pennon_format::RowAddress;
use pennon_table::{Mapping, RowMap, Transition};

use self::compaction::OrderedCompaction;
use self::partition::StablePartition;
pub use self::translation::Translation;
pub use self::writer::{RowMapSummary, RowMapWriter};
use crate::{DROPPED, Folder, Result, RowSet};

/// The one file in a row map's folder.
const ROW_MAP_FILE: &str = "stable_partition.lance";
const LABEL: &str = "label";
const COUNTS_KEY: &str = "lance:stable_partition:counts_buffer_index";
const FINE_COUNTS_KEY: &str = "pennon:stable_partition:fine_counts_buffer_index";
const MAX_DESTINATIONS: usize = u16::MAX as usize;
/// The addresses of a set that are translated together.
const BATCH: usize = 1 << 18;

/// Tells where one transition put the rows of its sources. It knows nothing of later changes.
///
/// An address that no source has is invalid input.
#[async_trait]
pub trait MappingReader: Send + Sync {
    /// The new address of a row, or `None` if the rewrite left it out.
    async fn translate(&self, address: RowAddress) -> Result<Option<RowAddress>> {
        let mut batch = [address.0];
        self.translate_batch(&mut batch).await?;
        Ok((batch[0] != DROPPED).then_some(RowAddress(batch[0])))
    }

    /// Replaces each address by its new one, or by [`DROPPED`], which stays as it is. They come in
    /// any order and may repeat. After an error they mean nothing.
    async fn translate_batch(&self, addresses: &mut [u64]) -> Result<()>;

    /// The new addresses of those rows of a set that the rewrite kept.
    async fn translate_set(&self, rows: &RowSet) -> Result<RowSet> {
        in_batches(self, rows).await
    }
}

async fn in_batches(reader: &(impl MappingReader + ?Sized), rows: &RowSet) -> Result<RowSet> {
    let (mut addresses, mut moved) = (rows.iter(), RowSet::new());
    loop {
        let mut batch = Vec::from_iter(addresses.by_ref().take(BATCH));
        if batch.is_empty() {
            return Ok(moved);
        }
        reader.translate_batch(&mut batch).await?;
        batch.retain(|&address| address != DROPPED);
        moved |= RowSet::from(batch);
    }
}

/// The reader of `transition`. Nothing is read before the first address is translated.
///
/// `folder_of` gives the folder of a row map. What a reader learns stays in that folder's cache
/// under the transition's fingerprint, so a reader costs next to nothing to make again, be it for
/// another version of the history.
pub fn reader<'a>(
    transition: &'a Transition,
    folder_of: impl FnOnce(&RowMap) -> Result<Folder>,
) -> Result<Box<dyn MappingReader + 'a>> {
    Ok(match transition.mapping() {
        Mapping::OrderedCompaction(remap) => Box::new(OrderedCompaction(remap)),
        Mapping::StablePartition(map) => {
            Box::new(StablePartition::new(transition, folder_of(map)?, map.size))
        }
        _ => {
            return Err(pennon_format::Error::unsupported("a mapping is of an unknown kind").into());
        }
    })
}
