//! The frame of one chunk: its header, its parts, and the checksum that pennon adds.
//!
//! Other readers ignore spare bytes at the end of a chunk. Ours are a tag and a CRC-32C of all
//! that precedes it, so a point read is verified with no further read and no cached state.

use pennon_format::{Result, crc32c, ensure_checksum};

use crate::Cursor;

const TAG: &[u8; 4] = b"PNC1";
const TRAILER_SIZE: usize = 8;

/// What the chunks of one page have in common.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub(super) has_rep: bool,
    pub(super) has_def: bool,
    pub(super) value_buffers: usize,
    /// Whether the sizes of value buffers take 4 bytes, not 2.
    pub(super) large: bool,
}

pub(super) struct Chunk<'a> {
    /// 0 in a page without levels.
    pub(super) entries: usize,
    pub(super) rep: &'a [u8],
    pub(super) def: &'a [u8],
    sizes: Cursor<'a>,
    size_width: usize,
    body: Cursor<'a>,
}

impl<'a> Chunk<'a> {
    pub(super) fn next_value_buffer(&mut self) -> Result<&'a [u8]> {
        part(&mut self.body, self.sizes.size(self.size_width)?)
    }
}

fn part<'a>(body: &mut Cursor<'a>, size: usize) -> Result<&'a [u8]> {
    let part = body.take(size)?;
    body.take(size.next_multiple_of(8) - size)?;
    Ok(part)
}

/// The chunk's number goes in, so that an intact chunk in the wrong place fails as well.
fn checksum(covered: &[u8], number: usize) -> [u8; 4] {
    (crc32c(covered) ^ (number as u32).wrapping_mul(0x9e37_79b1)).to_le_bytes()
}

impl Frame {
    fn size_width(&self) -> usize {
        if self.large { 4 } else { 2 }
    }

    pub(super) fn header_size(&self) -> usize {
        let levels = usize::from(self.has_rep) + usize::from(self.has_def);
        (2 + 2 * levels + self.value_buffers * self.size_width()).next_multiple_of(8)
    }

    /// With `sealed`, the chunk must end in a checksum. Without, it is verified if it does: a
    /// compaction that copies pages keeps their chunks, but not the metadata that announces them.
    pub(super) fn parse<'a>(
        &self,
        bytes: &'a [u8],
        number: usize,
        sealed: bool,
    ) -> Result<Chunk<'a>> {
        let verify = || {
            let (covered, stored) = bytes.split_at(bytes.len().saturating_sub(4));
            ensure_checksum!(checksum(covered, number) == stored, "it fails its checksum");
            Ok(())
        };
        if sealed {
            verify()?;
        }
        let mut body = Cursor::new(bytes, "it");
        let mut sizes = Cursor::new(body.take(self.header_size())?, "its header");
        let entries = sizes.size(2)?;
        let rep = if self.has_rep { part(&mut body, sizes.size(2)?)? } else { &[] };
        let def = if self.has_def { part(&mut body, sizes.size(2)?)? } else { &[] };
        let chunk = || Chunk {
            entries,
            rep,
            def,
            sizes: sizes.clone(),
            size_width: self.size_width(),
            body: body.clone(),
        };
        if !sealed && bytes.last_chunk::<TRAILER_SIZE>().is_some_and(|end| end.starts_with(TAG)) {
            let mut values = chunk();
            (0..self.value_buffers).try_for_each(|_| values.next_value_buffer().map(drop))?;
            if values.body.rest().len() == TRAILER_SIZE {
                verify()?;
            }
        }
        Ok(chunk())
    }

    /// Completes the chunk that runs from `start` to the end of `out` and has room for its header.
    /// `sizes` are those of its level streams and then of its value buffers. Returns false if
    /// the format has no room for a chunk this large.
    pub(super) fn finish(
        &self,
        out: &mut Vec<u8>,
        start: usize,
        number: usize,
        entries: usize,
        sizes: &[usize],
    ) -> bool {
        let (levels, values) = sizes.split_at(sizes.len() - self.value_buffers);
        let entries = if levels.is_empty() { 0 } else { entries };
        let max_size = if self.large { 1 << 31 } else { 1 << 15 };
        let short = || [&entries].into_iter().chain(levels);
        if short().any(|size| *size > u16::MAX.into())
            || out.len() - start + TRAILER_SIZE > max_size
        {
            return false;
        }
        let mut at = start;
        for (size, width) in
            short().map(|size| (size, 2)).chain(values.iter().map(|size| (size, self.size_width())))
        {
            out[at..at + width].copy_from_slice(&(*size as u32).to_le_bytes()[..width]);
            at += width;
        }
        out.extend(TAG);
        out.extend(checksum(&out[start..], number));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_holds_with_or_without_its_announcement() {
        let frame = Frame { has_rep: false, has_def: false, value_buffers: 1, large: true };
        let mut bytes = [&[0; 8][..], b"payload\0"].concat();
        assert!(frame.finish(&mut bytes, 0, 5, 7, &[7]));
        for sealed in [true, false] {
            assert_eq!(
                frame.parse(&bytes, 5, sealed).unwrap().next_value_buffer().unwrap(),
                b"payload"
            );
            assert!(frame.parse(&bytes, 6, sealed).is_err());
            let mut damaged = bytes.clone();
            damaged[9] ^= 1;
            assert!(frame.parse(&damaged, 5, sealed).is_err());
        }
        // A foreign chunk whose last value looks like a tag has no spare bytes.
        let foreign = [&[0, 0, 8, 0, 0, 0, 0, 0][..], TAG, b"data"].concat();
        assert!(frame.parse(&foreign, 0, false).is_ok() && frame.parse(&foreign, 0, true).is_err());
    }
}
