//! Wall clocks and time zones.

use std::sync::Arc;

use arrow_arith::temporal::DatePart;
use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, Days, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike};
use pennon_format::{Error, Result};

use super::cast;
use crate::invalid;

pub(crate) fn zone_of(data_type: &DataType) -> Result<Option<Tz>> {
    match data_type {
        DataType::Timestamp(_, Some(zone)) => zone.parse().map(Some).map_err(invalid),
        _ => Ok(None),
    }
}

pub(crate) fn is_wall_clock(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Date64 | DataType::Timestamp(_, None))
}

/// How far ahead of UTC the clocks of `zone` are when they show `seconds` after 1970. A time that
/// they show twice or skip has the offset from before the change.
pub(crate) fn offset_of_wall_clock(zone: Tz, seconds: i64) -> i64 {
    let offset = DateTime::from_timestamp(seconds, 0).and_then(|shown| {
        let shown = shown.naive_utc();
        let before = || Some(zone.offset_from_utc_datetime(&shown.checked_sub_days(Days::new(1))?));
        zone.offset_from_local_datetime(&shown).earliest().or_else(before)
    });
    offset.map_or(0, |offset| offset.fix().local_minus_utc().into())
}

fn unit_of(timestamp: &DataType) -> TimeUnit {
    if let DataType::Timestamp(unit, _) = timestamp { *unit } else { TimeUnit::Second }
}

/// Makes timestamps of type `to` from each one's whole seconds and the ticks that are left over.
fn map_seconds(
    timestamps: &ArrayRef,
    to: &DataType,
    or_null: bool,
    map: impl Fn(i64, i64) -> Option<(i64, i64)>,
) -> Result<ArrayRef> {
    let per_second = 1000_i64.pow(unit_of(to) as u32);
    let ticks = cast(timestamps, &DataType::Int64, false)?;
    let mapped: Int64Array = ticks.as_primitive::<Int64Type>().unary_opt(|ticks| {
        let (seconds, rest) = map(ticks.div_euclid(per_second), ticks.rem_euclid(per_second))?;
        seconds.checked_mul(per_second)?.checked_add(rest)
    });
    let mapped: ArrayRef = Arc::new(mapped);
    if !or_null && mapped.null_count() > ticks.null_count() {
        return Err(Error::invalid(format_args!("a time is out of the range of {to}")));
    }
    cast(&mapped, to, false)
}

/// The moments at which the clocks of `zone` show these dates or times.
pub(super) fn in_zone(
    shown: &ArrayRef,
    to: &DataType,
    zone: Tz,
    or_null: bool,
) -> Result<ArrayRef> {
    let shown = cast(shown, &DataType::Timestamp(unit_of(to), None), or_null)?;
    map_seconds(&shown, to, or_null, |seconds, rest| {
        Some((seconds.checked_sub(offset_of_wall_clock(zone, seconds))?, rest))
    })
}

/// The start of each timestamp's year, day or other part, by the clocks of its zone.
pub(super) fn truncate(timestamps: &ArrayRef, part: DatePart) -> Result<ArrayRef> {
    let zone = zone_of(timestamps.data_type())?;
    map_seconds(timestamps, timestamps.data_type(), false, |seconds, _| {
        let moment = DateTime::from_timestamp(seconds, 0)?.naive_utc();
        let offset =
            zone.map_or(0, |zone| zone.offset_from_utc_datetime(&moment).fix().local_minus_utc());
        let shown = moment.checked_add_signed(TimeDelta::seconds(offset.into()))?;
        let start = start_of(shown, part)?.and_utc().timestamp();
        let offset = match (part, zone) {
            (DatePart::Hour | DatePart::Minute | DatePart::Second, _) | (_, None) => offset.into(),
            (_, Some(zone)) => offset_of_wall_clock(zone, start),
        };
        Some((start - offset, 0))
    })
}

fn start_of(shown: NaiveDateTime, part: DatePart) -> Option<NaiveDateTime> {
    let day = shown.date();
    let day = match part {
        DatePart::Second => return Some(shown),
        DatePart::Minute => return shown.with_second(0),
        DatePart::Hour => return day.and_hms_opt(shown.hour(), 0, 0),
        DatePart::Week => {
            day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))?
        }
        DatePart::Month => day.with_day(1)?,
        DatePart::Quarter => day.with_day(1)?.with_month0(day.month0() / 3 * 3)?,
        DatePart::Year => day.with_ordinal(1)?,
        _ => day,
    };
    day.and_hms_opt(0, 0, 0)
}
