//! Picks the codecs of a page: the smallest of those that are quick to scan and to take from.
//!
//! Bit-packing costs next to nothing to read, so any gain is enough for it. Each slower codec has
//! to save a set share of what the best faster one takes.

use pennon_format::Result;

use crate::codec::bitpack::{Word, inline_size};
use crate::codec::fsst::Coder;
use crate::codec::general::Compression;
use crate::codec::{Codec, rle, with_word};
use crate::dictionary;
use crate::miniblock::MiniBlockValues;
use crate::settings::{Requested, Settings};
use crate::stream::{FixedStream, Stream, VariableStream};

/// A point read fetches and verifies one chunk. Below this size the system call costs more.
const CHUNK_BYTES: usize = 4096;
/// Those who ask for LZ4 or Zstandard want small files, and those need more context.
const COMPRESSED_CHUNK_BYTES: usize = 16 << 10;
/// The first read of a page has to load its dictionary.
const MAX_DICTIONARY_BYTES: usize = 2 << 20;
/// A symbol table takes 2,312 bytes, and milliseconds to make.
const MIN_FSST_BYTES: usize = 32 << 10;
/// Values this long have enough repeats within themselves for LZ4.
const MIN_LZ4_VALUE: usize = 32 << 10;

pub(crate) struct Chooser<'a> {
    pub(crate) settings: &'a Settings,
    /// Whether empty lists will keep chunks far below the 1,024 values of a bit-packed group.
    pub(crate) sparse: bool,
}

