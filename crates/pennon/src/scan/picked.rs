//! Reads or counts the rows that indexes have picked, where no filter is left to evaluate.

use std::sync::Arc;

use futures::future::try_join_all;
use roaring::RoaringBitmap;

use super::cursor::extent;
use super::{Costs, Scan, ScanStep, ScanStream};
use crate::Result;
use crate::index::Selection;
use crate::read::Projection;

/// Up to this many rows and bytes are read as one take, which shares its columns among threads and
/// gives few batches.
const TAKEN_ROWS: u64 = 1 << 14;
const TAKEN_BYTES: u64 = 16 << 20;

impl Scan {
    /// The fragments that have matches, with those, if all are known without reading a column.
    fn settled<'a>(&self, selection: &'a Selection) -> Option<Vec<(usize, &'a RoaringBitmap)>> {
        let (mut settled, own) = (Vec::new(), self.fragments_of(&self.scope));
        for (index, outcome) in selection.outcomes().filter(|(index, _)| own.contains(index)) {
            let rows = outcome.rows().filter(|_| outcome.is_exact())?;
            settled.extend((!rows.is_empty()).then_some((index, rows)));
        }
        (selection.residual.is_none() || settled.is_empty()).then_some(settled)
    }

    pub(super) async fn count_picked(&self, selection: &Selection) -> Result<Option<u64>> {
        let Some(settled) = self.settled(selection) else { return Ok(None) };
        let deletions = try_join_all(settled.iter().map(|(at, _)| self.dataset.deletions(*at)));
        let count =
            settled.iter().zip(deletions.await?).map(|((_, rows), deleted)| match deleted {
                None => rows.len(),
                Some(deleted) if rows.len() > deleted.deleted_rows() => {
                    rows.difference_len(&deleted.to_bitmap())
                }
                Some(deleted) => {
                    rows.iter().filter(|&row| !deleted.contains(row.into())).count() as u64
                }
            });
        Ok(Some(count.sum::<u64>().saturating_sub(self.offset).min(self.limit)))
    }

    /// The scan as a take, if its rows are known and few.
    pub(super) async fn take_picked(
        &self,
        selection: &Selection,
        projection: &Projection,
        costs: &Arc<Costs>,
    ) -> Result<Option<ScanStream>> {
        let Some(settled) = self.settled(selection) else { return Ok(None) };
        let fragments = self.dataset.manifest().fragments();
        let count: u64 = settled.iter().map(|(_, rows)| rows.len()).sum();
        let widths = settled.iter().map(|(at, _)| projection.columns.row_bytes(&fragments[*at]));
        let bytes = widths.max().unwrap_or(0).saturating_mul(count.min(self.limit));
        if count > TAKEN_ROWS || bytes > TAKEN_BYTES {
            return Ok(None);
        }

        let deletions = try_join_all(settled.iter().map(|(at, _)| self.dataset.deletions(*at)));
        let physical = self.dataset.with_deleted_rows();
        let mut positions = Vec::with_capacity(count as usize);
        for ((at, rows), deleted) in settled.iter().zip(deletions.await?) {
            let is_live = |row: &u64| deleted.as_ref().is_none_or(|gone| !gone.contains(*row));
            let own = extent(&self.dataset, *at, &self.scope).await?;
            let live = rows.range(own.start as u32..own.end as u32).map(u64::from).filter(is_live);
            positions.extend(live.map(|row| physical.0.starts[*at] + row));
        }
        positions.drain(..self.offset.min(positions.len() as u64) as usize);
        positions.truncate(self.limit.min(count) as usize);

        costs.rows(ScanStep::Output, || (positions.len() as u64, 0));
        let take = physical.take(positions).wanted(self.wanted.clone()).counted(costs);
        let timed = costs.clone();
        let take = async move {
            let _timer = timed.time(ScanStep::Output);
            take.batches().await
        };
        let (schema, reads) = (projection.schema.clone(), std::iter::once(take));
        Ok(Some(ScanStream::of_reads(schema, costs.clone(), reads, self.batch_size)))
    }
}
