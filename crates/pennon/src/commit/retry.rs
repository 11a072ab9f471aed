//! How long a writer that keeps losing goes on, and how long it waits in between.

use std::time::{Duration, Instant};

use pennon_io::unblock;

const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A writer gives up once it has tried again both this often and this long.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retries {
    count: u32,
    patience: Duration,
    /// It also gives up after this long, however few the tries.
    pub(crate) timeout: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self { count: 20, patience: Duration::from_secs(30), timeout: Duration::MAX }
    }
}

impl Retries {
    /// No more than `count`, however quick they are.
    pub(crate) fn at_most(count: u32) -> Self {
        Self { count, patience: Duration::ZERO, ..Self::default() }
    }

    /// The same, with this timeout kept.
    pub(crate) fn but_at_most(self, count: u32) -> Self {
        Self { timeout: self.timeout, ..Self::at_most(count) }
    }

    pub(super) fn start(self) -> Tries {
        Tries { limit: self, losses: 0, first: Instant::now(), last: Instant::now() }
    }
}

pub(super) struct Tries {
    limit: Retries,
    pub(super) losses: u32,
    first: Instant,
    last: Instant,
}

impl Tries {
    pub(super) fn begin(&mut self) {
        self.last = Instant::now();
    }

    /// A random wait of up to 2, 4, … 64 times as long as the lost try took, or `None` to give up.
    pub(super) fn lost(&mut self) -> Option<Duration> {
        self.losses = self.losses.saturating_add(1);
        let (limit, elapsed) = (self.limit, self.first.elapsed());
        if (self.losses > limit.count && elapsed >= limit.patience) || elapsed >= limit.timeout {
            return None;
        }
        // Fresh entropy, so that writers forked from one process do not wait in step.
        let random = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
        Some((self.last.elapsed() * (1 << self.losses.min(6))).min(LONGEST_WAIT).mul_f64(random))
    }
}

/// A sleeping thread needs no timer, which the caller's runtime may lack.
pub(crate) async fn pause(wait: Duration) {
    unblock(move || std::thread::sleep(wait)).await;
}
