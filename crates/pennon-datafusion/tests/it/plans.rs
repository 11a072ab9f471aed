//! What is pushed down, and what that spares.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::stats::Precision;
use datafusion::physical_plan::{
    ExecutionPlan, StatisticsArgs, StatisticsContext, collect, collect_partitioned, displayable,
};
use datafusion::prelude::{SessionContext, col, lit};
use futures::StreamExt;
use pennon::{Dataset, Error, IndexSpec};
use pennon_datafusion::LanceTable;
use tempfile::TempDir;

use crate::{answer, cause, engine, engine_with, refused, rows};

async fn table() -> (TempDir, Dataset) {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..36_864)).await.unwrap();
    (folder, table)
}

async fn plan(db: &SessionContext, sql: &str) -> Arc<dyn ExecutionPlan> {
    db.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

/// Runs `sql`, and gives these metrics of its scan.
async fn metrics<const N: usize>(db: &SessionContext, sql: &str, names: [&str; N]) -> [usize; N] {
    let mut node = plan(db, sql).await;
    collect(node.clone(), db.task_ctx()).await.unwrap();
    while let Some(&child) = node.children().first() {
        node = child.clone();
    }
    names.map(|name| node.metrics().unwrap().sum_by_name(name).unwrap().as_usize())
}

#[tokio::test]
async fn plans_show_what_is_pushed_down() {
    let (_folder, table) = table().await;
    let ((db, _), mut shown) = (engine_with(&table), String::new());
    for sql in [
        "SELECT text FROM t WHERE id > 5 AND text LIKE 'row 1%'",
        "SELECT id FROM t WHERE bucket = 7 LIMIT 3 OFFSET 2",
        "SELECT id FROM t WHERE id % 2 = 0 AND bucket = 7 LIMIT 3",
        "SELECT id FROM t WHERE (bucket = 1 AND id % 2 = 0) OR bucket = 2",
        "SELECT count(*), count(id) FROM t",
        "INSERT INTO t SELECT * FROM t",
    ] {
        shown += &format!("{sql}\n{}\n", displayable(&*plan(&db, sql).await).indent(false));
    }
    insta::assert_snapshot!(shown.replace(&table.store().to_string(), "t"), @r#"
    SELECT text FROM t WHERE id > 5 AND text LIKE 'row 1%'
    LanceScanExec: table=t, version=1, columns=[text], filters=[id > Int64(5), text LIKE Utf8("row 1%")], partitions=3

    SELECT id FROM t WHERE bucket = 7 LIMIT 3 OFFSET 2
    GlobalLimitExec: skip=0, fetch=3
      LanceScanExec: table=t, version=1, columns=[id], filters=[bucket = Int64(7)], offset=2, limit=3, partitions=1

    SELECT id FROM t WHERE id % 2 = 0 AND bucket = 7 LIMIT 3
    CoalescePartitionsExec: fetch=3
      FilterExec: id@0 % 2 = 0, fetch=3
        LanceScanExec: table=t, version=1, columns=[id], filters=[bucket = Int64(7)], partitions=3

    SELECT id FROM t WHERE (bucket = 1 AND id % 2 = 0) OR bucket = 2
    FilterExec: bucket@1 = 1 AND id@0 % 2 = 0 OR bucket@1 = 2, projection=[id@0]
      LanceScanExec: table=t, version=1, columns=[id, bucket], filters=[bucket = Int64(1) AND id % Int64(2) = Int64(0) OR bucket = Int64(2) (in part)], partitions=3

    SELECT count(*), count(id) FROM t
    ProjectionExec: expr=[36864 as count(*), 36864 as count(t.id)]
      PlaceholderRowExec

    INSERT INTO t SELECT * FROM t
    LanceInsertExec: table=t, mode=append, writers=1
      CoalescePartitionsExec
        LanceScanExec: table=t, version=1, columns=[id, bucket, text], partitions=3
    "#);
}

#[tokio::test]
async fn one_fragment_fills_all_partitions_with_batches_of_the_engines_size() {
    let (_folder, table) = table().await;
    let (db, _) = engine_with(&table);
    let scan = plan(&db, "SELECT id FROM t").await;
    let partitions = collect_partitioned(scan.clone(), db.task_ctx()).await.unwrap();
    assert_eq!(partitions.len(), 3);
    for (index, batches) in partitions.iter().enumerate() {
        let sizes: Vec<_> = batches.iter().map(|batch| batch.num_rows()).collect();
        assert_eq!(sizes, [&[1000; 12][..], &[288]].concat());
        let args = StatisticsArgs::new().with_partition(Some(index));
        let told = StatisticsContext::new().compute_arc(&scan, &args).unwrap();
        assert_eq!(told.num_rows, Precision::Exact(12_288));
        assert_eq!(told.total_byte_size, Precision::Inexact(12_288 * 8));
    }
    assert!(scan.execute(3, db.task_ctx()).is_err());
}

#[tokio::test]
async fn columns_statistics_limits_and_indexes_spare_reads() {
    let (_folder, table) = table().await;
    let (db, provider) = engine_with(&table);
    let before = table.session().io_stats();
    assert_eq!(answer(&db, "SELECT count(*) FROM t").await, "36864");
    assert_eq!(table.session().io_stats(), before);

    let [all] = metrics(&db, "SELECT * FROM t", ["bytes_read"]).await;
    let [narrow] = metrics(&db, "SELECT bucket FROM t", ["bytes_read"]).await;
    let [first] = metrics(&db, "SELECT * FROM t LIMIT 5", ["bytes_read"]).await;
    let [near, skipped] =
        metrics(&db, "SELECT * FROM t WHERE id < 100", ["bytes_read", "rows_skipped"]).await;
    assert!(narrow < all / 3 && first < all / 5 && near < all / 5, "{all} {narrow} {first} {near}");
    assert_eq!(skipped, 36_864 - 4096);

    table.create_index(IndexSpec::btree("text")).await.unwrap();
    provider.refresh().await.unwrap();
    let point = "SELECT * FROM t WHERE text = 'row 20001'";
    let [bytes, segments] = metrics(&db, point, ["bytes_read", "index_segments"]).await;
    assert!(bytes < all / 5 && segments == 1, "{all} {bytes} {segments}");
    assert_eq!(answer(&db, point).await, "20001,37,row 20001");
}

#[tokio::test]
async fn statistics_serve_floats_in_datafusions_order() {
    let folder = tempfile::tempdir().unwrap();
    let ids = Dataset::write(folder.path().join("ids"), rows(0..20_000)).await.unwrap();
    let floats = ids.scan().select([("x", "CAST(id AS float)")]).stream().await.unwrap();
    let (db, _) = engine_with(&Dataset::write(folder.path().join("x"), floats).await.unwrap());
    for (filter, skipped) in [("x < 0.1", 20_000 - 4096), ("x > 19000.1", 16_384)] {
        let sql = format!("SELECT x FROM t WHERE {filter}");
        assert_eq!(metrics(&db, &sql, ["rows_skipped"]).await, [skipped], "{filter}");
    }
}

#[tokio::test]
async fn a_dropped_stream_reads_no_more() {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..6000)).max_rows_per_file(20).await.unwrap();
    let (db, _) = engine_with(&table);
    let (scan, reads) = (plan(&db, "SELECT * FROM t").await, || table.session().io_stats().reads);
    let mut stream = scan.execute(0, db.task_ctx()).unwrap();
    stream.next().await.unwrap().unwrap();
    drop(stream);
    let at_drop = reads();
    for _ in 0..100 {
        tokio::task::yield_now().await;
    }
    // A read that another thread has begun still ends.
    assert!(reads() <= at_drop + 1);
    scan.execute(0, db.task_ctx()).unwrap().count().await;
    assert!(reads() > at_drop + 50);
}

