//! What a table should hold, and what it does hold.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use arrow_select::concat::concat_batches;
use fastrand::Rng;
use pennon::Dataset;

/// The last comes and goes.
pub const COLUMNS: [&str; 5] = ["id", "n", "s", "tags", "extra"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub id: i64,
    pub n: Option<i64>,
    pub s: Option<String>,
    pub tags: Option<Vec<String>>,
    pub extra: Option<i64>,
    pub created: u64,
    pub updated: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub rows: BTreeMap<i64, Row>,
    pub has_extra: bool,
}

impl State {
    pub fn insert(&mut self, row: Row, version: u64) {
        self.rows.insert(row.id, Row { created: version, updated: version, ..row });
    }

    /// Changes a row if it is there.
    pub fn patch(&mut self, id: i64, version: u64, change: impl FnOnce(&mut Row)) {
        if let Some(row) = self.rows.get_mut(&id) {
            change(row);
            row.updated = version;
        }
    }

    /// Less the versions, if `table` does not keep them.
    pub fn seen_in(&self, table: &Dataset) -> Self {
        let mut state = self.clone();
        if !table.has_stable_row_ids() {
            state.rows.values_mut().for_each(|row| (row.created, row.updated) = (0, 0));
        }
        state
    }

    pub fn differences(&self, expected: &Self) -> String {
        let ids = self.rows.keys().chain(expected.rows.keys());
        let pairs = ids.map(|id| (self.rows.get(id), expected.rows.get(id)));
        let first: Vec<_> = pairs.filter(|(found, expected)| found != expected).take(3).collect();
        let extra = (self.has_extra, expected.has_extra);
        format!("found, and expected: extra column {extra:?}, rows {first:?}")
    }
}

pub fn word(rng: &mut Rng) -> String {
    format!("w{}", rng.u8(..40))
}

fn words(rng: &mut Rng, least: usize) -> Vec<String> {
    (0..rng.usize(least..3)).map(|_| word(rng)).collect()
}

pub fn random_rows(rng: &mut Rng, ids: impl IntoIterator<Item = i64>) -> Vec<Row> {
    let row = |id| Row {
        id,
        n: (rng.u8(..7) > 0).then(|| rng.i64(0..100)),
        s: (rng.u8(..7) > 0).then(|| words(rng, 1).join(" ")),
        tags: (rng.u8(..7) > 0).then(|| words(rng, 0)),
        ..Row::default()
    };
    ids.into_iter().map(row).collect()
}

pub fn batch_of(rows: &[Row], columns: &[&str]) -> RecordBatch {
    let ints =
        |value: fn(&Row) -> Option<i64>| Arc::new(Int64Array::from_iter(rows.iter().map(value)));
    let column = |name: &str| -> ArrayRef {
        match name {
            "id" => ints(|row| Some(row.id)),
            "n" => ints(|row| row.n),
            "extra" => ints(|row| row.extra),
            "tags" => {
                let mut lists = ListBuilder::new(StringBuilder::new());
                lists.extend(rows.iter().map(|row| Some(row.tags.as_ref()?.iter().map(Some))));
                Arc::new(lists.finish())
            }
            _ => Arc::new(StringArray::from_iter(rows.iter().map(|row| row.s.as_deref()))),
        }
    };
    let columns = columns.iter().map(|&name| (name, column(name), true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub fn numbers(batch: &RecordBatch, column: &str) -> Vec<u64> {
    batch[column].as_primitive::<UInt64Type>().values().to_vec()
}

/// Ties each row, known by its key and the version that created it, to one id for ever.
#[derive(Default)]
pub struct Identities {
    ids: HashMap<(i64, u64), u64>,
    rows: HashMap<u64, (i64, u64)>,
}

impl Identities {
    /// Scans the table, and checks that takes and filters agree with the scan.
    pub async fn read(&mut self, table: &Dataset) -> State {
        let stable = table.has_stable_row_ids();
        let scan = table.scan().with_row_id(true).with_row_versions(stable);
        let all = concat_batches(&scan.schema().unwrap(), &scan.batches().await.unwrap()).unwrap();
        let ints = |name| match all.column_by_name(name) {
            Some(column) => Vec::from_iter(column.as_primitive::<Int64Type>()),
            None => vec![None; all.num_rows()],
        };
        let versions = |name| if stable { numbers(&all, name) } else { vec![0; all.num_rows()] };
        let (keys, n, extra, ids) = (ints("id"), ints("n"), ints("extra"), numbers(&all, "_rowid"));
        let created = versions("_row_created_at_version");
        let updated = versions("_row_last_updated_at_version");
        let texts = arrow_cast::cast(&all["s"], &DataType::Utf8).unwrap();
        let lists = Vec::from_iter(all["tags"].as_list::<i32>().iter());

        let has_extra = all.column_by_name("extra").is_some();
        let mut state = State { rows: BTreeMap::new(), has_extra };
        for (at, text) in texts.as_string::<i32>().iter().enumerate() {
            let (id, created, updated) = (keys[at].unwrap(), created[at], updated[at]);
            let tags = lists[at].as_ref().map(|list| list.as_string::<i32>().iter().flatten());
            let tags = tags.map(|tags| tags.map(String::from).collect());
            let row = Row {
                id,
                n: n[at],
                s: text.map(Into::into),
                tags,
                extra: extra[at],
                created,
                updated,
            };
            assert_eq!(state.rows.insert(id, row), None, "key {id} is there twice");
            if stable {
                assert_eq!(*self.ids.entry((id, created)).or_insert(ids[at]), ids[at], "key {id}");
                assert_eq!(*self.rows.entry(ids[at]).or_insert((id, created)), (id, created));
            }
        }

        assert_eq!(table.count_rows(), all.num_rows() as u64);
        let some = Vec::from_iter((0..table.count_rows()).rev().step_by(7));
        let expected = crate::pick(&all, some.clone());
        let by_id = table.take_by_id(numbers(&expected, "_rowid")).await.unwrap();
        for taken in [table.take(some).await.unwrap(), by_id] {
            assert_eq!(taken.columns(), &expected.columns()[..taken.num_columns()]);
        }
        let high = n.iter().flatten().filter(|&&n| n >= 100).count() as u64;
        assert_eq!(table.scan().filter("n >= 100").count().await.unwrap(), high);
        state
    }
}
