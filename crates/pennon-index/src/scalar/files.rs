//! What the readers of all scalar indexes share.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use pennon_format::Error as Fault;
use pennon_io::unblock;

use super::key_type::KeyType;
use super::values::{Value, Values};
use crate::{BuildOptions, DROPPED, Error, Folder, IdMap, IndexFile, Result, RowSet};

/// Opens a file that has at least `columns` columns, and no more rows than it can hold.
pub(super) async fn open(folder: &Folder, name: &str, columns: usize) -> Result<IndexFile> {
    let file = folder.open_distinct(name).await?;
    let found = file.schema().fields().len();
    if found < columns {
        return Err(file.corrupt(format_args!("it has {found} columns, not {columns}")));
    }
    Ok(file)
}

/// The type of the keys in the first column.
pub(super) fn key_type(file: &IndexFile) -> Result<KeyType> {
    let data_type = file.schema().field(0).data_type();
    KeyType::of(data_type)
        .ok_or_else(|| unsupported(file, format_args!("keys of type {data_type}")))
}

pub(super) fn unsupported(place: impl std::fmt::Display, what: impl std::fmt::Display) -> Error {
    Fault::unsupported(format_args!("{place}: pennon does not support {what}")).into()
}

/// Refuses a file whose column `column` does not hold keys of `key_type`.
pub(super) fn check_keys(file: &IndexFile, column: usize, key_type: &KeyType) -> Result<()> {
    let (found, expected) = (file.schema().field(column).data_type(), key_type.data_type());
    if !key_type.accepts(found) {
        return Err(file.corrupt(format_args!("it has keys of type {found}, not {expected}")));
    }
    Ok(())
}

/// A positive number in the metadata.
pub(super) fn size_in(file: &IndexFile, key: &str, default: u64) -> Result<u64> {
    let Some(text) = file.metadata(key) else { return Ok(default) };
    let size = text.parse().ok().filter(|size| *size > 0);
    size.ok_or_else(|| file.corrupt(format_args!("{key} is {text:?}, not a positive number")))
}

/// Reads the same `rows` of several columns.
pub(super) async fn read(
    file: &IndexFile,
    columns: &[usize],
    rows: &[Range<u64>],
) -> Result<Vec<ArrayRef>> {
    file.read_many(&columns.iter().map(|column| (*column, rows)).collect::<Vec<_>>()).await
}

/// Reads the first two columns from row `start` on: `most` rows, or as many as fit an array.
pub(super) async fn read_from(file: &IndexFile, start: u64, most: u64) -> Result<Vec<ArrayRef>> {
    let mut rows = most.min(file.rows() - start);
    loop {
        match read(file, &[0, 1], std::slice::from_ref(&(start..start + rows))).await {
            Err(Error::Format { source: Fault::Overflow { .. } }) if rows > 1 => rows /= 2,
            outcome => return outcome,
        }
    }
}

/// The values of a column that must be of type `T`, and without nulls.
pub(super) fn numbers<'a, T: ArrowPrimitiveType>(
    file: &IndexFile,
    array: &'a ArrayRef,
) -> Result<&'a [T::Native]> {
    let numbers = array.as_primitive_opt::<T>().filter(|numbers| numbers.null_count() == 0);
    let wrong = || file.corrupt(format_args!("a column is not of {} without nulls", T::DATA_TYPE));
    Ok(numbers.ok_or_else(wrong)?.values())
}

/// A column of keys and nulls.
pub(super) struct Bounds(Values, Option<arrow_buffer::NullBuffer>);

impl Bounds {
    pub(super) fn new(file: &IndexFile, array: &ArrayRef, key_type: &KeyType) -> Result<Self> {
        let keys = key_type.keys(array).map_err(|error| file.corrupt(error))?;
        Ok(Self(keys, array.logical_nulls()))
    }

    pub(super) fn get(&self, row: usize) -> Option<Value<'_>> {
        self.1.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| self.0.get(row))
    }
}

/// Sorts `ranges`, joins those that touch, and leaves out the empty.
pub(super) fn coalesce<T: Ord + Copy>(mut ranges: Vec<Range<T>>) -> Vec<Range<T>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

/// The set in the global buffer that the metadata names under `key`.
pub(super) async fn named_set(file: &IndexFile, key: &str) -> Result<Option<RowSet>> {
    let decode = |bytes: arrow_buffer::Buffer| decode_set(file, &bytes);
    file.named_buffer(key).await?.map(decode).transpose()
}

pub(super) fn decode_set(file: &IndexFile, bytes: &[u8]) -> Result<RowSet> {
    Ok(RowSet::decode(bytes).map_err(|error| error.within(file))?)
}

/// How many ids to map in one call.
pub(super) fn ids_per_batch(options: &BuildOptions) -> usize {
    (options.memory_bytes / 64).max(256)
}

/// The ids of a set that is to be mapped.
pub(super) fn each_id(file: &IndexFile, set: RowSet) -> Result<impl Iterator<Item = u64> + use<>> {
    if set.has_whole() {
        return Err(unsupported(file, "merging a set of whole fragments; rebuild the index"));
    }
    Ok(set.into_bitmaps().flat_map(|(high, lows)| {
        lows.into_iter().map(move |low| u64::from(high) << 32 | u64::from(low))
    }))
}

/// What `map` makes of a `set` of `file`.
pub(super) async fn map_set(
    file: &IndexFile,
    set: RowSet,
    map: &dyn IdMap,
    batch: usize,
) -> Result<RowSet> {
    let (mut rest, mut mapped) = (each_id(file, set)?, RowSet::new());
    loop {
        let mut ids: Vec<_> = rest.by_ref().take(batch).collect();
        if ids.is_empty() {
            return Ok(mapped);
        }
        map.map(&mut ids).await?;
        mapped |= unblock(|| ids.into_iter().filter(|id| *id != DROPPED).collect::<RowSet>()).await;
    }
}

/// Runs `work` here if its `rows` are few, and else on the blocking pool.
pub(super) async fn compute<T: Send + 'static>(
    rows: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if rows < 1 << 16 { work() } else { unblock(work).await }
}
