//! Finds the mini-block chunk that holds a row. Reads nothing.
//!
//! This is the only state kept for each chunk, and it stores nothing that it can derive. A row
//! belongs to the chunk in which it starts. A chunk that only carries on a list starts no row,
//! so several chunks can have the same first row; lookups return the first of them.

use std::ops::Range;

use deepsize::{Context, DeepSizeOf};
use pennon_format::{Error, Result, ensure_intact};

use crate::PrefixSums;
use crate::codec::bitpack::load;

/// Where the chunks of one mini-block page lie, and which rows they hold.
///
/// Methods that take a chunk panic unless it is below [`Self::chunks`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MiniBlockChunkIndex {
    byte_starts: PrefixSums,
    rows: RowMapping,
}

impl DeepSizeOf for MiniBlockChunkIndex {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        let rows = match &self.rows {
            RowMapping::UniformFlat { .. } => 0,
            RowMapping::Flat { value_starts } => value_starts.deep_size_of_children(context),
            RowMapping::Nested { row_starts, has_trailer, items } => {
                let items = match items {
                    ItemCounts::Uniform { .. } => 0,
                    ItemCounts::PerChunk { log_items, .. } => log_items.len(),
                };
                row_starts.deep_size_of_children(context) + size_of_val(&**has_trailer) + items
            }
        };
        rows + self.byte_starts.deep_size_of_children(context)
    }
}

/// How a page's rows map to its chunks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RowMapping {
    /// No lists, and every chunk but the last has the same number of values.
    UniformFlat {
        /// The base-2 logarithm of that number.
        log_values: u8,
        /// The values in the page.
        values: u64,
    },
    /// No lists, and chunks of different lengths.
    Flat {
        /// The values ahead of each chunk.
        value_starts: PrefixSums,
    },
    /// Lists, which may run from one chunk into the next.
    Nested {
        /// The rows that start ahead of each chunk.
        row_starts: PrefixSums,
        /// A bit for each chunk whose last row goes on. The next chunk then has a preamble.
        has_trailer: Box<[u64]>,
        /// The leaf values in each chunk.
        items: ItemCounts,
    },
}

/// The value slots in each chunk. All chunks but the last have a power of two.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ItemCounts {
    /// All chunks but the last have the same number.
    Uniform {
        /// The base-2 logarithm of that number.
        log_items: u8,
        /// The slots in the last chunk.
        last: u64,
    },
    /// Chunks differ.
    PerChunk {
        /// The base-2 logarithm for each chunk but the last.
        log_items: Box<[u8]>,
        /// The slots in the last chunk.
        last: u64,
    },
}

impl ItemCounts {
    fn get(&self, chunk: usize, chunks: usize) -> u64 {
        match self {
            Self::Uniform { last, .. } | Self::PerChunk { last, .. } if chunk + 1 == chunks => {
                *last
            }
            Self::Uniform { log_items, .. } => 1 << log_items,
            Self::PerChunk { log_items, .. } => 1 << log_items[chunk],
        }
    }
}

impl MiniBlockChunkIndex {
    /// Indexes a page without lists.
    ///
    /// `words` is page buffer 0, of 4-byte words if `large` and else of 2-byte ones. The page has
    /// `items` value slots, and `data_size` bytes in buffer 1.
    pub fn flat(words: &[u8], large: bool, items: u64, data_size: u64) -> Result<Self> {
        let (byte_starts, counts) = parse_words(words, large, items, data_size)?;
        let chunks = byte_starts.parts();
        let rows = match counts {
            ItemCounts::Uniform { log_items, .. } => {
                RowMapping::UniformFlat { log_values: log_items, values: items }
            }
            counts => {
                let sizes = (0..chunks).map(|chunk| counts.get(chunk, chunks));
                RowMapping::Flat {
                    value_starts: PrefixSums::new(sizes, items).ok_or_else(bad_counts)?,
                }
            }
        };
        Ok(Self { byte_starts, rows })
    }

    /// Indexes a page of `rows` rows with lists. `repetition` is its repetition index; the other
    /// arguments are those of [`Self::flat`].
    pub fn nested(
        words: &[u8],
        large: bool,
        items: u64,
        data_size: u64,
        repetition: &[u8],
        rows: u64,
    ) -> Result<Self> {
        let (byte_starts, items) = parse_words(words, large, items, data_size)?;
        let chunks = byte_starts.parts();
        let stride = repetition.len() / 8 / chunks.max(1);
        ensure_intact!(
            repetition.len() == 8 * stride * chunks && (stride >= 2 || chunks == 0),
            "its repetition index does not fit its {chunks} chunks"
        );
        let ending = |chunk: usize| load::<u64>(repetition, chunk * stride);
        let trailer = |chunk: usize| load::<u64>(repetition, chunk * stride + 1) > 0;
        let mut has_trailer = vec![0u64; chunks.div_ceil(64)].into_boxed_slice();
        (0..chunks)
            .for_each(|chunk| has_trailer[chunk / 64] |= u64::from(trailer(chunk)) << (chunk % 64));

        // An impossible count wraps to a huge one, which the total then gives away.
        let starting = (0..chunks).map(|chunk| {
            let preamble = chunk > 0 && trailer(chunk - 1);
            ending(chunk).saturating_add(trailer(chunk).into()).wrapping_sub(preamble.into())
        });
        let row_starts = PrefixSums::new(starting, rows)
            .filter(|starts| starts.total() == rows && (chunks == 0 || !trailer(chunks - 1)))
            .ok_or_else(|| Error::corrupt("its repetition index does not add up to its rows"))?;
        Ok(Self { byte_starts, rows: RowMapping::Nested { row_starts, has_trailer, items } })
    }

