//! Fits a change of indexes to the version on which it lands.
//!
//! What a transaction says of itself is not enough for this, since a column can get new values in
//! many ways. So each version since a segment was built is compared with the one before it.

use std::collections::BTreeSet;

use pennon_format::{Error, FieldId, FragmentId, Result};
use roaring::RoaringBitmap;

use super::segments::{Index, Refusal};
use super::{CreateIndex, Intent};
use crate::manifest::{is_overlaid, related};
use crate::{
    Committed, Conflict, FragReuseLedger, Fragment, IndexEntry, Manifest, ManifestBuildConfig,
    Operation, Transaction,
};

/// The guard of a [`CreateIndex`], next to its [`ConflictCheck`](crate::ConflictCheck).
///
/// [`examine`](Self::examine) each version after [`examined`](Self::examined), which may be older
/// than the one that the transaction read. Before each attempt, [`fit`](Self::fit) it to the base.
#[derive(Debug)]
pub struct IndexCheck<'a> {
    ours: &'a CreateIndex,
    read_version: u64,
    examined: u64,
    /// For each new segment, the fragments in which its column has changed since it was made.
    stale: Vec<RoaringBitmap>,
}

impl<'a> IndexCheck<'a> {
    /// A check that has examined nothing, if `ours` changes indexes.
    pub fn new(ours: &'a Transaction) -> Option<Self> {
        let Operation::CreateIndex(change) = &ours.operation else { return None };
        let (read_version, stale) =
            (ours.read_version, vec![Default::default(); change.added.len()]);
        let mut check = Self { ours: change, read_version, examined: read_version, stale };
        check.examined = change.added.iter().map(|e| check.made_at(e)).fold(read_version, u64::min);
        Some(check)
    }

    /// The newest version that it has taken into account.
    pub fn examined(&self) -> u64 {
        self.examined
    }

    fn made_at(&self, segment: &IndexEntry) -> u64 {
        match self.ours.intent {
            Intent::Replace => self.read_version,
            _ => segment.dataset_version(),
        }
    }

    /// Examines the version after [`examined`](Self::examined). `step` has those two versions, and
    /// the transaction between them, unless one of the three cannot be found.
    pub fn examine(
        &mut self,
        step: Option<(&Manifest, &Manifest, &Committed)>,
    ) -> Result<(), Conflict> {
        let version = self.examined + 1;
        let step = step.filter(|(a, b, _)| (a.version(), b.version()) == (self.examined, version));
        let Some((before, after, theirs)) = step else {
            let reason = "cannot be compared with the one before it any more";
            return Err(conflict(version, "Unknown", reason.into()));
        };
        let name = theirs.operation_name();
        let changed = before.fragments().iter().map(|old| (old, after.fragment(old.id())));
        let changed: Vec<_> =
            changed.filter(|(old, new)| new.is_none_or(|new| new.files() != old.files())).collect();
        for (segment, place) in self.ours.added.iter().zip(0..) {
            if self.made_at(segment) >= version {
                continue;
            }
            if matches!(name, "Overwrite" | "Restore" | "Composite" | "Unknown") {
                return Err(conflict(version, name, "may have replaced the indexed rows".into()));
            }
            if has_fields(before, segment) && !has_fields(after, segment) {
                let reason = format!("dropped or cast the column of {:?}", segment.name());
                return Err(conflict(version, name, reason));
            }
            let fields = related(before.schema(), segment.fields());
            let stale = changed.iter().filter(|(old, new)| match new {
                Some(new) => !same_values(old, new, &fields),
                // If a rewrite has taken the rows, it has taken the overlays' values with them.
                None => is_overlaid(old, &fields, segment.dataset_version()),
            });
            self.stale[place].extend(stale.map(|(old, _)| old.id().0));
        }
        self.examined = version;
        Ok(())
    }

