//! Gathers entries from the pages of one column into an array.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer};
use arrow_schema::DataType;
use deepsize::{Context, DeepSizeOf};
use pennon_format::{Fetched, Result};

use super::dictionary::{Items, keyed, spell};
use super::fetch::{Supply, Wanted};
use super::layout::{ArrayLayout, Body, Flat, Node};
use super::{Extents, fixed};
use crate::BufferRange;
use crate::codec::fsst::SymbolTable;
use crate::dictionary::{Dictionary, concat_dictionaries};
use crate::values::{FixedValues, Values, VariableValues, grown, mismatch};

/// Coded bytes that are expanded in one go: few enough that their marks stay in the cache.
const FSST_BATCH: i32 = 8 << 10;

/// What every read of a page needs in memory: its dictionary, and the content of its frames.
#[derive(Debug, Default)]
pub struct Resident {
    pub(super) buffers: Vec<Fetched<'static>>,
    items: Option<Items>,
}

impl Resident {
    /// `fetched` has the [`ArrayLayout::resident_buffers`] of a page in a column of `data_type`.
    pub fn load(
        layout: &ArrayLayout,
        data_type: &DataType,
        fetched: &[Fetched<'_>],
    ) -> Result<Self> {
        let mut resident = Self::default();
        for ((_, frame), stored) in layout.whole.iter().zip(fetched) {
            let mut bytes = Vec::new();
            match frame {
                Some(frame) => {
                    frame.compression.decompress(stored, &|_| frame.needed, &mut bytes)?
                }
                None => bytes.extend_from_slice(stored),
            }
            resident.buffers.push(Fetched::Shared(Buffer::from_vec(bytes)));
        }
        if let Body::Dictionary { items, count, .. } = &layout.root.body {
            resident.items = Some(match data_type {
                DataType::Dictionary(_, value) => Items::Typed(
                    resident.decode(items, *count, ArrayBuilder::new(value, 0)?)?.finish()?,
                ),
                _ => {
                    let mut words = ArrayBuilder::new(&DataType::Binary, 0)?;
                    words.values.push_blanks(1)?;
                    let mut words = resident.decode(items, *count, words)?;
                    let nulls = words.take_nulls();
                    Items::Words(Dictionary::new(words.values, &DataType::Binary)?, nulls)
                }
            });
            if !layout.is_framed() {
                resident.buffers = Vec::new();
            }
        }
        Ok(resident)
    }

    /// Appends all entries of a node whose buffers are resident.
    fn decode<'a>(
        &self,
        node: &Node,
        count: u64,
        mut builder: ArrayBuilder<'a>,
    ) -> Result<ArrayBuilder<'a>> {
        let (all, mut supply, mut extents) =
            (0..count, Supply::new(&[], &[], self), Extents::default());
        let all = std::slice::from_ref(&all);
        if let Some(ends) = node.ends() {
            extents.append_ends(ends, all, 0, &mut supply)?;
        }
        builder.append_node(node, all, Some(extents), &mut supply)?;
        Ok(builder)
    }
}

impl DeepSizeOf for Resident {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        let buffers: usize = self.buffers.iter().map(|buffer| buffer.len()).sum();
        buffers + self.items.deep_size_of_children(context)
    }
}

/// Decodes the entries of a column that has no columns below it.
pub struct ArrayBuilder<'a> {
    data_type: &'a DataType,
    /// For a dictionary type, the keys of one page at a time.
    values: Values,
    /// It may be shorter than `values`: the entries beyond its end are valid.
    validity: BooleanBufferBuilder,
    /// For a dictionary type, an array for each page.
    parts: Vec<ArrayRef>,
}

impl<'a> ArrayBuilder<'a> {
    /// Starts an array that will have about `expected` entries.
    pub fn new(data_type: &'a DataType, expected: u64) -> Result<Self> {
        let values = match data_type {
            DataType::Dictionary(key, _) => Values::new(key)?,
            other => {
                let mut values = Values::new(other)?;
                values.expect(usize::try_from(expected).unwrap_or(usize::MAX));
                values
            }
        };
        Ok(Self { data_type, values, validity: BooleanBufferBuilder::new(0), parts: Vec::new() })
    }

    /// Adds the bytes that [`Self::append`] needs to `wanted`. `entries` ascend within the page,
    /// and come with their `extents` if the page [has any](ArrayLayout::has_extents).
    pub fn want(
        &self,
        layout: &ArrayLayout,
        entries: &[Range<u64>],
        extents: Option<&Extents>,
        wanted: &mut Vec<BufferRange>,
    ) -> Result<()> {
        let wanted = &mut Wanted::new(wanted);
        fixed::want_flat(layout.root.validity, entries, 1, wanted);
        match (&layout.root.body, &self.values, extents) {
            (Body::Binary { bytes, .. }, _, Some(extents)) => {
                fixed::want_flat(Some(*bytes), &extents.spans, 1, wanted);
            }
            (Body::Dictionary { keys, .. }, ..) => {
                fixed::want_flat(Some(*keys), entries, 1, wanted)
            }
            (Body::Packed(bytes), Values::Packed(members), _) => {
                fixed::want_flat(
                    Some(fixed::packed_rows(*bytes, members, entries)?),
                    entries,
                    1,
                    wanted,
                );
            }
            (body, ..) => fixed::want(body, entries, 1, wanted),
        }
        Ok(())
    }

    /// Decodes what [`Self::want`] asked for.
    pub fn append(
        &mut self,
        layout: &ArrayLayout,
        entries: &[Range<u64>],
        extents: Option<Extents>,
        supply: &mut Supply<'_>,
    ) -> Result<()> {
        self.append_node(&layout.root, entries, extents, supply)
    }

