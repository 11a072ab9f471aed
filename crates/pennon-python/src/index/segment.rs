//! `pennon.Index`, which has the fields of the format's entry for a segment.

use std::collections::BTreeMap;

use pennon::IndexSegment;
use pennon::engine::IndexEntry;
use pennon_format::pb::table as pb;
use prost::Message;
use pyo3::prelude::*;

use crate::engine::{encode_offsets, listed};
use crate::error::{OrRaise, invalid};
use crate::fields::fields;

fields! {
    get_item,
    /// `created_at` is in milliseconds.
    pub(crate) struct SegmentEntry {
        uuid: Vec<u8>,
        name: String,
        fields: Vec<i32>,
        dataset_version: u64,
        fragment_ids: Option<Vec<u32>>,
        index_version: i32,
        created_at: Option<u64>,
        base_id: Option<u32>,
        files: Vec<(String, u64)>,
        index_details: Option<(String, Vec<u8>)>,
        covering_fields: Vec<i32>,
        clustering_id: Option<u32>,
        metadata: BTreeMap<String, String>,
    }
}

impl SegmentEntry {
    pub(super) fn of(segment: &IndexSegment) -> PyResult<Self> {
        Self::from_message(Message::decode(&segment.to_bytes()[..]).map_err(invalid)?)
    }

    pub(crate) fn from_message(message: pb::IndexMetadata) -> PyResult<Self> {
        let entry = IndexEntry::from_bytes(message.encode_to_vec()).or_raise()?;
        let covered = entry.bitmap().or_raise()?;
        let covered = covered.map(|ids| listed(&ids, "fragments of an index segment"));
        Ok(Self {
            uuid: entry.id().as_bytes().into(),
            name: message.name,
            fields: message.fields,
            dataset_version: message.dataset_version,
            fragment_ids: covered.transpose()?,
            index_version: entry.index_version(),
            created_at: message.created_at,
            base_id: message.base_id,
            files: message.files.into_iter().map(|file| (file.path, file.size_bytes)).collect(),
            index_details: message.index_details.map(|any| (any.type_url, any.value)),
            covering_fields: message.covering_fields,
            clustering_id: message.clustering_id,
            metadata: message.metadata,
        })
    }

    pub(crate) fn into_entry(self) -> PyResult<IndexEntry> {
        IndexEntry::from_bytes(self.into_bytes()?).map_err(invalid)
    }

    fn into_bytes(self) -> PyResult<Vec<u8>> {
        let fragments = self.fragment_ids.map(|ids| encode_offsets(ids.into_iter().collect()));
        let files = self.files.into_iter();
        let message = pb::IndexMetadata {
            uuid: Some(pb::Uuid { uuid: self.uuid }),
            fields: self.fields,
            name: self.name,
            dataset_version: self.dataset_version,
            fragment_bitmap: fragments.transpose()?.unwrap_or_default(),
            index_details: self.index_details.map(|(type_url, value)| pb::Any { type_url, value }),
            index_version: Some(self.index_version),
            created_at: self.created_at,
            base_id: self.base_id,
            files: files.map(|(path, size_bytes)| pb::IndexFile { path, size_bytes }).collect(),
            covering_fields: self.covering_fields,
            clustering_id: self.clustering_id,
            metadata: self.metadata,
            local_fragment_aliases: None,
        };
        Ok(message.encode_to_vec())
    }
}

pub(super) fn import(segments: Vec<SegmentEntry>) -> PyResult<Vec<IndexSegment>> {
    let import = |each: SegmentEntry| IndexSegment::from_bytes(&each.into_bytes()?).or_raise();
    segments.into_iter().map(import).collect()
}

#[pyfunction]
pub(super) fn encode_segment(segment: SegmentEntry) -> PyResult<Vec<u8>> {
    segment.into_bytes()
}

#[pyfunction]
pub(super) fn decode_segment(bytes: &[u8]) -> PyResult<SegmentEntry> {
    SegmentEntry::of(&IndexSegment::from_bytes(bytes).or_raise()?)
}
