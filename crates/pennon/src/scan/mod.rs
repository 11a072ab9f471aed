//! Reads a table's rows in order.
//!
//! Indexes are asked first. Where they name every match, few rows are [`picked`] up as a take.
//! Otherwise a [`cursor`] cuts the rows into pieces, a [`worker`] reads one piece from statistics to
//! batches, a bounded number of [`pieces`] are under way, and the [`stream`] hands out the batches.

mod advice;
mod analyze;
mod costs;
mod cursor;
mod explain;
mod filter;
mod offer;
mod order;
mod picked;
mod pieces;
mod profile;
mod runs;
mod split;
mod stream;
mod worker;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_schema::SchemaRef;
use futures::TryStreamExt;
use pennon_format::FragmentId;

pub use self::advice::Advice;
pub use self::analyze::{Analysis, ColumnCost, ScanStep, StepCost};
pub(crate) use self::costs::Costs;
pub use self::costs::ScanStats;
use self::cursor::Cursor;
pub use self::explain::Explanation;
use self::filter::Filter;
pub use self::order::SortKey;
use self::pieces::Pieces;
pub(crate) use self::profile::{ColumnMeter, Metered};
pub use self::split::ScanPartition;
pub use self::stream::ScanStream;
use self::worker::Worker;
use crate::commit::RowSet;
use crate::index::{Notes, Selection};
use crate::read::{CREATED_AT, Projection, ROW_ADDRESS, ROW_ID, UPDATED_AT, Wanted};
use crate::{Dataset, Error, Expression, Result, search};

/// Describes a read of rows in order. Made by [`Dataset::scan`].
#[derive(Clone, Debug)]
#[must_use = "nothing is read until the scan is streamed, collected or counted"]
pub struct Scan {
    pub(crate) dataset: Dataset,
    /// The table's rows that are scanned.
    pub(crate) scope: Range<u64>,
    /// If given, these stand in for `scope`.
    fragments: Option<Arc<[FragmentId]>>,
    /// It keeps only one in this many of the usual pieces under way.
    read_ahead_divisor: usize,
    order: Vec<SortKey>,
    pub(crate) wanted: Wanted,
    pub(crate) filter: Option<Expression>,
    pub(crate) offset: u64,
    pub(crate) limit: u64,
    pub(crate) batch_size: Option<usize>,
    pub(crate) use_stats: bool,
    pub(crate) use_indices: bool,
    pub(crate) search: search::Options,
}

impl Scan {
    pub(crate) fn new(dataset: Dataset, scope: Range<u64>) -> Self {
        Self {
            dataset,
            scope,
            fragments: None,
            read_ahead_divisor: 1,
            order: Vec::new(),
            wanted: Wanted::default(),
            filter: None,
            offset: 0,
            limit: u64::MAX,
            batch_size: None,
            use_stats: true,
            use_indices: true,
            search: search::Options::default(),
        }
    }

    /// Reads only these columns, in this order.
    ///
    /// A dotted path such as `address.city` gives that member as a column named by the path, and
    /// reads no other member. Backticks quote a part that has a dot in it. `_rowaddr` and `_rowid`
    /// may be named too, and with stable row ids `_row_created_at_version` and
    /// `_row_last_updated_at_version`.
    pub fn columns(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.wanted.paths(paths, true);
        self
    }

    /// Like [`columns`](Self::columns), but members stay inside their top-level column, which
    /// loses its other members. A path may lead through a list's item.
    pub fn nested_columns(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.wanted.paths(paths, false);
        self
    }

