//! Runs one task of a plan, wherever that is.

use futures::future::BoxFuture;

use super::{CompactionTask, RewriteResult, rewrite};
use crate::commit::{Change, at};
use crate::progress::Reporter;
use crate::{Dataset, Result, setters};

/// Writes a task's files when awaited, and commits nothing. Made by [`CompactionTask::execute`].
#[derive(Debug)]
#[must_use = "nothing is written until this is awaited"]
pub struct ExecuteCompaction {
    dataset: Dataset,
    task: CompactionTask,
    reporter: Reporter,
}

impl CompactionTask {
    /// Writes the new files when awaited, and commits nothing. `table` may be at any version.
    pub fn execute(&self, table: &Dataset) -> ExecuteCompaction {
        let (dataset, task) = (table.clone(), self.clone());
        ExecuteCompaction { dataset, task, reporter: Reporter::default() }
    }
}

impl ExecuteCompaction {
    setters::progress!(reporter);

    async fn run(self) -> Result<RewriteResult> {
        let CompactionTask { read_version, defer_remap, .. } = self.task;
        let change = Change::new(&at(&self.dataset, read_version).await?)?;
        let written = rewrite::all(&change, &[self.task], &self.reporter).await;
        let group = change.litter.hand_over(written).await?.remove(0);
        Ok(RewriteResult { read_version, group, defer_remap })
    }
}

impl IntoFuture for ExecuteCompaction {
    type Output = Result<RewriteResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
