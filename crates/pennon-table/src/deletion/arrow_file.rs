//! Reads deleted offsets from an Arrow IPC file of one 32-bit column.
//!
//! Arrow's own reader trusts the lengths in a file, so this one walks the verified flatbuffers
//! itself. It allocates only for offsets that it has read and found to be new.

use std::io::{BufReader, Read};

use arrow_ipc::{Block, CompressionType, Endianness, root_as_footer, root_as_message};
use pennon_format::{Error, Result, ensure_intact};
use roaring::RoaringBitmap;

const MAGIC: &[u8] = b"ARROW1";

/// The offsets in `file`, which should number `expected`.
pub(super) fn decode(file: &[u8], expected: u32) -> Result<RoaringBitmap> {
    let malformed = || Error::corrupt("it is not an Arrow file of deleted row offsets");
    let mut deleted = RoaringBitmap::new();
    for block in blocks(file).ok_or_else(malformed)? {
        let (rows, values, codec) = values(file, &block).ok_or_else(malformed)?;
        ensure_intact!(
            deleted.len() + rows <= expected.into(),
            "it lists more than the {expected} deleted rows that the manifest counts"
        );
        let mut values: Box<dyn Read> = match codec {
            None => Box::new(values),
            Some(CompressionType::ZSTD) => Box::new(BufReader::new(
                zstd::Decoder::with_buffer(values).map_err(Error::corrupt)?,
            )),
            Some(other) => {
                return Err(Error::unsupported(format_args!("it is compressed with {other:?}")));
            }
        };
        for _ in 0..rows {
            let mut offset = [0; 4];
            values.read_exact(&mut offset).map_err(|_| malformed())?;
            let offset = u32::from_le_bytes(offset);
            ensure_intact!(deleted.insert(offset), "it lists row {offset} twice");
        }
    }
    Ok(deleted)
}

fn blocks(file: &[u8]) -> Option<Vec<Block>> {
    let (rest, length) = file.strip_prefix(MAGIC)?.strip_suffix(MAGIC)?.split_last_chunk()?;
    let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
    let footer = root_as_footer(&rest[start..]).ok()?;
    let schema = footer.schema().filter(|schema| schema.endianness() == Endianness::Little)?;
    let field = schema.fields().filter(|fields| fields.len() == 1)?.get(0);
    field.type_as_int().filter(|int| int.bitWidth() == 32 && field.dictionary().is_none())?;
    Some(footer.recordBatches()?.iter().copied().collect())
}

/// A batch's row count, the bytes of its values, and how those are compressed.
fn values<'a>(file: &'a [u8], block: &Block) -> Option<(u64, &'a [u8], Option<CompressionType>)> {
    let header_length = i64::from(block.metaDataLength());
    let header = slice(file, block.offset(), header_length)?;
    let body = slice(file, block.offset().checked_add(header_length)?, block.bodyLength())?;
    let message = header.strip_prefix(&[0xff; 4]).unwrap_or(header).get(4..)?;
    let batch = root_as_message(message).ok()?.header_as_record_batch()?;
    let node = batch.nodes()?.iter().next()?;
    if node.null_count() != 0 || node.length() != batch.length() {
        return None;
    }
    let rows = u32::try_from(node.length()).ok()?.into();
    let buffer = batch.buffers()?.iter().nth(1)?;
    let bytes = slice(body, buffer.offset(), buffer.length())?;
    match batch.compression().filter(|_| !bytes.is_empty()) {
        None => Some((rows, bytes, None)),
        Some(compression) => {
            // A length of -1 says that compressing this buffer did not pay.
            let (length, bytes) = bytes.split_first_chunk()?;
            Some((rows, bytes, (i64::from_le_bytes(*length) != -1).then(|| compression.codec())))
        }
    }
}

fn slice(bytes: &[u8], offset: i64, length: i64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
}
