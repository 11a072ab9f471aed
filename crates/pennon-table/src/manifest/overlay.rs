//! A manifest's entry for an overlay file.

use bytes::Bytes;
use pennon_format::{Error, FieldId, Result, ensure_intact, pb};
use prost::Message;
use roaring::RoaringBitmap;

use super::data_file::{DataFile, SharedColumns};
use crate::wire;

/// Newer values for some cells of a fragment.
///
/// A field's column holds one value for each offset that it [covers](Self::coverage), in
/// ascending order. The newest overlay that covers a cell wins, even with a null.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    file: DataFile,
    committed_version: u64,
    /// One stored bitmap for all fields, or one for each.
    bitmaps: Vec<Bytes>,
    stored: Bytes,
}

impl Overlay {
    /// An overlay whose fields all cover the same physical `offsets`.
    pub fn dense(file: DataFile, offsets: &RoaringBitmap) -> Result<Self> {
        Self::new(&file, 2, &wire::encode_bitmap(offsets))
    }

    /// An overlay with one set of physical offsets for each field that `file` lists.
    pub fn sparse(file: DataFile, offsets: &[RoaringBitmap]) -> Result<Self> {
        let mut coverage = Vec::new();
        offsets.iter().for_each(|set| wire::put(1, &wire::encode_bitmap(set), &mut coverage));
        Self::new(&file, 4, &coverage)
    }

    fn new(file: &DataFile, number: u32, coverage: &[u8]) -> Result<Self> {
        let mut stored = Vec::new();
        wire::put(1, &file.encode(), &mut stored);
        wire::put(number, coverage, &mut stored);
        Self::decode(stored.into(), &mut SharedColumns::default()).map_err(Error::invalid)
    }

    /// The file with the values.
    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// The version that attached it, or 0 before that.
    pub fn committed_version(&self) -> u64 {
        self.committed_version
    }

    /// Decodes the physical offsets at which it gives values for `field`, if it has that field.
    /// They are as stored, so the caller checks them against the fragment and the file.
    pub fn coverage(&self, field: FieldId) -> Result<Option<RoaringBitmap>> {
        let place = self.file.columns().fields().iter().position(|id| *id == field && id.0 >= 0);
        let stored = place.map(|place| self.bitmaps.get(place).unwrap_or(&self.bitmaps[0]));
        stored.map(|stored| wire::decode_bitmap(stored)).transpose()
    }

    /// Decodes the physical offsets at which it gives a value for any field.
    pub fn offsets(&self) -> Result<RoaringBitmap> {
        let add = |all, stored: &Bytes| Ok(all | wire::decode_bitmap(stored)?);
        self.bitmaps.iter().try_fold(RoaringBitmap::new(), add)
    }

    pub(crate) fn from_message(message: &pb::table::DataOverlayFile) -> Result<Self> {
        Self::decode(message.encode_to_vec().into(), &mut SharedColumns::default())
    }

    pub(crate) fn stored(&self) -> &[u8] {
        &self.stored
    }

    pub(super) fn committed_at(&self, committed_version: u64) -> Self {
        let mut field = Vec::new();
        wire::put_number(3, committed_version, &mut field);
        let stored = wire::replace(&self.stored, &[3], &field).into();
        Self { committed_version, stored, ..self.clone() }
    }

    /// This overlay with tombstones for the fields that are `gone`, unless nothing else is left.
    pub(super) fn without(&self, gone: impl Fn(FieldId) -> bool) -> Option<Self> {
        let (file, mut field) = (self.file.without(gone)?, Vec::new());
        if file == self.file {
            return Some(self.clone());
        }
        wire::put(1, &file.encode(), &mut field);
        let stored = wire::replace(&self.stored, &[1], &field).into();
        Some(Self { file, stored, ..self.clone() })
    }

    pub(super) fn decode(stored: Bytes, shared: &mut SharedColumns) -> Result<Self> {
        let (mut file, mut coverage, mut committed_version) = (None, None, 0);
        let mut rest = &stored[..];
        while let Some(entry) = wire::next(&mut rest)? {
            match entry.number {
                1 => file = Some(DataFile::decode(entry.bytes()?, shared)?),
                2 | 4 => coverage = Some((entry.number == 2, entry.bytes()?)),
                3 => committed_version = entry.varint()?,
                _ => {}
            }
        }
        let (Some(file), Some((dense, mut coverage))) = (file, coverage) else {
            return Err(Error::corrupt("an overlay lacks its file or its offsets"));
        };
        let mut bitmaps = Vec::new();
        if dense {
            bitmaps.push(stored.slice_ref(coverage));
        } else {
            while let Some(entry) = wire::next(&mut coverage)? {
                if entry.number == 1 {
                    bitmaps.push(stored.slice_ref(entry.bytes()?));
                }
            }
            let (sets, fields) = (bitmaps.len(), file.columns().fields().len());
            ensure_intact!(sets == fields, "an overlay has {fields} fields and {sets} offset sets");
        }
        Ok(Self { file, committed_version, bitmaps, stored })
    }
}
