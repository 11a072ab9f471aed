//! Delete and update.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use futures::future::try_join_all;
use pennon::expr::{col, lit};
use pennon::{Dataset, Error, Store};
use pennon_testkit::assert_same;
use rstest::rstest;

use crate::faulty::{Fault, Faulty};
use crate::{assert_rows, batch, bucket, files_under, ids, ints, memory, pick, rows};

/// Ids 0 to 99 in four fragments.
pub async fn table(store: &Store) -> Dataset {
    Dataset::write(store, rows(0..100)).max_rows_per_file(25).stable_row_ids(true).await.unwrap()
}

async fn count(store: &Store, folder: &str) -> usize {
    store.list(folder).await.unwrap().len()
}

#[tokio::test]
async fn deletes_add_up_and_drop_empty_fragments() {
    let store = memory();
    let first = table(&store).await.delete("id % 2 = 0").await.unwrap();
    let second = first.dataset.delete(col("id").between(20, 49)).await.unwrap();
    assert_eq!((first.rows_deleted, second.rows_deleted), (50, 15));
    let left = Vec::from_iter((1..100).step_by(2).filter(|id| !(20..50).contains(id)));
    assert_eq!(ids(second.dataset.scan()).await, left);
    assert_eq!(Vec::from_iter(second.dataset.fragments().map(|each| each.id().0)), [0, 2, 3]);
    assert_eq!(count(&store, "data").await, 4);
}

#[tokio::test]
async fn deleting_everything_opens_no_data_file() {
    let store = memory();
    let table = table(&store).await;
    for name in store.list("data").await.unwrap() {
        store.delete(&format!("data/{name}")).await.unwrap();
    }
    let done = table.delete("true").await.unwrap();
    assert_eq!((done.rows_deleted, done.dataset.fragments().len()), (100, 0));
}

#[tokio::test]
async fn only_a_delete_of_nothing_makes_a_version() {
    let table = table(&memory()).await;
    let updated = table.update().set("id", "0").filter("id < 0").await.unwrap();
    assert_eq!((updated.rows_updated, table.latest_version().await.unwrap()), (0, 1));
    let deleted = table.delete("NULL").commit_message("nothing").await.unwrap();
    assert_eq!((deleted.rows_deleted, deleted.dataset.version()), (0, 2));
    assert_eq!(table.versions().await.unwrap()[1].message.as_deref(), Some("nothing"));
}

#[tokio::test]
async fn an_update_reads_the_old_row_and_carries_its_id() {
    let update = table(&memory()).await.update().set("id", "bucket").set("`bucket`", "id");
    let done = update.set("text", lit("it's")).filter("id IN (3, 60)").await.unwrap();
    let moved = done.dataset.scan().offset(98).columns(["id", "bucket", "_rowid"]);
    let row_ids = Arc::new(arrow_array::UInt64Array::from(vec![3, 60]));
    let expected =
        batch([("id", ints([3, 60].map(bucket))), ("bucket", ints([3, 60])), ("_rowid", row_ids)]);
    assert_rows(&moved.batches().await.unwrap(), &expected, "moved rows");
    assert_eq!(done.dataset.scan().filter("text = 'it''s'").count().await.unwrap(), 2);
}

#[tokio::test]
async fn an_update_keeps_the_other_columns_whatever_their_type() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (name, data_type) in pennon_testkit::types() {
        let other = pennon_testkit::random_array(
            &mut rng,
            &data_type,
            20,
            pennon_testkit::Nulls::Some,
            pennon_testkit::Shape::FewDistinct,
        );
        let table = Dataset::write(memory(), batch([("id", ints(0..20)), ("Other one", other)]));
        let table = table.await.unwrap();
        let before = table.take(Vec::from_iter(0..20)).await.unwrap();
        let done = table.update().set("id", "-id").filter("id < 5").await.unwrap();
        let after = done.dataset.take(Vec::from_iter(0..20)).await.unwrap();
        let expected = pick(&before, (5..20).chain(0..5));
        assert_same(after.column(1), expected.column(1), name);
    }
}

