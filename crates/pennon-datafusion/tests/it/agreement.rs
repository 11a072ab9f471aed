//! A filter gives the rows that DataFusion finds by itself, however the table is stored.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Int32Type, Int64Type};
use datafusion::prelude::SessionContext;
use fastrand::Rng;
use pennon::{Dataset, IndexSpec};
use pennon_datafusion::LanceTable;

use crate::{answer, engine, run};

const ROWS: usize = 9000;

/// Filters that leave nothing for DataFusion to check.
const EXACT: &[&str] = &[
    "id < 4100",
    "id BETWEEN 4000 AND 8200",
    "id NOT BETWEEN 10 AND 8990",
    "id > 4000.5",
    "small = 3",
    "small <> 300",
    "small < 2.5",
    "small >= CAST(2.5 AS DECIMAL(5, 2))",
    "small IN (1, 2, 3, 4, 127)",
    "small IN (1, 2, 3, 4, NULL)",
    "small < id",
    "small IS DISTINCT FROM 3",
    "small IS NOT DISTINCT FROM big",
    "big > 9223372036854775807",
    "big > small",
    "x < 0.0",
    "x <= -0.0",
    "x > 0.0",
    "x >= 0.0",
    "x = 0.0",
    "x <> -0.0",
    "1.5 < x",
    "x > CAST('inf' AS DOUBLE)",
    "x < CAST('-inf' AS DOUBLE)",
    "x BETWEEN -1.0 AND 1.5",
    "x IN (0.0, 0.1, 1.5, 7.0, 8.0)",
    "isnan(x)",
    "x IS NULL",
    "narrow > 0.1",
    "narrow = 0.1",
    "narrow <= CAST(0.1 AS FLOAT)",
    "narrow < 1",
    "word = 'it''s'",
    "word = 'a'' OR ''1''=''1'",
    "word > 'a_'",
    "word = ''",
    "word IN ('a%', 'É', 'ab', 'none')",
    "word NOT IN ('a%', 'É', 'ab', 'none')",
    "word LIKE 'a%'",
    "word LIKE 'a_'",
    r"word LIKE 'a\_%'",
    r"word LIKE '%\%'",
    r"word LIKE 'a\\%'",
    r"word LIKE '%a\'",
    "word NOT LIKE '%b'",
    "word ILIKE 'é%'",
    "starts_with(word, 'a%')",
    "ends_with(word, '_')",
    "contains(word, '''')",
    "word = arrow_cast('ab', 'Utf8View')",
    "label = 'ab'",
    "label < 'ab'",
    "label IN ('a%', 'É', 'ab', 'none')",
    "label LIKE 'a%'",
    "label IS NULL",
    "bytes = X'6162'",
    "flag",
    "NOT flag",
    "flag IS NOT TRUE",
    "flag IS FALSE",
    "flag IS NOT FALSE",
    "flag IS UNKNOWN",
    "(small > 2) IS NULL",
    "price = CAST(1.25 AS DECIMAL(9, 2))",
    "price > CAST(1.245 AS DECIMAL(9, 3))",
    "price <= 1",
    "day = DATE '1970-01-03'",
    "day < '1970-01-02'",
    "seen >= '1970-01-01T00:00:00Z'",
    "seen < '1970-01-01T00:00:00'",
    "seen = '1970-01-01T05:00:00+00:00'",
    "get_field(point, 'n') = 3",
    "get_field(point, 'n') IS NULL",
    "get_field(point, 'a.`b') LIKE 'a%'",
    "point IS NULL",
    "list IS NOT NULL",
    r#""it's ""odd""" > 2"#,
];

/// Filters that DataFusion may have to check, wholly or in part.
const OTHERS: &[&str] = &[
    "small NOT IN (1, 2, 3, 4, NULL)",
    "small = NULL",
    "small = small",
    "id % 3 = 0",
    "small + small < CAST(0 AS TINYINT)",
    "TRY_CAST(id AS TINYINT) IS NULL",
    "TRY_CAST(x AS INT) = 1",
    "CAST(small AS VARCHAR) < '2'",
    "x = CAST('NaN' AS DOUBLE)",
    "x >= CAST('NaN' AS DOUBLE)",
    "x IN (CAST('NaN' AS DOUBLE), 1.0, 2.0, 3.0)",
    "x = narrow",
    "x < small",
    "price < 1.25",
    "day < TIMESTAMP '1970-01-02 12:00:00'",
    "seen > TIMESTAMP '1970-01-01 00:00:00.0000001'",
    "CAST(seen AS DATE) = DATE '1970-01-01'",
    "upper(word) = 'AB'",
    "word ~ '^a.$'",
    "word = label",
    "coalesce(small, 3) = 3",
];

