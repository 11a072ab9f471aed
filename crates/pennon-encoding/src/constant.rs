//! The constant layout: every valid slot has the same value, or no slot is valid.

use std::ops::Range;
use std::slice::from_ref;

use deepsize::{Context, DeepSizeOf};
use pennon_format::pb::encodings21::{self as pb, page_layout::Layout};
use pennon_format::{Error, Fetched, FileVersion, Result, ensure_intact};

use crate::codec::{Codec, Scratch, rle};
use crate::dictionary::Dictionary;
use crate::leaf_builder::Levels;
use crate::levels::{Layers, Shredded};
use crate::stream::{FixedStream, Stream};
use crate::values::{FixedValues, Values, is_memberless};
use crate::{Cursor, EncodedBuffer, EncodedPage, LeafBuilder, LeafPath, PrefixSums};

/// A longer fixed-width value goes into a buffer.
const MAX_INLINE: usize = 32;

/// `rep` and `def` are each empty or have one level for each entry.
#[derive(Debug)]
pub(crate) struct ConstantPlan {
    pub(crate) layers: Layers,
    value: Option<Dictionary>,
    rep: Vec<u16>,
    def: Vec<u16>,
    /// The entries of each row, if there are lists.
    rows: Option<PrefixSums>,
}

impl DeepSizeOf for ConstantPlan {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        self.layers.deep_size_of_children(context)
            + self.value.deep_size_of_children(context)
            + self.rep.deep_size_of_children(context)
            + self.def.deep_size_of_children(context)
            + self.rows.deep_size_of_children(context)
    }
}

