//! Counts of reads, which guard speed without timing anything.

use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use futures::TryStreamExt;
use pennon::{Dataset, Error, IndexSpec, Scan, ScanStats, Session, Store};

use crate::faulty::Faulty;
use crate::{files_under, memory, rows};

async fn cost(scan: Scan) -> ScanStats {
    let mut stream = scan.stream().await.unwrap();
    while stream.try_next().await.unwrap().is_some() {}
    stream.stats()
}

#[tokio::test]
async fn a_warm_take_is_one_round_with_one_small_read_for_each_column() {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..100_000)).await.unwrap();
    table.take([70_001]).await.unwrap();
    let before = table.session().io_stats();
    assert_eq!(table.take([70_001]).await.unwrap(), rows(70_001..70_002));
    let io = table.session().io_stats().since(before);
    assert_eq!((io.rounds, io.reads), (1, 3));
    assert!(io.bytes_read < 3 * 16_384, "{io:?}");
}

#[tokio::test]
async fn a_scan_reads_only_what_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..300_000)).await.unwrap();
    cost(table.scan().filter("id = 5 OR bucket = 5")).await;
    let all = cost(table.scan()).await.io.bytes_read;

    let few = table.scan().filter("id >= 100000 AND id < 100100");
    let (skipping, plain) = (cost(few.clone()).await, cost(few.use_stats(false)).await);
    assert!(skipping.rows_skipped > 280_000 && plain.rows_skipped == 0);
    assert!(skipping.io.bytes_read * 4 < plain.io.bytes_read, "{skipping:?} {plain:?}");
    let ids = cost(table.scan().columns(["id"])).await.io.bytes_read;
    assert!(plain.io.bytes_read < ids + all / 20, "other columns are read only where rows match");

    let buckets = table.scan().columns(["bucket"]);
    let once = cost(buckets.clone()).await.io.bytes_read;
    assert_eq!(cost(buckets.filter("bucket < 50")).await.io.bytes_read, once);
    assert_eq!(cost(table.scan().columns([""; 0]).filter("id >= 0")).await.io.reads, 0);

    assert!(cost(table.scan().offset(250_000).limit(10)).await.io.bytes_read < all / 20);
    assert!(cost(table.scan().filter("bucket = 3").limit(10)).await.io.bytes_read < all / 20);
}

#[tokio::test]
async fn the_cache_is_shared_weighed_as_it_grows_and_kept_to_its_budget() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::local(folder.path()).unwrap();
    Dataset::write(&store, rows(0..40_000)).max_rows_per_file(2000).await.unwrap();
    let session = Session::default();
    let table = Dataset::open(&store).session(&session).await.unwrap();
    cost(table.scan().columns(["bucket"])).await;
    let one_column = session.cached_bytes();
    let cold = cost(table.scan()).await.io.rounds;
    assert!(session.cached_bytes() > one_column);
    let again = table.checkout_latest().await.unwrap();
    assert!(cost(again.scan()).await.io.rounds == 20 && cold >= 20);

    let small = Session::new(session.cached_bytes() / 4);
    let table = Dataset::open(&store).session(&small).await.unwrap();
    assert_eq!(table.take(Vec::from_iter(0..40_000)).await.unwrap(), rows(0..40_000));
    assert!((1..=session.cached_bytes() / 4).contains(&small.cached_bytes()));
}

#[tokio::test]
async fn a_file_that_was_replaced_is_not_served_from_the_cache() {
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let table = Dataset::write(first.path(), rows(10..20)).await.unwrap();
    table.take([0]).await.unwrap();
    Dataset::write(second.path(), rows(0..5000)).await.unwrap();
    let [old, new] = [&first, &second].map(|root| files_under(&root.path().join("data")).remove(0));
    std::fs::rename(new, &old).unwrap();
    let error = table.checkout_latest().await.unwrap().take([0]).await.unwrap_err();
    let named = |message: &String| message.contains(old.to_str().unwrap());
    assert!(matches!(&error, Error::Corrupt { message } if named(message)), "{error}");

    std::fs::remove_dir_all(first.path()).unwrap();
    let again = Dataset::write(first.path(), rows(30..40)).session(table.session()).await.unwrap();
    assert_eq!(again.take([0]).await.unwrap(), rows(30..31));
}

#[tokio::test]
async fn a_file_with_other_rows_than_the_manifest_says_is_corrupt() {
    let store = memory();
    let table = Dataset::write(&store, rows(0..10)).await.unwrap();
    let path = "_versions/18446744073709551614.manifest";
    let stored = pennon_table::Manifest::decode(store.read(path).await.unwrap()).unwrap();
    let longer = pennon_table::Fragment::new(stored.fragments()[0].files().into(), 11).unwrap();
    let append = pennon_table::Transaction::new(1, pennon_table::Operation::append(vec![longer]));
    let config = pennon_table::ManifestBuildConfig::new(table.timestamp());
    let next = pennon_table::build_manifest(Some(&stored), &append, &config).unwrap();
    store.put("_versions/18446744073709551613.manifest", next.encode().into()).await.unwrap();

    let error = table.checkout(2).await.unwrap().scan().batches().await.unwrap_err();
    assert!(
        matches!(&error, Error::Corrupt { message } if message.contains("says 11 rows")),
        "{error}"
    );
}

#[tokio::test]
async fn text_that_is_small_in_an_object_store_is_decoded_a_batch_at_a_time() {
    let words = ["a", "b"].map(|letter| letter.repeat(100));
    let text = StringArray::from_iter_values((0..300_000).map(|row| &words[row % 2]));
    let batch = RecordBatch::try_from_iter([("text", Arc::new(text) as _)]).unwrap();
    let store = Store::from_object_store(Arc::new(Faulty::default()), "t");
    let batches = Dataset::write(store, batch).await.unwrap().scan().batches().await.unwrap();
    let largest = batches.iter().map(RecordBatch::get_array_memory_size).max().unwrap();
    assert!(largest < 2 * 65_536 * 104, "a batch holds {largest} bytes");
}

#[tokio::test]
async fn the_index_cache_is_kept_to_its_budget() {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..200_000)).await.unwrap();
    table.create_index(IndexSpec::btree("id")).await.unwrap();
    let held_after_lookups = async |session: Session| {
        let table = Dataset::open(folder.path()).session(&session).await.unwrap();
        for id in (0..200_000).step_by(4000) {
            let found = table.scan().filter(format!("id = {id}")).batches().await.unwrap();
            assert_eq!(found, [rows(id..id + 1)]);
        }
        session.cached_index_bytes()
    };
    let budget = held_after_lookups(Session::default()).await / 4;
    let held = held_after_lookups(Session::default().with_index_cache(budget)).await;
    assert!((1..=budget).contains(&held), "{held} of {budget}");
}
