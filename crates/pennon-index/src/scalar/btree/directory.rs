//! The lookup file of a BTREE: where each page is, and what it can hold.
//!
//! Every page lies within its file, and every row of a file lies in a page.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::array_value_to_string;
use futures::future::{OptionFuture, join, try_join, try_join_all};
use serde_json::{Value as Json, json};

use super::{DATA_FILE, DEFAULT_PAGE_ROWS, LOOKUP_FILE, PAGE_ROWS_KEY, PARTITIONED_KEY};
use crate::scalar::files::{self, Bounds};
use crate::scalar::intervals::Intervals;
use crate::scalar::key_type::KeyType;
use crate::{Folder, IndexFile, Result};

const PARTITIONS_KEY: &str = "page_num_per_range_partition";

pub(in crate::scalar) struct Directory {
    pub(super) key_type: KeyType,
    pub(in crate::scalar) page_rows: u64,
    /// The names of the files with the pages. Each is sorted on its own.
    pub(super) files: Vec<String>,
    pub(super) pages: Vec<Place>,
    /// The pages that have a key. One that also has nulls has no lower bound.
    pub(super) bounds: Intervals,
    /// The first and the last value, as text.
    ends: Option<(String, String)>,
}

pub(super) struct Place {
    pub(super) file: usize,
    pub(super) rows: Range<u64>,
    pub(super) nulls: u64,
}

impl Place {
    pub(super) fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

impl Directory {
    pub(in crate::scalar) async fn of(folder: &Folder) -> Result<Arc<Self>> {
        if let Some(directory) = folder.get(0) {
            return Ok(directory);
        }
        let directory = Self::read(folder).await?;
        let bytes = size_of_val(&*directory.pages) + directory.bounds.memory();
        Ok(folder.keep(0, directory, bytes))
    }

    pub(in crate::scalar) fn statistics(&self) -> Json {
        let (min, max) = self.ends.clone().unzip();
        json!({ "min": min, "max": max, "num_pages": self.pages.len() })
    }

    async fn read(folder: &Folder) -> Result<Self> {
        let (lookup, data) = open_lookup(folder).await?;
        let (key_type, page_count) = (files::key_type(&lookup)?, lookup.rows());
        let page_rows = files::size_in(&lookup, PAGE_ROWS_KEY, DEFAULT_PAGE_ROWS)?;
        let (names, counts): (Vec<_>, Vec<_>) = match lookup.metadata(PARTITIONED_KEY) {
            Some("true") if data == DATA_FILE => partitions(&lookup)?.into_iter().unzip(),
            _ => (vec![data], vec![page_count]),
        };
        if counts.iter().try_fold(0u64, |sum, count| sum.checked_add(*count)) != Some(page_count) {
            return Err(
                lookup.corrupt(format_args!("its partitions do not have {page_count} pages"))
            );
        }
        let all = 0..page_count;
        let (columns, data) = try_join(
            files::read(&lookup, &[0, 1, 2, 3], std::slice::from_ref(&all)),
            try_join_all(names.iter().map(|name| files::open(folder, name, 2))),
        )
        .await?;

        let mut pages = Vec::new();
        for (n, (file, count)) in data.iter().zip(counts).enumerate() {
            files::check_keys(file, 0, &key_type)?;
            let rows = file.rows();
            if rows.div_ceil(page_rows) != count {
                return Err(file.corrupt(format_args!(
                    "its {rows} rows are not {count} pages of {page_rows}"
                )));
            }
            pages.extend((0..count).map(|page| page * page_rows).map(|start| Place {
                file: n,
                rows: start..rows.min(start.saturating_add(page_rows)),
                nulls: 0,
            }));
        }

        let mins = Bounds::new(&lookup, &columns[0], &key_type)?;
        let maxes = Bounds::new(&lookup, &columns[1], &key_type)?;
        let nulls = files::numbers::<UInt32Type>(&lookup, &columns[2])?;
        let numbers = files::numbers::<UInt32Type>(&lookup, &columns[3])?;
        let mut bounds = Vec::with_capacity(pages.len());
        for (n, page) in pages.iter_mut().enumerate() {
            let (min, max) = (mins.get(n), maxes.get(n));
            page.nulls = nulls[n].into();
            let sound = numbers[n] as usize == n
                && page.nulls <= page.len()
                && min.is_none() == (page.nulls > 0)
                && max.is_none() == (page.nulls == page.len())
                && min <= max;
            if !sound {
                return Err(lookup.corrupt(format_args!("the entry of page {n} is not consistent")));
            }
            bounds.extend(max.map(|max| (n, min, max)));
        }
        let bounds = Intervals::new(bounds, &key_type.no_keys());
        let last = pages.len().checked_sub(1);
        let ends = last.map(|last| (text(&columns[0], 0), text(&columns[1], last)));
        Ok(Self { key_type, page_rows, files: names, pages, bounds, ends })
    }
}

fn text(array: &ArrayRef, row: usize) -> String {
    match array.is_null(row) {
        true => "NULL".into(),
        false => array_value_to_string(array, row).unwrap_or_else(|_| "?".into()),
    }
}

/// The lookup file, and the name of the data file that goes with it. A segment that was built as
/// the only part of a distributed index has that part's number in both names.
async fn open_lookup(folder: &Folder) -> Result<(IndexFile, String)> {
    // Opening the usual data file meanwhile puts it into the cache, and saves a round trip.
    let ahead = (!folder.store().is_local()).then(|| folder.open(DATA_FILE));
    let (lookup, _) = join(files::open(folder, LOOKUP_FILE, 4), OptionFuture::from(ahead)).await;
    let error = match lookup {
        Ok(lookup) => return Ok((lookup, DATA_FILE.into())),
        Err(error) => error,
    };
    let names = folder.list().await.unwrap_or_default();
    let prefixes: Vec<_> = names.iter().filter_map(|name| name.strip_suffix(LOOKUP_FILE)).collect();
    match prefixes[..] {
        [part] if part.starts_with("part_") && !part.contains('/') => {
            let lookup = files::open(folder, &format!("{part}{LOOKUP_FILE}"), 4).await?;
            Ok((lookup, format!("{part}{DATA_FILE}")))
        }
        _ => Err(error),
    }
}

/// The file of each partition that has pages, and their number.
fn partitions(lookup: &IndexFile) -> Result<Vec<(String, u64)>> {
    let listed: Vec<(u64, u64)> =
        serde_json::from_str(lookup.metadata(PARTITIONS_KEY).unwrap_or("")).map_err(|error| {
            lookup.corrupt(format_args!("{PARTITIONS_KEY} is malformed: {error}"))
        })?;
    let filled = listed.into_iter().filter(|(_, pages)| *pages > 0);
    Ok(filled.map(|(part, pages)| (format!("part_{part}_{DATA_FILE}"), pages)).collect())
}
