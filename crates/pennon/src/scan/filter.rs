//! A scan's filter: what it reads, what that spares the output, and what statistics say about it.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::UInt64Array;
use arrow_schema::DataType;
use futures::future::try_join_all;
use pennon_expr::{ColumnPath, Predicate, Verdict};
use pennon_format::{FieldId, FieldShape, RowAddress, ZoneStatistics};
use pennon_io::IoCounters;

use crate::read::{Column, Columns, Leaves, Projection, resolve, scope};
use crate::{Dataset, Expression, Result};

/// The rows in a zone of a column that no file summarizes.
const DERIVED_ZONE_ROWS: u32 = 8192;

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
    summarized: Vec<(ColumnPath, Summary)>,
}

enum Summary {
    Stored(FieldId, DataType),
    /// Worked out for the address or lineage column at this place in `early`.
    Derived(usize),
}

impl Filter {
    pub(super) fn new(
        dataset: &Dataset,
        filter: &Expression,
        projection: &Projection,
        use_stats: bool,
    ) -> Result<Self> {
        let predicate = Predicate::bind(&filter.to_tree()?, &scope(dataset))?;
        Self::of(dataset, predicate, projection, use_stats)
    }

    pub(super) fn of(
        dataset: &Dataset,
        predicate: Predicate,
        projection: &Projection,
        use_stats: bool,
    ) -> Result<Self> {
        // The derived zones do not know that deleted rows have null ids.
        let use_stats = use_stats && dataset.0.live.is_none();
        let (mut leaves, mut summarized) = (Leaves::new(dataset), Vec::new());
        for path in predicate.columns() {
            let place = leaves.add(path.names())?;
            if use_stats && !leaves.is_stored(place) {
                summarized.push((path, Summary::Derived(place)));
            } else if use_stats
                && let Ok(chain) = resolve(&dataset.manifest().schema().fields, path.names())
                && let Some((leaf, above)) = chain.split_last()
                && leaf.shape() == FieldShape::Leaf
                && above.iter().all(|parent| parent.shape() == FieldShape::Struct)
            {
                summarized.push((path, Summary::Stored(leaf.id, leaf.data_type()?)));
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
            let (field, data_type) = match &self.summarized[at].1 {
                Summary::Stored(field, data_type) => (field, data_type),
                Summary::Derived(place) => {
                    let zones =
                        derived_zones(dataset, index, &self.early.columns[*place], counters);
                    return Ok(Some(Arc::new(Box::pin(zones).await?)));
                }
            };
            let mut overlays = fragment.overlays().iter();
            if overlays.any(|overlay| overlay.file().columns().column_of(*field).is_some()) {
                return Ok(None);
            }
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

async fn derived_zones(
    dataset: &Dataset,
    index: usize,
    column: &Column,
    counters: &IoCounters,
) -> Result<ZoneStatistics> {
    let fragment = &dataset.manifest().fragments()[index];
    let rows = fragment.physical_rows();
    let zones = (0..rows).step_by(DERIVED_ZONE_ROWS as usize);
    let zones = zones.map(|start| start..start.saturating_add(DERIVED_ZONE_ROWS).min(rows));
    let (lower, upper): (Vec<u64>, Vec<u64>) = match column {
        Column::Lineage(column) => {
            let sequence = dataset.lineage(index, *column, Some(counters)).await?;
            zones.map(|zone| sequence.bounds(zone).unwrap_or((0, u64::MAX))).unzip()
        }
        _ => {
            let address = |offset| RowAddress::new(fragment.id(), offset).0;
            zones.map(|zone| (address(zone.start), address(zone.end - 1))).unzip()
        }
    };
    Ok(ZoneStatistics {
        rows_per_zone: DERIVED_ZONE_ROWS,
        rows: rows.into(),
        null_counts: vec![0; lower.len()],
        nan_counts: vec![0; lower.len()],
        lower: Arc::new(UInt64Array::from(lower)),
        upper: Arc::new(UInt64Array::from(upper)),
    })
}
