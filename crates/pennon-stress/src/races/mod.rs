//! A seeded simulation of writers, index builds, rewrites, cleanups and readers on one table.

mod judge;
mod scheduler;

use std::fmt::Write;
use std::ops::AddAssign;
use std::sync::Arc;
use std::thread;

use fastrand::Rng;
use pennon::{Dataset, Result, Store};
use pollster::block_on;

use self::scheduler::{Scheduler, Seat};
use crate::gated::Gated;
use crate::model::Model;
use crate::{Operation, Start};

/// What has happened in some schedules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// Calls of the library.
    pub operations: usize,
    /// Requests to the store.
    pub requests: usize,
    /// New versions.
    pub commits: usize,
    /// Operations that gave up for another's sake.
    pub conflicts: usize,
    /// Operations of which a request failed or lost its reply.
    pub faults: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.operations += other.operations;
        self.requests += other.requests;
        self.commits += other.commits;
        self.conflicts += other.conflicts;
        self.faults += other.faults;
    }
}

/// An operation, or with none a reader, and what came of it.
#[derive(Debug)]
struct Record {
    number: usize,
    operation: Option<Operation>,
    /// The latest version when it began, and when it ended.
    between: (u64, u64),
    outcome: Result<u64>,
    /// What a reader found.
    seen: Option<Model>,
    has_faults: bool,
}

/// Runs one schedule and checks it. Gives each request in order, too.
pub fn run(seed: u64) -> (Tally, Vec<String>) {
    let mut rng = Rng::with_seed(seed);
    let start = rng.choice(Start::all()).unwrap();
    let mut plans = vec![Vec::new(); rng.usize(2..=4)];
    for number in 0..plans.len() + rng.usize(..3) {
        let all = Operation::all(&mut rng, number as i64, start.version());
        let kinds = if rng.u8(..4) == 0 { all.len() } else { Operation::COMMON };
        let operation = (rng.u8(..10) > 0).then(|| all[rng.usize(..kinds)].clone());
        let writer = number % plans.len();
        plans[writer].push((number, operation));
    }
    let memory = start.files.in_memory();
    let scheduler = Scheduler::new(rng, plans.len(), Arc::new(memory.fork()), &start.ages);
    let scheduler = Arc::new(scheduler);

    let work = |seat: Arc<Seat>, writer: usize, plan: Vec<_>| {
        let store = Gated::store(memory.clone(), seat.clone());
        let latest = || scheduler.state().commits.last().map_or(start.version(), |last| last.0);
        let perform = |(number, operation): (usize, Option<Operation>)| {
            seat.begin(number);
            let (first, mut seen) = (latest(), None);
            let outcome = match &operation {
                Some(operation) => block_on(operation.perform(&store)),
                None => block_on(read(&store, &mut seen)),
            };
            let has_faults = scheduler.state().writers[writer].has_faults;
            Record { number, operation, between: (first, latest()), outcome, seen, has_faults }
        };
        Vec::from_iter(plan.into_iter().map(perform))
    };
    let ended = thread::scope(|scope| {
        let scheduler = &scheduler;
        let spawn = |(writer, plan)| {
            scope.spawn(move || Seat::take(scheduler, writer, |seat| work(seat, writer, plan)))
        };
        let writers = Vec::from_iter(plans.iter().cloned().enumerate().map(spawn));
        Vec::from_iter(writers.into_iter().map(|writer| writer.join().unwrap()))
    });

    let mut trial = format!("seed {seed}, which `cargo xtask stress races {seed}` replays");
    write!(trial, "\ntable: {}\nwriters: {plans:?}", start.name).unwrap();
    let mut records = Vec::from_iter(ended.into_iter().flat_map(|it| it.expect(&trial)));
    records.sort_by_key(|record| record.number);
    let mut state = scheduler.state();
    let (commits, trace) = (std::mem::take(&mut state.commits), std::mem::take(&mut state.trace));
    for Record { number, outcome, .. } in &records {
        write!(trial, "\noperation {number}: {outcome:?}").unwrap();
    }
    write!(trial, "\nversions, with their operations: {commits:?}\n{}", trace.join("\n")).unwrap();

    let [store, archive] =
        [memory, scheduler.archive.clone()].map(|it| Store::from_object_store(it, ""));
    crate::noting(&trial, || block_on(judge::all(start, &records, &commits, &store, &archive)));
    let count = |test: fn(&Record) -> bool| records.iter().filter(|record| test(record)).count();
    let tally = Tally {
        operations: records.len(),
        requests: trace.len(),
        commits: commits.len(),
        conflicts: count(|it| matches!(it.outcome, Err(pennon::Error::Conflict { .. }))),
        faults: count(|it| it.has_faults),
    };
    (tally, trace)
}

async fn read(store: &Store, seen: &mut Option<Model>) -> Result<u64> {
    let table = Dataset::open(store).await?;
    *seen = Some(Model::read(&table).await?);
    Ok(table.version())
}
