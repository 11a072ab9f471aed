//! Reports on a table's indexes.

use std::sync::Arc;
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::FragmentId;
use pennon_index::{IdDomain, IndexKind, scalar, text};

use super::build::rows_of;
use super::column::path_of;
use super::recipe::named;
use super::{Index, Segment};
use crate::{Dataset, Error, Result};

/// Segments that a report opens at once.
const CONCURRENT_SEGMENTS: usize = 16;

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
    /// The base path that holds its folder, unless that is in the table's own.
    pub base_id: Option<u32>,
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
        Ok(self.catalog().await?.indexes.iter().map(|index| IndexInfo::of(self, index)).collect())
    }

    /// One index, with figures from the files of each segment.
    pub async fn index_statistics(&self, name: &str) -> Result<IndexStatistics> {
        let catalog = self.catalog().await?;
        let index = named(self, &catalog, name)?;
        let kind = index.kind.filter(|_| index.unusable.is_none());
        let read = |segment: Arc<Segment>| async move {
            let figures = match kind {
                Some(IndexKind::Inverted) => text::statistics(&segment.folder).await,
                Some(kind) => scalar::statistics(kind, &segment.folder).await,
                None => return Ok("{}".into()),
            };
            match figures.map_err(Error::from) {
                Err(Error::Unsupported { .. }) => Ok("{}".into()),
                Err(error) => Err(Index::blame(name, error)),
                Ok(figures) => Ok(figures.to_string()),
            }
        };
        let segments = stream::iter(index.segments.clone()).map(read).buffered(CONCURRENT_SEGMENTS);
        let segments = segments.try_collect().await?;
        Ok(IndexStatistics { index: IndexInfo::of(self, index), segments })
    }
}

impl IndexInfo {
    fn of(dataset: &Dataset, index: &Index) -> Self {
        let (manifest, first) = (dataset.manifest(), &index.segments[0].entry);
        let all = manifest.fragments().iter().map(|fragment| fragment.id());
        let (fragments, unindexed): (Vec<_>, _) = all.partition(|id| index.coverage.contains(id.0));
        Self {
            name: index.name.clone(),
            kind: index.kind,
            type_url: first.type_url().map(Into::into),
            unusable: index.unusable.clone(),
            columns: first
                .fields()
                .filter_map(|id| path_of(&manifest.schema().fields, id))
                .collect(),
            field_ids: first.fields().map(|id| id.0).collect(),
            indexed_rows: rows_of(dataset, &fragments),
            unindexed_rows: rows_of(dataset, &unindexed),
            fragments,
            unindexed_fragments: unindexed,
            segments: index.segments.iter().map(|each| SegmentInfo::of(dataset, each)).collect(),
        }
    }
}

impl SegmentInfo {
    fn of(dataset: &Dataset, segment: &Segment) -> Self {
        let (entry, fragments) = (&segment.entry, segment.coverage.iter().map(FragmentId));
        let fragments = Vec::from_iter(fragments);
        Self {
            uuid: entry.uuid(),
            rows: rows_of(dataset, &fragments),
            fragments,
            domain: entry.domain(),
            index_version: entry.index_version(),
            read_version: entry.dataset_version(),
            created_at: entry.created_at(),
            bytes: entry.files().map(|(_, size)| size).reduce(u64::saturating_add),
            base_id: entry.base_id(),
        }
    }
}
