//! The reader of an ordered compaction, whose whole mapping is in the ledger.

use async_trait::async_trait;
use pennon_table::RowAddrRemap;

use super::MappingReader;
use crate::{DROPPED, Result};

const _: () = assert!(RowAddrRemap::DROPPED == DROPPED);

pub(super) struct OrderedCompaction<'a>(pub &'a RowAddrRemap);

#[async_trait]
impl MappingReader for OrderedCompaction<'_> {
    async fn translate_batch(&self, addresses: &mut [u64]) -> Result<()> {
        Ok(self.0.map_all(addresses)?)
    }
}
