//! `test` and `ci`. Everything is built in the dev profile, so the steps share their dependencies.

use crate::python::{Environment, PACKAGE};
use crate::workspace::{Workspace, output, run};
use crate::{Result, codegen};

/// For a crate, how the names start of the crates that it must build without.
const KEPT_OUT: [(&str, &[&str]); 2] = [
    ("pennon", &["datafusion", "lance", "prost-build", "protoc"]),
    ("pennon-file", &["tokio", "object_store"]),
];

pub(crate) fn test(workspace: &Workspace) -> Result {
    run(&mut workspace.cargo("test --workspace"))?;
    let python = Environment::ready(workspace)?;
    let manifest = format!("{PACKAGE}/Cargo.toml");
    run(python.tool("maturin").args([
        "develop",
        "--profile",
        "dev",
        "--manifest-path",
        &manifest,
    ]))?;
    run(python.tool("pytest").arg(format!("{PACKAGE}/tests")))
}

/// The quick checks come first.
pub(crate) fn ci(workspace: &Workspace) -> Result {
    run(&mut workspace.cargo("fmt --all --check"))?;
    codegen::run(&workspace.root, true)?;
    dependencies(workspace)?;
    let python = Environment::ready(workspace)?;
    run(python.tool("ruff").args(["check", "."]))?;
    run(python.tool("ruff").args(["format", "--check", "."]))?;
    run(python.tool("mypy").current_dir(workspace.root.join(PACKAGE)).arg("python/pennon"))?;
    run(&mut workspace.cargo("clippy --workspace --all-targets -- --deny warnings"))?;
    run(workspace.cargo("doc --workspace --no-deps").env("RUSTDOCFLAGS", "--deny warnings"))?;
    test(workspace)
}

fn dependencies(workspace: &Workspace) -> Result {
    for (package, kept_out) in KEPT_OUT {
        let tree = format!("tree --package {package} --edges normal,build --prefix none");
        let tree = output(&mut workspace.cargo(&tree))?;
        if let Some(found) = tree.lines().find(|line| kept_out.iter().any(|n| line.starts_with(n)))
        {
            return Err(format!("{package} must build without {found}").into());
        }
    }
    Ok(())
}
