//! The project's chores, run as `cargo xtask TASK`.

mod bench;
mod checks;
mod codegen;
mod fuzz;
mod package;
mod python;
mod stress;
mod surface;
mod tour;
mod workspace;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::workspace::Workspace;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: cargo xtask TASK

  tour [FILE]            build the pennon program and walk FILE, or a sample, through it
  test                   run the Rust tests, then build the Python module and run its tests
  ci                     run the tests and every other check; needs minio
  bench [OPTION]…        time pennon beside pylance, Vortex and Parquet; --help lists the options
  stress                 run the long checks of races, crashes, damage and limits; needs strace
  stress races SEEDS     replay one schedule, or run a range of them such as 0..5000
  stress NAME [OPTION]…  run one of crashes, damage, disk, grow, kill, limits and race
  fuzz [TARGET]…         fuzz each target, or those named, for PENNON_FUZZ_SECONDS (600)
  surface                record additions to the public interfaces
  package                build the crates and the wheel, and try each way of installing them
  codegen [--check]      regenerate the Rust for protos/, or fail if it is stale";

fn main() -> ExitCode {
    if std::env::var_os(fuzz::AS_COMPILER).is_some() {
        return fuzz::compile();
    }
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let task: &dyn Fn(&Workspace) -> Result = match words[..] {
        ["tour"] | ["tour", _] => {
            &|workspace| tour::run(workspace, arguments.get(1).map(Path::new))
        }
        ["test"] => &checks::test,
        ["ci"] => &checks::ci,
        ["bench", ..] => &|workspace| bench::compare(workspace, &words[1..]),
        ["stress", ..] => &|workspace| stress::run_some(workspace, &words[1..]),
        ["fuzz", ..] => &|workspace| fuzz::run_some(workspace, &words[1..]),
        ["surface"] => &surface::record,
        ["package"] => &package::all,
        ["codegen"] => &|workspace| codegen::run(&workspace.root, false),
        ["codegen", "--check"] => &|workspace| codegen::run(&workspace.root, true),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match Workspace::find().and_then(|workspace| task(&workspace)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
