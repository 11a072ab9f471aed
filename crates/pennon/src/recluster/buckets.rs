//! Keeps rows by range until all have been read: in memory up to a budget, and then in a spill.
//!
//! A range gives its rows back in the order in which they came. Nothing here is kept for each
//! range but one number, so thousands of ranges cost no more memory or open files than two.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_select::dictionary::garbage_collect_any_dictionary;
use arrow_select::take::take_record_batch;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pennon_io::unblock;

use super::spill::{Spill, Unread};
use crate::read::{batch_of, concat};
use crate::tasks::{fan_out, workers};
use crate::{Error, Result};

/// The rows of a range are handed on in batches of about this size, or less in a small budget.
const BATCH_BYTES: usize = 2 << 20;
/// What a range should get each time that rows are spilled, if the budget holds that much.
const BLOCK_BYTES: usize = 1 << 20;
/// A dictionary with fewer values is copied whole.
const SMALL_DICTIONARY: usize = 1024;

/// Rows in the order of their ranges, and within a range in the order in which they came.
pub(super) struct Sorted {
    batch: RecordBatch,
    /// Each range that has rows here, and where they end.
    ends: Vec<(u16, u32)>,
    bytes: usize,
}

impl Sorted {
    /// Those rows of `batch` whose `labels` are `wanted`, by a counting sort.
    pub(super) fn new(batch: RecordBatch, labels: &[u16], wanted: Range<u16>) -> Result<Self> {
        let slot = |label: u16| usize::from(label.wrapping_sub(wanted.start));
        let (mut places, mut ends, mut rows) = (vec![0u32; wanted.len()], Vec::new(), 0);
        for &label in labels {
            places.get_mut(slot(label)).into_iter().for_each(|count| *count += 1);
        }
        for (label, place) in wanted.clone().zip(&mut places).filter(|(_, count)| **count > 0) {
            rows += std::mem::replace(place, rows);
            ends.push((label, rows));
        }
        let batch = if rows as usize == labels.len() && labels.is_sorted() {
            batch
        } else {
            let mut order = vec![0; rows as usize];
            for (row, &label) in (0..).zip(labels) {
                if let Some(place) = places.get_mut(slot(label)) {
                    order[*place as usize] = row;
                    *place += 1;
                }
            }
            take_record_batch(&batch, &UInt32Array::from(order)).map_err(Error::too_large)?
        };
        Ok(Self { bytes: batch.get_array_memory_size() + size_of_val(&ends[..]), batch, ends })
    }

    fn rows_of(&self, range: u16) -> Option<RecordBatch> {
        let at = self.ends.binary_search_by_key(&range, |&(range, _)| range).ok()?;
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before].1);
        Some(self.batch.slice(start as usize, (self.ends[at].1 - start) as usize))
    }
}

pub(super) struct Buckets {
    ranges: Range<u16>,
    budget: usize,
    folder: PathBuf,
    held: Vec<Sorted>,
    held_bytes: usize,
    spill: Option<Arc<Spill>>,
    /// The rows so far, and their size in memory.
    pub(super) rows: u64,
    pub(super) bytes: u64,
}

impl Buckets {
    pub(super) fn new(ranges: Range<u16>, budget: usize, folder: PathBuf) -> Self {
        let (held, held_bytes, spill, rows, bytes) = Default::default();
        Self { ranges, budget, folder, held, held_bytes, spill, rows, bytes }
    }

    pub(super) async fn push(&mut self, sorted: Sorted) -> Result<()> {
        while self.held_bytes + sorted.bytes > self.budget && !self.held.is_empty() {
            self.spill_oldest().await?;
        }
        self.rows += sorted.batch.num_rows() as u64;
        self.bytes += sorted.bytes as u64;
        self.held_bytes += sorted.bytes;
        self.held.push(sorted);
        Ok(())
    }

