//! JSON columns: text outside, JSONB in the pages.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeBinaryArray, ListArray, StringArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use pennon_format::FileVersion::{self, V2_0, V2_1, V2_2};
use pennon_format::{Error, run_in_memory};
use pennon_testkit::assert_same;
use rstest::rstest;

use crate::damage::strip_checksums;
use crate::file::version;

/// What pylance 15 stores for `{"a": 1}`.
pub const LANCE_BYTES: &[u8] = b"@\x00\x00\x01\x10\x00\x00\x01 \x00\x00\x02aP\x01";

fn texts<const N: usize>(texts: [Option<&str>; N]) -> ArrayRef {
    Arc::new(StringArray::from(texts.to_vec()))
}

fn json_field(name: &str) -> Field {
    let extension = [("ARROW:extension:name", "arrow.json"), ("ARROW:extension:metadata", "")];
    Field::new(name, DataType::Utf8, true).with_metadata(extension)
}

#[rstest]
fn text_comes_back_compact_with_sorted_keys(#[values(V2_0, V2_1, V2_2)] file_version: FileVersion) {
    let written = texts([Some(r#"{"b": [1.0, -2, "é"], "a": null}"#), None, Some(" null ")]);
    let file = version(file_version).extension("arrow.json").write(&written);
    let expected = texts([Some(r#"{"a":null,"b":[1.0,-2,"é"]}"#), None, Some("null")]);
    assert_same(&file.read_range(0..3).unwrap(), &expected, "read");

    let reader = file.open().unwrap();
    let stored = &reader.schema().unwrap().fields[0];
    assert_eq!(stored.logical_type, "json");
    assert_eq!(stored.text("ARROW:extension:name"), Some("lance.json"));
    assert_eq!(stored.to_arrow().unwrap(), json_field("x"));
    assert!(run_in_memory(reader.statistics(0, &DataType::Utf8), &file.bytes).unwrap().is_none());
}

#[rstest]
fn the_pages_hold_what_lance_stores(#[values(V2_0, V2_1, V2_2)] file_version: FileVersion) {
    let mut file =
        version(file_version).extension("arrow.json").write(&texts([Some(r#"{"a": 1}"#)]));
    file.field = file.field.with_json_as_binary();
    assert_same(
        &file.read_range(0..1).unwrap(),
        &LargeBinaryArray::from(vec![LANCE_BYTES]),
        "JSONB",
    );
}

#[rstest]
fn text_under_a_null_is_not_parsed(#[values(V2_1, V2_2)] file_version: FileVersion) {
    let values = texts([Some("[1]"), Some(""), Some("not json"), None]);
    let nulls = Some(vec![true, false, true, true].into());
    let items = StructArray::new(vec![json_field("doc")].into(), vec![values], nulls);
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let (offsets, nulls) = (OffsetBuffer::from_lengths([2, 1, 1]), vec![true, false, true].into());
    let lists: ArrayRef = Arc::new(ListArray::new(item, offsets, Arc::new(items), Some(nulls)));
    assert_same(&version(file_version).write(&lists).read_range(0..3).unwrap(), &lists, "nested");
}

#[test]
fn invalid_text_is_refused_naming_the_column() {
    let written = texts([Some("1"), Some("{a: 1}")]);
    let error =
        version(V2_2).extension("arrow.json").try_write(&[written]).err().unwrap().to_string();
    assert!(error.starts_with(r#"column "x": "{a: 1}" cannot be stored as JSON"#), "{error}");
}

#[test]
fn damaged_jsonb_is_corrupt() {
    let mut file = version(V2_0).extension("arrow.json").write(&texts([Some(r#"{"a": 1}"#)]));
    strip_checksums(&mut file.bytes);
    let at = file.bytes.windows(LANCE_BYTES.len()).position(|bytes| bytes == LANCE_BYTES).unwrap();
    file.bytes[at + 3] = 0xff;
    assert!(matches!(file.read_range(0..1), Err(Error::Corrupt { .. })));
}
