//! The classes of `pennon._metadata`, which come in as objects and go out as dicts.

use std::collections::BTreeMap;

use pennon::engine::{FragmentRecord, LineageColumn, RoaringBitmap, Sequence};
use pennon_format::pb::table as pb;
use pennon_format::pb::table::data_fragment::{CreatedAtVersions, LastUpdatedAtVersions, RowIds};
use pennon_format::pb::table::data_overlay_file::Coverage;
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use pyo3::prelude::*;

use crate::error::{OrRaise, invalid};
use crate::ffi::import_rows;
use crate::fields::fields;

/// A few stored bytes can name four billion numbers, and Python takes 40 bytes for each in a list.
const MOST_LISTED: u64 = 1 << 26;

fields! {
    getattr,
    pub(crate) struct FileEntry {
        path: String,
        fields: Vec<i32>,
        column_indices: Vec<i32>,
        file_major_version: u32,
        file_minor_version: u32,
        file_size_bytes: Option<u64>,
        base_id: Option<u32>,
        file_metadata_size_bytes: Option<u64>,
    }
}

impl From<pb::DataFile> for FileEntry {
    fn from(file: pb::DataFile) -> Self {
        Self {
            path: file.path,
            fields: file.fields,
            column_indices: file.column_indices,
            file_major_version: file.file_major_version,
            file_minor_version: file.file_minor_version,
            file_size_bytes: Some(file.file_size_bytes).filter(|&size| size > 0),
            base_id: file.base_id,
            file_metadata_size_bytes: file.file_metadata_size_bytes,
        }
    }
}

impl From<FileEntry> for pb::DataFile {
    fn from(file: FileEntry) -> Self {
        Self {
            path: file.path,
            fields: file.fields,
            column_indices: file.column_indices,
            file_major_version: file.file_major_version,
            file_minor_version: file.file_minor_version,
            file_size_bytes: file.file_size_bytes.unwrap_or(0),
            base_id: file.base_id,
            file_metadata_size_bytes: file.file_metadata_size_bytes,
        }
    }
}

impl FileEntry {
    pub(crate) fn of(file: &pennon::engine::DataFile) -> PyResult<Self> {
        let holder = FragmentRecord::new(vec![file.clone()], 1).or_raise()?;
        Ok(FragmentEntry::of(&holder)?.files.remove(0))
    }

    pub(crate) fn into_file(self) -> PyResult<pennon::engine::DataFile> {
        let holder = pb::DataFragment { files: vec![self.into()], ..one_row() };
        Ok(parse(holder.encode_to_vec())?.files()[0].clone())
    }
}

fields! {
    getattr,
    pub(crate) struct DeletionEntry {
        read_version: u64,
        id: u64,
        file_type: String,
        num_deleted_rows: u64,
        base_id: Option<u32>,
        inline: Option<Vec<u8>>,
        stored_path: Option<String>,
    }
}

impl From<pb::DeletionFile> for DeletionEntry {
    fn from(file: pb::DeletionFile) -> Self {
        Self {
            read_version: file.read_version,
            id: file.id,
            file_type: if file.file_type == 0 { "array" } else { "bitmap" }.into(),
            num_deleted_rows: file.num_deleted_rows,
            base_id: file.base_id,
            inline: file.inline,
            stored_path: file.path,
        }
    }
}

impl From<DeletionEntry> for pb::DeletionFile {
    fn from(file: DeletionEntry) -> Self {
        Self {
            read_version: file.read_version,
            id: file.id,
            file_type: (file.file_type == "bitmap").into(),
            num_deleted_rows: file.num_deleted_rows,
            base_id: file.base_id,
            inline: file.inline,
            path: file.stored_path,
        }
    }
}

fields! {
    getattr,
    /// A sequence that is not inline is spilled.
    pub(crate) struct LineageEntry {
        inline: Option<Vec<u8>>,
    }
}

#[derive(FromPyObject, IntoPyObject)]
pub(crate) enum Offsets {
    Shared(Vec<u32>),
    ByField(Vec<Vec<u32>>),
}

fields! {
    getattr,
    pub(crate) struct OverlayEntry {
        data_file: FileEntry,
        offsets: Offsets,
        committed_version: Option<u64>,
    }
}

impl OverlayEntry {
    pub(crate) fn of(overlay: pennon::engine::Overlay) -> PyResult<Self> {
        let holder = FragmentRecord::new(Vec::new(), 1).or_raise()?.with_overlay(overlay);
        Ok(FragmentEntry::of(&holder)?.overlays.remove(0))
    }

