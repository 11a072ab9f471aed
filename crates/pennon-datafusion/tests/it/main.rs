//! Lance tables through DataFusion: the answers of a `MemTable`, from fewer reads.

mod agreement;
mod factory;
mod inserts;
mod plans;

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use pennon::Dataset;
use pennon_datafusion::{LanceTable, LanceTableFactory};

fn engine() -> SessionContext {
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(SessionConfig::new().with_target_partitions(3).with_batch_size(1000))
        .with_table_factory("LANCE", Arc::new(LanceTableFactory::default()));
    state.build().into()
}

/// An engine in which `dataset` is the table `t`.
fn engine_with(dataset: &Dataset) -> (SessionContext, Arc<LanceTable>) {
    let (db, table) = (engine(), Arc::new(LanceTable::try_new(dataset.clone()).unwrap()));
    db.register_table("t", table.clone()).unwrap();
    (db, table)
}

/// `id`, which is not nullable, a scattered `bucket` below 100, and a `text` with some nulls.
fn rows(ids: Range<i64>) -> RecordBatch {
    let text = ids.clone().map(|id| (id % 10 > 0).then(|| format!("row {id}")));
    let columns: [(_, ArrayRef, _); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone())), false),
        ("bucket", Arc::new(Int64Array::from_iter_values(ids.map(|id| id * 37 % 100))), true),
        ("text", Arc::new(text.collect::<StringArray>()), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

async fn run(db: &SessionContext, sql: &str) -> Result<Vec<RecordBatch>> {
    db.sql(sql).await?.collect().await
}

/// The result as text, with commas between values and semicolons between rows.
async fn answer(db: &SessionContext, sql: &str) -> String {
    let mut lines = Vec::new();
    for batch in run(db, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")) {
        for row in 0..batch.num_rows() {
            let values = batch.columns().iter().map(|of| array_value_to_string(of, row).unwrap());
            lines.push(values.collect::<Vec<_>>().join(","));
        }
    }
    lines.join(";")
}

/// Checks that `sql` fails with a message that has `words` in it.
async fn refused(db: &SessionContext, sql: &str, words: &str) -> DataFusionError {
    let error = run(db, sql).await.expect_err(sql);
    assert!(error.to_string().contains(words), "{sql}: {error}");
    error
}

/// The error of pennon's that caused `error`.
fn cause(error: &DataFusionError) -> &pennon::Error {
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref().unwrap(),
        other => panic!("{other:?} is DataFusion's own"),
    }
}

#[test]
fn the_manual_shows_the_example() {
    let example = include_str!("../../examples/sql.rs").split_once("\n\n").unwrap().1;
    assert!(
        include_str!("../../../../docs/engines.md").contains(&format!("```rust\n{example}```"))
    );
}
