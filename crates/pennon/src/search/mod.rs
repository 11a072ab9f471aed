//! Full-text search: a scan that gives the rows that match a query, best first.
//!
//! Each [`column`] of the query ranks its documents as they are stored. Only the best of those are
//! translated to addresses and put to the [`mask`], and more are ranked if too few pass. The
//! [`output`] is then read with a take.

mod column;
mod explain;
mod mask;
mod output;

use std::sync::Arc;

use pennon_index::text::{Scored, Split, TextQuery};

use self::column::TextColumn;
use self::mask::Mask;
use self::output::{Output, RowFilter};
use crate::scan::Costs;
use crate::{Error, Result, Scan, ScanStream};

/// What makes a scan a search.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    query: Option<Arc<TextQuery>>,
    post_filter: bool,
    indexed_only: bool,
    without_score: bool,
}

impl Options {
    /// Whether the scan is a search.
    pub(crate) fn is_set(&self) -> bool {
        self.query.is_some()
    }
}

impl Scan {
    /// Gives only the rows that match a full-text query, best first, with their BM25 score in the
    /// column `_score`. The limit and the offset count in that order.
    ///
    /// ```
    /// # async fn example(table: pennon::Dataset) -> pennon::Result<()> {
    /// let best = table.scan().search("storage engine").columns(["title"]).limit(10);
    /// let batches = best.batches().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn search(mut self, query: impl Into<TextQuery>) -> Self {
        self.search.query = Some(Arc::new(query.into()));
        self
    }

    /// Whether a search cuts at the limit first and filters what is left, which may be fewer rows.
    /// Such a filter may use `_score`. By default the best of the rows that pass are found.
    pub fn post_filter(mut self, post_filter: bool) -> Self {
        self.search.post_filter = post_filter;
        self
    }

    /// Whether a search leaves out the fragments that no index covers, rather than read them.
    pub fn indexed_only(mut self, indexed_only: bool) -> Self {
        self.search.indexed_only = indexed_only;
        self
    }

    /// Whether a search adds `_score` to columns that do not name it, as it does by default.
    pub fn with_score(mut self, wanted: bool) -> Self {
        self.search.without_score = !wanted;
        self
    }

    pub(crate) fn as_search(&self) -> Result<Option<Search<'_>>> {
        self.search.query.as_ref().map(|query| Search::new(self, query)).transpose()
    }
}

/// A search whose arguments have been checked.
pub(crate) struct Search<'a> {
    scan: &'a Scan,
    query: &'a TextQuery,
    pub(crate) output: Output,
    filter: Option<RowFilter>,
}

impl<'a> Search<'a> {
    fn new(scan: &'a Scan, query: &'a TextQuery) -> Result<Self> {
        if scan.batch_size == Some(0) {
            return Err(Error::invalid("the batch size must be at least 1"));
        }
        query.check()?;
        let bind = |filter| RowFilter::new(&scan.dataset, filter, scan.search.post_filter);
        let filter = scan.filter.as_ref().map(bind).transpose()?;
        let output = Output::new(&scan.dataset, &scan.wanted, !scan.search.without_score)?;
        Ok(Self { scan, query, output, filter })
    }

    pub(crate) async fn count(self) -> Result<u64> {
        Ok(self.rows(&Arc::default()).await?.len() as u64)
    }

    pub(crate) async fn stream(self) -> Result<ScanStream> {
        let costs = Arc::<Costs>::default();
        let rows = self.rows(&costs).await?;
        let (schema, step) = (self.output.schema.clone(), self.output.rows_at_once());
        let starts = (0..rows.len()).step_by(step);
        let shared = Arc::new((self.output, rows, costs.clone()));
        let read = move |start: usize| {
            let shared = shared.clone();
            async move {
                let (output, rows, costs) = &*shared;
                output.read(&rows[start..rows.len().min(start + step)], costs).await
            }
        };
        Ok(ScanStream::of_reads(schema, costs, starts.map(read), self.scan.batch_size))
    }

    /// The query's parts, and the column of each.
    async fn plan(&self, costs: &Costs) -> Result<(Split, Vec<TextColumn>)> {
        let dataset = &self.scan.dataset;
        let mut indexed = Vec::new();
        if Split::needs_columns(self.query) {
            for path in column::indexed(dataset).await? {
                let positions = TextColumn::open(dataset, &path, costs).await?.has_positions();
                indexed.push((path, positions));
            }
        }
        let (split, mut columns) = (Split::new(self.query, &indexed)?, Vec::new());
        for (path, _) in split.parts() {
            columns.push(TextColumn::open(dataset, path, costs).await?);
        }
        Ok((split, columns))
    }

    /// The result's rows, each as its position among the physical rows.
    async fn rows(&self, costs: &Arc<Costs>) -> Result<Vec<Scored>> {
        let Scan { offset, limit, search: options, .. } = self.scan;
        let count = |rows: u64| usize::try_from(rows).unwrap_or(usize::MAX);
        let best = if *limit == 0 { 0 } else { count(offset.saturating_add(*limit)) };
        let (before, after) = match &self.filter {
            filter if options.post_filter => (None, filter.as_ref()),
            filter => (filter.as_ref(), None),
        };

        let (split, columns) = self.plan(costs).await?;
        let each = if split.keeps_the_best() { best } else { usize::MAX };
        let (mut mask, mut found) = (Mask::new(self.scan, before, costs), Vec::new());
        for ((_, query), column) in split.parts().iter().zip(&columns) {
            let ranking = column.rank(query, options.indexed_only, costs).await?;
            found.push(column.best(&ranking, each, &mut mask, costs).await?);
        }
        let mut rows = split.join(found);
        rows.truncate(best);
        if let Some(filter) = after {
            rows = filter.keep(&rows, costs).await?;
        }
        rows.drain(..rows.len().min(count(*offset)));
        Ok(rows)
    }
}