#[rstest]
#[case("absent", "1")]
#[case("n", "absent")]
#[case("n", "'text'")]
#[case("n", "1.5")]
#[case("n", "[1]")]
#[case("n", "NULL")]
#[case::only_in_the_last_row("n", "CASE WHEN n = 99 THEN 0.5 ELSE 1 END")]
#[case::null_in_the_last_row("n", "CASE WHEN n < 99 THEN 1 END")]
#[tokio::test]
async fn a_refused_update_leaves_no_file(
    #[case] column: &str,
    #[case] value: &str,
    #[values(false, true)] dry_run: bool,
) {
    let folder = tempfile::tempdir().unwrap();
    let required = Arc::new(Int64Array::from_iter_values(0..100)) as _;
    let data = RecordBatch::try_from_iter([("n", required)]).unwrap();
    let table = Dataset::write(folder.path(), data).max_rows_per_file(50).await.unwrap();
    let before = files_under(folder.path());
    let error = table.update().set(column, value).dry_run(dry_run).await.unwrap_err();
    assert!(matches!(error, Error::InvalidInput { .. }), "{error}");
    assert_eq!(files_under(folder.path()), before);
}

#[tokio::test]
async fn dry_runs_count_and_write_nothing() {
    let table = table(&memory()).await;
    let writes = table.session().io_stats().writes;
    assert_eq!(table.delete("id < 7").dry_run(true).await.unwrap().rows_deleted, 7);
    let update = table.update().set("id", "id + 1").filter("id < 9").dry_run(true);
    assert_eq!(update.await.unwrap().rows_updated, 9);
    assert_eq!(table.session().io_stats().writes, writes);
}

#[tokio::test]
async fn deletes_of_different_rows_merge_and_leave_no_spare_file() {
    let store = memory();
    let stale = table(&store).await;
    stale.delete("id < 10 OR id = 30").await.unwrap();
    let late = stale.delete("id BETWEEN 10 AND 26").conflict_retries(0).await.unwrap();
    assert_eq!(ids(late.dataset.scan().limit(4)).await, [27, 28, 29, 31]);
    assert_eq!(late.dataset.fragments().len(), 3);
    assert_eq!((count(&store, "_deletions").await, count(&store, "_transactions").await), (3, 3));
}

#[tokio::test]
async fn a_change_of_the_same_rows_starts_again_unless_told_not_to() {
    let folder = tempfile::tempdir().unwrap();
    let stale = table(&Store::local(folder.path()).unwrap()).await;
    let raise = || stale.update().set("id", "id + 1000").filter("text = 'row 1'");
    raise().await.unwrap();
    let before = files_under(folder.path());
    let error = raise().conflict_retries(0).await.unwrap_err();
    assert!(matches!(error, Error::Conflict { retryable: true, .. }), "{error}");
    assert_eq!(files_under(folder.path()), before);
    assert_eq!(ids(raise().await.unwrap().dataset.scan().filter("id > 99")).await, [2001]);
}

#[tokio::test]
async fn a_commit_that_the_store_refuses_leaves_no_file() {
    let faulty = Arc::new(Faulty::default());
    let store = Store::from_object_store(faulty.clone(), "table");
    let stale = table(&store).await;
    stale.delete("id = 0").await.unwrap();
    *faulty.next.lock().unwrap() = Some(Fault::Forbidden);
    let error = stale.update().set("id", "-1").filter("id = 1").await.unwrap_err();
    assert!(matches!(error, Error::Io { .. }), "{error}");
    for (folder, files) in [("data", 4), ("_deletions", 1), ("_transactions", 2)] {
        assert_eq!(count(&store, folder).await, files, "{folder}");
    }
}

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_writers_lose_no_change_and_leave_no_spare_file(
    #[values(false, true)] remote: bool,
) {
    let folder = tempfile::tempdir().unwrap();
    let store = if remote { memory() } else { Store::local(folder.path()).unwrap() };
    let stale = table(&store).await;
    let work = |n: i64| {
        let stale = stale.clone();
        tokio::spawn(async move {
            stale.delete(col("id").eq(n + 1)).await.unwrap();
            stale.update().set("bucket", "bucket + 1").filter("id = 0").await.unwrap();
        })
    };
    try_join_all((0..6).map(work)).await.unwrap();
    let table = stale.checkout_latest().await.unwrap();
    assert_eq!((table.version(), table.count_rows()), (13, 94));
    assert_eq!(ids(table.scan().filter("bucket = 6 AND id < 7")).await, [0]);
    // Each delete made one deletion file, and so did the update that moved the row out.
    for (folder, files) in [("data", 4 + 6), ("_deletions", 6 + 1), ("_transactions", 13)] {
        assert_eq!(count(&store, folder).await, files, "{folder}");
    }
}
