//! The operations that give fragments other files, or the table other columns.

use std::collections::{BTreeMap, BTreeSet};

use pennon_format::{Error, FieldId, FieldShape, FragmentId, Result, Schema};

use super::{Builder, require};
use crate::LineageColumn::{self, UpdatedAt};
use crate::{DataFile, Fragment, Overlay, Placement};

impl Builder<'_> {
    pub(super) fn project(&mut self, schema: &Schema, preserves_nullability: bool) -> Result<()> {
        let changes = self.evolve_schema(schema, preserves_nullability)?;
        if let Some(name) = changes.added.first().or(changes.retyped.values().next()) {
            let why = "is new or has another type, which takes a Merge";
            return Err(Error::invalid(format_args!("column {name:?} {why}")));
        }
        for place in 0..self.next.fragments.len() {
            let fragment = self.pruned(&self.next.fragments[place]);
            if !preserves_nullability {
                self.check_required(&fragment)?;
            }
            self.next.fragments[place] = fragment;
        }
        self.coverage()?.store(&mut self.next)
    }

    pub(super) fn merge(
        &mut self,
        schema: &Schema,
        fragments: &[Fragment],
        preserves_nullability: bool,
    ) -> Result<()> {
        let changes = self.evolve_schema(schema, preserves_nullability)?;
        let (existing, appended) =
            fragments.split_at(self.base.fragments.len().min(fragments.len()));
        let listed: BTreeSet<_> = existing.iter().map(Fragment::id).collect();
        for id in self.base.fragments.iter().map(Fragment::id) {
            require!(listed.contains(&id), "a Merge lists every fragment first, and lacks {id}");
        }
        let mut rewritten = BTreeMap::<_, BTreeSet<_>>::new();
        for after in existing {
            let (id, before) = (after.id(), self.base.existing(after.id())?);
            require!(
                (after.physical_rows(), after.live_rows())
                    == (before.physical_rows(), before.live_rows()),
                "a Merge cannot change the rows of fragment {id}"
            );
            let (mut fragment, changed) = self.take_files(before, after)?;
            for (&field, name) in &changes.retyped {
                require!(
                    changed.contains(&field)
                        || before.all_files().all(|f| f.columns().column_of(field).is_none()),
                    "column {name:?} has another type, and fragment {id} keeps its old file"
                );
            }
            self.check_required(&fragment)?;
            if !changed.is_empty() {
                fragment = Self::supersede_overlays(&fragment, &changed, u64::MAX);
                fragment = self.stamp_all(&fragment, UpdatedAt);
                rewritten.entry(changed).or_default().insert(id);
            }
            self.put(self.pruned(&fragment))?;
        }
        self.append(appended)?;
        let mut coverage = self.coverage()?;
        rewritten.iter().try_for_each(|(fields, ids)| coverage.withdraw(ids, fields))?;
        coverage.store(&mut self.next)
    }

    /// `changed_from` is the version whose values the new files supersede, unless they repeat them.
    pub(super) fn replace_data(
        &mut self,
        replacements: &[(FragmentId, DataFile)],
        changed_from: Option<u64>,
    ) -> Result<()> {
        let Some((_, first)) = replacements.first() else { return Ok(()) };
        let (fields, mut ids) = (first.columns().held().collect::<Vec<_>>(), BTreeSet::new());
        for (id, file) in replacements {
            require!(ids.insert(*id), "fragment {id} is listed twice");
            require!(
                file.columns().held().eq(fields.iter().copied()),
                "the files of a DataReplacement must all hold the same fields"
            );
            self.admit_columns(file)?;
            let mut fragment = self.base.existing(*id)?.with_file(file.clone());
            if let Some(read_version) = changed_from {
                fragment = Self::supersede_overlays(&fragment, &fields, read_version);
                fragment = self.stamp_all(&fragment, UpdatedAt);
            }
            self.put(self.pruned(&fragment))?;
        }
        let mut coverage = self.coverage()?;
        if changed_from.is_some() {
            coverage.withdraw(&ids, &fields)?;
        }
        coverage.store(&mut self.next)
    }

    /// Checks a new file for an existing fragment, which has its lineage already.
    pub(super) fn admit_columns(&mut self, file: &DataFile) -> Result<()> {
        let (columns, path) = (file.columns(), file.path());
        require!(columns.held().next().is_some(), "{path} holds no field");
        let mut reserved = columns.fields().iter().filter_map(|&id| LineageColumn::of_field(id));
        require!(reserved.next().is_none(), "{path} cannot hold row lineage");
        self.admit_data(file)
    }

    /// `current` with each of the table's fields where `after` has it, and the fields, ascending,
    /// for which that is a change.
    pub(super) fn take_files(
        &mut self,
        current: &Fragment,
        after: &Fragment,
    ) -> Result<(Fragment, Vec<FieldId>)> {
        if current.files() == after.files() {
            return Ok((current.clone(), Vec::new()));
        }
        after.check_no_field_twice().map_err(Error::invalid)?;
        let held = current.files().iter().chain(after.files()).flat_map(|f| f.columns().held());
        let changed: BTreeSet<_> = held
            .filter(|id| self.fields.contains(id))
            .filter(|&id| match (current.source_of(id), after.source_of(id)) {
                (Some((old, was)), Some((new, is))) => !old.is(new) || was != is,
                _ => true,
            })
            .collect();
        let changed = Vec::from_iter(changed);
        let mut fragment = current.without_fields(&changed);
        for file in after.files() {
            let is_new = !current.files().iter().any(|old| old.is(file));
            if is_new {
                self.admit_data(file)?;
            }
            if file.columns().held().any(|id| changed.binary_search(&id).is_ok()) {
                let unwanted =
                    |id: FieldId| id.0 < 0 || !is_new && changed.binary_search(&id).is_err();
                fragment = file
                    .without(unwanted)
                    .iter()
                    .fold(fragment, |f, file| f.with_file(file.clone()));
            }
        }
        self.check_required(&fragment)?;
        Ok((fragment, changed))
    }

    /// New files for `fields` have taken in the overlays up to `version`.
    pub(super) fn supersede_overlays(
        fragment: &Fragment,
        fields: &[FieldId],
        version: u64,
    ) -> Fragment {
        let overlays = fragment.overlays().iter().filter_map(|overlay| {
            overlay.without(|id| overlay.committed_version() <= version && fields.contains(&id))
        });
        fragment.with_overlays(overlays.collect())
    }

    /// `fragment` less the files and overlays that nothing reads any more.
    pub(super) fn pruned(&self, fragment: &Fragment) -> Fragment {
        if fragment.all_files().all(|file| self.holds_a_field(file)) {
            return fragment.clone();
        }
        let carries = |file: &DataFile| {
            let mut columns =
                file.columns().fields().iter().filter_map(|&id| LineageColumn::of_field(id));
            columns.any(|column| fragment.lineage(column) == Placement::Spilled)
        };
        let files =
            fragment.files().iter().filter(|file| self.holds_a_field(file) || carries(file));
        let read = |overlay: &&Overlay| self.holds_a_field(overlay.file());
        let overlays = fragment.overlays().iter().filter(read);
        fragment.with_files(files.cloned().collect()).with_overlays(overlays.cloned().collect())
    }

    pub(super) fn holds_a_field(&self, file: &DataFile) -> bool {
        file.columns().held().any(|id| self.fields.contains(&id))
    }

    /// The fields that own a column in every file version.
    pub(super) fn leaves(&self) -> BTreeSet<FieldId> {
        let leaves = self.next.schema.walk().filter(|field| field.shape() == FieldShape::Leaf);
        leaves.map(|field| field.id).collect()
    }
}