    fn append_node(
        &mut self,
        node: &Node,
        entries: &[Range<u64>],
        extents: Option<Extents>,
        supply: &mut Supply<'_>,
    ) -> Result<()> {
        let (before, count) = (self.values.len(), fixed::count(entries, 1)?);
        grown(before, count)?;
        if let Some(bitmap) = node.validity {
            fixed::append_bits(bitmap, entries, 1, supply, self.validity_from(before))?;
        }
        if let DataType::Dictionary(key, value) = self.data_type {
            return self.append_keys(&node.body, key, value, entries, supply);
        }
        let validity = match (&node.body, &mut self.values, extents, &supply.resident.items) {
            (Body::Binary { bytes, symbols, .. }, Values::Variable(out), Some(mut extents), _) => {
                append_binary(*bytes, symbols.as_deref(), &extents, supply, out)?;
                extents.validity.finish().map(NullBuffer::into_inner)
            }
            (
                Body::Dictionary { keys, .. },
                out @ Values::Variable(_),
                _,
                Some(Items::Words(words, nulls)),
            ) if keys.bits == 8 && node.validity.is_none() => {
                let mut gathered = FixedValues::new(1);
                for entries in entries {
                    gathered.append(supply.bytes(*keys, entries.clone())?)?;
                }
                spell(words, nulls.as_ref(), &gathered, out)?
            }
            (Body::Packed(bytes), Values::Packed(members), ..) => {
                let rows = fixed::packed_rows(*bytes, members, entries)?;
                return fixed::append_packed(rows, entries, supply, members);
            }
            (body, values, ..) => {
                fixed::append(body, entries, 1, supply, values)?;
                let has_bitmap = !matches!(values, Values::Null(_));
                (matches!(body, Body::AllNull) && has_bitmap)
                    .then(|| BooleanBuffer::new_unset(count))
            }
        };
        if let Some(validity) = validity {
            self.validity_from(before).append_buffer(&validity);
        }
        Ok(())
    }

    fn append_keys(
        &mut self,
        body: &Body,
        key: &DataType,
        value: &DataType,
        entries: &[Range<u64>],
        supply: &mut Supply<'_>,
    ) -> Result<()> {
        let count = fixed::count(entries, 1)?;
        let earlier: usize = self.parts.iter().map(Array::len).sum();
        grown(earlier * 8, count.saturating_mul(8))?;
        let part = match (body, &mut self.values, &supply.resident.items) {
            (Body::AllNull, ..) => new_null_array(self.data_type, count),
            (Body::Dictionary { keys, .. }, Values::Fixed(out), Some(Items::Typed(items)))
                if items.data_type() == value =>
            {
                fixed::append_flat(*keys, entries, 1, supply, out)?;
                let nulls = self.take_nulls();
                let keys = std::mem::replace(&mut self.values, Values::new(key)?);
                keyed(&keys.finish(key, nulls)?, items)?
            }
            _ => return Err(mismatch()),
        };
        self.parts.push(part);
        Ok(())
    }

    /// The bitmap, ready for the bit of entry `next`.
    fn validity_from(&mut self, next: usize) -> &mut BooleanBufferBuilder {
        self.validity.append_n(next - self.validity.len(), true);
        &mut self.validity
    }

    fn take_nulls(&mut self) -> Option<NullBuffer> {
        if self.validity.is_empty() {
            return None;
        }
        let nulls = NullBuffer::new(self.validity_from(self.values.len()).finish());
        (nulls.null_count() > 0).then_some(nulls)
    }

    /// The array of all entries that were appended.
    pub fn finish(mut self) -> Result<ArrayRef> {
        match (self.data_type, &self.parts[..]) {
            (DataType::Dictionary(..), []) => Ok(new_null_array(self.data_type, 0)),
            (DataType::Dictionary(..), [only]) => Ok(only.clone()),
            (DataType::Dictionary(..), parts) => concat_dictionaries(parts),
            (data_type, _) => {
                let nulls = self.take_nulls();
                self.values.finish(data_type, nulls)
            }
        }
    }
}

fn append_binary(
    bytes: Flat,
    symbols: Option<&SymbolTable>,
    extents: &Extents,
    supply: &mut Supply<'_>,
    out: &mut VariableValues,
) -> Result<()> {
    let (mut ends, base) = (&extents.offsets[1..], out.bytes.len());
    grown(base, extents.total())?;
    // A frame may hold less than its offsets claim, so room is made only for bytes that exist.
    let spans = extents.spans.iter().map(|span| supply.bytes(bytes, span.clone()));
    let spans = spans.collect::<Result<Vec<_>>>()?;
    let Some(symbols) = symbols else {
        out.reserve(ends.len(), extents.total())?;
        spans.iter().for_each(|span| out.bytes.extend_from_slice(span));
        out.ends.extend(ends.iter().map(|end| base as i32 + end));
        return Ok(());
    };
    out.reserve(ends.len(), 2 * extents.total())?;
    let (mut done, mut marks) = (0i32, Vec::new());
    for mut span in spans {
        while !span.is_empty() {
            let reach = done + (span.len() as i32).min(FSST_BATCH);
            let batch;
            (batch, ends) = ends.split_at(ends.partition_point(|end| *end < reach) + 1);
            let codes;
            (codes, span) = span.split_at((batch[batch.len() - 1] - done) as usize);
            symbols.expand_marking(codes, &mut out.bytes, &mut marks)?;
            grown(out.bytes.len(), 0)?;
            out.ends.extend(batch.iter().map(|end| marks[(end - done) as usize] as i32));
            done += codes.len() as i32;
        }
    }
    out.ends.resize(out.ends.len() + ends.len(), out.bytes.len() as i32);
    Ok(())
}
