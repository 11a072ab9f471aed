//! The conflicts of rewrites and of changes to indexes.

use std::collections::BTreeMap;

use pennon_format::Feature::TaggedFragmentReuse;
use pennon_format::pb::table::transaction::{self as op, Operation as Theirs};
use pennon_format::pb::table::{self as pb, IndexMetadata};
use roaring::RoaringBitmap;

use super::rules::{collide, row_changes, same_columns};
use super::{ConflictCheck, Outcome, Retryable};
use crate::manifest::{FRAGMENT_REUSE, is_translated};
use crate::transaction::index::Intent;
use crate::{CreateIndex, IndexEntry, Remapped, RewriteGroup, wire};

/// What they did to the rows is for the [`IndexCheck`](crate::IndexCheck) to judge.
pub(super) fn create_index(ours: &CreateIndex, theirs: &Theirs) -> Outcome {
    let Theirs::CreateIndex(op::CreateIndex { new_indices, removed_indices }) = theirs else {
        return Ok(());
    };
    for new in &ours.added {
        let name = new.name();
        let mut added = new_indices.iter().filter(|theirs| theirs.name == name).peekable();
        if added.peek().is_none() && removed_indices.iter().any(|theirs| theirs.name == name) {
            collide!(Retryable, "dropped the index {name:?}, or segments of it");
        }
        let own = new.bitmap().ok().flatten().filter(|_| ours.intent != Intent::Rebuild);
        let apart =
            |theirs| own.as_ref().zip(bitmap(theirs)).is_some_and(|(a, b)| b.is_disjoint(a));
        if !added.all(apart) {
            collide!(Retryable, "also built the index {name:?}");
        }
    }
    let is_dropped = |old: &&IndexEntry| ours.added.iter().all(|new| new.name() != old.name());
    for name in ours.removed.iter().filter(is_dropped).map(IndexEntry::name) {
        if new_indices.iter().any(|theirs| theirs.name == name) {
            collide!(Retryable, "added segments to the index {name:?}");
        }
    }
    Ok(())
}

impl ConflictCheck<'_> {
    pub(super) fn rewrite(
        &mut self,
        groups: &[RewriteGroup],
        remapped: &[Remapped],
        theirs: &Theirs,
        name: &'static str,
    ) -> Outcome {
        let keeps = |id: &Option<pb::Uuid>| {
            let id = id.as_ref().map_or(&[][..], |id| &id.uuid);
            match remapped.iter().find(|each| each.old.iter().any(|old| old.as_bytes() == id)) {
                Some(each) => collide!(Retryable, "replaced a segment of {:?}", each.new.name()),
                None => Ok(()),
            }
        };
        match theirs {
            Theirs::Rewrite(theirs) => {
                self.rewritten_apart(theirs)?;
                theirs.rewritten_indices.iter().try_for_each(|index| keeps(&index.old_id))
            }
            Theirs::DataReplacement(theirs) => {
                self.apart(theirs.replacements.iter().map(|g| g.fragment_id), "replaced a file of")
            }
            Theirs::DataOverlay(theirs) => {
                self.apart(theirs.groups.iter().map(|group| group.fragment_id), "overlaid")
            }
            Theirs::CreateIndex(theirs) => {
                let replaced =
                    |old: &&IndexMetadata| theirs.new_indices.iter().any(|n| n.name == old.name);
                theirs
                    .removed_indices
                    .iter()
                    .filter(replaced)
                    .try_for_each(|old| keeps(&old.uuid))?;
                let tagged = groups.iter().any(RewriteGroup::is_partition)
                    || self.rows.is_some_and(|(read, _)| read.flags().has(TaggedFragmentReuse));
                groups.iter().try_for_each(|each| stays_covered(each, &theirs.new_indices, tagged))
            }
            _ => self.fold(groups, theirs, name),
        }
    }

    /// Rows that they deleted from a group can be deleted from its new fragments, if it is known
    /// where they went.
    fn fold(&mut self, groups: &[RewriteGroup], theirs: &Theirs, name: &'static str) -> Outcome {
        let (updated, removed) = row_changes(theirs);
        self.apart(removed.iter().copied(), "removed")?;
        let mapped = groups.iter().filter(|group| group.moves.is_some());
        let mapped: BTreeMap<_, _> =
            mapped.flat_map(|group| &group.old_fragments).map(|old| (old.id(), old)).collect();
        for after in updated {
            let Some(id) = self.is_touched(after.id) else { continue };
            if !mapped.get(&id).is_some_and(|before| same_columns(before, after)) {
                collide!(Retryable, "changed rows of fragment {id}");
            }
            self.contested.insert(id, (self.examined + 1, name));
        }
        Ok(())
    }
}

/// Their new segments can follow a recorded group if they have all of its sources: one segment by
/// itself, or after a partition those of one index together. Some types cannot follow a
/// `tagged` history at all.
fn stays_covered(group: &RewriteGroup, theirs: &[IndexMetadata], tagged: bool) -> Outcome {
    let (sources, mut held) = (group.old_ids(), BTreeMap::<_, RoaringBitmap>::new());
    for (segment, place) in theirs.iter().zip(0..).filter(|(s, _)| s.name != FRAGMENT_REUSE) {
        let name = &segment.name;
        let Some(covered) = bitmap(segment) else {
            collide!(Retryable, "built the index {name:?} on unknown fragments");
        };
        let url = segment.index_details.as_ref().map(|details| details.type_url.as_str());
        if tagged && !is_translated(url) && !covered.is_disjoint(&sources) {
            collide!(Retryable, "built the index {name:?}, which could not follow the rows");
        }
        *held.entry((name, (!group.is_partition()).then_some(place))).or_default() |=
            covered & &sources;
    }
    let lost = |held: &RoaringBitmap| !(held.is_empty() || group.recorded && *held == sources);
    match held.iter().find(|(_, held)| lost(held)) {
        Some(((name, _), _)) => {
            collide!(Retryable, "built the index {name:?} on the same fragments")
        }
        None => Ok(()),
    }
}

fn bitmap(segment: &IndexMetadata) -> Option<RoaringBitmap> {
    wire::decode_bitmap(&segment.fragment_bitmap).ok()
}
