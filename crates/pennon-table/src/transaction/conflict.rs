//! Decides whether a pending transaction still holds after the commits that got in before it.

use std::collections::{BTreeMap, BTreeSet};

use pennon_format::pb::file::Field;
use pennon_format::pb::table::transaction::Operation as Theirs;
use snafu::Snafu;

use super::{Committed, Operation, Transaction};
use crate::Fragment;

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

/// Tests one transaction against each version after the one that it read, oldest first.
#[derive(Debug)]
pub struct ConflictCheck<'a> {
    ours: &'a Transaction,
    examined: u64,
    /// The fields in our files that some commit has dropped since.
    dropped: BTreeSet<i32>,
}

impl<'a> ConflictCheck<'a> {
    /// A check that has examined nothing after `ours.read_version`.
    pub fn new(ours: &'a Transaction) -> Self {
        Self { ours, examined: ours.read_version, dropped: BTreeSet::new() }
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
            Some(theirs) => self.compare(theirs.0.operation.as_ref()),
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

    fn compare(&mut self, theirs: Option<&Theirs>) -> Result<(), Collision> {
        match (&self.ours.operation, theirs) {
            (_, None) => Err(Incompatible("did something that pennon does not know".into())),
            (_, Some(Theirs::Composite(_))) => Err(Retryable("did several things at once".into())),
            (_, Some(Theirs::UpdateMemWalState(_))) => {
                Err(Incompatible("changed the write-ahead log".into()))
            }
            (Operation::Append { fragments }, Some(theirs)) => self.append(fragments, theirs),
            (Operation::Overwrite { config, .. }, Some(theirs)) => overwrite(config, theirs),
        }
    }

    fn append(&mut self, fragments: &[Fragment], theirs: &Theirs) -> Result<(), Collision> {
        let (schema, preserves_nullability) = match theirs {
            Theirs::Overwrite(_) => return Err(Incompatible("overwrote the table".into())),
            Theirs::Restore(restore) => {
                return Err(Incompatible(format!("restored version {}", restore.version)));
            }
            Theirs::Merge(merge) => (&merge.schema, merge.preserves_nullability),
            Theirs::Project(project) => (&project.schema, project.preserves_nullability),
            _ => return Ok(()),
        };
        if !preserves_nullability {
            return Err(Retryable("requires values where the new rows may have nulls".into()));
        }
        // Lance lets the next two pass. The first would show our values under another column's
        // name, and the second would read as null what we wrote.
        if let Some(Field { name, .. }) = schema.iter().find(|f| self.dropped.contains(&f.id)) {
            return Err(Retryable(format!("gave column {name:?} the id of a dropped one")));
        }
        let kept: BTreeSet<i32> = schema.iter().map(|field| field.id).collect();
        let files = fragments.iter().flat_map(Fragment::files);
        let written = files.flat_map(|file| file.columns().fields()).map(|field| field.0);
        for field in written.filter(|id| *id >= 0 && !kept.contains(id)) {
            if self.dropped.insert(field) && matches!(theirs, Theirs::Merge(_)) {
                self.dropped.remove(&field);
                return Err(Retryable("changed the type of a column in the new rows".into()));
            }
        }
        Ok(())
    }
}

fn overwrite(config: &BTreeMap<String, String>, theirs: &Theirs) -> Result<(), Collision> {
    let keys: Vec<&String> = match theirs {
        Theirs::Overwrite(overwrite) => overwrite.config_upsert_values.keys().collect(),
        Theirs::UpdateConfig(update) => {
            let entries = update.config_updates.iter().flat_map(|map| &map.update_entries);
            let old_style = update.upsert_values.keys().chain(&update.delete_keys);
            entries.map(|entry| &entry.key).chain(old_style).collect()
        }
        _ => return Ok(()),
    };
    match keys.into_iter().find(|key| config.contains_key(*key)) {
        Some(key) => Err(Incompatible(format!("also changed the config key {key:?}"))),
        None if matches!(theirs, Theirs::Overwrite(_)) => {
            Err(Retryable("also overwrote or created the table".into()))
        }
        None => Ok(()),
    }
}
