//! The rows of one field that wait for their page.
//!
//! Full pages hold a power of two of rows. Scans split files at such numbers too, so that a scan
//! task seldom straddles two pages.

use std::collections::VecDeque;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, GenericListArray, OffsetSizeTrait};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

/// Bounds the work of opening a page of very narrow values.
const MAX_PAGE_ROWS: usize = 1 << 20;
/// About what an array takes to keep, however few its rows.
const MIN_PIECE_BYTES: u64 = 1024;

/// Consecutive rows of one field. No piece is empty.
pub(super) struct Rows {
    /// The number of the first row in the file.
    pub(super) first: u64,
    pub(super) pieces: Vec<ArrayRef>,
    pub(super) bytes: u64,
    /// The memory that they hold beyond `bytes`.
    pub(super) extra: u64,
}

struct Piece {
    array: ArrayRef,
    /// The amount of input that the writer had seen before it.
    arrived_at: u64,
    /// The memory that it holds beyond the size of its rows.
    extra: u64,
}

pub(super) struct Pending {
    target_bytes: u64,
    pieces: VecDeque<Piece>,
    /// The address and size of each dictionary in the latest piece.
    dictionaries: Vec<(usize, u64)>,
    first_row: u64,
    rows: usize,
    bytes: u64,
}

impl Pending {
    pub(super) fn new(target_bytes: u64) -> Self {
        let target_bytes = target_bytes.max(1);
        Self {
            target_bytes,
            pieces: VecDeque::new(),
            dictionaries: Vec::new(),
            first_row: 0,
            rows: 0,
            bytes: 0,
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Adds rows and returns the memory that they hold. A dictionary counts when it first comes.
    pub(super) fn push(&mut self, array: ArrayRef, arrived_at: u64) -> u64 {
        let (bytes, earlier) = (size(&array), std::mem::take(&mut self.dictionaries));
        find_dictionaries(&array, &mut self.dictionaries);
        let new = self.dictionaries.iter().filter(|dictionary| !earlier.contains(dictionary));
        let extra = MIN_PIECE_BYTES.saturating_sub(bytes) + new.map(|(_, size)| size).sum::<u64>();
        self.rows += array.len();
        self.bytes += bytes;
        self.pieces.push_back(Piece { array, arrived_at, extra });
        bytes + extra
    }

    /// The rows of the next page, if it is full or its first rows arrived before `stale`.
    pub(super) fn cut(&mut self, stale: u64) -> Option<Rows> {
        let arrived_at = self.pieces.front()?.arrived_at;
        let mut count = if self.bytes >= self.target_bytes || self.rows >= MAX_PAGE_ROWS {
            let fitting =
                self.rows as u128 * u128::from(self.target_bytes) / u128::from(self.bytes);
            1 << (fitting.clamp(1, self.rows.min(MAX_PAGE_ROWS) as u128)).ilog2()
        } else if arrived_at < stale {
            self.rows
        } else {
            return None;
        };
        let mut rows = self.peek(count);
        // The first rows may be far wider than the average.
        while rows.bytes / 2 > self.target_bytes && count > 1 {
            count /= 2;
            rows = self.peek(count);
        }
        for taken in &rows.pieces {
            let Some(piece) = self.pieces.pop_front() else { break };
            rows.extra += piece.extra;
            if taken.len() < piece.array.len() {
                let array = piece.array.slice(taken.len(), piece.array.len() - taken.len());
                self.pieces.push_front(Piece { array, ..piece });
            }
        }
        self.first_row += count as u64;
        self.rows -= count;
        self.bytes -= rows.bytes;
        Some(rows)
    }

    fn peek(&self, mut count: usize) -> Rows {
        let mut pieces = Vec::new();
        for Piece { array: piece, .. } in &self.pieces {
            if count == 0 {
                break;
            }
            pieces.push(piece.slice(0, count.min(piece.len())));
            count -= count.min(piece.len());
        }
        let bytes = pieces.iter().map(|piece| size(piece)).sum();
        Rows { first: self.first_row, pieces, bytes, extra: 0 }
    }
}

fn find_dictionaries(array: &dyn Array, found: &mut Vec<(usize, u64)>) {
    match array.data_type() {
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            let address = values.to_data().buffers().first().map(|buffer| buffer.as_ptr().addr());
            found.push((address.unwrap_or(0), size(values)));
        }
        DataType::List(_) => find_dictionaries(array.as_list::<i32>().values(), found),
        DataType::LargeList(_) => find_dictionaries(array.as_list::<i64>().values(), found),
        DataType::Map(..) => find_dictionaries(array.as_map().entries(), found),
        DataType::FixedSizeList(..) => {
            find_dictionaries(array.as_fixed_size_list().values(), found)
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().for_each(|member| find_dictionaries(member, found));
        }
        _ => {}
    }
}

/// About the bytes that the rows of `array` take: at least one each, and the sum over its slices.
fn size(array: &dyn Array) -> u64 {
    fn span<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>) -> (usize, usize) {
        let start = offsets[0].as_usize();
        (start, offsets[offsets.len() - 1].as_usize() - start)
    }
    fn items<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>, values: &dyn Array) -> u64 {
        let (start, count) = span(offsets);
        size(&values.slice(start, count))
    }
    fn list<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> u64 {
        items(list.offsets(), list.values())
    }
    let rows = array.len() as u64;
    match array.data_type() {
        DataType::Utf8 => 4 * rows + span(array.as_string::<i32>().offsets()).1 as u64,
        DataType::Binary => 4 * rows + span(array.as_binary::<i32>().offsets()).1 as u64,
        DataType::LargeUtf8 => 8 * rows + span(array.as_string::<i64>().offsets()).1 as u64,
        DataType::LargeBinary => 8 * rows + span(array.as_binary::<i64>().offsets()).1 as u64,
        DataType::List(_) => 4 * rows + list(array.as_list::<i32>()),
        DataType::LargeList(_) => 8 * rows + list(array.as_list::<i64>()),
        DataType::Map(..) => 4 * rows + items(array.as_map().offsets(), array.as_map().entries()),
        DataType::FixedSizeList(..) => size(array.as_fixed_size_list().values()),
        DataType::FixedSizeBinary(width) => rows * *width as u64,
        DataType::Struct(members) if !members.is_empty() => {
            array.as_struct().columns().iter().map(|member| size(member)).sum()
        }
        DataType::Dictionary(key, _) => rows * key.primitive_width().unwrap_or(1) as u64,
        other => rows * other.primitive_width().unwrap_or(1) as u64,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{DictionaryArray, Int8Array, Int64Array};

    use super::*;

    #[test]
    fn tiny_pieces_and_new_dictionaries_count_as_the_memory_that_they_hold() {
        let piece = || -> ArrayRef {
            let values = Arc::new(Int64Array::from_iter_values(0..1000));
            Arc::new(DictionaryArray::new(Int8Array::from(vec![0]), values))
        };
        let (mut pending, first) = (Pending::new(1 << 20), piece());
        let held = [first.clone(), first, piece()].map(|piece| pending.push(piece, 0));
        assert_eq!(held, [MIN_PIECE_BYTES + 8000, MIN_PIECE_BYTES, MIN_PIECE_BYTES + 8000]);
        let rows = pending.cut(1).unwrap();
        assert_eq!((rows.bytes, rows.bytes + rows.extra), (3, held.iter().sum()));
    }
}
