//! What a table should hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pennon::{Dataset, Result, Scan};

/// Rows by their key, `id`. The columns `tag` and `text` follow from it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Model {
    pub(crate) rows: BTreeMap<i64, Row>,
    pub(crate) has_extra: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Row {
    pub(crate) n: i64,
    pub(crate) extra: Option<i64>,
}

fn tag(id: i64) -> String {
    format!("t{}", id % 5)
}

fn text(id: i64) -> String {
    format!("row w{}", id % 7)
}

/// Rows from pairs of `id` and `n`.
pub(crate) fn batch(rows: &[(i64, i64)]) -> RecordBatch {
    let (ids, values): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let texts = |of: fn(i64) -> String| StringArray::from_iter_values(ids.iter().map(|&id| of(id)));
    let columns: [(&str, ArrayRef, bool); 4] = [
        ("id", Arc::new(Int64Array::from(ids.clone())), true),
        ("n", Arc::new(Int64Array::from(values)), true),
        ("tag", Arc::new(texts(tag)), true),
        ("text", Arc::new(texts(text)), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub(crate) fn numbers(batch: &RecordBatch, column: &str) -> Vec<i64> {
    batch[column].as_primitive::<Int64Type>().values().to_vec()
}

impl Model {
    pub(crate) fn upsert(&mut self, rows: &[(i64, i64)]) {
        rows.iter().for_each(|&(id, n)| self.rows.entry(id).or_default().n = n);
    }

    /// Scans the table, and checks that the queries which indexes serve agree with the scan.
    pub(crate) async fn read(table: &Dataset) -> Result<Self> {
        let has_extra = table.schema()?.fields().find("extra").is_some();
        let mut model = Self { rows: BTreeMap::new(), has_extra };
        for batch in table.scan().batches().await? {
            let [tags, texts] = ["tag", "text"].map(|name| batch[name].as_string::<i32>().clone());
            let extras = batch.column_by_name("extra").map(|it| it.as_primitive::<Int64Type>());
            let mut extras = extras.into_iter().flatten();
            let rows = numbers(&batch, "id").into_iter().zip(numbers(&batch, "n"));
            for (at, (id, n)) in rows.enumerate() {
                assert_eq!((tags.value(at), texts.value(at)), (&*tag(id), &*text(id)), "key {id}");
                let row = Row { n, extra: extras.next().flatten() };
                assert_eq!(model.rows.insert(id, row), None, "key {id} is there twice");
            }
        }
        assert_eq!(table.count_rows(), model.rows.len() as u64);

        let filter = |filter: &str| table.scan().filter(filter);
        model.expect(filter("n >= 1000"), |_, n| n >= 1000).await?;
        model.expect(filter("n BETWEEN 10 AND 30"), |_, n| (10..=30).contains(&n)).await?;
        model.expect(filter("tag = 't3'"), |id, _| id % 5 == 3).await?;
        model.expect(filter("id < 9"), |id, _| id < 9).await?;
        if table.indexes().await?.iter().any(|index| index.name == "text_idx") {
            model.expect(table.scan().search("w3"), |id, _| id % 7 == 3).await?;
        }
        Ok(model)
    }

    async fn expect(&self, scan: Scan, holds: fn(i64, i64) -> bool) -> Result<()> {
        let batches = scan.clone().columns(["id"]).batches().await?;
        let mut found = Vec::from_iter(batches.iter().flat_map(|batch| numbers(batch, "id")));
        found.sort_unstable();
        let expected = self.rows.iter().filter(|(id, row)| holds(**id, row.n)).map(|(id, _)| *id);
        assert_eq!(found, Vec::from_iter(expected), "{scan:?}");
        Ok(())
    }
}

/// Checks that no version has lost a file or a byte.
pub(crate) async fn assert_whole(table: &Dataset) {
    assert_eq!(table.verify().all_versions(true).await.unwrap().damaged, []);
}
