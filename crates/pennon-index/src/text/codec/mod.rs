//! The bytes of posting lists, their impacts and their positions. Reads no files.
//!
//! A list is cut into blocks of [`Layout::block`] documents and a shorter tail. Nothing in a block
//! says how many documents it has, so every decoder is told. Decoders never panic. Those of whole
//! lists also check that documents ascend; those of one block leave that to their caller.

mod bits;
mod blocks;
mod impacts;
mod positions;
#[cfg(test)]
mod tests;

use pennon_format::{Error, Result};

pub(crate) use impacts::{BLOCKS_PER_GROUP, ImpactEncoder, decode_impact, length_code, length_of};
pub(crate) use positions::{decode_chunk, decode_document, encode_chunk, encode_document};

/// The most documents that a block of any layout holds.
pub(crate) const MAX_BLOCK: usize = 256;

/// How the posting lists of a partition are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Documents in a full block: 128 or 256.
    pub block: usize,
    pub tail: Tail,
    pub positions: Option<Positions>,
}

/// How the last, short block of a list is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    Fixed,
    Varint,
}

/// How positions are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Positions {
    /// A list of items for each posting. See [`decode_document`].
    PerDocument,
    /// One stream for each token, with a chunk for each block. See [`decode_chunk`].
    Shared { packed: bool },
}

impl Layout {
    /// The layout of a postings file, from its metadata and from which columns it has.
    pub fn of_file<'a>(
        metadata: impl Fn(&str) -> Option<&'a str>,
        has_column: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let unknown = |key: &str, value: &str| {
            Err(Error::unsupported(format_args!("a text index whose {key} is {value:?}")))
        };
        match metadata("format_version") {
            None | Some("1" | "2" | "3") => {}
            Some(other) => return unknown("format_version", other),
        }
        let block = match metadata("posting_block_size") {
            None | Some("128") => 128,
            Some("256") => 256,
            Some(other) => return unknown("posting_block_size", other),
        };
        let tail = match metadata("posting_tail_codec") {
            None | Some("fixed32_v1") => Tail::Fixed,
            Some("varint_delta_v1") => Tail::Varint,
            Some(other) => return unknown("posting_tail_codec", other),
        };
        let positions = if has_column(super::names::POSITION_STREAM) {
            match metadata("positions_layout") {
                None | Some("shared_stream_v2") => {}
                Some(other) => return unknown("positions_layout", other),
            }
            match metadata("positions_codec") {
                None | Some("varint_doc_delta_v2") => Some(Positions::Shared { packed: false }),
                Some("packed_delta_v1") => Some(Positions::Shared { packed: true }),
                Some(other) => return unknown("positions_codec", other),
            }
        } else {
            has_column(super::names::POSITION).then_some(Positions::PerDocument)
        };
        Ok(Self { block, tail, positions })
    }

    /// The metadata that [`Layout::of_file`] reads, but for `format_version`.
    pub fn metadata(self) -> Vec<(&'static str, &'static str)> {
        let mut pairs = vec![("posting_block_size", if self.block == 128 { "128" } else { "256" })];
        pairs.push(match self.tail {
            Tail::Fixed => ("posting_tail_codec", "fixed32_v1"),
            Tail::Varint => ("posting_tail_codec", "varint_delta_v1"),
        });
        if let Some(Positions::Shared { packed }) = self.positions {
            let codec = if packed { "packed_delta_v1" } else { "varint_doc_delta_v2" };
            pairs.extend([("positions_layout", "shared_stream_v2"), ("positions_codec", codec)]);
        }
        pairs
    }

    /// The blocks in a list of `length` documents.
    pub fn blocks(self, length: usize) -> usize {
        length.div_ceil(self.block)
    }

    /// The documents in block `index` of a list of `length`.
    pub fn block_len(self, length: usize, index: usize) -> usize {
        length.saturating_sub(index * self.block).min(self.block)
    }

    /// The length by which a document of `tokens` tokens is scored. Blocks of 256 round it down.
    #[inline]
    pub fn scored_length(self, tokens: u32) -> u32 {
        if self.block == 128 { tokens } else { length_of(length_code(tokens)) }
    }
}

/// One token's documents, decoded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Postings {
    /// Strictly ascending.
    pub docs: Vec<u32>,
    /// For each document, how often it has the token: at least once.
    pub frequencies: Vec<u32>,
    /// Empty, or for each document in turn as many positions as its frequency.
    pub positions: Vec<u32>,
}

impl Postings {
    pub fn clear(&mut self) {
        self.docs.clear();
        self.frequencies.clear();
        self.positions.clear();
    }
}
