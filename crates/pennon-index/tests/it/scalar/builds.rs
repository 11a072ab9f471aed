//! Segments of every kind and type agree with the model.

use std::ops::Bound;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Float64Array, ListArray, StringArray};
use arrow_schema::DataType::{self, *};
use pennon_format::FileVersion;
use pennon_index::IndexKind::{self, *};
use pennon_index::Params;
use pennon_index::scalar::{self, Lookup, ScalarParams};
use pennon_testkit::{Nulls, Rng, Shape, holds_struct, needs_2_2, random_array};
use rstest::rstest;
use serde_json::json;

use super::model::{Model, odd_floats};
use super::{Place, budget, found, ints, params};

/// The types that an index of this kind takes.
pub fn columns(kind: IndexKind) -> Vec<(&'static str, DataType)> {
    let all = pennon_testkit::types().into_iter();
    let is_flat = |key: &DataType| !key.is_nested() && *key != Null;
    match kind {
        ZoneMap => all.collect(),
        LabelList => {
            let lists = [DataType::new_list, DataType::new_large_list].into_iter().cycle();
            let items = all.filter(|(_, item)| is_flat(item)).zip(lists);
            items.map(|((name, item), list)| (name, list(item, true))).collect()
        }
        _ => all.filter(|(_, key)| is_flat(key) && !matches!(key, Dictionary(..))).collect(),
    }
}

#[rstest]
#[tokio::test]
async fn every_type_agrees_with_the_model(
    #[values(BTree, Bitmap, LabelList, ZoneMap)] kind: IndexKind,
    #[values(2_000, 1 << 30)] memory: usize,
) {
    let (place, mut rng) = (Place::new(), Rng::with_seed(memory as u64));
    for (name, column) in columns(kind) {
        let mut options = budget(memory);
        options.version = match rng.u8(..3) {
            _ if needs_2_2(&column) => FileVersion::V2_2,
            _ if holds_struct(&column) && memory == 2_000 => FileVersion::V2_0,
            n => [FileVersion::V2_0, FileVersion::V2_1, FileVersion::V2_2][usize::from(n)],
        };
        let model = Model::random(&mut rng, &column, 300, 0);
        let folder = place.build(name, &params(kind, rng.u32(1..40)), &model, &options);
        model.check(&mut rng, kind, &folder, name).await;
        if kind == ZoneMap {
            // pylance takes the column's type from here.
            let file = folder.open("zonemap.lance").await.unwrap();
            assert!(file.schema().field(0).data_type().equals_datatype(&column), "{name}");
        }
    }
}

#[rstest]
#[tokio::test]
async fn zeros_and_nans_keep_their_signs(#[values(BTree, Bitmap, ZoneMap)] kind: IndexKind) {
    let (place, mut rng) = (Place::new(), Rng::with_seed(3));
    for column in [Float16, Float32, Float64] {
        let (name, values) = (column.to_string(), odd_floats(&mut rng, &column, 200));
        let model = Model::new(&mut rng, values, 0);
        let folder = place.build(&name, &params(kind, 3), &model, &budget(1 << 20));
        for _ in 0..5 {
            model.check(&mut rng, kind, &folder, &name).await;
        }
    }
}

#[rstest]
#[tokio::test]
async fn no_rows_and_only_nulls_are_indexed(
    #[values(BTree, Bitmap, LabelList, ZoneMap)] kind: IndexKind,
    #[values(0, 16, 21)] len: usize,
) {
    let (place, mut rng) = (Place::new(), Rng::with_seed(4));
    let column = if kind == LabelList { DataType::new_list(Utf8, true) } else { Utf8 };
    let values = random_array(&mut rng, &column, len, Nulls::All, Shape::Random);
    let model = Model::new(&mut rng, values, 0);
    let folder = place.build("index", &params(kind, 8), &model, &budget(1 << 20));
    model.check(&mut rng, kind, &folder, "nulls").await;
}

/// Enough rows for several threads, and for sets that are bitsets.
#[rstest]
#[case(BTree)]
#[case(Bitmap)]
#[tokio::test]
async fn threads_and_spilling_do_not_change_the_rows(#[case] kind: IndexKind) {
    let (place, rows) = (Place::new(), 50_000);
    let word = |row: u64| format!("word {}", (row * row % 1009).min(500));
    let values = Arc::new(StringArray::from_iter_values((0..rows).map(word)));
    let model = Model { values, ids: (0..rows).collect() };
    for (name, memory) in [("held", 1 << 30), ("spilled", 200_000)] {
        let folder = place.build(name, &Params::new(kind), &model, &budget(memory));
        for key in [word(3), "word 500".into()] {
            let expected: Vec<_> = (0..rows).filter(|row| word(*row) == key).collect();
            let lookup = Lookup::In(Arc::new(StringArray::from(vec![key])));
            assert_eq!(found(kind, &folder, lookup).await, expected);
        }
    }
}

