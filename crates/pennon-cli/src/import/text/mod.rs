//! CSV, TSV and JSON: cutting a file into blocks of whole rows, and making columns of a block.

pub(super) mod delimited;
pub(super) mod dialect;
pub(super) mod encoding;
pub(super) mod json;
pub(super) mod objects;
pub(super) mod records;

use std::io::Read;

use super::source::Bytes;
use crate::error::{Result, fail};

/// A longer row means that the file is not what it is taken for.
const MAX_ROW_BYTES: usize = 128 << 20;

/// Appends about `block` bytes to `buffer`, or as many as it has if that is more, so that a long
/// row is not scanned over and over. Returns whether the input has ended.
fn refill(input: &mut Bytes, buffer: &mut Vec<u8>, block: usize, line: u64) -> Result<bool> {
    if buffer.len() >= MAX_ROW_BYTES {
        fail!(hint: "look for a quote that is not closed"; "the row on line {line} is over 128 MiB");
    }
    let wanted = block.max(buffer.len()).min(MAX_ROW_BYTES - buffer.len());
    buffer.reserve_exact(wanted + 1);
    Ok(input.take(wanted as u64).read_to_end(buffer)? < wanted)
}

/// How many lines end in `text`, in any of the three ways.
fn line_ends(text: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}
