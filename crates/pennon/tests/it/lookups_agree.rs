//! An index never changes an answer: random filters over partly indexed columns, against a scan.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int8Array, ListArray, RecordBatch, StringArray,
    StructArray,
};
use arrow_schema::{DataType, Field};
use fastrand::Rng;
use pennon::engine::Operation;
use pennon::{Dataset, FragmentId, IndexKind, IndexSpec};
use rstest::rstest;

use crate::{batch, ids, ints, memory};

const FRAGMENT_ROWS: i64 = 60;
const INFINITY: f64 = f64::INFINITY;
const FLOATS: [f64; 9] = [-INFINITY, -1.5, -0.0, 0.0, 0.1, 2.0, INFINITY, f64::NAN, -f64::NAN];
const TEXTS: [&str; 9] = ["", "1", "12", "a", "ab", "a%", "abc", "b", "a\u{10ffff}z"];

/// The columns that are compared, each with constants.
const COLUMNS: [(&str, &[&str]); 5] = [
    ("n", &["-128", "-3", "0", "1", "2.5", "127", "1000", "-1e30", "NULL"]),
    ("p.x", &["0", "1", "3", "NULL"]),
    ("f", &["-1.5", "0", "-0e0", "0.1", "2", "1e300", "'NaN'", "'inf'", "'-inf'"]),
    ("h", &["-1.5", "0", "0.1", "1e300", "1e-300", "'NaN'", "'inf'"]),
    ("s", &["''", "'1'", "'a'", "'ab'", "'abd'", "'z'"]),
];
const OTHERS: [&str; 20] = [
    "b",
    "b IS NULL",
    "p IS NULL",
    "isnan(f)",
    "isnan(h)",
    "s LIKE 'a%'",
    "s LIKE 'a_'",
    "s LIKE 'ab'",
    "s LIKE '%'",
    r"s LIKE 'a\%'",
    "starts_with(s, 'a\u{10ffff}')",
    "(s LIKE '1%' AND CAST(s AS int) > 5)",
    "array_has(l, 1)",
    "array_has_any(l, [0, 3, 99, NULL])",
    "array_has_any(l, [2.5])",
    "array_has_all(l, [1, 2])",
    "l IS NULL",
    "id % 3 = 0",
    "NULL",
    "true",
];

fn rows(rng: &mut Rng, ids: Range<i64>) -> RecordBatch {
    // Runs of equal values give zones something to rule out.
    let mut draw = |choices: usize| -> Vec<Option<usize>> {
        let mut value = None;
        let next = |_| {
            if rng.u8(..3) == 0 {
                value = Some(rng.usize(..=choices)).filter(|&at| at < choices);
            }
            value
        };
        ids.clone().map(next).collect()
    };
    macro_rules! column {
        ($array:ty, $choices:expr) => {{
            let values = draw($choices.len()).into_iter().map(|at| Some($choices[at?]));
            Arc::new(values.collect::<$array>()) as ArrayRef
        }};
    }
    let lists: [&[Option<i64>]; 5] =
        [&[], &[None], &[Some(1)], &[Some(2), None, Some(1)], &[Some(3), Some(3)]];
    let lists = draw(5).into_iter().map(|at| Some(lists[at?].to_vec()));
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(lists);
    let members = vec![Field::new("x", DataType::Int8, true)];
    let present = column!(BooleanArray, [true; 3]).nulls().cloned();
    let points = StructArray::new(members.into(), vec![column!(Int8Array, [0, 1, 2])], present);
    batch([
        ("id", ints(ids.clone())),
        ("n", column!(Int8Array, [-128, -3, 0, 1, 2, 3, 127])),
        ("f", column!(Float64Array, FLOATS)),
        ("h", arrow_cast::cast(&column!(Float64Array, FLOATS), &DataType::Float16).unwrap()),
        ("s", column!(StringArray, TEXTS)),
        ("b", column!(BooleanArray, [false, true])),
        ("l", Arc::new(lists)),
        ("p", Arc::new(points)),
    ])
}

