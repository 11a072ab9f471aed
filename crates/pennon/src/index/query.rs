//! Asks indexes which rows of each fragment match a filter.
//!
//! Every fragment has an outcome of its own. For each lookup it is served by the best index that
//! has a segment over it, and a segment speaks for no fragment outside its coverage.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt, TryStreamExt};
use pennon_expr::{ColumnPath, Predicate};
use pennon_format::{FieldId, FieldShape};
use pennon_index::plan::{Outcome, Plan, Probe, Query};
use pennon_index::scalar::{self, Lookup};
use pennon_index::{IndexKind, RowSet};
use pennon_table::Fragment;

use super::catalog::{Catalog, Index, Segment};
use super::query_notes::{Notes, Refusal};
use crate::read::resolve;
use crate::scan::Costs;
use crate::{Dataset, Error, Result};

/// Reading a value far from any other costs about as much as scanning this many.
pub(crate) const SCATTERED_ROWS: u64 = 256;
/// Finding the row that has a stable id costs about as much as scanning this many.
const LOCATED_ROWS: u64 = 4;
/// A lookup that costs no more than scanning this many rows is always made.
const TRIFLING_ROWS: u64 = 1 << 16;
/// The segments that are searched side by side.
const AT_ONCE: usize = 16;

/// What indexes say about some neighbouring fragments.
pub(crate) struct Selection {
    /// The index of the first fragment.
    first: usize,
    outcomes: Vec<Outcome>,
    /// What the rows of an exact outcome must still pass.
    pub(crate) residual: Option<Predicate>,
}

impl Selection {
    /// The outcome of the fragment at `index`.
    pub(crate) fn of(&self, index: usize) -> &Outcome {
        &self.outcomes[index - self.first]
    }

    pub(crate) fn outcomes(&self) -> impl Iterator<Item = (usize, &Outcome)> {
        (self.first..).zip(&self.outcomes)
    }
}

impl Dataset {
    /// What indexes say about `predicate` in the fragments with these indices, if any applies.
    pub(crate) async fn select(
        &self,
        predicate: &Predicate,
        fragments: Range<usize>,
        costs: &Costs,
        notes: &mut Notes,
    ) -> Result<Option<Selection>> {
        let catalog = self.catalog().await?;
        if catalog.indexes.is_empty() {
            notes.say("The table has no index.");
            return Ok(None);
        }
        let indexed = |path: &ColumnPath| !self.indexes_on(&catalog, path.names()).is_empty();
        let plan = Plan::new(predicate, &indexed);
        notes.unused(self, &catalog, predicate, plan.as_ref());
        let Some(Plan { query, residual, .. }) = plan else { return Ok(None) };

        let (first, fragments) = (fragments.start, &self.manifest().fragments()[fragments]);
        let stakes: Vec<_> = fragments.iter().map(|each| each.physical_rows().into()).collect();
        let mut search = Search {
            dataset: self,
            catalog: &catalog,
            fragments,
            costs,
            notes,
            seen: HashSet::default(),
        };
        let outcomes = search.run(&query, &stakes).await?;
        Ok(Some(Selection { first, outcomes, residual }))
    }

    /// The field at `path`, if an index on it holds the values that a filter sees.
    pub(crate) fn key_field(&self, path: &[String]) -> Option<FieldId> {
        let chain = resolve(&self.manifest().schema().fields, path).ok()?;
        let (field, above) = chain.split_last()?;
        let is_plain = field.shape() != FieldShape::Struct && !field.walk().any(|f| f.is_json());
        // pylance's zone map finds no nulls in a column of the null type.
        let is_plain = is_plain && field.logical_type != "null";
        (is_plain && above.iter().all(|parent| parent.shape() == FieldShape::Struct))
            .then_some(field.id)
    }

