//! Updates rows in place, by writing the source's columns anew for each fragment concerned.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_select::take::{take, take_record_batch};
use futures::TryStreamExt;
use pennon_format::{Field, FragmentId, RowAddress};
use pennon_table::{Update, UpdateMode};

use super::MergeMode;
use super::join::Pair;
use super::plan::Plan;
use super::rows::{sources, updated};
use crate::commit::Change;
use crate::names;
use crate::read::{batch_of, concat};
use crate::{Dataset, Error, Fragment, Result, Source};

impl Plan {
    pub(super) fn prefers_columns(&self, table: &Dataset, updates: &[Pair]) -> bool {
        match self.settings.mode {
            MergeMode::RewriteRows => false,
            MergeMode::RewriteColumns => true,
            MergeMode::Auto => {
                let touched = by_fragment(updates).filter_map(|(id, _)| table.fragment(id));
                self.settings.only_updates()
                    && self.given.fields.len() < table.manifest().schema().fields.len()
                    && !self.rewritten(table).is_empty()
                    && 2 * updates.len() as u64 >= touched.map(|each| each.physical_rows()).sum()
            }
        }
    }

    /// The table's columns that the source has any part of, except those that are keys.
    fn rewritten(&self, table: &Dataset) -> Vec<Field> {
        let given = names::by_name(&self.given.fields);
        let changes = |field: &&Field| {
            given.contains_key(&*field.name) && !self.key.fields.contains(&field.id)
        };
        table.manifest().schema().fields.iter().filter(changes).cloned().collect()
    }

    pub(super) async fn write_columns(
        self: &Arc<Self>,
        change: &Change,
        updates: &[Pair],
    ) -> Result<Update> {
        let (fields, mut update) = (self.rewritten(change.base()), Update::default());
        update.mode = UpdateMode::RewriteColumns;
        update.fields_modified = fields.iter().flat_map(Field::walk).map(|f| f.id).collect();
        let physical = change.base().with_deleted_rows();
        for (id, pairs) in by_fragment(updates) {
            let Some((fragment, whole)) = change.base().fragment(id).zip(physical.fragment(id))
            else {
                return Err(Error::corrupt(physical.store(), format_args!("no fragment {id}")));
            };
            let (stored, rows) =
                (fragment.stored(), self.patched(&whole, &fields, pairs.to_vec()).await?);
            let file = change.write_file(&fields, rows, stored.physical_rows()).await?;
            let emptied = stored.without_fields(&update.fields_modified);
            update.updated_fragments.push(emptied.with_file(file));
            update.patched_offsets.insert(id, pairs.iter().map(offset).collect());
        }
        Ok(update)
    }

    /// The `fields` of a fragment that shows its deleted rows, with the source's values at `pairs`.
    async fn patched(
        self: &Arc<Self>,
        fragment: &Fragment,
        fields: &[Field],
        pairs: Vec<Pair>,
    ) -> Result<Source> {
        let old =
            fragment.scan().nested_columns(fields.iter().map(|field| &field.name)).stream().await?;
        let (schema, plan, mut start) = (old.schema(), self.clone(), 0);
        let rows = old.and_then(move |old| {
            let (plan, first) = (plan.clone(), start);
            start += old.num_rows() as u32;
            let ahead = |end| pairs.partition_point(|pair| offset(pair) < end);
            let inside = pairs[ahead(first)..ahead(start)].to_vec();
            async move {
                if inside.is_empty() {
                    return Ok(old);
                }
                let places = inside.iter().map(|pair| offset(pair) - first).collect();
                patch(&old, places, &sources(&plan.spool, &inside).await?)
            }
        });
        Ok(Source::grouping(schema, rows))
    }
}

fn offset(pair: &Pair) -> u32 {
    RowAddress(pair.address).offset()
}

fn by_fragment(pairs: &[Pair]) -> impl Iterator<Item = (FragmentId, &[Pair])> {
    let fragment = |pair: &Pair| RowAddress(pair.address).fragment();
    pairs.chunk_by(move |a, b| fragment(a) == fragment(b)).map(move |run| (fragment(&run[0]), run))
}

/// `old`, with the rows at `places` updated from those of `new`.
fn patch(old: &RecordBatch, places: UInt32Array, new: &RecordBatch) -> Result<RecordBatch> {
    let (schema, rows) = (old.schema_ref(), old.num_rows());
    let new = updated(schema, &take_record_batch(old, &places).map_err(Error::too_large)?, new)?;
    let mut order: Vec<_> = (0..rows as u32).collect();
    places.values().iter().zip(rows as u32..).for_each(|(&at, from)| order[at as usize] = from);
    let order = UInt32Array::from(order);
    let column = |(old, new): (&ArrayRef, &ArrayRef)| {
        take(&concat(&[old.clone(), new.clone()])?, &order, None).map_err(Error::too_large)
    };
    let columns = old.columns().iter().zip(new.columns()).map(column).collect::<Result<_>>()?;
    batch_of(schema, columns, rows).map_err(Error::invalid)
}
