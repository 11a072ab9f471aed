//! Works on the items of an iterator on all cores, and gives the results in order.

use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

/// The items come one at a time, so more threads than this would only wait for theirs.
const MAX_THREADS: usize = 8;
/// How many results may wait for each thread.
const AHEAD: usize = 4;

pub(super) struct InOrder<T> {
    /// A place for each result, where `None` says that there are no more.
    places: Option<Receiver<Receiver<Option<T>>>>,
    threads: Vec<JoinHandle<()>>,
}

impl<T: Send + 'static> InOrder<T> {
    /// A thread works on the item that it took, which is then still in its cache.
    pub fn new<I: Iterator + Send + 'static>(
        items: I,
        work: impl Fn(I::Item) -> T + Send + Sync + 'static,
    ) -> Self {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (queue, places) = sync_channel(count * AHEAD);
        let shared = Arc::new((Mutex::new((items.fuse(), queue)), work));
        let spawn = |_| {
            let shared = shared.clone();
            thread::spawn(move || {
                while let Ok(mut turn) = shared.0.lock() {
                    let (answer, place) = sync_channel(1);
                    if turn.1.send(place).is_err() {
                        break;
                    }
                    let item = turn.0.next();
                    drop(turn);
                    let is_last = item.is_none();
                    if answer.send(item.map(&shared.1)).is_err() || is_last {
                        break;
                    }
                }
            })
        };
        Self { places: Some(places), threads: (0..count).map(spawn).collect() }
    }
}

impl<T> Iterator for InOrder<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let answer = self.places.as_ref()?.recv().and_then(|place| place.recv());
        // A thread that has panicked must not pass for the end of the items.
        let result = answer.expect("a thread that reads the files has failed");
        if result.is_none() {
            self.places = None;
        }
        result
    }
}

impl<T> InOrder<T> {
    /// Stops the threads, and waits for them.
    pub fn stop(&mut self) {
        self.places = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl<T> Drop for InOrder<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