    /// Only a part goes, since whatever is still held at the end is never spilled.
    async fn spill_oldest(&mut self) -> Result<()> {
        let spill = match &self.spill {
            Some(spill) => spill.clone(),
            None => {
                let (folder, ranges) = (self.folder.clone(), self.ranges.end.into());
                let spill = unblock(move || Spill::new(folder, ranges)).await?;
                self.spill.insert(Arc::new(spill)).clone()
            }
        };
        let wanted = (self.budget / 8).max(self.ranges.len() * BLOCK_BYTES);
        let (stay, mut count) = (self.held_bytes.saturating_sub(wanted), 0);
        while count < self.held.len() && (count == 0 || self.held_bytes > stay) {
            self.held_bytes -= self.held[count].bytes;
            count += 1;
        }
        let (held, ranges) =
            (Arc::new(Vec::from_iter(self.held.drain(..count))), self.ranges.clone());
        let (threads, limit) = (workers().max(1), self.batch_bytes());
        let share = move |thread: usize| {
            let (held, spill, ranges) = (held.clone(), spill.clone(), ranges.clone());
            unblock(move || {
                for range in ranges.skip(thread).step_by(threads) {
                    let mut next = 0;
                    while let Some(batches) = gather(&held, range, &mut next, limit)? {
                        batches.iter().try_for_each(|batch| spill.append(range.into(), batch))?;
                    }
                }
                Ok(())
            })
        };
        fan_out(threads, share).await.map(drop)
    }

    fn batch_bytes(&self) -> usize {
        BATCH_BYTES.min(self.budget / 32 / workers().max(1))
    }

    /// All the rows of `range`, the spilled ones first.
    pub(super) fn read(self: &Arc<Self>, range: u16) -> BoxStream<'static, Result<RecordBatch>> {
        let limit = self.batch_bytes();
        let next = move |(this, mut unread): (Arc<Self>, Unread)| {
            unblock(move || {
                let Some(spill) = &this.spill else { return Ok(None) };
                let batches = copied(spill.read(range.into(), &mut unread, limit)?)?;
                Ok((!batches.is_empty()).then_some((batches, (this, unread))))
            })
        };
        let spilled = self.spill.as_ref().map(|_| (self.clone(), Unread::default()));
        let spilled = stream::iter(spilled).flat_map(move |all| stream::try_unfold(all, next));
        let (this, mut next) = (self.clone(), 0);
        let held =
            std::iter::from_fn(move || gather(&this.held, range, &mut next, limit).transpose());
        let all = spilled.chain(stream::iter(held));
        all.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten().boxed()
    }
}

/// The rows of `range` from `held[*next..]`, until they come to `limit` bytes.
fn gather(
    held: &[Sorted],
    range: u16,
    next: &mut usize,
    limit: usize,
) -> Result<Option<Vec<RecordBatch>>> {
    let (mut slices, mut bytes) = (Vec::new(), 0);
    while let Some(sorted) = held.get(*next).filter(|_| bytes <= limit) {
        *next += 1;
        if let Some(rows) = sorted.rows_of(range) {
            bytes += rows.num_rows() * sorted.bytes.div_ceil(sorted.batch.num_rows());
            slices.push(rows);
        }
    }
    let batches = joined(slices)?.into_iter().map(without_unused_values);
    Ok(Some(batches.collect::<Result<Vec<_>>>()?).filter(|batches| !batches.is_empty()))
}

/// `batches` as one, unless that would overflow its offsets or the keys of a dictionary.
pub(super) fn joined(batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let [first, _, ..] = &batches[..] else { return Ok(batches) };
    let column = |at| concat(&Vec::from_iter(batches.iter().map(|b| b.column(at).clone())));
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    match (0..first.num_columns()).map(column).collect() {
        Err(Error::Overflow { .. }) => Ok(batches),
        columns => Ok(vec![batch_of(first.schema_ref(), columns?, rows).map_err(Error::invalid)?]),
    }
}

/// As [`joined`], but always a copy. The columns of a spilled batch share one buffer, all of which
/// a narrow column would keep alive while it waits in a writer for its page to fill.
fn copied(batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let [only] = &batches[..] else { return joined(batches) };
    let all = UInt32Array::from_iter_values(0..only.num_rows() as u32);
    Ok(vec![take_record_batch(only, &all).map_err(Error::too_large)?])
}

/// Otherwise a few rows would take a large dictionary along into every range.
fn without_unused_values(batch: RecordBatch) -> Result<RecordBatch> {
    let most = SMALL_DICTIONARY.max(2 * batch.num_rows());
    let trim = |column: &ArrayRef| match column.as_any_dictionary_opt() {
        Some(packed) if packed.values().len() > most => garbage_collect_any_dictionary(packed),
        _ => Ok(column.clone()),
    };
    let columns = batch.columns().iter().map(trim).collect::<Result<_, _>>();
    let trimmed = columns.and_then(|all| batch_of(batch.schema_ref(), all, batch.num_rows()));
    trimmed.map_err(Error::invalid)
}
