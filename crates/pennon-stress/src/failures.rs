//! Fails each call that an operation makes to its store, one after another.

use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use pennon::{Dataset, Error, Result, Store};
use pennon_io::probe::{self, Call, Probe};
use pennon_table::layout::HINT_PATH;
use pollster::block_on;

use crate::files::Files;
use crate::gated::{Fate, Gate, Gated, Verb};
use crate::{Operation, Start};

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// One call fails.
    Failure,
    /// One call that changes something takes effect, and reports a failure.
    LostReply,
    /// From some call on there is no room, though files can still be read and removed.
    Full,
}

/// Where the table is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// In a local folder.
    Disk,
    /// In an object store, with requests under way side by side.
    ObjectStore,
}

struct Saboteur {
    fault: Fault,
    /// The calls that go through before the fault, and the call that it has struck first.
    state: Mutex<(usize, Option<String>)>,
}

impl Saboteur {
    fn strikes(&self, verb: Verb, call: impl FnOnce() -> String) -> bool {
        match (self.fault, verb) {
            (Fault::Failure, _) | (_, Verb::Put) | (Fault::LostReply, Verb::Delete) => {}
            _ => return false,
        }
        match &mut *self.state.lock().unwrap() {
            (_, Some(_)) => return self.fault == Fault::Full,
            (0, struck) => *struck = Some(format!("{verb:?} {}", call())),
            (spared, _) => {
                *spared -= 1;
                return false;
            }
        }
        true
    }

    fn on_disk(&self, call: Call<'_>) -> io::Result<()> {
        let verb = match call {
            Call::Look(_) => Verb::Get,
            Call::Remove(_) => Verb::Delete,
            // A file system that says that it made no file is believed.
            Call::Create(_) if self.fault == Fault::LostReply => return Ok(()),
            _ => Verb::Put,
        };
        match self.strikes(verb, || format!("{call:?}")) {
            true if self.fault == Fault::Full => Err(io::ErrorKind::StorageFull.into()),
            true => Err(io::Error::other("injected failure")),
            false => Ok(()),
        }
    }
}

impl Gate for Saboteur {
    fn admit(&self, verb: Verb, path: &str) -> BoxFuture<'_, Fate> {
        let fate = if self.fault == Fault::LostReply { Fate::ReplyLost } else { Fate::Failed };
        ready(if self.strikes(verb, || path.into()) { fate } else { Fate::Served }).boxed()
    }
}

struct OnDisk(Arc<Saboteur>);

impl Probe for OnDisk {
    fn before(&self, call: Call<'_>) -> io::Result<()> {
        if self.0.fault == Fault::LostReply { Ok(()) } else { self.0.on_disk(call) }
    }

    fn after(&self, call: Call<'_>) -> io::Result<()> {
        if self.0.fault == Fault::LostReply { self.0.on_disk(call) } else { Ok(()) }
    }
}

/// Lets `fault` strike each call of `operation` in turn, and gives the number of trials.
pub fn at_every_call(start: &Start, operation: &Operation, place: Place, fault: Fault) -> usize {
    for spared in 0.. {
        let saboteur = Arc::new(Saboteur { fault, state: Mutex::new((spared, None)) });
        let (outcome, files) = match place {
            Place::Disk => on_disk(start, operation, saboteur.clone()),
            Place::ObjectStore => in_object_store(start, operation, saboteur.clone()),
        };
        let Some(call) = saboteur.state.lock().unwrap().1.take() else {
            assert_eq!(outcome.unwrap(), start.assert_old_or_new(operation, &files));
            return spared;
        };
        let trial = format!("{}: {operation:?}: {fault:?} at {call}: {outcome:?}", start.name);
        crate::noting(&trial, || {
            judge(start, operation, &outcome, &files, !call.starts_with("Delete"))
        });
    }
    unreachable!("an operation makes only so many calls")
}

fn judge(
    start: &Start,
    operation: &Operation,
    outcome: &Result<u64>,
    files: &Files,
    is_tidy: bool,
) {
    let is_untouched = *files == start.files;
    let version = match is_untouched {
        true => start.version(),
        false => start.assert_old_or_new(operation, files),
    };
    match outcome {
        Ok(acknowledged) => assert_eq!(version, *acknowledged),
        Err(Error::CommitUnknown { .. }) => return,
        Err(error @ Error::Io { .. }) => {
            let message = error.to_string();
            assert!(message.contains("injected failure") || message.contains("no storage space"));
            assert!(version == start.version() || operation.has_steps(), "it has committed");
        }
        Err(_) => panic!("the error does not tell of the failure"),
    }
    if is_tidy && !is_untouched {
        assert_eq!(block_on(strays(start, files, version)), [""; 0], "stray files");
    }
}

/// The new files that no version names.
async fn strays(start: &Start, files: &Files, latest: u64) -> Vec<String> {
    let (store, mut named) = (files.store(), BTreeSet::from([HINT_PATH.to_owned()]));
    for version in start.version() + 1..=latest {
        let table = Dataset::open(&store).version(version).await.unwrap();
        named.extend(table.tracked_files().await.unwrap().into_iter().map(|file| file.path));
    }
    let is_known = |path: &String| {
        named.contains(path) || start.files.0.contains_key(path) || path.starts_with("_refs/tags/v")
    };
    files.0.keys().filter(|path| !is_known(path)).cloned().collect()
}

fn on_disk(start: &Start, operation: &Operation, saboteur: Arc<Saboteur>) -> (Result<u64>, Files) {
    let folder = crate::scratch_folder();
    let store = start.files.on_disk(&folder.path().join("table"));
    let outcome = probe::watch(Rc::new(OnDisk(saboteur)), || block_on(operation.perform(&store)));
    (outcome, Files::of(&store))
}

fn in_object_store(
    start: &Start,
    operation: &Operation,
    saboteur: Arc<Saboteur>,
) -> (Result<u64>, Files) {
    let memory = start.files.in_memory();
    let store = Gated::store(memory.clone(), saboteur);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let outcome = runtime.block_on(async {
        let outcome = operation.perform(&store).await;
        pennon::settle(Duration::from_secs(60)).await;
        outcome
    });
    // This waits for the blocking pool.
    drop(runtime);
    (outcome, Files::of(&Store::from_object_store(memory, "")))
}
