//! A scan's filter: what it reads, what that spares the output, and what statistics say about it.

use std::ops::Range;

use arrow_schema::DataType;
use futures::future::try_join_all;
use pennon_expr::{ColumnPath, Predicate, Verdict};
use pennon_format::{FieldId, FieldShape};
use pennon_io::IoCounters;

use crate::read::{Columns, Leaves, Projection, resolve, scope};
use crate::{Dataset, Expression, Result};

/// Runs that cover a fragment's physical rows in order.
pub(super) type Verdicts = Vec<(Range<u64>, Verdict)>;

pub(super) struct Filter {
    pub(super) predicate: Predicate,
    /// What the predicate reads.
    pub(super) early: Columns,
    /// The projection's columns that are not in `early`. They are read only for rows that match.
    pub(super) late: Columns,
    /// For each of the projection's columns, its place in `early` if it is there.
    pub(super) reused: Vec<Option<usize>>,
    /// The predicate's columns that may have statistics.
    summarized: Vec<(ColumnPath, FieldId, DataType)>,
}

impl Filter {
    pub(super) fn new(
        dataset: &Dataset,
        filter: &Expression,
        projection: &Projection,
        use_stats: bool,
    ) -> Result<Self> {
        let predicate = Predicate::bind(&filter.to_tree()?, &scope(dataset))?;
        let (mut leaves, mut summarized) = (Leaves::new(dataset), Vec::new());
        for path in predicate.columns() {
            leaves.add(path.names())?;
            if use_stats
                && let Ok(chain) = resolve(&dataset.manifest().schema().fields, path.names())
                && let Some((leaf, above)) = chain.split_last()
                && leaf.shape() == FieldShape::Leaf
                && above.iter().all(|parent| parent.shape() == FieldShape::Struct)
            {
                summarized.push((path, leaf.id, leaf.data_type()?));
            }
        }
        let early = leaves.finish()?;
        let wanted = &projection.columns.columns;
        let reused: Vec<_> = wanted
            .iter()
            .map(|column| early.columns.iter().position(|read| read == column))
            .collect();
        let late = wanted.iter().zip(&reused).filter(|(_, reused)| reused.is_none());
        let late = Columns::new(dataset, late.map(|(column, _)| column.clone()).collect())?;
        Ok(Self { predicate, early, late, reused, summarized })
    }

    pub(super) async fn verdicts(
        &self,
        dataset: &Dataset,
        index: usize,
        counters: &IoCounters,
    ) -> Result<Verdicts> {
        let fragment = &dataset.manifest().fragments()[index];
        let statistics = |at: usize| async move {
            let (_, field, data_type) = &self.summarized[at];
            let mut files = fragment.files().iter().enumerate();
            let held = files.find_map(|(at, file)| Some((at, file.columns().column_of(*field)?)));
            let Some((file, column)) = held else { return Ok(None) };
            let open = dataset.open_file(index, file, Some(counters)).await?;
            let zones =
                open.file.run(open.reader.statistics(column, data_type), Some(counters)).await?;
            dataset.session().keep_file(&open);
            Result::<_>::Ok(zones)
        };
        let zones = try_join_all((0..self.summarized.len()).map(statistics)).await?;
        let of = |path: &ColumnPath| {
            zones[self.summarized.iter().position(|(known, ..)| known == path)?].as_deref()
        };
        Ok(self.predicate.zones(fragment.physical_rows().into(), of))
    }
}
