//! An `INSERT` commits once, or leaves nothing behind.

use std::path::Path;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::exec_err;
use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionContext;
use futures::stream::{self, BoxStream, StreamExt};
use pennon::{Dataset, Error, NewColumns};
use pennon_datafusion::LanceTable;
use tempfile::TempDir;

use crate::{answer, cause, engine_with, refused, rows, run};

type Rows = BoxStream<'static, Result<RecordBatch>>;

/// A partition whose size DataFusion does not know.
struct Feed(SchemaRef, Mutex<Option<Rows>>);

impl std::fmt::Debug for Feed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Feed")
    }
}

impl PartitionStream for Feed {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.1.lock().unwrap().take().unwrap();
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), rows))
    }
}

fn register_feed<const N: usize>(db: &SessionContext, partitions: [Rows; N]) {
    let schema = rows(0..0).schema();
    let feeds = partitions.map(|rows| Arc::new(Feed(schema.clone(), Some(rows).into())) as _);
    let table = StreamingTable::try_new(schema, feeds.into()).unwrap();
    db.register_table("feed", Arc::new(table)).unwrap();
}

fn some(ids: std::ops::Range<i64>) -> Rows {
    stream::iter([Ok(rows(ids))]).boxed()
}

async fn table() -> (TempDir, SessionContext, Arc<LanceTable>) {
    let folder = tempfile::tempdir().unwrap();
    let (db, table) = engine_with(&Dataset::write(folder.path(), rows(0..3)).await.unwrap());
    (folder, db, table)
}

fn data_files(folder: &Path) -> usize {
    std::fs::read_dir(folder.join("data")).unwrap().count()
}