    pub(crate) fn into_overlay(self) -> PyResult<pennon::engine::Overlay> {
        let holder = pb::DataFragment { overlays: vec![self.into_message()?], ..one_row() };
        Ok(parse(holder.encode_to_vec())?.overlays()[0].clone())
    }

    pub(crate) fn from_message(overlay: pb::DataOverlayFile) -> PyResult<Self> {
        let list = |stored: &Vec<u8>| listed(&decode_offsets(stored)?, "offsets of an overlay");
        let offsets = match overlay.coverage {
            Some(Coverage::SharedOffsetBitmap(set)) => Offsets::Shared(list(&set)?),
            Some(Coverage::FieldCoverage(sets)) => {
                Offsets::ByField(sets.offset_bitmaps.iter().map(list).collect::<PyResult<_>>()?)
            }
            None => Offsets::Shared(Vec::new()),
        };
        Ok(Self {
            data_file: overlay.data_file.unwrap_or_default().into(),
            offsets,
            committed_version: Some(overlay.committed_version).filter(|&version| version > 0),
        })
    }

    fn into_message(self) -> PyResult<pb::DataOverlayFile> {
        let set = |offsets: &Vec<u32>| {
            let set: RoaringBitmap = offsets.iter().collect();
            if set.len() != offsets.len() as u64 {
                return Err(invalid("an overlay lists an offset twice"));
            }
            encode_offsets(set)
        };
        let coverage = match &self.offsets {
            Offsets::Shared(offsets) => Coverage::SharedOffsetBitmap(set(offsets)?),
            Offsets::ByField(lists) => Coverage::FieldCoverage(pb::FieldCoverage {
                offset_bitmaps: lists.iter().map(set).collect::<PyResult<_>>()?,
            }),
        };
        Ok(pb::DataOverlayFile {
            data_file: Some(self.data_file.into()),
            coverage: Some(coverage),
            committed_version: self.committed_version.unwrap_or(0),
        })
    }
}

fields! {
    getattr,
    pub(crate) struct FragmentEntry {
        id: u64,
        files: Vec<FileEntry>,
        physical_rows: u64,
        deletion_file: Option<DeletionEntry>,
        row_id_meta: Option<LineageEntry>,
        created_at_version_meta: Option<LineageEntry>,
        last_updated_at_version_meta: Option<LineageEntry>,
        overlays: Vec<OverlayEntry>,
        clustering_id: Option<u32>,
        metadata: BTreeMap<String, String>,
        _stored: Vec<u8>,
    }
}

impl FragmentEntry {
    pub(crate) fn of(record: &FragmentRecord) -> PyResult<Self> {
        let stored = record.to_bytes();
        let message = pb::DataFragment::decode(&stored[..]).map_err(invalid)?;
        let lineage = |column| match record.lineage(column) {
            pennon::engine::Placement::Absent => None,
            pennon::engine::Placement::Spilled => Some(LineageEntry { inline: None }),
            pennon::engine::Placement::Inline(bytes) => {
                Some(LineageEntry { inline: Some(bytes.to_vec()) })
            }
        };
        let overlays = message.overlays.into_iter().map(OverlayEntry::from_message);
        Ok(Self {
            id: message.id,
            files: message.files.into_iter().map(Into::into).collect(),
            physical_rows: message.physical_rows,
            deletion_file: message.deletion_file.map(Into::into),
            row_id_meta: lineage(LineageColumn::RowId),
            created_at_version_meta: lineage(LineageColumn::CreatedAt),
            last_updated_at_version_meta: lineage(LineageColumn::UpdatedAt),
            overlays: overlays.collect::<PyResult<_>>()?,
            clustering_id: message.clustering_id,
            metadata: message.metadata,
            _stored: stored.to_vec(),
        })
    }

