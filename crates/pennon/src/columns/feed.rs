//! Deals one stream of rows out to a table's fragments.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::stream::{self, StreamExt};
use tokio::sync::Mutex;

use super::files::Batches;
use crate::{Error, Result, Source};

#[derive(Clone)]
pub(super) struct Feed(Arc<Mutex<State>>);

struct State {
    /// `None` once it has ended.
    source: Option<Source>,
    waiting: VecDeque<RecordBatch>,
    given: u64,
    table_rows: u64,
}

impl Feed {
    pub(super) fn new(source: Source, table_rows: u64) -> Self {
        let state = State { source: Some(source), waiting: VecDeque::new(), given: 0, table_rows };
        Self(Arc::new(Mutex::new(state)))
    }

    /// The next `rows` rows. Read these to their end before asking for more.
    pub(super) fn take(&self, rows: u64) -> Batches {
        let next = |(feed, rows): (Self, u64)| async move {
            if rows == 0 {
                return Ok(None);
            }
            let mut state = feed.0.lock().await;
            let Some(batch) = state.next(rows).await? else {
                return Err(state.wrong_length(state.given));
            };
            drop(state);
            let left = rows - batch.num_rows() as u64;
            Ok(Some((batch, (feed, left))))
        };
        stream::try_unfold((self.clone(), rows), next).boxed()
    }

    /// Refuses rows that are left over.
    pub(super) async fn finish(&self) -> Result<()> {
        let mut state = self.0.lock().await;
        match state.next(1).await? {
            Some(_) => Err(state.wrong_length(format_args!("more than {}", state.table_rows))),
            None => Ok(()),
        }
    }
}

impl State {
    /// Between 1 and `most` rows.
    async fn next(&mut self, most: u64) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.waiting.pop_front() {
                let all = batch.num_rows();
                let rows = most.min(all as u64) as usize;
                if rows < all {
                    self.waiting.push_front(batch.slice(rows, all - rows));
                }
                self.given += rows as u64;
                return Ok(Some(batch.slice(0, rows)));
            }
            let Some(mut source) = self.source.take() else { return Ok(None) };
            if let Some(group) = source.next_group().await? {
                self.waiting.extend(group.into_iter().filter(|batch| batch.num_rows() > 0));
                self.source = Some(source);
            }
        }
    }

    fn wrong_length(&self, found: impl std::fmt::Display) -> Error {
        let rows = self.table_rows;
        Error::invalid(format_args!("the new columns have {found} rows, but the table has {rows}"))
    }
}
