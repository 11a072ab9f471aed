//! Changed copies of a fragment. Each keeps, as stored, whatever it does not change.

use std::sync::Arc;

use pennon_format::{Error, FeatureFlags, FieldId, FragmentId, Result};

use super::{Fragment, METADATA, Parts, declare, field_numbers, part};
use crate::{DataFile, DeletionFile, LineageColumn, Overlay, Placement, wire};

impl Fragment {
    /// This fragment under another id, such as a reserved one.
    #[must_use]
    pub fn with_id(&self, id: FragmentId) -> Self {
        let mut field = Vec::new();
        wire::put_number(1, id.0.into(), &mut field);
        self.edited(&[1], &field, |parts| {
            parts.id = id;
            parts.deletions = parts.deletions.as_ref().map(|file| file.moved_to(id));
        })
    }

    /// This fragment with `file` as the record of all its deleted rows.
    pub fn with_deletion_file(&self, file: DeletionFile) -> Result<Self> {
        if !file.is_for(self) {
            let id = self.id();
            return Err(Error::invalid(format_args!("the deletion file is not fragment {id}'s")));
        }
        let mut field = Vec::new();
        wire::put(3, &file.encode(), &mut field);
        Ok(self.edited(&[3], &field, |parts| parts.deletions = Some(file)))
    }

    /// This fragment with one more file, which supersedes the same fields in the other files.
    /// Overlays stay as they are until the commit.
    #[must_use]
    pub fn with_file(&self, file: DataFile) -> Self {
        let mut files = self.files_without(file.columns().fields());
        files.push(file);
        self.with_files(files)
    }

    /// This fragment with tombstones for `fields`, and less the files that hold nothing else.
    #[must_use]
    pub fn without_fields(&self, fields: &[FieldId]) -> Self {
        self.with_files(self.files_without(fields))
    }

    /// This fragment with one sequence placed anew. [`Placement::Spilled`] only sets the marker,
    /// for a column that one of its files has already; otherwise a former carrier gives it up.
    #[must_use]
    pub fn with_lineage(&self, column: LineageColumn, placement: Placement) -> Self {
        let (numbers, mut field) = (field_numbers(column), Vec::new());
        match &placement {
            Placement::Absent => {}
            Placement::Inline(sequence) => wire::put(numbers[0], sequence, &mut field),
            Placement::Spilled => wire::put(numbers[1], &[], &mut field),
        }
        let this = self.edited(&numbers, &field, |_| {});
        let carries = |file: &DataFile| file.columns().fields().contains(&column.field_id());
        if matches!(placement, Placement::Spilled) || !self.files().iter().any(carries) {
            return this;
        }
        this.without_fields(&[column.field_id()])
    }

    /// This fragment with `columns` spilled into `carrier`, which lists their reserved ids and
    /// takes over from any earlier carrier.
    #[must_use]
    pub fn with_spilled(&self, carrier: DataFile, columns: &[LineageColumn]) -> Self {
        let mark =
            |this: Self, column: &LineageColumn| this.with_lineage(*column, Placement::Spilled);
        columns.iter().fold(self.with_file(carrier), mark)
    }

    /// This fragment with one more overlay, its newest.
    #[must_use]
    pub fn with_overlay(&self, overlay: Overlay) -> Self {
        self.with_overlays(self.overlays().iter().cloned().chain([overlay]).collect())
    }

    /// This fragment with `value` under `key` in its [metadata](Self::metadata).
    #[must_use]
    pub fn with_metadata(&self, key: &str, value: &str) -> Self {
        let (mut new, mut fields) = (Vec::new(), Vec::new());
        wire::put(1, key.as_bytes(), &mut new);
        wire::put(2, value.as_bytes(), &mut new);
        let pairs = wire::entries(self.stored()).filter(|entry| entry.number == METADATA);
        let pairs = pairs.filter_map(|entry| entry.bytes().ok());
        for pair in pairs.filter(|pair| part(pair, 1) != key.as_bytes()).chain([&new[..]]) {
            wire::put(METADATA as u32, pair, &mut fields);
        }
        self.edited(&[METADATA as u32], &fields, |_| {})
    }

    pub(crate) fn with_overlays(&self, overlays: Vec<Overlay>) -> Self {
        if overlays == self.overlays() {
            return self.clone();
        }
        let mut fields = Vec::new();
        overlays.iter().for_each(|overlay| wire::put(11, overlay.stored(), &mut fields));
        self.edited(&[11], &fields, |parts| parts.overlays = overlays)
    }

    pub(crate) fn with_files(&self, files: Vec<DataFile>) -> Self {
        if files == self.files() {
            return self.clone();
        }
        let mut fields = Vec::new();
        files.iter().for_each(|file| wire::put(2, &file.encode(), &mut fields));
        self.edited(&[2], &fields, |parts| parts.files = files)
    }

    fn files_without(&self, fields: &[FieldId]) -> Vec<DataFile> {
        self.files().iter().filter_map(|file| file.without(|id| fields.contains(&id))).collect()
    }

    /// Puts `new` in the place of the stored fields numbered `old`; `change` does the same to
    /// the parsed form.
    fn edited(&self, old: &[u32], new: &[u8], change: impl FnOnce(&mut Parts)) -> Self {
        let mut parts = Parts::clone(&self.0);
        change(&mut parts);
        parts.stored = wire::replace(self.stored(), old, new).into();
        (parts.flags, parts.has_row_ids) = (FeatureFlags::default(), false);
        for entry in wire::entries(&parts.stored) {
            parts.has_row_ids |= matches!(entry.number, 5 | 12);
            declare(entry.number, &mut parts.flags);
        }
        parts.deletions.iter().for_each(|file| file.declare(&mut parts.flags));
        Self(Arc::new(parts))
    }
}
