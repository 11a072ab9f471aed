//! Cleanup removes what nothing needs, and nothing else.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pennon::{Dataset, Error, Session, Store};

use crate::faulty::Faulty;
use crate::{files_under, ids, rows};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Version n holds just the id n, in a file of its own.
async fn overwritten(store: &Store, versions: i64) -> Dataset {
    let mut table = Dataset::write(store, rows(1..2)).await.unwrap();
    for n in 2..=versions {
        table = table.overwrite(rows(n..n + 1)).await.unwrap();
    }
    table
}

async fn on_disk(versions: i64) -> (tempfile::TempDir, Dataset) {
    let folder = tempfile::tempdir().unwrap();
    let table = overwritten(&Store::local(folder.path()).unwrap(), versions).await;
    (folder, table)
}

/// The id in each version that is left, which proves that its file is there.
async fn left(table: &Dataset) -> Vec<i64> {
    let mut found = Vec::new();
    for each in table.versions().await.unwrap() {
        found.extend(
            ids(Dataset::open(table.store()).version(each.version).await.unwrap().scan()).await,
        );
    }
    found
}

fn plant(root: &Path, path: &str, content: &[u8], age: Duration) {
    let path = root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::now() - age).unwrap();
}

fn manifest(version: u64) -> String {
    format!("_versions/{}.manifest", u64::MAX - version)
}

#[tokio::test]
async fn a_version_goes_if_it_meets_every_rule() {
    let (folder, table) = on_disk(6).await;
    let bytes =
        || files_under(folder.path()).iter().map(|f| f.metadata().unwrap().len()).sum::<u64>();
    let before = bytes();
    assert_eq!(table.cleanup().await.unwrap(), Default::default());
    assert_eq!(table.cleanup().older_than(DAY).retain_versions(1).await.unwrap().old_versions, 0);
    assert_eq!(table.cleanup().older_than(Duration::MAX).await.unwrap().old_versions, 0);
    assert!(matches!(table.cleanup().retain_versions(0).await, Err(Error::InvalidInput { .. })));
    let planned = table.cleanup().retain_versions(4).dry_run(true).await.unwrap();
    assert_eq!(bytes(), before);

    let done = table.cleanup().retain_versions(4).await.unwrap();
    assert_eq!(
        (done.old_versions, done.data_files_removed, done.transaction_files_removed),
        (2, 2, 2)
    );
    assert_eq!((done.bytes_removed, &done), (before - bytes(), &planned));
    table.cleanup().versions([4, 6]).await.unwrap();
    assert_eq!(left(&table).await, [3, 5, 6]);
    table.checkout(5).await.unwrap().cleanup().older_than(Duration::ZERO).await.unwrap();
    assert_eq!(left(&table).await, [5, 6]);
}

#[tokio::test]
async fn files_that_kept_versions_share_stay() {
    let table = Dataset::write(crate::memory(), rows(0..10)).await.unwrap();
    let table = table.delete("id = 0").await.unwrap().dataset;
    let table = table.delete("id = 1").await.unwrap().dataset;
    let done = table.cleanup().retain_versions(1).delete_unverified(true).await.unwrap();
    assert_eq!(
        (done.old_versions, done.data_files_removed, done.deletion_files_removed),
        (2, 0, 1)
    );
    assert_eq!(left(&table).await, Vec::from_iter(2..10));
}