impl Chooser<'_> {
    /// Indices into a dictionary that is built here, if that is clearly the smaller form.
    pub(crate) fn dictionary(&self, values: &Stream) -> Result<Option<MiniBlockValues>> {
        let count = values.len();
        let budget = match values {
            _ if count < 64
                || matches!(self.settings.compression, Some(Requested::None | Requested::Fsst)) =>
            {
                0
            }
            Stream::Fixed(values) => self.light(values).1 * 7 / 8,
            // FSST would about halve them.
            Stream::Variable(_) => values.plain_size(0..count) / 2,
            _ => 0,
        };
        let index_bits = (8 * budget / count).min(16);
        let limit =
            (count / self.settings.dictionary_divisor.unwrap_or(2).max(1)).min(1 << index_bits);
        let Some((items, indices)) =
            (index_bits > 0).then(|| dictionary::build(values, limit)).flatten()
        else {
            return Ok(None);
        };
        let items_size = items.plain_size(0..items.len());
        if items_size > MAX_DICTIONARY_BYTES || items_size + self.light(&indices).1 > budget {
            return Ok(None);
        }
        self.indexed(items, indices).map(Some)
    }

    /// Indices into a given dictionary.
    pub(crate) fn indexed(&self, items: Stream, indices: FixedStream) -> Result<MiniBlockValues> {
        let mut codec = items.plain_codec(false);
        if let Some(compression) = self.settings.general() {
            codec = general(compression, codec);
        }
        Ok(MiniBlockValues {
            dictionary: Some((codec, items)),
            ..self.mini_block(Stream::Fixed(indices))?
        })
    }

    pub(crate) fn mini_block(&self, mut stream: Stream) -> Result<MiniBlockValues> {
        let requested = self.settings.general();
        let codec = match &mut stream {
            Stream::Fixed(values) => self.fixed(values)?,
            Stream::Variable(values) if requested.is_none() => self.fsst(values)?,
            other => other.plain_codec(false),
        };
        let (codec, chunk_bytes) = match (requested, &codec) {
            (None, _) | (_, Codec::Vector { .. }) => (codec, CHUNK_BYTES),
            (Some(compression), _) => (general(compression, codec), COMPRESSED_CHUNK_BYTES),
        };
        let chunk_bytes = self.settings.chunk_bytes.unwrap_or(chunk_bytes);
        Ok(MiniBlockValues { codec, stream, dictionary: None, chunk_bytes })
    }

    pub(crate) fn as_given(&self, codec: Codec, stream: Stream) -> MiniBlockValues {
        let chunk_bytes = self.settings.chunk_bytes.unwrap_or(CHUNK_BYTES);
        MiniBlockValues { codec, stream, dictionary: None, chunk_bytes }
    }

    /// The codec for a full-zip page. Values that it changes one by one are replaced.
    pub(crate) fn full_zip(&self, stream: &mut Stream) -> Result<Codec> {
        let Stream::Variable(values) = stream else { return Ok(stream.plain_codec(true)) };
        let compression = match self.settings.compression {
            Some(Requested::General(compression)) => compression,
            None if values.slice(0..values.len()).len() >= MIN_LZ4_VALUE * values.len() => {
                let (sample, mut frame) = (values.value(values.len() / 2), Vec::new());
                let sample = &sample[..sample.len().min(2 * MIN_LZ4_VALUE)];
                Compression::Lz4.compress(sample, &mut frame)?;
                if frame.len() > sample.len() * 3 / 4 {
                    return self.fsst(values);
                }
                Compression::Lz4
            }
            _ => return self.fsst(values),
        };
        let compress = |slot, out: &mut Vec<u8>| compression.compress(values.value(slot), out);
        *values = VariableStream::build(values.len(), values.large, compress)?;
        Ok(general(compression, Codec::Variable { large: values.large }))
    }

    /// Codes `values` with FSST where that pays.
    fn fsst(&self, values: &mut VariableStream) -> Result<Codec> {
        let (bytes, large) = (values.slice(0..values.len()).len(), values.large);
        let forced = self.settings.compression == Some(Requested::Fsst) && bytes > 0;
        let promising =
            self.settings.compression.is_none() && bytes >= MIN_FSST_BYTES.max(4 * values.len());
        if forced || promising {
            let coder = Coder::train(values);
            if forced || coder.ratio < 0.8 {
                *values = coder.compress_all(values)?;
                return Ok(Codec::Fsst { table: coder.table().into(), large });
            }
        }
        Ok(Codec::Variable { large })
    }

    fn fixed(&self, values: &FixedStream) -> Result<Codec> {
        let (width, count) = (values.width, values.bytes.len() / values.width);
        let splits = matches!(width, 4 | 8) && self.settings.byte_stream_split != Some(false);
        let spread = if splits { Codec::Split { width } } else { Codec::flat(width) };
        let (light, size) = self.light(values);
        if self.settings.general().is_some() {
            let prefers_spread =
                size == values.bytes.len() || self.settings.byte_stream_split == Some(true);
            return Ok(if prefers_spread { spread } else { light });
        }
        // Decimals, negative numbers and timestamps leave most bytes alike, yet do not pack. Counters
        // would shrink too, but a lookup of many ids would then expand a chunk for each.
        if self.settings.compression.is_none() && size >= 4 * count && size >= 4 * CHUNK_BYTES {
            let (codec, slots) = (general(Compression::Lz4, spread), (CHUNK_BYTES / width).max(1));
            let (stream, mut sample) = (Stream::Fixed(values.clone()), Vec::new());
            for start in [0, count / 2, count - slots] {
                codec.encode_chunk(&stream, start..start + slots, &mut sample, &mut Vec::new())?;
            }
            if sample.len() * count / (3 * slots) <= size / 2 {
                return Ok(codec);
            }
        }
        Ok(light)
    }

    /// The best of flat, bit-packed and runs, with its size.
    fn light(&self, values: &FixedStream) -> (Codec, usize) {
        let width = values.width;
        if !matches!(width, 1 | 2 | 4 | 8) || self.settings.compression == Some(Requested::None) {
            return (Codec::flat(width), values.bytes.len());
        }
        with_word!(width, T => self.light_words::<T>(values.bytes.typed_data()))
    }

    fn light_words<T: Word>(&self, values: &[T]) -> (Codec, usize) {
        let width = size_of::<T>();
        let mut best = (Codec::flat(width), size_of_val(values));
        let packed = inline_size(values);
        if !self.sparse && packed < best.1 - best.1 / 16 {
            best = (Codec::Inline { width }, packed);
        }
        let size = rle::size(values);
        let worth_it = match self.settings.rle_threshold {
            Some(share) => {
                size < best.1 && (rle::runs(values) as f64) < share * values.len() as f64
            }
            None => size < best.1 * 3 / 4,
        };
        if worth_it { (Codec::Rle { width }, size) } else { best }
    }
}

fn general(compression: Compression, inner: Codec) -> Codec {
    Codec::General { compression, inner: Box::new(inner) }
}
