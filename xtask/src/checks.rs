//! `test` and `ci`. Everything is built in the dev profile, so the steps share their dependencies.

use std::collections::BTreeSet;
use std::env::{self, consts::EXE_EXTENSION};
use std::path::PathBuf;

use crate::python::{Environment, PACKAGE};
use crate::workspace::{Workspace, output, run};
use crate::{Result, codegen, surface};

/// For a crate, how the names start of the crates that it must build without.
const KEPT_OUT: [(&str, &[&str]); 2] = [
    ("pennon", &["datafusion", "lance", "prost-build", "protoc", "reqwest", "rustls"]),
    ("pennon-file", &["tokio", "object_store"]),
];

/// The most crates that `pennon` may pull, with those that only its build needs.
const MOST_CRATES: usize = 170;

const NO_SERVER: &str = "put MinIO's `minio` on PATH, or name it in PENNON_MINIO";

/// The S3 server, which the Python suite starts and stops.
fn s3_server() -> Option<PathBuf> {
    let on_path = || {
        let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
        let mut programs = folders.iter().map(|it| it.join("minio").with_extension(EXE_EXTENSION));
        programs.find(|program| program.is_file())
    };
    env::var_os("PENNON_MINIO").filter(|it| !it.is_empty()).map(PathBuf::from).or_else(on_path)
}

pub(crate) fn test(workspace: &Workspace) -> Result {
    run(&mut workspace.cargo("test --workspace"))?;
    let python = Environment::ready(workspace)?;
    python.develop("dev")?;
    let program = workspace.program("debug", "pennon");
    // A file's tests share its servers and tables, so each file stays on one worker.
    let workers = ["--numprocesses", "auto", "--maxprocesses", "8", "--dist", "loadfile"];
    let tests = format!("{PACKAGE}/tests");
    run(python.tool("pytest").args(workers).arg(tests).env("PENNON_PROGRAM", program))?;
    if s3_server().is_none() {
        println!("Left out: test_s3.py, the tests on an S3 server. To run them, {NO_SERVER}.");
    }
    Ok(())
}

/// The quick checks come first.
pub(crate) fn ci(workspace: &Workspace) -> Result {
    s3_server().ok_or(format!("ci leaves nothing out, so it needs an S3 server: {NO_SERVER}"))?;
    run(&mut workspace.cargo("fmt --all --check"))?;
    codegen::run(&workspace.root, true)?;
    dependencies(workspace)?;
    let python = Environment::ready(workspace)?;
    run(python.tool("ruff").args(["check", "."]))?;
    run(python.tool("ruff").args(["format", "--check", "."]))?;
    run(python.tool("mypy").current_dir(workspace.root.join(PACKAGE)).arg("python/pennon"))?;
    run(&mut workspace.cargo("clippy --workspace --all-targets -- --deny warnings"))?;
    // The workspace turns the object stores on, and a dependant may not.
    run(&mut workspace.cargo("clippy --package pennon-io -- --deny warnings"))?;
    document(workspace)?;
    test(workspace)?;
    surface::check(workspace)
}

pub(crate) fn document(workspace: &Workspace) -> Result {
    run(workspace.cargo("doc --workspace --no-deps").env("RUSTDOCFLAGS", "--deny warnings"))
}

fn dependencies(workspace: &Workspace) -> Result {
    for (package, kept_out) in KEPT_OUT {
        let tree = format!("tree --package {package} --edges normal,build --prefix none");
        let tree = output(&mut workspace.cargo(&tree))?;
        if let Some(found) = tree.lines().find(|line| kept_out.iter().any(|n| line.starts_with(n)))
        {
            return Err(format!("{package} must build without {found}").into());
        }
        let pulled = tree.lines().skip(1).map(|line| line.trim_end_matches(" (*)"));
        let pulled = BTreeSet::from_iter(pulled).len();
        if pulled > MOST_CRATES {
            return Err(format!("{package} pulls {pulled} crates, over {MOST_CRATES}").into());
        }
    }
    Ok(())
}
