//! Deletes rows by listing them in deletion files. No data file is rewritten.

use futures::future::BoxFuture;
use pennon_expr::{Op, Predicate};
use pennon_table::Operation;

use crate::commit::{Change, Deleted, Retries, RowSet};
use crate::read::scope;
use crate::{Dataset, Expression, Result, Scan, setters};

/// The predicate is recorded for people to read, in a manifest that every open loads.
const RECORDED_BYTES: usize = 4096;

/// Deletes rows when awaited. Made by [`Dataset::delete`].
#[derive(Debug)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct Delete {
    dataset: Dataset,
    predicate: Expression,
    dry_run: bool,
    retries: Retries,
    message: Option<String>,
}

/// What a [`Delete`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeleteResult {
    /// The new version, or after a dry run the one that was read.
    pub dataset: Dataset,
    /// How many rows matched.
    pub rows_deleted: u64,
}

impl Dataset {
    /// Deletes the rows for which `predicate` is true; `"true"` empties the table. This makes a
    /// version even if no row matches.
    ///
    /// Rows that others have appended since this version are left alone, unless others have also
    /// changed matching rows: then the delete starts again from the latest version.
    pub fn delete(&self, predicate: impl Into<Expression>) -> Delete {
        let (dry_run, retries, message) = Default::default();
        Delete { dataset: self.clone(), predicate: predicate.into(), dry_run, retries, message }
    }
}

impl Delete {
    /// Only counts the rows.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    setters::retrying!(retries);
    setters::commit_message!(message);

    async fn run(&self, change: Change) -> Result<DeleteResult> {
        let base = change.base();
        let (rows_deleted, deleted) = if is_true(&self.predicate, base)? {
            let removed = base.fragments().map(|fragment| fragment.id()).collect();
            (base.count_rows(), Deleted { updated: Vec::new(), removed })
        } else {
            let rows = matching_rows(base.scan().filter(self.predicate.clone())).await?;
            (rows.len(), change.delete_rows(rows).await?)
        };
        let mut predicate = self.predicate.to_sql();
        if let Some((cut, _)) = predicate.char_indices().find(|(at, _)| *at >= RECORDED_BYTES) {
            predicate.replace_range(cut.., "…");
        }
        let operation = Operation::delete(deleted.updated, deleted.removed, predicate);
        let dataset = change.commit(operation).message(self.message.clone()).await?;
        Ok(DeleteResult { dataset, rows_deleted })
    }
}

impl IntoFuture for Delete {
    type Output = Result<DeleteResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if self.dry_run {
                let rows_deleted = self.dataset.scan().filter(self.predicate).count().await?;
                return Ok(DeleteResult { dataset: self.dataset, rows_deleted });
            }
            Change::redo(&self.dataset, self.retries, |change| self.run(change)).await
        })
    }
}

/// Whether the predicate holds for any row, so that nothing needs to be read.
fn is_true(predicate: &Expression, dataset: &Dataset) -> Result<bool> {
    use arrow_array::cast::AsArray;
    let bound = Predicate::bind(&predicate.to_tree()?, &scope(dataset))?;
    let Op::Literal(value) = bound.as_bound().op() else { return Ok(false) };
    Ok(value.as_array().as_boolean_opt().is_some_and(|value| value.true_count() > 0))
}

/// The rows that a scan gives. Only its filter's columns are read.
pub(crate) async fn matching_rows(scan: Scan) -> Result<RowSet> {
    scan.matching_rows(&Default::default()).await
}
