//! However an index is split, and however much it covers, the answers are those of a scan.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use fastrand::Rng;
use pennon::IndexKind::*;
use rstest::rstest;

use super::*;

/// A word that all fragments have, one that a single fragment has, or one that none has.
fn word(rng: &mut Rng) -> String {
    match rng.bool() {
        true => WORDS[rng.usize(..WORDS.len())].into(),
        false => format!("only{}", rng.u8(..9)),
    }
}

fn comparison(rng: &mut Rng, column: &str, value: fn(&mut Rng) -> String) -> String {
    let (a, b) = (value(rng), value(rng));
    match rng.usize(..9) {
        6 => format!("{column} IN ({a}, {b})"),
        7 => format!("{column} BETWEEN {a} AND {b}"),
        8 => format!("{column} IS NULL"),
        sign => format!("{column} {} {a}", ["=", "!=", "<", "<=", ">", ">="][sign]),
    }
}

fn question(rng: &mut Rng, kind: IndexKind, depth: u8) -> String {
    let mut below = || question(&mut rng.fork(), kind, depth.saturating_sub(1));
    if kind != Inverted && depth > 0 {
        let (a, b) = (below(), below());
        let forms = [format!("NOT ({a})"), format!("({a}) AND ({b})"), format!("({a}) OR ({b})")];
        return rng.choice(forms).unwrap();
    }
    match kind {
        BTree => comparison(rng, "score", |rng| {
            if rng.bool() { rng.i64(-55..55) } else { rng.i64(1000..1009) }.to_string()
        }),
        Bitmap => comparison(rng, "colour", |rng| format!("'{}'", word(rng))),
        ZoneMap => comparison(rng, "tick", |rng| format!("{}.5", rng.i64(-20..750))),
        LabelList => {
            let function = if rng.bool() { "array_has_any" } else { "array_has_all" };
            format!("{function}(labels, ['{}', '{}'])", word(rng), word(rng))
        }
        _ => Vec::from_iter((0..=depth).map(|_| word(rng))).join(" "),
    }
}

/// First what only the last fragment, or no fragment, answers. Then anything.
pub(super) fn questions(rng: &mut Rng, kind: IndexKind) -> Vec<String> {
    let fixed = match kind {
        BTree => ["score = 1005", "score = 999"],
        Bitmap => ["colour = 'only5'", "colour = 'none'"],
        LabelList => ["array_has_any(labels, ['only5'])", "array_has_any(labels, ['none'])"],
        ZoneMap => ["tick > 550 AND tick < 590", "tick < -1"],
        _ => ["only5", "none"],
    };
    fixed.map(String::from).into_iter().chain((0..15).map(|n| question(rng, kind, n % 3))).collect()
}

/// The ids of the matching rows, without any index.
async fn scanned(table: &Dataset, kind: IndexKind, question: &str) -> Vec<i64> {
    let words = question.split(' ').map(|word| format!("body LIKE '%{word}%'"));
    let filter =
        if kind == Inverted { Vec::from_iter(words).join(" OR ") } else { question.into() };
    let mut found = ids(table.scan().filter(filter).use_indices(false).use_stats(false)).await;
    found.sort_unstable();
    found
}

async fn scores(table: &Dataset, words: &str) -> BTreeMap<i64, f32> {
    let batches = table.scan().search(words).columns(["id", "_score"]).batches().await.unwrap();
    let pairs = batches.iter().flat_map(|batch| {
        let ids = batch.column(0).as_primitive::<Int64Type>().values().iter().copied();
        ids.zip(batch.column(1).as_primitive::<Float32Type>().values().iter().copied())
    });
    pairs.collect()
}

