//! A manifest's entry for a fragment.
//!
//! A fragment has between 1 and `u32::MAX` physical rows, and no more deleted ones than that. It
//! keeps its stored message, which is what the next manifest gets, unknown fields and all.

mod edit;

use std::sync::Arc;

use bytes::Bytes;
use pennon_format::{Error, Feature, FeatureFlags, FieldId, FragmentId, Result, ensure_intact};

use super::data_file::{DataFile, SharedColumns};
use super::overlay::Overlay;
use crate::{DeletionFile, LineageColumn, Placement, wire};

/// The field of the stored message that holds its metadata.
const METADATA: u64 = 16;

/// A run of rows, whose columns lie in one or more files. Clones are cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Fragment(Arc<Parts>);

#[derive(Clone, Debug, PartialEq)]
struct Parts {
    id: FragmentId,
    physical_rows: u32,
    files: Vec<DataFile>,
    deletions: Option<DeletionFile>,
    overlays: Vec<Overlay>,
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
        let mut stored = Vec::new();
        files.iter().for_each(|file| wire::put(2, &file.encode(), &mut stored));
        wire::put_number(4, rows, &mut stored);
        Ok(Self(Arc::new(Parts {
            id: FragmentId(0),
            physical_rows,
            files,
            deletions: None,
            overlays: Vec::new(),
            has_row_ids: false,
            flags: FeatureFlags::default(),
            stored: stored.into(),
        })))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        Self::decode(bytes.into(), &mut SharedColumns::default())
    }

    /// The format's `DataFragment` message, in which a worker can send it to the committer.
    pub fn to_bytes(&self) -> Bytes {
        self.0.stored.clone()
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

    /// Newer values for some of its cells, oldest first.
    pub fn overlays(&self) -> &[Overlay] {
        &self.0.overlays
    }

    /// Where one of its lineage sequences is.
    pub fn lineage(&self, column: LineageColumn) -> Placement {
        let [inline, marker] = field_numbers(column).map(u64::from);
        let entries = wire::entries(self.stored());
        match entries.filter(|entry| entry.number == inline || entry.number == marker).last() {
            None => Placement::Absent,
            Some(entry) if entry.number == marker => Placement::Spilled,
            Some(entry) => Placement::Inline(self.0.stored.slice_ref(entry.bytes().unwrap_or(&[]))),
        }
    }

    /// The one file that holds a [spilled](Placement::Spilled) sequence, and its column there.
    pub fn carrier(&self, column: LineageColumn) -> Result<(&DataFile, u32)> {
        let mut found = self.files().iter().flat_map(|file| {
            let listed = file.columns().fields().iter().zip(file.columns().column_indices());
            let ours = listed.filter(move |(field, _)| **field == column.field_id());
            ours.map(move |(_, &index)| (file, index))
        });
        match (found.next(), found.next()) {
            (Some((file, index @ 0..)), None) => Ok((file, index as u32)),
            (_, second) => Err(Error::corrupt(format_args!(
                "fragment {} has spilled its {}, and {} of its files holds that",
                self.id(),
                column.name(),
                if second.is_some() { "more than one" } else { "none" }
            ))),
        }
    }

    /// What its metadata has under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        let pairs = wire::entries(self.stored()).filter(|entry| entry.number == METADATA);
        let pairs = pairs.filter_map(|entry| entry.bytes().ok());
        let pair = pairs.filter(|pair| part(pair, 1) == key.as_bytes()).last()?;
        str::from_utf8(part(pair, 2)).ok()
    }

    /// Its files, and then those of its overlays.
    pub fn all_files(&self) -> impl Iterator<Item = &DataFile> {
        self.files().iter().chain(self.overlays().iter().map(Overlay::file))
    }

    /// The file and the column from which it reads a field, overlays aside.
    pub(crate) fn source_of(&self, field: FieldId) -> Option<(&DataFile, u32)> {
        self.files().iter().find_map(|file| Some((file, file.columns().column_of(field)?)))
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

    pub(super) fn decode(stored: Bytes, shared: &mut SharedColumns) -> Result<Self> {
        let (mut id, mut physical_rows, mut has_row_ids) = (0, 0, false);
        let (mut files, mut deletions) = (Vec::with_capacity(1), None);
        let (mut flags, mut overlays) = (FeatureFlags::default(), Vec::new());
        let mut rest = &stored[..];
        while let Some(entry) = wire::next(&mut rest)? {
            has_row_ids |= matches!(entry.number, 5 | 12);
            declare(entry.number, &mut flags);
            match entry.number {
                1 => id = entry.varint()?,
                2 => files.push(DataFile::decode(entry.bytes()?, shared)?),
                3 => deletions = Some(entry.bytes()?),
                4 => physical_rows = entry.varint()?,
                5 | 7 | 9 => _ = entry.bytes()?,
                11 => overlays.push(Overlay::decode(stored.slice_ref(entry.bytes()?), shared)?),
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
        let parts =
            Parts { id, physical_rows, files, deletions, overlays, has_row_ids, flags, stored };
        let this = Self(Arc::new(parts));
        this.check_no_field_twice()?;
        Ok(this)
    }

    /// Checks that each marker has its one carrier.
    pub(crate) fn check_carriers(&self) -> Result<()> {
        if !self.flags().has(Feature::SpilledLineage) {
            return Ok(());
        }
        self.spilled().try_for_each(|column| self.carrier(column).map(drop))
    }

    fn spilled(&self) -> impl Iterator<Item = LineageColumn> {
        LineageColumn::ALL.into_iter().filter(|&column| self.lineage(column) == Placement::Spilled)
    }

    pub(crate) fn check_no_field_twice(&self) -> Result<()> {
        for (place, file) in self.files().iter().enumerate() {
            let repeats = |earlier: &DataFile| {
                file.columns().held().any(|field| earlier.columns().column_of(field).is_some())
            };
            ensure_intact!(
                !self.files()[..place].iter().any(repeats),
                "two files of fragment {} hold the same field",
                self.id()
            );
        }
        Ok(())
    }
}

/// The key (1) or the value (2) of an entry of a stored map.
fn part(pair: &[u8], number: u64) -> &[u8] {
    let found = wire::entries(pair).filter(|entry| entry.number == number).last();
    found.and_then(|entry| entry.bytes().ok()).unwrap_or_default()
}

/// Sets the flag that a field of the stored message needs.
#[inline]
fn declare(number: u64, flags: &mut FeatureFlags) {
    match number {
        11 => flags.set(Feature::Overlays),
        12..=14 => flags.set(Feature::SpilledLineage),
        15 | 16 => flags.set(Feature::Clustering),
        _ => {}
    }
}

/// The fields of the stored message that hold a sequence inline, and that mark it as spilled.
fn field_numbers(column: LineageColumn) -> [u32; 2] {
    match column {
        LineageColumn::RowId => [5, 12],
        LineageColumn::CreatedAt => [9, 14],
        LineageColumn::UpdatedAt => [7, 13],
    }
}
