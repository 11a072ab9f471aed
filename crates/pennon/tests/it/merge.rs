//! Merge-insert, against a plain list of rows and against other writers.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StructArray};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use pennon::{Dataset, Error, MergeInsert, MergeMode, Merged, Source};
use rstest::rstest;

use crate::{assert_rows, batch, files_under, ids, ints, memory, rows};

fn upsert(table: &Dataset, source: impl Into<Source>) -> MergeInsert {
    table.merge_insert(source).on(["id"]).when_matched_update_all().when_not_matched_insert_all()
}

fn counts(merged: &Merged) -> [u64; 3] {
    [merged.updated, merged.inserted, merged.deleted]
}

fn pairs(pairs: &[(i64, i64)]) -> RecordBatch {
    batch([("id", ints(pairs.iter().map(|p| p.0))), ("n", ints(pairs.iter().map(|p| p.1)))])
}

/// A stream that has one row in each batch, and can be read only once.
fn trickle(rows: RecordBatch) -> Source {
    let schema = rows.schema();
    let batches = (0..rows.num_rows()).map(move |row| Ok::<_, Error>(rows.slice(row, 1)));
    Source::stream(schema, futures::stream::iter(batches))
}

async fn sorted<const N: usize>(table: &Dataset, columns: [&str; N]) -> Vec<[i64; N]> {
    let select = columns.map(|name| (name, format!("coalesce(CAST({name} AS BIGINT), -1)")));
    let mut rows = Vec::new();
    for batch in table.scan().select(select).batches().await.unwrap() {
        let value = |column, row| batch.column(column).as_primitive::<Int64Type>().value(row);
        rows.extend((0..batch.num_rows()).map(|row| std::array::from_fn(|at| value(at, row))));
    }
    rows.sort_unstable();
    rows
}

