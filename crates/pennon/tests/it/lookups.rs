//! Filters that indexes serve: what is read, and what `explain` says.

use futures::TryStreamExt;
use pennon::{Dataset, FragmentId, IndexSpec, Scan, ScanStats};

use crate::{batch, ids, ints, memory, rows};

async fn cost(scan: Scan) -> ScanStats {
    let mut stream = scan.stream().await.unwrap();
    while stream.try_next().await.unwrap().is_some() {}
    stream.stats()
}

async fn indexed(table: Dataset, specs: impl IntoIterator<Item = IndexSpec>) -> Dataset {
    let mut table = table;
    for spec in specs {
        table = table.create_index(spec).await.unwrap().dataset;
    }
    table
}

/// Three fragments on disk, with a BTREE on `text` and a BITMAP on `bucket`.
async fn large(folder: &tempfile::TempDir) -> Dataset {
    let table = Dataset::write(folder.path(), rows(0..150_000)).max_rows_per_file(50_000);
    indexed(table.await.unwrap(), [IndexSpec::btree("text"), IndexSpec::bitmap("bucket")]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exact_lookup_reads_what_a_take_of_its_rows_does() {
    let folder = tempfile::tempdir().unwrap();
    let table = large(&folder).await;
    for filter in ["text = 'row 70001'", "bucket = 7", "bucket = 37 AND text LIKE 'row 700%'"] {
        let scan = table.scan().columns(["id"]).filter(filter);
        let cold = cost(scan.clone()).await;
        assert!(cold.indices_loaded > 0 && cold.index_io.reads > 0, "{filter}");

        let rows: Vec<_> = ids(scan.clone()).await.into_iter().map(|id| id as u64).collect();
        let before = table.session().io_stats();
        table.take(rows.clone()).columns(["id"]).await.unwrap();
        let taken = table.session().io_stats().since(before);
        let warm = cost(scan.clone()).await;
        assert_eq!((warm.io.reads, warm.io.bytes_read), (taken.reads, taken.bytes_read));
        assert_eq!((warm.index_io.reads, warm.indices_loaded), (0, cold.indices_loaded));

        let before = table.session().io_stats();
        assert_eq!(scan.clone().count().await.unwrap(), rows.len() as u64);
        assert_eq!(table.session().io_stats().since(before).reads, 0, "{filter}");
        assert_eq!(cost(scan.use_indices(false)).await.indices_loaded, 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn many_hits_come_in_order_and_too_many_are_scanned() {
    let folder = tempfile::tempdir().unwrap();
    let table = large(&folder).await.delete("id % 7 = 0").await.unwrap().dataset;
    let table = table.append(rows(150_000..160_000)).await.unwrap();
    for filter in ["bucket != 7", "bucket < 30 AND id % 3 = 0", "bucket = 7", "text > 'row 2'"] {
        for (offset, limit) in [(0, u64::MAX), (1000, 20_000)] {
            let scan = table.scan().filter(filter).offset(offset).limit(limit);
            let expected = ids(scan.clone().use_indices(false)).await;
            assert_eq!(scan.clone().count().await.unwrap(), expected.len() as u64, "{filter}");
            assert!(ids(scan).await == expected, "{filter}");
        }
    }
    let told = table.scan().filter("text > 'row 2'").explain().await.unwrap();
    assert!(told.indices.is_empty() && told.steps[0].contains("so many hits"), "{told}");
}

#[tokio::test]
async fn changes_find_their_rows_through_an_index() {
    let folder = tempfile::tempdir().unwrap();
    let keys = |keys: Vec<i64>| batch([("key", ints(keys.clone())), ("id", ints(keys))]);
    let scattered = (0..200_000).map(|n| n * 7919 % 200_000).collect();
    let table = Dataset::write(folder.path(), keys(scattered)).await.unwrap();
    let table = indexed(table, [IndexSpec::btree("key")]).await;
    let read = || table.session().io_stats().bytes_read;
    let merge = || {
        let merge = table.merge_insert(keys(vec![3, 199_990, 300_000])).on(["key"]).dry_run(true);
        merge.when_matched_update_all().when_not_matched_insert_all()
    };
    merge().await.unwrap();

    let start = read();
    let scanned = merge().use_indices(false).await.unwrap();
    let (column, start) = (read() - start, read());
    let merged = merge().await.unwrap();
    assert_eq!([merged.updated, merged.inserted, scanned.updated, scanned.inserted], [2, 1, 2, 1]);
    let update = table.update().set("id", "0").filter("key = 3").dry_run(true);
    assert_eq!(update.await.unwrap().rows_updated, 1);
    assert_eq!(table.delete("key IN (3, 199990)").await.unwrap().rows_deleted, 2);
    assert!((read() - start) * 4 < column, "{} of {column}", read() - start);
}

#[tokio::test]
async fn a_long_chain_on_one_column_is_one_lookup() {
    let table = Dataset::write(memory(), rows(0..3000)).await.unwrap();
    let table = indexed(table, [IndexSpec::btree("id")]).await;
    for (test, junction, count) in [("=", " OR ", 1000), ("!=", " AND ", 2000), (">", " AND ", 2)] {
        let terms: Vec<_> = (0..1000).map(|n| format!("id {test} {}", 3 * n)).collect();
        let scan = table.scan().filter(terms.join(junction));
        let served = format!("Index \"id_idx\" (BTREE on id) serves fragment 0 with {count} hits.");
        let taken = format!("Takes from fragment 0: {count} rows.");
        assert_eq!(scan.explain().await.unwrap().steps, [served, taken]);
    }
}

#[tokio::test]
async fn explain_says_what_serves_each_fragment() {
    let table = Dataset::write(memory(), rows(0..400)).max_rows_per_file(100).await.unwrap();
    let partial = table.create_index(IndexSpec::btree("id")).fragments([0, 1].map(FragmentId));
    let others = [IndexSpec::zone_map("id").name("zones"), IndexSpec::bitmap("bucket")];
    let table = indexed(partial.await.unwrap().dataset, others).await;
    let table = table.append(rows(400..500)).await.unwrap();
    let table = table.delete("id = 399").await.unwrap().dataset;
    let told = async |filter| table.scan().filter(filter).explain().await.unwrap();

    let range = told("id BETWEEN 150 AND 250").await;
    insta::assert_snapshot!(range, @r#"
    Index "id_idx" (BTREE on id) serves fragments 0-1 with 50 hits.
    Index "id_idx" (BTREE on id) does not cover fragments 2-4.
    Index "zones" (ZONEMAP on id) serves fragments 2-3 with 100 candidates.
    Index "zones" (ZONEMAP on id) does not cover fragment 4.
    Skips fragments 0, 3, where no row matches.
    Takes from fragment 1: 50 rows.
    Checks the whole filter in fragment 2: 100 rows.
    Scans fragment 4: 100 rows. Statistics rule out 100.
    "#);
    assert_eq!(range.indices, ["id_idx", "zones"]);
    assert_eq!((range.fragments_served.len(), range.fragments_scanned), (4, vec![FragmentId(4)]));
    insta::assert_snapshot!(told("bucket IN (3, 4) AND text LIKE '%1'").await, @r#"
    Column text has no index.
    Index "bucket_idx" (BITMAP on bucket) serves fragments 0-3 with 8 hits.
    Index "bucket_idx" (BITMAP on bucket) does not cover fragment 4.
    Checks the rest of the filter in fragments 0-3: 8 rows less any that are deleted.
    Scans fragment 4: 100 rows.
    "#);
    insta::assert_snapshot!(told("bucket = 3 OR id + 1 = 7").await, @r#"
    Index "bucket_idx" (BITMAP on bucket) is not used: it cannot serve the filter in this form.
    Index "id_idx" (BTREE on id) is not used: it cannot serve the filter in this form.
    Index "zones" (ZONEMAP on id) is not used: it cannot serve the filter in this form.
    Scans fragments 0-4: 500 rows less any that are deleted.
    "#);

    let one = table.fragment(FragmentId(1)).unwrap().scan().filter("id != 105");
    insta::assert_snapshot!(one.explain().await.unwrap(), @r#"
    Index "id_idx" (BTREE on id) serves fragment 1 with 99 hits.
    Takes from fragment 1: 99 rows.
    "#);
    insta::assert_snapshot!(one.use_indices(false).explain().await.unwrap(), @r"
    Indexes are turned off.
    Scans fragment 1: 100 rows.
    ");
    insta::assert_snapshot!(table.scan().offset(190).limit(20).explain().await.unwrap(), @"Reads 20 rows of fragments 1-2, with no filter.");
}
