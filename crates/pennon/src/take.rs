//! Reads rows by position, address or id.
//!
//! Addresses and ids become positions first. Those are sorted once, and each row is read once. A
//! small take runs on the calling thread. A large local one is cut into units that workers share.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use futures::future::{BoxFuture, try_join, try_join_all};
use pennon_io::IoCounters;

use crate::read::{OpenFragment, Projection, Rows, Wanted, batch_of, concat};
use crate::scan::{Costs, ScanStep};
use crate::tasks::{fan_out, workers};
use crate::{Dataset, Error, Expression, Result};

/// Waking another thread takes about as long as reading a few dozen chunks. A take is shared out
/// once it costs as much as this many, or has this many bytes (`query_*` in `benches/compare`).
const SHARED_CHUNKS: u64 = 256;
const SHARED_BYTES: u64 = 1 << 20;
/// About what a chunk decodes to, and how many more of its values cost as much as reading it.
const CHUNK_BYTES: u64 = 8 << 10;
const VALUES_PER_READ: u64 = 32;
/// Parts of this size are worth a batch each, where the caller takes several.
const BATCH_BYTES: u64 = 256 << 10;

/// Reads given rows when awaited, as one batch. Made by [`Dataset::take`],
/// [`Dataset::take_by_id`] and [`Dataset::take_by_address`].
#[derive(Clone, Debug)]
#[must_use = "nothing is read until this is awaited"]
pub struct Take {
    dataset: Dataset,
    /// The table's rows among which the positions count.
    scope: Range<u64>,
    rows: Vec<u64>,
    by: By,
    skip_missing: bool,
    wanted: Wanted,
    costs: Option<Arc<Costs>>,
}

/// What the numbers given to a take are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum By {
    Position,
    Address,
    /// Stable row ids.
    Id,
}

impl Take {
    pub(crate) fn new(dataset: Dataset, scope: Range<u64>, rows: Vec<u64>) -> Self {
        Self {
            dataset,
            scope,
            rows,
            by: By::Position,
            skip_missing: false,
            wanted: Wanted::default(),
            costs: None,
        }
    }

    pub(crate) fn by(self, by: By) -> Self {
        Self { by, ..self }
    }

    pub(crate) fn wanted(self, wanted: Wanted) -> Self {
        Self { wanted, ..self }
    }

    /// Counts its reads as those of a scan.
    pub(crate) fn counted(self, costs: &Arc<Costs>) -> Self {
        Self { costs: Some(costs.clone()), ..self }
    }

    /// In a take by id or by address, leaves out rows that are deleted or never existed. By
    /// default they are [`Error::NotFound`].
    pub fn skip_missing(self, skip_missing: bool) -> Self {
        Self { skip_missing, ..self }
    }

    /// Reads only these columns, as [`Scan::columns`](crate::Scan::columns) does.
    pub fn columns(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.wanted.paths(paths, true);
        self
    }

    /// Reads only these columns, as [`Scan::nested_columns`](crate::Scan::nested_columns) does.
    pub fn nested_columns(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.wanted.paths(paths, false);
        self
    }

    /// Computes the columns, as [`Scan::select`](crate::Scan::select) does.
    pub fn select(
        mut self,
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Expression>)>,
    ) -> Self {
        self.wanted.computed(columns);
        self
    }

    /// Gives the rows in order as one or more batches. Unlike awaiting the take itself, this
    /// works when they do not fit one batch, and it saves a copy of large results.
    pub async fn batches(mut self) -> Result<Vec<RecordBatch>> {
        if self.by != By::Position {
            Box::pin(self.find_positions()).await?;
        }
        let (job, rows) = self.prepare()?;
        job.batches(&rows).await
    }

    /// Makes this a take of positions among the physical rows.
    async fn find_positions(&mut self) -> Result<()> {
        let (dataset, physical) = (&self.dataset, self.dataset.with_deleted_rows());
        let (places, what) = match self.by {
            By::Id => {
                let all = (0..dataset.manifest().fragments().len()).collect::<Vec<_>>();
                (dataset.find_ids(&all, &self.rows).await?, "id")
            }
            _ => (dataset.find_addresses(&self.rows).await?, "address"),
        };
        if let Some(at) = places.iter().position(Option::is_none).filter(|_| !self.skip_missing) {
            let (store, version, row) = (dataset.store(), dataset.version(), self.rows[at]);
            let message = format!("{store}: version {version} has no row with {what} {row}");
            return Err(Error::NotFound { message });
        }
        self.rows = places.into_iter().flatten().map(|place| place.among(&physical)).collect();
        (self.scope, self.dataset) = (0..physical.count_rows(), physical);
        Ok(())
    }

    fn prepare(self) -> Result<(Job, Vec<u64>)> {
        let Self { dataset, scope, mut rows, wanted, costs, .. } = self;
        let projection = Projection::of(&dataset, &wanted)?;
        for row in &mut rows {
            if *row >= scope.end - scope.start {
                return Err(Error::OutOfRange { row: *row, rows: scope.end - scope.start });
            }
            *row += scope.start;
        }
        Ok((Job { dataset, projection, costs }, rows))
    }
}

