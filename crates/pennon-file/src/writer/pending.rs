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

/// Consecutive rows of one field. No piece is empty.
pub(super) struct Rows {
    /// The number of the first row in the file.
    pub(super) first: u64,
    pub(super) pieces: Vec<ArrayRef>,
    pub(super) bytes: u64,
}

pub(super) struct Pending {
    target_bytes: u64,
    /// Each piece with the amount of input that the writer had seen before it.
    pieces: VecDeque<(ArrayRef, u64)>,
    first_row: u64,
    rows: usize,
    bytes: u64,
}

impl Pending {
    pub(super) fn new(target_bytes: u64) -> Self {
        let target_bytes = target_bytes.max(1);
        Self { target_bytes, pieces: VecDeque::new(), first_row: 0, rows: 0, bytes: 0 }
    }

    /// Adds rows and returns their size.
    pub(super) fn push(&mut self, piece: ArrayRef, arrived_at: u64) -> u64 {
        let bytes = size(&piece);
        self.rows += piece.len();
        self.bytes += bytes;
        self.pieces.push_back((piece, arrived_at));
        bytes
    }

    /// The rows of the next page, if it is full or its first rows arrived before `stale`.
    pub(super) fn cut(&mut self, stale: u64) -> Option<Rows> {
        let arrived_at = self.pieces.front()?.1;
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
            if let Some((piece, arrived_at)) = self.pieces.pop_front()
                && taken.len() < piece.len()
            {
                let rest = piece.slice(taken.len(), piece.len() - taken.len());
                self.pieces.push_front((rest, arrived_at));
            }
        }
        self.first_row += count as u64;
        self.rows -= count;
        self.bytes -= rows.bytes;
        Some(rows)
    }

    fn peek(&self, mut count: usize) -> Rows {
        let mut pieces = Vec::new();
        for (piece, _) in &self.pieces {
            if count == 0 {
                break;
            }
            pieces.push(piece.slice(0, count.min(piece.len())));
            count -= count.min(piece.len());
        }
        let bytes = pieces.iter().map(|piece| size(piece)).sum();
        Rows { first: self.first_row, pieces, bytes }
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
