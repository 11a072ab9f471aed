//! The inline forms of a sequence. Decoding allocates in proportion to the stored bytes.

use bytes::Bytes;
use pennon_format::pb::table::encoded_u64_array::{Array, U16Array, U32Array, U64Array};
use pennon_format::pb::table::u64_segment::{Range, RangeWithBitmap, RangeWithHoles, Segment};
use pennon_format::pb::table::{EncodedU64Array, U64Segment};
use pennon_format::{Error, Result, ensure_intact};
use prost::Message;
use prost::encoding::{encode_varint, encoded_len_varint};

use super::piece::{Piece, Shape, width};
use super::{LineageColumn, Sequence};
use crate::wire;

impl Sequence {
    /// Reads the inline form of `column`: segments of row ids, or runs of versions.
    pub fn decode(column: LineageColumn, mut stored: &[u8]) -> Result<Self> {
        let mut this = Self::default();
        while let Some(entry) = wire::next(&mut stored)? {
            let piece = match (column, entry.number) {
                (LineageColumn::RowId, 1) => decode_segment(entry.bytes()?)?,
                (LineageColumn::RowId, other) => {
                    return Err(Error::corrupt(format_args!("row ids have a field {other}")));
                }
                (_, 1) => decode_run(entry.bytes()?)?,
                _ => None,
            };
            if let Some(piece) = piece {
                length(u64::from(this.len()) + u64::from(piece.len))?;
                this.push(piece);
            }
        }
        Ok(this)
    }

    /// The inline form, as `column` is stored.
    pub fn encode(&self, column: LineageColumn) -> Bytes {
        let mut out = Vec::new();
        if column == LineageColumn::RowId {
            for piece in &self.pieces {
                let segment = U64Segment { segment: Some(segment_of(piece)) };
                wire::put(1, &segment.encode_to_vec(), &mut out);
            }
        } else {
            // Only the length of a run's span counts, and one that starts at 0 is the shortest.
            self.for_each_run(|run, version| {
                let end = run.len() as u64;
                let range = 1 + encoded_len_varint(end) as u8;
                let whole = range + 5 + encoded_len_varint(version) as u8;
                out.extend([0x0a, whole, 0x0a, range + 2, 0x0a, range, 0x10]);
                encode_varint(end, &mut out);
                out.push(0x10);
                encode_varint(version, &mut out);
            });
        }
        out.into()
    }

    /// The length of [`encode`](Self::encode).
    pub fn encoded_len(&self, column: LineageColumn) -> usize {
        if column == LineageColumn::RowId {
            return self.encode(column).len();
        }
        let mut bytes = 0;
        self.for_each_run(|run, version| {
            bytes += 8 + encoded_len_varint(run.len() as u64) + encoded_len_varint(version);
        });
        bytes
    }
}

fn length(values: u64) -> Result<u32> {
    u32::try_from(values).map_err(|_| Error::corrupt("a sequence is longer than any fragment"))
}

fn decode_run(mut stored: &[u8]) -> Result<Option<Piece>> {
    let (mut span, mut version) = (None, 0);
    while let Some(entry) = wire::next(&mut stored)? {
        match entry.number {
            1 => span = Some(entry.bytes()?),
            2 => version = entry.varint()?,
            _ => {}
        }
    }
    let span = span.ok_or_else(|| Error::corrupt("a run of versions has no span"))?;
    Ok(decode_segment(span)?.map(|span| Piece::constant(version, span.len)))
}

