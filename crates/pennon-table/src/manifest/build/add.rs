//! New fragments: their checks, their ids and their lineage.

use std::ops::Range;

use pennon_format::{Error, Feature, FragmentId, Result};

use super::{Builder, require};
use crate::LineageColumn::{self, CreatedAt, RowId, UpdatedAt};
use crate::{DataFile, Fragment, Manifest, Placement, Sequence};

impl Manifest {
    /// Checks a file that no earlier version has.
    pub(super) fn admit(&mut self, file: &DataFile) -> Result<()> {
        self.locate(file).and(file.columns().check()).map_err(Error::invalid)?;
        if file.columns().version() != self.file_version {
            self.header.reader_feature_flags |= Feature::MixedFileVersions.mask();
        }
        Ok(())
    }
}

impl Builder<'_> {
    pub(super) fn append(&mut self, fragments: &[Fragment]) -> Result<()> {
        for fragment in fragments {
            let mut fragment = self.accept(fragment)?;
            if self.next.has_stable_row_ids() {
                let ids = Sequence::range(self.take_row_ids(fragment.physical_rows())?);
                fragment = with_inline(&fragment, RowId, &ids);
                fragment = self.stamp_all(&self.stamp_all(&fragment, CreatedAt), UpdatedAt);
            }
            self.push(&fragment)?;
        }
        Ok(())
    }

    /// Adds the new fragments of an update, which took `vacated` rows out of other fragments.
    /// Returns the ids of those that are known to hold only moved rows.
    pub(super) fn add_moved(
        &mut self,
        fragments: &[Fragment],
        vacated: u64,
    ) -> Result<Vec<FragmentId>> {
        if !self.next.has_stable_row_ids() {
            return self.append(fragments).map(|()| Vec::new());
        }
        let carried = fragments.iter().map(|fragment| inline(fragment, RowId));
        let carried: Vec<_> =
            carried.map(|ids| ids.map(Option::unwrap_or_default)).collect::<Result<_>>()?;
        self.check_carried(&carried, vacated)?;
        let placed = |fragment: &Fragment| {
            [RowId, CreatedAt].iter().any(|&column| fragment.lineage(column) == Placement::Spilled)
        };
        let to_resolve = fragments.iter().zip(&carried);
        let to_resolve =
            to_resolve.map(|(f, ids)| if placed(f) { Sequence::default() } else { ids.clone() });
        let version = self.next.version();
        let created = self.spilled.resolve_created_at(
            self.base.fragments(),
            &to_resolve.collect::<Vec<_>>(),
            version,
        )?;

        let mut only_moved = Vec::new();
        for ((submitted, mut ids), mut created) in fragments.iter().zip(carried).zip(created) {
            let (mut fragment, rows) = (self.accept(submitted)?, submitted.physical_rows());
            let moved = ids.len();
            require!(moved <= rows, "a new fragment has {rows} rows and {moved} row ids");
            if fragment.lineage(RowId) == Placement::Spilled {
                require_complete(&fragment, CreatedAt)?;
            } else if moved < rows {
                ids.append(Sequence::range(self.take_row_ids(rows - moved)?));
                fragment = with_inline(&fragment, RowId, &ids);
            }
            if !placed(submitted) {
                created.append(Sequence::constant(version, rows - moved));
                fragment = with_inline(&fragment, CreatedAt, &created);
            }
            let id = self.push(&self.stamp_all(&fragment, UpdatedAt))?;
            only_moved.extend((moved == rows).then_some(id));
        }
        Ok(only_moved)
    }

    /// No id may come to be live twice.
    fn check_carried(&self, carried: &[Sequence], vacated: u64) -> Result<()> {
        let count: u64 = carried.iter().map(|ids| u64::from(ids.len())).sum();
        require!(count <= vacated, "the update carries {count} row ids and deletes {vacated} rows");
        let mut ids: Vec<u64> = carried.iter().flat_map(Sequence::iter).collect();
        ids.sort_unstable();
        if let Some(pair) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::invalid(format_args!("two new rows have the row id {}", pair[0])));
        }
        ids.last().map_or(Ok(()), |&last| self.check_issued(last))
    }

    pub(super) fn check_issued(&self, id: u64) -> Result<()> {
        require!(id < self.base.next_row_id(), "no row ever had the row id {id}");
        Ok(())
    }

    /// Checks a new fragment, and returns it less what the table has no use for.
    pub(super) fn accept(&mut self, fragment: &Fragment) -> Result<Fragment> {
        require!(fragment.deletion_file().is_none(), "a new fragment cannot have deleted rows");
        self.accept_files(fragment)
    }

    /// The same, for one that may have deleted rows.
    pub(super) fn accept_files(&mut self, fragment: &Fragment) -> Result<Fragment> {
        require!(fragment.overlays().is_empty(), "a new fragment cannot have overlays");
        fragment.files().iter().try_for_each(|file| self.admit_data(file))?;
        fragment.check_no_field_twice().and(fragment.check_carriers()).map_err(Error::invalid)?;
        self.check_required(fragment)?;
        let mut fragment = fragment.clone();
        for column in LineageColumn::ALL.into_iter().filter(|_| !self.next.has_stable_row_ids()) {
            if fragment.lineage(column) != Placement::Absent {
                fragment = fragment.with_lineage(column, Placement::Absent);
            }
        }
        Ok(self.pruned(&fragment))
    }

    /// Checks a new file, whose values would be lost under a field id that the table lacks.
    pub(super) fn admit_data(&mut self, file: &DataFile) -> Result<()> {
        let mut held = file.columns().held().filter(|_| !self.overtaken);
        if let Some(id) = held.find(|id| !self.fields.contains(id)) {
            let path = file.path();
            return Err(Error::invalid(format_args!(
                "{path} holds field {id}, which the table lacks"
            )));
        }
        self.next.admit(file)
    }

    /// A column that no file holds reads as null, so it must take nulls.
    pub(super) fn check_required(&self, fragment: &Fragment) -> Result<()> {
        let held = |id| fragment.files().iter().any(|file| file.columns().column_of(id).is_some());
        for column in self.next.schema.fields.iter().filter(|column| !column.nullable) {
            require!(
                column.walk().any(|field| held(field.id)),
                "column {:?} takes no nulls, and a fragment has no file for it",
                column.name
            );
        }
        Ok(())
    }

    /// Adds a fragment at the end, under the next id.
    pub(super) fn push(&mut self, fragment: &Fragment) -> Result<FragmentId> {
        let mark = &mut self.next.header.max_fragment_id;
        let id =
            mark.map_or(Some(0), |id| id.checked_add(1)).ok_or_else(|| used_up("fragment ids"))?;
        *mark = Some(id);
        self.next.fragments.push(fragment.with_id(FragmentId(id)));
        Ok(FragmentId(id))
    }

    pub(super) fn reserve(&mut self, count: u32) -> Result<()> {
        let mark = &mut self.next.header.max_fragment_id;
        *mark = Some(mark.unwrap_or(0).checked_add(count).ok_or_else(|| used_up("fragment ids"))?);
        Ok(())
    }

    fn take_row_ids(&mut self, count: u32) -> Result<Range<u64>> {
        let start = self.next.header.next_row_id;
        let end = start.checked_add(count.into()).ok_or_else(|| used_up("row ids"))?;
        self.next.header.next_row_id = end;
        Ok(start..end)
    }

    /// `fragment` with this commit's version for every row, if the table keeps lineage.
    pub(super) fn stamp_all(&self, fragment: &Fragment, column: LineageColumn) -> Fragment {
        if !self.next.has_stable_row_ids() {
            return fragment.clone();
        }
        let versions = Sequence::constant(self.next.version(), fragment.physical_rows());
        with_inline(fragment, column, &versions)
    }
}

pub(super) fn with_inline(
    fragment: &Fragment,
    column: LineageColumn,
    values: &Sequence,
) -> Fragment {
    fragment.with_lineage(column, Placement::Inline(values.encode(column)))
}

/// A submitted fragment's sequence, if it is inline.
pub(super) fn inline(fragment: &Fragment, column: LineageColumn) -> Result<Option<Sequence>> {
    let Placement::Inline(stored) = fragment.lineage(column) else { return Ok(None) };
    let sequence = Sequence::decode(column, &stored);
    sequence.map(Some).map_err(|error| Error::invalid(error.within(column.name())))
}

/// Requires a sequence that is spilled, or inline with a value for each row.
pub(super) fn require_complete(fragment: &Fragment, column: LineageColumn) -> Result<()> {
    let (rows, found) =
        (fragment.physical_rows(), inline(fragment, column)?.map_or(0, |s| s.len()));
    require!(
        found == rows || fragment.lineage(column) == Placement::Spilled,
        "a new fragment has {rows} rows and {found} values of {}",
        column.name()
    );
    Ok(())
}

pub(super) fn used_up(what: &str) -> Error {
    Error::unsupported(format_args!("the table has used up its {what}"))
}
