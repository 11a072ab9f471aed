//! What the guard refuses is not committed, in whole or in part.

use futures::future::{join_all, try_join_all};
use pennon::{IndexPlan, IndexTask};

use super::*;

/// Fragments 0 to 3, in two tasks.
async fn plan(table: &Table) -> IndexPlan {
    let create = table.first.create_index(score()).fragments(fragments(0..4));
    create.fragment_group_size(2).plan().await.unwrap()
}

#[tokio::test]
async fn tasks_and_segments_travel_as_bytes() {
    let table = Table::new().await;
    let (plan, later) = (plan(&table).await, table.append(6).await);
    let work = async |task: &IndexTask| {
        let segment = IndexTask::from_bytes(&task.to_bytes())?.build(&later).await?;
        IndexSegment::from_bytes(&segment.to_bytes())
    };
    let segments = try_join_all(plan.tasks().iter().map(work)).await.unwrap();
    assert!(table.latest().await.indexes().await.unwrap().is_empty());

    let (task, segment) = (plan.tasks()[0].to_bytes(), segments[0].to_bytes());
    assert!(IndexTask::from_bytes(&segment).is_err() && IndexSegment::from_bytes(&task).is_err());
    assert!((0..task.len()).all(|end| IndexTask::from_bytes(&task[..end]).is_err()));
    let plan = IndexPlan::from_bytes(&plan.to_bytes()).unwrap();

    let done = table.first.commit_index(&plan, segments).await.unwrap().dataset;
    assert_eq!((done.version(), coverage(&done).await), (3, vec![vec![0, 1], vec![2, 3]]));
    assert_served(&done, "score = 7").await;
}

#[tokio::test]
async fn segments_need_not_come_from_the_tasks() {
    let table = Table::new().await;
    let plan = plan(&table).await;
    let later = table.append(6).await.build_index_segment(score()).fragments(fragments([1]));
    let segments = [table.segment([0, 2, 3]).await, later.await.unwrap()];
    let done = table.first.commit_index(&plan, segments).await.unwrap().dataset;
    assert_eq!(coverage(&done).await, [vec![0, 2, 3], vec![1]]);
}

#[rstest::rstest]
#[case::twice(&[&[0, 1][..], &[1, 2, 3]], "overlapping fragment coverage")]
#[case::lost(&[&[0, 1][..]], "[2, 3] were scheduled")]
#[case::short(&[&[0, 1][..], &[2]], "[3] were scheduled")]
#[case::nothing(&[], "[0, 1, 2, 3] were scheduled")]
#[case::extra(&[&[0, 1][..], &[2, 3, 5]], "[5] were not scheduled")]
#[tokio::test]
async fn wrong_coverage_is_refused(#[case] groups: &[&[u32]], #[case] phrase: &str) {
    let table = Table::new().await;
    let segments = join_all(groups.iter().map(|ids| table.segment(ids.to_vec()))).await;
    let error =
        table.refuses(table.first.commit_index(&plan(&table).await, segments), phrase).await;
    assert!(matches!(error, Error::InvalidInput { .. }), "{error:?}");
}

#[rstest::rstest]
#[tokio::test]
async fn fragments_that_are_gone_are_a_conflict(
    #[values(false, true)] compacted: bool,
    #[values(false, true)] seen_by_the_handle: bool,
) {
    let table = Table::new().await;
    let (plan, segment) = (plan(&table).await, table.segment(0..4).await);
    let later = match compacted {
        true => table.first.compact().await.unwrap().dataset,
        false => table.first.delete("id < 200").await.unwrap().dataset,
    };
    let handle = if seen_by_the_handle { &later } else { &table.first };
    let error = table.refuses(handle.commit_index(&plan, [segment.clone()]), "conflict").await;
    assert!(matches!(error, Error::Conflict { .. }), "{error:?}");
    table.refuses(handle.commit_index_segments("s", "score", [segment]), "conflict").await;
}

#[tokio::test]
async fn a_build_that_loses_its_fragments_leaves_no_file() {
    let table = Table::new().await;
    table.first.compact().await.unwrap();
    let stale = table.first.create_index(score()).fragments(fragments([0, 1]));
    table.refuses(stale, "conflict").await;
    assert_eq!(table.folders(), [] as [PathBuf; 0]);

    // A build of the whole table can start again.
    let done = table.first.create_index(score()).await.unwrap().dataset;
    assert_eq!((coverage(&done).await, table.folders().len()), (vec![vec![6]], 1));
}

