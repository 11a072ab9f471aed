//! Counts of what was read and written.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Amounts of I/O.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IoStats {
    /// System calls or requests that read, after merging. A listing is one.
    pub reads: u64,
    /// Bytes read, with the gaps that merging took in.
    pub bytes_read: u64,
    /// Times that reading had to wait for earlier reads: what a remote store's latency multiplies.
    pub rounds: u64,
    /// Files written.
    pub writes: u64,
    /// Bytes in the files written.
    pub bytes_written: u64,
}

impl IoStats {
    /// What happened after `earlier` was taken from the same counters.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            reads: self.reads.saturating_sub(earlier.reads),
            bytes_read: self.bytes_read.saturating_sub(earlier.bytes_read),
            rounds: self.rounds.saturating_sub(earlier.rounds),
            writes: self.writes.saturating_sub(earlier.writes),
            bytes_written: self.bytes_written.saturating_sub(earlier.bytes_written),
        }
    }

    pub(crate) fn one_read(bytes: usize) -> Self {
        Self { reads: 1, bytes_read: bytes as u64, rounds: 1, ..Self::default() }
    }

    pub(crate) fn one_write(bytes: u64) -> Self {
        Self { writes: 1, bytes_written: bytes, ..Self::default() }
    }
}

/// Running totals that threads share.
#[derive(Debug, Default)]
pub struct IoCounters([AtomicU64; 5]);

impl IoCounters {
    /// The totals so far.
    pub fn get(&self) -> IoStats {
        let [reads, bytes_read, rounds, writes, bytes_written] =
            self.0.each_ref().map(|total| total.load(Relaxed));
        IoStats { reads, bytes_read, rounds, writes, bytes_written }
    }

    pub(crate) fn add(&self, stats: IoStats) {
        let amounts =
            [stats.reads, stats.bytes_read, stats.rounds, stats.writes, stats.bytes_written];
        for (total, amount) in self.0.iter().zip(amounts).filter(|(_, amount)| *amount > 0) {
            total.fetch_add(amount, Relaxed);
        }
    }
}
