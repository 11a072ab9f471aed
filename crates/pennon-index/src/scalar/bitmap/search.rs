//! Answers lookups from the keys of a BITMAP or LABEL_LIST, and the sets of those that match.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{NULL_LISTS_KEY, open, stored_set};
use crate::scalar::Lookup;
use crate::scalar::files::{self, coalesce, compute};
use crate::scalar::key_type::KeyType;
use crate::scalar::sort::sort;
use crate::scalar::values::Entries;
use crate::{Folder, Result, RowSet};

/// The sets of a lookup that needs more than these are not worth a cache entry each.
const MAX_CACHED_SETS: usize = 256;
/// About what one round of reads asks for.
const BYTES_PER_READ: u64 = 16 << 20;

/// The keys in order, each with the row of its set.
struct Directory {
    key_type: KeyType,
    entries: Entries,
    null_rows: Vec<u64>,
}

struct Set(RowSet);

struct NullLists(Option<RowSet>);

impl Directory {
    async fn of(folder: &Folder) -> Result<Arc<Self>> {
        if let Some(directory) = folder.get(0) {
            return Ok(directory);
        }
        let file = open(folder).await?;
        let (key_type, rows) = (files::key_type(&file)?, 0..file.rows());
        let keys = file.read(0, std::slice::from_ref(&rows)).await?;
        let directory = compute(keys.len(), move || {
            let (mut entries, null_rows) = key_type.entries(&keys, rows.collect())?;
            if !entries.keys.is_sorted() {
                entries = sort(vec![entries], 1, usize::MAX).swap_remove(0);
            }
            Result::<_>::Ok(Self { key_type, entries, null_rows })
        });
        let directory = directory.await?;
        let bytes = directory.entries.memory();
        Ok(folder.keep(0, directory, bytes))
    }

    fn rows(&self) -> &[u64] {
        self.entries.values.words()
    }
}

/// The sets in `rows` of the file, which strictly ascend.
async fn read(folder: &Folder, rows: &[u64]) -> Result<Vec<RowSet>> {
    let file = open(folder).await?;
    let stored = file.read(1, &coalesce(rows.iter().map(|row| *row..row + 1).collect())).await?;
    compute(stored.get_buffer_memory_size() / 8, move || {
        let decode = |row| files::decode_set(&file, stored_set(&file, &stored, row)?);
        (0..stored.len()).map(decode).collect()
    })
    .await
}

/// Like [`read`], through the cache.
async fn load(folder: &Folder, rows: &[u64]) -> Result<Vec<Arc<Set>>> {
    let mut sets: Vec<_> = rows.iter().map(|row| folder.get::<Set>(*row)).collect();
    let (missing, slots): (Vec<u64>, Vec<_>) =
        rows.iter().zip(&mut sets).filter(|(_, set)| set.is_none()).unzip();
    if !missing.is_empty() {
        for ((row, slot), set) in missing.iter().zip(slots).zip(read(folder, &missing).await?) {
            let bytes = set.memory();
            *slot = Some(folder.keep(*row, Set(set), bytes));
        }
    }
    Ok(sets.into_iter().flatten().collect())
}

fn ascending(rows: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable();
    rows.dedup();
    rows
}

async fn union(folder: &Folder, rows: &[u64]) -> Result<RowSet> {
    if rows.len() <= MAX_CACHED_SETS {
        return Ok(RowSet::union(load(folder, rows).await?.iter().map(|set| &set.0)));
    }
    let (file, mut found) = (open(folder).await?, RowSet::new());
    for rows in rows.chunks(sets_per_read(file.size(), file.rows())) {
        let sets = read(folder, rows).await?;
        found |= pennon_io::unblock(move || RowSet::union(&sets)).await;
    }
    Ok(found)
}

pub(in crate::scalar) async fn search(folder: &Folder, lookup: &Lookup) -> Result<RowSet> {
    let directory = Directory::of(folder).await?;
    let spans = lookup.spans(&directory.key_type)?;
    let places: Vec<_> = spans.iter().map(|span| span.within(&directory.entries.keys)).collect();
    let joined = coalesce(places.clone()).into_iter();
    let rows = ascending(joined.flat_map(|at| &directory.rows()[at]).copied());
    let Lookup::HasAll(keys) = lookup else { return union(folder, &rows).await };

    if places.len() < keys.len() || places.iter().any(|at| at.is_empty()) {
        return Ok(RowSet::new());
    }
    let sets = load(folder, &rows).await?;
    let set_in = |row| &sets[rows.partition_point(|other| other < row)].0;
    let each = places.into_iter().map(|at| RowSet::union(directory.rows()[at].iter().map(set_in)));
    Ok(each.reduce(|all, next| all & &next).unwrap_or_default())
}

/// The rows under the null key.
pub(in crate::scalar) async fn nulls(folder: &Folder) -> Result<RowSet> {
    union(folder, &Directory::of(folder).await?.null_rows).await
}

pub(in crate::scalar) async fn null_lists(folder: &Folder) -> Result<Option<RowSet>> {
    if let Some(lists) = folder.get::<NullLists>(0) {
        return Ok(lists.0.clone());
    }
    let rows = files::named_set(&open(folder).await?, NULL_LISTS_KEY).await?;
    folder.keep(0, NullLists(rows.clone()), rows.as_ref().map_or(0, RowSet::memory));
    Ok(rows)
}

pub(in crate::scalar) async fn statistics(folder: &Folder) -> Result<Json> {
    Ok(json!({ "num_bitmaps": open(folder).await?.rows() }))
}

pub(in crate::scalar) async fn prewarm(folder: &Folder) -> Result<()> {
    Directory::of(folder).await?;
    let file = open(folder).await?;
    for rows in Vec::from_iter(0..file.rows()).chunks(sets_per_read(file.size(), file.rows())) {
        load(folder, rows).await?;
    }
    Ok(())
}

/// Even a set of one row takes some hundred bytes once it is decoded.
fn sets_per_read(file_bytes: u64, sets: u64) -> usize {
    (BYTES_PER_READ / (256 + file_bytes / sets.max(1))).max(1) as usize
}
