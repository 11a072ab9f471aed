//! Reads all that some versions of a table need, and reports what is damaged.
//!
//! Values are read as a scan reads them, so what passes here can be read, and each checksum that a
//! read would meet is met. Nothing is taken from the caller's session, and nothing is left in it.

mod data;
mod fragments;
mod indexes;
mod inspector;
mod report;
mod run;
mod sweep;

use futures::future::BoxFuture;

pub use self::report::{Damage, DamagedRows, Verification};
use crate::progress::Reporter;
use crate::{Dataset, FileKind, Location, Result, setters};

/// Checks a table when awaited, and changes nothing. Made by [`Dataset::verify`] and
/// [`Dataset::verify_at`].
///
/// Damage is part of the result. An error means that the store failed, or that there is no such
/// table or version.
#[derive(Debug)]
#[must_use = "nothing is verified until this is awaited"]
pub struct Verify {
    location: Location,
    version: Option<u64>,
    all_versions: bool,
    reporter: Reporter,
}

impl Dataset {
    /// Checks every checksum and invariant of this version.
    pub fn verify(&self) -> Verify {
        Self::verify_at(self.store()).version(self.version())
    }

    /// Checks the latest version of a table, even one that is too damaged to open.
    pub fn verify_at(location: impl Into<Location>) -> Verify {
        let reporter = Reporter::default();
        Verify { location: location.into(), version: None, all_versions: false, reporter }
    }
}

impl Verify {
    /// Checks this version instead.
    pub fn version(mut self, version: u64) -> Self {
        self.version = Some(version);
        self
    }

    /// Checks every version that the table has. Values that several share are read once.
    pub fn all_versions(mut self, all: bool) -> Self {
        self.all_versions = all;
        self
    }

    setters::progress!(
        /// The stages start again for each older version that has more to check.
        reporter
    );
}

impl IntoFuture for Verify {
    type Output = Result<Verification>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(run::run(self))
    }
}