    pub(crate) fn into_record(self) -> PyResult<FragmentRecord> {
        if self.physical_rows == 0 {
            return Err(invalid("a fragment needs at least one row"));
        }
        let spilled = pb::RowLineageColumn {};
        let overlays = self.overlays.into_iter().map(OverlayEntry::into_message);
        let message = pb::DataFragment {
            id: self.id,
            files: self.files.into_iter().map(Into::into).collect(),
            deletion_file: self.deletion_file.map(Into::into),
            physical_rows: self.physical_rows,
            overlays: overlays.collect::<PyResult<_>>()?,
            clustering_id: self.clustering_id,
            metadata: self.metadata,
            row_ids: (self.row_id_meta)
                .map(|ids| ids.inline.map_or(RowIds::ColumnRowIds(spilled), RowIds::InlineRowIds)),
            created_at_versions: self.created_at_version_meta.map(|versions| {
                let spilled = CreatedAtVersions::ColumnCreatedAtVersions(spilled);
                versions.inline.map_or(spilled, CreatedAtVersions::InlineCreatedAtVersions)
            }),
            last_updated_at_versions: self.last_updated_at_version_meta.map(|versions| {
                let spilled = LastUpdatedAtVersions::ColumnLastUpdatedAtVersions(spilled);
                versions.inline.map_or(spilled, LastUpdatedAtVersions::InlineLastUpdatedAtVersions)
            }),
        };
        parse(with_unknown_fields(&message, self._stored)?)
    }
}

/// Encodes `message`, taking from `stored` what has not changed and what is not understood.
fn with_unknown_fields(message: &pb::DataFragment, stored: Vec<u8>) -> PyResult<Vec<u8>> {
    let before = entries(&stored)?;
    let encoded = message.encode_to_vec();
    let unknown = before.iter().filter(|(_, meaning)| *meaning == pb::DataFragment::default());
    let mut merged: Vec<u8> = unknown.flat_map(|(bytes, _)| bytes.iter().copied()).collect();
    for (bytes, meaning) in entries(&encoded)? {
        let same = before.iter().find(|(_, old)| *old == meaning);
        merged.extend(same.map_or(bytes, |(bytes, _)| bytes));
    }
    let unchanged = pb::DataFragment::decode(&merged[..]) == pb::DataFragment::decode(&stored[..]);
    Ok(if unchanged { stored } else { merged })
}

/// Each field of an encoded fragment, with what it says by itself.
fn entries(mut rest: &[u8]) -> PyResult<Vec<(&[u8], pb::DataFragment)>> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        let (number, kind) = decode_key(&mut rest).map_err(invalid)?;
        skip_field(kind, number, &mut rest, DecodeContext::default()).map_err(invalid)?;
        let bytes = &start[..start.len() - rest.len()];
        let mut meaning = pb::DataFragment::decode(bytes).map_err(invalid)?;
        // One set of offsets has several encodings.
        for overlay in &mut meaning.overlays {
            *overlay = OverlayEntry::from_message(overlay.clone())?.into_message()?;
        }
        entries.push((bytes, meaning));
    }
    Ok(entries)
}

fn one_row() -> pb::DataFragment {
    pb::DataFragment { physical_rows: 1, ..Default::default() }
}

/// What would be damage in a manifest is the caller's mistake here.
fn parse(message: Vec<u8>) -> PyResult<FragmentRecord> {
    FragmentRecord::from_bytes(message).map_err(invalid)
}

fn check_listable(count: u64, what: &str) -> PyResult<()> {
    if count > MOST_LISTED {
        return Err(invalid(format_args!(
            "cannot list {count} {what}; the limit is {MOST_LISTED}"
        )));
    }
    Ok(())
}

/// The members of a stored set, for a list in Python. `what` names them.
pub(crate) fn listed(set: &RoaringBitmap, what: &str) -> PyResult<Vec<u32>> {
    check_listable(set.len(), what)?;
    Ok(set.iter().collect())
}

pub(crate) fn encode_offsets(mut offsets: RoaringBitmap) -> PyResult<Vec<u8>> {
    let mut bytes = Vec::new();
    offsets.optimize();
    offsets.serialize_into(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn decode_offsets(bytes: &[u8]) -> PyResult<RoaringBitmap> {
    RoaringBitmap::deserialize_from(bytes)
        .map_err(|error| invalid(format_args!("the offsets are not a Roaring bitmap: {error}")))
}

#[pyfunction]
pub(crate) fn encode_row_ids(ids: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let ids = import_rows(ids)?;
    let mut sorted = ids.clone();
    sorted.sort_unstable();
    if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(invalid(format_args!("the row id {} is given twice", pair[0])));
    }
    Ok(Sequence::from_values(&ids).encode(LineageColumn::RowId).to_vec())
}

#[pyfunction]
pub(crate) fn decode_row_ids(stored: &[u8]) -> PyResult<Vec<u64>> {
    let ids = Sequence::decode(LineageColumn::RowId, stored).map_err(invalid)?;
    check_listable(u64::from(ids.len()), "row ids")?;
    Ok(ids.to_vec())
}
