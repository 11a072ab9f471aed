//! Commits built segments, as one version.

use futures::future::BoxFuture;
use pennon_table::{IndexEntry, Operation};

use super::recipe::check_name;
use super::{IndexChange, IndexPlan, IndexSegment, IndexesChanged, guard};
use crate::columns::find;
use crate::commit::{Change, at};
use crate::{Dataset, Result, setters};

/// Commits segments when awaited. Made by [`Dataset::commit_index`] and
/// [`Dataset::commit_index_segments`].
///
/// Nothing is committed if two segments cover one fragment, or if a fragment is gone and the table
/// has no record of where its rows went, which is a [conflict](crate::Error::Conflict). A fragment
/// whose column has been rewritten since the build is left uncovered. After a failure the segments'
/// files stay, since they may be committed again, until a cleanup finds them.
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct CommitIndex {
    dataset: Dataset,
    target: Target,
    segments: Vec<IndexSegment>,
    message: Option<String>,
}

#[derive(Debug)]
enum Target {
    Plan(IndexPlan),
    Index { name: String, column: String },
}

impl Dataset {
    /// Commits the segments of a plan, however they were built, provided that they cover exactly
    /// the fragments of its tasks.
    pub fn commit_index(
        &self,
        plan: &IndexPlan,
        segments: impl IntoIterator<Item = IndexSegment>,
    ) -> CommitIndex {
        let (target, segments) = (Target::Plan(plan.clone()), segments.into_iter().collect());
        CommitIndex { dataset: self.clone(), target, segments, message: None }
    }

    /// Commits segments under `name`, with no plan. They replace each segment of that index whose
    /// fragments they cover, and may not cover only a part of one.
    pub fn commit_index_segments(
        &self,
        name: impl Into<String>,
        column: impl Into<String>,
        segments: impl IntoIterator<Item = IndexSegment>,
    ) -> CommitIndex {
        let target = Target::Index { name: name.into(), column: column.into() };
        let segments = segments.into_iter().collect();
        CommitIndex { dataset: self.clone(), target, segments, message: None }
    }
}

impl CommitIndex {
    setters::commit_message!(message);

    async fn run(self) -> Result<IndexesChanged> {
        let Self { dataset, target, segments, message } = self;
        let (base, name, replaces, warnings) = match target {
            Target::Plan(plan) => {
                guard::check_scheduled(&plan, &segments)?;
                if segments.is_empty() {
                    return Ok(IndexesChanged::nothing(&dataset, plan.warnings));
                }
                let base = at(&dataset, plan.read_version).await?;
                (base, plan.name().to_owned(), plan.replaces, plan.warnings)
            }
            Target::Index { name, column } => {
                check_name(&name)?;
                let (kind, field) = (guard::first(&segments)?.kind, find(&dataset, &column)?.1.id);
                guard::check_fit(&segments, kind, field)?;
                (no_older(&dataset, &segments).await?, name, false, Vec::new())
            }
        };
        let segments = guard::with_files(&base, segments).await?;
        let mut change = IndexChange::adding(&base, &name, &segments);
        let commit = Change::new(&base)?.commit(operation(&name, replaces, &segments));
        let dataset = commit.message(message).await?;
        change.count_removed(base.manifest(), dataset.manifest());
        Ok(IndexesChanged { dataset, indexes: vec![change], warnings })
    }
}

impl IntoFuture for CommitIndex {
    type Output = Result<IndexesChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

pub(super) fn operation(name: &str, replaces: bool, segments: &[IndexSegment]) -> Operation {
    let entries: Vec<IndexEntry> =
        segments.iter().map(|segment| segment.entry.clone().with_name(name)).collect();
    if replaces { Operation::rebuild_index(entries) } else { Operation::add_segments(entries) }
}

/// The caller's version, unless a segment was built from a later one.
pub(super) async fn no_older(table: &Dataset, segments: &[IndexSegment]) -> Result<Dataset> {
    at(table, segments.iter().map(IndexSegment::read_version).fold(table.version(), u64::max)).await
}
