//! Updates rows by deleting them and writing them again, whole, to new fragments.

use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::future::{BoxFuture, join};
use futures::stream::{TryStreamExt, try_unfold};
use pennon_table::{Fragment, LineageColumn, Operation, Placement, Sequence};
use tokio::sync::oneshot;

use super::assignments::Assignments;
use super::numbers;
use crate::commit::{Change, Retries, RowSet};
use crate::{Dataset, Expression, Result, ScanStream, Source, setters};

/// Updates rows when awaited. Made by [`Dataset::update`].
#[derive(Debug)]
#[must_use = "nothing is updated until this is awaited"]
pub struct Update {
    dataset: Dataset,
    assignments: Vec<(String, Expression)>,
    filter: Option<Expression>,
    dry_run: bool,
    retries: Retries,
    message: Option<String>,
}

/// What an [`Update`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UpdateResult {
    /// The new version. After a dry run, or if no row matched, the one that was read.
    pub dataset: Dataset,
    /// How many rows matched.
    pub rows_updated: u64,
}

impl Dataset {
    /// Gives columns new values, in all rows or in those that pass a [filter](Update::filter).
    /// The rows keep their stable ids, and move to the end of a scan. If no row matches, no
    /// version is made.
    ///
    /// If others have changed matching rows since this version, the update starts again from the
    /// latest one, so no change is lost.
    pub fn update(&self) -> Update {
        let (assignments, filter, dry_run, retries, message) = Default::default();
        Update { dataset: self.clone(), assignments, filter, dry_run, retries, message }
    }
}

impl Update {
    /// Sets a top-level column to a value computed from the old row, as in `set("n", "n + 1")`.
    /// Text is SQL here, so pass a user's text as [`lit`](crate::expr::lit).
    ///
    /// The value takes the column's type as [`assign`](crate::expr::assign) says. If one does not
    /// fit, the whole update fails.
    pub fn set(mut self, column: impl Into<String>, value: impl Into<Expression>) -> Self {
        self.assignments.push((column.into(), value.into()));
        self
    }

    /// Updates only the rows for which `filter` is true. It replaces any earlier filter.
    pub fn filter(mut self, filter: impl Into<Expression>) -> Self {
        self.filter = Some(filter.into());
        self
    }

    /// Only counts the rows and checks their new values.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    setters::retrying!(retries);
    setters::commit_message!(message);

    /// The matching rows' new values, followed by their stable ids if any, and their addresses.
    async fn read(&self, base: &Dataset) -> Result<(Arc<Assignments>, ScanStream)> {
        let assignments = Assignments::new(base, &self.assignments)?;
        let scan = base.scan().select(assignments.values.clone());
        let scan = scan.with_row_id(base.has_stable_row_ids()).with_row_address(true);
        let scan = self.filter.iter().cloned().fold(scan, |scan, filter| scan.filter(filter));
        Ok((assignments, scan.stream().await?))
    }

    async fn rehearse(self) -> Result<UpdateResult> {
        let ((assignments, mut batches), mut rows_updated) = (self.read(&self.dataset).await?, 0);
        while let Some(batch) = batches.try_next().await? {
            rows_updated += assignments.convert(&batch)?.num_rows() as u64;
        }
        Ok(UpdateResult { dataset: self.dataset, rows_updated })
    }

    async fn run(&self, mut change: Change) -> Result<UpdateResult> {
        change.files.unread = true;
        let (assignments, batches) = self.read(change.base()).await?;
        let (tell, told) = oneshot::channel();
        let mover =
            Mover { batches, assignments: assignments.clone(), moved: Moved::default(), tell };
        let rows = Source::grouping(assignments.schema.clone(), try_unfold(mover, Mover::next));
        // The old rows are deleted while the last file is being finished.
        let delete = async {
            let Moved { rows, ids } = told.await.unwrap_or_default();
            Result::<_>::Ok((rows.len(), ids, change.delete_rows(rows).await?))
        };
        let (written, deleted) = join(change.write_fragments(rows), delete).await;
        let (written, (rows_updated, ids, deleted)) = (written?, deleted?);
        if rows_updated == 0 {
            return Ok(UpdateResult { dataset: change.base().clone(), rows_updated });
        }

        let mut update = pennon_table::Update::default();
        (update.updated_fragments, update.removed_fragments) = (deleted.updated, deleted.removed);
        update.new_fragments = if ids.is_empty() { written } else { carry(written, &ids) };
        update.fields_assigned = assignments.fields.clone();
        let dataset =
            change.commit(Operation::Update(update)).message(self.message.clone()).await?;
        Ok(UpdateResult { dataset, rows_updated })
    }
}

impl IntoFuture for Update {
    type Output = Result<UpdateResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.dry_run {
                true => self.rehearse().await,
                false => Change::redo(&self.dataset, self.retries, |change| self.run(change)).await,
            }
        })
    }
}

/// Where the rows came from, and their stable ids batch by batch. Both are held compactly.
#[derive(Default)]
struct Moved {
    rows: RowSet,
    ids: Vec<Sequence>,
}

/// Gives the new rows, and tells at their end which old ones they replace.
struct Mover {
    batches: ScanStream,
    assignments: Arc<Assignments>,
    moved: Moved,
    tell: oneshot::Sender<Moved>,
}

impl Mover {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let Some(batch) = self.batches.try_next().await? else {
            // Nobody listens once the update has been dropped.
            let _ = self.tell.send(self.moved);
            return Ok(None);
        };
        let (values, last) = (self.assignments.values.len(), batch.num_columns() - 1);
        self.moved.rows.add(numbers(&batch, last));
        if last > values {
            self.moved.ids.push(Sequence::from_values(numbers(&batch, values)));
        }
        Ok(Some((self.assignments.convert(&batch)?, self)))
    }
}

/// Deals out `ids` to the fragments that hold their rows.
fn carry(fragments: Vec<Fragment>, ids: &[Sequence]) -> Vec<Fragment> {
    let mut ids = ids.iter().flat_map(Sequence::iter);
    let with_ids = |fragment: Fragment| {
        let own = Vec::from_iter(ids.by_ref().take(fragment.physical_rows() as usize));
        let inline = Sequence::from_values(&own).encode(LineageColumn::RowId);
        fragment.with_lineage(LineageColumn::RowId, Placement::Inline(inline))
    };
    fragments.into_iter().map(with_ids).collect()
}
