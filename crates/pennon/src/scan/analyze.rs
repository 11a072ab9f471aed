//! Runs a scan to find where its rows, bytes and time go.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures::TryStreamExt;

use super::profile::Profile;
use super::{Advice, Costs, Scan};
use crate::tasks::lock;
use crate::{Error, Result};

/// What one run of a scan has cost. Made by [`Scan::analyze`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Analysis {
    /// The rows that it gave.
    pub rows: u64,
    /// The time from its start to its last row.
    pub elapsed: Duration,
    /// The steps that had something to do, in order. The output is always among them.
    pub steps: Vec<StepCost>,
    /// What would make it cheaper.
    pub advice: Vec<Advice>,
}

/// The steps of a scan. Each displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScanStep {
    /// Indexes pick rows.
    Indexes,
    /// Statistics rule out zones. Rows that they show to match go straight to the output.
    Statistics,
    /// The filter's columns are read, and the filter is evaluated.
    Filter,
    /// The other columns are read for the rows that match.
    Output,
}

/// What one step has cost. The first step that needs a file pays for opening it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepCost {
    /// Which it is.
    pub step: ScanStep,
    /// The rows that came to it. Indexes and statistics count deleted ones too.
    pub rows_in: u64,
    /// The rows that it let through.
    pub rows_out: u64,
    /// The bytes that it read.
    pub bytes: u64,
    /// The system calls or requests that read them.
    pub reads: u64,
    /// Its time, summed over tasks that may have run side by side.
    pub time: Duration,
    /// The top-level columns that it read, those with the most bytes first.
    pub columns: Vec<ColumnCost>,
}

/// One column's part of a [`StepCost`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnCost {
    /// The column.
    pub name: String,
    /// The bytes of its pages that were needed.
    pub bytes: u64,
    /// The time that verifying and decoding them took.
    pub time: Duration,
}

impl fmt::Display for ScanStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Indexes => "indexes",
            Self::Statistics => "statistics",
            Self::Filter => "filter",
            Self::Output => "output",
        })
    }
}

impl Scan {
    /// Runs the scan, drops its rows, and says what each step and each column has cost. What the
    /// session has cached is not read again, and so not counted. It takes no search and no order.
    pub async fn analyze(self) -> Result<Analysis> {
        if self.search.is_set() || !self.order.is_empty() {
            return Err(Error::unsupported("pennon does not analyze a search or a sorted scan"));
        }
        let profile = Arc::new(Profile::default());
        let costs = Arc::new(Costs { profile: Some(profile.clone()), ..Costs::default() });
        let (start, mut rows) = (Instant::now(), 0);
        let mut batches = self.clone().stream_runs(costs.clone()).await?;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows() as u64;
        }
        let elapsed = start.elapsed();

        let all = [ScanStep::Indexes, ScanStep::Statistics, ScanStep::Filter, ScanStep::Output];
        let mut steps = all.map(|step| StepCost::of(step, &profile, &costs));
        steps[ScanStep::Output as usize].rows_out = rows;
        let advice = self.advice(&profile).await?;
        let took_part = |cost: &StepCost| cost.rows_in > 0 || cost.step == ScanStep::Output;
        Ok(Analysis { rows, elapsed, steps: steps.into_iter().filter(took_part).collect(), advice })
    }
}

impl StepCost {
    fn of(step: ScanStep, profile: &Profile, costs: &Costs) -> Self {
        let meter = &profile.steps[step as usize];
        let io = if step == ScanStep::Indexes { costs.index_io.get() } else { meter.io.get() };
        let mut columns: Vec<_> = (lock(&meter.columns).iter())
            .map(|(name, meter)| ColumnCost {
                name: name.clone(),
                bytes: meter.bytes.load(Relaxed),
                time: Duration::from_nanos(meter.nanoseconds.load(Relaxed)),
            })
            .collect();
        columns.sort_by_key(|column| Reverse(column.bytes));
        Self {
            step,
            rows_in: meter.rows_in.load(Relaxed),
            rows_out: meter.rows_out.load(Relaxed),
            bytes: io.bytes_read,
            reads: io.reads,
            time: Duration::from_nanos(meter.nanoseconds.load(Relaxed)),
            columns,
        }
    }
}
