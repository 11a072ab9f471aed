//! Lays the values of a fragment's overlays over those read from its files.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt64Array};
use futures::future::try_join_all;
use pennon_file::FieldPlan;
use pennon_format::{Field, FieldId, ensure_intact};
use pennon_io::IoCounters;
use pennon_table::{FileColumns, Fragment};
use roaring::RoaringBitmap;

use super::assemble::assemble;
use super::binding::part_with;
use super::{Column, Rows, concat};
use crate::{Dataset, Error, Result};

/// The fields of one overlay that cover the same offsets.
pub(super) struct Layer {
    /// The place of its file among all the fragment's.
    file: usize,
    columns: Arc<FileColumns>,
    fields: Vec<FieldId>,
    offsets: RoaringBitmap,
}

/// The layers of a fragment, oldest first.
fn layers(fragment: &Fragment) -> pennon_format::Result<Vec<Layer>> {
    let mut overlays: Vec<_> = fragment.overlays().iter().zip(fragment.files().len()..).collect();
    overlays.sort_by_key(|(overlay, _)| overlay.committed_version());
    let mut layers: Vec<Layer> = Vec::new();
    for (overlay, file) in overlays {
        let (columns, first) = (overlay.file().columns(), layers.len());
        for &field in columns.fields().iter().filter(|&&id| columns.column_of(id).is_some()) {
            let Some(offsets) = overlay.coverage(field)? else { continue };
            ensure_intact!(
                offsets.max().is_none_or(|last| last < fragment.physical_rows()),
                "an overlay covers rows beyond the end of fragment {}",
                fragment.id()
            );
            match layers[first..].iter_mut().find(|layer| layer.offsets == offsets) {
                Some(layer) => layer.fields.push(field),
                None => {
                    let (columns, fields) = (columns.clone(), vec![field]);
                    layers.push(Layer { file, columns, fields, offsets });
                }
            }
        }
    }
    Ok(layers)
}

/// A read of some rows of the fragment at `index`.
pub(super) struct OverlayRead<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) index: usize,
    pub(super) rows: &'a Rows,
    pub(super) counters: Option<&'a IoCounters>,
}

/// A layer's values for some of the rows, and the places of those among the rows.
struct Patch {
    values: ArrayRef,
    places: UInt64Array,
}

impl OverlayRead<'_> {
    /// `base`, which is what the fragment's own files give for `column`, with the newest values.
    pub(super) async fn apply(
        &self,
        column: &Column,
        field: &arrow_schema::Field,
        mut base: ArrayRef,
    ) -> Result<ArrayRef> {
        let Column::Stored(stored) = column else { return Ok(base) };
        let patches: Vec<_> = self.layers()?.iter().map(|layer| self.read(layer, stored)).collect();
        for Patch { mut values, places } in try_join_all(patches).await?.into_iter().flatten() {
            if values.data_type() != base.data_type() {
                let parts = [values, take(&base, &places)?];
                values = assemble(field, &parts, places.len()).map_err(|error| {
                    let place = format!("{}: column {:?}", self.dataset.store(), field.name());
                    Error::corrupt(place, error)
                })?;
            }
            let mut order: Vec<u64> = (0..base.len() as u64).collect();
            for (place, source) in places.values().iter().zip(base.len() as u64..) {
                order[*place as usize] = source;
            }
            base = match places.len() == base.len() {
                true => values,
                false => take(&concat(&[base, values])?, &order.into())?,
            };
        }
        Ok(base)
    }

    fn layers(&self) -> Result<&[Layer]> {
        let (dataset, cell) = (self.dataset, &self.dataset.files_of(self.index)?.layers);
        if let Some(layers) = cell.get() {
            return Ok(layers);
        }
        let layers = layers(&dataset.manifest().fragments()[self.index])
            .map_err(|error| error.within(dataset.0.version.path(dataset.store())))?;
        Ok(cell.get_or_init(|| layers))
    }

    async fn read(&self, layer: &Layer, field: &Field) -> Result<Option<Patch>> {
        let Some(part) = part_with(field, &|leaf| layer.fields.contains(&leaf)) else {
            return Ok(None);
        };
        let (mut ranks, mut places, mut passed) = (Rows::default(), Vec::new(), 0);
        for run in self.rows.iter() {
            let known = places.len();
            let covered = layer.offsets.range(run.start as u32..run.end as u32);
            places.extend(covered.map(|offset| passed + u64::from(offset) - run.start));
            if places.len() > known {
                let end = layer.offsets.rank(run.end as u32 - 1);
                ranks.push(end - (places.len() - known) as u64..end);
            }
            passed += run.end - run.start;
        }
        if places.is_empty() {
            return Ok(None);
        }
        let open = self.dataset.open_file(self.index, layer.file, self.counters).await?;
        let plan =
            FieldPlan::new(&part, layer.columns.version(), &|id| layer.columns.column_of(id))
                .map_err(|error| error.within(open.file.path()))?;
        let read = open.reader.read(&plan, &ranks).of_length(layer.offsets.len());
        let values = open.file.run(read, self.counters).await?;
        self.dataset.session().keep_file(&open);
        Ok(Some(Patch { values, places: places.into() }))
    }
}

fn take(array: &ArrayRef, places: &UInt64Array) -> Result<ArrayRef> {
    arrow_select::take::take(array, places, None).map_err(Error::too_large)
}