    /// The operation as it applies to `base`, the last version examined. The outer error is for
    /// segments that fit no version, and the inner one for those that others have overtaken.
    pub fn fit(
        &self,
        base: &Manifest,
        config: &ManifestBuildConfig,
    ) -> Result<Result<Operation, Conflict>> {
        match self.fitted(base, config) {
            Ok(change) => Ok(Ok(Operation::CreateIndex(change))),
            Err(Refusal::Error(error)) => Err(error),
            Err(Refusal::Clash(reason)) if self.read_version == base.version() => {
                Err(Error::invalid(reason))
            }
            Err(Refusal::Clash(reason)) => {
                let reason = format!("has other segments than were read: {reason}");
                Ok(Err(conflict(base.version(), "Unknown", reason)))
            }
            Err(Refusal::Gone(reason)) => Ok(Err(conflict(base.version(), "Unknown", reason))),
        }
    }

    fn fitted(
        &self,
        base: &Manifest,
        config: &ManifestBuildConfig,
    ) -> Result<CreateIndex, Refusal> {
        if self.examined != base.version() {
            let next = self.examined + 1;
            return Err(Error::invalid(format_args!("version {next} was not examined")).into());
        }
        let (ours, existing) = (self.ours, base.indices()?);
        let mut fitted = CreateIndex::new(ours.intent, Vec::new(), Vec::new());
        fitted.fits = Some(base.version());
        let ledger = match ours.needs_history() {
            true => FragReuseLedger::of(base, config.external_history.as_ref())?,
            false => FragReuseLedger::default(),
        };
        if ours.intent == Intent::Trim {
            let rest = ledger.trimmed(base, config.timestamp)?;
            fitted.removed.extend(existing.into_iter().filter(IndexEntry::is_fragment_reuse));
            fitted.file = rest.as_ref().and_then(|rest| rest.file.clone());
            fitted.added.extend(rest.map(|rest| rest.entry));
            return Ok(fitted);
        }
        ours.check(base, &existing)?;
        if ours.intent != Intent::Rebuild || self.stale.iter().any(|stale| !stale.is_empty()) {
            ledger.require_complete()?;
        }
        for old in &ours.removed {
            let gone = || format!("no longer has segment {} of {:?}", old.id(), old.name());
            let now = existing.iter().find(|entry| entry.id() == old.id());
            fitted.removed.push(now.ok_or_else(|| Refusal::Gone(gone()))?.clone());
        }
        let live = base.fragment_ids();
        for (new, stale) in ours.added.iter().zip(&self.stale) {
            let named = new.bitmap()?.unwrap_or_default();
            let is_known = |id| live.contains(id) || new.kind().is_some() && ledger.is_consumed(id);
            if let Some(id) = named.iter().find(|&id| !is_known(id)).map(FragmentId) {
                let name = new.name();
                return Err(Refusal::Gone(format!(
                    "no longer has fragment {id}, on which a segment of {name:?} was built"
                )));
            }
            let now = ledger.settled(ledger.withdrawn(&named, new.dataset_version(), stale, &live));
            fitted.added.push(new.clone().with_fragments(&now).dated(config.timestamp));
        }
        for name in BTreeSet::from_iter(ours.added.iter().map(IndexEntry::name)) {
            let old = existing.iter().filter(|entry| entry.name() == name).collect();
            let new = fitted.added.iter().filter(|entry| entry.name() == name).collect();
            let index = Index { base, ledger: &ledger, old, new };
            let superseded = index.admit(ours.intent, &ours.removed)?;
            fitted.removed.extend(superseded.into_iter().cloned());
        }
        Ok(fitted)
    }
}

fn conflict(version: u64, theirs: &'static str, reason: String) -> Conflict {
    Conflict { version, ours: "CreateIndex", theirs, reason, retryable: true }
}

pub(super) fn has_fields(manifest: &Manifest, segment: &IndexEntry) -> bool {
    segment.fields().all(|id| manifest.schema().walk().any(|field| field.id == id))
}

/// Whether `fields` are read from the same columns of the same files.
fn same_values(old: &Fragment, new: &Fragment, fields: &BTreeSet<FieldId>) -> bool {
    fields.iter().all(|&id| match (old.source_of(id), new.source_of(id)) {
        (Some((old, was)), Some((new, is))) => old.is(new) && was == is,
        (old, new) => old.is_none() && new.is_none(),
    })
}
