//! Builds the crates and the wheel, and tries each way of installing them.

mod routes;

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::python::{Environment, PACKAGE};
use crate::workspace::{Workspace, run};

pub(crate) fn all(workspace: &Workspace) -> Result {
    let folder = workspace.target.join("package");
    // Cargo refuses uncommitted changes here, so the packages and the git routes hold the same code.
    let mut package = workspace.cargo("package --locked");
    run(package.args(workspace.published.iter().flat_map(|name| ["--package", name])))?;

    let wheels = folder.join("wheel");
    if wheels.exists() {
        fs::remove_dir_all(&wheels)?;
    }
    let manifest = format!("{PACKAGE}/Cargo.toml");
    let build = ["build", "--release", "--locked", "--manifest-path", &manifest, "--out"];
    run(Environment::ready(workspace)?.tool("maturin").args(build).arg(&wheels))?;
    let wheel = files_in(&wheels)?.pop().ok_or("maturin built no wheel")?;

    routes::try_all(workspace, &folder, &wheel)?;
    println!("\nEvery route works. The crates and the wheel are in {}.", folder.display());
    Ok(())
}

/// The files at any depth below `folder`.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => files.extend(files_in(&path)?),
            path => files.push(path),
        }
    }
    Ok(files)
}
