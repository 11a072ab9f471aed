//! Brings indexes up to date: indexes the fragments that they lack, and merges small segments.

use futures::future::BoxFuture;
use pennon_index::BuildOptions;
use pennon_table::Operation;

use super::build::Workshop;
use super::create::RETRIES;
use super::recipe::{Recipe, named};
use super::refresh::{Merging, Refresh};
use super::{Catalog, IndexesChanged, OptimizePlan};
use crate::commit::{Change, Retries};
use crate::progress::Reporter;
use crate::{Dataset, Error, Result, setters};

/// Commits when awaited. Made by [`Dataset::optimize_indexes`].
#[derive(Debug)]
#[must_use = "nothing is indexed until this is awaited"]
pub struct OptimizeIndexes {
    dataset: Dataset,
    names: Option<Vec<String>>,
    merge_last: Option<usize>,
    rebuild: bool,
    options: BuildOptions,
    reporter: Reporter,
    dry_run: bool,
    message: Option<String>,
}

impl Dataset {
    /// Has each index cover the whole table, and merges its small segments. Only the fragments
    /// that an index lacks are read. It makes one version, or none if there is nothing to do.
    ///
    /// Indexes of kinds that pennon does not build stay as they are.
    pub fn optimize_indexes(&self) -> OptimizeIndexes {
        let (names, merge_last, rebuild, options, reporter, dry_run, message) = Default::default();
        let dataset = self.clone();
        OptimizeIndexes { dataset, names, merge_last, rebuild, options, reporter, dry_run, message }
    }
}

impl OptimizeIndexes {
    /// Only these indexes. An unknown name, or one that pennon cannot build, is an error.
    pub fn names(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.names = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Makes one segment of the new rows and this many of the latest segments, whatever their
    /// sizes. With 0 the new rows get a segment of their own.
    pub fn merge_last(mut self, segments: usize) -> Self {
        self.merge_last = Some(segments);
        self
    }

    /// Builds each index again from the table, as one segment with the same settings.
    pub fn rebuild(mut self, rebuild: bool) -> Self {
        self.rebuild = rebuild;
        self
    }

    setters::spilling!(options);
    setters::progress!(reporter);

    /// Only plans, and reports what would change.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    setters::commit_message!(message);

    /// The work as tasks for other processes. A task indexes at most `rows_per_task` rows, or one
    /// fragment.
    pub async fn plan(self, rows_per_task: u64) -> Result<OptimizePlan> {
        let (base, mut warnings) = (&self.dataset, Vec::new());
        let work = self.work(base, &*base.catalog().await?, &mut warnings).await?;
        let groups = work.into_iter().map(|each| each.into_group(base, rows_per_task));
        let groups = groups.collect::<Result<_>>()?;
        Ok(OptimizePlan { read_version: base.version(), groups, warnings })
    }

    /// The work for each index that needs some. An index that pennon cannot build on is an error
    /// if the caller named it, and otherwise a warning.
    async fn work(
        &self,
        base: &Dataset,
        catalog: &Catalog,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Refresh>> {
        if self.names.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("no index to optimise was named"));
        }
        for name in self.names.iter().flatten() {
            named(base, catalog, name)?;
        }
        let merging = match self.merge_last {
            _ if self.rebuild => Merging::Rebuild,
            Some(segments) => Merging::Last(segments),
            None => Merging::Small,
        };
        let mut work = Vec::new();
        for index in &catalog.indexes {
            if self.names.as_ref().is_some_and(|names| !names.contains(&index.name)) {
                continue;
            }
            let recipe = match self.rebuild {
                true => Recipe::to_rebuild(index, warnings).await,
                false => Recipe::of_index(index).await,
            };
            match recipe {
                Err(Error::Unsupported { message }) if self.names.is_none() => {
                    let warning = format!("{:?} was not optimised: {message}", index.name);
                    tracing::warn!("{warning}");
                    warnings.push(warning);
                }
                recipe => work.extend(Refresh::of(base, index, recipe?, merging)),
            }
        }
        Ok(work)
    }

    async fn run(&self, change: Change) -> Result<IndexesChanged> {
        let (base, workshop) = (change.base(), Workshop::new(&change, &self.options)?);
        let (catalog, mut warnings) = (base.catalog().await?, Vec::new());
        let work = self.work(base, &catalog, &mut warnings).await?;
        if self.dry_run || work.is_empty() {
            let indexes = work.iter().map(|each| each.forecast(base)).collect();
            return Ok(IndexesChanged { dataset: base.clone(), indexes, warnings });
        }
        let stage = self.reporter.start("indexing", work.iter().map(|each| each.rows(base)).sum());
        let (mut added, mut indexes) = (Vec::new(), Vec::new());
        for each in &work {
            let (segment, index) = each.run(&workshop, &stage).await?;
            added.push(segment.entry);
            indexes.push(index);
        }
        let removed = work.iter().flat_map(Refresh::removed).collect();
        let commit = change.commit(Operation::replace_segments(removed, added));
        let dataset = commit.message(self.message.clone()).await?;
        Ok(IndexesChanged { dataset, indexes, warnings })
    }
}

impl IntoFuture for OptimizeIndexes {
    type Output = Result<IndexesChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let retries = Retries::at_most(RETRIES);
        Box::pin(async move { Change::redo(&self.dataset, retries, |each| self.run(each)).await })
    }
}
