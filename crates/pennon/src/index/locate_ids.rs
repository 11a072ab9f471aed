//! Finds stable row ids in the fragments that a segment covers.
//!
//! The bounds of each fragment's ids are gathered once for a snapshot. After that a search visits
//! only fragments whose bounds hold a wanted id, and bisects their sequences. Of a spilled sequence
//! it reads only the zones that can hold one, until that has cost half of reading all of it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_schema::DataType;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_file::FieldPlan;
use pennon_format::ZoneStatistics;
use pennon_table::LineageColumn::RowId;
use pennon_table::{Placement, Sequence};

use super::catalog::Segment;
use crate::read::lineage_field;
use crate::session::Key;
use crate::{Dataset, Result};

/// The sequences that are read side by side.
const AT_ONCE: usize = 16;
/// A search for one id costs about as much as testing this many ids of a sequence against a set.
const TESTS_PER_SEARCH: usize = 4;
/// The ids of a sequence that are expanded at a time.
const CHUNK: u32 = 4096;

/// The covered fragments, by their lowest id.
pub(super) struct IdDirectory(Vec<Span>);

struct Span {
    /// The index of the fragment.
    fragment: usize,
    low: u64,
    high: u64,
    /// The highest id of this span and all before it.
    reach: u64,
    carrier: Option<Carrier>,
}

/// A spilled sequence whose file has statistics.
struct Carrier {
    file: usize,
    column: u32,
    key: Arc<Key>,
    /// The offsets of each zone, and the bounds of its ids.
    zones: Vec<(Range<u64>, u64, u64)>,
    zones_read: AtomicUsize,
}

/// The rows of one fragment that a search found.
pub(super) struct Found {
    /// The index of the fragment.
    pub fragment: usize,
    /// The position of each row's id among those wanted, and the row's offset.
    pub rows: Vec<(usize, u32)>,
}

impl IdDirectory {
    pub async fn new(dataset: &Dataset, segment: &Segment) -> Result<Self> {
        let covered = segment.fragments(dataset);
        let spans: Vec<_> = covered.map(|(fragment, _)| Span::new(dataset, fragment)).collect();
        let mut spans: Vec<Span> = stream::iter(spans).buffered(AT_ONCE).try_collect().await?;
        spans.sort_unstable_by_key(|span| span.low);
        let mut reach = 0;
        for span in &mut spans {
            reach = span.high.max(reach);
            span.reach = reach;
        }
        Ok(Self(spans))
    }

    /// The physical rows, deleted ones too, that have one of `ids`, which strictly ascend.
    pub async fn find(&self, dataset: &Dataset, ids: &[u64]) -> Result<Vec<Found>> {
        let (Some(&lowest), Some(&highest)) = (ids.first(), ids.last()) else {
            return Ok(Vec::new());
        };
        let wanted = Wanted { ids, bits: OnceLock::new() };
        let spans = self.0[self.0.partition_point(|span| span.reach < lowest)..].iter();
        let searches: Vec<_> = (spans.take_while(|span| span.low <= highest))
            .filter(|span| !wanted.between(span.low, span.high).is_empty())
            .map(|span| span.find(dataset, &wanted))
            .collect();
        let mut found: Vec<Found> = stream::iter(searches).buffered(AT_ONCE).try_collect().await?;
        found.retain(|found| !found.rows.is_empty());
        Ok(found)
    }
}

impl Span {
    async fn new(dataset: &Dataset, fragment: usize) -> Result<Self> {
        let carrier = match dataset.manifest().fragments()[fragment].lineage(RowId) {
            Placement::Spilled => Box::pin(Carrier::open(dataset, fragment)).await?,
            _ => None,
        };
        let bounds = match &carrier {
            Some(carrier) => (carrier.zones.iter().map(|&(_, low, high)| (low, high)))
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            None => dataset.lineage(fragment, RowId, None).await?.bounds(0..u32::MAX),
        };
        let (low, high) = bounds.unwrap_or((0, u64::MAX));
        Ok(Self { fragment, low, high, reach: high, carrier })
    }

    async fn find(&self, dataset: &Dataset, wanted: &Wanted<'_>) -> Result<Found> {
        let fragment = self.fragment;
        if let Some(carrier) = &self.carrier
            && dataset.session().lineage(&carrier.key).is_none()
            && let Some(rows) = Box::pin(carrier.find(dataset, fragment, wanted)).await?
        {
            return Ok(Found { fragment, rows });
        }
        let ids = dataset.lineage(fragment, RowId, None).await?;
        Ok(Found { fragment, rows: wanted.rows_in(&ids, wanted.between(self.low, self.high)) })
    }
}