#[tokio::test]
async fn values_rewritten_since_the_build_are_not_covered() {
    let table = Table::new().await;
    let segment = table.segment(0..6).await;
    let patch = batch([("id", ints([250])), ("score", ints([4242]))]);
    let merge = table.first.merge_insert(patch).on(["id"]).when_matched_update_all();
    let later = merge.write_mode(pennon::MergeMode::RewriteColumns).await.unwrap().dataset;
    let done = later.commit_index_segments("s", "score", [segment]).await.unwrap().dataset;
    assert_eq!(coverage(&done).await, [[0, 2, 3, 4, 5]]);
    assert_served(&done, "score = 4242").await;
}

#[tokio::test]
async fn segments_must_fit_the_index_and_each_other() {
    let table = Table::new().await;
    let (first, good) = (&table.first, table.segment([0, 1]).await);
    let build = async |spec| first.build_index_segment(spec).fragments(fragments([2, 3])).await;
    let commit = |other| first.commit_index_segments("s", "score", [good.clone(), other]);
    table.refuses(commit(good.clone()), "duplicate segment").await;
    table.refuses(commit(build(IndexSpec::btree("id")).await.unwrap()), "built for field").await;
    table.refuses(commit(build(IndexSpec::bitmap("score")).await.unwrap()), "BITMAP").await;
    table.refuses(first.commit_index_segments("s", "score", []), "at least one").await;

    let other = Table::new().await;
    table.refuses(commit(other.segment([2]).await), "is missing").await;

    let committed = commit(table.segment([2]).await).await.unwrap().dataset;
    let overlap = committed.commit_index_segments("s", "score", [table.segment([1, 4]).await]);
    table.refuses(overlap, "orphan").await;
}

#[tokio::test]
async fn a_column_dropped_during_the_build_is_not_indexed() {
    let table = Table::new().await;
    let (plan, segment) = (plan(&table).await, table.segment(0..4).await);
    table.first.drop_columns(["score"]).await.unwrap();
    table.refuses(table.first.commit_index(&plan, [segment]), "column").await;
    assert!(table.latest().await.indexes().await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn disjoint_backfills_all_commit() {
    let table = Table::new().await;
    let backfill = |id| table.first.create_index(score()).fragments(fragments([id])).into_future();
    for task in Vec::from_iter((0..6).map(|id| tokio::spawn(backfill(id)))) {
        task.await.unwrap().unwrap();
    }
    let done = table.latest().await;
    assert_eq!(coverage(&done).await, [[0], [1], [2], [3], [4], [5]]);
    assert_eq!((done.version(), table.folders().len()), (7, 6));
    assert_served(&done, "score < 0").await;
}

#[tokio::test]
async fn a_backfill_that_is_overtaken_builds_only_the_rest() {
    let table = Table::new().await;
    table.index(score(), [0, 1]).await;
    let done = table.first.create_index(score()).fragments(fragments([1, 2])).await.unwrap();
    assert_eq!(coverage(&done.dataset).await, [vec![0, 1], vec![2]]);
    assert_eq!(table.folders().len(), 2);
}

#[tokio::test]
async fn a_build_replaces_nothing_that_it_has_not_seen() {
    let table = Table::new().await;
    let (plan, segment) = (plan(&table).await, table.segment(0..4).await);
    table.index(score(), [0, 1]).await;
    table.refuses(table.first.commit_index(&plan, [segment]), "conflict").await;
    table.refuses(table.first.create_index(score()).replace(false), "already exists").await;
    let done = table.first.create_index(score()).fragments(fragments(0..6)).await.unwrap();
    assert_eq!(coverage(&done.dataset).await, [vec![0, 1], vec![2, 3, 4, 5]]);
}

#[tokio::test]
async fn a_cleanup_spares_segments_that_await_their_commit() {
    let table = Table::new().await;
    let (spared, later) = (table.segment([0]).await, table.append(6).await);
    later.tags().create("built", 1).await.unwrap();
    later.cleanup().error_if_tagged_old_versions(false).retain_versions(1).await.unwrap();
    let done = later.commit_index_segments("s", "score", [spared]).await.unwrap().dataset;
    assert_served(&done, "score = 1000").await;

    let lost = table.segment([1]).await;
    done.cleanup()
        .error_if_tagged_old_versions(false)
        .retain_versions(9)
        .delete_unverified(true)
        .await
        .unwrap();
    table.refuses(done.commit_index_segments("s", "score", [lost]), "is missing").await;
}
