//! Measures the steps of a scan that is being analyzed. Any other scan has no [`Profile`], and
//! pays one branch for each step of each part.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use pennon_expr::{ColumnPath, Predicate};
use pennon_format::{Fetched, Step, Task};
use pennon_io::IoCounters;
use roaring::RoaringBitmap;

use super::{Costs, ScanStep};
use crate::Dataset;
use crate::index::Selection;
use crate::read::Columns;
use crate::tasks::lock;

/// The rows that statistics keep or rule out together.
pub(super) const ZONE_ROWS: u32 = 4096;
/// The rows of each batch on which the conditions of a filter are tried one by one.
const TRIED_ROWS: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Profile {
    /// By [`ScanStep`].
    pub(super) steps: [StepMeter; 4],
    /// The zones in which indexes have picked rows, and those rows.
    pub(super) picked: [AtomicU64; 2],
    /// For each column, the rows on which its own conditions were tried, and those that passed.
    pub(super) tried: Mutex<BTreeMap<ColumnPath, (u64, u64)>>,
}

#[derive(Debug, Default)]
pub(super) struct StepMeter {
    pub(super) rows_in: AtomicU64,
    pub(super) rows_out: AtomicU64,
    pub(super) nanoseconds: AtomicU64,
    pub(super) io: IoCounters,
    pub(super) columns: Mutex<BTreeMap<String, Arc<ColumnMeter>>>,
}

#[derive(Debug, Default)]
pub(crate) struct ColumnMeter {
    pub(super) bytes: AtomicU64,
    pub(super) nanoseconds: AtomicU64,
}

/// Adds the time until it is dropped to a total.
pub(crate) struct Timer<'a>(&'a AtomicU64, Instant);

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(self.1.elapsed().as_nanos() as u64, Relaxed);
    }
}

impl Costs {
    fn step(&self, step: ScanStep) -> Option<&StepMeter> {
        Some(&self.profile.as_ref()?.steps[step as usize])
    }

    /// Where `step` counts its reads of data files.
    pub(crate) fn io_of(&self, step: ScanStep) -> &IoCounters {
        self.step(step).map_or(&self.io, |meter| &meter.io)
    }

    pub(super) fn time(&self, step: ScanStep) -> Option<Timer<'_>> {
        self.step(step).map(|meter| Timer(&meter.nanoseconds, Instant::now()))
    }

    /// Notes the rows that came to `step`, and those that it let through.
    pub(super) fn rows(&self, step: ScanStep, count: impl FnOnce() -> (u64, u64)) {
        if let Some(meter) = self.step(step) {
            let (rows_in, rows_out) = count();
            meter.rows_in.fetch_add(rows_in, Relaxed);
            meter.rows_out.fetch_add(rows_out, Relaxed);
        }
    }

    /// A meter for each of `columns`, or none.
    pub(crate) fn meters(&self, step: ScanStep, columns: &Columns) -> Vec<Arc<ColumnMeter>> {
        let Some(meter) = self.step(step) else { return Vec::new() };
        let (mut known, fields) = (lock(&meter.columns), columns.schema.fields().iter());
        fields.map(|field| known.entry(field.name().clone()).or_default().clone()).collect()
    }

    /// Notes what indexes have said.
    pub(super) fn selected(&self, dataset: &Dataset, selection: &Selection) {
        let Some(profile) = &self.profile else { return };
        for (index, outcome) in selection.outcomes() {
            let all = dataset.manifest().fragments()[index].physical_rows().into();
            self.rows(ScanStep::Indexes, || (all, outcome.rows().map_or(all, RoaringBitmap::len)));
            if let Some(rows) = outcome.rows().filter(|_| outcome.is_exact()) {
                let next = |row: &u32| rows.range((row | (ZONE_ROWS - 1)).checked_add(1)?..).next();
                let zones = std::iter::successors(rows.min(), next).count();
                profile.picked[0].fetch_add(zones as u64, Relaxed);
                profile.picked[1].fetch_add(rows.len(), Relaxed);
            }
        }
    }

    /// Notes what a filter made of `batch`, and how much each column's conditions had to do with it.
    pub(super) fn filtered(
        &self,
        filter: &Predicate,
        batch: &RecordBatch,
        matches: &BooleanBuffer,
    ) {
        let Some(profile) = &self.profile else { return };
        let count =
            |matches: &BooleanBuffer| (matches.len() as u64, matches.count_set_bits() as u64);
        self.rows(ScanStep::Filter, || count(matches));
        let mut own = BTreeMap::new();
        if let [only] = &filter.columns()[..] {
            own.insert(only.clone(), matches.clone());
        } else {
            let rows = batch.num_rows().min(TRIED_ROWS);
            let sample = batch.slice((batch.num_rows() - rows) / 2, rows);
            for condition in filter.conjuncts() {
                // One that fails without the conditions before it tells nothing.
                if let [column] = &condition.columns()[..]
                    && let Ok(passed) = condition.evaluate(&sample)
                {
                    own.entry(column.clone())
                        .and_modify(|all| *all = &*all & &passed)
                        .or_insert(passed);
                }
            }
        }
        let mut tried = lock(&profile.tried);
        for (column, passed) in own {
            let (total, (rows, passed)) = (tried.entry(column).or_default(), count(&passed));
            *total = (total.0 + rows, total.1 + passed);
        }
    }
}

/// A task whose bytes and computing time go to a column's meter, if it has one.
pub(crate) struct Metered<'a, T>(pub(crate) T, pub(crate) Option<&'a ColumnMeter>);

impl<T: Task> Task for Metered<'_, T> {
    type Output = T::Output;

    #[inline]
    fn advance(&mut self, fetched: &[Fetched<'_>]) -> pennon_format::Result<Step<T::Output>> {
        let _timer = self.1.map(|meter| {
            meter.bytes.fetch_add(fetched.iter().map(|bytes| bytes.len() as u64).sum(), Relaxed);
            Timer(&meter.nanoseconds, Instant::now())
        });
        self.0.advance(fetched)
    }
}
