//! Indexes go on covering the rows that a compaction moves.

use std::sync::Mutex;

use pennon::IndexKind::*;
use pennon::{CompactionPlan, CompactionTask, RewriteResult};
use rstest::rstest;

use super::answers::{check, questions};
use super::*;

async fn unindexed(table: &Dataset) -> u64 {
    table.indexes().await.unwrap()[0].unindexed_rows
}

/// `D` defers the remap, and `R` does not. Each round leaves a fragment out.
#[rstest]
#[tokio::test]
async fn rounds_keep_cover(
    #[values(BTree, Bitmap, LabelList, ZoneMap, Inverted)] kind: IndexKind,
    #[values("RR", "DD", "DR", "RD")] rounds: &str,
) {
    let (table, rng) = (Table::new().await, &mut fastrand::Rng::with_seed(5));
    let questions = &questions(rng, kind)[..6];
    let mut now = table.index(spec(kind), 0..6).await;
    for ((round, letter), (target, left)) in rounds.chars().enumerate().zip([(300, 0), (900, 7)]) {
        now = now.delete(format!("id % 9 = {round}")).await.unwrap().dataset;
        let (folders, defer) = (table.folders(), letter == 'D');
        let compact = now.compact().target_rows_per_fragment(target).defer_index_remap(defer);
        let compact = compact.exclude_fragments(fragments([left]));
        let (foreseen, done) = (compact.plan().await.unwrap(), compact.await.unwrap());
        assert!(!foreseen.tasks.is_empty() && done.warnings.is_empty());
        assert_eq!((done.recorded, done.indexes_remapped.is_empty()), (defer, defer));
        assert_eq!(table.folders() == folders, defer);
        now = done.dataset;
        assert_eq!(unindexed(&now).await, 0);
        check(&now, kind, questions, rounds).await;
    }
}

#[rstest]
#[tokio::test]
async fn with_stable_ids_only_addresses_are_remapped(#[values(false, true)] addresses: bool) {
    let table = Table::seeded(0, true).await;
    let indexed = table.index(score().addresses(addresses), 0..6).await;
    let thinned = indexed.delete("id % 4 = 0").await.unwrap().dataset;
    let compact = || thinned.compact().defer_index_remap(true);
    let (foreseen, done) = (compact().dry_run(true).await.unwrap(), compact().await.unwrap());
    for each in [&foreseen, &done] {
        assert_eq!((each.recorded, each.indexes_remapped.len()), (false, addresses.into()));
    }
    assert_eq!(coverage(&done.dataset).await, [[6]]);
    assert_served(&done.dataset, "score = 1000 OR score = 1005").await;
}

#[rstest]
#[case::merged_by_a_remap(false, &[&[7][..]])]
#[case::kept_apart(true, &[&[7][..], &[8]])]
#[tokio::test]
async fn groups_follow_derived_coverage(#[case] defer: bool, #[case] expected: &[&[u32]]) {
    let table = Table::new().await;
    table.index(score(), 0..2).await;
    let indexed = table.index(score(), 2..5).await;
    let first = indexed.compact().defer_index_remap(true).exclude_fragments(fragments([0, 1, 2]));
    let once = first.await.unwrap().dataset.delete("id >= 1000").await.unwrap().dataset;
    let done = once.compact().defer_index_remap(defer).await.unwrap().dataset;
    assert_eq!(coverage(&done).await, expected);
    assert_served(&done, "score = 1000 OR score = 1004").await;
}

#[rstest]
#[tokio::test]
async fn late_deletes_are_folded_in(#[values("R", "D", "stable")] how: &str) {
    let table = Table::seeded(0, how == "stable").await;
    let stale = table.index(score().addresses(true), 0..6).await;
    let stale = stale.delete("id % 5 = 0").await.unwrap().dataset;
    let expected = ids(stale.delete("id % 3 = 0").await.unwrap().dataset.scan()).await;
    let stages = Arc::new(Mutex::new(Vec::new()));
    let seen = stages.clone();
    let compact = stale.compact().defer_index_remap(how == "D").conflict_retries(0);
    let done = compact.progress(move |step| seen.lock().unwrap().push(step)).await.unwrap().dataset;
    assert_eq!(Vec::from_iter(done.fragments().map(|each| each.physical_rows())), [960]);
    assert_eq!((ids(done.scan()).await, unindexed(&done).await), (expected, 0));
    assert_served(&done, "score = 1000 OR score = 1005").await;

    let stages = stages.lock().unwrap();
    let ended = stages.iter().filter(|step| step.done == 960).map(|step| step.stage);
    let mut ended = Vec::from_iter(ended);
    ended.dedup();
    assert_eq!(ended, ["compacting", "remapping"][..if how == "D" { 1 } else { 2 }]);
}

#[rstest]
#[tokio::test]
async fn a_build_alongside_keeps_its_rows(#[values(false, true)] build_first: bool) {
    let table = Table::new().await;
    let compact = table.first.compact().defer_index_remap(true).conflict_retries(0);
    let build = table.first.create_index(score()).fragments(fragments(0..6));
    if build_first {
        build.await.unwrap();
        compact.await.unwrap();
    } else {
        compact.await.unwrap();
        build.await.unwrap();
    }
    assert_eq!((coverage(&table.latest().await).await, table.folders().len()), (vec![vec![6]], 1));
    assert_served(&table.latest().await, "score = 1003").await;
}

#[tokio::test]
async fn an_eager_compaction_starts_again_after_a_build() {
    let table = Table::new().await;
    table.index(score(), 0..6).await;
    table.refuses(table.first.compact().conflict_retries(0), "built the index").await;
    assert_eq!(coverage(&table.first.compact().await.unwrap().dataset).await, [[6]]);
}

#[tokio::test]
async fn tasks_travel_and_may_be_repeated_or_lost() {
    let table = Table::new().await;
    let read = table.index(score(), 0..6).await;
    let plan = read.compact().target_rows_per_fragment(400).plan().await.unwrap().to_bytes();
    assert!((0..plan.len()).all(|end| CompactionPlan::from_bytes(&plan[..end]).is_err()));
    assert!(RewriteResult::from_bytes(&plan).is_err());
    let (plan, mut results) = (CompactionPlan::from_bytes(&plan).unwrap(), Vec::new());
    for place in [2, 0, 2, 1] {
        let task = CompactionTask::from_bytes(&plan.tasks[place].to_bytes()).unwrap();
        let result = task.execute(&read).await.unwrap().to_bytes();
        results.push(RewriteResult::from_bytes(&result).unwrap());
    }
    let name = results[3].group().new_fragments[0].files()[0].path();
    std::fs::remove_file(table.folder.path().join("data").join(name)).unwrap();
    table.refuses(read.commit_compaction(results.clone()), name).await;

    results.pop();
    let done = read.commit_compaction(results.clone()).await.unwrap().dataset;
    assert_eq!(coverage(&done).await, [[2, 3, 6, 7]]);
    assert_served(&done, "score >= 1000").await;
    table.refuses(read.commit_compaction(results), "conflict").await;
}
