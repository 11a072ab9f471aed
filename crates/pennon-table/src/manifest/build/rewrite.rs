//! The operation that stores the same rows in other fragments, and what becomes of their indexes.

use std::collections::BTreeSet;

use pennon_format::{Error, Feature, Result};
use roaring::{MultiOps, RoaringBitmap};

use super::add::{inline, require_complete, used_up};
use super::coverage::{Coverage, Segment};
use super::{Builder, require};
use crate::LineageColumn::{self, RowId};
use crate::transaction::number;
use crate::{DataFile, FragReuseLedger, Fragment, Manifest, Placement, Remapped, RewriteGroup};

impl Builder<'_> {
    /// `numbered` says that the ids above the base's highest were given for this very base.
    pub(super) fn rewrite(
        &mut self,
        groups: &[RewriteGroup],
        remapped: &[Remapped],
        numbered: bool,
    ) -> Result<()> {
        self.base.check_rows_movable()?;
        let (mut groups, highest) = (groups.to_vec(), self.base.max_fragment_id());
        for id in groups.iter().flat_map(|group| &group.new_fragments).map(Fragment::id) {
            let is_free = (numbered || Some(id) <= highest) && self.base.fragment(id).is_none();
            require!(id.0 == 0 || is_free, "fragment id {id} is not reserved");
        }
        number(&mut groups, highest);
        let mut gone = BTreeSet::new();
        for group in &groups {
            let RewriteGroup { old_fragments, new_fragments, .. } = group;
            require!(!old_fragments.is_empty(), "a rewrite group has no old fragment");
            for old in old_fragments {
                require!(gone.insert(old.id()), "fragment {} is rewritten twice", old.id());
                self.check_unchanged(old)?;
            }
            let rows = |all: &[Fragment]| all.iter().map(|f| u64::from(f.live_rows())).sum::<u64>();
            let (before, after) = (rows(old_fragments), rows(new_fragments));
            require!(before == after, "a rewrite turns {before} rows into {after}");
            new_fragments.iter().try_for_each(|new| self.add_rewritten(group, new))?;
        }
        let fragments = &mut self.next.fragments;
        fragments.sort_by_key(Fragment::id);
        require!(fragments.is_sorted_by(|a, b| a.id() < b.id()), "two new fragments have one id");
        fragments.retain(|fragment| !gone.contains(&fragment.id()) && fragment.live_rows() > 0);
        self.move_indexes(&groups, remapped)
    }

    fn add_rewritten(&mut self, group: &RewriteGroup, new: &Fragment) -> Result<()> {
        if new.id().0 == u32::MAX {
            return Err(used_up("fragment ids"));
        }
        let new = match group.before_folding {
            Some(_) => self.accept_files(new)?,
            None => self.accept(new)?,
        };
        self.check_lineage_carried(&group.old_fragments, &new)?;
        let mark = &mut self.next.header.max_fragment_id;
        *mark = Some(new.id().0).max(*mark);
        self.next.fragments.push(new);
        Ok(())
    }

    fn move_indexes(&mut self, groups: &[RewriteGroup], remapped: &[Remapped]) -> Result<()> {
        let mut coverage = self.coverage()?;
        let recorded: Vec<_> = groups.iter().filter(|group| group.recorded).collect();
        if recorded.is_empty() && coverage.segments.iter().all(|each| each.entry.is_mem_wal()) {
            return Ok(());
        }
        require!(
            recorded.is_empty() || !self.base.has_stable_row_ids(),
            "a table with stable row ids can have no fragment reuse history"
        );
        let ledger = coverage.settle()?;
        let made = groups.iter().map(RewriteGroup::new_ids).union();
        if let Some(id) = made.iter().find(|&id| ledger.mentions(id)) {
            return Err(Error::invalid(format_args!("fragment id {id} has been used before")));
        }
        coverage.indexes().try_for_each(|segment| segment.remove(&made))?;
        remapped.iter().try_for_each(|each| coverage.remap(each, groups, &ledger, self.base))?;

        let tagged = self.base.flags().has(Feature::TaggedFragmentReuse)
            || ledger.is_tagged()
            || recorded.iter().any(|group| group.is_partition());
        let moved = recorded.iter().map(|group| group.old_ids()).union();
        let (base, live) = (self.base, self.base.fragment_ids());
        for segment in coverage.indexes() {
            let overlaid = base.overlaid_since(&segment.entry);
            for group in groups.iter().filter(|group| !group.recorded) {
                segment.hand_over(group, &overlaid, &ledger)?;
            }
            let untranslated = tagged && !segment.entry.is_translated();
            let stale = if untranslated { moved.clone() } else { overlaid & &moved };
            if !stale.is_empty() {
                segment.withdraw(&stale, &ledger, &live)?;
            }
        }
        if !recorded.is_empty() {
            let place = coverage.segments.iter().position(|each| each.entry.is_fragment_reuse());
            let named = place.and_then(|place| coverage.segments.remove(place).covered);
            let commit = (base.version(), self.config.timestamp);
            let history = ledger.extended(&recorded, tagged, named.unwrap_or_default(), commit)?;
            for map in recorded.iter().filter_map(|group| group.row_map()) {
                base.locate_row_map(map).map_err(Error::invalid)?;
            }
            coverage.segments.push(Segment::of(history.entry, base)?);
            self.next.unwritten = history.file;
        }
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

impl Coverage<'_> {
    /// Puts a remapped segment in the place of those of its old ones that are still there.
    fn remap(
        &mut self,
        Remapped { old, new }: &Remapped,
        groups: &[RewriteGroup],
        ledger: &FragReuseLedger,
        base: &Manifest,
    ) -> Result<()> {
        let (name, id) = (new.name(), new.id());
        require!(self.segments.iter().all(|s| s.entry.id() != id), "segment {id} exists already");
        let is_old = |segment: &Segment| old.contains(&segment.entry.id());
        let Some(place) = self.segments.iter().position(is_old) else { return Ok(()) };
        for Segment { entry, .. } in self.segments.iter().filter(|segment| is_old(segment)) {
            require!(
                !entry.is_system()
                    && (entry.name(), entry.type_url(), entry.domain())
                        == (name, new.type_url(), new.domain())
                    && entry.fields().eq(new.fields()),
                "segment {id} is not a remapped copy of {}",
                entry.id()
            );
        }
        let index: Vec<_> = self.segments.iter().filter(|s| s.entry.name() == name).collect();
        let stored: Vec<_> = index.iter().map(|s| s.covered.clone().unwrap_or_default()).collect();
        let (mut held, mut elsewhere) = (RoaringBitmap::new(), RoaringBitmap::new());
        for (segment, owned) in index.into_iter().zip(ledger.owned(&stored)) {
            match is_old(segment) {
                true => held |= owned - base.overlaid_since(&segment.entry),
                false => elsewhere |= owned,
            }
        }
        held -= elsewhere;
        let whole = groups.iter().filter(|group| group.old_ids().is_subset(&held));
        let held = whole.map(RewriteGroup::new_ids).union() | &held;

        let mut segment = Segment::of(new.clone().dated(self.config.timestamp), base)?;
        segment.covered = Some(ledger.bitmap_of(new)? & held);
        self.segments.retain(|segment| !is_old(segment));
        self.segments.insert(place, segment);
        Ok(())
    }
}

impl Segment {
    /// The rows of `group` move, and nothing records where. Only row ids can follow them.
    fn hand_over(
        &mut self,
        group: &RewriteGroup,
        overlaid: &RoaringBitmap,
        ledger: &FragReuseLedger,
    ) -> Result<()> {
        let (old, shrunk) = (group.old_ids(), self.shrunk);
        let follows = self.holds_ids_of(&old) && old.is_disjoint(overlaid);
        // A tagged bitmap must go on showing that the files need translating.
        match ledger.is_tagged() {
            true => self.shrunk |= self.covered.iter().any(|covered| !covered.is_disjoint(&old)),
            false => self.remove(&old)?,
        }
        if follows {
            self.add(&group.new_ids());
            self.shrunk = shrunk;
        }
        Ok(())
    }
}
