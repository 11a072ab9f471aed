//! Drops an index. Its files stay until a cleanup.

use futures::future::BoxFuture;
use pennon_table::{IndexEntry, Operation};

use super::recipe::named;
use super::{IndexChange, IndexesChanged};
use crate::commit::{Change, Retries};
use crate::{Dataset, Error, Result, setters};

/// Commits when awaited. Made by [`Dataset::drop_index`].
#[derive(Debug)]
#[must_use = "nothing is dropped until this is awaited"]
pub struct DropIndex {
    dataset: Dataset,
    name: String,
    dry_run: bool,
    message: Option<String>,
}

impl Dataset {
    /// Drops all segments of an index, of whatever kind. Older versions keep it.
    pub fn drop_index(&self, name: impl Into<String>) -> DropIndex {
        DropIndex { dataset: self.clone(), name: name.into(), dry_run: false, message: None }
    }
}

impl DropIndex {
    /// Only checks the request, and reports what would change.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    setters::commit_message!(message);

    /// The entries to remove. A reuse history that cannot be read goes with the last index.
    async fn entries(&self, base: &Dataset) -> Result<Vec<IndexEntry>> {
        let damage = match base.catalog().await {
            Err(damage @ (Error::Corrupt { .. } | Error::NotFound { .. })) => damage,
            catalog => {
                let catalog = catalog?;
                let segments = &named(base, &catalog, &self.name)?.segments;
                return Ok(segments.iter().map(|segment| segment.entry.clone()).collect());
            }
        };
        let all = base.manifest().indices().map_err(|error| base.blame(error))?;
        let is_named = |entry: &IndexEntry| entry.name() == self.name;
        let (mut removed, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(is_named);
        if removed.is_empty() {
            return Err(damage);
        } else if rest.iter().all(IndexEntry::is_fragment_reuse) {
            removed.extend(rest);
        }
        Ok(removed)
    }

    async fn run(&self, change: Change) -> Result<IndexesChanged> {
        let base = change.base();
        let removed = self.entries(base).await?;
        let mut index = IndexChange::new(base, &self.name, Vec::new());
        index.segments_removed = removed.iter().filter(|entry| !entry.is_system()).count() as u64;
        let operation = Operation::replace_segments(removed, Vec::new());
        let dataset = match self.dry_run {
            true => change.commit(operation).rehearse().await.map(|_| base.clone())?,
            false => change.commit(operation).message(self.message.clone()).await?,
        };
        Ok(IndexesChanged { dataset, indexes: vec![index], warnings: Vec::new() })
    }
}

impl IntoFuture for DropIndex {
    type Output = Result<IndexesChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            Change::redo(&self.dataset, Retries::default(), |change| self.run(change)).await
        })
    }
}
