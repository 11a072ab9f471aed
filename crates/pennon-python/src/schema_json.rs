//! Arrow schemas in pylance's JSON, whose types without children are spelled as in the format.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use pennon::engine::Schema as Stored;
use pennon_format::pb::file as pb;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::error::{OrRaise, invalid};
use crate::ffi::{Exporter, import_schema};

#[pyfunction]
pub(crate) fn schema_to_json(schema: &Bound<'_, PyAny>) -> PyResult<String> {
    let schema = import_schema(schema)?;
    let described = json!({ "fields": describe_all(schema.fields())? });
    Ok(with_metadata(described, schema.metadata().iter()).to_string())
}

#[pyfunction]
pub(crate) fn json_to_schema(py: Python<'_>, text: &str) -> PyResult<Py<PyAny>> {
    // The parser bounds the depth.
    let described: Value = serde_json::from_str(text).map_err(invalid)?;
    let schema = Schema::new_with_metadata(read_all(&described)?, read_metadata(&described)?);
    Ok(Exporter::new(py, Arc::new(schema))?.twin)
}

fn with_metadata<'a>(
    mut described: Value,
    entries: impl Iterator<Item = (&'a String, &'a String)>,
) -> Value {
    entries.for_each(|(key, value)| described["metadata"][key] = value.as_str().into());
    described
}

fn describe_all(fields: &[FieldRef]) -> PyResult<Vec<Value>> {
    let describe = |field: &FieldRef| {
        let kind = describe_type(field.data_type())?;
        let described =
            json!({ "name": field.name(), "type": kind, "nullable": field.is_nullable() });
        Ok(with_metadata(described, field.metadata().iter()))
    };
    fields.iter().map(describe).collect()
}

fn describe_type(kind: &DataType) -> PyResult<Value> {
    let item = |item| describe_all(std::slice::from_ref(item));
    Ok(match kind {
        DataType::Struct(members) => json!({ "type": "struct", "fields": describe_all(members)? }),
        DataType::List(of) => json!({ "type": "list", "fields": item(of)? }),
        DataType::LargeList(of) => json!({ "type": "large_list", "fields": item(of)? }),
        DataType::FixedSizeList(of, length) => {
            json!({ "type": "fixed_size_list", "fields": item(of)?, "length": length })
        }
        DataType::FixedSizeBinary(length) => {
            json!({ "type": "fixed_size_binary", "length": length })
        }
        DataType::Map(..) => return Err(invalid("this JSON cannot describe a map")),
        _ => {
            let holder = Schema::new(vec![Field::new("value", kind.clone(), true)]);
            json!({ "type": Stored::from_arrow(&holder).or_raise()?.fields[0].logical_type })
        }
    })
}

/// The entry `key`, if it is of the kind that `read` takes.
fn entry<'a, T>(of: &'a Value, key: &str, read: impl Fn(&'a Value) -> Option<T>) -> PyResult<T> {
    read(&of[key]).ok_or_else(|| invalid(format_args!("the schema's JSON lacks a valid {key:?}")))
}

fn read_metadata(described: &Value) -> PyResult<std::collections::HashMap<String, String>> {
    let pair = |(key, value): (&String, &Value)| Some((key.clone(), value.as_str()?.into()));
    entry(described, "metadata", |entries| match entries {
        Value::Null => Some(Default::default()),
        _ => entries.as_object()?.iter().map(pair).collect(),
    })
}

fn read_all(parent: &Value) -> PyResult<Vec<Field>> {
    let read = |field| {
        let name = entry(field, "name", Value::as_str)?;
        let nullable = entry(field, "nullable", Value::as_bool)?;
        let bare = Field::new(name, read_type(&field["type"])?, nullable);
        Ok(bare.with_metadata(read_metadata(field)?))
    };
    entry(parent, "fields", Value::as_array)?.iter().map(read).collect()
}

fn read_type(kind: &Value) -> PyResult<DataType> {
    let length = || entry(kind, "length", |length| i32::try_from(length.as_u64()?).ok());
    let item = || match <[Field; 1]>::try_from(read_all(kind)?) {
        Ok([item]) => Ok(Arc::new(item)),
        Err(_) => Err(invalid("in the schema's JSON, a list must have one field")),
    };
    Ok(match entry(kind, "type", Value::as_str)? {
        "struct" => DataType::Struct(read_all(kind)?.into()),
        "list" => DataType::List(item()?),
        "large_list" => DataType::LargeList(item()?),
        "fixed_size_list" => DataType::FixedSizeList(item()?, length()?),
        "fixed_size_binary" => DataType::FixedSizeBinary(length()?),
        spelled => {
            let (name, logical_type) = ("value".into(), spelled.into());
            let holder = pb::Field { name, logical_type, parent_id: -1, ..Default::default() };
            let stored = Stored::from_messages(vec![holder], Default::default());
            stored.map_err(invalid)?.fields[0].data_type().or_raise()?
        }
    })
}
