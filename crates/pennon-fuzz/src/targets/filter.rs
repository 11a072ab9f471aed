//! SQL filters. An input is the text. Indexes and statistics must not change its answer.

use std::sync::LazyLock;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use pennon::expr::Bound;
use pennon::object_store::memory::InMemory;
use pennon::{Dataset, IndexSpec, Scan, Store};
use pennon_testkit::{Nulls, Rng, Shape, random_array};
use pollster::block_on;

use super::assert_valid;
use crate::{Mutator, Target};

pub(crate) const TARGET: Target =
    Target { name: "filter", seeds: || SEEDS.lines().map(Into::into).collect(), mutate, run };

const SEEDS: &str = include_str!("filters.sql");
const COLUMNS: [(&str, &str); 12] = [
    ("i", "Int64"),
    ("j", "Int8"),
    ("u", "UInt64"),
    ("f", "Float32"),
    ("d", "Decimal128(38, 10)"),
    ("s", "Utf8"),
    ("b", "Boolean"),
    ("x", "Binary"),
    ("day", "Date32"),
    ("t", r#"Timestamp(ns, "America/New_York")"#),
    ("l", "List(Int32)"),
    ("p", r#"Struct("a": Int16, "c": Utf8)"#),
];

static ROWS: LazyLock<RecordBatch> = LazyLock::new(|| {
    let rng = &mut Rng::with_seed(1);
    let column = |(name, of): (&str, &str)| {
        let shape = if "ijl".contains(name) { Shape::SmallRange } else { Shape::Random };
        (name.to_owned(), random_array(rng, &of.parse().unwrap(), 24, Nulls::Some, shape), true)
    };
    RecordBatch::try_from_iter_with_nullable(COLUMNS.map(column)).unwrap()
});

static TABLE: LazyLock<Dataset> = LazyLock::new(|| {
    let store = Store::from_object_store(std::sync::Arc::new(InMemory::new()), "");
    let write = Dataset::write(store, ROWS.clone()).max_rows_per_file(12);
    let mut table = block_on(write.into_future()).unwrap();
    let trees = ["i", "f", "s", "t", "d"].map(IndexSpec::btree);
    let zones = ["u", "day"].map(|column| IndexSpec::zone_map(column).zone_rows(3));
    let others = [IndexSpec::bitmap("j"), IndexSpec::bitmap("b"), IndexSpec::label_list("l")];
    for spec in [&trees[..], &zones, &others].concat() {
        table = block_on(table.create_index(spec).into_future()).unwrap().dataset;
    }
    table
});

/// Half the changes put a run of whole words from a seed in the place of others.
fn mutate(mutator: &mut Mutator<'_>, input: &mut Vec<u8>) {
    if mutator.rng.bool() {
        return mutator.freely(input);
    }
    let rng = &mut mutator.rng;
    let words = SEEDS.split_whitespace().skip(rng.usize(..SEEDS.split_whitespace().count()));
    let words = Vec::from_iter(words.take(rng.usize(1..4)).map(str::as_bytes));
    let mut own = Vec::from_iter(input.split(|&byte| byte == b' '));
    let at = rng.usize(..own.len());
    own.splice(at..at + usize::from(rng.u8(..4) > 0), words);
    *input = own.join(&b' ');
}

fn run(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let Ok(expression) = pennon_sql::parse(text) else { return false };
    let spelled = expression.to_string();
    let Ok(bound) = Bound::bind(&expression, &ROWS.schema()) else { return false };
    let Ok(values) = bound.evaluate(&ROWS) else { return false };
    assert_valid(&values);
    assert_eq!(values.len(), ROWS.num_rows());

    let matches = |scan: Scan| {
        let batches = block_on(scan.columns(["_rowid"]).batches())?;
        let ids = batches.iter().flat_map(|it| it.column(0).as_primitive::<UInt64Type>().values());
        pennon::Result::<_>::Ok(Vec::from_iter(ids.copied()))
    };
    // The time moves on between two scans.
    let is_steady = !["now", "current"].iter().any(|word| text.to_lowercase().contains(word));
    let scan = TABLE.scan().filter(expression);
    if is_steady && let Ok(plain) = matches(scan.clone().use_indices(false).use_stats(false)) {
        assert_eq!(matches(scan).unwrap(), plain, "{spelled}");
    }
    true
}
