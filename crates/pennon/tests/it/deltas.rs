//! What changed between two versions.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, StructArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use futures::TryStreamExt;
use pennon::{Alteration, Dataset, DeltaStream, Error, NewColumns};
use rstest::rstest;

use crate::lineage::{SPILLED, numbers, patch, table};
use crate::{batch, ints, memory, rows};

async fn read(stream: pennon::Result<DeltaStream>) -> Vec<RecordBatch> {
    stream.unwrap().try_collect().await.unwrap()
}

/// Each row as the text of its first `columns` values.
fn lines(batch: &RecordBatch, columns: usize) -> Vec<String> {
    let line = |row| {
        let value = |column| array_value_to_string(column, row).unwrap();
        batch.columns()[..columns].iter().map(|c| value(c.as_ref())).collect::<Vec<_>>().join("|")
    };
    (0..batch.num_rows()).map(line).collect()
}

/// The changes as their type and the values of the table's own columns.
async fn changes(table: &Dataset, begin: u64, end: u64) -> Vec<String> {
    let mut all = Vec::new();
    for batch in read(table.delta(begin, end).changes().await).await {
        let kinds = batch["_change_type"].as_string::<i32>().iter().flatten();
        let values = lines(&batch, batch.num_columns() - 4);
        all.extend(kinds.zip(values).map(|(kind, values)| format!("{kind} {values}")));
    }
    all
}

/// By row id, each row's values and lineage.
async fn content(table: &Dataset, version: u64) -> BTreeMap<u64, String> {
    let scan = table.checkout(version).await.unwrap().scan();
    let batches = scan.with_row_id(true).with_row_versions(true).batches().await.unwrap();
    numbers(&batches, "_rowid").into_iter().zip(batches.iter().flat_map(|b| lines(b, 6))).collect()
}

#[rstest]
#[tokio::test]
async fn the_changes_turn_any_version_into_any_later_one(
    #[values(&[], SPILLED)] config: &[(&str, &str)],
) {
    let table = table(memory(), 30, config).await.append(rows(30..40)).await.unwrap();
    let table = table.update().set("bucket", "-1").filter("id % 4 = 0").await.unwrap().dataset;
    let table = table.delete("id % 6 = 0 OR id BETWEEN 10 AND 19").await.unwrap().dataset;
    let table = patch(&table, "id IN (4, 5)").await.compact().await.unwrap().dataset;
    assert!(table.version() > 6);
    assert_eq!(changes(&table, 6, table.version()).await, [""; 0]);
    let table = table.checkout(4).await.unwrap().restore().await.unwrap();
    let table = table.overwrite(rows(0..3)).await.unwrap();

    let mut versions = vec![BTreeMap::new()];
    for version in 1..=table.version() {
        versions.push(content(&table, version).await);
    }
    for end in 1..versions.len() {
        for begin in 0..=end {
            let (old, new) = (&versions[begin], &versions[end]);
            let (delta, mut state) = (table.delta(begin as u64, end as u64), old.clone());
            let mut changed = 0;
            for batch in read(delta.changes().await).await {
                let kind = batch["_change_type"].as_string::<i32>().value(0);
                let ids = numbers(std::slice::from_ref(&batch), "_rowid");
                for (id, line) in ids.into_iter().zip(lines(&batch, 6)) {
                    assert_eq!(
                        kind.starts_with("update"),
                        old.contains_key(&id) == new.contains_key(&id)
                    );
                    match kind {
                        "delete" | "update_preimage" => assert_eq!(state.remove(&id), Some(line)),
                        _ => assert_eq!(state.insert(id, line), None),
                    }
                    changed += 1;
                }
            }
            assert_eq!(state, *new, "{begin} to {end}");
            let only_in = |a: &BTreeMap<u64, String>, b: &BTreeMap<u64, String>| {
                a.iter().filter(|(id, line)| b.get(id) != Some(line)).count()
            };
            assert_eq!(changed, only_in(old, new) + only_in(new, old), "{begin} to {end}");
            let mut deleted = numbers(&read(delta.deleted_row_ids().await).await, "_rowid");
            deleted.sort_unstable();
            assert!(deleted.iter().eq(old.keys().filter(|id| !new.contains_key(id))));
        }
    }
}

#[tokio::test]
async fn inserted_and_updated_rows_go_by_their_stamps() {
    let table = table(memory(), 30, &[]).await.append(rows(30..33)).await.unwrap();
    let table = table.update().set("bucket", "-1").filter("id IN (7, 31)").await.unwrap().dataset;
    let table = table.delete("id = 30").await.unwrap().dataset;
    let delta = table.delta(2, 4).columns(["bucket"]);
    assert_eq!(numbers(&read(delta.inserted_rows().await).await, "_rowid"), [30, 32, 31]);
    assert_eq!(lines(&read(delta.updated_rows().await).await[0], 4), ["-1|7|1|4"]);

    let refused = |stream| matches!(stream, Err(Error::InvalidInput { .. }));
    assert!(refused(table.delta(3, 2).changes().await));
    let plain = Dataset::write(memory(), rows(0..3)).await.unwrap();
    assert!(refused(plain.delta(0, 1).inserted_rows().await));
    assert!(matches!(table.delta(1, 9).changes().await, Err(Error::NotFound { .. })));
}

#[tokio::test]
async fn old_values_take_the_shape_of_the_last_schema() {
    let point = StructArray::from(batch([("x", ints([5, 6])), ("y", ints([7, 8]))]));
    let data = batch([("a", ints([1, 2])), ("point", Arc::new(point)), ("z", ints([3, 4]))]);
    let table = Dataset::write(memory(), data).stable_row_ids(true).await.unwrap();
    let table = table.delete("a = 1").await.unwrap().dataset;
    let renames = [Alteration::new("a").rename("b"), Alteration::new("point.x").rename("w")];
    let table = table.alter_columns(renames).await.unwrap().dataset;
    let table = table.drop_columns(["point.y"]).await.unwrap().dataset;
    assert_eq!(changes(&table, 1, 4).await, ["delete 1|{w: 5}|3"]);

    let cast = Alteration::new("z").cast(DataType::Float64);
    let table = table.alter_columns([cast]).await.unwrap().dataset;
    let table = table.add_columns(NewColumns::computed([("c", "b * 10")])).await.unwrap().dataset;
    assert_eq!(
        changes(&table, 1, 6).await,
        [
            "delete 1|{w: 5}|3.0|",
            "update_preimage 2|{w: 6}|4.0|",
            "update_postimage 2|{w: 6}|4.0|20"
        ]
    );

    // The new column has the id of `b`, and is not that.
    let table = table.overwrite(batch([("other", ints([9])), ("c", ints([8]))])).await.unwrap();
    assert_eq!(changes(&table, 6, 7).await, ["delete |20", "insert 9|8"]);
}
