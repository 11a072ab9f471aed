//! Reclustering: the layout, the budget, tasks, and what happens meanwhile. What pylance makes of
//! the result is for the Python suite.

use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int64Type};
use arrow_array::{DictionaryArray, RecordBatch};
use futures::future::try_join_all;
use pennon::{
    Dataset, Error, FileVersion, IndexSpec, ReclusterOutput, ReclusterPlan, ReclusterTask, Source,
};
use pennon_testkit::{Nulls, Rng, Shape, random_array, types};
use rstest::rstest;

use crate::lineage::{SPILLED, numbers};
use crate::{assert_rows, batch, bucket, files_under, ids, ints, memory, pick, rows};

async fn table(count: i64, stable: bool) -> Dataset {
    let write = Dataset::write(memory(), rows(0..count)).max_rows_per_file(count as u64 / 4);
    write.stable_row_ids(stable).await.unwrap()
}

async fn layout(table: &Dataset) -> Vec<Vec<i64>> {
    futures::future::join_all(table.fragments().map(|fragment| ids(fragment.scan()))).await
}

/// The fragments hold exactly `expected`, each in the order of `id`, in ascending ranges of `key`.
#[track_caller]
fn assert_clustered<K: Ord>(
    layout: &[Vec<i64>],
    expected: impl IntoIterator<Item = i64>,
    key: impl Fn(i64) -> K,
) {
    assert!(layout.iter().all(|ids| ids.is_sorted()));
    let keys = |ids: &Vec<i64>| Vec::from_iter(ids.iter().map(|&id| key(id)));
    assert!(layout.windows(2).all(|two| keys(&two[0]).iter().max() <= keys(&two[1]).iter().min()));
    let mut all = layout.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(expected));
}

/// An index finds each of `wanted` in its place, and nothing is scanned.
async fn assert_indexed(table: &Dataset, wanted: &[i64]) {
    for &id in wanted {
        let scan = table.scan().filter(format!("id = {id}"));
        assert_eq!(scan.explain().await.unwrap().fragments_scanned, []);
        assert_rows(&scan.batches().await.unwrap(), &rows(id..id + 1), "a row by its index");
    }
}

