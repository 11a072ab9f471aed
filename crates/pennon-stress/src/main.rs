//! The long runs, which `cargo xtask stress` starts.

use std::ops::Range;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;

use pennon_stress::failures::{self, Fault, Place};
use pennon_stress::races::{self, Tally};
use pennon_stress::{Start, power};

fn main() -> ExitCode {
    let words = Vec::from_iter(std::env::args().skip(1));
    match (
        Vec::from_iter(words.iter().map(String::as_str)).as_slice(),
        words.get(1).and_then(|it| seeds(it)),
    ) {
        (["races", _], Some(seeds)) => run_races(seeds),
        (["crashes"], _) => run_crashes(),
        _ => {
            eprintln!("usage: pennon-stress races SEED | races FIRST..END | crashes");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

fn seeds(text: &str) -> Option<Range<u64>> {
    match text.split_once("..") {
        Some((first, end)) => Some(first.parse().ok()?..end.parse().ok()?),
        None => text.parse().ok().map(|seed| seed..seed + 1),
    }
}

fn run_races(seeds: Range<u64>) {
    let (tally, schedules) = (Mutex::new(Tally::default()), seeds.clone().count());
    in_parallel(seeds, |seed| {
        let (one, trace) = races::run(seed);
        if schedules == 1 {
            println!("{}", trace.join("\n"));
        } else if seed % 100 == 0 {
            assert!(trace == races::run(seed).1, "seed {seed} does not replay");
        }
        *tally.lock().unwrap() += one;
    });
    println!("races PASS schedules={schedules} {:?}", tally.into_inner().unwrap());
}

fn run_crashes() {
    let (nothing, create) = Start::nothing();
    let of = |(seed, start): (u64, &'static Start)| {
        start.operations(seed).into_iter().map(move |it| (start, it))
    };
    let mut cases = vec![(&nothing, create)];
    (0..).zip(Start::all()).flat_map(of).for_each(|case| cases.push(case));
    let (counts, operations) = (Mutex::new((0, 0)), cases.len());
    in_parallel(cases.into_iter(), |(start, operation)| {
        let mut trials = 0;
        for place in [Place::Disk, Place::ObjectStore] {
            for fault in [Fault::Failure, Fault::LostReply, Fault::Full] {
                trials += failures::at_every_call(start, &operation, place, fault);
            }
        }
        let cuts = power::at_every_step(start, &operation);
        let mut counts = counts.lock().unwrap();
        *counts = (counts.0 + trials, counts.1 + cuts);
    });
    let (trials, cuts) = counts.into_inner().unwrap();
    println!("crashes PASS operations={operations} faults={trials} power_cuts={cuts}");
}

/// A writer that has lost a race sleeps, so there are more threads than cores. One that has found
/// a fault stops, and the others go on.
fn in_parallel<T>(cases: impl Iterator<Item = T> + Send, check: impl Fn(T) + Sync) {
    let cases = Mutex::new(cases);
    let next = || cases.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..3 * thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(&check));
        }
    });
}
