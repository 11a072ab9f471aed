//! Spaces deletions out, for stores that throttle.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::commit::pause;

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
        // Held through the pause, so that only one thread sleeps, and for no more than one gap.
        let mut next = next.lock().await;
        let now = Instant::now();
        let turn = now.max(*next);
        *next = turn + *gap;
        if turn > now {
            pause(turn - now).await;
        }
    }
}