fn filter(rng: &mut Rng, depth: u32, favourite: usize) -> String {
    let (column, constants) = COLUMNS[if rng.bool() { favourite } else { rng.usize(..5) }];
    let [a, b] = [(); 2].map(|()| rng.choice(constants).unwrap());
    let choice = rng.u8(..if depth == 0 { 11 } else { 26 });
    let comparison = rng.choice(["=", "!=", "<", "<=", ">", ">="]).unwrap();
    let ieee = rng.choice(["eq", "ne", "lt", "le", "gt", "ge"]).unwrap();
    let other = rng.choice(OTHERS).unwrap();
    let mut inner = || filter(rng, depth - 1, favourite);
    match choice {
        0..3 => format!("{column} {comparison} {a}"),
        3 => format!("ieee_{ieee}({column}, {a})"),
        4 => format!("{column} IN ({a}, {b})"),
        5 => format!("{column} BETWEEN {a} AND {b}"),
        6 => format!("{column} IS NULL"),
        7 => format!("{column} IS DISTINCT FROM {a}"),
        8..11 => other.to_owned(),
        11..16 => format!("({}) AND ({})", inner(), inner()),
        16..20 => format!("({}) OR ({})", inner(), inner()),
        20..24 => format!("NOT ({})", inner()),
        24 => format!("({}) IS NOT TRUE", inner()),
        _ => format!("({}) IS FALSE", inner()),
    }
}

/// Six fragments with indexes over some or all of them, then changed in every way.
async fn table(rng: &mut Rng, kinds: &[IndexKind], stable: bool) -> Dataset {
    let write = Dataset::write(memory(), rows(rng, 0..6 * FRAGMENT_ROWS)).stable_row_ids(stable);
    let table = write.max_rows_per_file(FRAGMENT_ROWS as u64).await.unwrap();
    let mut table = table.delete("id % 17 = 3").await.unwrap().dataset;
    let columns = ["n", "p.x", "f", "h", "s", "b"];
    let all = kinds.iter().flat_map(|&kind| columns.map(|column| (kind, column)));
    for (kind, column) in all.chain([(IndexKind::LabelList, "l")]) {
        let mut spec = IndexSpec::new(kind, column).name(format!("{column} {kind}"));
        if matches!(kind, IndexKind::BTree | IndexKind::ZoneMap) {
            spec = spec.zone_rows(7);
        }
        let covered = (0..6).filter(|&id| id < 2 || rng.u8(..3) > 0).map(FragmentId);
        let create = table.create_index(spec).fragments(covered.collect::<Vec<_>>());
        table = create.fragment_group_size(rng.usize(2..7)).await.unwrap().dataset;
    }
    table = table.delete("id % 13 = 5 OR n = 3").await.unwrap().dataset;
    table = table.update().set("n", "1").filter("id % 29 = 0").await.unwrap().dataset;

    let cells = batch([("n", Arc::new(Int8Array::from(vec![Some(127), None])))]);
    let first = table.fragment(FragmentId(0)).unwrap();
    let overlay = first.write_overlay(&[1, 2].into(), cells).await.unwrap();
    let overlay = Operation::data_overlay(vec![(FragmentId(0), overlay)]);
    let commit = Dataset::commit(table.store(), overlay).allow_overlays(true);
    let table = commit.read_version(table.version()).await.unwrap();
    table.append(rows(rng, 1000..1000 + FRAGMENT_ROWS)).await.unwrap()
}

#[rstest]
#[case::btree(1, &[IndexKind::BTree], false)]
#[case::bitmap(2, &[IndexKind::Bitmap], true)]
#[case::zones(3, &[IndexKind::ZoneMap], false)]
#[case::all(4, &[IndexKind::ZoneMap, IndexKind::BTree, IndexKind::Bitmap], true)]
#[tokio::test]
async fn indexes_and_a_scan_give_the_same_rows(
    #[case] seed: u64,
    #[case] kinds: &[IndexKind],
    #[case] stable: bool,
) {
    let mut rng = Rng::with_seed(seed);
    let (table, mut served) = (table(&mut rng, kinds, stable).await, 0);
    for round in 0..140 {
        let filter = filter(&mut rng, round as u32 % 4, round % 5);
        let mut scan = match rng.choice(table.fragments()) {
            Some(fragment) if rng.u8(..3) == 0 => fragment.scan(),
            _ => table.scan(),
        };
        if rng.u8(..3) == 0 {
            scan = scan.offset(rng.u64(..10)).limit(rng.u64(..40)).batch_size(rng.usize(1..50));
        }
        let scan = scan.filter(&filter);
        let expected = ids(scan.clone().use_indices(false).use_stats(false)).await;
        let told = scan.explain().await.unwrap();
        assert_eq!(ids(scan.clone()).await, expected, "{filter}\n{told}");
        assert_eq!(scan.count().await.unwrap(), expected.len() as u64, "{filter}\n{told}");
        served += usize::from(!told.fragments_served.is_empty());
    }
    assert!(served > 49, "indexes served only {served} filters");
}