#[tokio::test]
async fn tags_and_branches_keep_their_versions_and_files() {
    let (folder, table) = on_disk(5).await;
    table.tags().create("keep", 2).await.unwrap();
    let error = table.cleanup().retain_versions(1).await.unwrap_err();
    assert!(error.to_string().contains("\"keep\""), "{error}");
    assert_eq!(left(&table).await, [1, 2, 3, 4, 5]);

    let (root, fork) = (folder.path(), br#"{"parentBranch": null, "parentVersion": 3}"#);
    plant(root, "_refs/branches/x%2Fy.json", fork, DAY);
    let fourth = std::fs::read(root.join(manifest(4))).unwrap();
    plant(root, &format!("tree/unfinished/{}", manifest(4)), &fourth, DAY);
    let done =
        table.cleanup().retain_versions(1).error_if_tagged_old_versions(false).await.unwrap();
    assert_eq!((done.old_versions, done.data_files_removed), (2, 1));
    plant(root, &manifest(4), &fourth, DAY);
    assert_eq!(left(&table).await, [2, 3, 4, 5]);
}

#[tokio::test]
async fn files_of_no_version_go_by_kind_and_age() {
    let (folder, table) = on_disk(1).await;
    let ours = [
        "data/a.lance",
        "data/.tmpa",
        "_deletions/0-1-2.bin",
        "_indices/a/pages.lance",
        "_versions/.tmpa",
    ];
    let foreign = [
        "data/a/1.blob",
        "data/notes.txt",
        "_blobs/a.blob",
        "_indices/vector/index.idx",
        "_indices/vector/more.lance",
        "_fri/a/map.lance",
        "_a_mem_wal/data/a.lance",
        "tree/x/data/a.lance",
        "_versions/notes.txt",
    ];
    let there =
        |paths: &[&str]| paths.iter().filter(|path| folder.path().join(path).exists()).count();
    foreign.iter().for_each(|path| plant(folder.path(), path, b"x", 30 * DAY));
    for (age, unverified, remain) in [(6, false, ours.len()), (8, false, 0), (1, true, 0)] {
        ours.iter().for_each(|path| plant(folder.path(), path, b"x", age * DAY));
        table.cleanup().delete_unverified(unverified).await.unwrap();
        assert_eq!((there(&ours), there(&foreign)), (remain, foreign.len()));
    }
    assert_eq!((there(&["_indices/a"]), left(&table).await), (0, vec![1]));
}

#[tokio::test]
async fn what_cannot_be_read_stops_it_unless_it_is_to_go() {
    for path in [manifest(2), "_refs/tags/t.json".into(), format!("tree/x/{}", manifest(1))] {
        let (folder, table) = on_disk(3).await;
        plant(folder.path(), &path, b"damaged", DAY);
        let before = files_under(folder.path());
        let refused = table.cleanup().retain_versions(2).delete_unverified(true).await;
        assert!(matches!(refused, Err(Error::Corrupt { .. })), "{path}");
        assert_eq!(files_under(folder.path()), before);
        let done = table.cleanup().retain_versions(1).delete_unverified(true).await;
        assert_eq!(done.is_ok(), path == manifest(2));
    }
}

#[tokio::test]
async fn the_hint_is_raised_and_a_commit_in_progress_finds_no_gap() {
    let (folder, table) = on_disk(4).await;
    let hint = "_versions/latest_version_hint.json";
    plant(folder.path(), hint, br#"{"version":1}"#, DAY);
    plant(folder.path(), "_transactions/2-pending.txn", b"", Duration::from_secs(1));
    table.cleanup().retain_versions(1).await.unwrap();
    assert_eq!(std::fs::read(folder.path().join(hint)).unwrap(), br#"{"version":4}"#);
    assert_eq!(left(&table).await, [2, 3, 4]);
    plant(folder.path(), "_transactions/2-pending.txn", b"", DAY);
    table.cleanup().retain_versions(1).await.unwrap();
    assert_eq!(left(&table).await, [4]);
}

#[tokio::test]
async fn a_tag_or_a_restore_that_overtakes_it_loses_nothing() {
    for (restores, expected) in [(false, [1, 3]), (true, [3, 1])] {
        let faulty = Arc::new(Faulty::default());
        let table = overwritten(&Store::from_object_store(faulty.clone(), "t"), 3).await;
        let first = table.checkout(1).await.unwrap();
        *faulty.before_delete.0.lock().unwrap() = Some(Box::pin(async move {
            match restores {
                true => drop(first.restore().await.unwrap()),
                false => first.tags().create("late", 1).await.unwrap(),
            }
        }));
        let done = table.cleanup().versions([1]).await.unwrap();
        assert_eq!((done.old_versions, done.data_files_removed), (restores.into(), 0));
        table.cleanup().versions([2]).await.unwrap();
        assert_eq!(left(&table).await, expected);
    }
}

#[tokio::test]
async fn a_second_cleanup_spares_the_files_of_a_manifest_that_the_first_puts_back() {
    let faulty = Arc::new(Faulty::default());
    let table = overwritten(&Store::from_object_store(faulty.clone(), "t"), 2).await;
    let other = Dataset::open(Store::from_object_store(faulty.inner.clone(), "t")).await.unwrap();
    *faulty.before_delete.0.lock().unwrap() = Some(Box::pin(async move {
        let done = other.cleanup().retain_versions(1).await.unwrap();
        assert_eq!((done.old_versions, done.data_files_removed), (1, 0));
        other.store().put("_versions/.tmp-pin-1-a", Default::default()).await.unwrap();
    }));
    table.cleanup().retain_versions(1).await.unwrap();
    assert_eq!(left(&table).await, [1, 2]);
}

#[tokio::test]
async fn it_counts_the_files_that_it_leaves_to_another_cleanup() {
    let (folder, table) = on_disk(2).await;
    plant(folder.path(), "_versions/.tmp-pin-cleanup-a", b"", Duration::ZERO);
    let done = table.cleanup().retain_versions(1).await.unwrap();
    // The data file and the transaction file of version 1.
    assert_eq!((done.old_versions, done.data_files_removed, done.files_deferred), (1, 0, 2));
}

#[tokio::test]
async fn the_pin_of_a_killed_cleanup_lapses() {
    let (folder, table) = on_disk(2).await;
    plant(folder.path(), "_versions/.tmp-pin-cleanup-a", b"", Duration::from_secs(601));
    assert_eq!(table.cleanup().retain_versions(1).await.unwrap().data_files_removed, 1);
}

#[tokio::test]
async fn a_pin_holds_until_it_is_abandoned() {
    let (folder, table) = on_disk(3).await;
    plant(folder.path(), "_versions/.tmp-pin-1-a", b"", DAY);
    plant(folder.path(), "_versions/.tmp-pin-2-a", b"", 8 * DAY);
    table.cleanup().retain_versions(1).await.unwrap();
    assert_eq!(left(&table).await, [1, 3]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writers_beside_it_lose_no_row() {
    let (_folder, table) = on_disk(1).await;
    let append_all = |table: Dataset, ids: std::ops::Range<i64>| async move {
        for id in ids {
            while let Err(error) =
                table.checkout_latest().await.unwrap().append(rows(id..id + 1)).await
            {
                assert!(matches!(error, Error::Conflict { retryable: true, .. }), "{error}");
            }
        }
    };
    let writers = [2..20, 20..40, 40..60].map(|ids| tokio::spawn(append_all(table.clone(), ids)));
    while !writers.iter().all(|writer| writer.is_finished()) {
        table.checkout_latest().await.unwrap().cleanup().retain_versions(1).await.unwrap();
    }
    futures::future::try_join_all(writers).await.unwrap();
    let mut found = ids(table.checkout_latest().await.unwrap().scan()).await;
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(1..60));
}

#[tokio::test]
async fn a_change_whose_files_are_cleaned_up_starts_again() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::local(folder.path()).unwrap();
    let table = Dataset::write(&store, rows(0..3)).await.unwrap().append(rows(3..6)).await.unwrap();
    let stale = Dataset::open(&store).session(&Session::default()).await.unwrap();
    table.compact().await.unwrap().dataset.cleanup().retain_versions(1).await.unwrap();

    let lost = stale.delete("id = 1").conflict_retries(0).await;
    assert!(matches!(lost, Err(Error::Conflict { retryable: true, .. })), "{lost:?}");
    let table = stale.delete("id = 1").await.unwrap().dataset;
    assert_eq!(ids(table.scan()).await, [0, 2, 3, 4, 5]);

    // A file that a remaining version lacks is no conflict.
    std::fs::remove_dir_all(folder.path().join("data")).unwrap();
    let table = Dataset::open(&store).session(&Session::default()).await.unwrap();
    assert!(matches!(table.delete("id = 2").await, Err(Error::NotFound { .. })));
}

#[tokio::test]
async fn a_table_that_cleans_up_after_itself_keeps_its_last_two_versions() {
    let folder = tempfile::tempdir().unwrap();
    let write = Dataset::write(folder.path(), rows(1..2)).auto_cleanup(2, Duration::ZERO);
    let mut table = write.await.unwrap();
    for (n, expected) in [(2, &[1, 2][..]), (3, &[1, 2, 3]), (4, &[3, 4]), (5, &[3, 4, 5])] {
        table = table.overwrite(rows(n..n + 1)).await.unwrap();
        assert_eq!(left(&table).await, expected);
    }
}

#[tokio::test]
async fn a_table_in_an_object_store_is_destroyed_without_its_neighbour() {
    let bucket = Arc::new(pennon::object_store::memory::InMemory::new());
    let [doomed, neighbour, both] =
        ["db/t", "db/t2", "db"].map(|prefix| Store::from_object_store(bucket.clone(), prefix));
    overwritten(&doomed, 3).await;
    let kept = overwritten(&neighbour, 2).await;
    assert!(matches!(Dataset::destroy(&both).await, Err(Error::InvalidInput { .. })));
    Dataset::destroy(&doomed).await.unwrap();
    assert!(matches!(Dataset::destroy(&doomed).await, Err(Error::NotFound { .. })));
    assert_eq!(left(&kept).await, [1, 2]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_to_another_tables_manifests_is_no_table_to_destroy() {
    let ((_folder, table), other) = (on_disk(2).await, tempfile::tempdir().unwrap());
    let link = other.path().join("_versions");
    std::os::unix::fs::symlink(table.store().locate("_versions"), link).unwrap();
    assert!(matches!(Dataset::destroy(other.path()).await, Err(Error::InvalidInput { .. })));
    assert_eq!(left(&table).await, [1, 2]);
}

#[test]
fn a_rate_limit_needs_no_timer() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let (_folder, table) = on_disk(2).await;
        let done = table.cleanup().retain_versions(1).delete_rate_limit(100).await.unwrap();
        assert_eq!((done.old_versions, done.data_files_removed), (1, 1));
    });
}

#[tokio::test]
async fn deletions_keep_to_their_rate() {
    let (_folder, table) = on_disk(3).await;
    let start = std::time::Instant::now();
    let done = table.cleanup().retain_versions(1).delete_rate_limit(50).await.unwrap();
    // Six files have five gaps between them. A slow machine only makes this more true.
    assert!(done.old_versions == 2 && start.elapsed() >= Duration::from_millis(100));
}
