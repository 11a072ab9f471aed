//! What changed between two versions.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use pennon_table::LineageColumn;

use super::changes::changes;
use super::diff::{Side, values};
use crate::read::{CREATED_AT, ROW_ID, UPDATED_AT, batch_of};
use crate::{Dataset, Error, Result, Scan};

/// The difference between two versions of a table with stable row ids. Made by
/// [`Dataset::delta`].
///
/// It is the net difference: a row that came and went in between is not in it, and neither is
/// one that a compaction only moved.
#[derive(Clone, Debug)]
#[must_use = "nothing is read until one of its streams is"]
pub struct Delta {
    dataset: Dataset,
    begin: u64,
    end: u64,
    columns: Option<Vec<String>>,
}

impl Dataset {
    /// What changed after version `begin`, up to and including version `end`. A `begin` of 0
    /// stands for the empty table before the first version.
    pub fn delta(&self, begin: u64, end: u64) -> Delta {
        Delta { dataset: self.clone(), begin, end, columns: None }
    }
}

impl Delta {
    /// Reads only these of the last version's columns, as [`Scan::nested_columns`] does.
    pub fn columns(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.columns = Some(paths.into_iter().map(Into::into).collect());
        self
    }

    /// The rows of the last version that were created after the first, followed by their
    /// `_rowid`, `_row_created_at_version` and `_row_last_updated_at_version`.
    pub async fn inserted_rows(&self) -> Result<DeltaStream> {
        self.stamped(format!("{CREATED_AT} > {}", self.begin)).await
    }

    /// The rows of the last version that were created by the first and written after it, with
    /// the columns of [`inserted_rows`](Self::inserted_rows).
    pub async fn updated_rows(&self) -> Result<DeltaStream> {
        self.stamped(format!("{CREATED_AT} <= {0} AND {UPDATED_AT} > {0}", self.begin)).await
    }

    /// The `_rowid` of each row that the first version has and the last one lacks.
    pub async fn deleted_row_ids(&self) -> Result<DeltaStream> {
        let schema = Arc::new(Schema::new(vec![Field::new(ROW_ID, DataType::UInt64, true)]));
        let (Some(old), new) = self.versions().await? else {
            return Ok(DeltaStream::new(schema, stream::empty()));
        };
        let (side, of_batches) = (Arc::new(Side::new(&old, Some(&new))), schema.clone());
        let batches = stream::iter(side.stretches()).then(move |stretch| {
            let (side, schema) = (side.clone(), of_batches.clone());
            async move {
                let gone = side.compare(stretch, false).await?.lacking;
                let ids = UInt64Array::from(values(&side.own, &gone, LineageColumn::RowId).await?);
                batch_of(&schema, vec![Arc::new(ids)], gone.len()).map_err(Error::too_large)
            }
        });
        Ok(DeltaStream::new(schema, batches))
    }

    /// All that turns the first version's rows into the last one's, with the columns of
    /// [`inserted_rows`](Self::inserted_rows) and then `_change_type`:
    ///
    /// | `_change_type` | Values |
    /// | --- | --- |
    /// | `delete` | as in the first version |
    /// | `insert` | as in the last version |
    /// | `update_preimage` | as in the first version |
    /// | `update_postimage` | as in the last version; it follows its preimage |
    ///
    /// Deletes come first. This compares the two versions, so it also tells what a restore has
    /// undone, which the stamps that the other streams go by do not show.
    ///
    /// The columns are the last version's, all nullable. Old values follow a renamed column, are
    /// cast to a new type, and are null in a column that was added.
    pub async fn changes(&self) -> Result<DeltaStream> {
        let (old, new) = self.versions().await?;
        let schema = self.scan(&new).schema()?;
        changes(old, new, schema).await
    }

    async fn stamped(&self, filter: String) -> Result<DeltaStream> {
        let (_, new) = self.versions().await?;
        let rows = self.scan(&new).filter(filter).stream().await?;
        Ok(DeltaStream::new(rows.schema(), rows))
    }

    fn scan(&self, new: &Dataset) -> Scan {
        let scan = new.scan().with_row_id(true).with_row_versions(true);
        match &self.columns {
            Some(columns) => scan.nested_columns(columns),
            None => scan,
        }
    }

    async fn versions(&self) -> Result<(Option<Dataset>, Dataset)> {
        let Self { begin, end, .. } = *self;
        if begin > end {
            return Err(Error::invalid(format_args!(
                "a delta cannot begin at version {begin} and end at the earlier version {end}"
            )));
        }
        let old = if begin == 0 { None } else { Some(self.version(begin).await?) };
        Ok((old, self.version(end).await?))
    }

    async fn version(&self, number: u64) -> Result<Dataset> {
        let version = match number == self.dataset.version() {
            true => self.dataset.clone(),
            false => self.dataset.checkout(number).await?,
        };
        match version.has_stable_row_ids() {
            true => Ok(version),
            false => Err(version.needs_stable_row_ids("a delta")),
        }
    }
}

/// The batches of a [`Delta`]. None is empty. The stream ends after an error.
#[must_use = "nothing is read unless the stream is polled"]
pub struct DeltaStream {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl DeltaStream {
    pub(super) fn new(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let next = |mut rest: BoxStream<'static, Result<RecordBatch>>| async move {
            Ok(rest.try_next().await?.map(|batch| (batch, rest)))
        };
        Self { schema, batches: stream::try_unfold(batches.boxed(), next).boxed() }
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Stream for DeltaStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl fmt::Debug for DeltaStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeltaStream").finish_non_exhaustive()
    }
}
