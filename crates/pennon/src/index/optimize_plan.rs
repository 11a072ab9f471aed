//! An optimisation of indexes as work for many processes.

use pennon_table::Operation;

use super::{IndexSegment, IndexTask, with_files};
use crate::commit::{Change, at};
use crate::{Dataset, Result};

/// The work of an optimisation. Made by [`OptimizeIndexes::plan`](super::OptimizeIndexes::plan).
///
/// For each group, build its tasks anywhere, and [merge](Dataset::merge_index_segments) their
/// results with its segments. [`Dataset::commit_optimized_indexes`] takes what comes of that.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptimizePlan {
    /// The version that it is for.
    pub read_version: u64,
    /// One for each index that needs work.
    pub groups: Vec<OptimizeGroup>,
    /// The indexes that it leaves alone, and why.
    pub warnings: Vec<String>,
}

/// What goes into one new segment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptimizeGroup {
    /// The name of the index.
    pub name: String,
    /// The builds over fragments that are indexed anew.
    pub tasks: Vec<IndexTask>,
    /// The committed segments that it replaces.
    pub segments: Vec<IndexSegment>,
}

impl Dataset {
    /// Commits the segments of any of one [`OptimizePlan`]'s groups, as one version. Each replaces
    /// those of its index that it covers. Of a group that was done twice the first result counts.
    pub async fn commit_optimized_indexes(
        &self,
        segments: impl IntoIterator<Item = IndexSegment>,
    ) -> Result<Dataset> {
        let mut segments = Vec::from_iter(segments);
        segments.sort_by(|a, b| (a.name(), a.fragments()).cmp(&(b.name(), b.fragments())));
        segments.dedup_by(|a, b| (a.name(), a.fragments()) == (b.name(), b.fragments()));
        let Some(version) = segments.iter().map(IndexSegment::read_version).max() else {
            return Ok(self.clone());
        };
        let base = at(self, version).await?;
        let entries = with_files(&base, segments).await?.into_iter().map(|each| each.entry);
        Change::new(&base)?.commit(Operation::add_segments(entries.collect())).await
    }
}