impl ConstantPlan {
    pub(crate) fn open(
        layout: &pb::ConstantLayout,
        path: &LeafPath,
        rows: u64,
        buffers: &[Fetched<'_>],
    ) -> Result<Self> {
        let layers = if is_memberless(&path.data_type) && buffers.is_empty() {
            Layers::parse(&vec![pb::RepDefLayer::RepdefAllValidItem.into(); path.nestings.len()])?
        } else {
            Layers::parse(&layout.layers)?
        };
        let none: &[u8] = &[];
        let (value, rep, def) = match buffers {
            [] => (None, none, none),
            [value] => (Some(value), none, none),
            [rep, def] => (None, &**rep, &**def),
            [value, rep, def] => (Some(value), &**rep, &**def),
            _ => return Err(Error::corrupt("it has too many buffers for a constant")),
        };
        let value = value.map(|buffer| unwrap_value(buffer)).transpose()?;
        let value = value.or(layout.inline_value.as_deref()).map(|bytes| {
            let mut values = Values::new(path.value_type())?;
            match &mut values {
                Values::Variable(values) => values.push(bytes)?,
                other => Codec::flat(bytes.len()).decode_value(bytes, other)?,
            }
            Dictionary::new(values, path.value_type())
        });
        let rep = levels(rep, layout.rep_compression.as_ref(), layout.num_rep_values)?;
        let def = levels(def, layout.def_compression.as_ref(), layout.num_def_values)?;

        let mut starts = None;
        if layers.max_rep > 0 {
            let lengths: Vec<u64> = rep
                .chunk_by(|_, next| *next != layers.max_rep)
                .map(|row| row.len() as u64)
                .collect();
            starts = PrefixSums::new(lengths.into_iter(), rep.len() as u64);
        }
        let entries = if layers.max_rep > 0 { rep.len() as u64 } else { rows };
        ensure_intact!(
            starts.as_ref().map_or(rep.is_empty(), |starts| starts.parts() as u64 == rows)
                && (def.is_empty() || def.len() as u64 == entries),
            "its levels do not spell its {rows} rows"
        );
        Ok(Self { layers, value: value.transpose()?, rep, def, rows: starts })
    }

    pub(crate) fn decode(&self, ranges: &[Range<u64>], out: &mut LeafBuilder<'_>) -> Result<()> {
        let mut slots = 0;
        for rows in ranges {
            let entry =
                |row: u64| self.rows.as_ref().map_or(row, |rows| rows.start(row as usize)) as usize;
            let entries = entry(rows.start)..entry(rows.end);
            if !self.rep.is_empty() {
                out.rep.append(&self.rep[entries.clone()])?;
            }
            if self.def.is_empty() {
                slots += entries.len();
            } else {
                out.def.append(&self.def[entries.clone()])?;
                slots += self.layers.slots(&self.def[entries]);
            }
        }
        let Some(value) = &self.value else {
            if let (true, Some(null)) = (self.def.is_empty(), self.layers.null_leaf()) {
                out.def.fixed().grow_as::<u16>(slots)?.fill(null);
            }
            let def = out.def.get();
            let all_null = slots == 0 || !(def.is_empty() || def.contains(&0));
            ensure_intact!(
                all_null || matches!(out.values, Values::Null(_)),
                "its value is missing"
            );
            return out.values.push_blanks(slots);
        };
        let mut zeros = FixedValues::new(1);
        zeros.grow(slots)?;
        out.add_items(value, &zeros)
    }
}

/// The value's bytes out of the Arrow buffers of a one-element array, which they are the last of.
fn unwrap_value(buffer: &[u8]) -> Result<&[u8]> {
    let mut cursor = Cursor::new(buffer, "a constant");
    let count = cursor.u32()?;
    ensure_intact!(matches!(count, 1 | 2), "its constant has {count} buffers");
    let offsets_size = if count == 2 { cursor.size(4)? } else { 0 };
    let size = cursor.size(4)?;
    let (offsets, bytes) = (cursor.take(offsets_size)?, cursor.take(size)?);
    if count == 1 {
        return Ok(bytes);
    }
    ensure_intact!(
        matches!(offsets_size, 8 | 16),
        "its constant has {offsets_size} bytes of offsets"
    );
    let mut offsets = Cursor::new(offsets, "a constant");
    let range = offsets.size(offsets_size / 2)?..offsets.size(offsets_size / 2)?;
    bytes.get(range).ok_or_else(|| Error::corrupt("its constant's offsets point outside it"))
}

fn levels(bytes: &[u8], codec: Option<&pb::CompressiveEncoding>, count: u64) -> Result<Vec<u16>> {
    let (codec, count) = match codec {
        Some(codec) if count > 0 => {
            (Codec::parse(codec)?, usize::try_from(count).unwrap_or(usize::MAX))
        }
        _ => (Codec::flat(2), bytes.len() / 2),
    };
    let mut levels = Levels::new();
    codec.decode_block(
        bytes,
        count,
        from_ref(&(0..count)),
        &mut levels.0,
        &mut Scratch::default(),
    )?;
    Ok(levels.get().to_vec())
}

/// A page in which no slot has a value.
pub(crate) fn encode_nulls(shredded: &Shredded, version: FileVersion) -> Result<EncodedPage> {
    let mut layout =
        pb::ConstantLayout { layers: shredded.layers.to_message(), ..Default::default() };
    let mut buffers = Vec::new();
    if is_memberless(shredded.values.data_type()) && shredded.def.is_empty() {
        // With no null around it, such a struct has this one layer at any depth.
        layout.layers = vec![pb::RepDefLayer::RepdefNullableItem.into()];
    } else if layout.layers.len() > 1 {
        let streams = [
            (&shredded.rep, &mut layout.rep_compression, &mut layout.num_rep_values),
            (&shredded.def, &mut layout.def_compression, &mut layout.num_def_values),
        ];
        for (levels, message, count) in streams {
            let (mut codec, mut bytes) = (Codec::flat(2), Vec::new());
            if version >= FileVersion::V2_2 && 8 + rle::size(levels) < 2 * levels.len() {
                codec = Codec::Rle { width: 2 };
                (*message, *count) = (Some(codec.to_message()), levels.len() as u64);
            }
            let stream = Stream::Fixed(FixedStream::from_vec(levels.clone()));
            codec.encode_block(&stream, 0..levels.len(), &mut bytes)?;
            buffers.push(EncodedBuffer::whole(bytes));
        }
    }
    Ok(EncodedPage::new(shredded.rows(), Layout::ConstantLayout(layout), buffers))
}

/// A page of one value, if that is what `values` are. Levels would take two bytes each, so pages
/// with nulls or lists are left to the other layouts.
pub(crate) fn encode_value(shredded: &Shredded, values: &Stream) -> Option<EncodedPage> {
    let (value, count) = (values.value(0)?, values.len());
    if !shredded.rep.is_empty() || !shredded.def.is_empty() {
        return None;
    }
    let constant = match values {
        Stream::Fixed(values) => values.slice(1..count) == values.slice(0..count - 1),
        _ => (1..count).all(|slot| values.value(slot) == Some(value)),
    };
    if !constant {
        return None;
    }
    let mut layout =
        pb::ConstantLayout { layers: shredded.layers.to_message(), ..Default::default() };
    let size = value.len() as u32;
    let header: Vec<u32> = match values {
        Stream::Variable(values) if values.large => vec![2, 16, size, 0, 0, size, 0],
        Stream::Variable(_) => vec![2, 8, size, 0, size],
        _ if value.len() > MAX_INLINE => vec![1, size],
        _ => {
            layout.inline_value = Some(value.to_vec());
            return Some(EncodedPage::new(count, Layout::ConstantLayout(layout), Vec::new()));
        }
    };
    let buffer = EncodedBuffer::whole([bytemuck::cast_slice(&header), value].concat());
    Some(EncodedPage::new(count, Layout::ConstantLayout(layout), vec![buffer]))
}
