//! File version 2.0: round trips, the bytes that Lance expects, what reads cost, and damage.

use std::slice::from_ref;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int8Array, Int64Array, ListArray, StringArray, StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use deepsize::DeepSizeOf;
use pennon_format::FileVersion::V2_0;
use pennon_format::{Error, run_in_memory};
use pennon_testkit::{
    Nulls, Rng, Shape, assert_same, holds_struct, needs_2_2, random_array, random_ranges, types,
};
use rstest::rstest;

use crate::damage::strip_checksums;
use crate::file::{File, version};
use crate::round_trip::check;

const SETTINGS: [&str; 5] =
    ["", "compression=none", "compression=lz4", "compression=zstd", "compression=fsst"];
const PACKABLE: &str = "Struct(\"a\": Int64, \"b\": FixedSizeBinary(3), \"c\": FixedSizeList(3 x Int16), \"d\": UInt8)";

/// The types that 2.0 holds, with structs that are never null.
fn types_of_2_0() -> impl Iterator<Item = (&'static str, DataType)> {
    fn solid(data_type: &DataType) -> DataType {
        let field = |field: &Arc<Field>| {
            let nullable = !matches!(field.data_type(), DataType::Struct(_));
            Arc::new(Field::new(field.name(), solid(field.data_type()), nullable))
        };
        match data_type {
            DataType::Struct(members) => DataType::Struct(members.iter().map(field).collect()),
            DataType::List(item) => DataType::List(field(item)),
            other => other.clone(),
        }
    }
    types().into_iter().filter(|(_, of)| !needs_2_2(of)).map(|(name, of)| (name, solid(&of)))
}

fn sample(
    rng: &mut Rng,
    data_type: &DataType,
    rows: usize,
    nulls: Nulls,
    shape: Shape,
) -> ArrayRef {
    let array = random_array(rng, data_type, rows, nulls, shape);
    match array.as_struct_opt() {
        Some(array) => {
            Arc::new(StructArray::new(array.fields().clone(), array.columns().into(), None))
        }
        None => array,
    }
}

fn dense(data_type: &str, rows: usize, shape: Shape) -> ArrayRef {
    random_array(&mut Rng::with_seed(1), &data_type.parse().unwrap(), rows, Nulls::None, shape)
}

#[rstest]
fn every_type_comes_back_whole_and_by_any_rows(
    #[values(Nulls::None, Nulls::Some, Nulls::Runs, Nulls::All)] nulls: Nulls,
) {
    let rng = &mut Rng::with_seed(nulls as u64);
    for (name, data_type) in types_of_2_0() {
        for shape in Shape::ALL {
            let rows = if shape == Shape::LongText { 150 } else { rng.usize(1..1500) };
            let array = sample(rng, &data_type, rows + 3, nulls, shape).slice(3, rows);
            let (cut, settings) = (rng.usize(..=rows), SETTINGS[rng.usize(..SETTINGS.len())]);
            let writer =
                version(V2_0).settings(settings).page_bytes([1 << 23, 2000][rng.usize(..2)]);
            let file =
                writer.try_write(&[array.slice(0, cut), array.slice(cut, rows - cut)]).unwrap();
            check(&file, &array, rng, &format!("{name}, {shape:?}, {settings}"));
        }
    }
}

#[test]
fn the_pages_of_one_column_may_differ() {
    let rng = &mut Rng::with_seed(2);
    let shapes = [
        (Nulls::Some, Shape::FewDistinct),
        (Nulls::All, Shape::Random),
        (Nulls::None, Shape::Random),
        (Nulls::None, Shape::Constant),
    ];
    for data_type in ["Utf8", "Int32", "FixedSizeList(2 x Boolean)", "Dictionary(Int16, Utf8)"] {
        let data_type = data_type.parse().unwrap();
        let pieces = shapes.map(|(nulls, shape)| random_array(rng, &data_type, 2048, nulls, shape));
        let file = version(V2_0).page_bytes(4000).try_write(&pieces).unwrap();
        let whole = arrow_select::concat::concat(&pieces.each_ref().map(AsRef::as_ref)).unwrap();
        assert!(file.encodings().len() >= shapes.len());
        check(&file, &whole, rng, &data_type.to_string());
    }
}

