//! Hands out a scan's batches, cut to its offset, its limit and its batch size.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};

use super::costs::{Costs, ScanStats};
use super::cursor::PART_ROWS;
use super::pieces::Pieces;
use super::worker::Worker;
use crate::Result;
use crate::tasks::unstalled;

/// The batches of a scan, in order. None is empty. The stream ends after an error.
#[must_use = "nothing is read unless the stream is polled"]
pub struct ScanStream {
    schema: SchemaRef,
    costs: Arc<Costs>,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl ScanStream {
    pub(super) fn new(
        worker: &Worker,
        pieces: Pieces,
        skip: u64,
        limit: u64,
        batch_size: Option<usize>,
    ) -> Self {
        let batch_size = batch_size.unwrap_or(PART_ROWS as usize);
        let state = State { pieces, ready: VecDeque::new(), skip, limit, batch_size };
        let next =
            |mut state: State| async move { Ok(state.next().await?.map(|batch| (batch, state))) };
        let (schema, costs) = (worker.projection.schema.clone(), worker.costs.clone());
        Self::of(schema, costs, stream::try_unfold(state, next).boxed())
    }

    /// A stream of batches that are made in some other way. None may be empty.
    pub(super) fn of(
        schema: SchemaRef,
        costs: Arc<Costs>,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> Self {
        Self { schema, costs, batches }
    }

    /// The batches of `reads`, which run one after another, cut to `batch_size`.
    pub(crate) fn of_reads<F>(
        schema: SchemaRef,
        costs: Arc<Costs>,
        reads: impl Iterator<Item = F> + Send + 'static,
        batch_size: Option<usize>,
    ) -> Self
    where
        F: Future<Output = Result<Vec<RecordBatch>>> + Send + 'static,
    {
        let most = batch_size.unwrap_or(usize::MAX);
        let cut = move |batch: RecordBatch| {
            let rows = batch.num_rows();
            (0..rows)
                .step_by(most)
                .map(move |at| Result::<_>::Ok(batch.slice(at, most.min(rows - at))))
        };
        let reads = stream::try_unfold(reads, move |mut reads| async move {
            let Some(read) = reads.next() else { return Result::<_>::Ok(None) };
            let batches = unstalled(read).await?;
            Ok(Some((stream::iter(batches.into_iter().flat_map(cut)), reads)))
        });
        Self::of(schema, costs, reads.try_flatten().boxed())
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What the scan has cost so far.
    pub fn stats(&self) -> ScanStats {
        self.costs.get()
    }
}

impl Stream for ScanStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl fmt::Debug for ScanStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScanStream").field("schema", &self.schema).finish_non_exhaustive()
    }
}

struct State {
    pieces: Pieces,
    ready: VecDeque<RecordBatch>,
    skip: u64,
    limit: u64,
    batch_size: usize,
}

impl State {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.limit > 0 {
            if let Some(batch) = self.next_ready() {
                return Ok(Some(batch));
            }
            let Some(batches) = self.pieces.next().await? else { break };
            self.ready.extend(batches);
        }
        Ok(None)
    }

    fn next_ready(&mut self) -> Option<RecordBatch> {
        while let Some(batch) = self.ready.pop_front() {
            let rows = batch.num_rows();
            let skipped = self.skip.min(rows as u64) as usize;
            let len = self.limit.min((rows - skipped).min(self.batch_size) as u64) as usize;
            self.skip -= skipped as u64;
            self.limit -= len as u64;
            if self.limit == 0 {
                self.pieces.stop();
            } else if skipped + len < rows {
                self.ready.push_front(batch.slice(skipped + len, rows - skipped - len));
            }
            if len > 0 {
                return Some(if len == rows { batch } else { batch.slice(skipped, len) });
            }
        }
        None
    }
}
