use arrow_schema::{DataType, Field as ArrowField, Schema as ArrowSchema};
use rstest::rstest;

use super::*;

fn one_column(data_type: &str) -> ArrowSchema {
    ArrowSchema::new(vec![ArrowField::new("x", data_type.parse().unwrap(), true)])
}

#[rstest]
#[case("Float16", "halffloat")]
#[case("Decimal128(9, -2)", "decimal:128:9:-2")]
#[case("Timestamp(ns, \"+05:30\")", "timestamp:ns:+05:30")]
#[case("Timestamp(s)", "timestamp:s:-")]
#[case("FixedSizeList(3 x FixedSizeList(2 x Int32))", "fixed_size_list:fixed_size_list:int32:2:3")]
#[case("FixedSizeList(2 x Struct(\"a\": Int8))", "fixed_size_list:struct:2")]
#[case("Dictionary(UInt8, LargeUtf8)", "dict:large_string:uint8:false")]
#[case("LargeList(Struct(\"a\": List(Utf8)))", "large_list.struct")]
fn types_survive_the_wire(#[case] data_type: &str, #[case] spelled: &str) {
    let arrow = one_column(data_type);
    let schema = Schema::from_arrow(&arrow).unwrap();
    assert_eq!(schema.fields[0].logical_type, spelled);
    let back = Schema::from_messages(schema.to_messages(), BTreeMap::new()).unwrap();
    assert_eq!(back, schema);
    assert_eq!(back.to_arrow().unwrap(), arrow);
}

#[rstest]
#[case("Interval(DayTime)")]
#[case("FixedSizeList(2 x Utf8)")]
#[case("Dictionary(Int8, Date32)")]
#[case("Struct(\"a\": Int8, \"a\": Int8)")]
fn refusals_name_the_column(#[case] data_type: &str) {
    let error = Schema::from_arrow(&one_column(data_type)).unwrap_err();
    assert!(error.to_string().starts_with("column \"x\": "), "{error}");
}

#[test]
fn only_leaves_own_columns_after_2_0() {
    let members = "Struct(\"p\": Int64, \"q\": List(Int64), \"v\": FixedSizeList(2 x Int32))";
    let schema = Schema::from_arrow(&one_column(members)).unwrap();
    assert_eq!(schema.column_owners(FileVersion::V2_0), [0, 1, 2, 3, 4].map(FieldId));
    assert_eq!(schema.column_owners(FileVersion::V2_2), [1, 3, 4].map(FieldId));
}

#[test]
fn an_unknown_type_is_carried_and_fails_only_its_own_reads() {
    let field = |id, logical_type: &str| pb::file::Field {
        id,
        parent_id: -1,
        logical_type: logical_type.into(),
        encoding: 4,
        ..Default::default()
    };
    let messages = vec![field(0, "quaternion"), field(5, "int8")];
    let schema = Schema::from_messages(messages.clone(), BTreeMap::new()).unwrap();
    assert_eq!(schema.to_messages(), messages);
    assert!(matches!(schema.fields[0].data_type(), Err(Error::Unsupported { .. })));
    assert_eq!(schema.fields[1].data_type(), Ok(DataType::Int8));
}

#[rstest]
#[case::own_parent(vec![(0, 0)])]
#[case::repeated_id(vec![(0, -1), (0, -1)])]
#[case::endless_chain((0..100_000).map(|id| (id, id - 1)).collect())]
fn broken_trees_are_corrupt(#[case] links: Vec<(i32, i32)>) {
    let field = |(id, parent_id)| pb::file::Field { id, parent_id, ..Default::default() };
    let result = Schema::from_messages(links.into_iter().map(field).collect(), BTreeMap::new());
    assert!(matches!(result, Err(Error::Corrupt { .. })));
}

#[test]
fn the_outermost_repeated_name_is_the_one_reported() {
    let inner = one_column("Struct(\"a\": Int8, \"a\": Int8)").fields()[0].clone();
    let error = Schema::from_arrow(&ArrowSchema::new(vec![inner.clone(), inner])).unwrap_err();
    assert_eq!(error.to_string(), "two columns are named \"x\"");
}
