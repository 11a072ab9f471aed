//! Cuts a page into chunks.

use std::ops::Range;

use arrow_buffer::Buffer;
use pennon_format::pb::encodings21::{self as pb, page_layout::Layout};
use pennon_format::{FileVersion, Result};

use super::chunk::Frame;
use super::index::word;
use crate::codec::bitpack::{GROUP, out_of_line_size};
use crate::codec::{Codec, rle};
use crate::levels::{Shredded, nth_position};
use crate::stream::{FixedStream, Stream};
use crate::{EncodedBuffer, EncodedPage, Grain};

const MAX_LOG_SLOTS: u32 = 12;
/// A point read decodes all levels of its chunk, so chunks full of empty lists take fewer slots.
const PREFERRED_ENTRIES: usize = 8192;

/// The values of a page, and how to store them.
pub(crate) struct MiniBlockValues {
    pub(crate) codec: Codec,
    /// Indices, if there is a dictionary.
    pub(crate) stream: Stream,
    pub(crate) dictionary: Option<(Codec, Stream)>,
    /// Plain bytes to aim at in a chunk, where the codec leaves a choice.
    pub(crate) chunk_bytes: usize,
}

impl MiniBlockValues {
    /// The logarithm of the slots that a chunk from `start` should take.
    fn log_slots(&self, start: usize, total: usize) -> u32 {
        let mut codec = &self.codec;
        if let Codec::General { inner, .. } = codec {
            codec = inner;
        }
        let fits = |log: &u32| {
            self.stream.plain_size(start..total.min(start + (1 << log))) <= self.chunk_bytes
        };
        match codec {
            Codec::Inline { .. } => GROUP.ilog2(),
            Codec::Rle { .. } => MAX_LOG_SLOTS,
            _ => (2..=MAX_LOG_SLOTS).take_while(fits).last().unwrap_or(1),
        }
    }
}

/// `None` if some chunk cannot be made small enough for the format.
pub(crate) fn encode(
    shredded: &Shredded,
    values: &MiniBlockValues,
    version: FileVersion,
) -> Result<Option<EncodedPage>> {
    let (slots, entries) = (values.stream.len(), shredded.entries());
    let chunks = slots.div_ceil(1 << values.log_slots(0, slots));
    let [rep, def] =
        [(&shredded.rep, shredded.layers.max_rep), (&shredded.def, shredded.layers.max_def)].map(
            |(levels, max)| {
                (max > 0).then(|| {
                    (
                        level_codec(levels, max, chunks),
                        Stream::Fixed(FixedStream::from_vec(levels.clone())),
                    )
                })
            },
        );
    let frame = Frame {
        has_rep: rep.is_some(),
        has_def: def.is_some(),
        value_buffers: values.codec.buffers(),
        large: version >= FileVersion::V2_2,
    };

    let (mut words, mut repetition, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    let mut data = Vec::with_capacity(values.stream.plain_size(0..slots) + 64 * chunks);
    let (mut slot, mut entry, mut number) = (0, 0, 0);
    while slot < slots {
        let start = data.len();
        let mut log = values.log_slots(slot, slots);
        let (chunk_slots, chunk_entries) = loop {
            let chunk_slots = slot..slots.min(slot + (1 << log));
            let is_last = chunk_slots.end == slots;
            let chunk_entries =
                entry..if is_last { entries } else { end_of(shredded, entry, 1 << log) };
            if chunk_entries.len() <= PREFERRED_ENTRIES || log == 1 {
                data.resize(start + frame.header_size(), 0);
                sizes.clear();
                for (codec, levels) in rep.iter().chain(&def) {
                    let before = data.len();
                    codec.encode_block(levels, chunk_entries.clone(), &mut data)?;
                    sizes.push(data.len() - before);
                    data.resize(data.len().next_multiple_of(8), 0);
                }
                values.codec.encode_chunk(
                    &values.stream,
                    chunk_slots.clone(),
                    &mut data,
                    &mut sizes,
                )?;
                if frame.finish(&mut data, start, number, chunk_entries.len(), &sizes) {
                    break (chunk_slots, chunk_entries);
                }
                data.truncate(start);
            }
            if log == 1 {
                return Ok(None);
            }
            log -= 1;
        };
        let word = word(data.len() - start, if chunk_slots.end == slots { 0 } else { log });
        words.extend_from_slice(&word.to_le_bytes()[..if frame.large { 4 } else { 2 }]);
        if frame.has_rep {
            repetition
                .extend(row_counts(shredded, &chunk_entries).iter().flat_map(|n| n.to_le_bytes()));
        }
        (slot, entry, number) = (chunk_slots.end, chunk_entries.end, number + 1);
    }

    let data = EncodedBuffer { bytes: Buffer::from_vec(data), grain: Grain::Chunks };
    let mut buffers = vec![EncodedBuffer::whole(words), data];
    if let Some((codec, items)) = &values.dictionary {
        let mut bytes = Vec::new();
        codec.encode_block(items, 0..items.len(), &mut bytes)?;
        buffers.push(EncodedBuffer::whole(bytes));
    }
    if frame.has_rep {
        buffers.push(EncodedBuffer::whole(repetition));
    }
    let message =
        |stream: &Option<(Codec, Stream)>| stream.as_ref().map(|(codec, _)| codec.to_message());
    let layout = pb::MiniBlockLayout {
        rep_compression: message(&rep),
        def_compression: message(&def),
        value_compression: Some(values.codec.to_message()),
        dictionary: message(&values.dictionary),
        num_dictionary_items: values.dictionary.as_ref().map_or(0, |(_, items)| items.len() as u64),
        layers: shredded.layers.to_message(),
        num_buffers: frame.value_buffers as u64,
        repetition_index_depth: frame.has_rep.into(),
        num_items: slots as u64,
        has_large_chunk: frame.large,
    };
    Ok(Some(EncodedPage::new(shredded.rows(), Layout::MiniBlockLayout(layout), buffers)))
}

/// The entry after the one that owns the `slots`th slot from `start`.
fn end_of(shredded: &Shredded, start: usize, slots: usize) -> usize {
    let visible = shredded.layers.max_visible();
    if visible == shredded.layers.max_def {
        return start + slots;
    }
    let last = nth_position(&shredded.def[start..], slots - 1, |level| level <= visible);
    last.map_or(shredded.def.len(), |last| start + last + 1)
}

/// A chunk's line of the repetition index: the rows that end in it, and the entries of its trailer.
fn row_counts(Shredded { rep, layers, .. }: &Shredded, entries: &Range<usize>) -> [u64; 2] {
    let has_trailer = rep.get(entries.end).is_some_and(|next| *next != layers.max_rep);
    let ending = layers.rows(&rep[entries.start + 1..entries.end]) + usize::from(!has_trailer);
    let last_start = || rep[entries.clone()].iter().rposition(|level| *level == layers.max_rep);
    let trailer = if has_trailer { entries.len() - last_start().unwrap_or(0) } else { 0 };
    [ending as u64, trailer as u64]
}

/// Runs or packed bits, whichever costs less over about `chunks` chunks.
fn level_codec(levels: &[u16], max: u16, chunks: usize) -> Codec {
    let bits = max.ilog2() as usize + 1;
    let packed = chunks * out_of_line_size(levels.len().div_ceil(chunks), 2, bits);
    if rle::size(levels) + 12 * chunks < packed {
        Codec::Rle { width: 2 }
    } else {
        Codec::OutOfLine { width: 2, bits }
    }
}
