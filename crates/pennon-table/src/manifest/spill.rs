//! Keeps a built manifest within the table's budget for inline lineage.
//!
//! Only fragments that the commit adds or changes are spilled: a carrier changes a fragment's
//! files, which the transaction has to own up to.

use std::cmp::Reverse;

use pennon_format::{Error, Feature, FragmentId, Result};

use super::{Fragment, Manifest};
use crate::{LineageColumn, Operation, Placement, SpillPolicy, Transaction};

/// A sequence of one run or range, which is no longer than this, gains nothing from a carrier.
const TRIVIAL_BYTES: usize = 24;

impl Manifest {
    /// The inline sequences to move into carriers, for a manifest that `operation` has built on
    /// `base`. Only an update or an overlay has any.
    pub fn excess_lineage(
        &self,
        base: &Manifest,
        operation: &Operation,
    ) -> Result<Vec<(Fragment, Vec<LineageColumn>)>> {
        let mut named: Vec<FragmentId> = match operation {
            _ if !self.has_stable_row_ids() => return Ok(Vec::new()),
            Operation::Update(update) => {
                update.updated_fragments.iter().map(Fragment::id).collect()
            }
            Operation::DataOverlay { overlays } => overlays.iter().map(|(id, _)| *id).collect(),
            _ => return Ok(Vec::new()),
        };
        named.sort_unstable();
        let policy = SpillPolicy::of(self.config())?;
        let touched = self.fragments.iter().filter(|fragment| {
            base.fragment(fragment.id()).is_none() || named.binary_search(&fragment.id()).is_ok()
        });
        let is_new = |fragment: &Fragment, column| {
            base.fragment(fragment.id())
                .is_none_or(|old| old.lineage(column) != fragment.lineage(column))
        };
        let mut excess = Vec::new();
        match policy {
            SpillPolicy::Never => {}
            SpillPolicy::PerSequence(budget) => {
                for fragment in touched {
                    let over = longer_than(fragment, budget).filter(|&c| is_new(fragment, c));
                    excess.push((fragment.clone(), over.collect::<Vec<_>>()));
                }
                excess.retain(|(_, columns)| !columns.is_empty());
            }
            SpillPolicy::PerManifest(budget) => {
                let mut total: usize = self.fragments.iter().map(|f| longer_bytes(f, 0)).sum();
                // A carrier for lineage that did not change makes others' deletes start again.
                let mut touched: Vec<_> = touched.collect();
                touched.sort_by_cached_key(|fragment| {
                    let changed = LineageColumn::ALL.into_iter().any(|c| is_new(fragment, c));
                    Reverse((changed, longer_bytes(fragment, TRIVIAL_BYTES)))
                });
                for fragment in touched {
                    let saved = longer_bytes(fragment, TRIVIAL_BYTES);
                    if total > budget && policy.spills(saved) {
                        total -= saved;
                        excess.push((
                            fragment.clone(),
                            longer_than(fragment, TRIVIAL_BYTES).collect(),
                        ));
                    }
                }
            }
        }
        Ok(excess)
    }

    /// This manifest with `spilled` in the place of the fragments of the same ids. `transaction`,
    /// which built it, is amended to list their files as they now are.
    ///
    /// Where the budget covers the whole manifest, a transaction over it is left to its own file.
    pub fn with_spilled_lineage(
        mut self,
        spilled: Vec<Fragment>,
        transaction: &mut Transaction,
    ) -> Result<Self> {
        let mut amended = !spilled.is_empty();
        for fragment in spilled {
            let id = fragment.id();
            let at = self.fragments.binary_search_by_key(&id, Fragment::id);
            let at = at.map_err(|_| Error::invalid(format_args!("there is no fragment {id}")))?;
            let inline = std::mem::replace(&mut self.fragments[at], fragment.clone());
            self.header.reader_feature_flags |= Feature::SpilledLineage.mask();
            self.header.writer_feature_flags |= Feature::SpilledLineage.mask();
            let Operation::Update(update) = &mut transaction.operation else { continue };
            let first_file = |fragment: &Fragment| fragment.files().first().cloned();
            if let Some(listed) =
                update.new_fragments.iter_mut().find(|f| first_file(f) == first_file(&inline))
            {
                *listed = fragment.with_id(listed.id());
            }
        }
        if let Operation::Update(update) = &mut transaction.operation {
            // The builder too may have changed files, by dropping a stale carrier.
            for listed in &mut update.updated_fragments {
                if let Some(now) =
                    self.fragment(listed.id()).filter(|f| f.files() != listed.files())
                {
                    (*listed, amended) = (now.clone(), true);
                }
            }
        }
        if amended {
            self.transaction = self.transaction.map(|_| transaction.encode_message().into());
        }
        if let Ok(SpillPolicy::PerManifest(budget)) = SpillPolicy::of(self.config()) {
            self.transaction.take_if(|stored| stored.len() > budget);
        }
        Ok(self)
    }
}

fn inline_bytes(fragment: &Fragment, column: LineageColumn) -> usize {
    match fragment.lineage(column) {
        Placement::Inline(stored) => stored.len(),
        _ => 0,
    }
}

/// The sequences whose inline forms are longer than `bytes`.
fn longer_than(fragment: &Fragment, bytes: usize) -> impl Iterator<Item = LineageColumn> {
    LineageColumn::ALL.into_iter().filter(move |&column| inline_bytes(fragment, column) > bytes)
}

/// The bytes of those sequences.
fn longer_bytes(fragment: &Fragment, bytes: usize) -> usize {
    longer_than(fragment, bytes).map(|column| inline_bytes(fragment, column)).sum()
}
