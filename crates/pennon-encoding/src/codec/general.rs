//! LZ4 and Zstandard frames: the size of the plain bytes, then the compressed ones.

use std::cell::RefCell;
use std::io::{self, Read};

use pennon_format::{Error, Result, ensure_intact};
use zstd::zstd_safe::{CCtx, DCtx, compress_bound, get_error_name};

use super::lz4;
use crate::Cursor;
use crate::values::{MAX_BYTES, grown};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// LZ4 cannot expand further. A Zstandard frame that claims more gets its room as it earns it.
const PLAUSIBLE_RATIO: usize = 256;
/// A frame that claims more than this must first show that it holds as much.
const BELIEVED_BYTES: usize = 16 << 20;
/// What a frame may hold beyond its values: headers, padding and a last group of packed values.
const SLACK: usize = 64 << 10;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Lz4,
    /// With its level, unless that is the default.
    Zstd(Option<i32>),
}

impl Compression {
    /// Appends the frame of `plain` to `out`.
    pub(crate) fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let size = grown(plain.len(), 0)? as u64;
        let (prefix, bound) = match self {
            Self::Lz4 => (4, lz4_flex::block::get_maximum_output_size(plain.len())),
            Self::Zstd(_) => (8, compress_bound(plain.len())),
        };
        out.extend_from_slice(&size.to_le_bytes()[..prefix]);
        let start = out.len();
        out.resize(start + bound, 0);
        let room = &mut out[start..];
        let written = match self {
            Self::Lz4 => lz4_flex::block::compress_into(plain, room).map_err(Error::invalid)?,
            Self::Zstd(level) => COMPRESSOR
                .with_borrow_mut(|context| context.compress(room, plain, level.unwrap_or(0)))
                .map_err(|code| Error::invalid(get_error_name(code)))?,
        };
        out.truncate(start + written);
        Ok(())
    }

    /// Appends the content of `frame` to `out`. `needed` is given the start of the content, and
    /// says how long all of it can be, as far as that start tells.
    pub(crate) fn decompress(
        self,
        frame: &[u8],
        needed: &dyn Fn(&[u8]) -> usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut cursor = Cursor::new(frame, "a compressed frame");
        let size = match self {
            Self::Lz4 => Some(cursor.size(4)?),
            Self::Zstd(_) if frame.starts_with(&ZSTD_MAGIC) => None,
            Self::Zstd(_) => Some(cursor.size(8)?),
        };
        let (start, body) = (out.len(), cursor.rest());
        let plausible = size.filter(|size| *size <= body.len().saturating_mul(PLAUSIBLE_RATIO));
        let believed = plausible.filter(|&size| {
            size <= BELIEVED_BYTES || self == Self::Lz4 && lz4::plain_size(body) == Some(size)
        });
        let written = match (self, believed) {
            (Self::Lz4, None) => Err("its size is impossible".into()),
            (Self::Lz4, Some(size)) => {
                grown(start, size)?;
                let expanded = lz4::expand(body, size, out);
                expanded.map(|()| size).ok_or_else(|| "it does not expand to its size".into())
            }
            (Self::Zstd(_), Some(size)) => {
                out.resize(grown(start, size)?, 0);
                DECOMPRESSOR
                    .with_borrow_mut(|context| context.decompress(&mut out[start..], body))
                    .map_err(|code| get_error_name(code).into())
            }
            (Self::Zstd(_), None) => {
                let most = size.unwrap_or(MAX_BYTES).min(MAX_BYTES.saturating_sub(start));
                let limit = |known: &[u8]| needed(known).saturating_add(SLACK).min(most);
                expand(body, &limit, out).map_err(|error| error.to_string())
            }
        };
        let written = written.map_err(|cause| {
            Error::corrupt(format_args!("a compressed frame is broken: {cause}"))
        })?;
        grown(start, written)?;
        ensure_intact!(
            size.is_none_or(|size| size == written),
            "a frame is not of its stated size"
        );
        Ok(())
    }
}

/// Appends the content of a Zstandard stream while it stays within `limit`, and gives its length.
fn expand(body: &[u8], limit: &dyn Fn(&[u8]) -> usize, out: &mut Vec<u8>) -> io::Result<usize> {
    let (start, mut decoder) = (out.len(), zstd::Decoder::with_buffer(body)?);
    loop {
        let known = &out[start..];
        let Some(room) = limit(known).checked_sub(known.len()) else {
            return Err(io::Error::other("it holds more than its values can need"));
        };
        if decoder.by_ref().take(room as u64 + 1).read_to_end(out)? <= room {
            return Ok(out.len() - start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{Codec, Scratch};
    use crate::values::{FixedValues, Values, VariableValues};

    #[test]
    fn a_frame_expands_only_as_far_as_its_values_go() {
        let compression = Compression::Zstd(None);
        let decode = |inner: Codec, plain: &[u8], out: &mut Values| {
            let mut frame = Vec::new();
            compression.compress(plain, &mut frame).unwrap();
            let (codec, first) = (Codec::General { compression, inner: inner.into() }, 0..1);
            let first = std::slice::from_ref(&first);
            codec.decode_chunk(&mut || Ok(&frame), 1, first, out, &mut Scratch::default())
        };
        let text = |end: u32| {
            let plain = [&8u32.to_le_bytes()[..], &end.to_le_bytes(), &vec![0; 1 << 20]].concat();
            let mut out = Values::Variable(VariableValues::new());
            decode(Codec::Variable { large: false }, &plain, &mut out)
        };
        text(8 + (1 << 20)).unwrap();
        let numbers = &mut Values::Fixed(FixedValues::new(8));
        for refused in [text(9), decode(Codec::flat(8), &vec![0; 1 << 20], numbers)] {
            assert!(refused.unwrap_err().to_string().ends_with("more than its values can need"));
        }
    }

    #[test]
    fn a_large_frame_gets_the_room_that_it_shows_and_not_what_it_claims() {
        let mut plain = vec![0; BELIEVED_BYTES + 1];
        fastrand::Rng::with_seed(1).fill(&mut plain[..1 << 20]);
        for compression in [Compression::Lz4, Compression::Zstd(None)] {
            let (mut frame, mut out) = (Vec::new(), Vec::new());
            compression.compress(&plain, &mut frame).unwrap();
            compression.decompress(&frame, &|_| MAX_BYTES, &mut out).unwrap();
            assert!(out == plain);

            let mut out = Vec::new();
            frame[3] = 0x0f;
            assert!(compression.decompress(&frame, &|_| MAX_BYTES, &mut out).is_err());
            assert!(out.capacity() <= 2 * plain.len());
        }
    }

    #[test]
    fn frames_come_back_and_false_sizes_allocate_nothing() {
        for compression in [Compression::Lz4, Compression::Zstd(None)] {
            for plain in [vec![], b"pennant pennant pennon".to_vec(), vec![7; 1 << 20]] {
                let (mut frame, mut out) = (Vec::new(), vec![1]);
                compression.compress(&plain, &mut frame).unwrap();
                compression.decompress(&frame, &|_| MAX_BYTES, &mut out).unwrap();
                assert_eq!(out[1..], plain);

                frame[3] = 0x7f;
                let error = compression.decompress(&frame, &|_| MAX_BYTES, &mut out).unwrap_err();
                assert!(matches!(error, Error::Corrupt { .. }) && out.capacity() < 8 << 20);
            }
        }
    }
}
