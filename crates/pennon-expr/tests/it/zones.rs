//! Statistics never change an answer, and they do decide the plain cases.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, Int32Array, StringArray, UInt32Array};
use arrow_select::take::take;
use fastrand::Rng;
use pennon_expr::{Expr, Literal, NanOrder, Predicate, Verdict, col, lit};
use pennon_format::ZoneStatistics;
use rstest::rstest;

use crate::{COMPARISONS, batch_of};

/// The values of a column in ascending order, of which the last `nans` are NaN.
struct Domain {
    name: &'static str,
    values: ArrayRef,
    nans: u32,
}

fn domains() -> [Domain; 4] {
    let floats = vec![f64::NEG_INFINITY, -1.0, -0.0, 0.0, 2.5, f64::INFINITY, f64::NAN, -f64::NAN];
    let words = vec!["", "a", "a%", "ab", "abc", "ac", "b", "\u{d7ff}", "\u{10ffff}"];
    let domain = |name, values, nans| Domain { name, values, nans };
    [
        domain("int", Arc::new(Int32Array::from(vec![i32::MIN, -1, 0, 2, 3, i32::MAX])), 0),
        domain("float", Arc::new(Float64Array::from(floats)), 2),
        domain("text", Arc::new(StringArray::from(words)), 0),
        domain("flag", Arc::new(arrow_array::BooleanArray::from(vec![false, true])), 0),
    ]
}

impl Domain {
    fn pick(&self, ranks: &[Option<u32>]) -> ArrayRef {
        take(&self.values, &UInt32Array::from(ranks.to_vec()), None).unwrap()
    }

    /// Statistics whose bounds `loosen` may move outwards, as far as a given rank, or forget.
    fn statistics(
        &self,
        ranks: &[Option<u32>],
        rows_per_zone: usize,
        mut loosen: impl FnMut(u32, u32) -> Option<u32>,
    ) -> ZoneStatistics {
        let last = self.values.len() as u32 - self.nans - 1;
        let (mut null_counts, mut nan_counts, mut lower, mut upper) =
            (vec![], vec![], vec![], vec![]);
        for zone in ranks.chunks(rows_per_zone) {
            let ordered = || zone.iter().flatten().copied().filter(|rank| *rank <= last);
            null_counts.push(zone.iter().filter(|rank| rank.is_none()).count() as u32);
            nan_counts.push((zone.iter().flatten().count() - ordered().count()) as u32);
            lower.push(ordered().min().and_then(|rank| loosen(rank, 0)));
            upper.push(ordered().max().and_then(|rank| loosen(rank, last)));
        }
        ZoneStatistics {
            rows_per_zone: rows_per_zone as u32,
            rows: ranks.len() as u64,
            null_counts,
            nan_counts,
            lower: self.pick(&lower),
            upper: self.pick(&upper),
        }
    }
}

fn random_filter(rng: &mut Rng, domains: &[Domain; 4], depth: u32) -> Expr {
    if depth > 0 {
        let operator = rng.u8(..6);
        let mut operand = || random_filter(rng, domains, depth - 1);
        return match operator {
            0 => operand().and(operand()),
            1 => operand().or(operand()),
            2 => operand().is_null(),
            3 => operand().is_true(),
            _ => !operand(),
        };
    }
    let which = rng.usize(..4);
    let column = col(domains[which].name);
    let constant = |rng: &mut Rng| {
        let values = &domains[if which < 2 { rng.usize(..2) } else { which }].values;
        let value = Literal::from_array(values, rng.usize(..values.len())).unwrap();
        lit(if rng.u8(..12) == 0 { Literal::null() } else { value })
    };
    match (rng.u8(..8), domains[which].name) {
        (0, _) => column.is_null(),
        (1 | 2, _) => column.is_in((0..rng.u8(..8)).map(|_| constant(rng))),
        (3, "flag") => column,
        (3, "text") => Expr::call("starts_with", [column, constant(rng)]),
        (3, _) => Expr::call("isnan", [column]),
        (4, "text") => column.like(rng.choice(["a%", "ab", "a_c", "%c", r"a\%", ""]).unwrap()),
        _ => {
            let nan = rng.choice([NanOrder::Greatest, NanOrder::Unordered]).unwrap();
            column.compare(rng.choice(COMPARISONS).unwrap(), nan, constant(rng))
        }
    }
}