impl Carrier {
    async fn open(dataset: &Dataset, fragment: usize) -> Result<Option<Self>> {
        let listed = &dataset.manifest().fragments()[fragment];
        let (carrier, column) = listed.carrier(RowId).map_err(|error| dataset.blame(error))?;
        let file = listed.files().iter().take_while(|file| *file != carrier).count();
        let open = dataset.open_file(fragment, file, None).await?;
        let statistics = open.file.run(open.reader.statistics(column, &DataType::UInt64), None);
        let Some(zones) = statistics.await?.and_then(|zones| bounded_zones(&zones)) else {
            return Ok(None);
        };
        dataset.session().keep_file(&open);
        let key = dataset.lineage_key(carrier, column)?;
        Ok(Some(Self { file, column, key, zones, zones_read: AtomicUsize::new(0) }))
    }

    /// The rows that have a wanted id, unless it is time to load the whole sequence.
    async fn find(
        &self,
        dataset: &Dataset,
        fragment: usize,
        wanted: &Wanted<'_>,
    ) -> Result<Option<Vec<(usize, u32)>>> {
        let zones = self.zones.iter().filter(|zone| !wanted.between(zone.1, zone.2).is_empty());
        let ranges: Vec<_> = zones.map(|zone| zone.0.clone()).collect();
        if ranges.is_empty() {
            return Ok(Some(Vec::new()));
        }
        if self.zones_read.fetch_add(ranges.len(), Relaxed) + ranges.len() > self.zones.len() / 2 {
            return Ok(None);
        }
        let open = dataset.open_file(fragment, self.file, None).await?;
        let column_of = |_| Some(self.column);
        let plan = FieldPlan::new(&lineage_field(RowId), open.reader.version(), &column_of)?;
        let ids = open.file.run(open.reader.read(&plan, &ranges), None).await?;
        dataset.session().keep_file(&open);
        let rows =
            ids.as_primitive::<UInt64Type>().values().iter().zip(ranges.into_iter().flatten());
        let place = |(id, offset)| Some((wanted.ids.binary_search(id).ok()?, offset as u32));
        Ok(Some(rows.filter_map(place).collect()))
    }
}

fn bounded_zones(statistics: &ZoneStatistics) -> Option<Vec<(Range<u64>, u64, u64)>> {
    let lower = statistics.lower.as_primitive_opt::<UInt64Type>()?;
    let upper = statistics.upper.as_primitive_opt::<UInt64Type>()?;
    let known = lower.null_count() + upper.null_count() == 0;
    let zone = |zone| (statistics.rows_of(zone), lower.value(zone), upper.value(zone));
    (known && statistics.null_counts.iter().all(|&nulls| nulls == 0))
        .then(|| (0..statistics.zones()).map(zone).collect())
}

/// The ids of one search. There is at least one.
struct Wanted<'a> {
    ids: &'a [u64],
    /// For each 64 ids from the first on: which are wanted, and how many wanted ones lie below.
    bits: OnceLock<Vec<(u64, usize)>>,
}

impl Wanted<'_> {
    /// The positions of those from `low` to `high`.
    fn between(&self, low: u64, high: u64) -> Range<usize> {
        self.ids.partition_point(|&id| id < low)..self.ids.partition_point(|&id| id <= high)
    }

    /// The rows of `sequence` that have one of the ids at these `positions`.
    fn rows_in(&self, sequence: &Sequence, positions: Range<usize>) -> Vec<(usize, u32)> {
        let (first, mut rows) = (self.ids[0], Vec::new());
        let words = (self.ids[self.ids.len() - 1] - first) / 64 + 1;
        // Fragments whose ids interleave would each be searched for nearly all of many ids.
        if positions.len() * TESTS_PER_SEARCH < sequence.len() as usize
            || words > 4 * self.ids.len() as u64
        {
            let start = positions.start;
            sequence.find(&self.ids[positions], |at, offset| rows.push((start + at, offset)));
            return rows;
        }
        let bits = self.bits.get_or_init(|| {
            let mut bits = vec![(0, 0); words as usize];
            for (at, id) in self.ids.iter().enumerate().rev() {
                let word = &mut bits[((id - first) / 64) as usize];
                *word = (word.0 | 1 << ((id - first) % 64), at);
            }
            bits
        });
        let mut ids = Vec::with_capacity(CHUNK as usize);
        for start in (0..sequence.len()).step_by(CHUNK as usize) {
            ids.clear();
            sequence.read(start..start.saturating_add(CHUNK), &mut ids);
            for (at, id) in ids.iter().enumerate() {
                let slot = id.wrapping_sub(first);
                let bit = 1u64 << (slot % 64);
                if let Some(&(word, below)) =
                    usize::try_from(slot / 64).ok().and_then(|w| bits.get(w))
                    && word & bit != 0
                {
                    rows.push((
                        below + (word & (bit - 1)).count_ones() as usize,
                        start + at as u32,
                    ));
                }
            }
        }
        rows
    }
}
