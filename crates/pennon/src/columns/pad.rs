//! Spreads the values of a fragment's live rows over its physical rows.
//!
//! A deleted row gets a null where its column takes one, and else a copy of a live neighbour,
//! which is valid whatever the type and the file version.

use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use futures::stream::{self, StreamExt, TryStreamExt};
use pennon_format::Field;
use pennon_table::DeletionVector;

use super::files::Batches;
use crate::read::batch_of;
use crate::{Error, Result};

const PIECE_ROWS: usize = 65_536;
/// A piece holds no more copies of one row, which may be large.
const COPIES: usize = 256;

/// `live` has a column for each of `fields`, and just the fragment's live rows.
pub(super) fn pad(live: Batches, fields: &[Field], deletions: Arc<DeletionVector>) -> Batches {
    let nullable: Arc<[bool]> = fields.iter().map(|field| field.nullable).collect();
    let (mut rows_done, mut offset) = (0, 0);
    let spread = move |batch: RecordBatch| {
        rows_done += batch.num_rows() as u64;
        // A batch takes the deleted rows up to the next batch's first row.
        let end = if batch.num_rows() == 0 { offset } else { deletions.nth_live(rows_done) };
        let is_live = deletions.live_mask(std::mem::replace(&mut offset, end)..end);
        let pieces =
            Pieces { batch, nullable: nullable.clone(), is_live: is_live.into(), at: 0, row: 0 };
        stream::iter(pieces)
    };
    live.map_ok(spread).try_flatten().boxed()
}

struct Pieces {
    batch: RecordBatch,
    nullable: Arc<[bool]>,
    is_live: NullBuffer,
    /// The next physical row, and the next row of the batch.
    at: usize,
    row: u32,
}

impl Iterator for Pieces {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.at == self.is_live.len() {
            return None;
        } else if self.is_live.null_count() == 0 {
            self.at = self.is_live.len();
            return Some(Ok(self.batch.clone()));
        }
        let declared = self.batch.schema_ref().fields().iter().zip(self.nullable.iter());
        // Not every file version has null structs.
        let takes_null: Vec<bool> = declared
            .map(|(field, &stored)| {
                stored && field.is_nullable() && !matches!(field.data_type(), DataType::Struct(_))
            })
            .collect();
        let most_copies = if takes_null.contains(&false) { COPIES } else { PIECE_ROWS };
        let (start, mut rows, mut copies) = (self.at, Vec::new(), 0);
        while self.at < self.is_live.len() && rows.len() < PIECE_ROWS && copies < most_copies {
            let is_live = self.is_live.is_valid(self.at);
            self.row += u32::from(is_live);
            copies = if is_live { 0 } else { copies + 1 };
            rows.push(self.row.saturating_sub(1));
            self.at += 1;
        }
        let (len, copied) = (rows.len(), UInt32Array::from(rows));
        let nulled =
            UInt32Array::new(copied.values().clone(), Some(self.is_live.slice(start, len)));
        let columns = self.batch.columns().iter().zip(takes_null).map(|(column, takes_null)| {
            arrow_select::take::take(column, if takes_null { &nulled } else { &copied }, None)
        });
        let columns = columns.collect::<Result<_, _>>();
        Some(
            columns
                .and_then(|all| batch_of(self.batch.schema_ref(), all, len))
                .map_err(Error::too_large),
        )
    }
}
