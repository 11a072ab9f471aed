//! A fragment's deleted rows: the manifest's record of them, and the set itself.

mod arrow_file;
mod vector;

use pennon_format::{Error, Feature, FeatureFlags, FragmentId, Result, ensure_intact, pb};
use roaring::RoaringBitmap;

pub use self::vector::DeletionVector;
use crate::layout::{self, DELETIONS_DIR};

const ARROW: i32 = 0;
const BITMAP: i32 = 1;

/// Says how many rows of a fragment are deleted, and where their offsets are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct DeletionFile {
    fragment: FragmentId,
    physical_rows: u32,
    message: Box<pb::table::DeletionFile>,
}

impl DeletionFile {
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

    /// Decodes the content, and checks it against the fragment's row counts.
    pub fn decode(&self, mut content: &[u8]) -> Result<DeletionVector> {
        let (expected, rows) = (self.deleted_rows(), self.physical_rows);
        let deleted = if self.message.file_type == ARROW && self.inline().is_none() {
            arrow_file::decode(content, expected)?
        } else {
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

    pub(crate) fn path(&self) -> Result<Option<String>> {
        let pb::table::DeletionFile { file_type, read_version, id, path, .. } = &*self.message;
        if self.inline().is_some() {
            return Ok(None);
        }
        let Some(path) = path else {
            let extension = if *file_type == ARROW { "arrow" } else { "bin" };
            let fragment = self.fragment;
            return Ok(Some(format!("{DELETIONS_DIR}/{fragment}-{read_version}-{id}.{extension}")));
        };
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
