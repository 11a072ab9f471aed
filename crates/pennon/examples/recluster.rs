//! Indexes a table and regroups its rows. The index and the row ids survive.
//!
//! Run it with `cargo run -p pennon --example recluster`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pennon::{Dataset, IndexSpec};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let flight: ArrayRef = Arc::new(Int64Array::from_iter_values(0..9000));
    let dest = ["SFO", "LAX", "ORD"].into_iter().cycle().take(9000);
    let dest: ArrayRef = Arc::new(StringArray::from_iter(dest.map(Some)));
    let rows = RecordBatch::try_from_iter([("flight", flight), ("dest", dest)])?;
    let table = Dataset::write(folder.path().join("flights"), rows).stable_row_ids(true).await?;
    let table = table.create_index(IndexSpec::btree("flight")).await?.dataset;
    let find = |table: &Dataset| table.scan().filter("flight = 4242").with_row_id(true);
    let before = find(&table).batches().await?;

    let table = table.recluster(["dest"]).target_rows_per_fragment(3000).await?.dataset;
    assert_eq!(find(&table).batches().await?, before);
    println!("{}", find(&table).explain().await?);
    println!("{}", table.scan().filter("dest = 'SFO'").explain().await?);
    Ok(())
}