    /// Computes the columns: each is a name and an expression, such as `("km", "miles * 1.609")`.
    pub fn select(
        mut self,
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Expression>)>,
    ) -> Self {
        self.wanted.computed(columns);
        self
    }

    /// Adds the column `_rowid`: each row's stable id, or its address in a table without those.
    pub fn with_row_id(mut self, wanted: bool) -> Self {
        self.wanted.extra(ROW_ID, wanted);
        self
    }

    /// Adds the column `_rowaddr`: each row's [`RowAddress`](crate::RowAddress).
    pub fn with_row_address(mut self, wanted: bool) -> Self {
        self.wanted.extra(ROW_ADDRESS, wanted);
        self
    }

    /// Adds the columns `_row_created_at_version` and `_row_last_updated_at_version`, which need
    /// stable row ids.
    pub fn with_row_versions(mut self, wanted: bool) -> Self {
        self.wanted.extra(CREATED_AT, wanted);
        self.wanted.extra(UPDATED_AT, wanted);
        self
    }

    /// Keeps only the rows for which `filter` is true. It replaces any earlier filter.
    pub fn filter(mut self, filter: impl Into<Expression>) -> Self {
        self.filter = Some(filter.into());
        self
    }

    /// Leaves out this many matching rows at the start.
    pub fn offset(mut self, rows: u64) -> Self {
        self.offset = rows;
        self
    }

    /// Stops after this many rows.
    pub fn limit(mut self, rows: u64) -> Self {
        self.limit = rows;
        self
    }

    /// The most rows in a batch. Batches may be shorter at a fragment's end and where rows
    /// are filtered out or deleted. By default they have up to 65,536 rows and about 16 MiB.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.batch_size = Some(rows);
        self
    }

    /// Whether a filter may skip data by its statistics, as it does by default.
    pub fn use_stats(mut self, use_stats: bool) -> Self {
        self.use_stats = use_stats;
        self
    }

    /// Whether a filter may look rows up in indexes, as it does by default. The rows are the same.
    pub fn use_indices(mut self, use_indices: bool) -> Self {
        self.use_indices = use_indices;
        self
    }

    /// Says which indexes would serve which fragments, what would be skipped or scanned, and why.
    /// This consults indexes and statistics, and reads no column.
    pub async fn explain(&self) -> Result<Explanation> {
        if !self.order.is_empty() {
            let mut told = self.sorter()?.0.explain_runs().await?;
            let keys = self.describe_order();
            told.steps
                .push(format!("Sorts by {keys}, then takes the columns of the rows it gives."));
            return Ok(told);
        }
        if let Some(search) = self.runs()?[0].as_search()? {
            return Box::pin(search.explain()).await;
        }
        self.explain_runs().await
    }

    /// The schema of the batches. This checks the columns and the filter, and reads nothing.
    pub fn schema(&self) -> Result<SchemaRef> {
        if !self.order.is_empty() {
            self.sorter().map(drop)?;
        }
        if let Some(search) = self.as_search()? {
            return Ok(search.output.schema);
        }
        Ok(self.plan()?.0.schema.clone())
    }

    /// Starts the scan. Dropping the stream stops it.
    pub async fn stream(self) -> Result<ScanStream> {
        if !self.order.is_empty() {
            return Box::pin(self.stream_ordered(Arc::default())).await;
        }
        if self.search.is_set()
            && let Some(search) = self.runs()?[0].as_search()?
        {
            return Box::pin(search.stream()).await;
        }
        self.stream_runs(Arc::default()).await
    }

    /// The rows in scope that pass the filter and are not deleted, whatever the offset and limit.
    pub(crate) async fn matching_rows(&self, costs: &Arc<Costs>) -> Result<RowSet> {
        let (wanted, offset, limit, batch_size) = (Wanted::default(), 0, u64::MAX, None);
        let scan = Self { wanted, offset, limit, batch_size, ..self.clone() };
        let mut batches = scan.columns([ROW_ADDRESS]).stream_counted(costs.clone()).await?;
        let mut rows = RowSet::default();
        while let Some(batch) = batches.try_next().await? {
            rows.add(batch.column(0).as_primitive::<UInt64Type>().values());
        }
        Ok(rows)
    }

    /// Streams the rows in scope that pass the filter, and adds what that costs to `costs`.
    pub(crate) async fn stream_counted(self, costs: Arc<Costs>) -> Result<ScanStream> {
        let (projection, filter, selection) = self.prepare(&costs).await?;
        self.take_or_start(projection, filter, selection, costs).await
    }

    async fn take_or_start(
        self,
        projection: Arc<Projection>,
        filter: Option<Filter>,
        selection: Option<Arc<Selection>>,
        costs: Arc<Costs>,
    ) -> Result<ScanStream> {
        if let Some(selection) = &selection
            && let Some(stream) = self.take_picked(selection, &projection, &costs).await?
        {
            return Ok(stream);
        }
        self.start(projection, filter, selection, costs).await
    }

    async fn start(
        self,
        projection: Arc<Projection>,
        filter: Option<Filter>,
        selection: Option<Arc<Selection>>,
        costs: Arc<Costs>,
    ) -> Result<ScanStream> {
        // Without a filter, the rows to skip are never read.
        let (rows, skip) = match filter {
            Some(_) if self.limit > 0 => (self.scope.clone(), self.offset),
            _ => (self.window(), 0),
        };
        let enough = skip.saturating_add(self.limit);
        let rest = selection.as_ref().and_then(|selection| selection.residual.clone());
        let rest = rest.map(|rest| Filter::of(&self.dataset, rest, &projection, self.use_stats));
        let (dataset, residual) = (self.dataset, rest.transpose()?);
        let worker =
            Arc::new(Worker { dataset, projection, filter, selection, residual, enough, costs });
        let cursor = Cursor::new(&worker, rows, self.batch_size).await?;
        let Self { limit, batch_size, read_ahead_divisor, .. } = self;
        let pieces = Pieces::new(worker.clone(), cursor, read_ahead_divisor);
        Ok(ScanStream::new(&worker, pieces, skip, limit, batch_size))
    }

    /// Reads half as far ahead on a disk, for a consumer that is slower than the scan and needs the
    /// memory itself.
    pub(crate) fn unhurried(self) -> Self {
        Self { read_ahead_divisor: if self.dataset.store().is_local() { 2 } else { 1 }, ..self }
    }

    /// Runs the scan to its end, and gives all its batches.
    pub async fn batches(self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.try_collect().await
    }

    /// The number of rows that the scan would give. Only what the filter needs is read.
    pub async fn count(self) -> Result<u64> {
        if self.search.is_set()
            && let Some(search) = self.runs()?[0].as_search()?
        {
            return Box::pin(search.count()).await;
        }
        match self.fragments {
            Some(_) => Box::pin(self.count_runs()).await,
            None => self.count_run().await,
        }
    }

    /// Counts the rows in scope.
    async fn count_run(mut self) -> Result<u64> {
        if self.filter.is_none() {
            return Ok(self.window().end - self.window().start);
        }
        (self.wanted, self.batch_size) = (Wanted::default(), None);
        let (scan, costs) = (self.nested_columns([""; 0]), Arc::<Costs>::default());
        let (projection, filter, selection) = scan.prepare(&costs).await?;
        if let Some(selection) = &selection
            && let Some(count) = scan.count_picked(selection).await?
        {
            return Ok(count);
        }
        let stream = scan.start(projection, filter, selection, costs).await?;
        stream
            .try_fold(0, |rows, batch| std::future::ready(Ok(rows + batch.num_rows() as u64)))
            .await
    }

    fn plan(&self) -> Result<(Arc<Projection>, Option<Filter>)> {
        if self.batch_size == Some(0) {
            return Err(Error::invalid("the batch size must be at least 1"));
        }
        let projection = Projection::of(&self.dataset, &self.wanted)?;
        let bind = |filter| Filter::new(&self.dataset, filter, &projection, self.use_stats);
        let filter = self.filter.as_ref().map(bind).transpose()?;
        Ok((projection, filter))
    }

    async fn prepare(
        &self,
        costs: &Costs,
    ) -> Result<(Arc<Projection>, Option<Filter>, Option<Arc<Selection>>)> {
        let (projection, filter) = self.plan()?;
        let _timer = costs.time(ScanStep::Indexes);
        let selection = match &filter {
            Some(filter) if self.limit > 0 => self.pick(filter, costs, &mut Notes(None)).await?,
            _ => None,
        };
        selection.iter().for_each(|selection| costs.selected(&self.dataset, selection));
        Ok((projection, filter, selection.map(Arc::new)))
    }

    /// What indexes say about the fragments in scope.
    async fn pick(
        &self,
        filter: &Filter,
        costs: &Costs,
        notes: &mut Notes,
    ) -> Result<Option<Selection>> {
        let (dataset, fragments) = (&self.dataset, self.fragments_of(&self.scope));
        let is_whole =
            self.scope == (dataset.0.starts[fragments.start]..dataset.0.starts[fragments.end]);
        // An index need not hold deleted rows.
        if !self.use_indices || !is_whole || dataset.0.shows_deleted {
            notes.say(match self.use_indices {
                true => "Indexes serve only whole fragments, and no deleted rows.",
                false => "Indexes are turned off.",
            });
            return Ok(None);
        }
        Box::pin(dataset.select(&filter.predicate, fragments, costs, notes)).await
    }

    /// The indices of the fragments that hold these rows.
    fn fragments_of(&self, rows: &Range<u64>) -> Range<usize> {
        match rows.is_empty() {
            true => 0..0,
            false => {
                self.dataset.fragment_at(rows.start)..self.dataset.fragment_at(rows.end - 1) + 1
            }
        }
    }

    /// The rows that the offset and the limit leave if there is no filter.
    fn window(&self) -> Range<u64> {
        let start = self.scope.start.saturating_add(self.offset).min(self.scope.end);
        start..start.saturating_add(self.limit).min(self.scope.end)
    }
}
