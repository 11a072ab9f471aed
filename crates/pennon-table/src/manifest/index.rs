//! A manifest's entries for index segments, which keep the bytes that they were stored as.

use bytes::Bytes;
use pennon_format::{Error, FieldId, FragmentId, Result, pb};
use roaring::RoaringBitmap;
use uuid::Uuid;

use crate::wire;

/// The name of the entry that describes a write-ahead log.
pub(crate) const MEM_WAL: &str = "__lance_mem_wal";

/// One segment of an index. The segments of an index share its name.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexEntry {
    uuid: Uuid,
    pub(super) message: pb::table::IndexMetadata,
    pub(super) stored: Bytes,
}

impl IndexEntry {
    /// The entries of a stored index section.
    pub(super) fn decode_all(section: &Bytes) -> Result<Vec<Self>> {
        let (mut rest, mut entries) = (&section[..], Vec::new());
        while let Some(entry) = wire::next(&mut rest)? {
            if entry.number == 1 {
                let stored = section.slice_ref(entry.bytes()?);
                let message: pb::table::IndexMetadata = wire::decode(&stored)?;
                let uuid = message.uuid.as_ref().and_then(|id| Uuid::from_slice(&id.uuid).ok());
                let uuid = uuid.ok_or_else(|| Error::corrupt("an index has no UUID"))?;
                entries.push(Self { uuid, message, stored });
            }
        }
        Ok(entries)
    }

    /// The name of its directory.
    pub fn uuid(&self) -> String {
        self.uuid.to_string()
    }

    /// The name of the index.
    pub fn name(&self) -> &str {
        &self.message.name
    }

    /// Whether this is Lance's own bookkeeping rather than an index that someone asked for.
    pub fn is_system(&self) -> bool {
        self.is_mem_wal() || self.is_fragment_reuse()
    }

    pub(super) fn is_fragment_reuse(&self) -> bool {
        self.name() == "__lance_frag_reuse"
    }

    pub(super) fn is_mem_wal(&self) -> bool {
        self.name() == MEM_WAL
    }

    /// The indexed fields.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> {
        self.message.fields.iter().copied().map(FieldId)
    }

    /// The kind of index, such as `/lance.table.BTreeIndexDetails`. Old writers leave it out.
    pub fn type_url(&self) -> Option<&str> {
        self.message.index_details.as_ref().map(|details| details.type_url.as_str())
    }

    /// The version of the table that it was built from.
    pub fn dataset_version(&self) -> u64 {
        self.message.dataset_version
    }

    /// The fragments that it names, ascending, if it records them. Some may no longer exist.
    pub fn fragments(&self) -> Result<Option<impl Iterator<Item = FragmentId> + use<>>> {
        Ok(self.bitmap()?.map(|bitmap| bitmap.into_iter().map(FragmentId)))
    }

    pub(super) fn bitmap(&self) -> Result<Option<RoaringBitmap>> {
        let stored = &self.message.fragment_bitmap[..];
        (!stored.is_empty()).then(|| wire::decode_bitmap(stored)).transpose()
    }
}
