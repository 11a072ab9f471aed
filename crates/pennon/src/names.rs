//! Tables for finding many columns by name. A search for each would take seconds among 10,000.
//!
//! Of several with one name, the first is found.

use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::Fields;
use foldhash::HashMap;
use pennon_format::Field;

pub(crate) fn by_name(fields: &[Field]) -> HashMap<&str, &Field> {
    fields.iter().rev().map(|field| (field.name.as_str(), field)).collect()
}

pub(crate) fn places(fields: &Fields) -> HashMap<&str, usize> {
    fields.iter().enumerate().rev().map(|(place, field)| (field.name().as_str(), place)).collect()
}

pub(crate) fn columns(batch: &RecordBatch) -> HashMap<&str, &ArrayRef> {
    arrays(batch.schema_ref().fields(), batch.columns())
}

pub(crate) fn members(parent: &StructArray) -> HashMap<&str, &ArrayRef> {
    arrays(parent.fields(), parent.columns())
}

fn arrays<'a>(fields: &'a Fields, arrays: &'a [ArrayRef]) -> HashMap<&'a str, &'a ArrayRef> {
    fields.iter().map(|field| field.name().as_str()).zip(arrays).rev().collect()
}
