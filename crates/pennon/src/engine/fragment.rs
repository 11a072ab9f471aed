//! Writes files for one fragment, and commits nothing.

use std::iter::Peekable;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pennon_format::{Field, FieldId, Schema, unknown_column};
use pennon_table::{DataFile, Overlay};
use roaring::RoaringBitmap;

use super::FragmentRecord;
use crate::commit::{Change, RowSet};
use crate::modify::{assign, matching_rows};
use crate::names;
use crate::read::batch_of;
use crate::{Error, Expression, Fragment, Result, Source};

/// What [`Fragment::rewrite_columns`] gives, for an [`Update`](super::Update) in the mode
/// [`RewriteColumns`](super::UpdateMode::RewriteColumns).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RewrittenColumns {
    /// The fragment with its new file.
    pub fragment: FragmentRecord,
    /// The columns in that file, and all that lies in them.
    pub fields_modified: Vec<FieldId>,
}

/// The methods for [engines](crate::engine). An offset counts the rows in the fragment's files,
/// deleted ones included, and is the low half of a `_rowaddr`.
impl Fragment {
    /// What the manifest says about it.
    pub fn record(&self) -> FragmentRecord {
        self.stored().clone()
    }

    /// Writes a deletion file that also lists the rows for which `predicate` is true. Gives the
    /// fragment with that file, or `None` if it has no row left.
    pub async fn delete(&self, predicate: impl Into<Expression>) -> Result<Option<FragmentRecord>> {
        let mut rows = matching_rows(self.scan().filter(predicate)).await?;
        self.delete_rows(rows.0.remove(&self.id()).unwrap_or_default()).await
    }

    /// As [`delete`](Self::delete), for the rows at `offsets`.
    pub async fn delete_rows(&self, offsets: RoaringBitmap) -> Result<Option<FragmentRecord>> {
        if offsets.is_empty() {
            return Ok(Some(self.record()));
        }
        let change = Change::new(self.dataset())?;
        let deleted = change.delete_rows(RowSet([(self.id(), offsets)].into())).await;
        Ok(change.litter.hand_over(deleted).await?.updated.pop())
    }

    /// Writes a file for a [`Merge`](super::Operation::Merge) or a
    /// [`DataReplacement`](super::Operation::DataReplacement). `data` has a column named as each
    /// of `fields`, and a row for each offset.
    pub async fn write_file(&self, fields: &[Field], data: impl Into<Source>) -> Result<DataFile> {
        let change = Change::new(self.dataset())?;
        let file = change.write_file(fields, data.into(), self.stored().physical_rows()).await;
        change.litter.hand_over(file).await
    }

    /// Writes the columns of `data` anew, with its rows at `offsets` in ascending order, and the
    /// present values elsewhere. Pass the offsets on in
    /// [`patched_offsets`](super::Update::patched_offsets), so that those rows count as updated.
    pub async fn rewrite_columns(
        &self,
        offsets: &RoaringBitmap,
        data: impl Into<Source>,
    ) -> Result<RewrittenColumns> {
        let change = Change::new(self.dataset())?;
        let (fields, schema, new) = self.cells(offsets, data.into())?;
        let all = self.dataset().with_deleted_rows();
        let old = Fragment::new(all.clone(), all.index_of(self.id())?).scan();
        let old = old.nested_columns(fields.iter().map(|field| &field.name)).stream().await?;
        let patcher = Patcher {
            old: old.boxed(),
            start: 0,
            offsets: offsets.clone().into_iter().peekable(),
            rest: RecordBatch::new_empty(schema.clone()),
            new,
        };
        let rows = Source::grouping(schema, stream::try_unfold(patcher, Patcher::next));
        let file = change.write_file(&fields, rows, self.stored().physical_rows()).await;
        let file = change.litter.hand_over(file).await?;
        let fields_modified = Vec::from_iter(fields.iter().flat_map(Field::walk).map(|f| f.id));
        let fragment = self.stored().without_fields(&fields_modified).with_file(file);
        Ok(RewrittenColumns { fragment, fields_modified })
    }

