//! The conflict matrix: one function for each of our operations, one arm for each of theirs.

use std::collections::BTreeSet;

use pennon_format::pb::file::Field;
use pennon_format::pb::table::DataFragment;
use pennon_format::pb::table::transaction::{self as op, Operation as Theirs};
use pennon_format::{FieldId, FragmentId};

use super::{ConflictCheck, Incompatible, Outcome, Retryable, indexes, metadata};
use crate::manifest::MEM_WAL;
use crate::{Committed, DataFile, Fragment, Operation, Overlay, Update, UpdateMode};

/// Returns a collision of the given kind with the formatted reason.
macro_rules! collide {
    ($kind:ident, $($reason:tt)+) => {
        return Err($kind(format!($($reason)+)))
    };
}
pub(super) use collide;

/// The existing fragments that an operation changes or removes.
pub(super) fn touched(ours: &Operation) -> BTreeSet<FragmentId> {
    match ours {
        Operation::Delete { updated_fragments, removed_fragments, .. }
        | Operation::Update(Update { updated_fragments, removed_fragments, .. }) => {
            updated_fragments.iter().map(Fragment::id).chain(removed_fragments.clone()).collect()
        }
        Operation::Rewrite { groups, .. } => {
            groups.iter().flat_map(|group| &group.old_fragments).map(Fragment::id).collect()
        }
        Operation::DataReplacement { replacements, .. } => {
            replacements.iter().map(|(id, _)| *id).collect()
        }
        Operation::DataOverlay { overlays } => overlays.iter().map(|(id, _)| *id).collect(),
        _ => BTreeSet::new(),
    }
}

