//! Cuts a scan's rows into pieces of work. Reads nothing but, at the start, deletion vectors.

use std::ops::Range;
use std::sync::Arc;

use pennon_expr::Verdict;
use tokio::sync::OnceCell;

use super::filter::Verdicts;
use super::worker::Worker;
use crate::index::SCATTERED_ROWS;
use crate::tasks::workers;
use crate::{Dataset, Result};

/// The most rows in a batch, unless the caller sets that, and in most parts.
pub(super) const PART_ROWS: u64 = 1 << 16;
/// The decoded bytes that a part aims not to exceed. In an object store each part takes a request
/// for each column, so there this is the only bound if the width of a row is known.
const PART_BYTES: u64 = 16 << 20;
/// Parts start at multiples of this where they can, so that no chunk is decoded for two of them.
pub(super) const ALIGNED_ROWS: u64 = 4096;
/// Less work than this is not worth a task.
const PIECE_BYTES: u64 = 1 << 20;
/// Setting up a read of one column costs about as much as decoding this many bytes.
const COLUMN_BYTES: u64 = 8 << 10;

/// Physical rows of one fragment, which are read together.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) fragment: usize,
    pub(super) rows: Range<u64>,
    /// All that the scan covers of the fragment.
    pub(super) extent: Range<u64>,
    /// Shared by a fragment's parts. The first that needs it works it out.
    pub(super) verdicts: Arc<OnceCell<Verdicts>>,
}

/// The physical rows of the fragment at `index` that go with `rows`, which count the table's live
/// rows and reach into it. Neighbouring ranges leave no gap.
pub(super) async fn extent(
    dataset: &Dataset,
    index: usize,
    rows: &Range<u64>,
) -> Result<Range<u64>> {
    let (first, next) = (dataset.0.starts[index], dataset.0.starts[index + 1]);
    let physical = |position: u64| async move {
        if position <= first {
            return Ok(0);
        } else if position >= next {
            return Ok(dataset.manifest().fragments()[index].physical_rows().into());
        }
        let (live, deletions) = (position - first, dataset.deletions(index).await?);
        Result::<u64>::Ok(deletions.map_or(live, |deletions| deletions.nth_live(live)))
    };
    Ok(physical(rows.start).await?..physical(rows.end).await?)
}

pub(super) struct Cursor {
    /// What is left of the current fragment.
    current: Option<Part>,
    /// The last fragment, and the physical row at which the scan ends in it.
    last: (usize, u64),
    batch_size: Option<u64>,
    /// A share of the scan that gives all workers as many parts, and at least two.
    fair_rows: u64,
    /// Starts small if the scan may end at any match, and doubles with each part.
    ramp_rows: u64,
}

impl Cursor {
    /// A cursor over `rows`, which count the table's live rows.
    pub(super) async fn new(
        worker: &Worker,
        rows: Range<u64>,
        batch_size: Option<usize>,
    ) -> Result<Self> {
        let (dataset, all, threads) =
            (&worker.dataset, rows.end - rows.start, workers().max(1) as u64);
        let mut cursor = Self {
            current: None,
            last: (0, 0),
            batch_size: batch_size.map(|rows| rows as u64),
            fair_rows: all.div_ceil(all.div_ceil(PART_ROWS * threads).max(2) * threads),
            ramp_rows: if worker.may_end_early() { ALIGNED_ROWS } else { u64::MAX },
        };
        if rows.is_empty() {
            return Ok(cursor);
        }
        let (first, last) = (dataset.fragment_at(rows.start), dataset.fragment_at(rows.end - 1));
        cursor.last = (last, extent(dataset, last, &rows).await?.end);
        cursor.enter(worker, first, extent(dataset, first, &rows).await?.start);
        Ok(cursor)
    }

    fn enter(&mut self, worker: &Worker, fragment: usize, start: u64) {
        self.current = (fragment <= self.last.0).then(|| {
            let all = worker.dataset.manifest().fragments()[fragment].physical_rows().into();
            let end = if fragment == self.last.0 { self.last.1 } else { all };
            Part { fragment, rows: start..end, extent: start..end, verdicts: Arc::default() }
        });
    }

    /// The parts that one task should read next. Empty at the end.
    pub(super) fn next_piece(&mut self, worker: &Worker) -> Vec<Part> {
        let (mut piece, mut bytes) = (Vec::new(), 0u64);
        while bytes < PIECE_BYTES
            && let Some((part, row_bytes)) = self.next_part(worker)
        {
            let setup = COLUMN_BYTES * (worker.projection.columns.len() as u64 + 1);
            let Range { start, end } = part.rows;
            let picked = worker.picked(part.fragment);
            let picked = picked.map(|rows| rows.range_cardinality(start as u32..end as u32));
            let rows = picked.map_or(u64::MAX, |rows| rows * SCATTERED_ROWS).min(end - start);
            let decoded = row_bytes.saturating_mul(rows);
            bytes = bytes.saturating_add(decoded).saturating_add(setup);
            piece.push(part);
            // A piece's parts are read in turn, which would add up a remote store's latencies.
            if !worker.is_local() {
                break;
            }
        }
        piece
    }

    fn next_part(&mut self, worker: &Worker) -> Option<(Part, u64)> {
        loop {
            let current = self.current.as_mut()?;
            if let Some(verdicts) = current.verdicts.get() {
                let here = verdicts.partition_point(|(run, _)| run.end <= current.rows.start);
                if let Some((run, Verdict::NoRow)) = verdicts.get(here) {
                    current.rows.start = run.end;
                }
            }
            if let Some(picked) = worker.picked(current.fragment) {
                let next = picked.range(current.rows.start as u32..).next();
                current.rows.start = next.map_or(current.rows.end, u64::from);
            }
            if !current.rows.is_empty() {
                break;
            }
            let next = current.fragment + 1;
            self.enter(worker, next, 0);
        }
        let current = self.current.as_mut()?;
        let row_bytes = worker.row_bytes(current.fragment);
        let mut most = (PART_BYTES / row_bytes).min(self.ramp_rows).max(1);
        if worker.is_local() {
            let worthwhile = self.fair_rows.max(PIECE_BYTES / row_bytes);
            most = most.min(worthwhile.next_multiple_of(ALIGNED_ROWS)).min(PART_ROWS);
        } else if worker.row_bytes_are_a_guess() {
            most = most.min(PART_ROWS);
        }
        self.ramp_rows = self.ramp_rows.saturating_mul(2);

        let start = current.rows.start;
        let mut end = match self.batch_size {
            Some(size) => start.saturating_add((most / size).max(1) * size),
            None if current.rows.end - start <= most => current.rows.end,
            None => {
                let step = ALIGNED_ROWS.min(1 << most.ilog2());
                (start + most) / step * step
            }
        };
        // Where indexes leave few rows, a part reaches as far as the same work takes it.
        if let Some(picked) = worker.picked(current.fragment) {
            let mut rows = picked.range(start as u32..);
            end = rows.nth((most / SCATTERED_ROWS) as usize).map_or(u64::MAX, u64::from).max(end);
        }
        current.rows.start = end.min(current.rows.end);
        Some((Part { rows: start..current.rows.start, ..current.clone() }, row_bytes))
    }
}
