//! Reads one piece of a scan: statistics first, then the filter's columns, and the other columns
//! only for the rows that match.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::FilterBuilder;
use futures::future::try_join;
use pennon_expr::Verdict;
use roaring::RoaringBitmap;

use super::ScanStep;
use super::costs::Costs;
use super::cursor::Part;
use super::filter::Filter;
use crate::index::Selection;
use crate::read::{Columns, OpenFragment, Projection, Rows, batch_of};
use crate::{Dataset, Error, Result};

/// Statistics could spare little of this many rows that indexes have picked in a fragment.
const FEW_ROWS: u64 = 1024;

/// What all tasks of a scan share.
pub(super) struct Worker {
    pub(super) dataset: Dataset,
    pub(super) projection: Arc<Projection>,
    pub(super) filter: Option<Filter>,
    pub(super) selection: Option<Arc<Selection>>,
    /// The part of the filter that the selection leaves open even where it is exact.
    pub(super) residual: Option<Filter>,
    /// The scan ends once this many rows have matched.
    pub(super) enough: u64,
    pub(super) costs: Arc<Costs>,
}

/// What came of a piece.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) batches: Vec<RecordBatch>,
    /// Pieces that follow the batches and are still to be read, since a part was too large.
    pub(super) rest: Vec<Vec<Part>>,
}

impl Worker {
    pub(super) fn is_local(&self) -> bool {
        self.dataset.store().is_local()
    }

    /// The rows of a fragment that indexes leave, if they rule out any.
    pub(super) fn picked(&self, fragment: usize) -> Option<&RoaringBitmap> {
        self.selection.as_ref()?.of(fragment).rows()
    }

    /// What those rows must still pass.
    fn filter_in(&self, fragment: usize) -> Option<&Filter> {
        match self.selection.as_ref().is_some_and(|selection| selection.of(fragment).is_exact()) {
            true => self.residual.as_ref(),
            false => self.filter.as_ref(),
        }
    }

    /// Whether it is unknown how many rows have to be read.
    pub(super) fn may_end_early(&self) -> bool {
        self.filter.is_some() && self.enough < self.dataset.count_rows()
    }

    /// Stored sizes say little of a dictionary's values, which may take far more once decoded.
    pub(super) fn row_bytes_are_a_guess(&self) -> bool {
        self.projection.columns.vary() || self.filter.iter().any(|filter| filter.early.vary())
    }

    pub(super) fn row_bytes(&self, fragment: usize) -> u64 {
        let (filter, fragment) =
            (self.filter_in(fragment), &self.dataset.manifest().fragments()[fragment]);
        let early = filter.map_or(0, |filter| filter.early.row_bytes(fragment));
        self.projection.columns.row_bytes(fragment).max(early)
    }

    pub(super) async fn read_piece(self: Arc<Self>, piece: Vec<Part>) -> Result<Outcome> {
        let (mut outcome, mut parts, mut matched) = (Outcome::default(), piece.into_iter(), 0);
        while matched < self.enough
            && let Some(part) = parts.next()
        {
            let Range { start, end } = part.rows;
            match self.read_part(&part).await {
                Err(Error::Overflow { .. }) if end - start > 1 => {
                    let halves = [start..start.midpoint(end), start.midpoint(end)..end];
                    outcome.rest = halves.map(|rows| vec![Part { rows, ..part.clone() }]).into();
                    outcome.rest[1].extend(parts);
                    break;
                }
                batch => {
                    let batch = batch?;
                    matched += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
                    outcome.batches.extend(batch);
                }
            }
        }
        Ok(outcome)
    }

    /// Gets a fragment's deletions and its first files into the cache in one round trip.
    async fn open_together(&self, index: usize) -> Result<()> {
        let columns: &Columns = match self.filter_in(index) {
            Some(filter) => &filter.early,
            None => &self.projection.columns,
        };
        let open = OpenFragment::open(&self.dataset, index, columns, Some(&self.costs.io));
        try_join(self.dataset.deletions(index), open).await.map(drop)
    }

    async fn read_part(&self, part: &Part) -> Result<Option<RecordBatch>> {
        let fragment = &self.dataset.manifest().fragments()[part.fragment];
        if fragment.deletion_file().is_some() && !self.is_local() {
            Box::pin(self.open_together(part.fragment)).await?;
        }
        let Some(filter) = self.filter_in(part.fragment) else {
            return self.read_all(part, self.live(part, vec![part.rows.clone()]).await?).await;
        };
        if self.picked(part.fragment).is_some_and(|rows| rows.len() <= FEW_ROWS) {
            let rows = self.live(part, vec![part.rows.clone()]).await?;
            return self.read_matches(filter, part, &rows).await;
        }
        let verdicts = part.verdicts.get_or_try_init(|| async {
            let (step, costs) = (ScanStep::Statistics, &self.costs);
            let _timer = costs.time(step);
            let verdicts = filter.verdicts(&self.dataset, part.fragment, costs.io_of(step)).await?;
            let skipped = verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::NoRow);
            costs.rows(step, || {
                let left = |(run, _): &(Range<u64>, _)| match self.picked(part.fragment) {
                    Some(rows) => rows.range_cardinality(run.start as u32..run.end as u32),
                    None => run.end - run.start,
                };
                let all = verdicts.iter().map(left).sum::<u64>();
                (all, all - skipped.clone().map(left).sum::<u64>())
            });
            let Range { start, end } = part.extent;
            let skipped =
                skipped.map(|(run, _)| run.end.min(end).saturating_sub(run.start.max(start)));
            costs.rows_skipped.fetch_add(skipped.sum(), Relaxed);
            Result::<_>::Ok(verdicts)
        });
        let verdicts = verdicts.await?;
        let first = verdicts.partition_point(|(run, _)| run.end <= part.rows.start);
        let verdicts =
            &verdicts[first..verdicts.partition_point(|(run, _)| run.start < part.rows.end)];
        let runs = |wanted: &[Verdict]| -> Vec<_> {
            let runs = verdicts.iter().filter(|(_, verdict)| wanted.contains(verdict));
            runs.map(|(run, _)| run.start.max(part.rows.start)..run.end.min(part.rows.end))
                .collect()
        };

