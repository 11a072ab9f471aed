//! Gives a scan's rows in the order of some columns.
//!
//! Only those columns are scanned and sorted, with each row's address. The columns that were asked
//! for are then taken a batch at a time, so memory grows with the keys and not with the rows' width.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_row::{OwnedRow, Row, RowConverter, Rows, SortField};
use arrow_schema::SortOptions;
use futures::TryStreamExt;
use pennon_io::unblock;

use super::{Costs, Scan, ScanStream};
use crate::read::{ROW_ADDRESS, Wanted};
use crate::{Error, Result};

/// The most rows, and about the most bytes, of one take.
const TAKEN_ROWS: u64 = 1 << 16;
const TAKEN_BYTES: u64 = 16 << 20;
/// Under a limit, rows that cannot make it are dropped once there are at least this many.
const SPARE_ROWS: usize = 4096;

/// A column for [`Scan::order_by`]. A name converts to an ascending key, with nulls last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortKey {
    path: String,
    options: SortOptions,
}

impl SortKey {
    /// A column, or a dotted path to a member of a struct.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), options: SortOptions { descending: false, nulls_first: false } }
    }

    /// Whether the greatest value comes first.
    pub fn descending(mut self, descending: bool) -> Self {
        self.options.descending = descending;
        self
    }

    /// Whether nulls come before all values, in either direction.
    pub fn nulls_first(mut self, nulls_first: bool) -> Self {
        self.options.nulls_first = nulls_first;
        self
    }
}

impl From<&str> for SortKey {
    fn from(path: &str) -> Self {
        Self::new(path)
    }
}

impl Scan {
    /// Sorts the rows by these columns, which need not be among those that are read. The offset
    /// and the limit count in that order, and rows with equal keys keep the order of the scan.
    ///
    /// The keys of all matching rows are held in memory, or with a limit those of about twice as
    /// many rows as it and the offset make.
    pub fn order_by(mut self, keys: impl IntoIterator<Item: Into<SortKey>>) -> Self {
        self.order.clear();
        for key in keys.into_iter().map(Into::<SortKey>::into) {
            if self.order.iter().all(|earlier| earlier.path != key.path) {
                self.order.push(key);
            }
        }
        self
    }

    /// The scan of the keys, which come first, and the addresses; and what sorts its rows.
    pub(super) fn sorter(&self) -> Result<(Self, Sorter)> {
        if self.search.is_set() {
            return Err(pennon_format::Error::unsupported("a search in another order").into());
        }
        let (wanted, order) = (Wanted::default(), Vec::new());
        let keys =
            Self { wanted, order, offset: 0, limit: u64::MAX, batch_size: None, ..self.clone() };
        let keys =
            keys.columns(self.order.iter().map(|key| key.path.clone())).with_row_address(true);
        let schema = keys.schema()?;
        let fields = (schema.fields().iter().zip(&self.order)).map(|(field, key)| {
            SortField::new_with_options(field.data_type().clone(), key.options)
        });
        let converter = RowConverter::new(fields.collect())
            .map_err(|error| Error::invalid(format_args!("the rows cannot be sorted: {error}")))?;
        let sorter = Sorter {
            keys: converter.empty_rows(0, 0),
            converter,
            columns: self.order.len(),
            address_column: schema.index_of(ROW_ADDRESS).map_err(Error::invalid)?,
            addresses: Vec::new(),
            wanted: usize::try_from(self.offset.saturating_add(self.limit)).unwrap_or(usize::MAX),
            bar: None,
        };
        Ok((keys, sorter))
    }

    pub(super) async fn stream_ordered(self, costs: Arc<Costs>) -> Result<ScanStream> {
        let ((keys, mut sorter), projection) = (self.sorter()?, self.plan()?.0);
        let keys = if self.limit == 0 { keys.limit(0) } else { keys };
        let mut batches = keys.stream_runs(costs.clone()).await?;
        while let Some(batch) = batches.try_next().await? {
            sorter.add(&batch)?;
        }
        let mut addresses = unblock(move || sorter.finish()).await;
        addresses.drain(..self.offset.min(addresses.len() as u64) as usize);

        let fragments = self.dataset.manifest().fragments().iter();
        let width = fragments.map(|each| projection.columns.row_bytes(each)).max().unwrap_or(0);
        let step = (TAKEN_BYTES / width.max(1)).clamp(1, TAKEN_ROWS) as usize;
        let (batch_size, counted) = (self.batch_size, costs.clone());
        let starts = (0..addresses.len()).step_by(step);
        let take = move |start: usize| {
            let rows = &addresses[start..addresses.len().min(start + step)];
            self.dataset
                .take_by_address(rows)
                .wanted(self.wanted.clone())
                .counted(&counted)
                .batches()
        };
        Ok(ScanStream::of_reads(projection.schema.clone(), costs, starts.map(take), batch_size))
    }

    /// The keys, for a person to read.
    pub(super) fn describe_order(&self) -> String {
        let describe = |key: &SortKey| {
            let direction = if key.options.descending { " descending" } else { "" };
            let nulls = if key.options.nulls_first { " with nulls first" } else { "" };
            format!("{:?}{direction}{nulls}", key.path)
        };
        self.order.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// Holds at least the `wanted` least rows so far. Of two with one key, the earlier comes first.
pub(super) struct Sorter {
    converter: RowConverter,
    columns: usize,
    address_column: usize,
    keys: Rows,
    addresses: Vec<u64>,
    wanted: usize,
    /// Enough rows are held whose keys are no greater than this.
    bar: Option<OwnedRow>,
}

impl Sorter {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = self.converter.convert_columns(&batch.columns()[..self.columns]);
        let addresses = batch.column(self.address_column).as_primitive::<UInt64Type>().values();
        for (key, address) in keys.map_err(Error::invalid)?.iter().zip(addresses.iter()) {
            if self.bar.as_ref().is_none_or(|bar| key < bar.row()) {
                self.keys.push(key);
                self.addresses.push(*address);
            }
        }
        if self.addresses.len() >= self.wanted.saturating_mul(2).max(SPARE_ROWS) {
            let (least, mut keys) = (self.least(), self.converter.empty_rows(self.wanted, 0));
            least.iter().for_each(|(key, _)| keys.push(*key));
            let bar = least.last().map(|(key, _)| key.owned());
            let addresses = least.iter().map(|(_, at)| self.addresses[*at]).collect();
            (self.keys, self.addresses, self.bar) = (keys, addresses, bar);
        }
        Ok(())
    }

    /// The wanted rows in order, each with its place in `addresses`.
    fn least(&self) -> Vec<(Row<'_>, usize)> {
        let mut rows: Vec<_> = self.keys.iter().zip(0..).collect();
        if self.wanted < rows.len() {
            rows.select_nth_unstable(self.wanted);
            rows.truncate(self.wanted);
        }
        rows.sort_unstable();
        rows
    }

    fn finish(self) -> Vec<u64> {
        self.least().into_iter().map(|(_, at)| self.addresses[at]).collect()
    }
}