    /// The usable indexes on a column.
    fn indexes_on<'a>(&self, catalog: &'a Catalog, path: &[String]) -> Vec<(&'a Index, IndexKind)> {
        self.key_field(path).into_iter().flat_map(|field| catalog.on(field)).collect()
    }

    /// Whether an index can find the rows that have given values in the column at `path`.
    pub(crate) async fn finds_keys(&self, path: &[String]) -> Result<bool> {
        let catalog = self.catalog().await?;
        let mut indexes = self.indexes_on(&catalog, path).into_iter();
        Ok(indexes.any(|(_, kind)| matches!(kind, IndexKind::BTree | IndexKind::Bitmap)))
    }
}

struct Search<'a> {
    dataset: &'a Dataset,
    catalog: &'a Catalog,
    fragments: &'a [Fragment],
    costs: &'a Costs,
    notes: &'a mut Notes,
    /// Where in memory the segments are that have been consulted.
    seen: HashSet<usize>,
}

impl<'a> Search<'a> {
    /// The outcome of each fragment. Its stake is the work that an answer could spare there, in
    /// rows of a scan. With no stake the outcome may be unknown.
    fn run<'s>(
        &'s mut self,
        query: &'s Query,
        stakes: &'s [u64],
    ) -> BoxFuture<'s, Result<Vec<Outcome>>> {
        Box::pin(async move {
            let (fragments, everywhere) = (self.fragments, |outcome| vec![outcome; stakes.len()]);
            let complement = |outcomes: Vec<Outcome>| {
                let outcomes = outcomes.into_iter().zip(fragments);
                outcomes.map(|(outcome, each)| outcome.complement(each.physical_rows())).collect()
            };
            Ok(match query {
                Query::Constant(false) => everywhere(Outcome::none()),
                Query::Constant(true) => complement(everywhere(Outcome::none())),
                Query::Probe(probe) => self.probe(probe, stakes).await?,
                Query::Complement(query) => complement(self.run(query, stakes).await?),
                Query::And(queries) => self.junction(queries, stakes, true).await?,
                Query::Or(queries) => self.junction(queries, stakes, false).await?,
                _ => everywhere(Outcome::Unknown),
            })
        })
    }

    /// Each operand lowers the stakes of those that follow.
    async fn junction(&mut self, all: &[Query], stakes: &[u64], and: bool) -> Result<Vec<Outcome>> {
        let (mut stakes, mut outcomes) = (stakes.to_vec(), Vec::new());
        let combine = if and { Outcome::and } else { Outcome::or };
        for query in all {
            let next = self.run(query, &stakes).await?;
            outcomes = match outcomes.is_empty() {
                true => next,
                false => outcomes.into_iter().zip(next).map(|(a, b)| combine(a, b)).collect(),
            };
            for (stake, outcome) in stakes.iter_mut().zip(&outcomes) {
                match (outcome.rows(), and) {
                    (Some(rows), true) => *stake = (rows.len() * SCATTERED_ROWS).min(*stake),
                    (None, false) => *stake = 0,
                    _ => {}
                }
            }
        }
        Ok(outcomes)
    }

    async fn probe(&mut self, probe: &Probe, stakes: &[u64]) -> Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::Unknown; stakes.len()];
        let indexes = self.dataset.indexes_on(self.catalog, probe.column.names());
        let of_kind = |kind| indexes.iter().copied().filter(move |(_, own)| *own == kind);
        let ranked: Vec<_> = probe.kinds().iter().copied().flat_map(of_kind).collect();
        if ranked.is_empty() {
            self.notes.unsuited(&probe.column);
        }
        for (index, kind) in ranked {
            let is_open = |at: &usize| stakes[*at] > 0 && outcomes[*at].rows().is_none();
            let open: Vec<_> = (0..stakes.len()).filter(is_open).collect();
            let answers = self.consult(index, kind, probe, &open, stakes).await?;
            let mut told = Vec::with_capacity(open.len());
            for (&at, answer) in open.iter().zip(answers) {
                let fragment = &self.fragments[at];
                told.push((at, answer.as_ref().err().copied()));
                outcomes[at] = match answer {
                    Ok(hits) if probe.negated => hits.complement(fragment.physical_rows()),
                    answer => answer.unwrap_or(Outcome::Unknown),
                };
            }
            let told = told.iter().map(|&(at, why)| (self.fragments[at].id(), why, &outcomes[at]));
            self.notes.asked(index, kind, &probe.column, told);
        }
        Ok(outcomes)
    }

    /// The hits of one index in each of the `open` fragments. After a rewrite several segments may
    /// share a fragment's rows, and then all must answer.
    async fn consult(
        &mut self,
        index: &'a Index,
        kind: IndexKind,
        probe: &Probe,
        open: &[usize],
        stakes: &[u64],
    ) -> Result<Vec<Result<Outcome, Refusal>>> {
        let ids: Vec<_> = open.iter().map(|&at| self.fragments[at].id().0).collect();
        let (mut asked, mut searches) = (Vec::new(), Vec::new());
        for segment in &index.segments {
            let places = segment.coverage.iter().filter_map(|id| ids.binary_search(&id).ok());
            let places: Vec<_> = places.collect();
            if places.is_empty() {
                continue;
            }
            if self.seen.insert(Arc::as_ptr(segment).addr()) {
                self.costs.indices_loaded.fetch_add(1, Relaxed);
            }
            let stake = places.iter().map(|&place| stakes[open[place]]).sum();
            let search = ask(self.dataset, kind, segment, probe, stake, self.costs);
            searches.push(search.map(|answer| match answer {
                Err(Error::Unsupported { .. }) => Ok(Err(Refusal::Unreadable)),
                answer => answer.map_err(|error| Index::blame(&index.name, error)),
            }));
            asked.push(places);
        }
        let answers: Vec<_> = stream::iter(searches).buffered(AT_ONCE).try_collect().await?;

        let mut all = vec![Err(Refusal::Uncovered); open.len()];
        for (places, answer) in asked.into_iter().zip(answers) {
            let mut answer = answer.map(|(rows, exact)| (rows.into_bitmaps().peekable(), exact));
            for place in places {
                let own = answer.as_mut().map_err(|refusal| *refusal).map(|(rows, exact)| {
                    while rows.next_if(|(id, _)| *id < ids[place]).is_some() {}
                    let own = rows.next_if(|(id, _)| *id == ids[place]).unwrap_or_default();
                    Outcome::new(own.1, *exact)
                });
                all[place] = match std::mem::replace(&mut all[place], Err(Refusal::Uncovered)) {
                    Err(Refusal::Uncovered) => own,
                    known => known.and_then(|known| Ok(known.or(own?))),
                };
            }
        }
        Ok(all)
    }
}

