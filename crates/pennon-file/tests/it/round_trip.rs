//! Whatever is written comes back, whole or by any rows.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, DictionaryArray, Int8Array, Int64Array, ListArray, StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use pennon_format::Error;
use pennon_format::FileVersion::{self, V2_1, V2_2};
use pennon_testkit::{
    Nulls, Rng, Shape, assert_same, needs_2_2, random_array, random_ranges, select, types,
};
use rstest::rstest;

use crate::file::{File, version};

pub fn check(file: &File, array: &ArrayRef, rng: &mut Rng, context: &str) {
    let rows = array.len() as u64;
    for ranges in [vec![0..0, 0..rows], random_ranges(rng, rows), random_ranges(rng, rows)] {
        let read = file.read(&ranges).unwrap_or_else(|error| panic!("{context}: {error}"));
        assert_same(&read, &select(array, &ranges), context);
    }
}

#[rstest]
fn every_type_with_every_pattern_of_nulls(
    #[values(V2_1, V2_2)] file_version: FileVersion,
    #[values(Nulls::None, Nulls::Some, Nulls::Runs, Nulls::All)] nulls: Nulls,
) {
    let mut rng = Rng::with_seed(nulls as u64);
    for (name, data_type) in types().iter().filter(|(_, of)| file_version == V2_2 || !needs_2_2(of))
    {
        for shape in Shape::ALL {
            let rows = if shape == Shape::LongText { 150 } else { rng.usize(1..2500) };
            let array = random_array(&mut rng, data_type, rows + 3, nulls, shape).slice(3, rows);
            let cut = rng.usize(..=rows);
            let writer = version(file_version).page_bytes([1 << 23, 1 << 23, 2000][rng.usize(..3)]);
            let file =
                writer.try_write(&[array.slice(0, cut), array.slice(cut, rows - cut)]).unwrap();
            check(&file, &array, &mut rng, &format!("{name}, {shape:?}"));
        }
    }
}

#[rstest]
fn every_type_under_every_setting(
    #[values(
        "structural-encoding=fullzip",
        "structural-encoding=fullzip compression=zstd",
        "structural-encoding=fullzip compression=fsst",
        "structural-encoding=miniblock minichunk-size=1",
        "compression=lz4 bss=on",
        "compression=zstd rle-threshold=1",
        "compression=fsst",
        "compression=none"
    )]
    settings: &str,
) {
    let mut rng = Rng::with_seed(settings.len() as u64);
    for (name, data_type) in types() {
        let (nulls, shape) =
            (Nulls::ALL[rng.usize(..3)], Shape::ALL[rng.usize(..Shape::ALL.len())]);
        let array = random_array(&mut rng, &data_type, 300, nulls, shape);
        let file_version = if needs_2_2(&data_type) || rng.bool() { V2_2 } else { V2_1 };
        let file = version(file_version).settings(settings).write(&array);
        check(&file, &array, &mut rng, &format!("{name}, {nulls:?}, {shape:?}"));
    }
}

fn lists(
    sizes: impl IntoIterator<Item = usize>,
    items: impl FnOnce(usize) -> ArrayRef,
) -> ArrayRef {
    let offsets = OffsetBuffer::from_lengths(sizes);
    let items = items(offsets[offsets.len() - 1] as usize);
    Arc::new(ListArray::new(
        Arc::new(Field::new_list_field(items.data_type().clone(), true)),
        offsets,
        items,
        None,
    ))
}

#[rstest]
fn lists_that_strain_the_chunks(#[values(V2_1, V2_2)] file_version: FileVersion) {
    let rng = &mut Rng::with_seed(7);
    let numbers = |count| {
        Arc::new(Int64Array::from_iter_values((0..count as i64).map(|n| n * 7919))) as ArrayRef
    };
    let flags = |count| {
        Arc::new((0..count).map(|n| Some(n % 3 == 0)).collect::<BooleanArray>()) as ArrayRef
    };
    let sparse = || (0..150_000).map(|row| usize::from(row % 70_000 == 9) * 3);
    let cases = [
        ("long", lists([4096, 0, 1, 1023, 1024, 0, 0, 70_000, 5], numbers)),
        ("sparse", lists(sparse(), flags)),
        ("sparse in one row", lists([1, 149_999], |_| lists(sparse(), numbers))),
    ];
    for (name, array) in cases {
        check(&version(file_version).write(&array), &array, rng, name);
    }
}

#[rstest]
#[case("Struct(\"a\": Int64, \"b\": FixedSizeBinary(3))")]
#[case("Struct(\"a\": Int8, \"b\": Utf8, \"c\": LargeBinary, \"d\": FixedSizeList(3 x Float32))")]
fn packed_structs(#[case] data_type: DataType) {
    let rng = &mut Rng::with_seed(8);
    let dense = random_array(rng, &data_type, 3000, Nulls::None, Shape::Random);
    let (members, columns, _) = StructArray::from(dense.to_data()).into_parts();
    let nulls = (0..3000).map(|_| rng.bool()).collect();
    let nullable: ArrayRef = Arc::new(StructArray::new(members, columns, Some(nulls)));
    for array in [dense, nullable] {
        let file = version(V2_2).settings("packed=true").write(&array);
        assert_eq!(file.open().unwrap().num_columns(), 1);
        check(&file, &array, rng, "packed");
    }
    let holes = random_array(rng, &data_type, 100, Nulls::Some, Shape::Random);
    let error = version(V2_2).settings("packed=true").try_write(&[holes]).err().unwrap();
    assert!(error.to_string().starts_with("column \"x\": member \"a\" has nulls"), "{error}");
}

#[test]
fn more_dictionary_values_than_keys_take_several_arrays() {
    let piece = |first: i64| -> ArrayRef {
        let values = Arc::new(Int64Array::from_iter_values(first..first + 100));
        Arc::new(DictionaryArray::new(Int8Array::from_iter_values(0..100), values))
    };
    let file = version(V2_2).try_write(&[piece(0), piece(100)]).unwrap();
    assert!(matches!(file.read_range(0..200), Err(Error::Overflow { .. })));
    assert_same(&file.read_range(100..200).unwrap(), &piece(100), "second piece");
    assert_eq!(file.read_range(50..150).unwrap().len(), 100);
}

#[test]
fn the_bytes_do_not_depend_on_the_threads() {
    let array =
        random_array(&mut Rng::with_seed(9), &DataType::Utf8, 80_000, Nulls::Some, Shape::Random);
    let [one, four] =
        [1, 4].map(|threads| version(V2_2).page_bytes(300_000).threads(threads).write(&array));
    assert!(one.encodings().len() > 2 && one.bytes == four.bytes);
}

#[rstest]
#[case(
    V2_1,
    "Map(\"entries\": non-null Struct(\"key\": non-null Utf8, \"value\": Int8), unsorted)",
    "",
    "needs file version 2.2"
)]
#[case(V2_2, "Int8", "compression=gzip", "it must be none, lz4, zstd or fsst")]
#[case(V2_2, "LargeBinary", "blob=true", "is a blob column")]
#[case(V2_2, "Struct(\"a\": Boolean)", "packed=true", "cannot be packed")]
fn refusals_name_the_column(
    #[case] file_version: FileVersion,
    #[case] data_type: DataType,
    #[case] settings: &str,
    #[case] cause: &str,
) {
    let nothing = arrow_array::new_empty_array(&data_type);
    let error =
        version(file_version).settings(settings).try_write(&[nothing]).err().unwrap().to_string();
    assert!(error.starts_with("column \"x\"") && error.contains(cause), "{error}");
}
