//! Conversions between types.

use arrow_array::ArrayRef;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use pennon_format::Result;

use super::times::{in_zone, is_wall_clock, zone_of};
use crate::invalid;

pub(crate) fn cast(array: &ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    if let (Some(zone), true) = (zone_of(to)?, is_wall_clock(array.data_type())) {
        return in_zone(array, to, zone, or_null);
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
