//! A manifest's entries for index segments, which keep the bytes that they were stored as.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use pennon_format::pb::table::{self as pb, IndexMetadata};
use pennon_format::{Error, FieldId, FragmentId, Result};
use prost::Message;
use roaring::RoaringBitmap;
use uuid::Uuid;

use crate::{IdDomain, IndexKind, wire};

/// The name of the entry that describes a write-ahead log.
pub(crate) const MEM_WAL: &str = "__lance_mem_wal";
/// The name of the entry that records where rewrites put rows.
pub(crate) const FRAGMENT_REUSE: &str = "__lance_frag_reuse";

/// One segment of an index. The segments of an index share its name.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexEntry {
    uuid: Uuid,
    pub(crate) message: IndexMetadata,
    pub(crate) stored: Bytes,
}

impl IndexEntry {
    /// A segment on `field`, whose files are in the [folder](crate::layout::index_folder) of
    /// `uuid`. It needs [details](Self::with_details) and [fragments](Self::with_fragments).
    ///
    /// `dataset_version` is a version in which its ids and values were current: the one that a
    /// build, a merge or a remap read.
    pub fn new(uuid: Uuid, name: impl Into<String>, field: FieldId, dataset_version: u64) -> Self {
        Self::on(uuid, name.into(), vec![field.0], dataset_version)
    }

    pub(crate) fn on(uuid: Uuid, name: String, fields: Vec<i32>, dataset_version: u64) -> Self {
        let id = Some(pb::Uuid { uuid: uuid.as_bytes().into() });
        let message =
            IndexMetadata { uuid: id, name, fields, dataset_version, ..Default::default() };
        Self { uuid, stored: message.encode_to_vec().into(), message }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        let stored: Bytes = bytes.into();
        let mut rest = &stored[..];
        while wire::next(&mut rest)?.is_some() {}
        let message: IndexMetadata = wire::decode(&stored)?;
        let uuid = message.uuid.as_ref().and_then(|id| Uuid::from_slice(&id.uuid).ok());
        Ok(Self {
            uuid: uuid.ok_or_else(|| Error::corrupt("an index has no UUID"))?,
            message,
            stored,
        })
    }

    /// The format's `IndexMetadata` message, in which a worker can send it to the committer.
    pub fn to_bytes(&self) -> Bytes {
        self.stored.clone()
    }

    /// The entries of a stored index section.
    pub(super) fn decode_all(section: &Bytes) -> Result<Vec<Self>> {
        let (mut rest, mut entries) = (&section[..], Vec::new());
        while let Some(entry) = wire::next(&mut rest)? {
            if entry.number == 1 {
                entries.push(Self::from_bytes(section.slice_ref(entry.bytes()?))?);
            }
        }
        Ok(entries)
    }

