//! Collects the lineage of rows on their way to other fragments.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use bytes::Bytes;
use pennon_table::{Fragment, LineageColumn, Sequence};

/// Lineage is compressed in pieces of this many rows, however short the batches are.
const PIECE_ROWS: usize = 1 << 16;

/// The three sequences so far, each with the values that wait to be compressed.
#[derive(Default)]
pub(crate) struct Gathered([(Sequence, Vec<u64>); 3]);

impl Gathered {
    /// `columns` are in the order of [`LineageColumn::ALL`].
    pub(crate) fn push(&mut self, columns: &[ArrayRef]) {
        for ((sequence, waiting), values) in self.0.iter_mut().zip(columns) {
            waiting.extend_from_slice(values.as_primitive::<UInt64Type>().values());
            if waiting.len() >= PIECE_ROWS {
                sequence.extend_from_slice(waiting);
                waiting.clear();
            }
        }
    }

    pub(crate) fn finish(self) -> [Sequence; 3] {
        self.0.map(|(mut sequence, waiting)| {
            sequence.extend_from_slice(&waiting);
            sequence
        })
    }
}

/// Each fragment, with the place of its rows among those of all.
pub(crate) fn with_offsets(all: Vec<Fragment>) -> impl Iterator<Item = (Fragment, Range<u32>)> {
    all.into_iter().scan(0u32, |end, fragment| {
        let start = *end;
        *end += fragment.physical_rows();
        Some((fragment, start..*end))
    })
}

/// The stored form of the values of `sequence` at `offsets`.
pub(crate) fn encode_part(
    sequence: &Sequence,
    column: LineageColumn,
    offsets: Range<u32>,
) -> Bytes {
    if offsets == (0..sequence.len()) {
        return sequence.encode(column);
    }
    let mut values = Vec::new();
    sequence.read(offsets, &mut values);
    Sequence::from_values(&values).encode(column)
}
