//! BTREE: all values in stored order with their ids, and the bounds of each page of them.

mod build;
mod directory;
mod merge;
mod search;

pub(super) use self::build::Builder;
pub(super) use self::directory::Directory;
pub(super) use self::merge::merge;
pub(super) use self::search::{estimate, nulls, prewarm, search};

const DATA_FILE: &str = "page_data.lance";
const LOOKUP_FILE: &str = "page_lookup.lance";
const PAGE_ROWS_KEY: &str = "batch_size";
const PARTITIONED_KEY: &str = "range_partitioned";
pub(super) const DEFAULT_PAGE_ROWS: u64 = 4096;
