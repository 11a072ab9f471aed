//! One column of a search: its index, the fragments that this leaves to be read, and its best rows.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use foldhash::HashSet;
use futures::TryStreamExt;
use futures::future::try_join_all;
use pennon_format::{FieldId, RowAddress};
use pennon_index::text::{Candidate, Ranking, Scored, Search, SegmentReader, TextQuery, Tokenized};
use pennon_index::{DROPPED, IndexKind, Params};
use roaring::RoaringBitmap;

use super::mask::Mask;
use crate::index::{Index, Segment, path_of};
use crate::read::{ROW_ADDRESS, parse_path, resolve};
use crate::scan::Costs;
use crate::tasks::{fan_out, yield_now};
use crate::{Dataset, Error, Result, Scan};

/// The uncovered rows that one task reads and tokenises.
const UNIT_ROWS: u64 = 1 << 15;

pub(super) struct TextColumn {
    dataset: Dataset,
    pub(super) path: String,
    pub(super) index: Option<String>,
    /// Any segment of the index, for its settings.
    pub(super) model: Option<SegmentReader>,
    /// The segments that cover anything, and a reader of each.
    segments: Vec<Arc<Segment>>,
    readers: Vec<SegmentReader>,
    /// The ids of the fragments for which they answer.
    pub(super) covered: RoaringBitmap,
}

fn is_text_on(index: &Index, field: FieldId) -> bool {
    index.kind == Some(IndexKind::Inverted) && index.field == Some(field)
}

/// The paths of the columns that have a full-text index, in the schema's order.
pub(super) async fn indexed(dataset: &Dataset) -> Result<Vec<String>> {
    let (catalog, schema) = (dataset.catalog().await?, dataset.manifest().schema());
    let holds = |id: &FieldId| catalog.indexes.iter().any(|it| is_text_on(it, *id));
    let ids = schema.walk().map(|field| field.id).filter(holds);
    Ok(ids.filter_map(|id| path_of(&schema.fields, id)).collect())
}

impl TextColumn {
    pub(super) async fn open(dataset: &Dataset, path: &str, costs: &Costs) -> Result<Self> {
        let chain = resolve(&dataset.manifest().schema().fields, &parse_path(dataset, path)?)?;
        let (field, catalog) = (chain[chain.len() - 1], dataset.catalog().await?);
        let mut column = Self {
            dataset: dataset.clone(),
            path: path.into(),
            index: None,
            model: None,
            segments: Vec::new(),
            readers: Vec::new(),
            covered: RoaringBitmap::new(),
        };
        // An index says what a word is, so a scan cannot stand in for one that pennon cannot read.
        let mut refusal = None;
        for index in catalog.indexes.iter().filter(|it| is_text_on(it, field.id)) {
            match column.adopt(index, costs).await {
                Ok(()) => return Ok(column),
                Err(error @ Error::Unsupported { .. }) => refusal = refusal.or(Some(error)),
                Err(error) => return Err(Index::blame(&index.name, error)),
            }
        }
        refusal.map_or(Ok(()), Err)?;
        let data_type = field.data_type()?;
        Params::new(IndexKind::Inverted).check(&data_type).map_err(|_| {
            Error::invalid(format_args!("column {path:?} holds {data_type}, not text to search"))
        })?;
        Ok(column)
    }

    async fn adopt(&mut self, index: &Index, costs: &Costs) -> Result<()> {
        let open = |segment: &Arc<Segment>| {
            SegmentReader::open(segment.folder.counted(costs.index_io.clone()))
        };
        let serves = |it: &&Arc<Segment>| index.unusable.is_none() && !it.coverage.is_empty();
        let segments: Vec<_> = index.segments.iter().filter(serves).cloned().collect();
        let readers = try_join_all(segments.iter().map(open).collect::<Vec<_>>()).await?;
        self.model = Some(match readers.first() {
            Some(first) => first.clone(),
            None => open(&index.segments[0]).await?,
        });
        if !readers.is_empty() {
            self.covered = index.coverage.clone();
        }
        for (segment, reader) in segments.iter().zip(&readers) {
            if !reader.deleted_fragments().is_empty() {
                self.covered -= &segment.coverage & reader.deleted_fragments();
            }
        }
        (self.index, self.segments, self.readers) = (Some(index.name.clone()), segments, readers);
        Ok(())
    }

    pub(super) fn has_positions(&self) -> bool {
        self.model.as_ref().is_none_or(|segment| segment.settings().with_position)
    }

    pub(super) async fn rank(
        &self,
        query: &TextQuery,
        indexed_only: bool,
        costs: &Arc<Costs>,
    ) -> Result<Ranking> {
        let search = Search::new(query, self.model.as_ref())?;
        let units = if indexed_only || search.is_empty() { Vec::new() } else { self.uncovered() };
        let unindexed = match units.is_empty() {
            true => Vec::new(),
            false => Box::pin(self.read(&search, units, costs)).await?,
        };
        costs.indices_loaded.fetch_add(self.readers.len() as u64, Relaxed);
        search.rank(&self.readers, unindexed).await.map_err(|error| self.blame(error))
    }