/// The buffers of the first page of a column.
fn buffers(file: &File, column: u32) -> Vec<&[u8]> {
    let page = file.open().unwrap().pages(column).unwrap().remove(0);
    page.buffers.iter().map(|place| &file.bytes[place.start as usize..place.end as usize]).collect()
}

fn words(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn four_lists() -> ArrayRef {
    let rows =
        [Some(vec![Some(1), Some(2), Some(3)]), Some(vec![]), None, Some(vec![Some(4), Some(5)])];
    Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rows))
}

#[test]
fn the_bytes_are_those_that_lance_writes() {
    let holds =
        |file: &File, part: &[u8]| file.bytes.windows(part.len()).any(|bytes| bytes == part);
    let text: ArrayRef = Arc::new(StringArray::from(vec![Some("ab"), None, Some(""), Some("c")]));
    let file = version(V2_0).write(&text);
    assert_eq!(buffers(&file, 0), [&words(&[2, 6, 2, 3])[..], b"abc"]);
    assert!(holds(
        &file,
        b"\x32\x1a\x0a\x0c\x12\x0a\x0a\x08\x0a\x06\x0a\x04\x08\x40\x12\x00\
          \x12\x08\x0a\x06\x08\x08\x12\x02\x08\x01\x18\x04"
    ));
    assert!(file.bytes.ends_with(b"\0\0\x03\0LANC"));

    let file = version(V2_0).write(&four_lists());
    assert_eq!(buffers(&file, 0), [words(&[3, 3, 9, 5])]);
    assert!(holds(
        &file,
        b"\x22\x12\x0a\x0c\x12\x0a\x0a\x08\x0a\x06\x0a\x04\x08\x40\x12\x00\x10\x06\x18\x05"
    ));
}

#[test]
fn items_under_a_null_list_are_stepped_over() {
    let mut file = version(V2_0).write(&four_lists());
    strip_checksums(&mut file.bytes);
    assert_eq!(file.bytes[..32], words(&[3, 3, 9, 5]));
    file.bytes[..32].copy_from_slice(&words(&[1, 1, 6 + 3, 5]));
    let read = file.read_range(0..4).unwrap();
    assert_eq!(read.as_list::<i32>().value_offsets(), [0, 1, 1, 1, 3]);
    assert_eq!(read.as_list::<i32>().values().as_primitive::<Int32Type>().values(), &[1, 4, 5]);
}

#[test]
fn a_struct_has_one_page_however_many_its_members_have() {
    let array = dense("List(Struct(\"a\": Int64, \"none\": Struct()))", 3000, Shape::Random);
    let file = version(V2_0).page_bytes(1000).write(&array);
    let pages = |column| file.open().unwrap().pages(column).unwrap().len();
    assert!(pages(0) > 1 && pages(2) > 1);
    assert_eq!((pages(1), pages(3)), (1, 1));
    check(&file, &array, &mut Rng::with_seed(3), "many pages");
}

#[test]
fn a_packed_struct_is_one_column() {
    let array = dense(PACKABLE, 3003, Shape::Random).slice(3, 3000);
    let file = version(V2_0).settings("packed=true").page_bytes(20_000).write(&array);
    assert_eq!(file.open().unwrap().num_columns(), 1);
    check(&file, &array, &mut Rng::with_seed(4), "packed");
}

#[test]
fn a_null_finds_room_beside_as_many_values_as_keys() {
    let keys: Int8Array = (0..=127).map(Some).chain([None]).collect();
    let array: ArrayRef =
        Arc::new(DictionaryArray::new(keys, Arc::new(Int64Array::from_iter_values(0..128))));
    check(&version(V2_0).write(&array), &array, &mut Rng::with_seed(5), "full");
}

#[rstest]
#[case("Utf8", Shape::LongText, "compression=lz4")]
#[case("LargeBinary", Shape::LongText, "compression=zstd compression-level=9")]
#[case("List(Utf8)", Shape::SmallRange, "compression=zstd")]
#[case("Utf8", Shape::SmallRange, "compression=fsst")]
#[case("Utf8", Shape::FewDistinct, "")]
#[case("Int64", Shape::Runs, "compression=zstd")]
fn compression_shrinks_the_file(
    #[case] data_type: &str,
    #[case] shape: Shape,
    #[case] settings: &str,
) {
    let array = dense(data_type, 4000, shape);
    let [plain, small] =
        ["compression=none", settings].map(|with| version(V2_0).settings(with).write(&array));
    assert!(small.bytes.len() < plain.bytes.len() * 2 / 3, "{} bytes", small.bytes.len());
    check(&small, &array, &mut Rng::with_seed(6), settings);
}

