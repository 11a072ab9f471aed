//! Lets one writer run at a time, and picks the next at each request to the store.
//!
//! A writer is a thread with no tokio runtime, so all that it does happens on that thread. The
//! seed therefore fixes the order of all requests, and which of them fail.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::thread;

use fastrand::Rng;
use futures::FutureExt;
use futures::future::{BoxFuture, poll_fn};
use pennon::object_store::memory::InMemory;
use pennon::object_store::path::Path;
use pennon::object_store::{ObjectMeta, ObjectStoreExt, PutMode, PutPayload};
use pennon_table::layout::Naming;
use pollster::block_on;

use crate::gated::{Fate, Gate, Verb};

pub(super) struct Scheduler {
    state: Mutex<State>,
    /// One for each writer.
    turns: Vec<Condvar>,
    /// Every file that the store has ever had, so that a version can be read after its cleanup.
    pub(super) archive: Arc<InMemory>,
}

pub(super) struct State {
    rng: Rng,
    /// The chances that another writer goes next, and that a request goes wrong.
    switch: f64,
    fault: f64,
    running: usize,
    unfinished: Vec<usize>,
    pub(super) writers: Vec<Writer>,
    /// Each new version, with the number of the operation that made it.
    pub(super) commits: Vec<(u64, usize)>,
    pub(super) trace: Vec<String>,
    /// Names are random, so files are told apart by the order in which they came.
    numbers: HashMap<String, usize>,
}

#[derive(Clone, Default)]
pub(super) struct Writer {
    pub(super) operation: usize,
    /// Whether a request of this operation has gone wrong.
    pub(super) has_faults: bool,
    /// No more requests of this operation arrive.
    is_dead: bool,
}

impl Scheduler {
    pub(super) fn new(
        mut rng: Rng,
        writers: usize,
        archive: Arc<InMemory>,
        files: &[String],
    ) -> Self {
        let state = State {
            switch: rng.choice([0.02, 0.05, 0.15, 0.4, 1.0]).unwrap(),
            fault: rng.choice([0.0, 0.0, 0.01]).unwrap(),
            running: rng.usize(..writers),
            rng,
            unfinished: (0..writers).collect(),
            writers: vec![Writer::default(); writers],
            commits: Vec::new(),
            trace: Vec::new(),
            numbers: files.iter().cloned().zip(0..).collect(),
        };
        let turns = (0..writers).map(|_| Condvar::new()).collect();
        Self { state: Mutex::new(state), turns, archive }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, writer: usize, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let waited = self.turns[writer].wait_while(state, |state| state.running != writer);
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    fn hand_on(&self, state: &mut State) {
        if let Some(&next) = state.rng.choice(&state.unfinished) {
            state.running = next;
            self.turns[next].notify_one();
        }
    }
}

/// A writer's place in the schedule.
pub(super) struct Seat {
    scheduler: Arc<Scheduler>,
    writer: usize,
}

impl Seat {
    /// Runs a writer from its first turn on, and then lets the others go on, even after a panic.
    pub(super) fn take<T>(
        scheduler: &Arc<Scheduler>,
        writer: usize,
        work: impl FnOnce(Arc<Self>) -> T,
    ) -> thread::Result<T> {
        drop(scheduler.wait(writer, scheduler.state()));
        let seat = Arc::new(Self { scheduler: scheduler.clone(), writer });
        let done = catch_unwind(AssertUnwindSafe(|| work(seat)));
        let mut state = scheduler.state();
        state.unfinished.retain(|&other| other != writer);
        scheduler.hand_on(&mut state);
        done
    }

    pub(super) fn begin(&self, operation: usize) {
        self.scheduler.state().writers[self.writer] = Writer { operation, ..Writer::default() };
    }

    fn request(&self, verb: Verb, path: &str) -> Fate {
        let (scheduler, mut state) = (&self.scheduler, self.scheduler.state());
        if state.rng.f64() < state.switch {
            scheduler.hand_on(&mut state);
            state = scheduler.wait(self.writer, state);
        }
        let State { rng, fault, writers, trace, numbers, .. } = &mut *state;
        let (writer, mut fate) = (&mut writers[self.writer], Fate::Served);
        // A failed put of a manifest is waited for in real time, unless its writer dies of it.
        if rng.f64()
            < *fault * if path.ends_with(".manifest") && verb == Verb::Put { 15.0 } else { 1.0 }
        {
            fate = if rng.bool() { Fate::ReplyLost } else { Fate::Failed };
            writer.has_faults = true;
        }
        if writer.is_dead {
            fate = Fate::Failed;
        }
        writer.is_dead |= fate != Fate::Served
            && (path.ends_with(".manifest") && fate == Fate::Failed || rng.u8(..3) == 0);

        let next = numbers.len();
        let file = match (path.split_once('/'), version_of(path)) {
            (_, Some(version)) => format!("version {version}"),
            (Some((folder, _)), _) if !path.ends_with(".json") => {
                format!("{folder}/#{}", numbers.entry(path.into()).or_insert(next))
            }
            _ => path.into(),
        };
        trace.push(format!("operation {}: {verb:?} {file}: {fate:?}", writer.operation));
        fate
    }
}

impl Gate for Seat {
    fn admit(&self, verb: Verb, path: &str) -> BoxFuture<'_, Fate> {
        // A request that waits lets those that were sent beside it arrive first.
        let mut waits = if verb == Verb::Put { 0 } else { self.scheduler.state().rng.u8(..3) };
        let path = path.to_owned();
        let admit = poll_fn(move |context| {
            let Some(left) = waits.checked_sub(1) else {
                return Poll::Ready(self.request(verb, &path));
            };
            waits = left;
            context.waker().wake_by_ref();
            Poll::Pending
        });
        admit.boxed()
    }

    fn stored(&self, path: &Path, bytes: PutPayload, mode: &PutMode) {
        block_on(self.scheduler.archive.put(path, bytes)).unwrap();
        if let (Some(version), PutMode::Create) = (version_of(path.as_ref()), mode) {
            let mut state = self.scheduler.state();
            let operation = state.writers[self.writer].operation;
            state.commits.push((version, operation));
        }
    }

    fn arrange(&self, files: &mut [ObjectMeta]) {
        let state = self.scheduler.state();
        files.sort_by_key(|file| state.numbers.get(file.location.as_ref()));
    }
}

fn version_of(path: &str) -> Option<u64> {
    Some(Naming::parse(path.strip_prefix("_versions/")?)?.1)
}
