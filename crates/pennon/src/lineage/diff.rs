//! Compares the rows of two versions by their ids and stamps, a stretch of a fragment at a time.
//!
//! A row that is live at the same address in both has stayed. Any other has moved if its id is
//! live in the other version, and else was inserted or deleted. A row that stayed or moved was
//! updated if its last-updated-at differs, which after a restore may be by going back.

use std::ops::Range;

use pennon_table::{Fragment, LineageColumn, Placement};

use super::find::Place;
use crate::{Dataset, Result};

/// The physical rows that are compared at a time.
const STRETCH: u32 = 1 << 16;

/// Physical rows of the fragment at an index.
pub(super) type Stretch = (usize, Range<u32>);

/// One of the two versions, seen from which the other one is `other`.
pub(super) struct Side {
    pub(super) own: Dataset,
    pub(super) other: Option<Dataset>,
    /// The fragments of `other` that may hold a row at another address than `own` does.
    elsewhere: Vec<usize>,
}

/// How the rows of a stretch differ from the other version.
#[derive(Default)]
pub(super) struct Difference {
    /// The rows that the other version lacks.
    pub(super) lacking: Vec<Place>,
    /// Updated rows: here, and in the other version.
    pub(super) updated: Vec<(Place, Place)>,
}

impl Side {
    pub(super) fn new(own: &Dataset, other: Option<&Dataset>) -> Self {
        let has_other_rows = |fragment: &Fragment| {
            twin(own, fragment)
                .is_none_or(|(_, twin)| twin.deletion_file() != fragment.deletion_file())
        };
        let fragments = other.map_or(&[][..], |other| other.manifest().fragments());
        let elsewhere = (0..fragments.len()).filter(|&at| has_other_rows(&fragments[at]));
        Self { own: own.clone(), other: other.cloned(), elsewhere: elsewhere.collect() }
    }

    /// The stretches in which anything may differ.
    pub(super) fn stretches(&self) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        for (index, fragment) in self.own.manifest().fragments().iter().enumerate() {
            let twin = self.other.as_ref().and_then(|other| twin(other, fragment));
            if twin.is_none_or(|(_, twin)| twin != fragment) {
                let rows = fragment.physical_rows();
                let stretch = |start: u32| (index, start..start.saturating_add(STRETCH).min(rows));
                stretches.extend((0..rows).step_by(STRETCH as usize).map(stretch));
            }
        }
        stretches
    }

    /// Compares a stretch. Without `updates`, only the rows that the other lacks are told.
    pub(super) async fn compare(&self, stretch: Stretch, updates: bool) -> Result<Difference> {
        let (index, rows) = stretch;
        let fragment = &self.own.manifest().fragments()[index];
        let place = |offset: usize| Place { fragment: index, offset: rows.start + offset as u32 };
        let live = live_mask(&self.own, index, &rows).await?;
        let Some(other) = &self.other else {
            let lacking = live.set_indices().map(place).collect();
            return Ok(Difference { lacking, updated: Vec::new() });
        };

        let (mut away, mut pairs) = (live.clone(), Vec::new());
        if let Some((at, twin)) = twin(other, fragment) {
            let there = live_mask(other, at, &rows).await?;
            away = &live & &!&there;
            if updates && !is_same(fragment, twin, LineageColumn::UpdatedAt) {
                let stayed = &live & &there;
                let stayed = stayed.set_indices().map(place);
                pairs.extend(stayed.map(|here| (here, Place { fragment: at, ..here })));
            }
        }
        let away: Vec<Place> = away.set_indices().map(place).collect();
        let ids = values(&self.own, &away, LineageColumn::RowId).await?;
        let mut difference = Difference::default();
        for (here, there) in away.into_iter().zip(other.find_ids(&self.elsewhere, &ids).await?) {
            match there {
                None => difference.lacking.push(here),
                Some(there) => pairs.extend(updates.then_some((here, there))),
            }
        }
        let (here, there): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let ours = values(&self.own, &here, LineageColumn::UpdatedAt).await?;
        let theirs = values(other, &there, LineageColumn::UpdatedAt).await?;
        let differing = (0..pairs.len()).filter(|&at| ours[at] != theirs[at]);
        difference.updated = differing.map(|at| pairs[at]).collect();
        Ok(difference)
    }
}

/// The fragment of `dataset` that has the same rows at the same addresses, and its index.
fn twin<'a>(dataset: &'a Dataset, fragment: &Fragment) -> Option<(usize, &'a Fragment)> {
    let fragments = dataset.manifest().fragments();
    let at = fragments.binary_search_by_key(&fragment.id(), Fragment::id).ok()?;
    // Some writers start the fragment ids again at an overwrite.
    let same = fragments[at].physical_rows() == fragment.physical_rows()
        && is_same(&fragments[at], fragment, LineageColumn::RowId);
    same.then_some((at, &fragments[at]))
}

/// Whether both store a sequence in the same bytes. If not, it may be equal all the same.
fn is_same(a: &Fragment, b: &Fragment, column: LineageColumn) -> bool {
    match (a.lineage(column), b.lineage(column)) {
        (Placement::Spilled, Placement::Spilled) => match (a.carrier(column), b.carrier(column)) {
            (Ok(a), Ok(b)) => (a.0.path(), a.1) == (b.0.path(), b.1),
            _ => false,
        },
        (a, b) => a == b,
    }
}

async fn live_mask(
    dataset: &Dataset,
    index: usize,
    rows: &Range<u32>,
) -> Result<arrow_buffer::BooleanBuffer> {
    Ok(match dataset.deletions(index).await? {
        Some(deleted) => deleted.live_mask(rows.start.into()..rows.end.into()),
        None => arrow_buffer::BooleanBuffer::new_set(rows.len()),
    })
}

/// The values of a lineage column at `places`.
pub(super) async fn values(
    dataset: &Dataset,
    places: &[Place],
    column: LineageColumn,
) -> Result<Vec<u64>> {
    let (mut values, mut rest) = (Vec::with_capacity(places.len()), places);
    while let Some(first) = rest.first() {
        let sequence = dataset.lineage(first.fragment, column, None).await?;
        let within = rest.iter().take_while(|place| place.fragment == first.fragment).count();
        for run in rest[..within].chunk_by(|a, b| a.offset + 1 == b.offset) {
            sequence.read(run[0].offset..run[0].offset + run.len() as u32, &mut values);
        }
        rest = &rest[within..];
    }
    Ok(values)
}