fn data() -> RecordBatch {
    /// Runs of one value, so that statistics decide some zones, and then noise.
    fn of<T: Copy>(seed: u64, values: &[T]) -> Vec<Option<T>> {
        let mut rng = Rng::with_seed(seed);
        let at = |row| if row < 4500 { seed as usize } else { rng.usize(..) };
        (0..ROWS).map(at).map(|at| values.get(at % (values.len() + 1)).copied()).collect()
    }
    let nan = f64::NAN.abs();
    let floats = [-nan, nan, 0.0, -0.0, 0.1, 1.5, -1.0, f64::INFINITY, f64::NEG_INFINITY];
    let narrow = floats.map(|x| (x as f32).copysign(1f64.copysign(x) as f32));
    let words = ["", "a", "ab", "a%", "a_", "a\\", "a\\b", "it's", "É", "é", "b\n"];
    let small = |seed| Arc::new(Int8Array::from(of(seed, &[-128, 0, 1, 2, 3, 127]))) as ArrayRef;
    let text = |seed| Arc::new(StringArray::from(of(seed, &words))) as ArrayRef;
    let label = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let price = Decimal128Array::from(of(8, &[-1, 100, 124, 125, 126]));
    let hours = [-1, 0, 1, 5 * 3_600_000_000, 86_400_000_000];
    let seen = TimestampMicrosecondArray::from(of(10, &hours)).with_timezone("-05:00");
    let members = [Field::new("n", DataType::Int8, true), Field::new("a.`b", DataType::Utf8, true)];
    let valid = (0..ROWS).map(|row| row % 5 > 0).collect();
    let point = StructArray::new(members.to_vec().into(), vec![small(11), text(12)], Some(valid));
    let lists = of(14, &[0, 1, 2]).into_iter().map(|len| len.map(|len| vec![Some(1); len]));
    let columns: [(_, ArrayRef); 15] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS as i64))),
        ("small", small(4)),
        ("big", Arc::new(UInt64Array::from(of(1, &[0, 3, 1 << 63, u64::MAX])))),
        ("x", Arc::new(Float64Array::from(of(0, &floats)))),
        ("narrow", Arc::new(Float32Array::from(of(24, &narrow)))),
        ("word", text(2)),
        ("label", cast(&text(3), &label).unwrap()),
        ("bytes", cast(&text(5), &DataType::Binary).unwrap()),
        ("flag", Arc::new(BooleanArray::from(of(6, &[true, false])))),
        ("price", Arc::new(price.with_precision_and_scale(9, 2).unwrap())),
        ("day", Arc::new(Date32Array::from(of(9, &[-1, 0, 1, 2])))),
        ("seen", Arc::new(seen)),
        ("point", Arc::new(point)),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
        ("it's \"odd\"", small(13)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// An engine with the same rows in `memory`, `plain`, `indexed` and `reclustered`.
async fn tables(folder: &std::path::Path) -> SessionContext {
    let (db, data) = (engine(), data());
    let live = BooleanArray::from_iter((0..ROWS).map(|id| Some(id > 2 && id % 13 > 0)));
    db.register_batch("memory", filter_record_batch(&data, &live).unwrap()).unwrap();
    let register = |name: &str, dataset: &Dataset| {
        db.register_table(name, Arc::new(LanceTable::try_new(dataset.clone()).unwrap())).unwrap();
    };
    let table = Dataset::write(folder, data).max_rows_per_file(4500).await.unwrap();
    let mut table = table.delete("id <= 2 OR id % 13 = 0").await.unwrap().dataset;
    register("plain", &table);
    let btrees = ["id", "x", "narrow", "word", "price", "seen"].map(IndexSpec::btree);
    for index in btrees.into_iter().chain(["small", "flag", "point.n"].map(IndexSpec::bitmap)) {
        table.create_index(index).await.unwrap();
        table = table.checkout_latest().await.unwrap();
    }
    register("indexed", &table);
    table.recluster(["small"]).await.unwrap();
    register("reclustered", &table.checkout_latest().await.unwrap());
    db
}

async fn ids(db: &SessionContext, table: &str, filter: &str) -> Result<Vec<i64>, String> {
    let sql = format!("SELECT id FROM {table} WHERE {filter}");
    let batches = run(db, &sql).await.map_err(|error| error.to_string())?;
    let ids = batches.iter().flat_map(|of| of.column(0).as_primitive::<Int64Type>().values());
    let mut ids: Vec<_> = ids.copied().collect();
    ids.sort_unstable();
    Ok(ids)
}

fn compound(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        let atoms = if rng.u8(..5) == 0 { OTHERS } else { EXACT };
        return atoms[rng.usize(..atoms.len())].into();
    }
    let right_depth = rng.u32(..depth);
    let (a, b) = (compound(rng, depth - 1), compound(rng, right_depth));
    let both = format!("({a}) {} ({b})", if rng.bool() { "AND" } else { "OR" });
    match rng.u8(..6) {
        0 | 1 => format!("NOT ({both})"),
        2 => format!("({both}) IS NOT TRUE"),
        _ => both,
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn filters_give_the_rows_of_a_memory_table() {
    let folder = tempfile::tempdir().unwrap();
    let (db, mut rng) = (tables(folder.path()).await, Rng::with_seed(6));
    let atoms = EXACT.iter().chain(OTHERS).map(|atom| atom.to_string());
    let mut faults = Vec::new();
    for filter in atoms.chain((0..80).map(|round| compound(&mut rng, 1 + round % 3))) {
        let expected = ids(&db, "memory", &filter).await;
        for table in ["plain", "indexed", "reclustered"] {
            let found = ids(&db, table, &filter).await;
            if found != expected || found.is_err() {
                let [found, expected] = [&found, &expected].map(|ids| ids.as_ref().map(Vec::len));
                faults.push(format!("{table}: {filter}: {found:?} rows, not {expected:?}"));
            }
        }
    }
    for filter in EXACT {
        let query = db.sql(&format!("SELECT id FROM plain WHERE {filter}")).await.unwrap();
        let plan = query.into_optimized_plan().unwrap().to_string();
        if plan.contains("Filter:") {
            faults.push(format!("{filter} is not exact: {plan}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    for query in [
        "SELECT * FROM @ WHERE id > 8950 ORDER BY id",
        "SELECT count(*), count(id), count(x) FROM @",
        "SELECT count(*) FROM @ WHERE small = 3",
        "SELECT count(*) FROM (SELECT id FROM @ WHERE small < 3 LIMIT 5000 OFFSET 100)",
        "SELECT count(*) FROM (SELECT id FROM @ LIMIT 500 OFFSET 8000)",
        "SELECT count(*) FROM (SELECT id FROM @ WHERE (small = 1 AND id % 2 = 0) OR small = 2 LIMIT 700)",
        "SELECT count(*) FROM @ a JOIN @ b ON a.id = b.small WHERE b.word LIKE 'a%'",
        "SELECT count(*) FROM @ WHERE (small = 1 AND id IN (SELECT big FROM @)) OR small = 2",
        // These patterns reach the scan before DataFusion has simplified them.
        "SELECT count(*) FROM (SELECT word, '%' AS p FROM @) WHERE word LIKE p",
        "SELECT count(*) FROM (SELECT word, '%%' AS p FROM @) WHERE word NOT LIKE p",
        "SELECT count(*) FROM (SELECT id, word, '%' AS p FROM @) WHERE word ILIKE p OR id < 9",
    ] {
        let expected = answer(&db, &query.replace('@', "memory")).await;
        for table in ["plain", "indexed", "reclustered"] {
            assert_eq!(answer(&db, &query.replace('@', table)).await, expected, "{table}: {query}");
        }
    }
}