#[rstest]
#[case(BTree)]
#[case(Bitmap)]
fn only_a_build_above_its_budget_needs_the_spill_folder(#[case] kind: IndexKind) {
    let place = Place::new();
    let build = |name, memory| {
        let mut options = budget(memory);
        options.spill_folder = place.root.path().join("absent");
        let mut builder =
            pennon_index::builder(&Params::new(kind), &Int32, place.folder(name), &options)?;
        builder.push(&ints(0..1000), &Vec::from_iter(0..1000))?;
        builder.finish()
    };
    build("held", 1 << 20).unwrap();
    let message = build("spilled", 1000).unwrap_err().to_string();
    assert!(message.contains("a spill file in") && message.contains("absent"), "{message}");
}

#[tokio::test]
async fn a_zone_map_leaves_out_the_zones_that_cannot_match() {
    let nan = f64::NAN;
    let values = [1.0, 2.0, 3.0, nan, nan, -nan, 7.0, 9.0].map(Some).into_iter().chain([None; 2]);
    let model =
        Model { values: Arc::new(values.collect::<Float64Array>()), ids: (0..10).collect() };
    let place = Place::new();
    let folder = place.build("index", &params(ZoneMap, 2), &model, &budget(1 << 20));
    let key = |key: f64| Arc::new(Float64Array::from(vec![key])) as ArrayRef;
    let range = |low, high| Lookup::Ranges(vec![(low, high)]);
    let below_3 = range(Bound::Included(key(f64::NEG_INFINITY)), Bound::Excluded(key(3.0)));
    for (lookup, zones) in [
        (Lookup::In(key(8.0)), &[3][..]),
        (Lookup::In(key(5.0)), &[]),
        (Lookup::In(key(nan)), &[1, 2]),
        (below_3, &[0]),
        (range(Bound::Excluded(key(9.0)), Bound::Unbounded), &[1, 2]),
    ] {
        let rows: Vec<_> = zones.iter().flat_map(|zone| [2 * zone, 2 * zone + 1]).collect();
        assert_eq!(found(ZoneMap, &folder, lookup).await, rows);
    }
    let statistics = scalar::statistics(ZoneMap, &folder).await.unwrap();
    assert_eq!(statistics, json!({ "num_zones": 5, "rows_per_zone": 2 }));
    assert_eq!(Params::of_segment(ZoneMap, &folder).await.unwrap(), params(ZoneMap, 2));
    assert_eq!(Params::new(ZoneMap).details(), [8, 0x80, 0x40, 0x10, 0, 0x18, 1]);
}

#[tokio::test]
async fn what_an_index_cannot_do_is_refused_by_name() {
    let list = DataType::new_list(Int32, true);
    for (kind, column) in [
        (BTree, list.clone()),
        (Bitmap, Dictionary(Box::new(Int8), Box::new(Utf8))),
        (LabelList, Int32),
        (LabelList, DataType::new_list(list, true)),
    ] {
        let message = Params::new(kind).check(&column).unwrap_err().to_string();
        assert!(message.contains(&format!("{kind} index needs")), "{message}");
    }
    assert!(ScalarParams::new(BTree).with_zone_rows(0).is_err());
    assert!(ScalarParams::new(Bitmap).with_zone_rows(8).is_err());

    let (place, model) = (Place::new(), Model { values: ints([1]), ids: vec![0] });
    let folder = place.build("index", &Params::new(BTree), &model, &budget(1 << 20));
    for (lookup, expected) in [
        (Lookup::HasAny(ints([1])), "a BTREE index has no HasAny lookup"),
        (Lookup::In(super::longs([1])), "the index has keys of type Int32, not UInt64"),
        (
            Lookup::Ranges(vec![(Bound::Included(ints([1, 2])), Bound::Unbounded)]),
            "a bound has 2 keys, not 1",
        ),
    ] {
        assert_eq!(
            scalar::search(BTree, &folder, &lookup).await.unwrap_err().to_string(),
            expected
        );
    }
}

/// Each batch has a dictionary of its own, so a column can hold more values than any one array.
#[rstest]
#[tokio::test]
async fn more_keys_than_a_dictionary_holds(#[values(2_000, 1 << 20)] memory: usize) {
    let (place, coded) = (Place::new(), Dictionary(Box::new(Int8), Box::new(Int32)));
    let build = |kind: IndexKind, column: &DataType, batch: &dyn Fn(i32) -> ArrayRef| {
        let folder = place.folder(&kind.to_string());
        let mut builder =
            pennon_index::builder(&params(kind, 1), column, folder.clone(), &budget(memory))?;
        for n in 0..300 {
            builder.push(&arrow_cast::cast(&batch(n), column).unwrap(), &[n as u64])?;
        }
        builder.finish().map(|_| folder)
    };
    let zones = build(ZoneMap, &coded, &|n| ints([n])).unwrap();
    assert!(found(ZoneMap, &zones, Lookup::In(ints([299]))).await.contains(&299));

    let list =
        |n| Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(n)])])) as _;
    let error = build(LabelList, &DataType::new_list(coded, true), &list).unwrap_err();
    assert!(error.to_string().contains("more distinct keys than its dictionary"), "{error}");
}
