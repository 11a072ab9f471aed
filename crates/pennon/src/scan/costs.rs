//! Counts what a scan reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pennon_io::{IoCounters, IoStats};

use super::profile::Profile;

/// What a scan has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanStats {
    /// Its reads of data files.
    pub io: IoStats,
    /// Its reads of index files.
    pub index_io: IoStats,
    /// The index segments that it consulted, whether or not they were in the cache.
    pub indices_loaded: u64,
    /// The rows that statistics ruled out, deleted ones included.
    pub rows_skipped: u64,
}

/// The running totals behind [`ScanStats`].
#[derive(Debug, Default)]
pub(crate) struct Costs {
    pub(crate) io: IoCounters,
    pub(crate) index_io: Arc<IoCounters>,
    pub(crate) indices_loaded: AtomicU64,
    pub(crate) rows_skipped: AtomicU64,
    /// Set in a scan that is being analyzed, whose steps then count their reads there.
    pub(super) profile: Option<Arc<Profile>>,
}

impl Costs {
    pub(crate) fn get(&self) -> ScanStats {
        ScanStats {
            io: self.io.get(),
            index_io: self.index_io.get(),
            indices_loaded: self.indices_loaded.load(Relaxed),
            rows_skipped: self.rows_skipped.load(Relaxed),
        }
    }
}
