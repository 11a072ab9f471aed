//! Decodes one value that was encoded by itself, as in a full-zip page.

use std::slice::from_ref;

use pennon_format::{Fetched, Result, ensure_intact};

use super::decode::{decode_flat, take_bits};
use super::fsst::MAX_SYMBOL;
use super::{Codec, Framing};
use crate::Cursor;
use crate::values::{Values, mismatch};

impl Framing {
    #[inline]
    pub(crate) fn take<'a>(self, cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
        let size = match self {
            Self::Fixed(size) => size,
            Self::Prefixed(width) => cursor.size(width)?,
        };
        cursor.take(size)
    }
}

impl Codec {
    pub(crate) fn decode_value(&self, bytes: &[u8], out: &mut Values) -> Result<()> {
        let mut cursor = Cursor::new(bytes, "a packed struct");
        match (self, out) {
            (Self::Variable { .. }, Values::Variable(out)) => out.push(bytes),
            (Self::Fsst { table, .. }, Values::Variable(out)) => {
                out.reserve(1, MAX_SYMBOL * bytes.len())?;
                table.expand(bytes, &mut out.bytes)?;
                out.end_value()
            }
            (Self::General { compression, inner }, Values::Variable(out))
                if matches!(**inner, Self::Variable { .. }) =>
            {
                out.reserve(1, bytes.len())?;
                if !bytes.is_empty() {
                    // Only its frame says how long a value is.
                    compression.decompress(bytes, &|_| usize::MAX, &mut out.bytes)?;
                }
                out.end_value()
            }
            (Self::Packed { members }, Values::Packed(out)) if members.len() == out.len() => {
                members.iter().zip(out).try_for_each(|(&width, out)| {
                    let bytes = cursor.take(width)?;
                    ensure_intact!(out.plain_width() == Some(width), "a member has {width} bytes");
                    out.append_plain(&Fetched::Borrowed(bytes))
                })
            }
            (Self::VariablePacked { members }, Values::Packed(out))
                if members.len() == out.len() =>
            {
                members.iter().zip(out).try_for_each(|((framing, codec), out)| {
                    codec.decode_value(framing.take(&mut cursor)?, out)
                })
            }
            (_, out) => self.decode_items(bytes, 1, out),
        }
    }

    /// Decodes `count` items of one fixed-width value: its bitmaps, outermost first, then the rest.
    fn decode_items(&self, mut bytes: &[u8], count: usize, out: &mut Values) -> Result<()> {
        match (self, out) {
            (Self::Flat { bits }, out) => {
                decode_flat(*bits, bytes, 1, from_ref(&(0..1)), count, out)
            }
            (Self::Absent, out) => out.push_blanks(count),
            (Self::Vector { size, has_validity, items }, Values::Vector(out))
                if *size == out.size =>
            {
                let count = count.saturating_mul(*size);
                if *has_validity {
                    let bitmap = take_bits(bytes, count, 1)?;
                    out.append_validity(bitmap, 0..count);
                    bytes = &bytes[bitmap.len()..];
                }
                items.decode_items(bytes, count, &mut out.items)
            }
            _ => Err(mismatch()),
        }
    }

    /// Whether a value is nothing but its Arrow bytes.
    pub(crate) fn is_plain(&self) -> bool {
        match self {
            Self::Flat { bits } => *bits > 1,
            Self::Vector { has_validity, items, .. } => !has_validity && items.is_plain(),
            _ => false,
        }
    }
}
