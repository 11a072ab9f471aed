//! A manifest's entry for a data file.

use std::sync::Arc;

use foldhash::HashMap;
use pennon_format::{FieldId, FileVersion, Result, ensure_intact, pb};
use prost::Message;

use crate::wire;

/// Takes the place of a field whose column was superseded.
const TOMBSTONE: FieldId = FieldId(-2);

/// Which column of a file holds which field.
///
/// The files of a manifest that agree in this share one `Arc`, so a reader can key its plans by
/// the pointer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileColumns {
    version: FileVersion,
    fields: Vec<FieldId>,
    columns: Vec<i32>,
    /// The table's fields that own a column, ascending.
    by_field: Vec<(FieldId, u32)>,
}

impl FileColumns {
    /// A file whose columns hold `fields`, in that order.
    pub fn in_order(version: FileVersion, fields: &[FieldId]) -> Self {
        Self::new(version, fields.to_vec(), (0..).take(fields.len()).collect())
    }

    fn new(version: FileVersion, fields: Vec<FieldId>, columns: Vec<i32>) -> Self {
        let mut by_field: Vec<_> = (fields.iter().zip(&columns))
            .filter(|(field, column)| field.0 >= 0 && **column >= 0)
            .map(|(field, column)| (*field, *column as u32))
            .collect();
        by_field.sort_unstable();
        Self { version, fields, columns, by_field }
    }

    fn decode(stored: &[u8]) -> Result<Self> {
        let file: pb::table::DataFile = wire::decode(stored)?;
        let version = FileVersion::from_numbers(file.file_major_version, file.file_minor_version)?;
        let fields = file.fields.into_iter().map(FieldId).collect();
        let this = Self::new(version, fields, file.column_indices);
        this.check()?;
        Ok(this)
    }

    pub(super) fn check(&self) -> Result<()> {
        let (fields, columns) = (self.fields.len(), self.columns.len());
        ensure_intact!(fields == columns, "a file lists {fields} fields and {columns} columns");
        ensure_intact!(self.columns.iter().all(|&c| c >= -1), "a column is negative");
        ensure_intact!(
            self.by_field.is_sorted_by(|a, b| a.0 < b.0),
            "a file lists one field twice"
        );
        Ok(())
    }

    /// The table's fields that own a column here, ascending.
    pub(crate) fn held(&self) -> impl Iterator<Item = FieldId> {
        self.by_field.iter().map(|(field, _)| *field)
    }

    /// The file's format version.
    pub fn version(&self) -> FileVersion {
        self.version
    }

    /// The ids as stored, with those of dropped fields and the negative, reserved ones.
    pub fn fields(&self) -> &[FieldId] {
        &self.fields
    }

    /// The column of each of [`fields`](Self::fields), or -1.
    pub fn column_indices(&self) -> &[i32] {
        &self.columns
    }

    /// The column that holds a field of the table, if this file has one.
    pub fn column_of(&self, field: FieldId) -> Option<u32> {
        let place = self.by_field.binary_search_by_key(&field, |(field, _)| *field).ok()?;
        Some(self.by_field[place].1)
    }
}

/// Decodes each distinct [`FileColumns`] of a manifest once.
#[derive(Default)]
pub(super) struct SharedColumns {
    by_stored: HashMap<Vec<u8>, Arc<FileColumns>>,
    scratch: Vec<u8>,
}

/// A file that holds some columns of all the rows of a fragment.
#[derive(Clone, Debug, PartialEq)]
pub struct DataFile {
    path: String,
    columns: Arc<FileColumns>,
    size: u64,
    pub(super) base_id: Option<u32>,
    /// The stored fields that have no place above.
    rest: Box<[u8]>,
}

impl DataFile {
    /// A file of `size` bytes, called `name` in the table's own data directory.
    pub fn new(name: impl Into<String>, columns: Arc<FileColumns>, size: u64) -> Self {
        Self { path: name.into(), columns, size, base_id: None, rest: Box::default() }
    }

    /// The path as stored. To open the file, use [`Manifest::locate`](super::Manifest::locate).
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The file's version, and the fields in it.
    pub fn columns(&self) -> &Arc<FileColumns> {
        &self.columns
    }

    /// The size in bytes, if the writer recorded it.
    pub fn size(&self) -> Option<u64> {
        (self.size != 0).then_some(self.size)
    }

    /// The base path that the file is under, if not the root.
    pub fn base_id(&self) -> Option<u32> {
        self.base_id
    }

    pub(super) fn decode(mut stored: &[u8], shared: &mut SharedColumns) -> Result<Self> {
        let (mut path, mut size, mut base_id) = ("", 0, None);
        let mut rest = Vec::new();
        shared.scratch.clear();
        while let Some(entry) = wire::next(&mut stored)? {
            match entry.number {
                1 => path = entry.text()?,
                2..=5 => shared.scratch.extend_from_slice(entry.stored),
                6 => size = entry.varint()?,
                7 => base_id = Some(entry.varint()?),
                _ => rest.extend_from_slice(entry.stored),
            }
        }
        let columns = match shared.by_stored.get(&shared.scratch) {
            Some(columns) => columns.clone(),
            None => {
                let columns = Arc::new(FileColumns::decode(&shared.scratch)?);
                shared.by_stored.insert(shared.scratch.clone(), columns.clone());
                columns
            }
        };
        Ok(Self { path: path.into(), columns, size, base_id, rest: rest.into() })
    }

    /// Whether the two entries name one file.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (&self.path, self.base_id) == (&other.path, other.base_id)
    }

    /// This entry with tombstones for the fields that are `gone`, unless nothing else is left.
    pub(super) fn without(&self, gone: impl Fn(FieldId) -> bool) -> Option<Self> {
        let FileColumns { version, fields, columns, .. } = &*self.columns;
        if !fields.iter().any(|&field| gone(field)) {
            return Some(self.clone());
        }
        let fields = fields.iter().map(|&field| if gone(field) { TOMBSTONE } else { field });
        let columns = FileColumns::new(*version, fields.collect(), columns.clone());
        let left = columns.fields.iter().any(|&field| field != TOMBSTONE);
        left.then(|| Self { columns: Arc::new(columns), ..self.clone() })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut message = self.to_message().encode_to_vec();
        message.extend_from_slice(&self.rest);
        message
    }

    fn to_message(&self) -> pb::table::DataFile {
        let (file_major_version, file_minor_version) = self.columns.version.numbers();
        pb::table::DataFile {
            path: self.path.clone(),
            fields: self.columns.fields.iter().map(|field| field.0).collect(),
            column_indices: self.columns.columns.clone(),
            file_major_version,
            file_minor_version,
            file_size_bytes: self.size,
            base_id: self.base_id,
            file_metadata_size_bytes: None,
        }
    }
}
