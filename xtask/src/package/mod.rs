//! Builds the crates and the wheel, and tries each way of installing them.

mod routes;

use std::fs;

use crate::Result;
use crate::python::{Environment, PACKAGE};
use crate::workspace::{Workspace, run};

pub(crate) fn all(workspace: &Workspace) -> Result {
    let folder = workspace.target.join("package");
    // Cargo refuses uncommitted changes here, so the packages and the git routes hold the same code.
    // It would also build each crate's dependencies anew; the routes compile all the packages at once.
    let mut package = workspace.cargo("package --locked --no-verify");
    run(package.args(workspace.published.iter().flat_map(|name| ["--package", name])))?;

    let wheels = folder.join("wheel");
    if wheels.exists() {
        fs::remove_dir_all(&wheels)?;
    }
    let manifest = format!("{PACKAGE}/Cargo.toml");
    let build = ["build", "--release", "--locked", "--manifest-path", &manifest, "--out"];
    run(Environment::ready(workspace)?.tool("maturin").args(build).arg(&wheels))?;
    let wheel = fs::read_dir(&wheels)?.next().ok_or("maturin built no wheel")??.path();

    routes::try_all(workspace, &folder, &wheel)?;
    println!("\nEvery route works. The crates and the wheel are in {}.", folder.display());
    Ok(())
}
