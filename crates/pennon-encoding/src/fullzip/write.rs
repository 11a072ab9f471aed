//! Writes a full-zip page.

use arrow_buffer::Buffer;
use pennon_format::pb::encodings21::{self as pb, full_zip_layout::Details, page_layout::Layout};
use pennon_format::{Error, Result};

use super::control_width;
use crate::codec::{Codec, Framing};
use crate::levels::Shredded;
use crate::stream::Stream;
use crate::{EncodedBuffer, EncodedPage, Grain};

/// A checksum covers at least this many bytes, which keeps their table under 0.4% of the data.
const MIN_BLOCK: usize = 1024;
const MAX_BLOCK: usize = 1 << 20;

/// `values` has been through `codec` already, where that changes each value.
pub(crate) fn encode(shredded: &Shredded, codec: &Codec, values: &Stream) -> Result<EncodedPage> {
    let too_large = || Error::invalid("a row is too large for a page");
    let framing = values.framing().ok_or_else(too_large)?;
    let Shredded { rep, def, layers, .. } = shredded;
    let (entries, rows) = (shredded.entries(), shredded.rows());
    let [bits_rep, bits_def] =
        [layers.max_rep, layers.max_def].map(|max| u16::BITS - max.leading_zeros());
    let control_width = control_width(bits_rep + bits_def);

    let mut starts = Vec::new();
    let data = match plain_bytes(values) {
        Some(bytes) if control_width == 0 && codec.is_plain() => bytes.clone(),
        _ => {
            let mut data =
                Vec::with_capacity(values.plain_size(0..values.len()) + entries * control_width);
            let mut slot = 0;
            for entry in 0..entries {
                let [rep, def] = [rep, def].map(|levels| levels.get(entry).copied().unwrap_or(0));
                if rep == layers.max_rep {
                    starts.push(data.len() as u64);
                }
                let control = u32::from(rep) << bits_def | u32::from(def);
                data.extend_from_slice(&control.to_le_bytes()[..control_width]);
                let visible = def <= layers.max_visible();
                if def == 0 || (visible && matches!(framing, Framing::Fixed(_))) {
                    values.encode_value(slot, &mut data);
                }
                slot += usize::from(visible);
            }
            starts.push(data.len() as u64);
            Buffer::from_vec(data)
        }
    };

    let (size, row_size) = (data.len() as u64, (data.len() / rows).max(1));
    let (indexed, details) = match framing {
        Framing::Fixed(width) => {
            (bits_rep > 0, Details::BitsPerValue((8 * width).try_into().map_err(|_| too_large())?))
        }
        Framing::Prefixed(width) => (true, Details::BitsPerOffset(8 * width as u32)),
    };
    // Rows of one size get whole blocks, so that a point read fetches nothing else.
    let block =
        if indexed { (row_size / 4).max(MIN_BLOCK) } else { MIN_BLOCK.next_multiple_of(row_size) };
    let mut buffers =
        vec![EncodedBuffer { bytes: data, grain: Grain::Blocks(block.min(MAX_BLOCK) as u32) }];
    if indexed {
        let width = (size.max(1).ilog2() as usize / 8 + 1).next_power_of_two();
        let index = starts.iter().flat_map(|start| start.to_le_bytes().into_iter().take(width));
        buffers.push(EncodedBuffer::whole(index.collect()));
    }
    let layout = pb::FullZipLayout {
        bits_rep,
        bits_def,
        details: Some(details),
        num_items: entries.try_into().map_err(|_| too_large())?,
        num_visible_items: values.len() as u32,
        value_compression: Some(codec.to_message()),
        layers: layers.to_message(),
    };
    Ok(EncodedPage::new(rows, Layout::FullZipLayout(layout), buffers))
}

fn plain_bytes(values: &Stream) -> Option<&Buffer> {
    match values {
        Stream::Fixed(values) => Some(&values.bytes),
        Stream::Vector { validity: None, items, .. } => plain_bytes(items),
        _ => None,
    }
}
