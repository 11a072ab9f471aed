//! Cells that an overlay covers. `lineage.rs` reads those that pylance wrote.

use std::sync::Arc;

use arrow_array::{RecordBatch, StructArray};
use pennon::engine::{Operation, Overlay, RoaringBitmap};
use pennon::{Dataset, Error, FragmentId, NewColumns};
use rstest::rstest;

use crate::lineage::{SPILLED, numbers, table};
use crate::{assert_rows, batch, ids, ints, memory};

async fn commit(table: &Dataset, overlay: Overlay) -> Dataset {
    let operation = Operation::data_overlay(vec![(FragmentId(0), overlay)]);
    let commit = Dataset::commit(table.store(), operation).allow_overlays(true);
    commit.read_version(table.version()).await.unwrap()
}

async fn write(table: &Dataset, offsets: &[u32], values: RecordBatch) -> Overlay {
    let offsets: RoaringBitmap = offsets.iter().collect();
    table.fragment(FragmentId(0)).unwrap().write_overlay(&offsets, values).await.unwrap()
}

#[rstest]
#[tokio::test]
async fn filters_and_stamps_follow_the_newest_values(
    #[values(&[], SPILLED)] config: &[(&str, &str)],
) {
    let mut table = table(memory(), 90, config).await;
    for (offsets, values) in [([2, 5], [1000, 2000]), ([5, 9], [3000, 4000])] {
        table = commit(&table, write(&table, &offsets, batch([("id", ints(values))])).await).await;
    }
    // The file's statistics rule out the first of these, and vouch for the second.
    assert_eq!(ids(table.scan().filter("id >= 1000")).await, [1000, 3000, 4000]);
    assert_eq!(table.scan().filter("id < 1000").count().await.unwrap(), 87);
    let stamps = table.take_by_id([1, 2, 5, 9]).columns(["_row_last_updated_at_version"]);
    assert_eq!(numbers(&[stamps.await.unwrap()], "_row_last_updated_at_version"), [1, 3, 4, 4]);
}

#[tokio::test]
async fn a_member_that_the_overlay_lacks_keeps_its_values() {
    let point = |members: RecordBatch| batch([("point", Arc::new(StructArray::from(members)))]);
    let table = Dataset::write(memory(), point(batch([("x", ints([1, 2, 3]))]))).await.unwrap();
    let table = commit(&table, write(&table, &[1], point(batch([("x", ints([20]))]))).await).await;
    let added = NewColumns::data(point(batch([("y", ints([4, 5, 6]))])));
    let table = table.add_columns(added).await.unwrap().dataset;
    let expected = point(batch([("x", ints([1, 20, 3])), ("y", ints([4, 5, 6]))]));
    assert_rows(&table.scan().batches().await.unwrap(), &expected, "");
}

#[tokio::test]
async fn a_column_of_another_length_than_its_offsets_is_damage() {
    let table = table(memory(), 90, &[]).await;
    let file = write(&table, &[1, 2], batch([("id", ints([7, 8]))])).await.file().clone();
    let table = commit(&table, Overlay::dense(file, &[1, 2, 3].into()).unwrap()).await;
    assert!(matches!(table.take([1]).await, Err(Error::Corrupt { .. })));
}