async fn refusal(merge: MergeInsert) -> String {
    match merge.await {
        Err(Error::InvalidInput { message }) => message,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn random_merges_agree_with_a_list_of_rows() {
    const COLUMNS: [&str; 6] =
        ["id", "n", "m", "_row_created_at_version", "_row_last_updated_at_version", "_rowid"];
    let mut rng = fastrand::Rng::with_seed(7);
    let first = batch([("id", ints(0..60)), ("n", ints(0..60)), ("m", ints(0..60))]);
    let write = Dataset::write(memory(), first).max_rows_per_file(25).stable_row_ids(true);
    let mut table = write.await.unwrap();
    let mut model = sorted(&table, COLUMNS).await;
    for round in 0..40 {
        let mut keys: Vec<_> = (0..90).collect();
        rng.shuffle(&mut keys);
        keys.truncate(rng.usize(..70));
        let values: Vec<_> = keys.iter().map(|_| rng.i64(0..100)).collect();
        let mode = [MergeMode::Auto, MergeMode::RewriteRows, MergeMode::RewriteColumns][round % 3];
        let moves = mode != MergeMode::RewriteColumns;
        let (whole, only_greater) = (rng.bool(), rng.bool());
        let (insert, delete) = (moves && rng.bool(), moves && rng.u8(..4) == 0);

        let given = ints(values.clone());
        let source = batch([("n", given.clone()), ("id", ints(keys.clone())), ("m", given)]);
        let source = source.project(&[0, 1, 2][..2 + usize::from(whole)]).unwrap();
        let mut merge = table.merge_insert(trickle(source)).on(["id"]).write_mode(mode);
        merge = merge.memory_bytes(if rng.bool() { 0 } else { usize::MAX });
        merge = match only_greater {
            true => merge.when_matched_update_if("source.n > target.n"),
            false => merge.when_matched_update_all(),
        };
        merge = if insert { merge.when_not_matched_insert_all() } else { merge };
        merge = if delete { merge.when_not_matched_by_source_delete_if("n < 50") } else { merge };
        let merged = merge.await.unwrap();

        let (version, before) = (table.version() as i64 + 1, model.len());
        model.retain(|row| !delete || keys.contains(&row[0]) || row[1] >= 50);
        let mut expected = [0, 0, (before - model.len()) as u64];
        for (&key, &n) in keys.iter().zip(&values) {
            match model.iter_mut().find(|row| row[0] == key) {
                Some(row) if !only_greater || n > row[1] => {
                    (row[1], row[2], row[4]) = (n, if whole { n } else { row[2] }, version);
                    expected[0] += 1;
                }
                None if insert => {
                    model.push([key, n, if whole { n } else { -1 }, version, version, -1]);
                    expected[1] += 1;
                }
                _ => {}
            }
        }
        assert_eq!(counts(&merged), expected, "round {round}");
        table = merged.dataset;
        let found = sorted(&table, COLUMNS).await;
        model.sort_unstable();
        model.iter_mut().zip(&found).filter(|(row, _)| row[5] < 0).for_each(|(a, b)| a[5] = b[5]);
        assert_eq!(found, model, "round {round}");
    }
}

#[rstest]
#[case(DataType::Int8)]
#[case(DataType::UInt32)]
#[case(DataType::Float32)]
#[case(DataType::Utf8)]
#[case(DataType::Date32)]
#[case(DataType::Decimal128(9, 2))]
#[case(DataType::Timestamp(TimeUnit::Second, Some("Asia/Tokyo".into())))]
#[case(DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into()))]
#[case(DataType::new_list(DataType::Float64, true))]
#[tokio::test]
async fn equal_keys_match_and_null_keys_do_not(#[case] kind: DataType) {
    let keyed = |keys: Vec<Option<i64>>, n: [i64; 4]| {
        let plain = Int64Array::from(keys);
        let keys = arrow_cast::cast(&plain, &kind).unwrap();
        let nulls = arrow_array::BooleanArray::from_iter(plain.iter().map(|k| Some(k.is_none())));
        let keys = arrow_select::nullif::nullif(&keys, &nulls).unwrap();
        batch([("id", keys), ("n", ints(n)), ("same", ints([1; 4]))])
    };
    let first = keyed(vec![Some(0), Some(2), None, Some(2)], [1, 2, 3, 4]);
    let table = Dataset::write(memory(), first).await.unwrap();
    let source = keyed(vec![Some(0), None, Some(2), Some(9)], [0, 5, 6, 7]).slice(1, 3);
    for on in [&["id"][..], &["same", "id"]] {
        let merged = upsert(&table, source.clone()).on(on.iter().copied()).dry_run(on.len() == 1);
        let merged = merged.await.unwrap();
        assert_eq!(counts(&merged), [2, 2, 0]);
    }
    let latest = table.checkout_latest().await.unwrap();
    assert_eq!(latest.version(), 2);
    assert_eq!(sorted(&latest, ["n"]).await, [[1], [3], [5], [6], [6], [7]]);
}

#[tokio::test]
async fn zeros_match_and_so_do_nans() {
    let keyed = |keys: [f64; 2]| batch([("id", Arc::new(Float64Array::from(keys.to_vec())))]);
    let table = Dataset::write(memory(), keyed([0.0, f64::NAN])).await.unwrap();
    assert_eq!(counts(&upsert(&table, keyed([-f64::NAN, -0.0])).await.unwrap()), [2, 0, 0]);
}

#[rstest]
#[tokio::test]
async fn members_that_the_source_lacks_are_kept(
    #[values(MergeMode::RewriteRows, MergeMode::RewriteColumns)] mode: MergeMode,
) {
    let point = |members: RecordBatch| batch([("p", Arc::new(StructArray::from(members)))]);
    let whole = |x| point(batch([("k", ints([1, 2])), ("x", ints(x)), ("y", ints([5, 6]))]));
    let table = Dataset::write(memory(), whole([3, 4])).await.unwrap();
    let merge = table.merge_insert(point(batch([("x", ints([9])), ("k", ints([2]))]))).on(["p.k"]);
    let merged = merge.when_matched_update_if("target.p.y = 6").write_mode(mode).await.unwrap();
    assert_rows(&merged.dataset.scan().batches().await.unwrap(), &whole([3, 9]), "merged");
}

#[tokio::test]
async fn what_is_refused_leaves_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let required = RecordBatch::try_from_iter([("id", ints(0..3)), ("n", ints(0..3))]).unwrap();
    let table = Dataset::write(folder.path(), required).await.unwrap();
    let files = files_under(folder.path());
    let twice = || table.merge_insert(pairs(&[(1, 0), (7, 0), (1, 5)])).on(["id"]);
    let only = |name: &str, values: ArrayRef| upsert(&table, batch([(name, values)]));
    for (merge, expected) in [
        (twice().when_matched_update_all(), "several source rows match the row with id = 1"),
        (twice().when_matched_update_if("source.n < 9"), "ambiguous"),
        (twice().when_matched_delete(), "ambiguous"),
        (twice().when_matched_fail(), "already has a row with id = 1"),
        (twice().when_matched_update_if("n > 0"), "source.x and target.x"),
        (twice().when_not_matched_by_source_delete_if("z > 0"), "\"z\""),
        (twice(), "neither updates"),
        (table.merge_insert(pairs(&[])).when_matched_delete(), "no primary key"),
        (upsert(&table, pairs(&[])).write_mode(MergeMode::RewriteColumns), "only update"),
        (only("n", ints([1])), "not in the source"),
        (only("id", ints([0, 8])), "\"n\" is not nullable"),
        (only("id", Arc::new(Float64Array::from(vec![1.0]))), "of type Int64"),
    ] {
        let message = refusal(merge).await;
        assert!(message.contains(expected), "{message}");
        assert_eq!(files_under(folder.path()), files);
    }
    let merged = twice().when_matched_update_if("source.n > target.n").await.unwrap();
    assert_eq!(sorted(&merged.dataset, ["id", "n"]).await, [[0, 0], [1, 5], [2, 2]]);
}

#[tokio::test]
async fn matched_and_missing_rows_can_be_deleted() {
    let table = Dataset::write(memory(), rows(0..10)).max_rows_per_file(4).await.unwrap();
    let merge = table.merge_insert(batch([("id", ints([9, 2, 40]))])).on(["ID"]);
    let merged = merge.when_matched_delete().when_not_matched_by_source_delete_if("id < 4");
    let merged = merged.await.unwrap();
    assert_eq!(counts(&merged), [0, 0, 5]);
    assert_eq!(ids(merged.dataset.scan()).await, [4, 5, 6, 7, 8]);
    let emptied = upsert(&merged.dataset, rows(0..0)).when_not_matched_by_source_delete();
    assert_eq!(emptied.await.unwrap().dataset.count_rows(), 0);
}

#[tokio::test]
async fn only_keys_in_the_range_of_the_source_are_read() {
    let store = memory();
    Dataset::write(&store, rows(0..200_000)).await.unwrap();
    let bytes_read = async |keys: [i64; 2]| {
        let table = Dataset::open(&store).await.unwrap();
        let merged = upsert(&table, batch([("id", ints(keys))])).dry_run(true).await.unwrap();
        assert_eq!(merged.updated, 2);
        table.session().io_stats().bytes_read
    };
    let (near, apart) = (bytes_read([70_000, 70_500]).await, bytes_read([0, 199_999]).await);
    assert!(near < apart / 2, "{near} of {apart}");
}

#[tokio::test]
async fn rewritten_columns_leave_rows_in_place() {
    let table = Dataset::write(memory(), rows(0..8)).max_rows_per_file(4).await.unwrap();
    let source = batch([("id", ints([5, 6, 4])), ("bucket", ints([0; 3]))]);
    let merged = table.merge_insert(source).on(["id"]).when_matched_update_all().await.unwrap();
    let scan = merged.dataset.scan().columns(["_rowaddr"]).filter("bucket = 0 AND id > 0");
    let found = scan.batches().await.unwrap();
    let second = 1 << 32;
    assert_eq!(
        found[0].column(0).as_primitive::<UInt64Type>().values(),
        &[second, second + 1, second + 2]
    );
}

async fn keyed_table(primary: bool) -> Dataset {
    let flag = [("lance-schema:unenforced-primary-key".to_owned(), primary.to_string())];
    let flag = std::collections::HashMap::from(flag);
    let id = Field::new("id", DataType::Int64, false).with_metadata(flag);
    let schema = Schema::new(vec![id, Field::new("n", DataType::Int64, true)]);
    let first = RecordBatch::try_new(schema.into(), vec![ints([0, 1]), ints([0, 0])]).unwrap();
    Dataset::write(memory(), first).await.unwrap()
}

#[rstest]
#[tokio::test]
async fn a_key_that_another_writer_added_is_updated(#[values(false, true)] primary: bool) {
    let stale = keyed_table(primary).await;
    stale.append(pairs(&[(5, 1)])).await.unwrap();
    let source = pairs(&[(9, 2), (8, 2), (7, 2), (6, 2), (5, 2), (4, 2)]);
    let lost = upsert(&stale, source.clone()).conflict_retries(0).await.unwrap_err();
    assert!(matches!(lost, Error::Conflict { retryable: true, .. }), "{lost}");
    assert!(lost.to_string().contains("id = 5"), "{lost}");
    let merged = upsert(&stale, trickle(source)).memory_bytes(0).await.unwrap();
    assert_eq!((counts(&merged), merged.dataset.count_rows()), ([1, 5, 0], 8));
}

#[rstest]
#[tokio::test]
async fn other_keys_cause_no_retry(#[values(false, true)] primary: bool) {
    let stale = keyed_table(primary).await;
    stale.append(pairs(&[(5, 1)])).await.unwrap();
    upsert(&stale, pairs(&[(6, 1)])).conflict_retries(0).await.unwrap();
    let merge = stale.merge_insert(pairs(&[(1, 2), (7, 2)])).conflict_retries(0);
    let merge = if primary { merge } else { merge.on(["id"]) };
    let merged = merge.when_matched_update_all().when_not_matched_insert_all().await.unwrap();
    let expected = [[0, 0], [1, 2], [5, 1], [6, 1], [7, 2]];
    assert_eq!(sorted(&merged.dataset, ["id", "n"]).await, expected);
}

#[tokio::test]
async fn a_key_written_in_place_is_seen() {
    let stale = Dataset::write(memory(), pairs(&[(0, 10), (1, 11)])).await.unwrap();
    let rekey = stale.merge_insert(pairs(&[(5, 11)])).on(["n"]).when_matched_update_all();
    rekey.write_mode(MergeMode::RewriteColumns).await.unwrap();
    let merged = upsert(&stale, pairs(&[(5, 12)])).await.unwrap();
    assert_eq!(sorted(&merged.dataset, ["id", "n"]).await, [[0, 10], [5, 12]]);
}

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_upserts_of_one_new_key_leave_one_row(#[values(false, true)] primary: bool) {
    let table = keyed_table(primary).await;
    let race = |n| tokio::spawn(upsert(&table, pairs(&[(50, n), (100 + n, n)])).into_future());
    let all = futures::future::try_join_all((0..6).map(race)).await.unwrap();
    assert_eq!(all.into_iter().map(|merged| merged.unwrap().inserted).sum::<u64>(), 7);
    let keys = sorted(&table.checkout_latest().await.unwrap(), ["id"]).await;
    assert_eq!(keys.concat(), [0, 1, 50, 100, 101, 102, 103, 104, 105]);
}
