//! Scans chosen fragments. Neighbours are scanned together, as one run, and the runs in turn.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::stream::{self, StreamExt, TryStreamExt};
use pennon_format::FragmentId;

use super::{Costs, Explanation, Scan, ScanStream};
use crate::tasks::unstalled;
use crate::{Error, Result};

impl Scan {
    /// Reads only these fragments of the table, in the order given. A search takes only fragments
    /// that follow each other in the table.
    pub fn fragments(mut self, ids: impl IntoIterator<Item = FragmentId>) -> Self {
        self.fragments = Some(ids.into_iter().collect());
        self
    }

    /// At least one scan, each of one run of rows and with the whole scan's offset and limit.
    pub(super) fn runs(&self) -> Result<VecDeque<Self>> {
        let Some(ids) = &self.fragments else { return Ok([self.clone()].into()) };
        let mut scopes: Vec<Range<u64>> = Vec::new();
        for &id in ids.iter() {
            let fragment = self.dataset.fragment(id).ok_or_else(|| Error::NotFound {
                message: format!("{}: there is no fragment {}", self.dataset.store(), id.0),
            })?;
            let rows = fragment.rows();
            match scopes.last_mut() {
                Some(last) if last.end == rows.start => last.end = rows.end,
                _ => scopes.push(rows),
            }
        }
        if scopes.is_empty() {
            scopes.push(0..0);
        }
        if scopes.len() > 1 && self.search.is_set() {
            let what = "a search of fragments that do not follow each other";
            return Err(pennon_format::Error::unsupported(what).into());
        }
        Ok(scopes
            .into_iter()
            .map(|scope| Self { scope, fragments: None, ..self.clone() })
            .collect())
    }

    pub(super) async fn stream_runs(self, costs: Arc<Costs>) -> Result<ScanStream> {
        if self.fragments.is_none() {
            return self.stream_counted(costs).await;
        }
        let (runs, schema) = (self.runs()?, self.plan()?.0.schema.clone());
        let (offset, limit) = (self.offset, self.limit);
        let chain = Chain { runs, current: None, offset, limit, costs: costs.clone() };
        let next =
            |mut chain: Chain| async move { Ok(chain.next().await?.map(|batch| (batch, chain))) };
        Ok(ScanStream::of(schema, costs, stream::try_unfold(chain, next).boxed()))
    }

    pub(super) async fn count_runs(self) -> Result<u64> {
        let (enough, mut rows) = (self.offset.saturating_add(self.limit), 0);
        for run in self.runs()? {
            rows += run.offset(0).limit(enough - rows).count_run().await?;
        }
        Ok(rows.saturating_sub(self.offset))
    }

    pub(super) async fn explain_runs(&self) -> Result<Explanation> {
        let (runs, mut told) = (self.runs()?, Explanation::default());
        let several = runs.len() > 1;
        for run in runs {
            let run = if several { run.offset(0).limit(u64::MAX) } else { run };
            let Explanation { steps, indices, fragments_served, fragments_scanned } =
                run.explain_filter().await?;
            told.steps.extend(steps);
            told.indices.retain(|name| !indices.contains(name));
            told.indices.extend(indices);
            told.fragments_served.extend(fragments_served);
            told.fragments_scanned.extend(fragments_scanned);
        }
        Ok(told)
    }
}

struct Chain {
    runs: VecDeque<Scan>,
    current: Option<ScanStream>,
    /// What is left of each.
    offset: u64,
    limit: u64,
    costs: Arc<Costs>,
}

impl Chain {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.limit > 0 {
            if let Some(current) = &mut self.current
                && let Some(batch) = current.try_next().await?
            {
                self.limit -= batch.num_rows() as u64;
                return Ok(Some(batch));
            }
            let Some(run) = self.runs.pop_front() else { break };
            let skipped = match self.offset {
                offset if offset == 0 || self.runs.is_empty() => offset,
                offset => unstalled(run.clone().offset(0).limit(offset).count_run()).await?,
            };
            self.offset -= skipped;
            self.current = None;
            if self.offset == 0 {
                let run = run.offset(skipped).limit(self.limit);
                self.current = Some(unstalled(run.stream_counted(self.costs.clone())).await?);
            }
        }
        Ok(None)
    }
}
