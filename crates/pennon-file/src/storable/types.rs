//! The nearest type that the format holds.

use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{Field, FieldRef};
use pennon_format::{Error, FileVersion, Result};

/// Bounds the recursion. The schema's own limit is the one that users meet.
const MAX_DEPTH: usize = 200;

/// `field` with the nearest type. One that has no near relative is left for the schema to refuse.
pub(super) fn nearest_field(field: &Field, version: FileVersion, depth: usize) -> Result<Field> {
    let data_type = nearest(field.data_type(), version, depth)
        .map_err(|error| error.within(format_args!("column {:?}", field.name())))?;
    let mut metadata = field.metadata().clone();
    let data_type = match (field.extension_type_name(), data_type) {
        (Some("arrow.json"), LargeUtf8) | (Some("lance.json"), LargeBinary) => {
            metadata.insert(EXTENSION_TYPE_NAME_KEY, "arrow.json");
            Utf8
        }
        // Readers that know this extension refuse it on any other storage.
        (Some("arrow.fixed_shape_tensor"), list @ List(_)) => {
            metadata.remove(EXTENSION_TYPE_NAME_KEY);
            metadata.remove(EXTENSION_TYPE_METADATA_KEY);
            list
        }
        (_, other) => other,
    };
    let nullable = field.is_nullable() || data_type == Null;
    Ok(Field::new(field.name(), data_type, nullable).with_metadata(metadata))
}

fn nearest(data_type: &DataType, version: FileVersion, depth: usize) -> Result<DataType> {
    if depth > MAX_DEPTH {
        return Err(Error::invalid("it is nested too deep"));
    }
    let child = |field: &FieldRef| nearest_field(field, version, depth + 1).map(Arc::new);
    Ok(match data_type {
        Utf8View => Utf8,
        BinaryView | FixedSizeBinary(0) => Binary,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        List(item) | ListView(item) => List(child(item)?),
        LargeList(item) | LargeListView(item) => LargeList(child(item)?),
        Struct(members) => Struct(members.iter().map(child).collect::<Result<_>>()?),
        Map(entries, _) if version >= FileVersion::V2_2 => Map(child(entries)?, false),
        Map(..) => {
            return Err(Error::invalid(format_args!(
                "file version {version} cannot hold maps; use version 2.2"
            )));
        }
        FixedSizeList(item, size) => {
            let item = child(item)?;
            let holds = match item.data_type() {
                Struct(_) => version >= FileVersion::V2_2,
                other => is_fixed_width(other),
            };
            if holds && *size > 0 { FixedSizeList(item, *size) } else { List(item) }
        }
        RunEndEncoded(_, values) => nearest(values.data_type(), version, depth + 1)?,
        Dictionary(key, value) => match nearest(value, version, depth + 1)? {
            value if fits_a_dictionary(&value) => Dictionary(key.clone(), Box::new(value)),
            value => value,
        },
        other => other.clone(),
    })
}

fn is_fixed_width(data_type: &DataType) -> bool {
    match data_type {
        FixedSizeList(item, _) => is_fixed_width(item.data_type()),
        other => other.is_primitive() || matches!(other, Boolean | FixedSizeBinary(_)),
    }
}

/// The format can spell a dictionary only of types that have no parameters.
fn fits_a_dictionary(value: &DataType) -> bool {
    value.is_integer()
        || value.is_floating()
        || matches!(value, Boolean | Utf8 | LargeUtf8 | Binary | LargeBinary)
}
