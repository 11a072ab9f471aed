//! The strings in which the format spells Arrow types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::{self, Microsecond, Millisecond, Nanosecond, Second};
use arrow_schema::{Field, FieldRef};

use super::MAX_DEPTH;
use super::field::{EXTENSION_METADATA, EXTENSION_NAME};
use crate::{Error, Result};

const BFLOAT16: &str = "lance.bfloat16";

static PLAIN: [(&str, DataType); 23] = [
    ("int64", Int64),
    ("string", Utf8),
    ("double", Float64),
    ("int32", Int32),
    ("float", Float32),
    ("bool", Boolean),
    ("null", Null),
    ("int8", Int8),
    ("int16", Int16),
    ("uint8", UInt8),
    ("uint16", UInt16),
    ("uint32", UInt32),
    ("uint64", UInt64),
    ("halffloat", Float16),
    ("large_string", LargeUtf8),
    ("binary", Binary),
    ("large_binary", LargeBinary),
    ("date32:day", Date32),
    ("date64:ms", Date64),
    ("time32:s", Time32(Second)),
    ("time32:ms", Time32(Millisecond)),
    ("time64:us", Time64(Microsecond)),
    ("time64:ns", Time64(Nanosecond)),
];

const UNITS: [(&str, TimeUnit); 4] =
    [("s", Second), ("ms", Millisecond), ("us", Microsecond), ("ns", Nanosecond)];

/// The string for `data_type`, and the Arrow fields that become its children.
pub(super) fn spell(data_type: &DataType) -> Result<(String, &[FieldRef])> {
    let suffix = |item: &Field| if matches!(item.data_type(), Struct(_)) { ".struct" } else { "" };
    let one = std::slice::from_ref;
    Ok(match data_type {
        Struct(members) => ("struct".into(), members),
        List(item) => (format!("list{}", suffix(item)), one(item)),
        LargeList(item) => (format!("large_list{}", suffix(item)), one(item)),
        Map(entries, false) => ("map".into(), one(entries)),
        FixedSizeList(item, size @ 1..) if matches!(item.data_type(), Struct(_)) => {
            (format!("fixed_size_list:struct:{size}"), one(item))
        }
        _ => {
            let refusal =
                || Error::invalid(format_args!("the Lance format cannot hold type {data_type}"));
            (spell_childless(data_type).ok_or_else(refusal)?, &[])
        }
    })
}

fn spell_childless(data_type: &DataType) -> Option<String> {
    let unit = |unit| UNITS.iter().find(|(_, other)| other == unit).map(|(name, _)| name);
    Some(match data_type {
        Decimal128(precision, scale) => format!("decimal:128:{precision}:{scale}"),
        Decimal256(precision, scale) => format!("decimal:256:{precision}:{scale}"),
        FixedSizeBinary(size @ 1..) => format!("fixed_size_binary:{size}"),
        Timestamp(u, zone) => format!("timestamp:{}:{}", unit(u)?, zone.as_deref().unwrap_or("-")),
        Duration(u) => format!("duration:{}", unit(u)?),
        FixedSizeList(item, size @ 1..) if is_fixed_width(item.data_type()) => {
            match item.metadata().get(EXTENSION_NAME) {
                Some(name) if name == BFLOAT16 => format!("fixed_size_list:{BFLOAT16}:{size}"),
                _ => format!("fixed_size_list:{}:{size}", spell_childless(item.data_type())?),
            }
        }
        Dictionary(key, value) if key.is_dictionary_key_type() => {
            // The string is split at its colons, so the value's type cannot have one.
            let value = spell_childless(value).filter(|value| !value.contains(':'))?;
            format!("dict:{value}:{}:false", spell_childless(key)?)
        }
        _ => PLAIN.iter().find(|(_, other)| other == data_type)?.0.into(),
    })
}

fn is_fixed_width(data_type: &DataType) -> bool {
    match data_type {
        FixedSizeList(item, _) => is_fixed_width(item.data_type()),
        other => other.is_primitive() || matches!(other, Boolean | FixedSizeBinary(_)),
    }
}

