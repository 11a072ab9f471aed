//! Segments that pylance wrote, and the layouts of its other versions and build paths.

use std::ops::Bound;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, Float32Array};
use arrow_schema::DataType;
use pennon_index::IndexKind::{self, *};
use pennon_index::scalar::{self, Lookup};
use pennon_index::{Cache, Folder, Params, merge};
use pennon_io::Store;
use pennon_testkit::{Rng, assert_same};
use rstest::rstest;

use super::model::Model;
use super::{Place, blobs, budget, counts, found, input, ints, longs, params, sets, write};
use crate::row_sets::whole;

fn fixture(name: &str) -> Folder {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/scalar");
    Folder::new(Store::local(root).unwrap(), name, Cache::new(1 << 20))
}

async fn column(folder: &Folder, file: &str, name: &str) -> ArrayRef {
    let file = folder.open(file).await.unwrap();
    let all = 0..file.rows();
    file.read(file.column(name).unwrap(), std::slice::from_ref(&all)).await.unwrap()
}

/// Checks a segment, and a copy of it made by a merge.
async fn check_and_copy(kind: IndexKind, folder: &Folder, model: &Model) {
    let (place, mut rng) = (Place::new(), Rng::with_seed(5));
    let (params, copy) = (Params::of_segment(kind, folder).await.unwrap(), place.folder("copy"));
    let inputs = vec![input(folder, |id| id)];
    merge(&params, model.values.data_type(), inputs, copy.clone(), &budget(4_000)).await.unwrap();
    for folder in [folder, &copy].repeat(4) {
        model.check(&mut rng, kind, folder, &folder.to_string()).await;
    }
}

#[rstest]
#[case(BTree, "btree-float", &["min", "max", "null_count", "page_idx"])]
#[case(BTree, "btree-word", &["min", "max", "null_count", "page_idx"])]
#[case(Bitmap, "bitmap-price", &["keys", "bitmaps"])]
#[case(LabelList, "labellist-tags", &["keys", "bitmaps"])]
#[case(ZoneMap, "zonemap-float", &[])]
#[case(ZoneMap, "zonemap-coded", &[])]
#[tokio::test]
async fn pylance_agrees(#[case] kind: IndexKind, #[case] name: &str, #[case] same: &[&str]) {
    let (rows, theirs) = (fixture(""), fixture(name));
    let ids = column(&rows, "rows.lance", "_rowaddr").await;
    let values = column(&rows, "rows.lance", name.split_once('-').unwrap().1).await;
    let model = Model { values, ids: ids.as_primitive::<UInt64Type>().values().to_vec() };
    check_and_copy(kind, &theirs, &model).await;

    let place = Place::new();
    let ours = place.build("ours", &params(kind, 8), &model, &budget(1 << 20));
    let file = if kind == BTree { "page_lookup.lance" } else { "bitmap_page_lookup.lance" };
    for name in same {
        assert_same(&column(&ours, file, name).await, &column(&theirs, file, name).await, name);
        let statistics = async |folder| scalar::statistics(kind, folder).await.unwrap();
        assert_eq!(statistics(&ours).await, statistics(&theirs).await);
    }
}

#[tokio::test]
async fn a_btree_may_be_split_by_range() {
    let place = Place::new();
    let (folder, values) = (place.folder("parts"), [None, Some(1), Some(4), Some(4), Some(6)]);
    let part = |name, rows: std::ops::Range<usize>| {
        let ids = longs(rows.clone().map(|row| row as u64));
        write(&folder, name, &[("values", ints(values[rows].to_vec())), ("ids", ids)], &[]);
    };
    part("part_7_page_data.lance", 0..3);
    part("part_2_page_data.lance", 3..5);
    let lookup = [
        ("min", ints([None, Some(4), Some(4)])),
        ("max", ints([1, 4, 6])),
        ("null_count", counts([1, 0, 0])),
        ("page_idx", counts(0..3)),
    ];
    let metadata = [
        ("batch_size", "2"),
        ("range_partitioned", "true"),
        ("page_num_per_range_partition", "[[7,2],[3,0],[2,1]]"),
    ];
    write(&folder, "page_lookup.lance", &lookup, &metadata);
    check_and_copy(BTree, &folder, &Model { values: ints(values), ids: (0..5).collect() }).await;
}

