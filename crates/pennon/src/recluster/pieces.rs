//! Reads a group's rows piece by piece on all cores, finds the range of each, and sorts those that
//! a task wants by range while they are still in the processor's cache.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::RecordBatch;
use futures::stream::{self, BoxStream, StreamExt};

use super::buckets::{Sorted, joined};
use super::key::Key;
use super::plan::Group;
use super::ranges::Ranges;
use crate::tasks::{REMOTE_PIECES, Spawned, workers};
use crate::{Dataset, Result, Scan};

const PIECE_ROWS: u64 = 1 << 16;
const PIECE_BYTES: Range<u64> = 64 << 10..16 << 20;
/// Rows are picked one by one if fewer than one in this many is wanted, or if they are this wide.
const SPARSE: usize = 16;
const WIDE_BYTES: u64 = 1024;

/// Neighbouring live rows.
pub(super) struct Piece {
    /// The range of each.
    pub(super) labels: Vec<u16>,
    /// Those in the wanted ranges, with all columns and any lineage.
    pub(super) rows: Vec<Sorted>,
}

pub(super) struct Reader {
    pub(super) key: Key,
    base: Dataset,
    ranges: Ranges,
    spans: Vec<Range<u64>>,
    wanted: Range<u16>,
    /// The Arrow bytes of a row in the last piece, which sizes the next ones.
    width: AtomicU64,
}

impl Reader {
    pub(super) fn new(base: &Dataset, group: &Group, wanted: Range<u16>) -> Result<Arc<Self>> {
        let (key, spans) = (Key::new(base, &group.by)?, group.spans(base)?);
        let (ranges, width) = (Ranges::new(&group.bounds), WIDE_BYTES.into());
        Ok(Arc::new(Self { key, base: base.clone(), ranges, spans, wanted, width }))
    }

    /// All pieces in order. Those under way take about `budget` bytes.
    pub(super) fn pieces(self: &Arc<Self>, budget: u64) -> BoxStream<'static, Result<Piece>> {
        let at_once = match workers() {
            0 => 1,
            workers if self.base.store().is_local() => 2 * workers,
            workers => REMOTE_PIECES.max(2 * workers),
        };
        // While a piece is sorted it is there twice.
        let bytes = (budget / 2 / at_once as u64).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
        let (this, mut spans, mut span) = (self.clone(), self.spans.clone().into_iter(), 0..0);
        let next = move || {
            while span.is_empty() {
                span = spans.next()?;
            }
            let rows = (bytes / this.width_at(span.start)).clamp(1, PIECE_ROWS);
            let mut end = span.end.min(span.start + rows);
            // Rows from two fragments would have to be joined.
            let border = this.base.0.starts[this.base.fragment_at(span.start) + 1];
            if border - span.start >= rows / 4 {
                end = end.min(border);
            }
            let rows = span.start..end;
            span.start = rows.end;
            let read = this.clone().read(rows);
            Some(async move { if workers() == 0 { read.await } else { Spawned::new(read).await } })
        };
        stream::iter(std::iter::from_fn(next)).buffered(at_once).boxed()
    }

    /// A guess at the bytes of the row at `position`.
    fn width_at(&self, position: u64) -> u64 {
        let fragment = &self.base.manifest().fragments()[self.base.fragment_at(position)];
        let stored = fragment.all_files().filter_map(|file| file.size());
        let stored = stored.fold(0, u64::saturating_add) / u64::from(fragment.physical_rows());
        stored.max(self.width.load(Relaxed)).max(1)
    }

    async fn read(self: Arc<Self>, rows: Range<u64>) -> Result<Piece> {
        let scan = Scan::new(self.base.clone(), rows.clone()).batch_size(usize::MAX);
        let mut labels = Vec::with_capacity((rows.end - rows.start) as usize);
        for batch in scan.clone().columns(&self.key.paths).batches().await? {
            let (keys, first) = (self.key.of(&batch)?, rows.start + labels.len() as u64);
            labels.extend(keys.iter().zip(first..).map(|(key, row)| self.ranges.find(key, row)));
        }
        let is_wanted = |label: &&u16| self.wanted.contains(label);
        let count = labels.iter().filter(is_wanted).count();
        if count == 0 {
            return Ok(Piece { labels, rows: Vec::new() });
        }
        let stable = self.base.has_stable_row_ids();
        let scan = scan.with_row_id(stable).with_row_versions(stable);
        let is_wide = count < labels.len() && self.width_at(rows.start) > WIDE_BYTES;
        let sorted = if is_wide || count * SPARSE < labels.len() {
            let picked = rows.zip(&labels).filter(|(_, label)| is_wanted(label));
            let (positions, own): (Vec<u64>, Vec<u16>) = picked.unzip();
            self.sort(self.base.take(positions).wanted(scan.wanted).batches().await?, &own)?
        } else {
            self.sort(scan.batches().await?, &labels)?
        };
        Ok(Piece { labels, rows: sorted })
    }

    fn sort(&self, batches: Vec<RecordBatch>, mut labels: &[u16]) -> Result<Vec<Sorted>> {
        let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
        self.width.store((bytes / labels.len()) as u64, Relaxed);
        let sort = |batch: RecordBatch| {
            let own = labels.split_off(..batch.num_rows()).expect("each row has a label");
            Sorted::new(batch, own, self.wanted.clone())
        };
        joined(batches)?.into_iter().map(sort).collect()
    }
}
