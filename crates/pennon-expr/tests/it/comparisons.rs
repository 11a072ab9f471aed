//! Comparisons with constants are exact, whatever the two types.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Decimal128Array, Float32Array, Float64Array, Int64Array};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use pennon_expr::{Bound, Comparison, Expr, Literal, NanOrder, Op, col, lit};
use rstest::rstest;

use crate::{COMPARISONS, batch_of, matching};

fn holds(comparison: Comparison, order: Option<Ordering>) -> bool {
    let Some(order) = order else { return comparison == Comparison::NotEq };
    match comparison {
        Comparison::Eq => order.is_eq(),
        Comparison::NotEq => order.is_ne(),
        Comparison::Lt => order.is_lt(),
        Comparison::LtEq => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::GtEq => order.is_ge(),
    }
}

/// `orders` says how each row compares with `constant`. A null row is added.
fn check(column: &ArrayRef, constant: &Expr, nan: NanOrder, orders: &[Option<Ordering>]) {
    let null = arrow_array::new_null_array(column.data_type(), 1);
    let batch = batch_of([("x", arrow_select::concat::concat(&[column, &null]).unwrap())]);
    for comparison in COMPARISONS {
        let expr = col("x").compare(comparison, nan, constant.clone());
        let bound = Bound::bind(&expr, &batch.schema()).unwrap();
        let test = if let Op::Not = bound.op() { &bound.args()[0] } else { &bound };
        assert!(test.args()[0].as_column().is_some(), "{expr} converts the column");
        let found: Vec<_> = bound.evaluate(&batch).unwrap().as_boolean().iter().collect();
        let expected = orders.iter().map(|order| Some(holds(comparison, *order))).chain([None]);
        assert_eq!(found, expected.collect::<Vec<_>>(), "{expr} on {}", column.data_type());
    }
}

#[rstest]
#[case(DataType::Int8, i8::MIN.into(), i8::MAX.into())]
#[case(DataType::UInt8, 0, u8::MAX.into())]
#[case(DataType::Int32, i32::MIN.into(), i32::MAX.into())]
#[case(DataType::Int64, i64::MIN.into(), i64::MAX.into())]
#[case(DataType::UInt64, 0, u64::MAX.into())]
#[case(DataType::Decimal128(9, 2), -9_999_999, 9_999_999)]
#[case(DataType::Decimal256(50, 1), i64::MIN.into(), u64::MAX.into())]
fn whole_numbers_against_any_number(#[case] kind: DataType, #[case] low: i128, #[case] high: i128) {
    let values = [low, low + 1, 0, 2, 3, high - 1, high];
    let wide = Decimal128Array::from(values.to_vec()).with_precision_and_scale(38, 0).unwrap();
    let column = cast(&wide, &kind).unwrap();
    for near in [low, -1, 0, 2, high, 1 << 100, -(1 << 100)] {
        for thousandths in [-1000, -500, -1, 0, 1, 500, 1000] {
            let exact: i128 = near * 1000 + thousandths;
            let sign = if exact < 0 { "-" } else { "" };
            let text = format!("{sign}{}.{:03}", exact.abs() / 1000, exact.abs() % 1000);
            let orders = values.map(|value| Some((value * 1000).cmp(&exact)));
            check(&column, &lit(Literal::number(&text).unwrap()), NanOrder::Greatest, &orders);
            check(&column, &lit(text), NanOrder::Greatest, &orders);
        }
    }
    for float in [2.5, -0.0, 3.0, 2_f64.powi(63), 2_f64.powi(64), -1e300, 1e-300, f64::INFINITY] {
        let whole = (float.floor() as i128, float.fract() > 0.0);
        let orders = values.map(|value| Some((value, false).cmp(&whole)));
        check(&column, &lit(float), NanOrder::Greatest, &orders);
    }
    check(&column, &lit(f64::NAN), NanOrder::Greatest, &[Some(Ordering::Less); 7]);
    check(&column, &lit(f64::NAN), NanOrder::Unordered, &[None; 7]);
}

#[rstest]
fn floats_in_both_orders(
    #[values(DataType::Float16, DataType::Float32, DataType::Float64)] kind: DataType,
    #[values(NanOrder::Greatest, NanOrder::Unordered)] nan: NanOrder,
) {
    let values = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0, 0.25, -2.0];
    let column = cast(&Float64Array::from(values.to_vec()), &kind).unwrap();
    for constant in values.into_iter().chain([0.25 + 1e-12, 0.25 - 1e-12, 1e300, -1e-300]) {
        let orders = values.map(|value| match nan {
            NanOrder::Unordered => value.partial_cmp(&constant),
            NanOrder::Greatest => {
                value.partial_cmp(&constant).or(Some(value.is_nan().cmp(&constant.is_nan())))
            }
        });
        check(&column, &lit(constant), nan, &orders);
    }
}

#[test]
fn a_fraction_names_the_nearest_float_but_a_whole_number_is_exact() {
    let batch = batch_of([("x", Arc::new(Float32Array::from(vec![0.1, 16_777_216.0])) as _)]);
    assert_eq!(matching(&col("x").eq(Literal::number("0.1").unwrap()), &batch), [0]);
    assert_eq!(matching(&col("x").lt(16_777_217), &batch), [0, 1]);
    assert_eq!(matching(&col("x").is_in([16_777_217]), &batch), [0; 0]);
}

#[rstest]
#[case(TimeUnit::Second, 1_000_000_000)]
#[case(TimeUnit::Millisecond, 1_000_000)]
#[case(TimeUnit::Nanosecond, 1)]
fn timestamps_against_other_units(#[case] unit: TimeUnit, #[case] tick: i128) {
    let values = [i64::MIN, -2, -1, 0, 1, 1000, i64::MAX];
    let kind = DataType::Timestamp(unit, Some("Asia/Tokyo".into()));
    let column = cast(&Int64Array::from(values.to_vec()), &kind).unwrap();
    for micros in [i64::MIN, -1_000_001, -1000, -1, 0, 1, 1_000_000, i64::MAX] {
        let constant =
            lit(micros).cast(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())));
        let orders = values.map(|v| Some((i128::from(v) * tick).cmp(&(i128::from(micros) * 1000))));
        check(&column, &constant, NanOrder::Greatest, &orders);
    }
}

#[rstest]
fn a_list_is_a_chain_of_equalities(
    #[values(
        DataType::Int8,
        DataType::UInt16,
        DataType::Int64,
        DataType::Float32,
        DataType::Decimal128(9, 2),
        DataType::Decimal256(50, 2),
        DataType::Utf8,
        DataType::Utf8View,
        DataType::Dictionary(Box::new(DataType::Int8), Box::new(DataType::LargeUtf8))
    )]
    kind: DataType,
    #[values(1, 4, 5, 30)] length: usize,
) {
    let numbers: Int64Array = (0..100).map(|n| (n % 11 != 0).then_some(n % 50)).collect();
    let batch = batch_of([("x", cast(&numbers, &kind).unwrap())]).slice(3, 90);
    let list: Vec<_> = (0..length).map(|n| lit((n * 3 + 1).to_string())).collect();
    let chain = list.iter().map(|item| col("x").eq(item.clone())).reduce(Expr::or).unwrap();
    let listed = col("x").is_in(list);
    assert!(!matching(&listed, &batch).is_empty());
    assert_eq!(matching(&listed, &batch), matching(&chain, &batch));
    assert_eq!(matching(&!listed, &batch), matching(&!chain, &batch));
}
