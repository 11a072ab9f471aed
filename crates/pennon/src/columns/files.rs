//! Writes whole columns into one new file for each fragment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pennon_format::{Field, Schema};

use super::pad::pad;
use crate::commit::Change;
use crate::tasks::fan_out;
use crate::{Fragment, Result, Scan, Source};

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The batches of a scan, which starts with the first.
pub(super) fn batches(scan: Scan) -> Batches {
    stream::once(scan.stream()).try_flatten().boxed()
}

pub(super) struct ColumnFiles {
    change: Change,
    fields: Vec<Field>,
    /// The same fields, as batches have them.
    pub(super) schema: SchemaRef,
}

impl ColumnFiles {
    /// Refuses top-level `fields` that the table's file version cannot hold.
    pub(super) async fn new(change: &Change, fields: Vec<Field>) -> Result<Self> {
        let stored = Schema { fields, metadata: Default::default() };
        let schema = Arc::new(stored.to_arrow()?);
        change.write_fragments_of(&stored, Source::batches(schema.clone(), [])).await?;
        Ok(Self { change: change.clone(), fields: stored.fields, schema })
    }

    /// The table's fragments, each with a file of the `values` for its live rows, if it is given
    /// any. Unless they are written `in_order`, several are written at once.
    pub(super) async fn write(
        self,
        in_order: bool,
        values: impl Fn(Fragment) -> Option<Batches> + Send + Sync + 'static,
    ) -> Result<Vec<pennon_table::Fragment>> {
        let count = self.change.base().fragments().len();
        let shared = Arc::new((self, values, AtomicBool::new(false)));
        // After a failure the writes under way still end, so that no file appears after the sweep.
        let unit = move |index| {
            let shared = shared.clone();
            async move {
                let (files, values, failed) = &*shared;
                if failed.load(Relaxed) {
                    return Ok(None);
                }
                let live = values(Fragment::new(files.change.base().clone(), index));
                let written = files.write_one(index, live).await;
                failed.fetch_or(written.is_err(), Relaxed);
                Ok(Some(written))
            }
        };
        let written = match in_order {
            true => stream::iter(0..count).then(unit).try_collect().await?,
            false => fan_out(count, unit).await?,
        };
        written.into_iter().flatten().collect()
    }

    async fn write_one(
        &self,
        index: usize,
        live: Option<Batches>,
    ) -> Result<pennon_table::Fragment> {
        let base = self.change.base();
        let fragment = &base.manifest().fragments()[index];
        let Some(live) = live else { return Ok(fragment.clone()) };
        let rows = match base.deletions(index).await? {
            Some(deletions) => {
                Source::grouping(self.schema.clone(), pad(live, &self.fields, deletions))
            }
            None => Source::grouping(self.schema.clone(), live),
        };
        let file = self.change.write_file(&self.fields, rows, fragment.physical_rows()).await?;
        Ok(fragment.with_file(file))
    }
}
