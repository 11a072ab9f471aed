//! Settles by their rows the conflicts that fragments alone cannot.

use std::collections::BTreeMap;

use pennon_format::{Error, FragmentId};
use roaring::RoaringBitmap;

use super::{Conflict, ConflictCheck};
use crate::transaction::number;
use crate::{DeletionFile, Manifest, NewDeletionFile, Operation, Transaction, Update};

/// A transaction made to fit one base.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rebased {
    /// What to build and record.
    pub transaction: Transaction,
    /// Files to write first. They are of no use if this attempt loses.
    pub deletion_files: Vec<NewDeletionFile>,
    /// The paths of our original deletion files that the transaction no longer names.
    pub superseded: Vec<String>,
}

impl Rebased {
    /// Brings the deletes that `base` has in the old fragments of one group of a `Rewrite` over to
    /// its new ones. `late` has the offsets there of the rows that were deleted after the copy.
    pub fn fold(
        &mut self,
        base: &Manifest,
        group: usize,
        late: &BTreeMap<FragmentId, RoaringBitmap>,
    ) -> Result<(), Error> {
        let transaction = &mut self.transaction;
        let group = match &mut transaction.operation {
            Operation::Rewrite { groups, .. } => groups.get_mut(group),
            _ => None,
        };
        let group = group.ok_or_else(|| Error::invalid("the transaction has no such group"))?;
        group.before_folding = Some(group.digests().0);
        for old in &mut group.old_fragments {
            if let Some(now) = base.fragment(old.id()).and_then(|now| now.deletion_file()) {
                *old = old.with_deletion_file(now.clone())?;
            }
        }
        for new in &mut group.new_fragments {
            if let Some(offsets) = late.get(&new.id()).filter(|offsets| !offsets.is_empty()) {
                let file = DeletionFile::create(new, base.version(), offsets)?;
                *new = new.with_deletion_file(file.record.clone())?;
                self.deletion_files.push(file);
            }
        }
        transaction.rebased |= transaction.read_version != base.version();
        transaction.read_version = base.version();
        Ok(())
    }
}

impl ConflictCheck<'_> {
    /// The fragments from which others have deleted rows, perhaps ours.
    pub fn contested(&self) -> impl Iterator<Item = FragmentId> {
        self.contested.keys().copied()
    }

    /// Our transaction as it applies to `base`, the last version examined. `deleted` has the
    /// base's deleted offsets for each [contested](Self::contested) fragment. If none of them is
    /// a row of ours, our deletions are merged with them. A `Rewrite` gets its new fragment ids, and
    /// is then to [`fold`](Rebased::fold) each group that has a contested fragment.
    pub fn rebase(
        &self,
        base: &Manifest,
        deleted: &BTreeMap<FragmentId, RoaringBitmap>,
    ) -> Result<Rebased, Conflict> {
        let mut transaction = self.ours.clone();
        let (mut deletion_files, mut superseded) = (Vec::new(), Vec::new());
        let conflict = |id: FragmentId, reason: &str| {
            let ((version, theirs), ours) = (self.contested[&id], self.ours.operation.name());
            let reason = format!("{reason} of fragment {id}");
            Conflict { version, ours, theirs, reason, retryable: true }
        };
        let unknown = |id| conflict(id, "changed rows");
        let apart = |id, ours: &RoaringBitmap| {
            let theirs = deleted.get(&id).ok_or_else(|| unknown(id))?;
            match (ours & theirs).min() {
                Some(row) => Err(conflict(id, &format!("deleted or moved row {row}"))),
                None => Ok(theirs),
            }
        };
        match &mut transaction.operation {
            Operation::Delete { updated_fragments, removed_fragments, .. }
            | Operation::Update(Update { updated_fragments, removed_fragments, .. }) => {
                for ours in std::mem::take(updated_fragments) {
                    let id = ours.id();
                    if !self.contested.contains_key(&id) {
                        updated_fragments.push(ours);
                        continue;
                    }
                    let rows = self.rows.and_then(|(_, rows)| rows.get(&id));
                    let (rows, fragment) =
                        rows.zip(base.fragment(id)).ok_or_else(|| unknown(id))?;
                    let union = apart(id, rows)? | rows;
                    let read = self.rows.and_then(|(read, _)| read.fragment(id)?.deletion_file());
                    let own = ours.deletion_file().filter(|&file| Some(file) != read);
                    superseded.extend(own.and_then(|file| file.path().ok().flatten()));
                    if union.len() == u64::from(fragment.physical_rows()) {
                        removed_fragments.push(id);
                        continue;
                    }
                    let file = DeletionFile::create(fragment, base.version(), &union);
                    let file = file.map_err(|_| unknown(id))?;
                    let after = fragment.with_deletion_file(file.record.clone());
                    updated_fragments.push(after.map_err(|_| unknown(id))?);
                    deletion_files.push(file);
                }
            }
            Operation::DataOverlay { overlays } => {
                for (id, overlay) in
                    overlays.iter().filter(|(id, _)| self.contested.contains_key(id))
                {
                    apart(*id, &overlay.offsets().map_err(|_| unknown(*id))?)?;
                }
            }
            Operation::Rewrite { groups, .. } => {
                number(groups, base.max_fragment_id());
                transaction.numbered = Some(base.version());
                return Ok(Rebased { transaction, deletion_files, superseded });
            }
            _ => return Ok(Rebased { transaction, deletion_files, superseded }),
        }
        transaction.rebased |= transaction.read_version != base.version();
        transaction.read_version = base.version();
        Ok(Rebased { transaction, deletion_files, superseded })
    }
}
