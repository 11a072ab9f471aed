//! Full-text search on a table that changes under its index.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{RecordBatch, StringArray};
use futures::TryStreamExt;
use pennon::{Dataset, Error, FragmentId, IndexSpec, MatchQuery, Scan};
use rstest::rstest;

use crate::{batch, ids, ints, memory};

/// Every third row has a fox, and scores lower for it the later the row comes.
fn pages(ids: Range<i64>) -> RecordBatch {
    let text = |id: i64| {
        format!("{} {}", if id % 3 == 0 { "Foxes" } else { "hen" }, "egg ".repeat(id as usize / 30))
    };
    let texts = StringArray::from_iter_values(ids.clone().map(text));
    batch([("id", ints(ids)), ("text", Arc::new(texts))])
}

async fn write(stable: bool) -> Dataset {
    let write = Dataset::write(memory(), pages(0..1200)).max_rows_per_file(300);
    write.stable_row_ids(stable).await.unwrap()
}

async fn index(table: &Dataset, fragments: Range<u32>) -> Dataset {
    let create = table.create_index(IndexSpec::inverted("text")).fragment_group_size(2);
    create.fragments(fragments.map(FragmentId)).await.unwrap().dataset
}

async fn scores(scan: Scan) -> Vec<(i64, f32)> {
    let rows = |batch: &RecordBatch| {
        let ids = batch["id"].as_primitive::<Int64Type>().values().to_vec();
        ids.into_iter().zip(batch["_score"].as_primitive::<Float32Type>().values().to_vec())
    };
    scan.batches().await.unwrap().iter().flat_map(rows).collect()
}

#[tokio::test]
async fn coverage_changes_no_score() {
    let partly = index(&write(false).await, 0..1).await;
    let fully = index(&partly, 0..4).await;
    let expected = scores(fully.scan().search("fox egg")).await;
    assert_eq!(expected.len(), 1180);
    assert_eq!(scores(partly.scan().search("fox egg")).await, expected);
    assert_eq!(partly.scan().search("fox").indexed_only(true).count().await.unwrap(), 100);

    let explanation = partly.scan().search("fox").explain().await.unwrap();
    assert_eq!(explanation.indices, ["text_idx"]);
    assert_eq!(explanation.fragments_served, [FragmentId(0)]);
    assert_eq!(explanation.fragments_scanned.len(), 3);
}

#[rstest]
#[tokio::test]
async fn masks_never_shorten_the_result(#[values(false, true)] stable: bool) {
    let table = index(&write(stable).await, 0..4).await;
    let table = table.delete("id < 450").await.unwrap().dataset;
    let update = table.update().set("text", "'hen'").filter("id < 600");
    let table = update.await.unwrap().dataset;
    let backfilled = table.optimize_indexes().await.unwrap().dataset;
    let compacted = backfilled.compact().await.unwrap().dataset;
    let merged = compacted.optimize_indexes().await.unwrap().dataset;
    for table in [table, backfilled, compacted, merged] {
        let best = || table.scan().search("fox").limit(10);
        let sorted = |mut ids: Vec<i64>| {
            ids.sort_unstable();
            ids
        };
        assert_eq!(sorted(ids(best()).await), Vec::from_iter((600..630).step_by(3)));
        let late = best().filter("id >= 1170");
        assert_eq!(sorted(ids(late.clone()).await), Vec::from_iter((1170..1200).step_by(3)));
        assert_eq!(late.post_filter(true).count().await.unwrap(), 0);
        assert_eq!(table.scan().search("fox").count().await.unwrap(), 200);
        assert_eq!(table.scan().search("hen").count().await.unwrap(), 550);
    }
}

#[tokio::test]
async fn a_warm_search_reads_no_index_file() {
    let table = index(&write(false).await, 0..4).await;
    for is_warm in [false, true] {
        let mut rows = table.scan().search("fox").columns(["_score"]).stream().await.unwrap();
        assert_eq!(rows.try_next().await.unwrap().unwrap().num_rows(), 400);
        let stats = rows.stats();
        assert_eq!((stats.indices_loaded, stats.io.reads), (2, 0));
        assert_eq!(stats.index_io.reads == 0, is_warm);
    }
}

#[tokio::test]
async fn only_a_later_filter_sees_the_score() {
    let scan = write(false).await.scan().search(MatchQuery::new("Foxes").column("text"));
    let scan = scan.filter("_score > 0");
    assert!(matches!(scan.schema(), Err(Error::InvalidInput { .. })));
    assert_eq!(scan.post_filter(true).count().await.unwrap(), 400);
}
