//! Files that break the format give errors that name them, and never a panic.

use std::ops::Bound;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use pennon_index::IndexKind::{self, *};
use pennon_index::scalar::{self, Lookup};
use pennon_index::{Error, Folder, Params, Result, merge};
use rstest::rstest;

use super::{Place, blobs, budget, counts, input, ints, longs, sets, write};

type Columns = Vec<(&'static str, ArrayRef)>;

/// The files of a sound segment.
fn files(kind: IndexKind) -> Vec<(&'static str, Columns)> {
    let bounds = vec![("min", ints([1, 3])), ("max", ints([2, 4])), ("null_count", counts([0, 0]))];
    let zones = vec![
        ("nan_count", counts([0, 0])),
        ("fragment_id", longs([0, 0])),
        ("zone_start", longs([0, 2])),
        ("zone_length", longs([2, 2])),
    ];
    match kind {
        BTree => vec![
            ("page_lookup.lance", [bounds, vec![("page_idx", counts([0, 1]))]].concat()),
            ("page_data.lance", vec![("values", ints(1..5)), ("ids", longs(0..4))]),
        ],
        Bitmap => {
            let columns = vec![("keys", ints([2, 3])), ("bitmaps", sets(&[&[1], &[2]]))];
            vec![("bitmap_page_lookup.lance", columns)]
        }
        _ => vec![("zonemap.lance", [bounds, zones].concat())],
    }
}

enum Change {
    Column(&'static str, ArrayRef),
    Without(&'static str),
    Metadata(&'static [(&'static str, &'static str)]),
}
use Change::*;

fn segment(place: &Place, kind: IndexKind, change: &Change) -> Folder {
    let folder = place.folder("index");
    for (file, mut columns) in files(kind) {
        let mut metadata = vec![("batch_size", "2")];
        match change {
            Column(name, array) => {
                columns.iter_mut().filter(|it| it.0 == *name).for_each(|it| it.1 = array.clone());
            }
            Without(name) => columns.retain(|column| column.0 != *name),
            Metadata(entries) => metadata.extend(*entries),
        }
        write(&folder, file, &columns, &metadata);
    }
    folder
}

/// Searches the segment and merges it.
async fn outcomes(place: &Place, kind: IndexKind, folder: &Folder) -> [Result<()>; 2] {
    let lookup = Lookup::Ranges(vec![(Bound::Included(ints([2])), Bound::Included(ints([3])))]);
    let (params, inputs) = (Params::new(kind), vec![input(folder, |id| id)]);
    let options = budget(1 << 20);
    [
        scalar::search(kind, folder, &lookup).await.map(drop),
        merge(&params, &DataType::Int32, inputs, place.folder("new"), &options).await.map(drop),
    ]
}

const PARTS: &str = "page_num_per_range_partition";

#[rstest]
#[case(BTree, Without("page_idx"), "it has 3 columns, not 4")]
#[case(BTree, Without("ids"), "it has 1 columns, not 2")]
#[case(BTree, Column("page_idx", counts([0, 9])), "page 1 is not consistent")]
#[case(BTree, Column("null_count", counts([3, 0])), "page 0 is not consistent")]
#[case(BTree, Column("null_count", ints([0, 0])), "not of UInt32")]
#[case(BTree, Column("min", ints([3, 3])), "page 0 is not consistent")]
#[case(BTree, Column("max", longs([2, 4])), "keys of type Int32, not UInt64")]
#[case(BTree, Column("values", ints([2, 1, 3, 4])), "not in order")]
#[case(BTree, Column("values", longs(1..5)), "keys of type UInt64, not Int32")]
#[case(BTree, Column("ids", ints(0..4)), "not of UInt64")]
#[case(BTree, Metadata(&[("batch_size", "0")]), "not a positive number")]
#[case(BTree, Metadata(&[("batch_size", "18446744073709551615")]), "4 rows are not 2 pages")]
#[case(BTree, Metadata(&[("range_partitioned", "true")]), "is malformed")]
#[case(BTree, Metadata(&[("range_partitioned", "true"), (PARTS, "[[0,9]]")]), "have 2 pages")]
#[case(Bitmap, Without("bitmaps"), "it has 1 columns, not 2")]
#[case(Bitmap, Column("bitmaps", ints([1, 2])), "null or not binary")]
#[case(Bitmap, Column("bitmaps", blobs([vec![0xff; 4], vec![]])), "cut short")]
#[case(ZoneMap, Without("zone_start"), "it lacks \"zone_start\"")]
#[case(ZoneMap, Column("zone_length", longs([2, u64::MAX])), "outside any fragment")]
#[case(ZoneMap, Column("fragment_id", longs([0, 1 << 32])), "outside any fragment")]
#[case(ZoneMap, Column("min", ints([3, 3])), "zone 0 are reversed")]
#[case(ZoneMap, Metadata(&[("null_bitmap", "x")]), "not a number")]
#[tokio::test]
async fn it_is_corrupt(#[case] kind: IndexKind, #[case] change: Change, #[case] expected: &str) {
    let place = Place::new();
    for outcome in outcomes(&place, kind, &segment(&place, kind, &change)).await {
        let Err(Error::Format { source: pennon_format::Error::Corrupt { message } }) = outcome
        else {
            panic!("{outcome:?}");
        };
        assert!(message.contains(".lance: ") && message.contains(expected), "{message}");
    }
}

#[rstest]
#[tokio::test]
async fn the_unchanged_files_are_sound(#[values(BTree, Bitmap, ZoneMap)] kind: IndexKind) {
    let place = Place::new();
    for outcome in outcomes(&place, kind, &segment(&place, kind, &Metadata(&[]))).await {
        outcome.unwrap();
    }
}

#[tokio::test]
async fn a_zone_of_billions_of_rows_takes_no_memory() {
    let place = Place::new();
    let folder = segment(&place, ZoneMap, &Column("zone_length", longs([1 << 32, 2])));
    let hits = scalar::search(ZoneMap, &folder, &Lookup::In(ints([1]))).await.unwrap();
    assert_eq!(hits.rows.encode(), crate::row_sets::whole(0..1));
}
