//! Decides whether a pending transaction still holds after the commits that got in before it.

mod indexes;
mod metadata;
mod rebase;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use pennon_format::FragmentId;
use roaring::RoaringBitmap;
use snafu::Snafu;

pub use self::rebase::Rebased;
use super::{Committed, Transaction};
use crate::Manifest;

/// Why a transaction cannot be committed after another.
#[derive(Clone, Debug, PartialEq, Eq, Snafu)]
#[snafu(display(
    "this {ours} conflicts with version {version}, which {reason}; {}",
    if *retryable { "it can be retried on the latest version" } else { "the two are incompatible" }
))]
#[non_exhaustive]
pub struct Conflict {
    /// The version that got in first.
    pub version: u64,
    /// The name of the pending operation.
    pub ours: &'static str,
    /// The name of the committed operation, or `Unknown`.
    pub theirs: &'static str,
    /// What that version did.
    pub reason: String,
    /// Whether doing the work again on the latest version gives what the caller meant.
    pub retryable: bool,
}

enum Collision {
    Retryable(String),
    Incompatible(String),
}
use Collision::{Incompatible, Retryable};

type Outcome = Result<(), Collision>;

/// Tests one transaction against each version after the one that it read, oldest first.
///
/// Before each attempt, [`examine`](Self::examine) the new versions, load the deletions of the
/// [`contested`](Self::contested) fragments, and commit what [`rebase`](Self::rebase) gives.
#[derive(Debug)]
pub struct ConflictCheck<'a> {
    ours: &'a Transaction,
    examined: u64,
    /// The fragments that we change or remove.
    touched: BTreeSet<FragmentId>,
    /// The version that we read, and the rows that we delete from it or move.
    rows: Option<(&'a Manifest, &'a BTreeMap<FragmentId, RoaringBitmap>)>,
    /// The fragments in which only the rows can tell, with the last version that deleted some
    /// and the name of its operation.
    contested: BTreeMap<FragmentId, (u64, &'static str)>,
    /// The fields in our files that some commit has dropped since.
    dropped: BTreeSet<i32>,
    /// Whether the caller looks for our new keys among the rows of others.
    keys_are_checked: bool,
}

impl<'a> ConflictCheck<'a> {
    /// A check that has examined nothing after `ours.read_version`.
    pub fn new(ours: &'a Transaction) -> Self {
        let (examined, touched) = (ours.read_version, rules::touched(&ours.operation));
        let (rows, contested, dropped) = Default::default();
        Self { ours, examined, touched, rows, contested, dropped, keys_are_checked: false }
    }

    /// Tells it whether the caller reads the rows that others add, and looks for our new keys in
    /// them. The filter of an `Update`, which can only say "perhaps", then serves other writers alone.
    #[must_use]
    pub fn with_keys_checked(self, keys_are_checked: bool) -> Self {
        Self { keys_are_checked, ..self }
    }

    /// Tells it the physical offsets that our `Delete` or `Update` deletes or moves, and the
    /// version that it read. Without them, any fragment that another one changed is a conflict.
    #[must_use]
    pub fn with_affected_rows(
        self,
        read: &'a Manifest,
        rows: &'a BTreeMap<FragmentId, RoaringBitmap>,
    ) -> Self {
        Self { rows: Some((read, rows)), ..self }
    }

    /// The newest version that the transaction is known to be compatible with.
    pub fn examined(&self) -> u64 {
        self.examined
    }

    /// Examines `version`, whose transaction is `theirs` if it can be found. A version that was
    /// examined before passes. One that was skipped, or has no transaction, could have done
    /// anything, and is a retryable conflict.
    pub fn examine(&mut self, version: u64, theirs: Option<&Committed>) -> Result<(), Conflict> {
        if version <= self.examined {
            return Ok(());
        }
        let next = self.examined + 1;
        let theirs = theirs.filter(|_| version == next);
        let outcome = match theirs {
            Some(theirs) => self.compare(theirs),
            None if version == next => Err(Retryable("has no record of what it did".into())),
            None => Err(Retryable("has been cleaned up".into())),
        };
        let (retryable, reason) = match outcome {
            Ok(()) => {
                self.examined = version;
                return Ok(());
            }
            Err(Retryable(reason)) => (true, reason),
            Err(Incompatible(reason)) => (false, reason),
        };
        let theirs = theirs.map_or("Unknown", Committed::operation_name);
        Err(Conflict { version: next, ours: self.ours.operation.name(), theirs, reason, retryable })
    }
}
