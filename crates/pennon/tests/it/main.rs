//! Tables from the outside: what is written is read back, in as few reads as promised.

mod changes;
mod cleanup;
mod columns;
mod commits;
mod compaction;
mod damage;
mod deltas;
mod engine;
mod faulty;
mod files;
mod foreign;
mod indexes;
mod lineage;
mod lookups;
mod lookups_agree;
mod merge;
mod model;
mod moves;
mod ordering;
mod overlays;
mod partitions;
mod reads;
mod recluster;
mod released;
mod reports;
mod reuse;
mod rounds;
mod scans;
mod search;
mod takes;
mod upkeep;
mod verify;
mod versions;
mod writes;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use pennon::object_store::memory::InMemory;
use pennon::{Scan, Store};
use pennon_testkit::assert_same;

fn memory() -> Store {
    Store::from_object_store(Arc::new(InMemory::new()), "table")
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

fn ints(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// `id`, a scattered `bucket` below 100, and a `text` that is null in one row of ten.
fn rows(ids: Range<i64>) -> RecordBatch {
    let text = ids.clone().map(|id| (id % 10 > 0).then(|| format!("row {id}")));
    batch([
        ("id", ints(ids.clone())),
        ("bucket", ints(ids.map(bucket))),
        ("text", Arc::new(text.collect::<StringArray>())),
    ])
}

fn bucket(id: i64) -> i64 {
    id * 37 % 100
}

fn pick(batch: &RecordBatch, rows: impl IntoIterator<Item = u64>) -> RecordBatch {
    let rows = arrow_array::UInt64Array::from_iter_values(rows);
    arrow_select::take::take_record_batch(batch, &rows).unwrap()
}

/// Checks that `batches` are `expected`, cut anywhere.
#[track_caller]
fn assert_rows(batches: &[RecordBatch], expected: &RecordBatch, context: &str) {
    let mut start = 0;
    for batch in batches {
        let expected = StructArray::from(expected.slice(start, batch.num_rows()));
        assert_same(&StructArray::from(batch.clone()), &expected, context);
        start += batch.num_rows();
    }
    assert_eq!(start, expected.num_rows(), "{context}");
}

async fn ids(scan: Scan) -> Vec<i64> {
    let batches = scan.select([("id", "CAST(id AS BIGINT)")]).batches().await.unwrap();
    batches.iter().flat_map(|b| b.column(0).as_primitive::<Int64Type>().values().to_vec()).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries =
        std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| if path.is_dir() { files_under(&path) } else { vec![path] };
    let mut files: Vec<_> = entries.flat_map(below).collect();
    files.sort();
    files
}
