//! ZONEMAP: the bounds of each run of rows of a fragment, and the addresses of the nulls.

mod build;
mod merge;
mod search;
mod zones;

pub(super) use self::build::Builder;
pub(super) use self::merge::merge;
pub(super) use self::search::ZoneMap;

pub(super) const DEFAULT_ZONE_ROWS: u64 = 8192;
