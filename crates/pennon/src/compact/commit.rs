//! Commits the fragments that tasks wrote, together with the segments that follow them.

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::FragmentId;
use pennon_table::{Fragment, Operation, RewriteGroup, RowMoves};
use roaring::RoaringBitmap;

use super::remap::IndexWork;
use super::{CompactResult, RewriteResult};
use crate::commit::{Change, at, check_written};
use crate::progress::Reporter;
use crate::{Dataset, Error, Result, setters};

/// The small reads that are under way together.
const AT_ONCE: usize = 16;

/// Commits a compaction when awaited. Made by [`Dataset::commit_compaction`].
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct CommitCompaction {
    dataset: Dataset,
    results: Vec<RewriteResult>,
    reporter: Reporter,
    message: Option<String>,
}

impl Dataset {
    /// Commits the results of any of one plan's tasks, as one version, and remaps the indexes. Of
    /// several results of one task, the first counts.
    ///
    /// If this fails their files stay, since it may be called again, until a cleanup finds them.
    pub fn commit_compaction(
        &self,
        results: impl IntoIterator<Item = RewriteResult>,
    ) -> CommitCompaction {
        let (results, (reporter, message)) = (Vec::from_iter(results), Default::default());
        CommitCompaction { dataset: self.clone(), results, reporter, message }
    }
}

impl CommitCompaction {
    setters::progress!(reporter);
    setters::commit_message!(message);

    async fn run(self) -> Result<CompactResult> {
        let Self { dataset, mut results, reporter, message } = self;
        let Some(version) = results.first().map(|result| result.read_version) else {
            return Ok(CompactResult::removing(&dataset, []));
        };
        if results.iter().any(|result| result.read_version != version) {
            return Err(Error::invalid("the results are of plans for different versions"));
        }
        results.sort_by_key(|result| result.group.old_fragments.first().map(Fragment::id));
        results.dedup_by(|a, b| a.group.old_fragments == b.group.old_fragments);
        let defer = results.iter().all(|result| result.defer_remap);
        let groups = Vec::from_iter(results.into_iter().map(|result| result.group));
        let base = at(&dataset, version).await?;
        check_results(&base, &groups).await?;
        let work = |change| async move { commit(&change, groups, defer, &reporter, message).await };
        Change::once(&base, work).await
    }
}

impl IntoFuture for CommitCompaction {
    type Output = Result<CompactResult>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

/// Results come from elsewhere, and a cleanup may have taken their files since.
async fn check_results(base: &Dataset, groups: &[RewriteGroup]) -> Result<()> {
    let (store, mut old) = (base.store(), groups.iter().flat_map(|group| &group.old_fragments));
    if !old.all(|old| base.manifest().fragment(old.id()) == Some(old)) {
        return Err(Error::invalid(format_args!("{store}: a result is for another table")));
    }
    let new = Vec::from_iter(groups.iter().flat_map(|group| &group.new_fragments));
    check_written(base, &new, &[]).await
}

pub(super) fn ids(fragments: &[Fragment]) -> RoaringBitmap {
    fragments.iter().map(|fragment| fragment.id().0).collect()
}

/// The commit numbers the new fragments, unless a remap needs their ids before.
pub(super) async fn commit(
    change: &Change,
    mut groups: Vec<RewriteGroup>,
    defer: bool,
    reporter: &Reporter,
    message: Option<String>,
) -> Result<CompactResult> {
    let base = change.base();
    for group in &mut groups {
        let load = |id| async move { base.deleted_offsets(base.index_of(FragmentId(id))?).await };
        let loads = Vec::from_iter(group.old_fragments.iter().map(|old| load(old.id().0)));
        let deleted = stream::iter(loads).buffered(AT_ONCE).try_collect().await?;
        group.moves = Some(RowMoves::InOrder(deleted));
    }
    let sources = Vec::from_iter(groups.iter().map(|group| ids(&group.old_fragments)));
    let (work, mut remapped) = (IndexWork::of(base, &sources, defer).await?, Vec::new());
    if !work.remapped().is_empty() {
        reserve(base, &mut groups).await?;
        remapped = work.run(change, &groups, reporter).await?;
    }
    groups.iter_mut().for_each(|group| group.recorded = work.recorded);

    let removing = CompactResult::removing(base, groups.iter().flat_map(|g| &g.old_fragments));
    let added = groups.iter().map(|group| group.new_fragments.len() as u64).sum();
    let operation = Operation::rewrite_remapping(groups, remapped);
    let dataset = change.commit(operation).message(message).await?;
    Ok(CompactResult { dataset, ..removing.adding(added, work) })
}

/// Gives the new fragments ids that nobody else can take. That makes a version.
async fn reserve(base: &Dataset, groups: &mut [RewriteGroup]) -> Result<()> {
    let latest = base.checkout_latest().await?;
    let mut old = groups.iter().flat_map(|group| &group.old_fragments).map(Fragment::id);
    if let Some(id) = old.find(|&id| latest.manifest().fragment(id).is_none()) {
        let reason = format!("conflict: fragment {id} is gone since the compaction read it");
        return Err(Error::conflict(base.store(), reason, true));
    }
    let new = Vec::from_iter(groups.iter_mut().flat_map(|group| &mut group.new_fragments));
    if new.is_empty() {
        return Ok(());
    }
    let operation = Operation::reserve_fragments(new.len() as u32);
    let reserved = Change::new(&latest)?.commit(operation).await?;
    let highest = reserved.max_fragment_id().map_or(0, |id| id.0);
    for (fragment, id) in new.into_iter().rev().zip((0..=highest).rev()) {
        *fragment = fragment.with_id(FragmentId(id));
    }
    Ok(())
}