/// Waits until the table has written a data file besides its first.
async fn second_file(table: Dataset, writes_before: u64) {
    while table.session().io_stats().writes == writes_before {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
}

#[tokio::test]
async fn queries_see_inserts_through_the_provider_and_others_after_a_refresh() {
    let (_folder, db, table) = table().await;
    let planned = db.sql("SELECT id FROM t").await.unwrap().create_physical_plan().await.unwrap();
    assert_eq!(answer(&db, "INSERT INTO t (text, id) VALUES ('a', 7), (NULL, 8)").await, "2");
    assert_eq!(answer(&db, "SELECT * FROM t WHERE id > 1").await, "2,74,row 2;7,,a;8,,");
    let earlier = datafusion::physical_plan::collect(planned, db.task_ctx()).await.unwrap();
    assert_eq!(earlier.iter().map(RecordBatch::num_rows).sum::<usize>(), 3);

    assert_eq!(answer(&db, "INSERT INTO t SELECT * FROM t WHERE id < 0").await, "0");
    assert_eq!(table.dataset().latest_version().await.unwrap(), 2);
    table.dataset().append(rows(20..21)).await.unwrap();
    assert_eq!(answer(&db, "SELECT count(*) FROM t").await, "5");
    table.refresh().await.unwrap();
    assert_eq!(answer(&db, "SELECT count(*) FROM t").await, "6");
}

#[tokio::test]
async fn partitions_write_a_fragment_each_and_commit_once() {
    let (_folder, db, table) = table().await;
    register_feed(&db, [some(10..20), stream::empty().boxed(), some(20..25)]);
    assert_eq!(answer(&db, "INSERT INTO t SELECT * FROM feed").await, "15");
    let sizes: Vec<_> = table.dataset().fragments().map(|each| each.count_rows()).collect();
    assert_eq!((sizes, table.dataset().version()), (vec![3, 10, 5], 2));
}

#[tokio::test]
async fn sorted_rows_are_stored_in_their_order() {
    for (sql, expected) in [
        ("SELECT * FROM feed ORDER BY id DESC", "6;5;4;3;2;1"),
        ("SELECT id, 0, text FROM feed ORDER BY bucket", "3;6;1;4;2;5"),
    ] {
        let (_folder, db, _) = table().await;
        register_feed(&db, [some(1..3), some(5..7), some(3..5)]);
        assert_eq!(answer(&db, &format!("INSERT OVERWRITE t {sql}")).await, "6");
        assert_eq!(answer(&db, "SELECT id FROM t").await, expected, "{sql}");
    }
}

#[tokio::test]
async fn an_overwrite_keeps_the_columns_and_may_read_the_table() {
    let (_folder, db, table) = table().await;
    table.dataset().add_columns(NewColumns::computed([("later", "id + 1")])).await.unwrap();
    table.refresh().await.unwrap();
    let schema = table.dataset().schema().unwrap();
    let sql = "INSERT OVERWRITE t SELECT id + 10, NULL, upper(text) FROM t WHERE id > 0";
    assert_eq!(answer(&db, sql).await, "2");
    assert_eq!(answer(&db, "SELECT * FROM t").await, "11,,ROW 1;12,,ROW 2");
    assert_eq!(answer(&db, "INSERT OVERWRITE t SELECT * FROM t WHERE false").await, "0");
    assert_eq!(answer(&db, "SELECT * FROM t").await, "");
    assert_eq!((table.dataset().schema().unwrap(), table.dataset().version()), (schema, 4));
}

#[tokio::test]
async fn a_frame_is_matched_by_name_and_converted_without_loss() {
    let (_folder, db, _) = table().await;
    let insert = async |columns: Vec<(&str, ArrayRef)>| {
        let frame = db.read_batch(RecordBatch::try_from_iter(columns).unwrap()).unwrap();
        frame.write_table("t", DataFrameWriteOptions::new()).await.map_err(|e| e.to_string())
    };
    let text: ArrayRef = Arc::new(StringViewArray::from(vec!["a view"]));
    let id: ArrayRef = Arc::new(Int32Array::from(vec![9]));
    insert(vec![("text", text.clone()), ("id", id.clone())]).await.unwrap();
    assert_eq!(answer(&db, "SELECT * FROM t WHERE id > 2").await, "9,,a view");
    let error = insert(vec![("id", text)]).await.unwrap_err();
    assert!(error.contains("column \"id\""), "{error}");
    let error = insert(vec![("id", id.clone()), ("more", id)]).await.unwrap_err();
    assert!(error.contains("no column \"more\""), "{error}");
}

#[tokio::test]
async fn a_failed_partition_stops_the_others_and_leaves_no_file() {
    let (folder, db, table) = table().await;
    let dataset = table.dataset();
    let written = second_file(dataset.clone(), dataset.session().io_stats().writes);
    let failing = some(0..9).chain(stream::once(written).map(|()| exec_err!("the feed broke")));
    register_feed(&db, [some(0..9), some(0..9).chain(stream::pending()).boxed(), failing.boxed()]);
    let error = refused(&db, "INSERT INTO t SELECT * FROM feed", "the feed broke").await;
    assert!(matches!(error.find_root(), DataFusionError::Execution(_)), "{error:?}");

    refused(&db, "INSERT INTO t SELECT nullif(id, 2), 1, 'a' FROM t", "not nullable").await;
    refused(&db, "INSERT OVERWRITE t (text) VALUES ('a')", "not nullable").await;
    refused(&db, "REPLACE INTO t VALUES (1, 1, 'a')", "REPLACE").await;
    assert_eq!((dataset.latest_version().await.unwrap(), data_files(folder.path())), (1, 1));
}

#[tokio::test]
async fn a_cancelled_insert_leaves_no_file() {
    let (folder, db, table) = table().await;
    let dataset = table.dataset();
    register_feed(&db, [some(0..9), stream::pending().boxed()]);
    let writes = dataset.session().io_stats().writes;
    tokio::select! {
        _ = run(&db, "INSERT INTO t SELECT * FROM feed") => panic!("the input has no end"),
        () = second_file(dataset.clone(), writes) => {}
    }
    for _ in 0..2000 {
        if data_files(folder.path()) > 1 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }
    assert_eq!((dataset.latest_version().await.unwrap(), data_files(folder.path())), (1, 1));
}

#[tokio::test]
async fn an_insert_lands_after_an_append_and_loses_to_an_overwrite() {
    let (folder, db, table) = table().await;
    table.dataset().append(rows(3..5)).await.unwrap();
    assert_eq!(answer(&db, "INSERT INTO t (id) VALUES (5)").await, "1");
    assert_eq!(answer(&db, "SELECT count(*) FROM t").await, "6");

    table.dataset().overwrite(rows(0..1)).await.unwrap();
    let error = refused(&db, "INSERT INTO t (id) VALUES (6)", "overwrote").await;
    assert!(matches!(cause(&error), Error::Conflict { .. }));
    assert_eq!(data_files(folder.path()), 4);
}
