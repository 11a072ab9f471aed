//! A sample of the types that the format holds.

use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::Field;
use arrow_schema::TimeUnit::*;

/// Every kind of storable type, and typical nestings, each with a name.
pub fn types() -> Vec<(&'static str, DataType)> {
    let list = |item| DataType::new_list(item, true);
    let large_list = |item| DataType::new_large_list(item, true);
    let vector = |item, size| DataType::new_fixed_size_list(item, size, true);
    let dictionary = |key, value| Dictionary(Box::new(key), Box::new(value));
    let point = || members([("x", Int32), ("label", Utf8)]);
    vec![
        ("null", Null),
        ("bool", Boolean),
        ("int8", Int8),
        ("int16", Int16),
        ("int32", Int32),
        ("int64", Int64),
        ("uint8", UInt8),
        ("uint16", UInt16),
        ("uint32", UInt32),
        ("uint64", UInt64),
        ("float16", Float16),
        ("float32", Float32),
        ("float64", Float64),
        ("date32", Date32),
        ("date64", Date64),
        ("time32", Time32(Millisecond)),
        ("time64", Time64(Nanosecond)),
        ("timestamp", Timestamp(Second, None)),
        ("timestamp_city", Timestamp(Nanosecond, Some("America/New_York".into()))),
        ("timestamp_offset", Timestamp(Millisecond, Some("+05:30".into()))),
        ("duration", Duration(Microsecond)),
        ("string", Utf8),
        ("large_string", LargeUtf8),
        ("binary", Binary),
        ("large_binary", LargeBinary),
        ("decimal128_small", Decimal128(5, 2)),
        ("decimal128_full", Decimal128(38, 10)),
        ("decimal256", Decimal256(76, 20)),
        ("fixed_binary_3", FixedSizeBinary(3)),
        ("fixed_binary_300", FixedSizeBinary(300)),
        ("dict_int8_string", dictionary(Int8, Utf8)),
        ("dict_int32_large_string", dictionary(Int32, LargeUtf8)),
        ("dict_uint16_int64", dictionary(UInt16, Int64)),
        ("list_int32", list(Int32)),
        ("list_bool", list(Boolean)),
        ("list_string", list(Utf8)),
        ("list_null", list(Null)),
        ("list_dict", list(dictionary(Int16, Utf8))),
        ("large_list_float64", large_list(Float64)),
        ("large_list_large_binary", large_list(LargeBinary)),
        ("list_list_list", list(large_list(list(Int16)))),
        ("list_vector", list(vector(Float32, 4))),
        ("list_struct", list(point())),
        ("vector_float16", vector(Float16, 8)),
        ("vector_float32_wide", vector(Float32, 96)),
        ("vector_uint8", vector(UInt8, 3)),
        ("vector_bool", vector(Boolean, 5)),
        ("vector_vector", vector(vector(Int32, 2), 3)),
        ("vector_struct", vector(point(), 2)),
        ("struct", point()),
        ("struct_struct", members([("inner", point()), ("flag", Boolean)])),
        ("struct_list", members([("items", list(Utf8)), ("day", Date32)])),
        ("deep", list(members([("a", list(members([("b", list(point()))])))]))),
        ("map_string_int", map(Utf8, Int64)),
        ("map_int_list", map(Int32, list(Utf8))),
        ("map_string_struct", map(Utf8, point())),
        ("list_map", list(map(Utf8, Float32))),
    ]
}

/// Whether the type holds a map or a fixed-size list of structs, which older file versions lack.
pub fn needs_2_2(data_type: &DataType) -> bool {
    match data_type {
        Map(..) => true,
        FixedSizeList(item, _) => holds_struct(item.data_type()),
        List(item) | LargeList(item) => needs_2_2(item.data_type()),
        Struct(members) => members.iter().any(|member| needs_2_2(member.data_type())),
        _ => false,
    }
}

/// Whether the type holds a struct, which cannot be null in file version 2.0.
pub fn holds_struct(data_type: &DataType) -> bool {
    match data_type {
        Struct(_) | Map(..) => true,
        List(item) | LargeList(item) | FixedSizeList(item, _) => holds_struct(item.data_type()),
        _ => false,
    }
}

fn members<const N: usize>(members: [(&str, DataType); N]) -> DataType {
    Struct(members.into_iter().map(|(name, member)| Field::new(name, member, true)).collect())
}

fn map(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}