pub(super) async fn check(table: &Dataset, kind: IndexKind, questions: &[String], context: &str) {
    for question in questions {
        let expected = scanned(table, kind, question).await;
        let mut found = Vec::new();
        if kind == Inverted {
            found.extend(scores(table, question).await.into_keys());
        } else {
            let scan = table.scan().filter(&**question);
            let count = scan.clone().count().await.unwrap();
            assert_eq!(count, expected.len() as u64, "{context}: {question}");
            found = ids(scan).await;
            found.sort_unstable();
        }
        assert_eq!(found, expected, "{context}: {question}");
    }
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn every_way_to_build_answers_like_a_scan(
    #[values(BTree, Bitmap, LabelList, ZoneMap, Inverted)] kind: IndexKind,
    #[values((1, false), (2, true), (3, true))] variant: (u64, bool),
) {
    let (seed, stable) = variant;
    let (table, rng) = (Table::seeded(seed, stable).await, &mut Rng::with_seed(seed));
    let questions = questions(rng, kind);
    assert!(!scanned(&table.first, kind, &questions[0]).await.is_empty());
    assert!(scanned(&table.first, kind, &questions[1]).await.is_empty());
    let spec = match (kind, seed) {
        (BTree | Bitmap | LabelList, 2) => spec(kind).addresses(true),
        _ => spec(kind),
    };
    table.first.delete(format!("id % {} = 0", rng.u8(5..30))).await.unwrap();

    let mut half = Vec::from_iter(0..5);
    rng.shuffle(&mut half);
    let half = table.index(spec.clone(), half[..3].to_vec()).await;
    check(&half, kind, &questions, "half covered").await;

    let backfill = half.create_index(spec.clone()).fragments(fragments(0..6));
    let backfilled = backfill.fragment_group_size(2).await.unwrap().dataset;
    assert_eq!(coverage(&backfilled).await.len(), 3);
    check(&backfilled, kind, &questions, "backfilled").await;

    let merged = backfilled.optimize_indexes().await.unwrap().dataset;
    assert_eq!(coverage(&merged).await, [[0, 1, 2, 3, 4, 5]]);
    check(&merged, kind, &questions, "merged").await;

    let whole = merged.create_index(spec).await.unwrap().dataset;
    check(&whole, kind, &questions, "built at once").await;
    for question in questions.iter().filter(|_| kind == Inverted) {
        let expected = scores(&whole, question).await;
        for table in [&half, &backfilled, &merged] {
            for (id, score) in scores(table, question).await {
                assert!((score / expected[&id] - 1.0).abs() < 1e-4, "{question}: row {id}");
            }
        }
    }
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn an_index_stays_right_through_changes(
    #[values(BTree, Bitmap, LabelList, ZoneMap, Inverted)] kind: IndexKind,
    #[values(false, true)] stable: bool,
) {
    let (table, rng) = (Table::seeded(3, stable).await, &mut Rng::with_seed(3));
    let questions = &questions(rng, kind)[..8];
    table.first.create_index(spec(kind)).fragment_group_size(4).await.unwrap();
    let (column, value) = match kind {
        BTree => ("score", "1005"),
        Bitmap => ("colour", "'only5'"),
        LabelList => ("labels", "['only5']"),
        ZoneMap => ("tick", "560.0"),
        _ => ("body", "'only5'"),
    };
    let update = table.append(6).await.update().set(column, value).filter("id % 11 = 0");
    let changed = update.await.unwrap().dataset.delete("id BETWEEN 150 AND 420").await.unwrap();
    check(&changed.dataset, kind, questions, "changed").await;

    let fresh = changed.dataset.optimize_indexes().await.unwrap().dataset;
    assert_eq!(fresh.indexes().await.unwrap()[0].unindexed_rows, 0);
    check(&fresh, kind, questions, "optimised").await;

    let compacted = fresh.compact().await.unwrap().dataset;
    check(&compacted, kind, questions, "compacted").await;
    assert_eq!(compacted.indexes().await.unwrap()[0].unindexed_rows, 0);
    let fresh = compacted.optimize_indexes().await.unwrap().dataset;
    check(&fresh, kind, questions, "optimised again").await;
}