        let unknown = runs(&[Verdict::Unknown]);
        if unknown.is_empty() {
            return self.read_all(part, self.live(part, runs(&[Verdict::AllRows])).await?).await;
        }
        if self.projection.columns.len() == 0 {
            let certain = self.live(part, runs(&[Verdict::AllRows])).await?.count();
            let (_, matches) =
                self.evaluate(filter, part, &self.live(part, unknown).await?).await?;
            return self.finish(Vec::new(), certain + matches.count_set_bits());
        }
        let rows = self.live(part, runs(&[Verdict::Unknown, Verdict::AllRows])).await?;
        self.read_matches(filter, part, &rows).await
    }

    /// The rows in `runs` that indexes leave and that are not deleted.
    async fn live(&self, part: &Part, mut runs: Vec<Range<u64>>) -> Result<Rows> {
        if let Some(picked) = self.picked(part.fragment) {
            let within = |run: Range<u64>| {
                let mut rows = picked.range(run.start as u32..run.end as u32);
                std::iter::from_fn(move || rows.next_range())
                    .map(|rows| u64::from(*rows.start())..u64::from(*rows.end()) + 1)
            };
            runs = runs.into_iter().flat_map(within).collect();
        }
        if runs.is_empty() {
            return Ok(Rows::default());
        }
        Ok(match self.dataset.deletions(part.fragment).await? {
            Some(deleted) => runs.into_iter().fold(Rows::default(), |mut rows, run| {
                match deleted.live_count(run.clone()) {
                    0 => {}
                    live if live == run.end - run.start => rows.push(run),
                    _ => deleted.live_ranges(run).into_iter().for_each(|run| rows.push(run)),
                }
                rows
            }),
            None => runs.into_iter().collect(),
        })
    }

    async fn read_all(&self, part: &Part, mut rows: Rows) -> Result<Option<RecordBatch>> {
        rows.truncate(self.enough);
        let _timer = self.costs.time(ScanStep::Output);
        let arrays = self.read(ScanStep::Output, &self.projection.columns, part, &rows).await?;
        self.finish(arrays, rows.count())
    }

    /// The filter's columns, and which rows match. Deleted rows never get here, since a value that
    /// nobody can see must not make the filter fail.
    async fn evaluate(
        &self,
        filter: &Filter,
        part: &Part,
        rows: &Rows,
    ) -> Result<(Vec<ArrayRef>, BooleanBuffer)> {
        if rows.is_empty() {
            return Ok((Vec::new(), BooleanBuffer::new_unset(0)));
        }
        let timer = self.costs.time(ScanStep::Filter);
        let arrays = self.read(ScanStep::Filter, &filter.early, part, rows).await?;
        let batch = batch_of(&filter.early.schema, arrays, rows.count())
            .map_err(|error| Error::corrupt(self.dataset.store(), error))?;
        let matches = filter.predicate.evaluate(&batch)?;
        drop(timer);
        self.costs.filtered(&filter.predicate, &batch, &matches);
        Ok((batch.into_parts().1, matches))
    }

    async fn read_matches(
        &self,
        filter: &Filter,
        part: &Part,
        rows: &Rows,
    ) -> Result<Option<RecordBatch>> {
        let (early, mut matches) = self.evaluate(filter, part, rows).await?;
        if self.enough < matches.len() as u64
            && let Some(surplus) = matches.set_indices().nth(self.enough as usize)
        {
            matches = matches.slice(0, surplus);
        }
        let count = matches.count_set_bits();
        if count == 0 {
            return Ok(None);
        }
        let _timer = self.costs.time(ScanStep::Output);
        let mut late = match filter.late.len() {
            0 => Vec::new().into_iter(),
            _ => self
                .read(ScanStep::Output, &filter.late, part, &rows.select(&matches))
                .await?
                .into_iter(),
        };
        let (len, mut keep) =
            (matches.len(), FilterBuilder::new(&BooleanArray::new(matches, None)));
        if filter.reused.iter().flatten().count() > 1 {
            keep = keep.optimize();
        }
        let keep = keep.build();
        let column = |reused: &Option<usize>| match reused {
            Some(at) => Some(keep.filter(&early[*at].slice(0, len)).map_err(Error::too_large)),
            None => late.next().map(Ok),
        };
        self.finish(filter.reused.iter().filter_map(column).collect::<Result<_>>()?, count)
    }

    async fn read(
        &self,
        step: ScanStep,
        columns: &Columns,
        part: &Part,
        rows: &Rows,
    ) -> Result<Vec<ArrayRef>> {
        if rows.is_empty() || columns.len() == 0 {
            return Ok(Vec::new());
        }
        let io = Some(self.costs.io_of(step));
        let mut fragment = OpenFragment::open(&self.dataset, part.fragment, columns, io).await?;
        fragment.meters = self.costs.meters(step, columns);
        fragment.read_dense(&self.dataset, columns, rows, io).await
    }

    fn finish(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<Option<RecordBatch>> {
        self.costs.rows(ScanStep::Output, || (rows as u64, 0));
        (rows > 0).then(|| self.projection.apply(&self.dataset, arrays, rows)).transpose()
    }
}
