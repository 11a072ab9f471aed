//! Runs every kind of [`Operation`] through races, failing stores and power cuts, and holds what is
//! left against a model. Each check panics with what it has found.

pub mod failures;
mod files;
mod gated;
pub mod hostile;
mod model;
mod operation;
pub mod power;
pub mod races;
mod start;

pub use operation::Operation;
pub use start::Start;

/// Runs `check`, and says which `trial` it was if it panics.
fn noting<T>(trial: &str, check: impl FnOnce() -> T) -> T {
    let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
    checked.unwrap_or_else(|_| panic!("that was in {trial}"))
}

/// In memory if the platform offers that, since no trial needs its syncs to reach a device.
fn scratch_folder() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}
