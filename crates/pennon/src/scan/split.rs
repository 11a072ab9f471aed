//! Splits a scan into runs of rows that an engine reads side by side.
//!
//! Together the partitions cost what the one scan would: they ask the indexes once, and share its
//! bound on the pieces under way.

use std::fmt;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::cursor::ALIGNED_ROWS;
use super::{Costs, Scan, ScanStream};
use crate::Result;
use crate::index::{Notes, Selection};

/// A share of a scan. Made by [`Scan::split`].
#[derive(Clone)]
pub struct ScanPartition {
    scan: Scan,
    /// `None` if this is all of the scan.
    whole: Option<Arc<Whole>>,
    rows: u64,
    bytes: u64,
}

struct Whole {
    scan: Scan,
    /// The first partition that needs it works it out.
    selection: OnceCell<Option<Arc<Selection>>>,
}

impl Scan {
    /// Splits the scan into at least one and at most `most` partitions of about as many rows, also
    /// within a fragment. One after another they give the scan's rows in its order.
    ///
    /// A scan with an offset, a limit, an order, a search or chosen fragments stays in one piece.
    /// This checks the columns and the filter, and reads nothing.
    pub fn split(self, most: usize) -> Result<Vec<ScanPartition>> {
        self.schema()?;
        let is_plain = (self.offset, self.limit) == (0, u64::MAX)
            && self.order.is_empty()
            && self.fragments.is_none()
            && !self.search.is_set();
        let cuts = self.cuts(if is_plain { most } else { 1 });
        if cuts.len() <= 2 {
            return Ok(vec![ScanPartition::new(self, None)?]);
        }
        let whole = Arc::new(Whole { scan: self.clone(), selection: OnceCell::new() });
        let partition = |ends: &[u64]| {
            let (scope, read_ahead_divisor) = (ends[0]..ends[1], cuts.len() - 1);
            let scan = Self { scope, read_ahead_divisor, ..self.clone() };
            ScanPartition::new(scan, Some(whole.clone()))
        };
        cuts.windows(2).map(partition).collect()
    }

    /// The ends of the partitions. Each moves to the nearest start of a chunk or a fragment.
    fn cuts(&self, most: usize) -> Vec<u64> {
        let (starts, rows) = (&self.dataset.0.starts, self.scope.end - self.scope.start);
        let count = (most as u64).min(rows.div_ceil(ALIGNED_ROWS));
        let cut = |nth: u64| {
            let fair = self.scope.start + rows / count * nth;
            let at = self.dataset.fragment_at(fair);
            let below = fair - (fair - starts[at]) % ALIGNED_ROWS;
            let above = (below + ALIGNED_ROWS).min(starts[at + 1]);
            if fair - below <= above - fair { below } else { above }
        };
        let mut cuts = vec![self.scope.start];
        cuts.extend((1..count).map(cut).chain([self.scope.end]));
        cuts.dedup();
        cuts
    }
}

impl ScanPartition {
    fn new(scan: Scan, whole: Option<Arc<Whole>>) -> Result<Self> {
        let mut covered = 0u64;
        let mut width = 0;
        for run in scan.runs()? {
            covered += run.scope.end - run.scope.start;
            if !run.search.is_set() {
                let columns = &run.plan()?.0.columns;
                let fragments = &scan.dataset.manifest().fragments()[run.fragments_of(&run.scope)];
                width = fragments.iter().map(|each| columns.row_bytes(each)).fold(width, u64::max);
            }
        }
        let rows = covered.saturating_sub(scan.offset).min(scan.limit);
        Ok(Self { scan, whole, rows, bytes: rows.saturating_mul(width) })
    }

    /// The most rows that it can give. Without a filter or a search it gives exactly these.
    pub fn max_rows(&self) -> u64 {
        self.rows
    }

    /// A rough size of those rows in memory, from the types and the sizes of the files. It is 0
    /// for a search.
    pub fn estimated_bytes(&self) -> u64 {
        self.bytes
    }

    /// Starts to read. Dropping the stream stops it. Lookups in indexes count in the
    /// [`stats`](ScanStream::stats) of the partition that starts first.
    pub async fn stream(self) -> Result<ScanStream> {
        let Some(whole) = self.whole else { return self.scan.stream().await };
        let ((projection, filter), costs) = (self.scan.plan()?, Arc::<Costs>::default());
        let pick = || async {
            let Some(filter) = &filter else { return Ok(None) };
            Result::<_>::Ok(whole.scan.pick(filter, &costs, &mut Notes(None)).await?.map(Arc::new))
        };
        let selection = whole.selection.get_or_try_init(pick).await?.clone();
        self.scan.take_or_start(projection, filter, selection, costs).await
    }
}

impl fmt::Debug for ScanPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ScanPartition({:?}, rows {:?})", self.scan.dataset, self.scan.scope)
    }
}
