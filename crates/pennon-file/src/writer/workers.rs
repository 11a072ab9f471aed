//! Runs jobs on a few threads, and hands their results back in the order of submission.
//!
//! The threads belong to one writer and start with its first large job. A small file therefore
//! starts none, and a process that forks inherits no pool without threads.

use std::collections::VecDeque;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

/// Smaller jobs take less time than handing them to a thread.
const MIN_SHARED_BYTES: u64 = 128 << 10;
/// Input that may be queued or unclaimed for each thread: enough to work on past one slow page.
const BYTES_PER_THREAD: u64 = 32 << 20;
/// However many threads there are.
const MAX_BYTES: u64 = 512 << 20;

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Workers<T> {
    threads: Option<usize>,
    queue: Option<Sender<Job>>,
    /// Each with the size of its job's input.
    results: VecDeque<(u64, Receiver<thread::Result<T>>)>,
    bytes: u64,
}

impl<T: Send + 'static> Workers<T> {
    pub(super) fn new(threads: Option<usize>) -> Self {
        Self { threads, queue: None, results: VecDeque::new(), bytes: 0 }
    }

    pub(super) fn submit(&mut self, bytes: u64, work: impl FnOnce() -> T + Send + 'static) {
        let (sender, receiver) = channel();
        self.results.push_back((bytes, receiver));
        self.bytes += bytes;
        // A result has no taker once the writer is dropped.
        let job: Job = Box::new(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)))));
        if bytes < MIN_SHARED_BYTES || self.threads() <= 1 {
            return job();
        }
        let threads = self.threads();
        // Sending fails only if no thread could be started.
        if let Err(unsent) = self.queue.get_or_insert_with(|| start(threads)).send(job) {
            unsent.0();
        }
    }

    /// The oldest result, if it is ready or if too much is under way to go on without it.
    pub(super) fn next_due(&mut self) -> Option<T> {
        let limit = (self.threads.unwrap_or(1) as u64).saturating_mul(BYTES_PER_THREAD);
        if self.bytes > limit.min(MAX_BYTES) && self.results.len() > 1 {
            return self.wait();
        }
        let result = self.results.front()?.1.try_recv().ok()?;
        self.claim(result)
    }

    /// The oldest result, or `None` when all have been handed back.
    pub(super) fn wait(&mut self) -> Option<T> {
        let result = self.results.front()?.1.recv().expect("a job always sends its outcome");
        self.claim(result)
    }

    fn claim(&mut self, result: thread::Result<T>) -> Option<T> {
        self.bytes -= self.results.pop_front()?.0;
        Some(result.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    fn threads(&mut self) -> usize {
        *self.threads.get_or_insert_with(|| thread::available_parallelism().map_or(1, NonZero::get))
    }
}

/// Starts threads that work until the returned sender is dropped.
fn start(threads: usize) -> Sender<Job> {
    let (sender, receiver) = channel::<Job>();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..threads {
        let receiver = receiver.clone();
        let next = move || receiver.lock().ok()?.recv().ok();
        let work = move || std::iter::from_fn(next).for_each(|job| job());
        if thread::Builder::new().name("pennon-encode".into()).spawn(work).is_err() {
            break;
        }
    }
    sender
}