/// The current addresses of the hits, and whether they are exact; or else why there are none. For
/// a negated probe they include the nulls.
async fn ask(
    dataset: &Dataset,
    kind: IndexKind,
    segment: &Segment,
    probe: &Probe,
    stake: u64,
    costs: &Costs,
) -> Result<Result<(RowSet, bool), Refusal>> {
    let (folder, lookup) = (segment.folder.counted(costs.index_io.clone()), &probe.lookup);
    let needs_nulls = probe.negated || matches!(lookup, Lookup::IsNull);
    let is_search = !matches!(lookup, Lookup::IsNull);
    if kind == IndexKind::BTree {
        let mut rows = scalar::estimate(kind, &folder, lookup).await?.unwrap_or(0);
        if needs_nulls && is_search {
            rows += scalar::estimate(kind, &folder, &Lookup::IsNull).await?.unwrap_or(0);
        }
        if probe.cost(rows) > stake.max(TRIFLING_ROWS) {
            return Ok(Err(Refusal::TooMany));
        }
    }
    let (mut rows, mut exact) = (RowSet::new(), true);
    if needs_nulls {
        let Some(nulls) = scalar::nulls(kind, &folder).await? else {
            return Ok(Err(Refusal::NoNulls));
        };
        rows = nulls;
    }
    if is_search {
        let hits = scalar::search(kind, &folder, lookup).await?;
        rows |= hits.rows;
        exact = hits.exact;
    }
    if segment.holds_stable_ids(dataset) && rows.len() > stake.max(TRIFLING_ROWS) / LOCATED_ROWS {
        return Ok(Err(Refusal::TooMany));
    }
    Ok(Ok((segment.locate(dataset, rows, Some(&costs.index_io)).await?, exact)))
}
