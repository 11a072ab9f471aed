//! A fragment's deleted rows: the manifest's record of them, and the set itself.

mod arrow_file;
mod vector;

use pennon_format::{Error, Feature, FeatureFlags, FragmentId, Result, ensure_intact, pb};
use prost::Message;
use roaring::RoaringBitmap;
use uuid::Uuid;

pub use self::vector::DeletionVector;
use crate::layout::{self, DELETIONS_DIR};
use crate::{Fragment, checksum, wire};

const ARROW: i32 = 0;
const BITMAP: i32 = 1;

/// Says how many rows of a fragment are deleted, and where their offsets are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct DeletionFile {
    fragment: FragmentId,
    physical_rows: u32,
    message: Box<pb::table::DeletionFile>,
}

/// A deletion file that is yet to be written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewDeletionFile {
    /// For [`Fragment::with_deletion_file`].
    pub record: DeletionFile,
    /// Where to write it, below the table's root.
    pub path: String,
    /// What to write.
    pub content: Vec<u8>,
}

impl DeletionFile {
    /// A file that lists `deleted`: all deleted offsets of `fragment`, the earlier ones included.
    /// It is a Roaring bitmap followed by a checksum record, which Lance does not read.
    pub fn create(
        fragment: &Fragment,
        read_version: u64,
        deleted: &RoaringBitmap,
    ) -> Result<NewDeletionFile> {
        let (id, rows) = (fragment.id(), fragment.physical_rows());
        match deleted.max() {
            None => return Err(Error::invalid("a deletion file lists at least one row")),
            Some(last) if last >= rows => {
                return Err(Error::invalid(format_args!("fragment {id} has no row {last}")));
            }
            Some(_) => {}
        }
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let message = pb::table::DeletionFile {
            file_type: BITMAP,
            read_version,
            id: high ^ low,
            num_deleted_rows: deleted.len(),
            ..Default::default()
        };
        let record = Self::from_message(message, id, rows)?;
        let mut content = wire::encode_bitmap(deleted);
        content.extend_from_slice(&checksum::blank_record());
        let end = content.len();
        checksum::seal(&mut content, end);
        Ok(NewDeletionFile { path: record.derived_path(), record, content })
    }

    /// The same record, on a fragment with another id.
    pub(crate) fn moved_to(&self, fragment: FragmentId) -> Self {
        Self { fragment, ..self.clone() }
    }

    pub(crate) fn is_for(&self, fragment: &Fragment) -> bool {
        (self.fragment, self.physical_rows) == (fragment.id(), fragment.physical_rows())
    }

    pub(crate) fn message(&self) -> &pb::table::DeletionFile {
        &self.message
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        self.message.encode_to_vec()
    }

    pub(crate) fn from_message(
        message: pb::table::DeletionFile,
        fragment: FragmentId,
        physical_rows: u32,
    ) -> Result<Self> {
        let (kind, deleted) = (message.file_type, message.num_deleted_rows);
        if kind != ARROW && kind != BITMAP {
            return Err(Error::unsupported(format_args!("deletion file type {kind} is unknown")));
        }
        if deleted == 0 {
            return Err(Error::unsupported(
                "its deleted rows are not counted; any commit by pylance counts them",
            ));
        }
        ensure_intact!(
            deleted <= physical_rows.into(),
            "{deleted} of its {physical_rows} rows are deleted"
        );
        Ok(Self { fragment, physical_rows, message: Box::new(message) })
    }

    /// How many rows are deleted.
    pub fn deleted_rows(&self) -> u32 {
        self.message.num_deleted_rows as u32
    }

    /// The content, if it lies in the manifest. If not, it is in the file at
    /// [`Manifest::locate_deletions`](crate::Manifest::locate_deletions).
    pub fn inline(&self) -> Option<&[u8]> {
        self.message.inline.as_deref()
    }

    /// Whether the content has a checksum, as that of the files which pennon writes does.
    pub fn has_checksum(content: &[u8]) -> bool {
        checksum::record(content).is_some()
    }

    /// Decodes the content, and checks it against the fragment's row counts.
    pub fn decode(&self, mut content: &[u8]) -> Result<DeletionVector> {
        let (expected, rows) = (self.deleted_rows(), self.physical_rows);
        let deleted = if self.message.file_type == ARROW && self.inline().is_none() {
            arrow_file::decode(content, expected)?
        } else {
            // A record whose tag is damaged stays on, and fails as bytes after the bitmap.
            if checksum::verify(content, content.len())? {
                content = &content[..content.len() - checksum::RECORD_SIZE];
            }
            let bitmap = RoaringBitmap::deserialize_from(&mut content)
                .map_err(|error| Error::corrupt(error).within("the deletion bitmap"))?;
            ensure_intact!(content.is_empty(), "bytes follow the deletion bitmap");
            bitmap
        };
        let found = deleted.len();
        ensure_intact!(
            found == u64::from(expected),
            "{found} rows are listed as deleted, and the manifest counts {expected}"
        );
        ensure_intact!(
            deleted.max() < Some(rows),
            "a deleted row lies beyond the fragment's {rows} rows"
        );
        Ok(DeletionVector::new(&deleted, rows))
    }

    pub(crate) fn base_id(&self) -> Option<u32> {
        self.message.base_id
    }

    fn derived_path(&self) -> String {
        let pb::table::DeletionFile { file_type, read_version, id, .. } = &*self.message;
        let extension = if *file_type == ARROW { "arrow" } else { "bin" };
        format!("{DELETIONS_DIR}/{}-{read_version}-{id}.{extension}", self.fragment)
    }

    pub(crate) fn path(&self) -> Result<Option<String>> {
        if self.inline().is_some() {
            return Ok(None);
        }
        let Some(path) = &self.message.path else { return Ok(Some(self.derived_path())) };
        match path.split_once('/') {
            Some((DELETIONS_DIR, name)) => layout::below(DELETIONS_DIR, name).map(Some),
            _ => Err(Error::corrupt(format_args!("{path:?} is not under {DELETIONS_DIR}/"))),
        }
    }

    /// Sets the flags that a manifest with this record needs.
    pub(crate) fn declare(&self, flags: &mut FeatureFlags) {
        flags.set(Feature::Deletions);
        if self.message.inline.is_some() {
            flags.set(Feature::InlineDeletions);
        }
        if self.message.path.is_some() {
            flags.set(Feature::DeletionPaths);
        }
    }
}
