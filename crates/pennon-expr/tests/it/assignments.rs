use std::sync::Arc;

use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, ListArray, StringArray, StructArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType::{self, *};
use arrow_schema::Field;
use arrow_schema::TimeUnit::*;
use pennon_expr::assign;
use rstest::rstest;

fn value(text: &str, data_type: &DataType) -> ArrayRef {
    arrow_cast::cast(&StringArray::from(vec![Some(text), None]), data_type).unwrap()
}

fn shown(values: &ArrayRef, to: &DataType) -> Option<String> {
    let assigned = assign(values, to).ok()?;
    assert_eq!(assigned.data_type(), to);
    assert_eq!(assigned.logical_nulls(), values.logical_nulls());
    Some(array_value_to_string(&assigned, 0).unwrap())
}

#[rstest]
#[case("300", Int64, Int16, Some("300"))]
#[case("300", Int64, Int8, None)]
#[case("-1", Int64, UInt64, None)]
#[case("2", Int64, Boolean, None)]
#[case("-0.0", Float64, Int32, Some("0"))]
#[case("1.5", Float64, Int32, None)]
#[case("NaN", Float64, Int32, None)]
#[case("0.1", Float64, Float32, Some("0.1"))]
#[case("NaN", Float64, Float32, Some("NaN"))]
#[case("1e300", Float64, Float32, None)]
#[case("16777217", Int64, Float32, None)]
#[case("1.25", Float64, Decimal128(5, 2), Some("1.25"))]
#[case("1.255", Float64, Decimal128(5, 2), None)]
#[case("1.250", Decimal128(9, 3), Decimal128(5, 2), Some("1.25"))]
#[case("1.255", Decimal128(9, 3), Decimal128(5, 2), None)]
#[case("1.255", Utf8, Decimal128(5, 2), None)]
#[case("1.255", Utf8, Decimal256(50, 2), None)]
#[case("1.2", Utf8, Decimal256(50, 2), Some("1.20"))]
#[case("12", Utf8, Int8, Some("12"))]
#[case("twelve", Utf8, Int8, None)]
#[case("12", Int8, Dictionary(Int8.into(), Utf8.into()), Some("12"))]
#[case("9999-01-02", Utf8, Date32, Some("9999-01-02"))]
#[case("2020-01-02 03:04:05", Utf8, Date32, None)]
#[case("2020-01-02 03:04:05", Timestamp(Second, None), Date32, None)]
#[case("2020-01-02 03:04:05.5", Utf8, Timestamp(Second, None), None)]
#[case("2020-01-02 03:04:05.5", Timestamp(Millisecond, None), Timestamp(Second, Some("+02:00".into())), None)]
#[case("2020-01-02", Date32, Timestamp(Second, Some("+02:00".into())), Some("2020-01-02T00:00:00+02:00"))]
#[case("1", Int8, DataType::new_list(Int8, true), None)]
fn a_value_stays_what_it_is_or_is_refused(
    #[case] text: &str,
    #[case] from: DataType,
    #[case] to: DataType,
    #[case] expected: Option<&str>,
) {
    assert_eq!(shown(&value(text, &from), &to).as_deref(), expected);
}

#[test]
fn items_and_members_follow_the_same_rules() {
    let whole = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1), Some(2)]), None]);
    let whole: ArrayRef = Arc::new(whole);
    let vector = |size| DataType::new_fixed_size_list(Float32, size, false);
    assert_eq!(shown(&whole, &vector(2)).unwrap(), "[1.0, 2.0]");
    assert_eq!(shown(&whole, &vector(3)), None);
    let halves = ListArray::from_iter_primitive::<Float64Type, _, _>([Some([Some(0.5)])]);
    assert_eq!(shown(&(Arc::new(halves) as _), &DataType::new_list(Int64, true)), None);

    let pair = StructArray::try_from(vec![("b", value("2", &Int64)), ("a", value("1", &Int64))]);
    let pair: ArrayRef = Arc::new(pair.unwrap());
    let of = |names: [&str; 2]| Struct(names.iter().map(|&n| Field::new(n, Int8, true)).collect());
    assert_eq!(shown(&pair, &of(["a", "b"])).unwrap(), "{a: 1, b: 2}");
    assert_eq!(shown(&pair, &of(["a", "c"])), None);
}
