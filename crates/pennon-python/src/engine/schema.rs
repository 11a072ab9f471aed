//! Schemas with field ids. Python holds one as the format's `Schema` message.

use std::sync::Arc;

use pennon::FileVersion;
use pennon::engine::Schema;
use pennon_file::storable;
use pennon_format::pb::file as pb;
use prost::Message;
use pyo3::prelude::*;

use crate::error::{OrRaise, invalid};
use crate::ffi::{Exporter, import_schema};

pub(crate) fn encode(schema: &Schema) -> Vec<u8> {
    pb::Schema { fields: schema.to_messages(), metadata: schema.metadata.clone() }.encode_to_vec()
}

pub(crate) fn decode(stored: &[u8]) -> PyResult<Schema> {
    let message = pb::Schema::decode(stored).map_err(invalid)?;
    Schema::from_messages(message.fields, message.metadata).map_err(invalid)
}

fn export(py: Python<'_>, schema: &Schema) -> PyResult<Py<PyAny>> {
    Ok(Exporter::new(py, Arc::new(schema.to_arrow().or_raise()?))?.twin)
}

/// Numbers the fields from 0, with the types in which a write would store them.
pub(crate) fn import(schema: &Bound<'_, PyAny>, version: FileVersion) -> PyResult<Schema> {
    Schema::from_arrow(&storable::schema(&import_schema(schema)?, version).or_raise()?).or_raise()
}

#[pyfunction]
pub(crate) fn number_schema(schema: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    Ok(encode(&import(schema, FileVersion::default())?))
}

#[pyfunction]
pub(crate) fn arrow_schema(py: Python<'_>, stored: &[u8]) -> PyResult<Py<PyAny>> {
    export(py, &decode(stored)?)
}

#[pyfunction]
pub(crate) fn schema_fields(stored: &[u8]) -> PyResult<Vec<Field>> {
    Ok(decode(stored)?.fields.into_iter().map(Field).collect())
}

#[pyfunction]
pub(crate) fn primary_key(stored: &[u8]) -> PyResult<Vec<i32>> {
    Ok(decode(stored)?.primary_key().into_iter().map(|id| id.0).collect())
}

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Field(pennon::engine::Field);

#[pymethods]
impl Field {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn id(&self) -> i32 {
        self.0.id.0
    }

    fn children(&self) -> Vec<Self> {
        self.0.children.iter().cloned().map(Self).collect()
    }

    /// An Arrow schema of this field alone.
    fn to_schema(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        export(py, &Schema { fields: vec![self.0.clone()], metadata: Default::default() })
    }
}
