//! Writes a small table, appends to it, and reads it back in three ways.
//!
//! Run it with `cargo run -p pennon --example flights`.

use arrow_array::record_batch;
use arrow_cast::display::array_value_to_string;
use futures::TryStreamExt;
use pennon::Dataset;
use pennon::expr::col;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let monday = record_batch!(
        ("dest", Utf8, ["SFO", "LAX", "SFO"]),
        ("delay", Int32, [Some(3), Some(40), None])
    )?;
    let table = Dataset::write(folder.path().join("flights.lance"), monday).await?;

    let tuesday = record_batch!(("delay", Int32, [95, 0]), ("dest", Utf8, ["SFO", "ORD"]))?;
    let table = table.append(tuesday).await?;
    println!("version {} has {} rows", table.version(), table.count_rows());

    let last = table.take([4]).columns(["dest"]).await?;
    println!("the last flight went to {}", array_value_to_string(last.column(0), 0)?);

    let mut late = table.scan().filter("delay > 30").columns(["dest"]).stream().await?;
    while let Some(batch) = late.try_next().await? {
        for row in 0..batch.num_rows() {
            println!("late to {}", array_value_to_string(batch.column(0), row)?);
        }
    }

    let monday = table.checkout(1).await?;
    let flights = monday.scan().filter(col("dest").eq("SFO")).count().await?;
    println!("{flights} flights went to SFO on Monday");
    Ok(())
}
