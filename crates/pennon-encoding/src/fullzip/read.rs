//! Reads rows of a full-zip page. The row index is kept, so any row takes one read.

use std::ops::Range;

use deepsize::{Context, DeepSizeOf};
use pennon_format::pb::encodings21::{self as pb, full_zip_layout::Details};
use pennon_format::{Error, Fetched, Result, ensure_intact};

use super::control_width;
use crate::codec::bitpack::load;
use crate::codec::{Codec, Framing, with_word};
use crate::levels::Layers;
use crate::{BufferRange, Cursor, LeafBuilder, PrefixSums};

/// From this size on, bytes that are already Arrow's are worth a buffer of their own.
const MIN_KEPT: u64 = 64 << 10;

#[derive(Debug)]
pub(crate) struct FullZipPlan {
    pub(crate) layers: Layers,
    bits_def: u32,
    control_width: usize,
    framing: Framing,
    codec: Codec,
    rows: RowStarts,
}

impl DeepSizeOf for FullZipPlan {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        let rows = match &self.rows {
            RowStarts::Every(_) => 0,
            RowStarts::Indexed(starts) => starts.deep_size_of_children(context),
        };
        rows + self.layers.deep_size_of_children(context)
            + self.codec.deep_size_of_children(context)
    }
}

/// Every row lies inside the data buffer.
#[derive(Debug)]
enum RowStarts {
    Every(u64),
    Indexed(PrefixSums),
}

fn needs_index(layout: &pb::FullZipLayout) -> bool {
    layout.bits_rep > 0 || matches!(layout.details, Some(Details::BitsPerOffset(_)))
}

impl FullZipPlan {
    pub(crate) fn buffers_to_open(layout: &pb::FullZipLayout) -> Vec<usize> {
        if needs_index(layout) { vec![1] } else { Vec::new() }
    }

    pub(crate) fn open(
        layout: &pb::FullZipLayout,
        rows: u64,
        data_size: u64,
        buffers: &[Fetched<'_>],
    ) -> Result<Self> {
        let layers = Layers::parse(&layout.layers)?;
        ensure_intact!(
            layout.bits_rep <= 16
                && layout.bits_def <= 16
                && (layout.bits_rep > 0) == (layers.max_rep > 0),
            "the widths of its levels do not fit its layers"
        );
        let control_width = control_width(layout.bits_rep + layout.bits_def);
        let framing = match layout.details {
            Some(Details::BitsPerValue(bits @ 8..)) if bits % 8 == 0 => {
                Framing::Fixed(bits as usize / 8)
            }
            Some(Details::BitsPerOffset(bits @ (32 | 64))) => Framing::Prefixed(bits as usize / 8),
            _ => return Err(Error::corrupt("the width of its values is impossible")),
        };
        let rows = match (framing, buffers) {
            (Framing::Fixed(width), _) if !needs_index(layout) => {
                let stride = (control_width + width) as u64;
                ensure_intact!(
                    rows.saturating_mul(stride) <= data_size,
                    "its rows overrun their buffer"
                );
                RowStarts::Every(stride)
            }
            (_, [index]) => RowStarts::Indexed(parse_index(index, rows, data_size)?),
            _ => return Err(Error::corrupt("its row index is missing")),
        };
        let codec = Codec::parse_required(layout.value_compression.as_ref())?;
        Ok(Self { layers, bits_def: layout.bits_def, control_width, framing, codec, rows })
    }

    /// Whether the data buffer is nothing but the values as Arrow has them.
    fn is_plain(&self) -> bool {
        self.control_width == 0 && self.codec.is_plain()
    }

    pub(crate) fn locate(&self, rows: Range<u64>) -> BufferRange {
        let start = |row: u64| match &self.rows {
            RowStarts::Every(stride) => row * stride,
            RowStarts::Indexed(starts) => starts.start(row as usize),
        };
        let bytes = start(rows.start)..start(rows.end);
        BufferRange {
            buffer: 0,
            keep: self.is_plain() && bytes.end - bytes.start >= MIN_KEPT,
            bytes,
        }
    }

    /// Decodes every entry in `bytes`.
    pub(crate) fn decode(&self, bytes: &Fetched<'_>, out: &mut LeafBuilder<'_>) -> Result<()> {
        if self.is_plain()
            && matches!(self.framing, Framing::Fixed(w) if out.values.plain_width() == Some(w))
        {
            return out.values.append_plain(bytes);
        }
        let mut cursor = Cursor::new(bytes, "a row");
        while !cursor.rest().is_empty() {
            let control = cursor.number(self.control_width)?;
            let (rep, def) =
                ((control >> self.bits_def) as u16, (control % (1 << self.bits_def)) as u16);
            if self.layers.max_rep > 0 {
                out.rep.append(&[rep])?;
            }
            if self.bits_def > 0 {
                out.def.append(&[def])?;
            }
            if def == 0 {
                self.codec.decode_value(self.framing.take(&mut cursor)?, &mut out.values)?;
            } else if def <= self.layers.max_visible() {
                if let Framing::Fixed(width) = self.framing {
                    cursor.take(width)?;
                }
                out.values.push_blanks(1)?;
            }
        }
        Ok(())
    }
}

fn parse_index(index: &[u8], rows: u64, data_size: u64) -> Result<PrefixSums> {
    let width = (index.len() as u64 / rows.saturating_add(1)) as usize;
    ensure_intact!(matches!(width, 1 | 2 | 4 | 8), "its row index does not fit its {rows} rows");
    with_word!(width, T => {
        let start = |row: usize| Into::<u64>::into(load::<T>(index, row));
        // A step back wraps to a huge size, which the limit refuses.
        let sizes = (0..rows as usize).map(|row| start(row + 1).wrapping_sub(start(row)));
        PrefixSums::new(sizes, data_size).filter(|_| start(0) == 0)
    })
    .ok_or_else(|| Error::corrupt("its row index is out of order"))
}