impl IntoFuture for Take {
    type Output = Result<RecordBatch>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            if self.by != By::Position {
                Box::pin(self.find_positions()).await?;
            }
            let (job, rows) = self.prepare()?;
            match job.read(&rows, false).await {
                Ok(mut batches) => Ok(batches.swap_remove(0)),
                // The dictionaries of several pages may overflow where the values taken do not.
                Err(Error::Overflow { .. }) if rows.len() > 1 => {
                    let batches = Box::pin(job.batches(&rows)).await?;
                    let parts: Vec<_> = batches.iter().map(|b| b.columns().to_vec()).collect();
                    let schema = &job.projection.schema;
                    let columns = (0..schema.fields().len()).map(|at| join(&parts, at, None));
                    batch_of(schema, columns.collect::<Result<_>>()?, rows.len())
                        .map_err(Error::too_large)
                }
                Err(error) => Err(error),
            }
        })
    }
}

#[derive(Clone)]
struct Job {
    dataset: Dataset,
    projection: Arc<Projection>,
    costs: Option<Arc<Costs>>,
}

/// Rows that are read together from one fragment.
struct Part {
    fragment: OpenFragment,
    rows: Rows,
}

impl Job {
    async fn batches(&self, rows: &[u64]) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut done, mut step) = (Vec::new(), 0, rows.len());
        loop {
            let next = &rows[done..rows.len().min(done + step)];
            match self.read(next, true).await {
                Err(Error::Overflow { .. }) if next.len() > 1 => step = next.len() / 2,
                read => {
                    batches.extend(read?);
                    done += next.len();
                    if done == rows.len() {
                        return Ok(batches);
                    }
                }
            }
        }
    }

    /// The rows at these positions in the table: as one batch, unless `several` are welcome.
    async fn read(&self, rows: &[u64], several: bool) -> Result<Vec<RecordBatch>> {
        let Self { dataset, projection, .. } = self;
        let (columns, count) = (&projection.columns, rows.len());
        let Some(&first) = rows.first() else {
            return Ok(vec![RecordBatch::new_empty(projection.schema.clone())]);
        };
        if count == 1 {
            let part = self.open(dataset.fragment_at(first), rows).await?;
            return Ok(vec![projection.apply(dataset, self.read_part(&part).await?, 1)?]);
        }
        let sorted = (!rows.is_sorted_by(|a, b| a < b)).then(|| sort(rows));
        let (rows, order) = match &sorted {
            Some((rows, order)) => (&rows[..], Some(order)),
            None => (rows, None),
        };

        let row_bytes =
            columns.row_bytes(&dataset.manifest().fragments()[dataset.fragment_at(first)]);
        let bytes = row_bytes.saturating_mul(rows.len() as u64);
        let (lowest, highest) = (rows[0], rows[rows.len() - 1]);
        let fragments = dataset.fragment_at(highest) - dataset.fragment_at(lowest) + 1;
        let spanned = row_bytes.saturating_mul(highest - lowest);
        let chunks = cost_in_chunks(rows.len(), columns.len(), fragments, spanned);
        let is_large = chunks >= SHARED_CHUNKS || bytes >= SHARED_BYTES;
        let threads = if is_large && dataset.store().is_local() { workers() } else { 1 };
        // With few columns there would be too few units, so the rows are cut as well.
        let cuts = if threads > 1 { (2 * threads).div_ceil(columns.len().max(1)) } else { 1 };
        let parts = self.cut(rows, rows.len().div_ceil(cuts));
        let parts = try_join_all(parts.into_iter().map(|(at, rows)| self.open(at, rows))).await?;
        let lengths: Vec<_> = parts.iter().map(|part| part.rows.count()).collect();
        let arrays = match threads {
            0 | 1 => try_join_all(parts.iter().map(|part| self.read_part(part))).await?,
            _ => Box::pin(self.read_shared(parts, threads)).await?,
        };

        let apart = arrays.len() == 1 || several && bytes / arrays.len() as u64 >= BATCH_BYTES;
        if apart && order.is_none() {
            let batch = |(arrays, rows)| projection.apply(dataset, arrays, rows);
            return arrays.into_iter().zip(lengths).map(batch).collect();
        }
        let joined = if threads > 1 && bytes >= SHARED_BYTES {
            let order = order.cloned();
            let column = move |at| std::future::ready(join(&arrays, at, order.as_ref()));
            Box::pin(fan_out(columns.len(), column)).await?
        } else {
            (0..columns.len()).map(|at| join(&arrays, at, order)).collect::<Result<_>>()?
        };
        Ok(vec![projection.apply(dataset, joined, count)?])
    }

    /// Cuts ascending positions into runs of at most `longest` that each lie in one fragment.
    fn cut<'a>(&self, mut rows: &'a [u64], longest: usize) -> Vec<(usize, &'a [u64])> {
        let mut parts = Vec::new();
        while let Some(&first) = rows.first() {
            let fragment = self.dataset.fragment_at(first);
            let end = self.dataset.0.starts[fragment + 1];
            let (inside, rest) = rows.split_at(rows.partition_point(|&row| row < end));
            let even = inside.len().div_ceil(inside.len().div_ceil(longest));
            parts.extend(inside.chunks(even).map(|rows| (fragment, rows)));
            rows = rest;
        }
        parts
    }

    async fn open(&self, index: usize, positions: &[u64]) -> Result<Part> {
        let start = self.dataset.0.starts[index];
        let offsets = positions.iter().map(|position| position - start);
        let (columns, io) = (&self.projection.columns, self.counters());
        let open = OpenFragment::open(&self.dataset, index, columns, io);
        let (deletions, mut fragment) = try_join(self.dataset.deletions(index), open).await?;
        let rows = match deletions {
            None => offsets.map(|row| row..row + 1).collect(),
            Some(deletions) => {
                let mut offsets: Vec<_> = offsets.collect();
                deletions.to_physical(&mut offsets);
                offsets.into_iter().map(|row| row..row + 1).collect()
            }
        };
        if let Some(costs) = &self.costs {
            fragment.meters = costs.meters(ScanStep::Output, columns);
        }
        Ok(Part { fragment, rows })
    }

    fn counters(&self) -> Option<&IoCounters> {
        self.costs.as_ref().map(|costs| costs.io_of(ScanStep::Output))
    }

    async fn read_part(&self, part: &Part) -> Result<Vec<ArrayRef>> {
        self.read_columns(part, 0..self.projection.columns.len()).await
    }

    async fn read_columns(&self, part: &Part, which: Range<usize>) -> Result<Vec<ArrayRef>> {
        let io = self.counters();
        part.fragment.read(&self.dataset, &self.projection.columns, which, &part.rows, io).await
    }

    /// The arrays of each part. A unit is a whole part if there are many, and else one column of one.
    async fn read_shared(&self, parts: Vec<Part>, threads: usize) -> Result<Vec<Vec<ArrayRef>>> {
        let (widths, count) = (&self.projection.columns.widths, parts.len());
        let mut units: Vec<(usize, Range<usize>)> = if count >= 8 * threads {
            (0..count).map(|part| (part, 0..widths.len())).collect()
        } else {
            (0..widths.len())
                .flat_map(|at| (0..count).map(move |part| (part, at..at + 1)))
                .collect()
        };
        units.sort_by_key(|(_, which)| Reverse(widths.get(which.start)));

        let (count_of_units, shared) = (units.len(), Arc::new((self.clone(), parts, units)));
        let mut read = fan_out(count_of_units, move |unit| {
            let shared = shared.clone();
            async move {
                let (job, parts, units) = &*shared;
                let (part, which) = units[unit].clone();
                Ok((part, which.start, job.read_columns(&parts[part], which).await?))
            }
        })
        .await?;
        read.sort_unstable_by_key(|(_, column, _)| *column);
        let mut arrays = vec![Vec::new(); count];
        read.into_iter().for_each(|(part, _, columns)| arrays[part].extend(columns));
        Ok(arrays)
    }
}