    /// The number of chunks.
    #[inline]
    pub fn chunks(&self) -> usize {
        self.byte_starts.parts()
    }

    /// The form that the page's shape allowed.
    pub fn row_mapping(&self) -> &RowMapping {
        &self.rows
    }

    /// Where a chunk lies in the page's data buffer.
    #[inline]
    pub fn byte_range(&self, chunk: usize) -> Range<u64> {
        self.byte_starts.range(chunk)
    }

    /// The value slots in a chunk.
    #[inline]
    pub fn items_in_chunk(&self, chunk: usize) -> u64 {
        match &self.rows {
            RowMapping::Nested { items, .. } => items.get(chunk, self.chunks()),
            _ => self.rows_in_chunk(chunk),
        }
    }

    /// The chunk in which a row of the page starts, or the first of several whose
    /// [`Self::first_row`] it is.
    #[inline]
    pub fn find_chunk(&self, row: u64) -> usize {
        match &self.rows {
            RowMapping::UniformFlat { log_values, .. } => {
                (row >> log_values).min(self.chunks() as u64 - 1) as usize
            }
            RowMapping::Flat { value_starts: starts }
            | RowMapping::Nested { row_starts: starts, .. } => starts.find(row),
        }
    }

    /// The rows that start ahead of a chunk.
    #[inline]
    pub fn first_row(&self, chunk: usize) -> u64 {
        match &self.rows {
            RowMapping::UniformFlat { values, .. } if chunk == self.chunks() => *values,
            RowMapping::UniformFlat { log_values, .. } => (chunk as u64) << log_values,
            RowMapping::Flat { value_starts: starts }
            | RowMapping::Nested { row_starts: starts, .. } => starts.start(chunk),
        }
    }

    /// The rows that start in a chunk, its trailer among them.
    #[inline]
    pub fn rows_in_chunk(&self, chunk: usize) -> u64 {
        self.first_row(chunk + 1) - self.first_row(chunk)
    }

    /// Whether a chunk begins with the rest of a row that started earlier.
    #[inline]
    pub fn has_preamble(&self, chunk: usize) -> bool {
        chunk > 0 && self.has_trailer(chunk - 1)
    }

    /// Whether a chunk's last row goes on in the next one.
    #[inline]
    pub fn has_trailer(&self, chunk: usize) -> bool {
        match &self.rows {
            RowMapping::Nested { has_trailer, .. } => {
                has_trailer[chunk / 64] >> (chunk % 64) & 1 == 1
            }
            _ => false,
        }
    }
}

/// A chunk's word: its size in units of 8 bytes less one, then four bits of its slots' logarithm.
pub(super) fn word(size: usize, log_items: u32) -> u32 {
    (size as u32 / 8 - 1) << 4 | log_items
}

/// Where each chunk lies in the page's data buffer.
pub(super) fn byte_ranges(
    words: &[u8],
    large: bool,
    items: u64,
    data_size: u64,
) -> Result<impl Iterator<Item = Range<u64>>> {
    let (starts, _) = parse_words(words, large, items, data_size)?;
    Ok((0..starts.parts()).map(move |chunk| starts.range(chunk)))
}

fn parse_words(
    words: &[u8],
    large: bool,
    items: u64,
    data_size: u64,
) -> Result<(PrefixSums, ItemCounts)> {
    fn parse<const WIDTH: usize>(
        words: &[u8],
        items: u64,
        data_size: u64,
    ) -> Result<(PrefixSums, ItemCounts)> {
        let (words, rest) = words.as_chunks::<WIDTH>();
        ensure_intact!(
            rest.is_empty() && (items == 0 || !words.is_empty()),
            "its chunk words are cut short"
        );
        let number =
            |word: &[u8; WIDTH]| word.iter().rev().fold(0, |n, &byte| n << 8 | u64::from(byte));
        let byte_starts =
            PrefixSums::new(words.iter().map(|word| 8 * ((number(word) >> 4) + 1)), data_size)
                .ok_or_else(|| Error::corrupt("its chunks overrun their buffer"))?;

        let logs = words[..words.len().saturating_sub(1)].iter().map(|word| word[0] & 15);
        let log_items = logs.clone().next().unwrap_or(0);
        let uniform = logs.clone().fold(true, |uniform, log| uniform & (log == log_items));
        let before_last = if uniform {
            (logs.len() as u64) << log_items
        } else {
            logs.clone().map(|log| 1 << log).sum()
        };
        let last = items.checked_sub(before_last).ok_or_else(bad_counts)?;
        let counts = match uniform {
            true => ItemCounts::Uniform { log_items, last },
            false => ItemCounts::PerChunk { log_items: logs.collect(), last },
        };
        Ok((byte_starts, counts))
    }
    if large { parse::<4>(words, items, data_size) } else { parse::<2>(words, items, data_size) }
}

fn bad_counts() -> Error {
    Error::corrupt("its chunks hold more values than it has")
}
