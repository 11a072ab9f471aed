//! What a version says about its index segments besides listing them.

use std::collections::BTreeSet;

use bytes::Bytes;
use pennon_format::{FieldId, Result, Schema};
use roaring::RoaringBitmap;

use super::{Fragment, IndexEntry, Manifest};
use crate::RowMap;
use crate::layout::{self, Location};

impl Manifest {
    /// The ids of its fragments.
    pub fn fragment_ids(&self) -> RoaringBitmap {
        self.fragments.iter().map(|fragment| fragment.id().0).collect()
    }

    /// The folder of a segment.
    pub fn locate_index(&self, entry: &IndexEntry) -> Result<Location<'_>> {
        let base = self.base(entry.base_id())?;
        let path = match base.is_none_or(|base| base.is_table_root) {
            true => layout::index_folder(entry.id()),
            false => entry.uuid(),
        };
        Ok(Location { base: base.map(|base| &*base.path), path })
    }

    /// The file of a row map.
    pub fn locate_row_map(&self, map: &RowMap) -> Result<Location<'_>> {
        let path = format!("{}/{}", layout::below(layout::ROW_MAPS_DIR, &map.id)?, layout::ROW_MAP);
        Ok(Location { base: self.base(map.base_id)?.map(|base| &*base.path), path })
    }

    /// Takes the path and the content of a file to write before this version is published. One
    /// that was just built has such a file if its reuse history has changed and is large.
    pub fn take_new_file(&mut self) -> Option<(String, Bytes)> {
        self.unwritten.take()
    }

    /// The fragments with an overlay on the fields of `entry` that is newer than it.
    pub(crate) fn overlaid_since(&self, entry: &IndexEntry) -> RoaringBitmap {
        let fields = related(&self.schema, entry.fields());
        let stale = |each: &&Fragment| is_overlaid(each, &fields, entry.dataset_version());
        self.fragments.iter().filter(stale).map(|fragment| fragment.id().0).collect()
    }
}

/// Whether `fragment` has got an overlay on one of `fields` after `version`.
pub(crate) fn is_overlaid(fragment: &Fragment, fields: &BTreeSet<FieldId>, version: u64) -> bool {
    let newer = fragment.overlays().iter().filter(|each| each.committed_version() > version);
    newer.flat_map(|each| each.file().columns().held()).any(|id| fields.contains(&id))
}

/// `fields`, with all that contain them and all that they contain.
pub(crate) fn related(schema: &Schema, fields: impl Iterator<Item = FieldId>) -> BTreeSet<FieldId> {
    let given: BTreeSet<_> = fields.collect();
    let mut all = given.clone();
    for field in schema.walk().filter(|_| !given.is_empty()) {
        if given.contains(&field.id) {
            all.extend(field.walk().map(|part| part.id));
        } else if field.walk().any(|part| given.contains(&part.id)) {
            all.insert(field.id);
        }
    }
    all
}
