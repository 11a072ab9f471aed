use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use pennon::{Dataset, Error, Store, WriteMode};
use rstest::rstest;

use crate::faulty::{Fault, Faulty};
use crate::{files_under, ids, memory, rows};

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_appends_all_land_even_on_a_table_that_is_not_there_yet(
    #[values(false, true)] remote: bool,
) {
    let folder = tempfile::tempdir().unwrap();
    let store = if remote { memory() } else { Store::local(folder.path()).unwrap() };
    let append = |n: i64| Dataset::write(&store, rows(n * 5..n * 5 + 5)).mode(WriteMode::Append);
    let tables = try_join_all((0..12).map(|n| append(n).into_future())).await.unwrap();
    let mut versions: Vec<_> = tables.iter().map(Dataset::version).collect();
    versions.sort_unstable();
    assert_eq!(versions, Vec::from_iter(1..=12));

    let mut all = ids(Dataset::open(&store).await.unwrap().scan()).await;
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..60));
    assert_eq!(store.list("_transactions").await.unwrap().len(), 12);
}

#[tokio::test]
async fn one_of_several_creations_wins() {
    let store = memory();
    let results = join_all((0..4).map(|_| Dataset::write(&store, rows(0..5)).into_future())).await;
    let lost = results.iter().filter(|result| matches!(result, Err(Error::AlreadyExists { .. })));
    assert_eq!(lost.count(), 3);
    assert_eq!(store.list("data").await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_old_snapshot_appends_after_appends_but_not_after_an_overwrite() {
    let folder = tempfile::tempdir().unwrap();
    let first = Dataset::write(folder.path(), rows(0..1)).await.unwrap();
    first.append(rows(1..2)).await.unwrap();
    let third = first.append(rows(2..3)).await.unwrap();
    assert_eq!(ids(third.scan()).await, [0, 1, 2]);

    third.overwrite(rows(7..8)).await.unwrap();
    let before = files_under(folder.path());
    let error = first.append(rows(3..4)).await.unwrap_err();
    assert!(matches!(error, Error::Conflict { retryable: false, .. }), "{error}");
    assert_eq!(files_under(folder.path()), before);
}

#[tokio::test]
async fn a_snapshot_does_not_commit_onto_another_table_in_its_place() {
    let folder = tempfile::tempdir().unwrap();
    let gone = Dataset::write(folder.path(), rows(0..1)).await.unwrap();
    std::fs::remove_dir_all(folder.path()).unwrap();
    assert!(matches!(gone.append(rows(1..2)).await, Err(Error::Conflict { .. })));
    let other = Dataset::write(folder.path(), rows(5..6)).await.unwrap();
    assert!(matches!(gone.append(rows(1..2)).await, Err(Error::Conflict { .. })));
    assert_eq!(other.latest_version().await.unwrap(), 1);
}

#[rstest]
#[case(Fault::AnswerLost, |r: &_| matches!(r, Ok(2)), 2)]
#[case(Fault::TimedOut, |r: &_| matches!(r, Err(Error::CommitUnknown { version: 2, .. })), 2)]
#[case(Fault::Forbidden, |r: &_| matches!(r, Err(Error::Io { .. })), 1)]
#[tokio::test]
async fn files_go_only_if_the_commit_has_certainly_failed(
    #[case] fault: Fault,
    #[case] expected: fn(&pennon::Result<u64>) -> bool,
    #[case] files: usize,
) {
    let faulty = Arc::new(Faulty::default());
    let store = Store::from_object_store(faulty.clone(), "table");
    let table = Dataset::write(&store, rows(0..1)).await.unwrap();
    *faulty.next.lock().unwrap() = Some(fault);
    let result = table.append(rows(1..2)).await.map(|table| table.version());
    assert!(expected(&result), "{result:?}");
    assert_eq!(store.list("data").await.unwrap().len(), files);
}

#[tokio::test]
async fn a_commit_costs_the_same_requests_however_many_fragments_there_are() {
    let mut costs = Vec::new();
    for fragments in [2, 3400] {
        let store = memory();
        let staged = Dataset::write(&store, rows(0..1)).stage().await.unwrap();
        let many = vec![staged.fragments[0].clone(); fragments];
        let create = pennon::engine::Operation::overwrite(staged.schema, many);
        let table = Dataset::commit(&store, create).stable_row_ids(true).await.unwrap();
        let before = table.session().io_stats();
        let after = table.append(rows(1..2)).await.unwrap().session().io_stats();
        costs.push((after.reads - before.reads, after.writes - before.writes));
    }
    // The listing, base and hint; the data, the transaction, the manifest and the hint.
    assert_eq!(costs, [(3, 4); 2]);
}