#[rstest]
#[case("Struct(\"a\": Int8)", "", "column \"x\": file version 2.0 cannot hold a null struct")]
#[case("List(Struct(\"a\": Int8))", "", "column \"x\": column \"item\": file version 2.0 cannot")]
#[case("FixedSizeList(2 x Struct(\"a\": Int8))", "", "needs file version 2.2")]
#[case("Struct(\"a\": Utf8)", "packed=true", "member \"a\" of type Utf8 cannot be packed")]
fn refusals_name_the_column(
    #[case] data_type: DataType,
    #[case] settings: &str,
    #[case] cause: &str,
) {
    let array = random_array(&mut Rng::with_seed(7), &data_type, 100, Nulls::Some, Shape::Random);
    let error = version(V2_0).settings(settings).try_write(&[array]).err().unwrap().to_string();
    assert!(error.starts_with("column \"x\"") && error.contains(cause), "{error}");
}

#[test]
fn a_null_struct_under_a_null_list_is_no_obstacle() {
    let member = Field::new("a", DataType::Int64, true);
    let values: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let items = StructArray::new(vec![member].into(), vec![values], Some(vec![false, true].into()));
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths([1, 1]);
    let array: ArrayRef =
        Arc::new(ListArray::new(item, offsets, Arc::new(items), Some(vec![false, true].into())));
    assert_same(&version(V2_0).write(&array).read_range(0..2).unwrap(), &array, "hidden");
}

#[rstest]
#[case("Int64", Shape::Random, &[1])]
#[case("FixedSizeList(4 x Float32)", Shape::Random, &[1])]
#[case("Utf8", Shape::FewDistinct, &[1])]
#[case("Utf8", Shape::SmallRange, &[1, 1])]
#[case("Struct(\"a\": Int64, \"b\": Utf8, \"c\": Utf8)", Shape::SmallRange, &[3, 2])]
#[case("List(Int32)", Shape::Random, &[1, 1])]
#[case("List(Utf8)", Shape::SmallRange, &[1, 1, 1])]
fn a_point_read_is_a_small_read_for_each_level(
    #[case] data_type: &str,
    #[case] shape: Shape,
    #[case] reads: &[usize],
) {
    let array = dense(data_type, 20_000, shape);
    let is_empty =
        |row: &usize| array.as_list_opt::<i32>().is_some_and(|l| l.value_length(*row) == 0);
    let row = (9000..).find(|row| !is_empty(row)).unwrap() as u64;
    let (file, rows) = (version(V2_0).write(&array), row..row + 1);
    let reader = file.open().unwrap();
    let plan = reader.plan(&file.field).unwrap();
    let (_, cold) = file.trace(reader.read(&plan, from_ref(&rows)));
    let (_, warm) = file.trace(reader.read(&plan, from_ref(&rows)));
    assert_eq!(cold.len(), reads.len());
    assert_eq!(warm.iter().map(Vec::len).collect::<Vec<_>>(), reads);
    assert!(warm.iter().flatten().all(|range| range.len <= 4096), "{warm:?}");
}

#[test]
fn a_scan_decompresses_each_page_once_and_keeps_only_the_latest() {
    let array = dense("Utf8", 4000, Shape::LongText);
    let file = version(V2_0).settings("compression=lz4").write(&array);
    let reader = file.open().unwrap();
    let (plan, pages) = (reader.plan(&file.field).unwrap(), reader.pages(0).unwrap());
    let mut frames = 0;
    for start in (0..4000).step_by(100) {
        let (_, rounds) = file.trace(reader.read(&plan, from_ref(&(start..start + 100))));
        let is_frame = |at| pages.iter().any(|page| page.buffers[1].start == at);
        frames += rounds.iter().flatten().filter(|range| is_frame(range.offset)).count();
    }
    assert!(pages.len() > 4 && frames == pages.len(), "{frames} reads of {} frames", pages.len());
    assert!((200_000..400_000).contains(&reader.deep_size_of()));
}

