//! Brings new values into the form of their file.
//!
//! New members are joined to the rest of their column, which is written anew with them, so that no
//! two files can disagree about which of its structs are null or how long its lists are.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{ArrowError, Field, SchemaRef};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::files::Batches;
use crate::read::{assemble, batch_of};
use crate::write::Shape;
use crate::{Error, Fragment, Result};

pub(super) struct Join {
    /// The new columns as the caller gives them.
    pub(super) shape: Arc<Shape>,
    /// The same columns as they are written.
    pub(super) schema: SchemaRef,
    /// Which of them the table has already.
    pub(super) is_old: Vec<bool>,
}

impl Join {
    pub(super) fn apply(self: Arc<Self>, fragment: Fragment, values: Batches) -> Batches {
        let (shape, mut done) = (self.shape.clone(), 0);
        let stored =
            values.map(move |batch| shape.convert(&batch?).map(stream::iter)).try_flatten();
        let join = move |batch: RecordBatch| {
            let start = done;
            done += batch.num_rows() as u64;
            self.clone().join(fragment.clone(), start, batch)
        };
        stored.and_then(join).boxed()
    }

    /// `batch` is for the fragment's live rows from `start` on.
    async fn join(
        self: Arc<Self>,
        fragment: Fragment,
        start: u64,
        batch: RecordBatch,
    ) -> Result<RecordBatch> {
        let (_, mut columns, rows) = batch.into_parts();
        for (place, field) in self.schema.fields().iter().enumerate() {
            if self.is_old[place] {
                let positions: Vec<_> = (start..start + rows as u64).collect();
                let old = fragment.take(positions).columns([field.name()]).await?;
                columns[place] = widen(field, old.column(0), &columns[place]).map_err(|error| {
                    Error::invalid(format_args!(
                        "the new members of column {:?} do not fit its lists or its nulls: {error}",
                        field.name()
                    ))
                })?;
            }
        }
        batch_of(&self.schema, columns, rows).map_err(Error::invalid)
    }
}

fn widen(field: &Field, old: &ArrayRef, new: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    // Copies hold just the items in use, so that equal lengths mean equal offsets.
    let all = UInt32Array::from_iter_values(0..old.len() as u32);
    let copy = |array: &ArrayRef| arrow_select::take::take(array, &all, None);
    assemble(field, &[copy(old)?, copy(new)?], old.len())
}
