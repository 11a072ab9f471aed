//! Keeps a bounded number of a scan's pieces under way, and gives what came of them in order.
//!
//! In a local scan the caller's thread stands in for one worker. If it slept instead, its core would
//! often idle for milliseconds while two workers shared another (`scan_flights` in `benches/compare`).

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::future::poll_immediate;

use super::cursor::{Cursor, Part};
use super::offer::{Helpers, Offer};
use super::worker::{Outcome, Worker};
use crate::Result;
use crate::tasks::{REMOTE_PIECES, unstalled, workers, yield_now};

enum Piece {
    Waiting(Vec<Part>),
    Offered(Offer<Outcome>),
    /// The caller has read it.
    Read(Result<Outcome>),
}

pub(super) struct Pieces {
    worker: Arc<Worker>,
    cursor: Cursor,
    queue: VecDeque<Piece>,
    helpers: Helpers,
    /// The most pieces under way. It starts at one if the first may be enough, and then doubles.
    window: usize,
    divisor: usize,
}

impl Pieces {
    /// Only one in `divisor` of the usual number of pieces will be under way.
    pub(super) fn new(worker: Arc<Worker>, cursor: Cursor, divisor: usize) -> Self {
        let window = if worker.may_end_early() { 1 } else { usize::MAX };
        let helpers = Helpers::new(workers().saturating_sub(worker.is_local().into()).max(1));
        Self { worker, cursor, queue: VecDeque::new(), helpers, window, divisor }
    }

    /// The batches of the next piece, if there is one.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        self.fill();
        if let Some(Piece::Offered(_)) = self.queue.front() {
            self.help().await;
        }
        let outcome = match self.queue.pop_front() {
            Some(Piece::Waiting(parts)) => unstalled(self.worker.clone().read_piece(parts)).await?,
            Some(Piece::Offered(offer)) => offer.finish().await?,
            Some(Piece::Read(outcome)) => outcome?,
            None => return Ok(None),
        };
        outcome.rest.into_iter().rev().for_each(|rest| self.queue.push_front(Piece::Waiting(rest)));
        self.window = self.window.saturating_mul(2);
        Ok(Some(outcome.batches))
    }

    /// Drops the pieces that are under way.
    pub(super) fn stop(&mut self) {
        self.queue.clear();
    }

    /// Fills the window, and offers the helpers all of it but the piece that is due.
    fn fill(&mut self) {
        let most = match workers() {
            0 => 1,
            workers if self.worker.is_local() => 2 * workers + 2,
            workers => REMOTE_PIECES.max(2 * workers),
        };
        let window = self.window.min(most.div_ceil(self.divisor));
        while self.queue.len() < window {
            match self.cursor.next_piece(&self.worker) {
                parts if parts.is_empty() => break,
                parts => self.queue.push_back(Piece::Waiting(parts)),
            }
        }
        for piece in self.queue.iter_mut().take(window).skip(1) {
            if let Piece::Waiting(parts) = piece {
                let read = self.worker.clone().read_piece(std::mem::take(parts));
                *piece = Piece::Offered(self.helpers.offer(read));
            }
        }
    }

    /// Reads the piece that is due, or else later ones for as long as a helper is busy with it.
    /// Whatever has to wait goes back to the helpers, so that it goes on if nobody polls the stream.
    async fn help(&mut self) {
        // A caller that always finds work would otherwise never let a signal or another task in.
        yield_now().await;
        // Remote pieces mostly wait.
        for at in 0..if self.worker.is_local() { self.queue.len() } else { 1 } {
            if !matches!(&self.queue[0], Piece::Offered(due) if !due.is_finished()) {
                return;
            }
            if let Piece::Offered(offer) = &self.queue[at]
                && let Some(mut read) = offer.take_back()
            {
                self.queue[at] = match poll_immediate(&mut read).await {
                    Some(outcome) => Piece::Read(outcome),
                    None => Piece::Offered(self.helpers.offer(read)),
                };
            }
        }
    }
}