    fn blame(&self, error: pennon_index::Error) -> Error {
        self.index.iter().fold(error.into(), |error, name| Index::blame(name, error))
    }

    /// The live rows of the fragments that are not covered, cut into units of work.
    fn uncovered(&self) -> Vec<Range<u64>> {
        let (fragments, starts) = (self.dataset.manifest().fragments(), &self.dataset.0.starts);
        if self.covered.len() == fragments.len() as u64 {
            return Vec::new();
        }
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (index, fragment) in fragments.iter().enumerate() {
            match runs.last_mut() {
                _ if self.covered.contains(fragment.id().0) => {}
                Some(run) if run.end == starts[index] => run.end = starts[index + 1],
                _ => runs.push(starts[index]..starts[index + 1]),
            }
        }
        let cut = |run: Range<u64>| {
            run.clone().step_by(UNIT_ROWS as usize).map(move |at| at..run.end.min(at + UNIT_ROWS))
        };
        runs.into_iter().flat_map(cut).collect()
    }

    async fn read(
        &self,
        search: &Search,
        units: Vec<Range<u64>>,
        costs: &Arc<Costs>,
    ) -> Result<Vec<Tokenized>> {
        let (dataset, path) = (self.dataset.clone(), self.path.clone());
        let (search, costs) = (search.clone(), costs.clone());
        fan_out(units.len(), move |unit| {
            let scan = Scan::new(dataset.clone(), units[unit].clone());
            let batches = scan.columns([&path[..], ROW_ADDRESS]).stream_counted(costs.clone());
            let mut rows = search.unindexed();
            async move {
                let mut batches = batches.await?;
                while let Some(batch) = batches.try_next().await? {
                    rows.push(
                        batch.column(0),
                        batch.column(1).as_primitive::<UInt64Type>().values(),
                    )?;
                    yield_now().await;
                }
                Ok(rows.finish())
            }
        })
        .await
    }

    /// The best rows that pass `mask`: `count` of them if there are as many.
    pub(super) async fn best(
        &self,
        ranking: &Ranking,
        count: usize,
        mask: &mut Mask<'_>,
        costs: &Costs,
    ) -> Result<Vec<Scored>> {
        let (mut rows, mut seen, mut done) = (Vec::new(), HashSet::default(), 0usize);
        let mut ranked = count.saturating_add(if mask.hides_rows() { count } else { 0 });
        while rows.len() < count {
            // A longer ranking starts with the shorter one.
            let candidates = ranking.top(ranked).map_err(|error| self.blame(error))?;
            while rows.len() < count && done < candidates.len() {
                let next =
                    needed(count - rows.len(), rows.len(), done).min(candidates.len() - done);
                let located = self.locate(&candidates[done..done + next], costs).await?;
                // Another writer may have left two documents for one row.
                rows.extend(
                    mask.apply(located).await?.into_iter().filter(|row| seen.insert(row.0)),
                );
                done += next;
            }
            if candidates.len() < ranked {
                break;
            }
            let more = needed(count.saturating_sub(rows.len()), rows.len(), done);
            ranked = done.saturating_add(more).max(ranked).saturating_mul(4);
        }
        rows.truncate(count);
        Ok(rows)
    }

    /// The present addresses of those of `candidates` that are current. Some may be deleted.
    async fn locate(&self, candidates: &[Candidate], costs: &Costs) -> Result<Vec<Scored>> {
        let mut rows: Vec<_> = candidates.iter().map(|each| (each.id, each.score)).collect();
        let mut places = vec![Vec::new(); self.segments.len()];
        for (at, candidate) in candidates.iter().enumerate() {
            if let Some(segment) = candidate.segment {
                places[segment].push(at);
            }
        }
        let locate = |segment: usize| {
            let mut ids: Vec<_> = places[segment].iter().map(|at| rows[*at].0).collect();
            let (deleted, segment) =
                (self.readers[segment].deleted_fragments(), &self.segments[segment]);
            if !deleted.is_empty() && !segment.holds_stable_ids(&self.dataset) {
                let stale = |id: &&mut u64| deleted.contains(RowAddress(**id).fragment().0);
                ids.iter_mut().filter(stale).for_each(|id| *id = DROPPED);
            }
            async move {
                if !ids.is_empty() {
                    segment.locate_each(&self.dataset, &mut ids, Some(&costs.index_io)).await?;
                }
                Result::<_>::Ok(ids)
            }
        };
        let located = try_join_all((0..places.len()).map(locate).collect::<Vec<_>>()).await?;
        for (at, address) in places.into_iter().flatten().zip(located.into_iter().flatten()) {
            let covered = self.covered.contains(RowAddress(address).fragment().0);
            rows[at].0 = if covered { address } else { DROPPED };
        }
        rows.retain(|row| row.0 != DROPPED);
        Ok(rows)
    }
}

/// How many more candidates should give `missing` rows, if `tried` have given `passed`.
fn needed(missing: usize, passed: usize, tried: usize) -> usize {
    missing.saturating_mul(tried + 1).div_ceil(passed + 1).max(tried / 2)
}
