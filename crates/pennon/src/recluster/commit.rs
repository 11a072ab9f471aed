//! Commits the outputs of all of a plan's tasks, as one version.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use pennon_table::{Operation, RewriteGroup, RowMap, RowMoves};

use super::row_map::for_split_ranges;
use super::{ReclusterOutput, ReclusterPlan, ReclusterTask};
use crate::commit::{Change, Litter, at, check_written};
use crate::{Dataset, Error, IndexChange, Result, setters};

/// What a recluster did, or in a dry run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReclusterResult {
    /// The new version. After a dry run, or with nothing to do, the one that was read.
    pub dataset: Dataset,
    /// The fragments that were rewritten. Older versions keep their files.
    pub fragments_removed: u64,
    /// Those that took their place.
    pub fragments_added: u64,
    /// Those that were left as they are, mostly since they are clustered by this key already.
    pub fragments_kept: u64,
    /// The rows that moved.
    pub rows_rewritten: u64,
    /// The indexes that were backfilled or merged first, in a version of their own. No other index
    /// file was written.
    pub indexes_prepared: Vec<IndexChange>,
    /// The indexes that do not cover the moved rows until [`Dataset::optimize_indexes`]. There are
    /// none unless the table has stable row ids.
    pub indexes_uncovered: Vec<String>,
    /// Those two in words, with the reasons, and whatever else the caller should know.
    pub notes: Vec<String>,
}

/// Commits a recluster when awaited. Made by [`Dataset::commit_recluster`].
///
/// After a failure the outputs' files stay, since they may be committed again, until a cleanup
/// finds them.
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct CommitRecluster {
    dataset: Dataset,
    plan: ReclusterPlan,
    outputs: Vec<ReclusterOutput>,
    message: Option<String>,
}

impl Dataset {
    /// Commits `plan`, given an output of each of its tasks in any order. Of a task that ran twice
    /// the first output counts. Rows that others have deleted since the plan stay deleted.
    /// It refuses outputs whose files are not in this table.
    pub fn commit_recluster(
        &self,
        plan: &ReclusterPlan,
        outputs: impl IntoIterator<Item = ReclusterOutput>,
    ) -> CommitRecluster {
        let (plan, outputs) = (plan.clone(), outputs.into_iter().collect());
        CommitRecluster { dataset: self.clone(), plan, outputs, message: None }
    }
}

impl CommitRecluster {
    setters::commit_message!(message);
}

impl IntoFuture for CommitRecluster {
    type Output = Result<ReclusterResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let Self { dataset, plan, outputs, message } = self;
            if plan.tasks.is_empty() && outputs.is_empty() {
                return Ok(plan.outcome(dataset));
            }
            let base = at(&dataset, plan.read_version).await?;
            let outputs = in_order(&plan.tasks, outputs)?;
            check_files(&base, &outputs).await?;
            let work = |change| async move { commit(&change, &plan, outputs, message).await };
            Change::once(&base, work).await
        })
    }
}

/// `outputs` has one for each task, in their order.
///
/// The commit numbers the new fragments, so no version is spent on reserving ids.
pub(super) async fn commit(
    change: &Change,
    plan: &ReclusterPlan,
    outputs: Vec<ReclusterOutput>,
    message: Option<String>,
) -> Result<ReclusterResult> {
    let base = change.base();
    // With stable row ids a map serves only to carry late deletes over.
    let (recorded, mut groups, mut spent) = (!base.has_stable_row_ids(), Vec::new(), Vec::new());
    let mut rest = &outputs[..];
    let tasks = plan.tasks.chunk_by(|a, b| Arc::ptr_eq(&a.group, &b.group));
    for tasks in Vec::from_iter(tasks) {
        let (group, own) = (&tasks[0].group, rest.split_off(..tasks.len()).unwrap_or_default());
        let old = group.fragments(base)?;
        let written = Vec::from_iter(own.iter().flat_map(|output| &output.fragments));
        let mut map =
            own[0].map.clone().ok_or_else(|| Error::invalid("an output has no row map"))?;
        if written.iter().any(|fragments| fragments.len() > 1) {
            spent.push(std::mem::replace(
                &mut map,
                for_split_ranges(change, group, &written).await?,
            ));
        }
        spent.extend((!recorded).then(|| map.clone()));
        let new = written.into_iter().flatten().cloned().collect();
        groups.push(RewriteGroup::new(old, new).with_moves(RowMoves::Partitioned(map), recorded));
    }
    let fragments_added = groups.iter().map(|group| group.new_fragments.len() as u64).sum();
    let dataset = change.commit(Operation::rewrite(groups)).message(message).await?;

    let litter = Litter::new(base.store().clone());
    let path = |map: &RowMap| Some(base.manifest().locate_row_map(map).ok()?.path);
    litter.add(spent.iter().filter_map(path));
    litter.sweep().await;
    Ok(ReclusterResult { fragments_added, ..plan.outcome(dataset) })
}

async fn check_files(base: &Dataset, outputs: &[ReclusterOutput]) -> Result<()> {
    let (mut fragments, mut maps) = (Vec::new(), Vec::new());
    for output in outputs {
        fragments.extend(output.fragments.iter().flatten());
        // With stable row ids no version names a map, and it goes with the first commit.
        maps.extend(output.map.as_ref().filter(|_| !base.has_stable_row_ids()));
    }
    check_written(base, &fragments, &maps).await
}

/// One output for each task.
fn in_order(tasks: &[ReclusterTask], all: Vec<ReclusterOutput>) -> Result<Vec<ReclusterOutput>> {
    let names = tasks.iter().map(|task| (task.group.id.clone(), task.ranges.start));
    let (places, mut found): (HashMap<_, _>, _) =
        (names.zip(0..).collect(), vec![None; tasks.len()]);
    for output in all {
        let place: Option<&usize> = places.get(&(output.group.clone(), output.first_range));
        let place = place.filter(|&&place| tasks[place].ranges.len() == output.fragments.len());
        let place = place.ok_or_else(|| Error::invalid("an output is of another plan"))?;
        found[*place].get_or_insert(output);
    }
    let missing = Vec::from_iter((0..tasks.len()).filter(|&place| found[place].is_none()));
    found.into_iter().collect::<Option<_>>().ok_or_else(|| {
        Error::invalid(format_args!("nothing was committed: the tasks {missing:?} have no output"))
    })
}
