//! Zones bound their values and count their nulls.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, Decimal128Array, Float64Array, StringArray, StructArray,
};
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, Field};
use pennon_format::FileVersion::V2_2;
use pennon_format::{ZoneStatistics, run_in_memory};
use pennon_testkit::{Nulls, Rng, Shape, random_array, types};
use rstest::rstest;

use crate::file::{File, version};

fn statistics(file: &File, leaf_type: &DataType) -> Option<Arc<ZoneStatistics>> {
    run_in_memory(file.open().unwrap().statistics(0, leaf_type), &file.bytes).unwrap()
}

#[test]
fn every_value_lies_within_its_zone() {
    let rng = &mut Rng::with_seed(1);
    for (name, data_type) in types().into_iter().filter(|(_, of)| !of.is_nested()) {
        let (nulls, shape) = (Nulls::ALL[rng.usize(..4)], Shape::ALL[rng.usize(..5)]);
        let array = random_array(rng, &data_type, 9000, nulls, shape);
        let file = version(V2_2)
            .page_bytes(5000)
            .try_write(&[array.slice(0, 77), array.slice(77, 8923)])
            .unwrap();
        let zones = statistics(&file, &data_type).unwrap();
        let plain = match array.as_any_dictionary_opt() {
            Some(array) => arrow_select::take::take(array.values(), array.keys(), None).unwrap(),
            None => array,
        };
        assert_eq!(zones.zones(), 3);
        for zone in 0..3 {
            let rows = zones.rows_of(zone);
            let values = plain.slice(rows.start as usize, (rows.end - rows.start) as usize);
            assert_eq!(zones.null_counts[zone] as usize, values.logical_null_count(), "{name}");
            if zones.lower.data_type().is_null() {
                continue;
            }
            let [lower, upper] = [&zones.lower, &zones.upper]
                .map(|b| make_comparator(&values, b, Default::default()).unwrap());
            let valid = (0..values.len()).filter(|row| values.is_valid(*row));
            let outside = valid.filter(|&row| lower(row, zone).is_lt() || upper(row, zone).is_gt());
            assert_eq!(outside.count(), zones.nan_counts[zone] as usize, "{name}, zone {zone}");
        }
    }
}

#[rstest]
#[case::short(&["b", "", "c\0", "c"], "", Some("c\0"))]
#[case::cut(&["a quick brown fox jumps", "zebras cross the road"], "a quick brown f", Some("zebras cross ti"))]
#[case::cut_in_a_character(&["aaaaaaaaaaaaaa旗", "bbbbbbbbbbbbbb旗"], "aaaaaaaaaaaaaa", Some("bbbbbbbbbbbbbc"))]
#[case::alike(&["https://example.org/b", "https://example.org/a"], "https://example.org/a", Some("https://example.org/b"))]
#[case::nothing_higher(&["a", "\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}"], "a", None)]
fn text_bounds(#[case] values: &[&str], #[case] lower: &str, #[case] upper: Option<&str>) {
    let array: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
    let zones = statistics(&version(V2_2).write(&array), &DataType::Utf8).unwrap();
    assert_eq!(zones.lower.as_string(), &StringArray::from(vec![lower]));
    assert_eq!(zones.upper.as_string(), &StringArray::from(vec![upper]));
}

/// Codes of under 8 bytes, and decimals that fit 64 bits, have faster paths than the others.
#[test]
fn bounds_are_exact_on_both_sides_of_their_fast_paths() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..200 {
        let (rows, longest, bits) = (rng.usize(1..20), rng.usize(6..10), rng.u32(62..66));
        let code = |_| Vec::from_iter((0..rng.usize(..=longest)).map(|_| rng.u8(..3) * 127));
        let codes = Vec::from_iter((0..rows).map(code));
        let array: ArrayRef = Arc::new(BinaryArray::from_iter_values(&codes));
        let zones = statistics(&version(V2_2).write(&array), array.data_type()).unwrap();
        let found = [&zones.lower, &zones.upper].map(|it| it.as_binary::<i32>().value(0).to_vec());
        assert_eq!(found.each_ref().map(Some), [codes.iter().min(), codes.iter().max()]);

        let numbers = Vec::from_iter((0..rows).map(|_| rng.i128(-1 << bits..1 << bits)));
        let array: ArrayRef = Arc::new(Decimal128Array::from(numbers.clone()));
        let zones = statistics(&version(V2_2).write(&array), array.data_type()).unwrap();
        let found =
            [&zones.lower, &zones.upper].map(|it| it.as_primitive::<Decimal128Type>().value(0));
        assert_eq!(found.each_ref().map(Some), [numbers.iter().min(), numbers.iter().max()]);
    }
}

#[test]
fn a_cut_binary_bound_carries() {
    let array: ArrayRef =
        Arc::new(BinaryArray::from_vec(vec![&[0], &[&[7][..], &[255; 20]].concat()]));
    let zones = statistics(&version(V2_2).write(&array), &DataType::Binary).unwrap();
    assert_eq!(zones.upper.as_binary::<i32>().value(0), [8]);
}

#[test]
fn a_member_of_a_null_struct_counts_as_null() {
    let member: ArrayRef =
        Arc::new(Float64Array::from(vec![Some(9.0), Some(f64::NAN), Some(2.0), None]));
    let members = vec![Field::new("m", DataType::Float64, true)].into();
    let array: ArrayRef = Arc::new(StructArray::new(
        members,
        vec![member],
        Some(vec![false, true, true, true].into()),
    ));
    let zones = statistics(&version(V2_2).write(&array), &DataType::Float64).unwrap();
    assert_eq!((zones.null_counts[0], zones.nan_counts[0]), (2, 1));
    assert_eq!(zones.upper.as_primitive::<Float64Type>().value(0), 2.0);
}

#[test]
fn a_leaf_under_a_list_has_none() {
    let array = random_array(
        &mut Rng::with_seed(1),
        &"List(Int8)".parse().unwrap(),
        50,
        Nulls::None,
        Shape::Random,
    );
    assert!(statistics(&version(V2_2).write(&array), &DataType::Int8).is_none());
}
