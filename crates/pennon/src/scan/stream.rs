//! Keeps a bounded number of pieces under way, and hands out their batches in order.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::stream::{self, BoxStream, Stream, StreamExt};

use super::costs::{Costs, ScanStats};
use super::cursor::{Cursor, PART_ROWS, Part};
use super::worker::{Outcome, Worker};
use crate::Result;
use crate::tasks::{REMOTE_PIECES, Spawned, workers};

/// The batches of a scan, in order. None is empty. The stream ends after an error.
#[must_use = "nothing is read unless the stream is polled"]
pub struct ScanStream {
    schema: SchemaRef,
    costs: Arc<Costs>,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl ScanStream {
    pub(super) fn new(
        worker: Arc<Worker>,
        cursor: Cursor,
        skip: u64,
        limit: u64,
        batch_size: Option<usize>,
        partitions: usize,
    ) -> Self {
        let state = State {
            window: if worker.may_end_early() { 1 } else { usize::MAX },
            worker: worker.clone(),
            cursor,
            pieces: VecDeque::new(),
            ready: VecDeque::new(),
            skip,
            limit,
            batch_size: batch_size.unwrap_or(PART_ROWS as usize),
            partitions,
        };
        let next =
            |mut state: State| async move { Ok(state.next().await?.map(|batch| (batch, state))) };
        let (schema, costs) = (worker.projection.schema.clone(), worker.costs.clone());
        Self::of(schema, costs, stream::try_unfold(state, next).boxed())
    }

    /// A stream of batches that are made in some other way. None may be empty.
    pub(crate) fn of(
        schema: SchemaRef,
        costs: Arc<Costs>,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> Self {
        Self { schema, costs, batches }
    }

    /// The same, for `batches` that might go on after an error.
    pub(super) fn until_error(
        schema: SchemaRef,
        costs: Arc<Costs>,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> Self {
        let next = |mut rest: BoxStream<'static, Result<RecordBatch>>| async move {
            Ok(rest.next().await.transpose()?.map(|batch| (batch, rest)))
        };
        Self::of(schema, costs, stream::try_unfold(batches, next).boxed())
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

enum Piece {
    Waiting(Vec<Part>),
    Running(Spawned<Outcome>),
}

struct State {
    worker: Arc<Worker>,
    cursor: Cursor,
    pieces: VecDeque<Piece>,
    /// The most pieces under way. It starts at one if the first may be enough, and then doubles.
    window: usize,
    ready: VecDeque<RecordBatch>,
    skip: u64,
    limit: u64,
    batch_size: usize,
    /// How many streams share the bound on the pieces under way.
    partitions: usize,
}

impl State {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.limit > 0 {
            if let Some(batch) = self.next_ready() {
                return Ok(Some(batch));
            }
            self.start_pieces();
            let outcome = match self.pieces.pop_front() {
                Some(Piece::Waiting(parts)) => self.worker.clone().read_piece(parts).await?,
                Some(Piece::Running(task)) => task.await?,
                None => break,
            };
            self.ready.extend(outcome.batches);
            outcome
                .rest
                .into_iter()
                .rev()
                .for_each(|rest| self.pieces.push_front(Piece::Waiting(rest)));
            self.window = self.window.saturating_mul(2);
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
                self.pieces.clear();
            } else if skipped + len < rows {
                self.ready.push_front(batch.slice(skipped + len, rows - skipped - len));
            }
            if len > 0 {
                return Some(if len == rows { batch } else { batch.slice(skipped, len) });
            }
        }
        None
    }

    /// Fills the window. The piece that is due, unless it has started, is left for the caller's
    /// thread. That would only wait, while workers take a while to wake and to spread over the cores.
    fn start_pieces(&mut self) {
        let most = match workers() {
            0 => 1,
            workers if self.worker.dataset.store().is_local() => 2 * workers + 2,
            workers => REMOTE_PIECES.max(2 * workers),
        };
        let window = self.window.min(most.div_ceil(self.partitions));
        while self.pieces.len() < window {
            match self.cursor.next_piece(&self.worker) {
                parts if parts.is_empty() => break,
                parts => self.pieces.push_back(Piece::Waiting(parts)),
            }
        }
        for piece in self.pieces.iter_mut().take(window).skip(1) {
            if let Piece::Waiting(parts) = piece {
                let read = self.worker.clone().read_piece(std::mem::take(parts));
                *piece = Piece::Running(Spawned::new(read));
            }
        }
    }
}