/// `None` for an empty segment.
fn decode_segment(stored: &[u8]) -> Result<Option<Piece>> {
    let slots = |start: u64, end: u64| {
        end.checked_sub(start).ok_or_else(|| Error::corrupt("a segment ends before it starts"))
    };
    let segment = wire::decode::<U64Segment>(stored)?.segment;
    let segment = segment.ok_or_else(|| Error::corrupt("a segment is of no known kind"))?;
    let sorted = matches!(segment, Segment::SortedArray(_));
    Ok(match segment {
        Segment::Range(Range { start, end }) => {
            let len = length(slots(start, end)?)?;
            (len > 0).then(|| Piece::counting(start, len))
        }
        Segment::RangeWithHoles(RangeWithHoles { start, end, holes }) => {
            let holes = decode_array(holes.unwrap_or_default())?;
            ensure_intact!(
                holes.is_sorted_by(|a, b| a < b) && holes.iter().all(|h| (start..end).contains(h)),
                "the holes of a segment do not ascend within its range"
            );
            let len = length(slots(start, end)? - holes.len() as u64)?;
            let shape = Shape::Holes(holes.into());
            (len > 0).then(|| Piece { len, low: start, high: end - 1, shape })
        }
        Segment::RangeWithBitmap(RangeWithBitmap { start, end, bitmap }) => {
            let slots = slots(start, end)?;
            ensure_intact!(
                bitmap.len() as u64 == slots.div_ceil(8)
                    && (slots % 8 == 0 || bitmap[bitmap.len() - 1] >> (slots % 8) == 0),
                "the bitmap of a segment does not match its range"
            );
            let words: Vec<u64> = bitmap.chunks(8).map(little_endian).collect();
            let len = length(words.iter().map(|word| u64::from(word.count_ones())).sum())?;
            (len > 0).then(|| Piece::bitmap(start, end - 1, words))
        }
        Segment::SortedArray(array) | Segment::Array(array) => {
            let values = decode_array(array)?;
            ensure_intact!(
                !sorted || values.is_sorted_by(|a, b| a < b),
                "a sorted segment does not ascend"
            );
            (length(values.len() as u64)? > 0).then(|| Piece::array(values))
        }
    })
}

#[inline]
fn little_endian(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

fn decode_array(array: EncodedU64Array) -> Result<Vec<u64>> {
    fn widen<const WIDTH: usize>(base: u64, bytes: &[u8]) -> Result<Vec<u64>> {
        let (offsets, rest) = bytes.as_chunks::<WIDTH>();
        ensure_intact!(rest.is_empty(), "an array ends within a value");
        let values = offsets.iter().map(|offset| base.wrapping_add(little_endian(offset)));
        let values: Vec<u64> = values.collect();
        ensure_intact!(values.iter().all(|&value| value >= base), "a value is over 64 bits");
        Ok(values)
    }
    match array.array.ok_or_else(|| Error::corrupt("a segment lacks its array"))? {
        Array::U16Array(array) => widen::<2>(array.base, &array.offsets),
        Array::U32Array(array) => widen::<4>(array.base, &array.offsets),
        Array::U64Array(array) => widen::<8>(0, &array.values),
    }
}

fn segment_of(piece: &Piece) -> Segment {
    // A range cannot end after the largest number.
    let (start, end) = (piece.low, piece.high.checked_add(1));
    match (&piece.shape, end) {
        (Shape::Counting, Some(end)) => Segment::Range(Range { start, end }),
        (Shape::Holes(holes), Some(end)) => {
            Segment::RangeWithHoles(RangeWithHoles { start, end, holes: Some(array_of(holes)) })
        }
        (Shape::Bitmap(bitmap), Some(end)) => {
            let bytes = bitmap.words.iter().flat_map(|word| word.to_le_bytes());
            let bitmap = bytes.take((end - start).div_ceil(8) as usize).collect();
            Segment::RangeWithBitmap(RangeWithBitmap { start, end, bitmap })
        }
        (Shape::Sorted(values), _) => Segment::SortedArray(array_of(values)),
        _ => {
            let mut values = Vec::new();
            piece.read(0..piece.len, &mut values);
            Segment::Array(array_of(&values))
        }
    }
}

fn array_of(values: &[u64]) -> EncodedU64Array {
    let base = values.iter().copied().min().unwrap_or(0);
    let offsets = values.iter().map(|value| value - base);
    let array = match width(offsets.clone().max().unwrap_or(0)) {
        2 => {
            let offsets = offsets.flat_map(|offset| (offset as u16).to_le_bytes()).collect();
            Array::U16Array(U16Array { base, offsets })
        }
        4 => {
            let offsets = offsets.flat_map(|offset| (offset as u32).to_le_bytes()).collect();
            Array::U32Array(U32Array { base, offsets })
        }
        _ => {
            let values = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            Array::U64Array(U64Array { values })
        }
    };
    EncodedU64Array { array: Some(array) }
}
