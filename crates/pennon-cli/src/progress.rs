//! One line on a terminal's standard error that says how far long work has come.
//!
//! One thread draws the newest live meter. Whatever else writes to the terminal while a meter
//! lives goes through [`aside`]. `indicatif` counts and estimates; its own drawing leaves the
//! cursor at the line's end, where an echoed `^C` wraps and strands the bar.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget};
use pennon::Progress;

use crate::terminal::{self, grouped, size};
use crate::{interrupt, layout};

/// Work that is done sooner shows nothing.
const DELAY: Duration = Duration::from_millis(250);
const INTERVAL: Duration = Duration::from_millis(100);
const ERASE: &str = "\r\x1b[K";
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

struct Screen {
    live: Vec<Arc<Work>>,
    is_drawn: bool,
}

static SCREEN: Mutex<Screen> = Mutex::new(Screen { live: Vec::new(), is_drawn: false });

impl Screen {
    fn lock() -> MutexGuard<'static, Self> {
        SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = io::stderr().write_all(ERASE.as_bytes());
        }
    }

    fn draw(&mut self, spinner: char) {
        let (Some(oldest), Some(newest)) = (self.live.first(), self.live.last()) else { return };
        if oldest.start.elapsed() >= DELAY {
            // Room for the spinner, and for a `^C`.
            let room = usize::from(Term::stderr().size().1).saturating_sub(5);
            let spinner = style(spinner).for_stderr().cyan();
            let line = format!("\r{spinner} {}\x1b[K", newest.reading().line(room));
            let _ = io::stderr().write_all(line.as_bytes());
            self.is_drawn = true;
        }
    }
}

/// Draws until an interruption, whatever the other threads are busy with.
fn keep_drawing() {
    for spinner in SPINNER.into_iter().cycle().take_while(|_| interrupt::status().is_none()) {
        Screen::lock().draw(spinner);
        std::thread::sleep(INTERVAL);
    }
    Screen::lock().erase();
    std::thread::sleep(10 * INTERVAL);
    terminal::say("stopping; another Ctrl-C quits without tidying");
}

/// Runs `write` with the line erased. It is drawn again below what was written.
pub(crate) fn aside<T>(write: impl FnOnce() -> T) -> T {
    let mut screen = Screen::lock();
    screen.erase();
    write()
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Rows,
    Bytes,
}

struct Work {
    /// Its message is the stage.
    counts: ProgressBar,
    unit: Unit,
    start: Instant,
}

/// Dropping it erases the line.
pub(crate) struct Meter(Arc<Work>);

/// Adds to a meter from any thread.
#[derive(Clone)]
pub(crate) struct Counter(ProgressBar);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.inc(amount);
    }
}

impl Default for Meter {
    fn default() -> Self {
        Self::spinner("working")
    }
}

impl Meter {
    pub fn rows(stage: &'static str, total: Option<u64>) -> Self {
        Self::new(stage, Unit::Rows, total)
    }

    pub fn bytes(stage: &'static str, total: Option<u64>) -> Self {
        Self::new(stage, Unit::Bytes, total)
    }

    /// For work that gives no counts, or none yet.
    pub fn spinner(stage: &'static str) -> Self {
        Self::rows(stage, None)
    }

    fn new(stage: &'static str, unit: Unit, total: Option<u64>) -> Self {
        static DRAWING: Once = Once::new();
        DRAWING.call_once(|| {
            if io::stderr().is_terminal() && !terminal::is_dumb() {
                // Without the thread, only the line is missing.
                let _ = std::thread::Builder::new().spawn(keep_drawing);
            }
        });
        let counts = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let work = Work { counts: counts.with_message(stage), unit, start: Instant::now() };
        let work = Arc::new(work);
        Screen::lock().live.push(work.clone());
        Self(work)
    }

    /// Says what is being done.
    pub fn stage(&self, stage: &'static str) {
        self.0.counts.set_message(stage);
    }