#[tokio::test]
async fn a_btree_may_keep_the_names_of_its_only_part() {
    let (place, mut rng) = (Place::new(), Rng::with_seed(6));
    let model = Model::random(&mut rng, &DataType::Int64, 50, 0);
    place.build("part", &params(BTree, 8), &model, &budget(1 << 20));
    let path = place.root.path().join("part");
    for name in ["page_lookup.lance", "page_data.lance"] {
        std::fs::rename(path.join(name), path.join(format!("part_9_{name}"))).unwrap();
    }
    check_and_copy(BTree, &place.folder("part"), &model).await;
}

#[tokio::test]
async fn the_keys_of_a_bitmap_may_come_in_any_order() {
    let place = Place::new();
    let (folder, keys) = (place.folder("index"), ints([Some(5), None, Some(-1), Some(3), Some(5)]));
    let columns = [("keys", keys.clone()), ("bitmaps", sets(&[&[0], &[1], &[2], &[3], &[4]]))];
    write(&folder, "bitmap_page_lookup.lance", &columns, &[]);
    check_and_copy(Bitmap, &folder, &Model { values: keys, ids: (0..5).collect() }).await;
}

#[tokio::test]
async fn whole_fragments_and_unknown_null_lists_are_searched_but_not_merged() {
    let place = Place::new();
    let folder = place.folder("index");
    let columns = [("keys", ints([1])), ("bitmaps", blobs([whole(0..1000)]))];
    write(&folder, "bitmap_page_lookup.lance", &columns, &[]);
    let hits = scalar::search(LabelList, &folder, &Lookup::HasAll(ints([1]))).await.unwrap();
    assert_eq!(hits.rows.len(), 1000 << 32);
    assert_eq!(scalar::nulls(LabelList, &folder).await.unwrap(), None);

    let list = DataType::new_list(DataType::Int32, true);
    for (kind, column, expected) in
        [(Bitmap, DataType::Int32, "whole fragments"), (LabelList, list, "lacks its null lists")]
    {
        let (params, inputs) = (Params::new(kind), vec![input(&folder, |id| id)]);
        let merged = merge(&params, &column, inputs, place.folder("new"), &budget(1 << 20)).await;
        assert!(merged.unwrap_err().to_string().contains(expected));
    }
}

#[tokio::test]
async fn a_zone_map_of_version_0_hides_its_maximum_and_its_nulls() {
    let floats = |values: &[f32]| Arc::new(Float32Array::from(values.to_vec())) as ArrayRef;
    let place = Place::new();
    let folder = place.folder("index");
    let columns = [
        ("min", floats(&[1.0, 5.0, f32::NAN])),
        ("max", floats(&[2.0, f32::NAN, f32::NAN])),
        ("null_count", counts([1, 0, 0])),
        ("nan_count", counts([0, 1, 1])),
        ("fragment_id", longs([0, 0, 0])),
        ("zone_start", longs([0, 3, 6])),
        ("zone_length", longs([3, 3, 1])),
    ];
    write(&folder, "zonemap.lance", &columns, &[("rows_per_zone", "8192")]);
    assert_eq!(found(ZoneMap, &folder, Lookup::In(floats(&[99.0]))).await, [3, 4, 5, 6]);
    let low =
        Lookup::Ranges(vec![(Bound::Included(floats(&[0.0])), Bound::Excluded(floats(&[5.0])))]);
    assert_eq!(found(ZoneMap, &folder, low).await, [0, 1, 2, 6]);

    let hits = scalar::search(ZoneMap, &folder, &Lookup::IsNull).await.unwrap();
    assert_eq!((Vec::from_iter(hits.rows.iter()), hits.exact), (vec![0, 1, 2], false));
    assert_eq!(scalar::nulls(ZoneMap, &folder).await.unwrap(), None);
}
