//! Guards built segments and commits them.

use futures::future::BoxFuture;

use super::{IndexPlan, IndexSegment, IndexesChanged};
use crate::{Dataset, Result};

/// Commits segments when awaited, as one version.
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct CommitIndex {}

impl Dataset {
    /// Commits the segments of a plan, however they were built, if they cover just what it scheduled.
    pub fn commit_index(
        &self,
        _: &IndexPlan,
        _: impl IntoIterator<Item = IndexSegment>,
    ) -> CommitIndex {
        CommitIndex {}
    }

    /// Commits segments under `name`, with no plan. Those that they cover whole are replaced.
    pub fn commit_index_segments(
        &self,
        _name: impl Into<String>,
        _column: impl Into<String>,
        _: impl IntoIterator<Item = IndexSegment>,
    ) -> CommitIndex {
        CommitIndex {}
    }
}

impl CommitIndex {
    /// A message to record with the new version.
    pub fn commit_message(self, _: impl Into<String>) -> Self {
        self
    }
}

impl IntoFuture for CommitIndex {
    type Output = Result<IndexesChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { super::pending() })
    }
}
