//! The steps of a commit that need existing lineage, and the spilled sequences loaded for them.
//!
//! An absent sequence has defaults. One that is spilled and not loaded never does.

use std::sync::Arc;

use foldhash::HashMap;
use pennon_format::{Error, FragmentId, Result, ensure_intact};

use super::{LineageColumn, Placement, Sequence};
use crate::Fragment;

/// Spilled sequences of the version that a commit builds on.
#[derive(Clone, Debug, Default)]
pub struct SpilledRowLineage(HashMap<(FragmentId, LineageColumn), Arc<Sequence>>);

impl SpilledRowLineage {
    /// Adds a sequence that was read from its carrier.
    pub fn insert(&mut self, fragment: FragmentId, column: LineageColumn, values: Arc<Sequence>) {
        self.0.insert((fragment, column), values);
    }

    /// Whether nothing is loaded.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A sequence of a manifest's fragment, wherever it is, with a value for each physical row.
    /// Absent versions are all 1. One that is spilled and not loaded is [`Error::Unsupported`].
    pub fn sequence(&self, fragment: &Fragment, column: LineageColumn) -> Result<Arc<Sequence>> {
        let (id, rows, name) = (fragment.id(), fragment.physical_rows(), column.name());
        let sequence = match fragment.lineage(column) {
            Placement::Absent => {
                ensure_intact!(column != LineageColumn::RowId, "fragment {id} has no row ids");
                Arc::new(Sequence::constant(1, rows))
            }
            Placement::Inline(stored) => Sequence::decode(column, &stored)
                .map_err(|error| error.within(format_args!("{name} of fragment {id}")))?
                .into(),
            Placement::Spilled => self.0.get(&(id, column)).cloned().ok_or_else(|| {
                Error::unsupported(format_args!(
                    "{name} of fragment {id} is spilled to a data file and was not loaded"
                ))
            })?,
        };
        let len = sequence.len();
        ensure_intact!(len == rows, "fragment {id} has {rows} rows and {len} values of {name}");
        Ok(sequence)
    }

    /// The created-at versions of rows that an update moved: one sequence for each of `carried`,
    /// the row ids of its new fragments. An id that is nowhere in `base`, not even at a deleted
    /// position, is an insert and gets `version`.
    pub(crate) fn resolve_created_at(
        &self,
        base: &[Fragment],
        carried: &[Sequence],
        version: u64,
    ) -> Result<Vec<Sequence>> {
        let mut ids: Vec<(u64, usize)> = carried.iter().flat_map(Sequence::iter).zip(0..).collect();
        ids.sort_unstable();
        let (wanted, places): (Vec<u64>, Vec<usize>) = ids.into_iter().unzip();
        let (mut versions, mut resolved) = (vec![version; wanted.len()], vec![false; wanted.len()]);
        let mut hits = Vec::new();
        let mut value = Vec::with_capacity(1);
        for fragment in base.iter().filter(|_| !wanted.is_empty()) {
            self.sequence(fragment, LineageColumn::RowId)?.find(&wanted, |i, offset| {
                if !std::mem::replace(&mut resolved[i], true) {
                    hits.push((places[i], offset));
                }
            });
            if hits.is_empty() {
                continue;
            }
            let created = self.sequence(fragment, LineageColumn::CreatedAt)?;
            for (place, offset) in hits.drain(..) {
                value.clear();
                created.read(offset..offset + 1, &mut value);
                versions[place] = value[0];
            }
        }
        let mut rest = &versions[..];
        let cut = |ids: &Sequence| {
            let (own, later) = rest.split_at(ids.len() as usize);
            rest = later;
            Sequence::from_values(own)
        };
        Ok(carried.iter().map(cut).collect())
    }

    /// The last-updated-at versions of a fragment of the base, with `version` at `offsets`.
    pub(crate) fn stamp(
        &self,
        fragment: &Fragment,
        offsets: impl IntoIterator<Item = u32>,
        version: u64,
    ) -> Result<Sequence> {
        let mut offsets: Vec<u32> = offsets.into_iter().collect();
        offsets.sort_unstable();
        let (id, rows) = (fragment.id(), fragment.physical_rows());
        if let Some(offset) = offsets.last().filter(|&&offset| offset >= rows) {
            return Err(Error::invalid(format_args!(
                "fragment {id} has {rows} rows, so offset {offset} cannot be updated"
            )));
        }
        Ok(self.sequence(fragment, LineageColumn::UpdatedAt)?.with_value_at(offsets, version))
    }
}