/// A guess at the cost of rows that lie in a stretch of so many fragments and decoded bytes.
fn cost_in_chunks(rows: usize, columns: usize, fragments: usize, bytes: u64) -> u64 {
    let times = |count: usize| (count as u64).saturating_mul(columns as u64);
    times(rows).min(times(fragments).max(bytes / CHUNK_BYTES)) + times(rows) / VALUES_PER_READ
}

/// The distinct positions in ascending order, and where each of `rows` is among them.
fn sort(rows: &[u64]) -> (Vec<u64>, UInt64Array) {
    let mut pairs: Vec<(u64, usize)> = rows.iter().copied().zip(0..).collect();
    pairs.sort_unstable_by_key(|(row, _)| *row);
    let (mut sorted, mut order) = (Vec::with_capacity(rows.len()), vec![0; rows.len()]);
    for (row, place) in pairs {
        if sorted.last() != Some(&row) {
            sorted.push(row);
        }
        order[place] = sorted.len() as u64 - 1;
    }
    (sorted, order.into())
}

/// One column of all parts, in the caller's order.
fn join(parts: &[Vec<ArrayRef>], column: usize, order: Option<&UInt64Array>) -> Result<ArrayRef> {
    let joined = concat(&parts.iter().map(|part| part[column].clone()).collect::<Vec<_>>())?;
    match order {
        Some(order) => arrow_select::take::take(&joined, order, None).map_err(Error::too_large),
        None => Ok(joined),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::close_together(800, 1, 1, 1_600_000, false)]
    #[case::far_apart(800, 1, 3, 24_000_000, true)]
    #[case::in_many_fragments(800, 1, 800, 64_000, true)]
    #[case::few(10, 17, 3, 500_000_000, false)]
    #[case::few_and_wide(2, 1000, 1, 16_000, true)]
    #[case::dense(10_000, 1, 1, 80_000, true)]
    fn a_take_is_shared_if_it_reads_many_chunks(
        #[case] rows: usize,
        #[case] columns: usize,
        #[case] fragments: usize,
        #[case] bytes: u64,
        #[case] is_shared: bool,
    ) {
        assert_eq!(cost_in_chunks(rows, columns, fragments, bytes) >= SHARED_CHUNKS, is_shared);
    }
}
