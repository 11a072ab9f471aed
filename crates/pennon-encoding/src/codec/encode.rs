//! Encodes a run of slots as a chunk, as a block, or one value at a time.
//!
//! The stream is of the kind that the codec was chosen for. Under FSST it is already coded.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use pennon_format::{Error, Result};

use super::{Codec, Framing, bitpack, rle, split, variable, with_word};
use crate::stream::Stream;

impl Codec {
    /// Appends the value buffers to `out`, each filled up to a multiple of 8 bytes, and their
    /// sizes to `sizes`.
    pub(crate) fn encode_chunk(
        &self,
        stream: &Stream,
        slots: Range<usize>,
        out: &mut Vec<u8>,
        sizes: &mut Vec<usize>,
    ) -> Result<()> {
        let mut start = out.len();
        let mut end_buffer = |out: &mut Vec<u8>| {
            sizes.push(out.len() - start);
            start += (out.len() - start).next_multiple_of(8);
            out.resize(start, 0);
        };
        match (self, stream) {
            (Self::General { compression, inner }, _) => {
                let (mut plain, mut plain_sizes) = (Vec::new(), Vec::new());
                inner.encode_chunk(stream, slots, &mut plain, &mut plain_sizes)?;
                compression.compress(&plain[..plain_sizes[0]], out)?;
                end_buffer(out);
                out.extend_from_slice(&plain[plain_sizes[0].next_multiple_of(8)..]);
                sizes.extend(&plain_sizes[1..]);
                return Ok(());
            }
            (Self::Vector { items: codec, .. }, Stream::Vector { size, validity, items }) => {
                let slots = slots.start * size..slots.end * size;
                if let Some(validity) = validity {
                    append_bits(validity, slots.clone(), out);
                    end_buffer(out);
                }
                return codec.encode_chunk(items, slots, out, sizes);
            }
            (Self::Rle { width }, Stream::Fixed(values)) => {
                let values = values.slice(slots);
                let lengths =
                    with_word!(width, T => rle::encode::<T>(bytemuck::cast_slice(values), out));
                end_buffer(out);
                out.extend(lengths);
            }
            (Self::Variable { .. } | Self::Fsst { .. }, Stream::Variable(values)) => {
                variable::encode_chunk(values, slots, out);
            }
            _ => self.encode_block(stream, slots, out)?,
        }
        end_buffer(out);
        Ok(())
    }

    pub(crate) fn encode_block(
        &self,
        stream: &Stream,
        slots: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        use bytemuck::cast_slice;
        match (self, stream) {
            (Self::General { compression, inner }, _) => {
                let mut plain = Vec::new();
                inner.encode_block(stream, slots, &mut plain)?;
                compression.compress(&plain, out)?;
            }
            (Self::Flat { .. }, Stream::Bits(bits)) => append_bits(bits, slots, out),
            (Self::Flat { .. } | Self::Packed { .. }, Stream::Fixed(values)) => {
                out.extend_from_slice(values.slice(slots));
            }
            (Self::Variable { .. }, Stream::Variable(values)) => {
                variable::encode_block(values, slots, out)
            }
            (Self::Inline { width }, Stream::Fixed(values)) => {
                with_word!(width, T => bitpack::encode_inline::<T>(cast_slice(values.slice(slots)), out));
            }
            (Self::OutOfLine { width, bits }, Stream::Fixed(values)) => {
                let values = values.slice(slots);
                with_word!(width, T => bitpack::encode_out_of_line::<T>(cast_slice(values), *bits, out));
            }
            (Self::Split { width }, Stream::Fixed(values)) => {
                with_word!(width, T => split::encode::<{ size_of::<T>() }>(values.slice(slots), out));
            }
            (Self::Rle { width }, Stream::Fixed(values)) => {
                let (values, start) = (values.slice(slots), out.len());
                out.extend([0; 8]);
                let lengths = with_word!(width, T => rle::encode::<T>(cast_slice(values), out));
                out[start..start + 8]
                    .copy_from_slice(&((lengths.len() * width) as u64).to_le_bytes());
                out.extend(lengths);
            }
            _ => return Err(Error::invalid(format_args!("codec {self} cannot take these values"))),
        }
        Ok(())
    }
}

impl Stream {
    /// The codec that stores this stream as it is. `per_value` gives a boolean a whole byte.
    pub(crate) fn plain_codec(&self, per_value: bool) -> Codec {
        match self {
            Self::Bits(_) => Codec::Flat { bits: if per_value { 8 } else { 1 } },
            Self::Fixed(values) => Codec::flat(values.width),
            Self::Variable(values) => Codec::Variable { large: values.large },
            Self::Vector { size, validity, items } => Codec::Vector {
                size: *size,
                has_validity: validity.is_some(),
                items: Box::new(items.plain_codec(false)),
            },
        }
    }

    /// How values that are stored one by one are told apart. Vectors of booleans cannot be.
    pub(crate) fn framing(&self) -> Option<Framing> {
        let (mut stream, mut count, mut bitmaps) = (self, 1, 0);
        loop {
            match stream {
                Self::Variable(values) => return Some(Framing::Prefixed(values.offset_width())),
                Self::Bits(_) => return std::ptr::eq(stream, self).then_some(Framing::Fixed(1)),
                Self::Fixed(values) => return Some(Framing::Fixed(bitmaps + count * values.width)),
                Self::Vector { size, validity, items } => {
                    count *= size;
                    bitmaps += if validity.is_some() { count.div_ceil(8) } else { 0 };
                    stream = items;
                }
            }
        }
    }

    /// Appends one value in the form that [`Self::framing`] describes.
    pub(crate) fn encode_value(&self, slot: usize, out: &mut Vec<u8>) {
        let (mut stream, mut slots) = (self, slot..slot + 1);
        loop {
            match stream {
                Self::Bits(bits) => return out.push(bits.value(slot).into()),
                Self::Fixed(values) => return out.extend_from_slice(values.slice(slots)),
                Self::Variable(values) => {
                    let value = values.value(slot);
                    out.extend_from_slice(
                        &(value.len() as u64).to_le_bytes()[..values.offset_width()],
                    );
                    return out.extend_from_slice(value);
                }
                Self::Vector { size, validity, items } => {
                    slots = slots.start * size..slots.end * size;
                    if let Some(validity) = validity {
                        append_bits(validity, slots.clone(), out);
                    }
                    stream = items;
                }
            }
        }
    }
}

fn append_bits(bits: &BooleanBuffer, range: Range<usize>, out: &mut Vec<u8>) {
    let end = out.len() + range.len().div_ceil(8);
    let bits = bits.slice(range.start, range.len());
    out.extend(bits.bit_chunks().iter_padded().flat_map(u64::to_le_bytes));
    out.truncate(end);
}