#[tokio::test]
async fn a_caller_may_repeat_columns_and_pass_a_limit_with_any_filter() {
    let (_folder, table) = table().await;
    let (db, provider) = engine_with(&table);
    let unsupported = [(col("id") % lit(2i64)).eq(lit(0i64))];
    let scan = provider.scan(&db.state(), Some(&[2, 0, 2]), &unsupported, Some(1)).await.unwrap();
    let batches = collect(scan, db.task_ctx()).await.unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 36_864);
    assert_eq!(batches[0].column(0), batches[0].column(2));
}

#[tokio::test]
async fn row_ids_and_addresses_are_columns() {
    let folder = tempfile::tempdir().unwrap();
    let write = Dataset::write(folder.path(), rows(0..20)).max_rows_per_file(10);
    let table = LanceTable::try_new(write.stable_row_ids(true).await.unwrap()).unwrap();
    let db = engine();
    db.register_table("t", Arc::new(table.with_row_id().with_row_address())).unwrap();
    let found = answer(&db, "SELECT id, _rowaddr FROM t WHERE _rowid = 11").await;
    assert_eq!(found, format!("11,{}", (1u64 << 32) + 1));
    assert_eq!(answer(&db, "INSERT INTO t (id) VALUES (77)").await, "1");
    assert_eq!(answer(&db, "SELECT _rowid FROM t WHERE id = 77").await, "20");
}

#[tokio::test]
async fn failures_keep_their_cause() {
    let (folder, table) = table().await;
    let (db, provider) = engine_with(&table);
    std::fs::remove_dir_all(folder.path().join("data")).unwrap();
    let error = refused(&db, "SELECT max(text) FROM t", ".lance").await;
    assert!(matches!(cause(&error), Error::NotFound { .. }));

    table.drop_columns(["text"]).await.unwrap();
    provider.refresh().await.unwrap();
    refused(&db, "SELECT id FROM t", "column \"text\" has been changed or dropped").await;
}
