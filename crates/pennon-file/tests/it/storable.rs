//! Types that the format lacks become the nearest that it has, with their values.

use std::sync::Arc;

use arrow_array::types::{Int16Type, Int32Type};
use arrow_array::*;
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, Schema};
use pennon_file::storable;
use pennon_format::FileVersion::{self, V2_0, V2_1, V2_2};
use pennon_format::{Error, Result};
use pennon_testkit::{Nulls, Rng, Shape, assert_same, random_array, types};
use rstest::rstest;

use crate::file::version;
use crate::json::LANCE_BYTES;

fn stored_field(field: Field, file_version: FileVersion) -> Result<Field> {
    Ok(storable::schema(&Schema::new(vec![field]), file_version)?.field(0).clone())
}

fn convert(field: Field, array: ArrayRef) -> Result<RecordBatch> {
    let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![array]).unwrap();
    storable::batch(&batch, &Arc::new(storable::schema(&batch.schema(), V2_2)?))
}

#[rstest]
#[case("Utf8View", V2_0, "Utf8")]
#[case("Struct(\"a\": non-null BinaryView)", V2_2, "Struct(\"a\": non-null Binary)")]
#[case("ListView(Decimal32(5, 2), field: 'x')", V2_2, "List(Decimal128(5, 2), field: 'x')")]
#[case("LargeListView(Decimal64(12, 0))", V2_2, "LargeList(Decimal128(12, 0))")]
#[case("Dictionary(Int8, Utf8View)", V2_2, "Dictionary(Int8, Utf8)")]
#[case("Dictionary(Int8, Boolean)", V2_2, "Dictionary(Int8, Boolean)")]
#[case("Dictionary(Int8, Null)", V2_2, "Null")]
#[case("Dictionary(Int8, Date32)", V2_2, "Date32")]
#[case("Dictionary(Int8, List(Dictionary(Int8, Utf8)))", V2_2, "List(Dictionary(Int8, Utf8))")]
#[case("FixedSizeBinary(0)", V2_2, "Binary")]
#[case("FixedSizeList(0 x Int8)", V2_2, "List(Int8)")]
#[case("FixedSizeList(2 x Utf8)", V2_2, "List(Utf8)")]
#[case("FixedSizeList(2 x Null)", V2_2, "List(Null)")]
#[case("FixedSizeList(2 x non-null Int8, field: 'x')", V2_2, "FixedSizeList(2 x Int8)")]
#[case("FixedSizeList(2 x Struct(\"a\": Int8))", V2_1, "List(Struct(\"a\": Int8))")]
#[case(
    "FixedSizeList(3 x FixedSizeList(2 x Struct(\"a\": Int8)))",
    V2_2,
    "List(FixedSizeList(2 x Struct(\"a\": Int8)))"
)]
#[case(
    "Map(\"e\": non-null Struct(\"k\": non-null Utf8View, \"v\": Int8), sorted)",
    V2_2,
    "Map(\"e\": non-null Struct(\"k\": non-null Utf8, \"v\": Int8), unsorted)"
)]
fn the_nearest_type(
    #[case] given: DataType,
    #[case] file_version: FileVersion,
    #[case] stored: DataType,
) {
    let field = |data_type| Field::new("x", data_type, true).with_metadata([("unit", "µs")]);
    assert_eq!(stored_field(field(given.clone()), file_version).unwrap(), field(stored.clone()));

    let schema = |data_type| Arc::new(Schema::new(vec![field(data_type)]));
    for rows in [0, 3] {
        let nulls = RecordBatch::try_new(schema(given.clone()), vec![new_null_array(&given, rows)]);
        let converted = storable::batch(&nulls.unwrap(), &schema(stored.clone())).unwrap();
        assert_same(converted.column(0), &new_null_array(&stored, rows), "nulls");
    }
}