#[test]
fn leaves_outside_lists_have_statistics() {
    let array = dense("Struct(\"items\": List(Int64), \"n\": Int64)", 5000, Shape::SmallRange);
    let file = version(V2_0).write(&array);
    let reader = file.open().unwrap();
    let of =
        |column| run_in_memory(reader.statistics(column, &DataType::Int64), &file.bytes).unwrap();
    assert!((0..3).all(|column| of(column).is_none()));
    let zones = of(3).unwrap();
    assert_eq!(zones.lower.as_primitive::<Int64Type>().values(), &[0, 0]);
    assert_eq!(zones.upper.as_primitive::<Int64Type>().values(), &[99, 99]);
}

#[rstest]
fn no_flipped_bit_changes_an_answer(
    #[values("Int32", "List(Utf8)", "Dictionary(Int8, Utf8)")] data_type: &str,
    #[values("", "compression=lz4")] settings: &str,
) {
    let rng = &mut Rng::with_seed(8);
    let array = random_array(rng, &data_type.parse().unwrap(), 12, Nulls::Some, Shape::Random);
    let mut file = version(V2_0).settings(settings).write(&array);
    let mut noticed = 0;
    for at in 0..file.bytes.len() {
        let bit = 1 << rng.u8(..8);
        file.bytes[at] ^= bit;
        match file.read_range(0..12) {
            Ok(read) => assert_same(&read, &array, format_args!("byte {at}")),
            Err(_) => noticed += 1,
        }
        file.bytes[at] ^= bit;
    }
    // Only padding may go unnoticed.
    assert!(file.bytes.len() - noticed < 4 * 64, "{noticed} of {}", file.bytes.len());
}

#[test]
fn offsets_that_go_backwards_and_broken_text_are_corrupt() {
    let text: ArrayRef = Arc::new(StringArray::from(vec!["é", "b", "c"]));
    for ends in [[2, 1, 4], [1, 3, 4], [2, 3, 4 + 5 + 1], [2, 3, u64::MAX]] {
        let mut file = version(V2_0).write(&text);
        strip_checksums(&mut file.bytes);
        file.bytes[..24].copy_from_slice(&words(&ends));
        assert!(matches!(file.read_range(0..3), Err(Error::Corrupt { .. })), "{ends:?}");
    }
}

#[test]
fn files_without_checksums_never_cause_a_panic() {
    let rounds = std::env::var("PENNON_DAMAGE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        for (name, data_type) in types_of_2_0().chain([("packed", PACKABLE.parse().unwrap())]) {
            let (rows, shape) = ([5, 150, 600][rng.usize(..3)], Shape::ALL[rng.usize(..5)]);
            let (nulls, settings) = match name {
                "packed" => (Nulls::None, "packed=true"),
                _ => (Nulls::ALL[rng.usize(..4)], SETTINGS[rng.usize(..SETTINGS.len())]),
            };
            let writer =
                version(V2_0).settings(settings).page_bytes([1 << 23, 1500][rng.usize(..2)]);
            let mut file = writer.write(&sample(rng, &data_type, rows, nulls, shape));
            strip_checksums(&mut file.bytes);
            assert!(!file.open().unwrap().has_checksums());
            let intact = file.bytes.clone();
            // A nested type has its metadata spread over several columns.
            let metadata = if holds_struct(&data_type) { 1500 } else { 400 };
            for _ in 0..100 {
                file.bytes.clone_from(&intact);
                for _ in 0..rng.usize(1..4) {
                    let near = rng.usize(..intact.len().min(metadata));
                    let at =
                        [near, intact.len() - 1 - near, rng.usize(..intact.len())][rng.usize(..3)];
                    file.bytes[at] =
                        [0, 0xff, intact[at] ^ (1 << rng.u8(..8)), rng.u8(..)][rng.usize(..4)];
                }
                file.describe();
                let ranges = random_ranges(rng, rows as u64);
                if let Ok(read) = file.read(&ranges) {
                    read.to_data()
                        .validate_full()
                        .unwrap_or_else(|error| panic!("{name}: {error}"));
                    let wanted: u64 = ranges.iter().map(|range| range.end - range.start).sum();
                    assert_eq!(read.len() as u64, wanted, "{name}");
                }
            }
        }
    }
}
