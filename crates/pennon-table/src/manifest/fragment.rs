//! A manifest's entry for a fragment.
//!
//! A fragment has between 1 and `u32::MAX` physical rows, and no more deleted ones than that. It
//! keeps its stored message, which is what the next manifest gets, unknown fields and all.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use pennon_format::pb::table::{self as pb, data_fragment, u64_segment};
use pennon_format::{Error, Feature, FeatureFlags, FragmentId, Result, ensure_intact};
use prost::Message;

use super::data_file::{DataFile, SharedColumns};
use crate::{DeletionFile, wire};

/// A run of rows, whose columns lie in one or more files. Clones are cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Fragment(Arc<Parts>);

#[derive(Debug, PartialEq)]
struct Parts {
    id: FragmentId,
    physical_rows: u32,
    files: Vec<DataFile>,
    deletions: Option<DeletionFile>,
    has_row_ids: bool,
    /// What a manifest that holds this fragment must declare.
    flags: FeatureFlags,
    stored: Bytes,
}

impl Fragment {
    /// A fragment for a transaction to add. The commit gives it its id and its row ids.
    pub fn new(files: Vec<DataFile>, rows: u64) -> Result<Self> {
        let physical_rows = u32::try_from(rows).ok().filter(|&rows| rows > 0).ok_or_else(|| {
            Error::invalid(format_args!("a fragment holds 1 to {} rows, not {rows}", u32::MAX))
        })?;
        Ok(Self::fresh(FragmentId(0), files, physical_rows, None))
    }

    /// Its id. That of a fragment that is not yet in a manifest means nothing.
    pub fn id(&self) -> FragmentId {
        self.0.id
    }

    /// The rows in each of its files, deleted ones included.
    pub fn physical_rows(&self) -> u32 {
        self.0.physical_rows
    }

    /// The rows that are not deleted.
    pub fn live_rows(&self) -> u32 {
        self.0.physical_rows - self.deletion_file().map_or(0, DeletionFile::deleted_rows)
    }

    /// Its files. A field that none of them holds reads as null.
    pub fn files(&self) -> &[DataFile] {
        &self.0.files
    }

    /// The record of its deleted rows.
    pub fn deletion_file(&self) -> Option<&DeletionFile> {
        self.0.deletions.as_ref()
    }

    pub(crate) fn stored(&self) -> &[u8] {
        &self.0.stored
    }

    pub(super) fn flags(&self) -> FeatureFlags {
        self.0.flags
    }

    pub(super) fn has_row_ids(&self) -> bool {
        self.0.has_row_ids
    }

    /// This fragment's files as a new fragment. `lineage` is its row ids and the version that
    /// creates them.
    pub(super) fn placed(&self, id: FragmentId, lineage: Option<(Range<u64>, u64)>) -> Self {
        Self::fresh(id, self.0.files.clone(), self.0.physical_rows, lineage)
    }

    fn fresh(
        id: FragmentId,
        files: Vec<DataFile>,
        physical_rows: u32,
        lineage: Option<(Range<u64>, u64)>,
    ) -> Self {
        let mut message = pb::DataFragment {
            id: id.0.into(),
            files: files.iter().map(DataFile::to_message).collect(),
            physical_rows: physical_rows.into(),
            ..Default::default()
        };
        if let Some((row_ids, version)) = lineage {
            use data_fragment::{CreatedAtVersions::*, LastUpdatedAtVersions::*, RowIds::*};
            let span = Some(segment(0..physical_rows.into()));
            let runs = vec![pb::RowDatasetVersionRun { span, version }];
            let versions = pb::RowDatasetVersionSequence { runs }.encode_to_vec();
            let row_ids = pb::RowIdSequence { segments: vec![segment(row_ids)] };
            message.row_ids = Some(InlineRowIds(row_ids.encode_to_vec()));
            message.created_at_versions = Some(InlineCreatedAtVersions(versions.clone()));
            message.last_updated_at_versions = Some(InlineLastUpdatedAtVersions(versions));
        }
        Self(Arc::new(Parts {
            id,
            physical_rows,
            files,
            deletions: None,
            has_row_ids: message.row_ids.is_some(),
            flags: FeatureFlags::default(),
            stored: message.encode_to_vec().into(),
        }))
    }

    pub(super) fn decode(stored: Bytes, shared: &mut SharedColumns) -> Result<Self> {
        let (mut id, mut physical_rows, mut has_row_ids) = (0, 0, false);
        let (mut files, mut deletions) = (Vec::with_capacity(1), None);
        let mut flags = FeatureFlags::default();
        let mut rest = &stored[..];
        while let Some(entry) = wire::next(&mut rest)? {
            has_row_ids |= matches!(entry.number, 5 | 12);
            match entry.number {
                1 => id = entry.varint()?,
                2 => files.push(DataFile::decode(entry.bytes()?, shared)?),
                3 => deletions = Some(entry.bytes()?),
                4 => physical_rows = entry.varint()?,
                11 => flags.set(Feature::Overlays),
                12..=14 => flags.set(Feature::SpilledLineage),
                15 | 16 => flags.set(Feature::Clustering),
                _ => {}
            }
        }
        if physical_rows == 0 {
            return Err(Error::unsupported(format_args!(
                "fragment {id} does not record its row count; any commit by pylance adds it"
            )));
        }
        let id = FragmentId(id);
        let deletions = deletions
            .map(|stored| DeletionFile::from_message(wire::decode(stored)?, id, physical_rows))
            .transpose()
            .map_err(|error| error.within(format_args!("fragment {id}")))?;
        deletions.iter().for_each(|deletions| deletions.declare(&mut flags));
        for (place, file) in files.iter().enumerate() {
            let holds = |file: &DataFile, field| file.columns().column_of(field).is_some();
            let repeats = |earlier: &DataFile| {
                let mut fields = file.columns().fields().iter();
                fields.any(|&field| holds(file, field) && holds(earlier, field))
            };
            ensure_intact!(
                !files[..place].iter().any(repeats),
                "two files of fragment {id} hold the same field"
            );
        }
        Ok(Self(Arc::new(Parts {
            id,
            physical_rows,
            files,
            deletions,
            has_row_ids,
            flags,
            stored,
        })))
    }
}

fn segment(Range { start, end }: Range<u64>) -> pb::U64Segment {
    pb::U64Segment { segment: Some(u64_segment::Segment::Range(u64_segment::Range { start, end })) }
}
