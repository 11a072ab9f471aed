//! Carries a file's zones over to a longer file, in which its rows start anywhere.
//!
//! A new zone gets the bounds of all old ones that reach into it, which hold but may be wider than
//! its values. Counts must be exact, so an old zone that is cut needs all its rows counted, or none.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use pennon_format::ZoneStatistics;

use super::bounds::{Bounds, Order};
use super::{ROWS_PER_ZONE, Zone, Zones, value_type};

impl Zones {
    /// The zones of a column of `data_type` whose rows start at `first_row`, if `stored` tells them.
    pub(crate) fn shifted(
        stored: &ZoneStatistics,
        data_type: &DataType,
        first_row: u64,
    ) -> Option<Self> {
        let order = Order::of(value_type(data_type));
        if order != Order::None && stored.lower.data_type() != value_type(data_type) {
            return None;
        }
        let mut zones = Self { order, first: first_row / ROWS_PER_ZONE, zones: Vec::new() };
        for zone in 0..stored.zones() {
            let rows = stored.rows_of(zone);
            let (mut row, end) = (first_row + rows.start, first_row + rows.end);
            let all = end - row;
            while row < end {
                let part = (end - row).min(ROWS_PER_ZONE - row % ROWS_PER_ZONE);
                let share = |count: u32| match u64::from(count) {
                    _ if count == 0 || part == all => Some(count),
                    count => (count == all).then_some(part as u32),
                };
                let nulls = share(stored.null_counts[zone])?;
                let nans = share(stored.nan_counts[zone])?;
                let bounds = bounds(stored, zone, order);
                zones.add(row / ROWS_PER_ZONE, Zone { nulls, nans, bounds });
                row += part;
            }
        }
        Some(zones)
    }
}

fn bounds(stored: &ZoneStatistics, zone: usize, order: Order) -> Bounds {
    let of = |side: &ArrayRef| match side.is_valid(zone) {
        true => Bounds::of(order, &side.slice(zone, 1), None).0,
        false => Bounds::Empty,
    };
    match (of(&stored.lower), of(&stored.upper)) {
        (Bounds::Bytes(lower, _), Bounds::Empty) => Bounds::Bytes(lower, None),
        (mut lower, upper) => {
            lower.include(upper);
            lower
        }
    }
}