/// The type that `text` spells, given the field's children.
pub(super) fn parse(text: &str, children: Vec<FieldRef>) -> Result<DataType> {
    if text == "struct" {
        return Ok(Struct(children.into()));
    }
    let parsed = match (text, &children[..]) {
        ("list" | "list.struct", [item]) => Some(List(item.clone())),
        ("large_list" | "large_list.struct", [item]) => Some(LargeList(item.clone())),
        ("map", [entries]) => matches!(entries.data_type(), Struct(pair) if pair.len() == 2)
            .then(|| Map(entries.clone(), false)),
        (_, [item]) => text
            .strip_prefix("fixed_size_list:struct:")
            .and_then(positive)
            .map(|size| FixedSizeList(item.clone(), size)),
        (_, []) => parse_childless(text, 0),
        _ => None,
    };
    parsed.ok_or_else(|| Error::unsupported(format_args!("type {text:?} is unknown to pennon")))
}

fn parse_childless(text: &str, depth: usize) -> Option<DataType> {
    if let Some((_, plain)) = PLAIN.iter().find(|(name, _)| *name == text) {
        return Some(plain.clone());
    }
    let unit = |name| UNITS.iter().find(|(other, _)| *other == name).map(|(_, unit)| *unit);
    let inner = |text| (depth < MAX_DEPTH).then(|| parse_childless(text, depth + 1)).flatten();
    match text.split_once(':').unwrap_or((text, "")) {
        ("json", "") if depth == 0 => Some(Utf8),
        ("blob", "") => Some(LargeBinary),
        ("duration", name) => unit(name).map(Duration),
        ("fixed_size_binary", size) => positive(size).map(FixedSizeBinary),
        ("timestamp", rest) => {
            let (name, zone) = rest.split_once(':').unwrap_or((rest, "-"));
            Some(Timestamp(unit(name)?, (zone != "-").then(|| zone.into())))
        }
        ("decimal", rest) => {
            let (bits, rest) = rest.split_once(':')?;
            let (precision, scale) = rest.split_once(':')?;
            match (bits, precision.parse().ok()?, scale.parse().ok()?) {
                ("128", precision @ 1..=38, scale) => Some(Decimal128(precision, scale)),
                ("256", precision @ 1..=76, scale) => Some(Decimal256(precision, scale)),
                _ => None,
            }
        }
        ("fixed_size_list", rest) => {
            let (item, size) = rest.rsplit_once(':')?;
            let item = if item == BFLOAT16 {
                let extension = [(EXTENSION_NAME, BFLOAT16), (EXTENSION_METADATA, "")];
                let extension = HashMap::from(extension.map(|(k, v)| (k.to_owned(), v.to_owned())));
                Field::new_list_field(FixedSizeBinary(2), true).with_metadata(extension)
            } else {
                Field::new_list_field(inner(item).filter(is_fixed_width)?, true)
            };
            Some(FixedSizeList(Arc::new(item), positive(size)?))
        }
        ("dict", rest) => {
            let (value, key) = rest.rsplit_once(':')?.0.rsplit_once(':')?;
            let value = inner(value).filter(|value| !matches!(value, Dictionary(..)))?;
            let key = inner(key).filter(DataType::is_dictionary_key_type)?;
            Some(Dictionary(Box::new(key), Box::new(value)))
        }
        _ => None,
    }
}

fn positive(text: &str) -> Option<i32> {
    text.parse().ok().filter(|size| *size > 0)
}

/// The value of `Field.encoding`, which only version 0.1 reads but every writer fills in.
pub(super) fn legacy_encoding(data_type: &DataType) -> i32 {
    match data_type {
        Null | Struct(_) => 0,
        Utf8 | LargeUtf8 | Binary | LargeBinary => 2,
        Dictionary(..) => 3,
        _ => 1,
    }
}