impl ConflictCheck<'_> {
    pub(super) fn compare(&mut self, committed: &Committed) -> Outcome {
        use Operation as Ours;
        let ours = &self.ours.operation;
        let theirs = match &committed.0.operation {
            None => collide!(Incompatible, "did something that pennon does not know"),
            Some(Theirs::Composite(_)) => collide!(Retryable, "did several things at once"),
            Some(theirs) => theirs,
        };
        match (ours, theirs) {
            (Ours::UpdateConfig(update), _) => return metadata::update_config(update, theirs),
            (
                Ours::Update(_) | Ours::Rewrite { .. } | Ours::ReserveFragments { .. },
                Theirs::UpdateMemWalState(_),
            ) => {
                return Ok(());
            }
            (_, Theirs::UpdateMemWalState(_)) => {
                collide!(Incompatible, "changed the write-ahead log")
            }
            (Ours::Overwrite { config, .. }, _) => return metadata::overwrite(config, theirs),
            (Ours::Restore { .. }, _) => return metadata::restore(theirs),
            (_, Theirs::Overwrite(_)) => collide!(Incompatible, "overwrote the table"),
            (_, Theirs::Restore(op::Restore { version })) => {
                collide!(Incompatible, "restored version {version}")
            }
            (Ours::ReserveFragments { .. }, _) => return Ok(()),
            _ => nullability(ours, theirs)?,
        }
        let name = committed.operation_name();
        match (ours, theirs) {
            (Ours::Append { fragments }, _) => self.append(fragments, theirs),
            (Ours::CreateIndex(change), _) => indexes::create_index(change, theirs),
            (_, Theirs::Merge(_)) => collide!(Retryable, "added or recast columns"),
            (Ours::Merge { .. }, _) => merge(theirs),
            (Ours::Project { .. }, Theirs::Project(_)) => collide!(Retryable, "changed the schema"),
            (Ours::Project { .. }, _) => metadata::schema_change(theirs),
            (Ours::Rewrite { groups, remapped }, _) => self.rewrite(groups, remapped, theirs, name),
            (_, Theirs::Rewrite(theirs)) => self.rewritten_apart(theirs),
            (Ours::Delete { updated_fragments, .. }, _) => {
                self.delete(updated_fragments, theirs, name)
            }
            (Ours::Update(update), _) => self.update(update, theirs, name),
            (Ours::DataReplacement { replacements, data_change }, _) => {
                self.replacement(replacements, *data_change, theirs)
            }
            _ => self.overlay(theirs, name),
        }
    }

    pub(super) fn is_touched(&self, id: u64) -> Option<FragmentId> {
        u32::try_from(id).ok().map(FragmentId).filter(|id| self.touched.contains(id))
    }

    fn shared(&self, mut theirs: impl Iterator<Item = u64>) -> Option<FragmentId> {
        theirs.find_map(|id| self.is_touched(id))
    }

    /// A retryable collision if they `did` something to a fragment that we touch.
    pub(super) fn apart(&self, theirs: impl Iterator<Item = u64>, did: &str) -> Outcome {
        self.shared(theirs).map_or(Ok(()), |id| Err(Retryable(format!("{did} fragment {id}"))))
    }

    fn append(&mut self, fragments: &[Fragment], theirs: &Theirs) -> Outcome {
        let (Theirs::Merge(op::Merge { schema, .. }) | Theirs::Project(op::Project { schema, .. })) =
            theirs
        else {
            return Ok(());
        };
        // Lance lets the next two pass. The first would show our values under another column's
        // name, and the second would read as null what we wrote.
        if let Some(Field { name, .. }) = schema.iter().find(|f| self.dropped.contains(&f.id)) {
            collide!(Retryable, "gave column {name:?} the id of a dropped one");
        }
        let kept: BTreeSet<i32> = schema.iter().map(|field| field.id).collect();
        let files = fragments.iter().flat_map(Fragment::files);
        let written = files.flat_map(|file| file.columns().fields()).map(|field| field.0);
        for field in written.filter(|id| *id >= 0 && !kept.contains(id)) {
            if self.dropped.insert(field) && matches!(theirs, Theirs::Merge(_)) {
                self.dropped.remove(&field);
                collide!(Retryable, "changed the type of a column in the new rows");
            }
        }
        Ok(())
    }

    /// The rules that a `Delete` and an `Update` share. Only the fragments in `mergeable` can
    /// take in the deletions of another commit.
    fn delete(&mut self, mergeable: &[Fragment], theirs: &Theirs, name: &'static str) -> Outcome {
        if let Theirs::DataReplacement(theirs) = theirs {
            let targets = theirs.replacements.iter().map(|group| group.fragment_id);
            return self.apart(targets, "replaced a file of");
        }
        let (updated, removed) = row_changes(theirs);
        self.apart(removed.iter().copied(), "removed")?;
        let mergeable: BTreeSet<_> = mergeable.iter().map(Fragment::id).collect();
        for after in updated {
            let Some(id) = self.is_touched(after.id) else { continue };
            let rows =
                self.rows.filter(|(_, rows)| rows.contains_key(&id) && mergeable.contains(&id));
            let Some(before) = rows.and_then(|(read, _)| read.fragment(id)) else {
                collide!(Retryable, "also changed rows of fragment {id}");
            };
            if !same_columns(before, after) {
                collide!(Retryable, "rewrote columns of fragment {id}");
            }
            if before.deletion_file().map(|file| file.message()) != after.deletion_file.as_ref() {
                self.contested.insert(id, (self.examined + 1, name));
            }
        }
        Ok(())
    }

    fn update(&mut self, ours: &Update, theirs: &Theirs, name: &'static str) -> Outcome {
        match (theirs, ours.inserted_keys.as_ref().filter(|_| !self.keys_are_checked)) {
            (Theirs::Append(_), Some(_)) => {
                collide!(Retryable, "appended rows that may have our new keys")
            }
            (Theirs::Update(theirs), Some(keys))
                if theirs.inserted_rows.as_ref().is_none_or(|theirs| keys.may_meet(theirs)) =>
            {
                collide!(Retryable, "may have inserted the same keys");
            }
            (Theirs::Project(project), _) => {
                if let Some(field) = dropped(ours.fields_modified.iter().copied(), project) {
                    collide!(Retryable, "dropped field {field}");
                }
            }
            (Theirs::DataOverlay(theirs), _) => {
                return theirs.groups.iter().try_for_each(|group| self.update_under(ours, group));
            }
            _ => {}
        }
        let in_place = ours.mode == UpdateMode::RewriteColumns || !ours.fields_modified.is_empty();
        self.delete(if in_place { &[] } else { &ours.updated_fragments }, theirs, name)
    }

    /// Whether their overlays hold values that our update would lose.
    fn update_under(&self, ours: &Update, theirs: &op::DataOverlayGroup) -> Outcome {
        let Some(id) = self.is_touched(theirs.fragment_id) else { return Ok(()) };
        for overlay in &theirs.overlays {
            let mut fields = overlay.data_file.iter().flat_map(|file| &file.fields);
            if let Some(field) = fields.find(|&&id| ours.fields_modified.contains(&FieldId(id))) {
                collide!(Retryable, "overlaid field {field} of fragment {id}");
            }
            if ours.mode == UpdateMode::RewriteRows && !ours.new_fragments.is_empty() {
                let moved = self.rows.and_then(|(_, rows)| rows.get(&id));
                let covered = Overlay::from_message(overlay).and_then(|overlay| overlay.offsets());
                if !moved
                    .zip(covered.ok())
                    .is_some_and(|(moved, covered)| moved.is_disjoint(&covered))
                {
                    collide!(Retryable, "overlaid rows of fragment {id} that this one moves");
                }
            }
        }
        Ok(())
    }

    pub(super) fn rewritten_apart(&self, theirs: &op::Rewrite) -> Outcome {
        let grouped = theirs.groups.iter().flat_map(|group| &group.old_fragments);
        self.apart(ids(grouped.chain(&theirs.old_fragments)), "rewrote")
    }

    fn replacement(
        &self,
        ours: &[(FragmentId, DataFile)],
        data_change: bool,
        theirs: &Theirs,
    ) -> Outcome {
        let fields: BTreeSet<_> = ours.iter().flat_map(|(_, file)| file.columns().held()).collect();
        let ours = |field: i32| fields.contains(&FieldId(field));
        let (updated, removed) = row_changes(theirs);
        if let Some(id) = self.shared(removed.iter().copied()) {
            collide!(Incompatible, "removed fragment {id}");
        }
        match theirs {
            Theirs::Update(update)
                if moves_rows(update)
                    || update.fields_modified.iter().any(|&id| ours(id as i32)) =>
            {
                self.apart(ids(updated), "updated rows of")
            }
            Theirs::Project(project) => dropped(fields.iter().copied(), project)
                .map_or(Ok(()), |field| Err(Incompatible(format!("dropped field {field}")))),
            Theirs::CreateIndex(theirs) if data_change => {
                let mut indices = theirs.new_indices.iter();
                indices.find(|index| index.fields.iter().any(|&id| ours(id))).map_or(
                    Ok(()),
                    |index| {
                        Err(Retryable(format!(
                            "built the index {:?} on the old values",
                            index.name
                        )))
                    },
                )
            }
            Theirs::DataReplacement(theirs) => {
                let same_field = theirs.replacements.iter().filter(|group| {
                    group.new_file.iter().flat_map(|file| &file.fields).any(|&id| ours(id))
                });
                self.apart(same_field.map(|group| group.fragment_id), "replaced the same field of")
            }
            _ => Ok(()),
        }
    }

    fn overlay(&mut self, theirs: &Theirs, name: &'static str) -> Outcome {
        let (updated, removed) = row_changes(theirs);
        self.apart(removed.iter().copied(), "removed")?;
        if matches!(theirs, Theirs::Update(update) if moves_rows(update)) {
            for id in ids(updated) {
                let id = self.is_touched(id);
                self.contested.extend(id.map(|id| (id, (self.examined + 1, name))));
            }
        }
        Ok(())
    }
}

