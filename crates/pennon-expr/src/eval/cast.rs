//! Conversions between types.

use arrow_array::{ArrayRef, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use pennon_format::Result;

use crate::invalid;

/// Arrow's cast, except that a time without a zone is in UTC, whatever zone it moves to.
pub(crate) fn cast(array: &ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    if let DataType::Timestamp(unit, Some(_)) = to {
        let in_utc = cast(array, &DataType::Timestamp(*unit, None), or_null)?;
        let relabelled = in_utc.to_data().into_builder().data_type(to.clone()).build();
        return relabelled.map(make_array).map_err(invalid);
    }
    cast_with_options(array, to, &CastOptions { safe: or_null, ..Default::default() })
        .map_err(invalid)
}

/// The values themselves, out of any dictionary or runs.
pub(crate) fn plain(array: ArrayRef) -> Result<ArrayRef> {
    let values = match array.data_type() {
        DataType::Dictionary(_, values) => values,
        DataType::RunEndEncoded(_, values) => values.data_type(),
        _ => return Ok(array),
    };
    plain(arrow_cast::cast(&array, values).map_err(invalid)?)
}
