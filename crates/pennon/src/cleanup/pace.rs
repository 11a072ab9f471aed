//! Spaces deletions out, for stores that throttle.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

/// The time between two deletions, and that of the next.
pub(super) struct Pace(Option<(Duration, Mutex<Instant>)>);

impl Pace {
    pub(super) fn new(per_second: Option<u64>) -> Self {
        let gap = |count| Duration::from_nanos(1_000_000_000u64.div_ceil(count));
        Self(per_second.map(|count| (gap(count), Mutex::new(Instant::now()))))
    }

    /// Waits for the caller's turn.
    pub(super) async fn wait(&self) {
        let Some((gap, next)) = &self.0 else { return };
        let turn = {
            let mut next = next.lock().await;
            let turn = Instant::now().max(*next);
            *next = turn + *gap;
            turn
        };
        tokio::time::sleep_until(turn).await;
    }
}