#[test]
fn verdicts_agree_with_evaluation() {
    const ROWS: usize = 24;
    let (mut rng, domains) = (Rng::with_seed(7), domains());
    let mut rows_by_verdict = [0; 3];
    for _ in 0..3000 {
        let (mut columns, mut statistics) = (Vec::new(), Vec::new());
        for domain in &domains {
            let (mut ranks, mut rank) = (Vec::new(), None);
            for _ in 0..ROWS {
                if rng.bool() {
                    rank = (rng.u8(..5) > 0).then(|| rng.u32(..domain.values.len() as u32));
                }
                ranks.push(rank);
            }
            columns.push((domain.name, domain.pick(&ranks)));
            let zones =
                domain.statistics(&ranks, rng.usize(1..6), |rank, limit| match rng.u8(..8) {
                    0 => None,
                    1 => Some(rng.u32(rank.min(limit)..=rank.max(limit))),
                    _ => Some(rank),
                });
            statistics.extend((rng.u8(..10) > 0).then_some((domain.name, zones)));
        }
        let (batch, depth) = (batch_of(columns), rng.u32(..4));
        let filter = random_filter(&mut rng, &domains, depth);
        let predicate = Predicate::bind(&filter, &batch.schema()).unwrap();
        let matches = predicate.evaluate(&batch).unwrap();
        let runs = predicate.zones(ROWS as u64, |path| {
            statistics.iter().find(|(name, _)| *name == path.names()[0]).map(|(_, zones)| zones)
        });
        assert!(runs.iter().flat_map(|(rows, _)| rows.clone()).eq(0..ROWS as u64));
        for (rows, verdict) in runs {
            for row in rows {
                let wrong =
                    if matches.value(row as usize) { Verdict::NoRow } else { Verdict::AllRows };
                assert_ne!(verdict, wrong, "{filter} at row {row} of {batch:?}");
                rows_by_verdict[verdict as usize] += 1;
            }
        }
    }
    assert!(rows_by_verdict.iter().all(|rows| *rows > 10_000), "{rows_by_verdict:?}");
}

/// The zones hold the ranks 0 and 1, 3 twice, 3 and 4, and nulls. A letter stands for a verdict.
#[rstest]
#[case(col("int").eq(2), "NAUN")]
#[case(col("int").gt(1.5), "NAAN")]
#[case(!col("int").between(2, 2), "ANUN")]
#[case(col("int").is_in([0, 1, 3, 7, 8, 9]), "NNUN")]
#[case(col("int").is_null(), "NNNA")]
#[case(col("float").lt(0), "ANNN")]
#[case(col("text").like("abc%"), "NNUN")]
#[case(Expr::call("starts_with", [col("text"), lit("ab")]), "NAAN")]
#[case((col("int") % 2).eq(0).and(col("int").lt(0)), "UNNN")]
fn plain_cases_are_decided(#[case] filter: Expr, #[case] expected: &str) {
    let ranks = [Some(0), Some(1), Some(3), Some(3), Some(3), Some(4), None, None];
    let domains = &domains()[..3];
    let batch = batch_of(domains.iter().map(|domain| (domain.name, domain.pick(&ranks))));
    let predicate = Predicate::bind(&filter, &batch.schema()).unwrap();
    let domain = domains.iter().find(|domain| domain.name == predicate.columns()[0].names()[0]);
    let zones = domain.unwrap().statistics(&ranks, 2, |rank, _| Some(rank));
    let letters = predicate.zones(8, |_| Some(&zones)).into_iter().map(|(rows, verdict)| {
        format!("{verdict:?}")[..1].repeat((rows.end - rows.start) as usize / 2)
    });
    assert_eq!(letters.collect::<String>(), expected);
    assert_eq!(predicate.zones(9, |_| Some(&zones)), [(0..9, Verdict::Unknown)]);
}