    /// Writes only the given cells, for a [`DataOverlay`](super::Operation::DataOverlay): the
    /// rows of `data` are for `offsets` in ascending order.
    pub async fn write_overlay(
        &self,
        offsets: &RoaringBitmap,
        data: impl Into<Source>,
    ) -> Result<Overlay> {
        if offsets.is_empty() {
            return Err(Error::invalid("an overlay covers at least one row"));
        }
        let change = Change::new(self.dataset())?;
        let (fields, schema, rows) = self.cells(offsets, data.into())?;
        let (rows, count) = (Source::grouping(schema, rows), offsets.len() as u32);
        let file = change.write_file(&fields, rows, count).await;
        let overlay = file.and_then(|file| Ok(Overlay::dense(file, offsets)?));
        change.litter.hand_over(overlay).await
    }

    /// The table's columns that `data` has, and its rows in their order and types.
    fn cells(
        &self,
        offsets: &RoaringBitmap,
        data: Source,
    ) -> Result<(Vec<Field>, SchemaRef, Rows)> {
        if let Some(last) = offsets.max().filter(|&last| last >= self.stored().physical_rows()) {
            return Err(Error::invalid(format_args!("fragment {} has no row {last}", self.id())));
        }
        let (table, given) = (self.dataset().stored_schema(), data.schema().fields());
        if let Some(extra) = given.iter().find(|given| table.field(given.name()).is_none()) {
            let message = unknown_column(extra.name(), table.fields.iter().map(|f| &*f.name));
            return Err(Error::invalid(format_args!("the table has {message}")));
        }
        let fields = table.fields.iter().filter(|field| given.find(&field.name).is_some());
        let wanted = Schema { fields: fields.cloned().collect(), metadata: Default::default() };
        if given.is_empty() || given.len() > wanted.fields.len() {
            return Err(Error::invalid("the data must have at least one column, and none twice"));
        }
        let schema = Arc::new(wanted.to_arrow()?);
        let into = schema.clone();
        let rows = data.into_batches().map(move |batch| conform(&batch?, &into));
        Ok((wanted.fields, schema, rows.boxed()))
    }
}

type Rows = BoxStream<'static, Result<RecordBatch>>;

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let given = names::columns(batch);
    let columns = schema.fields().iter().map(|field| {
        let lacking = || Error::invalid(format_args!("a batch lacks column {:?}", field.name()));
        assign(given.get(field.name().as_str()).ok_or_else(lacking)?, field)
    });
    batch_of(schema, columns.collect::<Result<_>>()?, batch.num_rows()).map_err(Error::invalid)
}

/// Puts new rows in the place of old ones, batch by batch.
struct Patcher {
    old: Rows,
    /// The offset of the next old row.
    start: u32,
    offsets: Peekable<roaring::bitmap::IntoIter>,
    /// New rows that have been fetched and not yet placed.
    rest: RecordBatch,
    new: Rows,
}

impl Patcher {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let Some(old) = self.old.try_next().await? else {
            return match self.has_new_rows().await? {
                true => Err(Error::invalid("the data has more rows than there are offsets")),
                false => Ok(None),
            };
        };
        let (start, rows) = (self.start, old.num_rows());
        self.start += rows as u32;
        let (end, mut places) = (self.start, Vec::new());
        while let Some(offset) = self.offsets.next_if(|&offset| offset < end) {
            places.push((offset - start) as usize);
        }
        let mut picks = Vec::from_iter((0..rows).map(|row| (0, row)));
        let (mut batches, mut places) = (vec![old], &places[..]);
        while !places.is_empty() {
            if !self.has_new_rows().await? {
                return Err(Error::invalid("the data has fewer rows than there are offsets"));
            }
            let taken = places.len().min(self.rest.num_rows());
            for (row, &place) in places[..taken].iter().enumerate() {
                picks[place] = (batches.len(), row);
            }
            batches.push(self.rest.slice(0, taken));
            self.rest = self.rest.slice(taken, self.rest.num_rows() - taken);
            places = &places[taken..];
        }
        let column = |at: usize| {
            let arrays = batches.iter().map(|batch| batch.column(at).as_ref());
            match &arrays.collect::<Vec<&dyn Array>>()[..] {
                [_] => Ok(batches[0].column(at).clone()),
                arrays => interleave(arrays, &picks).map_err(Error::too_large),
            }
        };
        let columns = (0..self.rest.num_columns()).map(column).collect::<Result<_>>()?;
        let patched = batch_of(self.rest.schema_ref(), columns, rows).map_err(Error::invalid)?;
        Ok(Some((patched, self)))
    }

    async fn has_new_rows(&mut self) -> Result<bool> {
        while self.rest.num_rows() == 0 {
            let Some(batch) = self.new.try_next().await? else { return Ok(false) };
            self.rest = batch;
        }
        Ok(true)
    }
}
