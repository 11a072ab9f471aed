//! Runs futures on the calling thread, without the GIL, until they end or Ctrl-C arrives.
//!
//! This is not tokio's `block_on`, which may not nest: a write polls the user's iterator, and that
//! often reads another table.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::error::OrRaise;
use crate::fork::{set_working, while_working};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Only a thread with the GIL takes this lock, so no fork finds it taken.
static CURRENT: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);

pub(crate) fn is_started(_holds_gil: Python<'_>) -> bool {
    let current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    current.is_some_and(|(owner, _)| owner == std::process::id())
}

/// This process's runtime. The parent's has no threads after a fork, and is never dropped.
fn runtime(_holds_gil: Python<'_>) -> PyResult<&'static Runtime> {
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    match *current {
        Some((owner, runtime)) if owner == process => Ok(runtime),
        _ => {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.on_thread_unpark(|| _ = set_working(true));
            builder.on_thread_park(|| _ = set_working(false));
            let runtime = builder.thread_name("pennon").enable_all().build()?;
            Ok(current.insert((process, Box::leak(Box::new(runtime)))).1)
        }
    }
}

struct Alarm {
    sleeper: Thread,
    rang: AtomicBool,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.rang.store(true, Ordering::Release);
        self.sleeper.unpark();
    }
}

/// Waits for a call of pennon's, and raises its error.
pub(crate) fn run<T: Send>(
    py: Python<'_>,
    call: impl IntoFuture<Output = pennon::Result<T>, IntoFuture: Send>,
) -> PyResult<T> {
    wait(py, call.into_future())?.or_raise()
}

/// The future's output. If a signal handler raises, the future is dropped.
pub(crate) fn wait<F>(py: Python<'_>, future: F) -> PyResult<F::Output>
where
    F: Future<Output: Send> + Send,
{
    let runtime = runtime(py)?;
    py.detach(|| {
        let _context = runtime.enter();
        let alarm = Arc::new(Alarm { sleeper: thread::current(), rang: AtomicBool::new(false) });
        let waker = Waker::from(alarm.clone());
        let mut future = pin!(future);
        let mut checked = Instant::now();
        loop {
            let poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(output) = while_working(true, poll) {
                return Ok(output);
            }
            loop {
                if checked.elapsed() >= SIGNAL_INTERVAL {
                    Python::try_attach(|py| py.check_signals()).transpose()?;
                    checked = Instant::now();
                }
                if alarm.rang.swap(false, Ordering::Acquire) {
                    break;
                }
                thread::park_timeout(SIGNAL_INTERVAL);
            }
        }
    })
}