async fn run(plan: &ReclusterPlan, table: &Dataset) -> Vec<ReclusterOutput> {
    let one = async |task: &ReclusterTask| {
        let output = ReclusterTask::from_bytes(&task.to_bytes())?.execute(table).await?;
        ReclusterOutput::from_bytes(&output.to_bytes())
    };
    try_join_all(plan.tasks().iter().map(one)).await.unwrap()
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn neither_the_budget_nor_the_tasks_change_the_layout(
    #[values(1, 512 << 20)] memory_bytes: usize,
    #[values(1, 3, 40)] tasks: usize,
) {
    let table = table(4000, false).await.create_index(IndexSpec::btree("id")).await.unwrap();
    let table = table.dataset.delete("id % 7 = 3").await.unwrap().dataset;
    let recluster = table.recluster(["bucket"]).target_rows_per_fragment(175).tasks(tasks);
    let done = recluster.memory_bytes(memory_bytes).await.unwrap();
    assert_eq!((done.fragments_removed, done.fragments_added, done.rows_rewritten), (4, 20, 3429));
    assert_eq!((done.dataset.version(), done.notes.len()), (table.version() + 1, 0));
    let layout = layout(&done.dataset).await;
    assert_clustered(&layout, (0..4000).filter(|id| id % 7 != 3), bucket);
    assert!(layout.iter().all(|ids| (85..=262).contains(&ids.len())));
    assert_indexed(&done.dataset, &[0, 999, 1000, 3999]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_ranges_fit_a_small_budget() {
    let table = table(8000, false).await;
    let recluster = || table.recluster(["bucket", "id"]).target_rows_per_fragment(8);
    let unwritable = recluster().memory_bytes(64 << 10).spill_folder("/no/such/folder").await;
    assert!(matches!(unwritable, Err(Error::Io { path, .. }) if path == "/no/such/folder"));
    let layout = layout(&recluster().memory_bytes(64 << 10).await.unwrap().dataset).await;
    assert_eq!(layout.len(), 1000);
    assert_clustered(&layout, 0..8000, |id| (bucket(id), id));
}

#[tokio::test(flavor = "multi_thread")]
async fn nulls_come_last_and_a_filter_reads_one_fragment() {
    let before = table(20_000, false).await;
    let after = before.recluster(["text"]).target_rows_per_fragment(1000).await.unwrap().dataset;
    let text = |id: i64| (id % 10 == 0, format!("{}", if id % 10 == 0 { 0 } else { id }));
    assert_clustered(&layout(&after).await, 0..20_000, text);
    let mut stream = after.scan().filter("text = 'row 777'").stream().await.unwrap();
    while futures::StreamExt::next(&mut stream).await.is_some() {}
    assert!(stream.stats().rows_skipped >= 18_500, "{:?}", stream.stats());
}

#[tokio::test(flavor = "multi_thread")]
async fn every_type_survives_a_spill_and_every_plain_one_is_a_key() {
    let mut rng = Rng::with_seed(7);
    for (name, data_type) in types() {
        let values = random_array(&mut rng, &data_type, 90, Nulls::Some, Shape::ALL[0]);
        let all =
            batch([("id", ints(0..90)), ("bucket", ints((0..90).map(bucket))), ("v", values)]);
        let write = Dataset::write(memory(), all).file_version(FileVersion::V2_2);
        let table = write.max_rows_per_file(30).await.unwrap();
        let all = table.take(Vec::from_iter(0..90)).await.unwrap();
        let by = if data_type.is_nested() { "bucket" } else { "v" };
        let recluster = table.recluster([by]).target_rows_per_fragment(30).memory_bytes(1);
        let table = recluster.await.unwrap_or_else(|error| panic!("{name}: {error}")).dataset;
        let expected = pick(&all, ids(table.scan()).await.into_iter().map(|id| id as u64));
        assert_eq!(expected.num_rows(), 90);
        assert_rows(&table.scan().batches().await.unwrap(), &expected, name);
    }
}

#[rstest]
#[tokio::test]
async fn a_range_takes_several_fragments_when_a_dictionary_runs_out(
    #[values(false, true)] stable: bool,
) {
    let part = |first: i64| -> RecordBatch {
        let words = Vec::from_iter((first..first + 100).map(|id| format!("word {id}")));
        let words: DictionaryArray<Int8Type> = words.iter().map(String::as_str).collect();
        let (id, odd) = (ints(first..first + 100), ints((0..100).map(|id| id % 2)));
        batch([("id", id), ("odd", odd), ("word", Arc::new(words))])
    };
    let source = Source::batches(part(0).schema(), [0, 100, 200, 300].map(part));
    let table = Dataset::write(memory(), source).stable_row_ids(stable).await.unwrap();
    let table = table.create_index(IndexSpec::btree("id")).await.unwrap().dataset;
    let done = table.recluster(["odd"]).target_rows_per_fragment(200).await.unwrap();
    assert!(done.fragments_added > 2);
    assert_clustered(&layout(&done.dataset).await, 0..400, |id| id % 2);
    for id in [0, 133, 398, 399] {
        let scan = done.dataset.scan().filter(format!("id = {id}"));
        assert_eq!(ids(scan.clone()).await, [id]);
        let row_id = numbers(&scan.columns(["_rowid"]).batches().await.unwrap(), "_rowid");
        assert!(!stable || row_id == [id as u64]);
    }
}

#[tokio::test]
async fn a_second_run_takes_only_what_has_arrived() {
    let by = |table: &Dataset| table.recluster(["bucket"]).target_rows_per_fragment(100);
    let first = by(&table(400, false).await).await.unwrap().dataset;
    let again = by(&first).await.unwrap();
    assert_eq!((again.dataset.version(), again.fragments_kept), (first.version(), 4));

    let grown = first.delete("id = 5").await.unwrap().dataset.append(rows(400..600)).await.unwrap();
    let (forecast, second) = (by(&grown).dry_run(true).await.unwrap(), by(&grown).await.unwrap());
    for done in [&forecast, &second] {
        assert_eq!((done.fragments_kept, done.fragments_added, done.rows_rewritten), (4, 2, 200));
    }
    assert_eq!(forecast.dataset.version(), grown.version());
    assert_clustered(&layout(&second.dataset).await[4..], 400..600, bucket);

    let table = second.dataset;
    let kept = async |all: pennon::Recluster| all.dry_run(true).await.unwrap().fragments_kept;
    assert_eq!(kept(by(&table).target_rows_per_fragment(90)).await, 6);
    assert_eq!(kept(by(&table).target_rows_per_fragment(20)).await, 0);
    assert_eq!(kept(table.recluster(["bucket", "id"])).await, 0);
    let full = by(&table).full(true).await.unwrap().dataset;
    let before = ids(table.scan()).await;
    let place = |id: &i64| before.iter().position(|old| old == id).unwrap() as i64;
    let places =
        Vec::from_iter(layout(&full).await.iter().map(|ids| ids.iter().map(place).collect()));
    assert_clustered(&places, 0..599, |place| bucket(before[place as usize]));
}

#[rstest]
#[case::addresses(false, &[])]
#[case::inline_lineage(true, &[])]
#[case::spilled_lineage(true, SPILLED)]
#[tokio::test]
async fn deletes_and_appends_that_land_meanwhile_are_kept(
    #[case] stable: bool,
    #[case] config: &[(&str, &str)],
) {
    let folder = tempfile::tempdir().unwrap();
    let write = Dataset::write(folder.path(), rows(0..400)).max_rows_per_file(100);
    let table = write.stable_row_ids(stable).await.unwrap();
    let table = table.update_config(config.iter().map(|&(k, v)| (k, Some(v)))).await.unwrap();
    let table = table.delete("id % 9 = 0").await.unwrap().dataset;
    let plan = table.recluster(["bucket"]).target_rows_per_fragment(90).tasks(2).plan().await;
    let plan = ReclusterPlan::from_bytes(&plan.unwrap().to_bytes()).unwrap();
    let outputs = run(&plan, &table).await;

    let later = table.delete("id % 5 = 0 OR bucket < 30").await.unwrap().dataset;
    later.append(rows(400..410)).await.unwrap();
    let done = table.commit_recluster(&plan, outputs).await.unwrap().dataset;
    let (found, left) =
        (layout(&done).await, |id: &i64| id % 9 * (id % 5) > 0 && bucket(*id) >= 30);
    assert_eq!((found.len(), &found[0]), (4, &Vec::from_iter(400..410)));
    assert_clustered(&found[1..], (0..400).filter(left), bucket);
    assert_eq!(files_under(&folder.path().join("_fri")).len(), usize::from(!stable));
    if stable {
        let batches = done.scan().with_row_id(true).batches().await.unwrap();
        let id = |batch: &RecordBatch| batch["id"].as_primitive::<Int64Type>().values().to_vec();
        let expected = Vec::from_iter(batches.iter().flat_map(id).map(|id| id as u64));
        assert_eq!(numbers(&batches, "_rowid"), expected);
    }
}

#[rstest]
#[tokio::test]
async fn an_index_build_alongside_commits_if_the_move_is_recorded(
    #[values(false, true)] index_first: bool,
    #[values(false, true)] stable: bool,
) {
    let table = table(400, stable).await;
    let index = table.create_index(IndexSpec::btree("id")).fragment_group_size(2);
    let index = index.plan().await.unwrap();
    let builds = index.tasks().iter().map(|task| task.build(&table).into_future());
    let index = table.commit_index(&index, try_join_all(builds).await.unwrap());
    let plan = table.recluster(["bucket"]).target_rows_per_fragment(100).plan().await.unwrap();
    let moved = table.commit_recluster(&plan, run(&plan, &table).await);
    let second = if index_first {
        index.await.unwrap();
        moved.await.map(|done| done.dataset)
    } else {
        moved.await.unwrap();
        index.await.map(|done| done.dataset)
    };
    match stable {
        true => assert!(matches!(second, Err(Error::Conflict { .. })), "{second:?}"),
        false => assert_indexed(&second.unwrap(), &[0, 199, 200, 399]).await,
    }
}

#[tokio::test]
async fn a_lost_task_commits_nothing_and_a_repeated_one_is_harmless() {
    let (other, table) = (table(400, false).await, table(400, false).await);
    let plan = async || {
        let recluster = table.recluster(["bucket"]).target_rows_per_fragment(50).tasks(3);
        recluster.plan().await.unwrap()
    };
    let (plan, rival) = (plan().await, plan().await);
    let (once, twice) = (run(&plan, &table).await, run(&plan, &table).await);
    for (refusal, expected) in [
        (table.commit_recluster(&plan, once[..2].to_vec()).await.err(), "[2] have no output"),
        (table.commit_recluster(&rival, once.clone()).await.err(), "another plan"),
        (other.commit_recluster(&plan, once.clone()).await.err(), "another copy"),
        (plan.tasks()[0].execute(&other).await.err(), "another table"),
        (ReclusterTask::from_bytes(&plan.to_bytes()).err(), "no recluster task"),
    ] {
        assert!(refusal.unwrap().to_string().contains(expected), "{expected}");
    }
    let bytes = once[0].to_bytes();
    assert!((0..bytes.len()).all(|end| ReclusterOutput::from_bytes(&bytes[..end]).is_err()));

    let outputs = once.iter().rev().chain(&twice).cloned();
    let done = table.commit_recluster(&plan, outputs).await.unwrap().dataset;
    assert_clustered(&layout(&done).await, 0..400, bucket);
    assert!(matches!(table.commit_recluster(&plan, twice).await, Err(Error::Conflict { .. })));
    assert_eq!(table.latest_version().await.unwrap(), 2);
}

#[tokio::test]
async fn a_recluster_that_loses_leaves_no_file_and_one_that_may_retry_succeeds() {
    let folder = tempfile::tempdir().unwrap();
    let stale = Dataset::write(folder.path(), rows(0..400)).max_rows_per_file(100).await.unwrap();
    stale.delete("id < 100").await.unwrap();
    let recluster = || stale.recluster(["bucket"]).target_rows_per_fragment(100);
    let files = files_under(folder.path());
    assert!(matches!(recluster().conflict_retries(0).await, Err(Error::Conflict { .. })));
    assert_eq!(files_under(folder.path()), files);

    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = reports.clone();
    let report = move |p: pennon::Progress| seen.lock().unwrap().push((p.stage, p.done, p.total));
    let done = recluster().progress(report).await.unwrap();
    assert_clustered(&layout(&done.dataset).await, 100..400, bucket);
    let reports = reports.lock().unwrap();
    assert!(reports.contains(&("reading", 300, 300)));
    assert_eq!(reports.last(), Some(&("writing", 300, 300)));
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let table = Dataset::write(memory(), batch([("id", ints(0..70_000))])).await.unwrap();
    let by = || table.recluster(["id"]);
    for (recluster, expected) in [
        (table.recluster([""; 0]), "at least one column"),
        (table.recluster(["id", "id"]), "twice"),
        (table.recluster(["absent"]), "absent"),
        (by().target_rows_per_fragment(0), "at least 1"),
        (by().target_rows_per_fragment(1), "must be at least 2"),
        (by().tasks(0), "tasks"),
        (by().memory_bytes(0), "budget"),
    ] {
        let error = recluster.await.unwrap_err();
        assert!(matches!(error, Error::InvalidInput { .. }), "{error:?}");
        assert!(error.to_string().contains(expected), "{error}");
    }
}
