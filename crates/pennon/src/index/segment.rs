//! Segments that are written and not yet committed.

use std::path::PathBuf;

use futures::future::BoxFuture;
use pennon_format::FragmentId;
use pennon_index::IndexKind;

use super::IndexSpec;
use crate::{Dataset, Progress, Result};

/// A segment whose files are written. No query sees it until it is committed.
#[derive(Clone, Debug)]
pub struct IndexSegment {}

impl IndexSegment {
    /// The name of its folder.
    pub fn uuid(&self) -> String {
        String::new()
    }

    /// The name of the index that it was built for.
    pub fn name(&self) -> &str {
        ""
    }

    /// Its kind.
    pub fn kind(&self) -> IndexKind {
        IndexKind::BTree
    }

    /// The id of the indexed field.
    pub fn field_id(&self) -> i32 {
        0
    }

    /// Lance's number for its layout and for what its ids are.
    pub fn index_version(&self) -> i32 {
        0
    }

    /// The version that it was built from.
    pub fn read_version(&self) -> u64 {
        0
    }

    /// The fragments that it covers, ascending.
    pub fn fragments(&self) -> &[FragmentId] {
        &[]
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        0
    }

    /// Its description, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(_: &[u8]) -> Result<Self> {
        super::pending()
    }
}

/// Writes one segment when awaited, and commits nothing.
#[derive(Debug)]
#[must_use = "nothing is built until this is awaited"]
pub struct BuildSegment {}

/// Writes one segment that holds several when awaited, and commits nothing.
#[derive(Debug)]
#[must_use = "nothing is merged until this is awaited"]
pub struct MergeSegments {}

impl Dataset {
    /// One segment over all fragments, or over [`BuildSegment::fragments`], covered or not.
    pub fn build_index_segment(&self, _: IndexSpec) -> BuildSegment {
        BuildSegment {}
    }

    /// One segment in place of several of one kind and column, which share no fragment.
    pub fn merge_index_segments(&self, _: impl IntoIterator<Item = IndexSegment>) -> MergeSegments {
        MergeSegments {}
    }

    /// The committed segments of an index, to pass to [`Dataset::merge_index_segments`].
    pub async fn index_segments(&self, _name: &str) -> Result<Vec<IndexSegment>> {
        super::pending()
    }
}

impl BuildSegment {
    /// Indexes these fragments. With none, the segment only records the index's settings.
    pub fn fragments(self, _: impl IntoIterator<Item = FragmentId>) -> Self {
        self
    }

    /// Whether an index may have this name already, as it may by default. Nothing is removed.
    pub fn replace(self, _: bool) -> Self {
        self
    }

    /// The memory above which the build spills. The default is 512 MiB.
    pub fn memory_bytes(self, _: usize) -> Self {
        self
    }

    /// Where it spills to. The default is the system's temporary folder.
    pub fn spill_folder(self, _: impl Into<PathBuf>) -> Self {
        self
    }

    /// The threads that sort and encode. The default is one for each core.
    pub fn threads(self, _: usize) -> Self {
        self
    }

    /// Calls `report` as the work goes on, from any thread.
    pub fn progress(self, _: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self
    }
}

impl IntoFuture for BuildSegment {
    type Output = Result<IndexSegment>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { super::pending() })
    }
}

impl IntoFuture for MergeSegments {
    type Output = Result<IndexSegment>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { super::pending() })
    }
}
