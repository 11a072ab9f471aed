//! A row map's cumulative counts: how many rows each destination has up to the end of each block.
//!
//! No count decreases from one block to the next, and no block gains more rows than it has.

use std::ops::Range;

use pennon_format::{Error, Result, ensure_intact};

const MAGIC: &[u8; 4] = b"LSPC";
const VERSION: u32 = 1;
const DENSE: u32 = 0;
const HEADER_BYTES: usize = 28;
/// A block is read whole, so this bounds what a stored header can make us allocate.
const MAX_BLOCK_ROWS: u64 = 1 << 24;

#[derive(Debug)]
pub(super) struct Counts {
    destinations: usize,
    block_rows: u32,
    rows: u64,
    /// A row of zeros, and then a row for each block.
    cells: Vec<u32>,
}

impl Counts {
    /// The counts of no rows, to [`push`](Self::push) blocks onto.
    pub fn new(destinations: usize, block_rows: u32) -> Self {
        Self { destinations, block_rows, rows: 0, cells: vec![0; destinations] }
    }

    /// Ends a block after `rows` rows in all, of which `totals` went to each destination.
    pub fn push(&mut self, rows: u64, totals: &[u32]) {
        self.rows = rows;
        self.cells.extend_from_slice(totals);
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Some((header, body)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
            return Err(Error::corrupt("the counts are shorter than their header"));
        };
        ensure_intact!(header.starts_with(MAGIC), "the counts do not begin with LSPC");
        let word = |at: usize| u32::from_le_bytes(header.as_chunks().0[at]);
        let (version, representation, width, block_rows) = (word(1), word(2), word(3), word(4));
        let rows = u64::from(word(5)) | u64::from(word(6)) << 32;
        if (version, representation) != (VERSION, DENSE) {
            return Err(Error::unsupported(format_args!(
                "the counts are of version {version} and representation {representation}; \
                 upgrade pennon to read them"
            )));
        }
        ensure_intact!((1..=1 << 16).contains(&width), "the counts have {width} destinations");
        ensure_intact!(block_rows > 0, "the counts have blocks of no rows");
        let blocks = rows.div_ceil(block_rows.into());
        ensure_intact!(
            blocks.checked_mul(4 * u64::from(width)) == Some(body.len() as u64),
            "the counts of {blocks} blocks and {width} destinations take {} bytes",
            body.len()
        );
        if rows.min(block_rows.into()) > MAX_BLOCK_ROWS {
            return Err(Error::unsupported(format_args!(
                "it has blocks of {block_rows} rows, and pennon reads up to {MAX_BLOCK_ROWS}"
            )));
        }

        let mut counts = Self { rows, ..Self::new(width as usize, block_rows) };
        counts.cells.extend(body.as_chunks().0.iter().map(|cell| u32::from_le_bytes(*cell)));
        for block in 0..counts.blocks() {
            let (mut gained, mut decreases) = (0, false);
            for (&before, &after) in counts.before(block).iter().zip(counts.before(block + 1)) {
                gained += u64::from(after.wrapping_sub(before));
                decreases |= after < before;
            }
            ensure_intact!(!decreases, "a count decreases in block {block}");
            let Range { start, end } = counts.rows_of(block);
            ensure_intact!(
                gained <= end - start,
                "the counts give block {block} {gained} rows, but it has {}",
                end - start
            );
        }
        Ok(counts)
    }

    pub fn encode(&self) -> Vec<u8> {
        let words = [VERSION, DENSE, self.destinations as u32, self.block_rows];
        let mut bytes = MAGIC.to_vec();
        bytes.extend(words.into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(self.rows.to_le_bytes());
        bytes.extend(self.cells[self.destinations..].iter().flat_map(|cell| cell.to_le_bytes()));
        bytes
    }

    /// Whether these are the counts of `coarse` with each of its blocks cut into several.
    pub fn refines(&self, coarse: &Self) -> bool {
        let parts = (coarse.block_rows / self.block_rows) as usize;
        let agrees = |block| coarse.before(block) == self.before(self.blocks().min(block * parts));
        self.rows == coarse.rows
            && coarse.block_rows.is_multiple_of(self.block_rows)
            && (0..=coarse.blocks()).all(agrees)
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn block_rows(&self) -> u32 {
        self.block_rows
    }

    pub fn blocks(&self) -> usize {
        self.cells.len() / self.destinations - 1
    }

    pub fn rows_of(&self, block: usize) -> Range<u64> {
        let start = block as u64 * u64::from(self.block_rows);
        start..self.rows.min(start + u64::from(self.block_rows))
    }

    /// The rows of each destination that lie ahead of `block`, which may be one past the last.
    pub fn before(&self, block: usize) -> &[u32] {
        &self.cells[block * self.destinations..][..self.destinations]
    }

    /// The rows of each destination.
    pub fn totals(&self) -> &[u32] {
        self.before(self.blocks())
    }

    pub fn heap_bytes(&self) -> usize {
        4 * self.cells.capacity()
    }
}
