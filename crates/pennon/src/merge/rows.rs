//! Writes updated and inserted rows whole, as new fragments.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, StructArray};
use arrow_schema::{ArrowError, DataType, FieldRef, SchemaRef};
use futures::stream::{self, Stream};
use pennon_table::{Fragment, LineageColumn, Placement, Sequence};

use super::join::{Pair, addresses, last};
use super::plan::Plan;
use super::spool::{Pieces, Spool};
use crate::commit::Change;
use crate::names;
use crate::read::{ROW_ID, batch_of};
use crate::{Dataset, Error, Result, Source};

impl Plan {
    /// The new fragments: first the updated rows, which carry their ids, and then the inserted.
    pub(super) async fn write_rows(
        self: &Arc<Self>,
        change: &Change,
        mut updates: Vec<Pair>,
        inserts: Vec<u32>,
    ) -> Result<Vec<Fragment>> {
        let (table, given) = (change.base(), self.spool.schema.clone());
        let kept: Vec<_> = self.incomplete(table).iter().map(|field| field.name.clone()).collect();
        // The table's order keeps row ids compact, but a file is read much faster in its own.
        if kept.is_empty() && self.spool.is_on_disk() {
            updates.sort_by_key(|pair| pair.source);
        }
        let ids = carried_ids(table, &updates).await?;
        let mut fragments = Vec::new();
        let mut from_source = inserts;
        if kept.is_empty() {
            from_source.splice(..0, updates.iter().map(|pair| pair.source));
        } else if !updates.is_empty() {
            let (schema, count) = (table.schema()?, updates.len());
            let shared = Arc::new((self.clone(), table.clone(), updates, kept, schema.clone()));
            let rows = pieces(count, move |piece| {
                let shared = shared.clone();
                async move {
                    let (plan, table, updates, kept, schema) = &*shared;
                    let old = targets(table, &updates[piece.clone()], kept).await?;
                    updated(schema, &old, &sources(&plan.spool, &updates[piece]).await?)
                }
            });
            fragments = change.write_fragments(Source::grouping(schema, rows)).await?;
        }
        if !from_source.is_empty() {
            let (count, shared) = (from_source.len(), Arc::new((self.clone(), from_source)));
            let rows = pieces(count, move |piece| {
                let shared = shared.clone();
                async move { shared.0.spool.take(&shared.1[piece]).await }
            });
            fragments.extend(change.write_fragments(Source::grouping(given, rows)).await?);
        }

        let mut ids = &ids[..];
        let carry = |fragment: Fragment| {
            let own;
            (own, ids) = ids.split_at(ids.len().min(fragment.physical_rows() as usize));
            if own.is_empty() {
                return fragment;
            }
            let encoded = Sequence::from_values(own).encode(LineageColumn::RowId);
            fragment.with_lineage(LineageColumn::RowId, Placement::Inline(encoded))
        };
        Ok(fragments.into_iter().map(carry).collect())
    }
}

fn pieces<F: Future<Output = Result<RecordBatch>> + Send>(
    rows: usize,
    read: impl Fn(std::ops::Range<usize>) -> F + Send + Sync + 'static,
) -> impl Stream<Item = Result<RecordBatch>> + Send + 'static {
    let next = |(mut pieces, read): (Pieces, _)| async move {
        let piece = pieces.next(&read).await?;
        Ok(piece.map(|(_, batch)| (batch, (pieces, read))))
    };
    stream::try_unfold((Pieces::new(rows), read), next)
}

/// The row id of each, or none if ids are not stable.
async fn carried_ids(table: &Dataset, updates: &[Pair]) -> Result<Vec<u64>> {
    let mut ids = Vec::new();
    if table.has_stable_row_ids() {
        for piece in updates.chunks(1 << 20) {
            ids.extend_from_slice(last(&targets(table, piece, &[ROW_ID.into()]).await?));
        }
    }
    Ok(ids)
}

/// The source's side of `pairs`.
pub(super) async fn sources(spool: &Spool, pairs: &[Pair]) -> Result<RecordBatch> {
    spool.take(&pairs.iter().map(|pair| pair.source).collect::<Vec<_>>()).await
}

/// These nested columns of the table's side of `pairs`.
pub(super) async fn targets(
    table: &Dataset,
    pairs: &[Pair],
    columns: &[String],
) -> Result<RecordBatch> {
    table.take_by_address(addresses(pairs)).nested_columns(columns).await
}

/// Rows of `schema` with the values that `new` has, and those of `old` elsewhere.
pub(super) fn updated(
    schema: &SchemaRef,
    old: &RecordBatch,
    new: &RecordBatch,
) -> Result<RecordBatch> {
    let (before, after) = (names::columns(old), names::columns(new));
    let column = |field: &FieldRef| {
        let name = field.name().as_str();
        either(field, before.get(name).copied(), after.get(name).copied())
            .map_err(|error| Error::invalid(format_args!("column {name:?}: {error}")))
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
    batch_of(schema, columns, new.num_rows()).map_err(Error::invalid)
}

fn either(
    field: &FieldRef,
    old: Option<&ArrayRef>,
    new: Option<&ArrayRef>,
) -> Result<ArrayRef, ArrowError> {
    let (DataType::Struct(members), Some(old), Some(new)) = (field.data_type(), old, new) else {
        let missing = || ArrowError::SchemaError(format!("{:?} was not read", field.name()));
        return new.or(old).cloned().ok_or_else(missing);
    };
    let (old, new) = (old.as_struct(), new.as_struct());
    // What lies under a null struct is no value, and must not become one.
    let hidden = old.nulls().map(|nulls| BooleanArray::new(!nulls.inner(), None));
    let (before, after) = (names::members(old), names::members(new));
    let member = |member: &FieldRef| {
        let before = match (before.get(member.name().as_str()).copied(), &hidden) {
            (Some(before), Some(hidden)) => Some(arrow_select::nullif::nullif(before, hidden)?),
            (before, _) => before.cloned(),
        };
        either(member, before.as_ref(), after.get(member.name().as_str()).copied())
    };
    let arrays = members.iter().map(member).collect::<Result<_, _>>()?;
    let nulls = new.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(members.clone(), arrays, nulls, new.len())?))
}