    pub fn counter(&self) -> Counter {
        Counter(self.0.counts.clone())
    }

    /// The function for the library's work to report to.
    pub fn reporter(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let counts = self.0.counts.clone();
        move |Progress { stage, done, total, .. }| {
            if done < counts.position() || counts.message() != stage {
                counts.reset();
                counts.set_message(stage);
            }
            counts.set_length(total);
            counts.set_position(done);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let mut screen = Screen::lock();
        screen.live.retain(|work| !Arc::ptr_eq(work, &self.0));
        screen.erase();
    }
}

impl Work {
    fn reading(&self) -> Reading {
        let counts = &self.counts;
        Reading {
            stage: counts.message(),
            unit: self.unit,
            done: counts.position(),
            total: counts.length().filter(|&total| total > 0),
            per_second: counts.per_sec() as u64,
            spent: self.start.elapsed(),
        }
    }
}

/// A meter at one moment.
struct Reading {
    stage: String,
    unit: Unit,
    done: u64,
    total: Option<u64>,
    per_second: u64,
    spent: Duration,
}

impl Reading {
    /// At most `room` columns. The bar gives way first, and then the parts from the right.
    fn line(&self, room: usize) -> String {
        let amount = |count| match self.unit {
            Unit::Rows => format!("{} rows", grouped(count)),
            Unit::Bytes => size(count),
        };
        let share = self.total.map(|total| (self.done as f64 / total as f64).min(1.0));
        let rest = self.total.map_or(0, |total| total.saturating_sub(self.done));
        let is_moving = self.per_second > 0 && (rest > 0 || self.total.is_none());
        let mut parts = vec![self.stage.clone()];
        match share.zip(self.total) {
            Some((share, total)) => {
                parts.push(format!("{:2}% of {}", (share * 100.0) as u8, amount(total)));
            }
            None => parts.extend((self.done > 0).then(|| amount(self.done))),
        }
        parts.push(if is_moving && rest > 0 {
            let left = Duration::from_secs(rest.div_ceil(self.per_second).min(u32::MAX.into()));
            format!("{:#} left", HumanDuration(left))
        } else {
            format!("{:#} so far", HumanDuration(self.spent))
        });
        parts.extend(is_moving.then(|| format!("{}/s", amount(self.per_second))));
        while parts.len() > 1 && layout::width(&parts.join("  ")) > room {
            parts.pop();
        }

        let length = if room >= 95 { 30 } else { 10 };
        if let Some(share) = share.filter(|_| layout::width(&parts.join("  ")) + length + 2 <= room)
        {
            let full = (share * length as f64) as usize;
            let (done, rest) = (style("━".repeat(full)), style("─".repeat(length - full)));
            parts.insert(1, format!("{}{}", done.for_stderr().cyan(), rest.for_stderr().dim()));
        }
        parts[0] = layout::cut(&self.stage, room).into_owned();
        parts.join("  ")
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        Unit::Rows,
        2000,
        Some(5000),
        75,
        "work  ━━━━──────  40% of 5,000 rows  3s left  1,024 rows/s"
    )]
    #[case(Unit::Rows, 2000, Some(5000), 35, "work  40% of 5,000 rows  3s left")]
    #[case(Unit::Rows, 2000, Some(5000), 3, "wo…")]
    #[case(Unit::Rows, 9000, Some(5000), 75, "work  ━━━━━━━━━━  100% of 5,000 rows  2s so far")]
    #[case(Unit::Bytes, 2048, None, 75, "work  2.0 KiB  2s so far  1.0 KiB/s")]
    fn the_line_fits(
        #[case] unit: Unit,
        #[case] done: u64,
        #[case] total: Option<u64>,
        #[case] room: usize,
        #[case] expected: &str,
    ) {
        let (stage, spent) = ("work".into(), Duration::from_secs(2));
        let line = Reading { stage, unit, done, total, per_second: 1024, spent }.line(room);
        assert_eq!(console::strip_ansi_codes(&line), expected);
    }
}
