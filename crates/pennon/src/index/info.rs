//! Reports on a table's indexes.

use std::time::SystemTime;

use pennon_format::FragmentId;
use pennon_index::{IdDomain, IndexKind};

use crate::{Dataset, Result};

/// An index that a table has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexInfo {
    /// Its name.
    pub name: String,
    /// Its kind, if it is one that pennon knows.
    pub kind: Option<IndexKind>,
    /// Its kind as it is recorded, such as `/lance.table.BTreeIndexDetails`.
    pub type_url: Option<String>,
    /// Why pennon does not use it, if it does not.
    pub unusable: Option<String>,
    /// The dotted paths of the indexed columns.
    pub columns: Vec<String>,
    /// Their field ids.
    pub field_ids: Vec<i32>,
    /// The fragments of this version that it covers, ascending.
    pub fragments: Vec<FragmentId>,
    /// The others, which queries scan.
    pub unindexed_fragments: Vec<FragmentId>,
    /// The rows of the fragments that it covers.
    pub indexed_rows: u64,
    /// The rows of the others.
    pub unindexed_rows: u64,
    /// Its segments, oldest first.
    pub segments: Vec<SegmentInfo>,
}

/// A committed segment of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentInfo {
    /// The name of its folder.
    pub uuid: String,
    /// The fragments of this version that it covers, ascending.
    pub fragments: Vec<FragmentId>,
    /// Their rows.
    pub rows: u64,
    /// How it names rows, if pennon knows.
    pub domain: Option<IdDomain>,
    /// Lance's number for its layout and for what its ids are.
    pub index_version: i32,
    /// The version that it was built from.
    pub read_version: u64,
    /// When it was made, if that was recorded.
    pub created_at: Option<SystemTime>,
    /// The size of its files, if that was recorded.
    pub bytes: Option<u64>,
}

/// An index, and what its files say of themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexStatistics {
    /// Its coverage and segments.
    pub index: IndexInfo,
    /// A JSON object for each segment, whose keys depend on the kind. It is empty for a segment
    /// that pennon cannot read.
    pub segments: Vec<String>,
}

impl Dataset {
    /// The indexes of this version. This opens none of them.
    pub async fn indexes(&self) -> Result<Vec<IndexInfo>> {
        let manifest = self.manifest();
        let mut indexes: Vec<IndexInfo> = Vec::new();
        for entry in manifest.indices()?.iter().filter(|entry| !entry.is_system()) {
            // PENDING
            let highest = manifest.max_fragment_id();
            let live =
                entry.fragments()?.into_iter().flatten().take_while(|&id| Some(id) <= highest);
            indexes.push(IndexInfo {
                name: entry.name().into(),
                kind: None,
                type_url: entry.type_url().map(Into::into),
                unusable: None,
                columns: entry
                    .fields()
                    .filter_map(|id| path_of(&manifest.schema().fields, id))
                    .collect(),
                field_ids: Vec::new(),
                fragments: live.filter(|&id| manifest.fragment(id).is_some()).collect(),
                unindexed_fragments: Vec::new(),
                indexed_rows: 0,
                unindexed_rows: 0,
                segments: Vec::new(),
            });
        }
        Ok(indexes)
    }

    /// One index, with figures from the files of each segment.
    pub async fn index_statistics(&self, _name: &str) -> Result<IndexStatistics> {
        super::pending()
    }
}

fn path_of(fields: &[pennon_format::Field], id: pennon_format::FieldId) -> Option<String> {
    fields.iter().find_map(|field| match field.id == id {
        true => Some(field.name.clone()),
        false => path_of(&field.children, id).map(|below| format!("{}.{below}", field.name)),
    })
}
