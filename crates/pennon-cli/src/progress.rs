//! One line on a terminal's standard error that says how far long work has come.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pennon::Progress;

use crate::terminal::counted;

/// The time before the line is first drawn, and between drawings.
const INTERVAL: Duration = Duration::from_millis(200);
const ERASE: &str = "\r\x1b[K";

/// Dropping it erases the line.
pub(crate) struct Meter(Arc<Mutex<Line>>);

struct Line {
    is_on: bool,
    is_drawn: bool,
    last: Instant,
}

impl Default for Meter {
    fn default() -> Self {
        let is_on = io::stderr().is_terminal();
        Self(Arc::new(Mutex::new(Line { is_on, is_drawn: false, last: Instant::now() })))
    }
}

impl Meter {
    /// The function for the work to report to.
    pub fn reporter(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let line = self.0.clone();
        move |Progress { stage, done, total, .. }| {
            let mut line = line.lock().unwrap_or_else(PoisonError::into_inner);
            if line.is_on && line.last.elapsed() >= INTERVAL {
                let (percent, rows) = (100 * done / total.max(1), counted(total, "row"));
                let _ = write!(io::stderr(), "{ERASE}{stage}: {percent}% of {rows}");
                (line.is_drawn, line.last) = (true, Instant::now());
            }
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let mut line = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        line.is_on = false;
        if line.is_drawn {
            let _ = write!(io::stderr(), "{ERASE}");
        }
    }
}