#[rstest]
#[case("x", "Interval(DayTime)", V2_2, "column \"x\": the Lance format cannot hold type Interval")]
#[case("x", "List(Interval(YearMonth))", V2_2, "column \"x\": column \"item\": the Lance format")]
#[case("x", "Struct(\"a\": Int8, \"a\": Int8)", V2_2, "column \"x\": two columns are named \"a\"")]
#[case(
    "x",
    "Map(\"e\": non-null Struct(\"k\": non-null Utf8View, \"v\": Int8), sorted)",
    V2_1,
    "column \"x\": file version 2.1 cannot hold maps"
)]
#[case("a.b", "Int8", V2_2, "column \"a.b\": Lance does not allow '.'")]
#[case("a`b", "Int8", V2_2, "column \"a`b\": Lance does not allow '`'")]
#[case("", "Int8", V2_2, "column 1 has no name")]
fn refusals_name_the_column(
    #[case] name: &str,
    #[case] data_type: DataType,
    #[case] file_version: FileVersion,
    #[case] start: &str,
) {
    let error = stored_field(Field::new(name, data_type, true), file_version).unwrap_err();
    assert!(
        matches!(&error, Error::InvalidInput { message } if message.starts_with(start)),
        "{error}"
    );
}

#[test]
fn what_the_format_holds_is_shared_not_copied() {
    for (name, data_type) in types() {
        let array = random_array(&mut Rng::with_seed(1), &data_type, 9, Nulls::Some, Shape::Random);
        let converted = convert(Field::new("x", data_type, true), array.clone()).unwrap();
        assert!(Arc::ptr_eq(converted.column(0), &array), "{name}");
    }
}

#[test]
fn values_survive_at_any_slice_and_in_a_file() {
    let item = |data_type| Arc::new(Field::new_list_field(data_type, true));
    let words = vec![Some("a"), None, Some("longer than twelve bytes"), Some("")];
    let views = || Arc::new(StringViewArray::from(words.clone()));
    let text =
        |picks: &[usize]| Arc::new(picks.iter().map(|at| words[*at]).collect::<StringArray>());
    let nulls = || Some(vec![true, false, true, true].into());
    let lists = |sizes: [usize; 4], picks: &[usize]| {
        let offsets = arrow_buffer::OffsetBuffer::from_lengths(sizes);
        Arc::new(ListArray::new(item(DataType::Utf8), offsets, text(picks), nulls()))
    };
    let keys = || Int8Array::from(vec![Some(2), None, Some(0), Some(2)]);
    let decimals = [Some(-7), None, Some(99_999), Some(0)];
    let cases: [(ArrayRef, ArrayRef); 9] = [
        (views(), text(&[0, 1, 2, 3])),
        (
            Arc::new(
                Decimal32Array::from(decimals.to_vec()).with_precision_and_scale(5, 2).unwrap(),
            ),
            Arc::new(
                Decimal128Array::from_iter(decimals.map(|value| value.map(i128::from)))
                    .with_precision_and_scale(5, 2)
                    .unwrap(),
            ),
        ),
        (
            Arc::new(
                RunArray::<Int16Type>::try_new(&vec![2, 3, 4].into(), &views().slice(0, 3))
                    .unwrap(),
            ),
            text(&[0, 0, 1, 2]),
        ),
        (
            Arc::new(ListViewArray::new(
                item(DataType::Utf8View),
                vec![2, 0, 0, 1].into(),
                vec![2, 4, 3, 0].into(),
                views(),
                nulls(),
            )),
            lists([2, 0, 3, 0], &[2, 3, 0, 1, 2]),
        ),
        (
            Arc::new(ListArray::new(
                item(DataType::Utf8View),
                arrow_buffer::OffsetBuffer::from_lengths([1, 1, 0, 2]),
                views(),
                nulls(),
            )),
            lists([1, 0, 0, 2], &[0, 2, 3]),
        ),
        (
            Arc::new(FixedSizeListArray::new(item(DataType::Utf8View), 1, views(), nulls())),
            lists([1, 0, 1, 1], &[0, 2, 3]),
        ),
        (
            Arc::new(DictionaryArray::new(keys(), views())),
            Arc::new(DictionaryArray::new(keys(), text(&[0, 1, 2]))),
        ),
        (
            Arc::new(DictionaryArray::new(keys(), lists([1, 0, 2, 0], &[3, 0, 2]))),
            lists([2, 0, 1, 2], &[0, 2, 3, 0, 2]),
        ),
        (
            Arc::new(DictionaryArray::new(keys(), Arc::new(Date32Array::from(vec![5, 6, 7])))),
            Arc::new(Date32Array::from(vec![Some(7), None, Some(5), Some(7)])),
        ),
    ];
    for (given, expected) in cases {
        for (start, len) in [(0, 4), (1, 3), (1, 1), (2, 1), (3, 1)] {
            let field = Field::new("x", given.data_type().clone(), true);
            let stored = convert(field, given.slice(start, len)).unwrap().column(0).clone();
            let read = version(V2_2).write(&stored).read_range(0..len as u64).unwrap();
            assert_same(&read, &expected.slice(start, len), given.data_type());
        }
    }
}

