//! Decides what becomes of each row, from the key columns and what the conditions name.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::condition::Condition;
use super::plan::Plan;
use super::{Matched, Missing};
use crate::commit::RowSet;
use crate::modify::matching_rows;
use crate::tasks::{Spawned, workers};
use crate::{Dataset, Error, Expression, Result, Scan};

/// Pairs wait for their condition until they are this many.
const WAITING_PAIRS: usize = 1 << 16;

/// A row of the table, and a source row with its key.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub(super) address: u64,
    pub(super) source: u32,
}

#[derive(Default)]
pub(super) struct Joined {
    /// Strictly ascending by address.
    pub(super) updates: Vec<Pair>,
    /// Source rows, ascending.
    pub(super) inserts: Vec<u32>,
    pub(super) deletes: RowSet,
}

impl Plan {
    pub(super) async fn join(self: &Arc<Self>, table: &Dataset) -> Result<Joined> {
        let condition = match &self.settings.matched {
            Matched::Update(Some(condition)) => {
                Some(Condition::new(table, &self.given, condition)?)
            }
            _ => None,
        };
        let (mut joined, mut waiting) = (Joined::default(), Vec::new());
        let (mut matched, mut is_matched) = (RowSet::default(), vec![false; self.index.len()]);
        let deletes = matches!(self.settings.matched, Matched::Delete)
            || matches!(self.settings.missing, Missing::Delete(_));
        let mut matches = self.matches(table.scan()).await?;
        while let Some(pairs) = matches.try_next().await? {
            if deletes {
                matched.add(&addresses(&pairs));
            }
            for &pair in &pairs {
                let ring = || self.index.ring(pair.source);
                if !is_matched[pair.source as usize] {
                    ring().for_each(|row| is_matched[row as usize] = true);
                }
                match (&self.settings.matched, &condition) {
                    (Matched::Keep, _) => {}
                    (Matched::Fail, _) => {
                        return Err(self.refuse(pair, "the table already has a row with").await);
                    }
                    (_, Some(condition)) => {
                        waiting.extend(ring().map(|source| Pair { source, ..pair }));
                        if waiting.len() >= WAITING_PAIRS {
                            joined.updates.extend(self.passing(condition, &mut waiting).await?);
                        }
                    }
                    _ if ring().nth(1).is_some() => return Err(self.ambiguous(pair).await),
                    (Matched::Update(_), None) => joined.updates.push(pair),
                    (Matched::Delete, None) => {}
                }
            }
        }
        if let Some(condition) = &condition {
            joined.updates.extend(self.passing(condition, &mut waiting).await?);
        }
        if self.settings.insert {
            joined.inserts.extend((0..).zip(is_matched).filter(|row| !row.1).map(|row| row.0));
        }
        if let Missing::Delete(filter) = &self.settings.missing {
            let scan = table.scan().use_indices(self.settings.use_indices);
            joined.deletes = unmatched(scan, filter.as_ref(), &matched).await?;
        }
        if matches!(self.settings.matched, Matched::Delete) {
            for (fragment, offsets) in matched.0 {
                *joined.deletes.0.entry(fragment).or_default() |= offsets;
            }
        }
        Ok(joined)
    }

    /// The rows of `scan` whose keys the source has, in order, each with the first source row
    /// that has it.
    pub(super) async fn matches(
        self: &Arc<Self>,
        scan: Scan,
    ) -> Result<BoxStream<'static, Result<Vec<Pair>>>> {
        if !self.index.has_keys() {
            return Ok(stream::empty().boxed());
        }
        let mut scan = scan.nested_columns(self.key.columns()).with_row_address(true);
        scan = scan.use_indices(self.settings.use_indices);
        if let Some(filter) = self.lookup.as_ref().or(self.filter.as_ref()) {
            scan = scan.filter(filter.clone());
        }
        let plan = self.clone();
        let probe = move |batch: RecordBatch| {
            let plan = plan.clone();
            let probe = async move {
                let (found, addresses) = (plan.index.probe(&plan.key.of(&batch)?)?, last(&batch));
                let pair = |(at, source): (usize, u32)| Pair { address: addresses[at], source };
                Ok(found.into_iter().map(pair).collect())
            };
            async { if workers() > 1 { Spawned::new(probe).await } else { probe.await } }
        };
        Ok(scan.stream().await?.map_ok(probe).try_buffered(2 * workers() + 1).boxed())
    }

    /// Empties `waiting`, in which the pairs of one address are neighbours.
    async fn passing(&self, condition: &Condition, waiting: &mut Vec<Pair>) -> Result<Vec<Pair>> {
        let passing = condition.filter(&self.spool, &std::mem::take(waiting)).await?;
        match passing.windows(2).position(|two| two[0].address == two[1].address) {
            Some(at) => Err(self.ambiguous(passing[at]).await),
            None => Ok(passing),
        }
    }

    async fn ambiguous(&self, pair: Pair) -> Error {
        self.refuse(pair, "the merge is ambiguous: several source rows match the row with").await
    }

    async fn refuse(&self, pair: Pair, reason: &str) -> Error {
        match self.spool.take(&[pair.source]).await.and_then(|row| self.key.describe(&row)) {
            Ok(key) => Error::invalid(format_args!("{reason} {key}")),
            Err(error) => error,
        }
    }
}

pub(super) fn addresses(pairs: &[Pair]) -> Vec<u64> {
    pairs.iter().map(|pair| pair.address).collect()
}

/// The last column, which is of addresses or row ids.
pub(super) fn last(batch: &RecordBatch) -> &[u64] {
    batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values()
}

async fn unmatched(scan: Scan, filter: Option<&Expression>, matched: &RowSet) -> Result<RowSet> {
    let mut rows = matching_rows(filter.cloned().into_iter().fold(scan, Scan::filter)).await?;
    rows.0.retain(|fragment, offsets| {
        if let Some(matched) = matched.0.get(fragment) {
            *offsets -= matched;
        }
        !offsets.is_empty()
    });
    Ok(rows)
}