    /// The same segment, as part of the index `name`.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.edited(&[3], |message| message.name.clone_from(&name))
    }

    /// The same, with its kind, its encoded parameters and the revision of its layout.
    #[must_use]
    pub fn with_details(self, type_url: &str, details: &[u8], index_version: i32) -> Self {
        self.edited(&[6, 7], |message| {
            message.index_details =
                Some(pb::Any { type_url: type_url.into(), value: details.into() });
            message.index_version = Some(index_version);
        })
    }

    /// The same, naming the fragments of which it holds every live row.
    #[must_use]
    pub fn with_fragments(self, fragments: &RoaringBitmap) -> Self {
        let stored = wire::encode_bitmap(fragments);
        self.edited(&[5], |message| message.fragment_bitmap.clone_from(&stored))
    }

    /// The same, listing all the files in its folder with their exact sizes.
    #[must_use]
    pub fn with_files(self, files: impl IntoIterator<Item = (String, u64)>) -> Self {
        let files = files.into_iter().map(|(path, size_bytes)| pb::IndexFile { path, size_bytes });
        let files = Vec::from_iter(files);
        self.edited(&[10], |message| message.files.clone_from(&files))
    }

    /// The same, made at `time`.
    #[must_use]
    pub(crate) fn with_created_at(self, time: SystemTime) -> Self {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.edited(&[8], |message| message.created_at = Some(since.as_millis() as u64))
    }

    /// The same, made at `time` unless it says when.
    pub(crate) fn dated(self, time: SystemTime) -> Self {
        if self.message.created_at.is_some() { self } else { self.with_created_at(time) }
    }

    /// `set` gives new values to the fields with these `numbers`. The others stay as stored.
    fn edited(mut self, numbers: &[u32], set: impl Fn(&mut IndexMetadata)) -> Self {
        let mut fields = IndexMetadata::default();
        set(&mut fields);
        set(&mut self.message);
        self.stored = wire::replace(&self.stored, numbers, &fields.encode_to_vec()).into();
        self
    }

    /// What tells it from all others.
    pub fn id(&self) -> Uuid {
        self.uuid
    }

    /// Its [`id`](Self::id) as text, which is the name of its directory.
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

    /// Whether it holds the [reuse history](crate::FragReuseLedger).
    pub fn is_fragment_reuse(&self) -> bool {
        self.name() == FRAGMENT_REUSE
    }

    pub(crate) fn is_tagged_history(&self) -> bool {
        self.is_fragment_reuse() && self.index_version() > 0
    }

    pub(crate) fn has_bitmap(&self) -> bool {
        !self.message.fragment_bitmap.is_empty()
    }

    pub(crate) fn is_mem_wal(&self) -> bool {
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

    /// The last part of its [`type_url`](Self::type_url), such as `BTreeIndexDetails`.
    fn type_name(&self) -> &str {
        type_name(self.type_url())
    }

    /// Its kind, if that is one of pennon's.
    pub fn kind(&self) -> Option<IndexKind> {
        self.type_url().and_then(IndexKind::from_type_url)
    }

    /// Its encoded parameters.
    pub fn details(&self) -> &[u8] {
        self.message.index_details.as_ref().map_or(&[], |details| &details.value)
    }

    /// The revision of its layout.
    pub fn index_version(&self) -> i32 {
        self.message.index_version()
    }

    /// How its files name rows, if its kind and revision are known. That includes some kinds that
    /// pennon only keeps.
    pub fn domain(&self) -> Option<IdDomain> {
        match (self.kind(), self.type_name(), self.index_version()) {
            (Some(kind), _, version) => kind.domain(version),
            (_, "VectorIndexDetails", _) | (_, "NGramIndexDetails", 0) => Some(IdDomain::RowId),
            (_, "BloomFilterIndexDetails" | "FMIndexDetails", _) | (_, "NGramIndexDetails", 1) => {
                Some(IdDomain::Address)
            }
            _ => None,
        }
    }

    /// Whether Lance translates its addresses through the transitions of a tagged history. Rows
    /// that move are taken from any other segment.
    pub fn is_translated(&self) -> bool {
        is_translated(self.type_url())
    }

    /// The version of the table that it was built from.
    pub fn dataset_version(&self) -> u64 {
        self.message.dataset_version
    }

    /// When it was made, if it says so.
    pub fn created_at(&self) -> Option<SystemTime> {
        // Up to the end of the year 9999, which every platform's clock type holds.
        let millis = self.message.created_at?.min(253_402_300_799_999);
        Some(SystemTime::UNIX_EPOCH + Duration::from_millis(millis))
    }

    /// The base path that holds its folder: see [`locate_index`](crate::Manifest::locate_index).
    pub fn base_id(&self) -> Option<u32> {
        self.message.base_id
    }

    /// The files in its folder, with their sizes. Old writers list none.
    pub fn files(&self) -> impl Iterator<Item = (&str, u64)> {
        self.message.files.iter().map(|file| (file.path.as_str(), file.size_bytes))
    }

    /// The fragments that it names, ascending, if it records them. Some may no longer exist.
    pub fn fragments(&self) -> Result<Option<impl Iterator<Item = FragmentId> + use<>>> {
        Ok(self.bitmap()?.map(|bitmap| bitmap.into_iter().map(FragmentId)))
    }

    /// The same as a set. What it answers for is its [coverage](crate::FragReuseLedger::coverage).
    pub fn bitmap(&self) -> Result<Option<RoaringBitmap>> {
        let stored = &self.message.fragment_bitmap[..];
        (!stored.is_empty()).then(|| wire::decode_bitmap(stored)).transpose()
    }
}

fn type_name(url: Option<&str>) -> &str {
    url.and_then(|url| url.rsplit(['.', '/']).next()).unwrap_or_default()
}

/// [`IndexEntry::is_translated`], for a segment with details of this type.
pub(crate) fn is_translated(url: Option<&str>) -> bool {
    !matches!(type_name(url), "FMIndexDetails" | "JsonIndexDetails")
}