#[test]
fn json_of_any_storage_becomes_text() {
    let cases: [(&str, ArrayRef); 3] = [
        ("arrow.json", Arc::new(LargeStringArray::from(vec![r#"{"a":1}"#]))),
        ("arrow.json", Arc::new(StringViewArray::from(vec![r#"{"a":1}"#]))),
        ("lance.json", Arc::new(LargeBinaryArray::from(vec![LANCE_BYTES]))),
    ];
    for (extension, array) in cases {
        let field = Field::new("x", array.data_type().clone(), true);
        let batch =
            convert(field.with_metadata([("ARROW:extension:name", extension)]), array).unwrap();
        assert_eq!(batch.schema().field(0).extension_type_name(), Some("arrow.json"));
        assert_same(batch.column(0), &StringArray::from(vec![r#"{"a":1}"#]), extension);
    }
}

#[test]
fn a_null_that_was_hidden_in_a_run_is_refused_where_none_is_allowed() {
    let runs =
        RunArray::<Int32Type>::try_new(&vec![2].into(), &Int8Array::from(vec![None])).unwrap();
    let error =
        convert(Field::new("x", runs.data_type().clone(), false), Arc::new(runs)).unwrap_err();
    assert!(
        matches!(&error, Error::InvalidInput { message } if message.contains("'x'")),
        "{error}"
    );
}

#[test]
fn views_of_over_2_gib_come_in_pieces() {
    // Every row is the same mebibyte. Only the first piece is made, and it is the first row.
    let block = Buffer::from_vec(vec![0u8; 1 << 20]);
    let views = vec![arrow_array::builder::make_view(&block, 0, 0); 2048];
    let huge: ArrayRef = Arc::new(BinaryViewArray::new(views.into(), vec![block], None));
    let item = Arc::new(Field::new_list_field(DataType::BinaryView, true));
    let lists =
        ListArray::new(item, arrow_buffer::OffsetBuffer::from_lengths([1, 2047]), huge, None);
    let batch = RecordBatch::try_from_iter([("x", Arc::new(lists) as ArrayRef)]).unwrap();
    let stored = Arc::new(storable::schema(&batch.schema(), V2_2).unwrap());
    assert!(matches!(storable::batch(&batch, &stored), Err(Error::Overflow { .. })));
    assert_eq!(storable::batches(&batch, &stored).next().unwrap().unwrap().num_rows(), 1);
}

#[test]
fn a_list_of_structs_without_members_needs_version_2_0() {
    let array = new_null_array(&"List(Struct())".parse().unwrap(), 2);
    let error = version(V2_2).try_write(std::slice::from_ref(&array)).err().unwrap().to_string();
    assert!(error.starts_with("column \"x\"") && error.contains("without members"), "{error}");
    assert_same(&version(V2_0).write(&array).read_range(0..2).unwrap(), &array, "2.0");
}
