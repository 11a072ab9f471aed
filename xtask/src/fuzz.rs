//! `fuzz`: builds `pennon-fuzz` with libFuzzer, and runs its targets.
//!
//! Only the workspace's own crates are instrumented. That steers the fuzzer into our parsers, and
//! works on a stable compiler.

use std::process::{Command, ExitCode};
use std::{env, fs};

use crate::workspace::{Workspace, run};
use crate::{Result, stress};

/// Set when cargo calls this program in the place of the compiler.
pub(crate) const AS_COMPILER: &str = "PENNON_XTASK_INSTRUMENTS";

const TARGETS: [&str; 7] = ["file", "manifest", "lineage", "ledger", "row_map", "index", "filter"];
const COVERAGE: [&str; 5] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
];

pub(crate) fn compile() -> ExitCode {
    let mut words = env::args_os().skip(1);
    let compiled =
        words.next().map(|rustc| Command::new(rustc).args(words).args(COVERAGE).status());
    if matches!(compiled, Some(Ok(status)) if status.success()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

pub(crate) fn run_some(workspace: &Workspace, chosen: &[&str]) -> Result {
    if let Some(unknown) = chosen.iter().find(|name| !TARGETS.contains(name)) {
        return Err(format!("there is no target {unknown:?}, only {}", TARGETS.join(", ")).into());
    }
    let seconds: u32 = env::var("PENNON_FUZZ_SECONDS").map_or(Ok(600), |text| text.parse())?;
    let mut build = stress::build(workspace, "pennon-fuzz");
    build.args(["--features", "libfuzzer"]);
    run(build.env("RUSTC_WORKSPACE_WRAPPER", env::current_exe()?).env(AS_COMPILER, "1"))?;

    for target in if chosen.is_empty() { &TARGETS } else { chosen } {
        let corpus = workspace.target.join("fuzz").join(target);
        let found = format!("crates/pennon-fuzz/regressions/{target}/");
        fs::create_dir_all(&corpus)?;
        fs::create_dir_all(workspace.root.join(&found))?;
        let mut fuzzer = workspace.command(workspace.program("stress", "pennon-fuzz"));
        fuzzer.env("PENNON_FUZZ_TARGET", target).env("PENNON_FUZZ_SEEDS", &corpus).arg(&corpus);
        fuzzer.args([format!("-max_total_time={seconds}"), format!("-artifact_prefix={found}")]);
        run(fuzzer.args([
            "-timeout=20",
            "-max_len=20000",
            "-len_control=0",
            "-entropic=0",
            "-print_final_stats=1",
        ]))?;
    }
    Ok(())
}
