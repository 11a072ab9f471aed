//! BITMAP and LABEL_LIST: a stored set of ids for each distinct value, or item of a list.

mod build;
mod group;
mod merge;
mod search;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};

pub(super) use self::build::Builder;
pub(super) use self::merge::merge;
pub(super) use self::search::{null_lists, nulls, prewarm, search, statistics};
use super::files;
use crate::{Folder, IndexFile, Result};

const FILE: &str = "bitmap_page_lookup.lance";
const NULL_LISTS_KEY: &str = "lance:label_list_nulls";
const STATISTICS_KEY: &str = "lance:index_stats";

async fn open(folder: &Folder) -> Result<IndexFile> {
    files::open(folder, FILE, 2).await
}

/// The bytes in one row of the column of sets.
fn stored_set<'a>(file: &IndexFile, sets: &'a ArrayRef, row: usize) -> Result<&'a [u8]> {
    match (sets.as_binary_opt::<i32>(), sets.as_binary_opt::<i64>()) {
        (Some(sets), _) if sets.is_valid(row) => Ok(sets.value(row)),
        (_, Some(sets)) if sets.is_valid(row) => Ok(sets.value(row)),
        _ => Err(file.corrupt("a set of rows is null or not binary")),
    }
}