/// A column may not stop taking nulls while values are written that were not checked for them.
fn nullability(ours: &Operation, theirs: &Theirs) -> Outcome {
    let (we_write, we_require) = match ours {
        Operation::Append { .. } | Operation::Update(_) | Operation::DataOverlay { .. } => {
            (true, false)
        }
        Operation::DataReplacement { data_change, .. } => (*data_change, false),
        Operation::Merge { preserves_nullability, .. }
        | Operation::Project { preserves_nullability, .. } => (false, !preserves_nullability),
        _ => (false, false),
    };
    match theirs {
        Theirs::Merge(op::Merge { preserves_nullability: false, .. })
        | Theirs::Project(op::Project { preserves_nullability: false, .. })
            if we_write =>
        {
            collide!(Retryable, "requires values where the new rows may have nulls")
        }
        Theirs::Append(_)
        | Theirs::Update(_)
        | Theirs::DataOverlay(_)
        | Theirs::DataReplacement(op::DataReplacement { data_change: None | Some(true), .. })
            if we_require =>
        {
            collide!(Retryable, "wrote values that were not checked for nulls")
        }
        _ => Ok(()),
    }
}

fn merge(theirs: &Theirs) -> Outcome {
    match theirs {
        Theirs::Append(_)
        | Theirs::Delete(_)
        | Theirs::Update(_)
        | Theirs::Rewrite(_)
        | Theirs::DataReplacement(_)
        | Theirs::DataOverlay(_) => collide!(Retryable, "changed the table's rows or files"),
        Theirs::Project(_) => collide!(Incompatible, "dropped, renamed or altered columns"),
        Theirs::CreateIndex(theirs) if theirs.new_indices.iter().any(|i| i.name == MEM_WAL) => {
            collide!(Retryable, "set up a write-ahead log")
        }
        _ => metadata::schema_change(theirs),
    }
}

/// The post-images and the removed fragments of a `Delete` or an `Update`.
pub(super) fn row_changes(theirs: &Theirs) -> (&[DataFragment], &[u64]) {
    match theirs {
        Theirs::Delete(delete) => (&delete.updated_fragments, &delete.deleted_fragment_ids),
        Theirs::Update(update) => (&update.updated_fragments, &update.removed_fragment_ids),
        _ => (&[], &[]),
    }
}

fn moves_rows(update: &op::Update) -> bool {
    update.update_mode != 1 && !update.new_fragments.is_empty()
}

fn ids<'a>(fragments: impl IntoIterator<Item = &'a DataFragment>) -> impl Iterator<Item = u64> {
    fragments.into_iter().map(|fragment| fragment.id)
}

fn dropped(mut ours: impl Iterator<Item = FieldId>, theirs: &op::Project) -> Option<FieldId> {
    let kept: BTreeSet<_> = theirs.schema.iter().map(|field| field.id).collect();
    ours.find(|id| !kept.contains(&id.0))
}

/// Whether the same files hold the table's fields. Lineage may have moved between files.
pub(super) fn same_columns(before: &Fragment, after: &DataFragment) -> bool {
    let before = before.files().iter().flat_map(|file| {
        file.columns().fields().iter().map(move |field| (field.0, file.path(), file.base_id()))
    });
    let after = after.files.iter().flat_map(|file| {
        file.fields.iter().map(move |&field| (field, file.path.as_str(), file.base_id))
    });
    before.filter(|(field, ..)| *field >= 0).eq(after.filter(|(field, ..)| *field >= 0))
}
