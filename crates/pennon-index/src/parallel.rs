//! Spreads jobs over scoped threads.

use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread;

use tokio::runtime::Handle;

use crate::Result;

/// Fewer rows than this take less time than starting a thread for them.
const ROWS_PER_THREAD: usize = 16 << 10;

/// How many of `threads` are worth starting for `rows` rows.
pub(crate) fn threads_for(rows: usize, threads: usize) -> usize {
    threads.min(rows / ROWS_PER_THREAD).max(1)
}

/// The outcome of each job, in order. The calling thread is one of `threads`.
pub(crate) fn parallel<J: Send, T: Send>(
    jobs: impl IntoIterator<Item = J>,
    threads: usize,
    work: impl Fn(J) -> T + Sync,
) -> Vec<T> {
    if threads <= 1 {
        return jobs.into_iter().map(work).collect();
    }
    let jobs = Vec::from_iter(jobs);
    let helpers = 1..threads.min(jobs.len());
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let run = || std::iter::from_fn(next).map(|(n, job)| (n, work(job))).collect::<Vec<_>>();
    // A file in an object store is written through the caller's runtime.
    let runtime = Handle::try_current().ok();
    let help = || {
        let _entered = runtime.as_ref().map(Handle::enter);
        run()
    };
    let mut done = thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let start = |_| thread::Builder::new().spawn_scoped(scope, help).ok();
        let helpers: Vec<_> = helpers.filter_map(start).collect();
        let mut done = run();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(n, _)| *n);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Like [`parallel`], for work that can fail. Every job is done even so.
pub(crate) fn try_parallel<J: Send, T: Send>(
    jobs: impl IntoIterator<Item = J>,
    threads: usize,
    work: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    parallel(jobs, threads, work).into_iter().collect()
}
