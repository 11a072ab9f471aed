//! Queries and fills a Lance table with SQL.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::prelude::SessionContext;
use pennon::Dataset;
use pennon_datafusion::LanceTable;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let dest: ArrayRef = Arc::new(StringArray::from(vec!["SFO", "LAX", "SFO"]));
    let delay: ArrayRef = Arc::new(Int64Array::from(vec![3, 40, 75]));
    let rows = RecordBatch::try_from_iter([("dest", dest), ("delay", delay)])?;
    let flights = Dataset::write(folder.path(), rows).await?;

    let db = SessionContext::new();
    db.register_table("flights", Arc::new(LanceTable::try_new(flights)?))?;
    db.sql("INSERT INTO flights VALUES ('JFK', 90)").await?.collect().await?;

    let late =
        db.sql("SELECT dest, max(delay) FROM flights WHERE delay > 50 GROUP BY dest").await?;
    assert_eq!(late.clone().count().await?, 2);
    late.show().await?;
    Ok(())
}
