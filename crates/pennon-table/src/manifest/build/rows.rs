//! The operations that delete, move or patch rows.
//!
//! A changed fragment always starts as the base's, and takes from its post-image only the
//! deletions and the data files. So it keeps the lineage and the overlays that others committed
//! after the post-image was made.

use std::collections::{BTreeMap, BTreeSet};

use pennon_format::{Error, FragmentId, Result};
use roaring::RoaringBitmap;

use super::add::with_inline;
use super::{Builder, require};
use crate::LineageColumn::UpdatedAt;
use crate::{Fragment, IndexEntry, Overlay, Placement, Update, UpdateMode};

impl Builder<'_> {
    pub(super) fn delete(&mut self, updated: &[Fragment], removed: &[FragmentId]) -> Result<()> {
        let mut seen = BTreeSet::new();
        for after in updated {
            let (id, before) = (after.id(), self.base.existing(after.id())?);
            require!(seen.insert(id), "fragment {id} is listed twice");
            require!(
                after.physical_rows() == before.physical_rows(),
                "fragment {id} has {} rows, not {}",
                before.physical_rows(),
                after.physical_rows()
            );
            require!(
                after.live_rows() <= before.live_rows(),
                "deleted rows of fragment {id} would come back: its deletion file must list them too"
            );
            if let Some(file) =
                after.deletion_file().filter(|&new| Some(new) != before.deletion_file())
            {
                self.next.locate_deletions(file).map_err(Error::invalid)?;
                self.put(before.with_deletion_file(file.clone())?)?;
            }
        }
        removed.iter().try_for_each(|&id| self.base.place_of(id).map(drop))?;
        let removed: BTreeSet<_> = removed.iter().collect();
        self.next.fragments.retain(|each| each.live_rows() > 0 && !removed.contains(&each.id()));
        Ok(())
    }

    pub(super) fn update(&mut self, update: &Update) -> Result<()> {
        self.delete(&update.updated_fragments, &update.removed_fragments)?;
        let vacated = self.base.live_rows() - self.next.live_rows();
        let moves = vacated > 0 && !update.new_fragments.is_empty();
        if moves {
            self.base.check_rows_movable()?;
        }
        let updated: BTreeSet<_> = update.updated_fragments.iter().map(Fragment::id).collect();
        for id in update.patched_offsets.keys() {
            require!(updated.contains(id), "fragment {id} has patched offsets and is not updated");
        }
        let declared = update.fields_modified.iter().copied().collect::<BTreeSet<_>>();
        let leaves = self.leaves();
        for after in &update.updated_fragments {
            let Some(current) = self.next.fragment(after.id()).cloned() else { continue };
            let (mut fragment, changed) = self.take_files(&current, after)?;
            for id in changed.iter().filter(|id| leaves.contains(id)) {
                require!(
                    declared.contains(id),
                    "field {id} is rewritten and not in fields_modified"
                );
            }
            fragment = Self::supersede_overlays(&fragment, &changed, u64::MAX);
            if let Some(offsets) = update.patched_offsets.get(&after.id())
                && current.lineage(UpdatedAt) != Placement::Absent
            {
                fragment = self.stamp(&fragment, offsets)?;
            }
            self.put(self.pruned(&fragment))?;
        }
        let only_moved = self.add_moved(&update.new_fragments, vacated)?;

        let mut coverage = self.coverage()?;
        coverage.withdraw(&updated, &update.fields_modified)?;
        if update.mode == UpdateMode::RewriteRows && moves && !update.fields_assigned.is_empty() {
            let sources = updated.iter().chain(&update.removed_fragments);
            let sources: Vec<_> =
                sources.filter_map(|&id| self.base.fragment(id).cloned()).collect();
            coverage.follow(&sources, &only_moved, &update.fields_assigned);
        }
        coverage.store(&mut self.next)
    }

    /// `fragment`, one of the base's, with this commit's version as last-updated-at of `offsets`.
    fn stamp(&self, fragment: &Fragment, offsets: &RoaringBitmap) -> Result<Fragment> {
        if !self.next.has_stable_row_ids() || offsets.is_empty() {
            return Ok(fragment.clone());
        }
        let base = self.base.existing(fragment.id())?;
        let versions = self.spilled.stamp(base, offsets, self.next.version())?;
        Ok(with_inline(fragment, UpdatedAt, &versions))
    }

    pub(super) fn overlay(&mut self, overlays: &[(FragmentId, Overlay)]) -> Result<()> {
        if self.base.indices()?.iter().any(IndexEntry::is_tagged_history) {
            return Err(Error::unsupported(
                "a table cannot take overlays while its indexes go through the history of a \
                 reclustering; remap them and trim it first",
            ));
        }
        let mut changed = BTreeMap::new();
        for (id, overlay) in overlays {
            let base = self.base.existing(*id)?;
            self.admit_columns(overlay.file())?;
            let offsets = overlay.offsets().map_err(Error::invalid)?;
            let rows = base.physical_rows();
            require!(
                offsets.max() < Some(rows),
                "an overlay reaches past the {rows} rows of fragment {id}"
            );
            if self.holds_a_field(overlay.file()) {
                let (fragment, all) =
                    changed.entry(id).or_insert_with(|| (base.clone(), RoaringBitmap::new()));
                *fragment = fragment.with_overlay(overlay.committed_at(self.next.version()));
                *all |= offsets;
            }
        }
        changed
            .values()
            .try_for_each(|(fragment, offsets)| self.put(self.stamp(fragment, offsets)?))
    }
}
