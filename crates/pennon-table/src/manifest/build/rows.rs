//! The operations that delete, move or patch rows.
//!
//! A changed fragment always starts as the base's, and takes from its post-image only the
//! deletions and the data files. So it keeps the lineage and the overlays that others committed
//! after the post-image was made.

use std::collections::{BTreeMap, BTreeSet};

use pennon_format::{Error, FragmentId, Result};
use roaring::RoaringBitmap;

use super::add::{inline, require_complete, with_inline};
use super::coverage::Coverage;
use super::{Builder, require};
use crate::LineageColumn::{self, RowId, UpdatedAt};
use crate::{DataFile, Fragment, Overlay, Placement, RewriteGroup, Update, UpdateMode};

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

        let mut coverage = Coverage::of(&self.next)?;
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

    pub(super) fn rewrite(&mut self, groups: &[RewriteGroup]) -> Result<()> {
        self.base.check_rows_movable()?;
        let (mut coverage, mut gone) = (Coverage::of(&self.next)?, BTreeSet::new());
        let mut reserved = Vec::new();
        for RewriteGroup { old_fragments, new_fragments } in groups {
            require!(!old_fragments.is_empty(), "a rewrite group has no old fragment");
            for old in old_fragments {
                require!(gone.insert(old.id()), "fragment {} is rewritten twice", old.id());
                self.check_unchanged(old)?;
            }
            let rows = |all: &[Fragment]| all.iter().map(|f| u64::from(f.live_rows())).sum::<u64>();
            let (before, after) = (rows(old_fragments), rows(new_fragments));
            require!(before == after, "a rewrite turns {before} rows into {after}");
            let mut ids = Vec::new();
            for new in new_fragments {
                let (new, id) = (self.accept(new)?, new.id());
                self.check_lineage_carried(old_fragments, &new)?;
                if id.0 == 0 {
                    ids.push(self.push(&new)?);
                    continue;
                }
                require!(
                    Some(id) <= self.base.max_fragment_id() && self.base.fragment(id).is_none(),
                    "fragment id {id} is not reserved"
                );
                ids.push(id);
                reserved.push(new);
            }
            coverage.replace(old_fragments, &ids)?;
        }
        let fragments = &mut self.next.fragments;
        fragments.retain(|fragment| !gone.contains(&fragment.id()));
        fragments.extend(reserved);
        fragments.sort_by_key(Fragment::id);
        require!(fragments.is_sorted_by(|a, b| a.id() < b.id()), "two new fragments have one id");
        coverage.store(&mut self.next)
    }

    /// The base may have lost columns since `old` was read, and nothing else.
    fn check_unchanged(&self, old: &Fragment) -> Result<()> {
        let now = self.base.existing(old.id())?;
        let read = |file: &DataFile| old.all_files().any(|known| known.is(file));
        require!(
            now.deletion_file() == old.deletion_file()
                && now.physical_rows() == old.physical_rows()
                && now.all_files().filter(|file| self.holds_a_field(file)).all(read),
            "fragment {} has changed since it was read for the rewrite",
            old.id()
        );
        Ok(())
    }

    fn check_lineage_carried(&self, old: &[Fragment], new: &Fragment) -> Result<()> {
        if !self.next.has_stable_row_ids() {
            return Ok(());
        }
        for column in LineageColumn::ALL {
            if old.iter().chain([new]).any(|each| each.lineage(column) != Placement::Absent) {
                require_complete(new, column)?;
            }
        }
        let bounds = inline(new, RowId)?.and_then(|ids| ids.bounds(0..ids.len()));
        bounds.map_or(Ok(()), |(_, highest)| self.check_issued(highest))
    }
}
