//! Checks the chunks of a page that is copied and not decoded.

use pennon_format::pb::encodings21 as pb;
use pennon_format::{Error, Fetched, Result, ensure_intact};

use super::chunk::Frame;
use super::index::byte_ranges;

/// `buffers` has the content of all the page's buffers.
pub(crate) fn verify(
    layout: &pb::MiniBlockLayout,
    buffers: &[Fetched<'_>],
    sealed: bool,
) -> Result<()> {
    let [words, data, ..] = buffers else {
        return Err(Error::corrupt("one of its buffers is missing"));
    };
    ensure_intact!(layout.num_buffers <= u16::MAX.into(), "its chunks have too many buffers");
    let frame = Frame {
        has_rep: layout.rep_compression.is_some(),
        has_def: layout.def_compression.is_some(),
        value_buffers: layout.num_buffers as usize,
        large: layout.has_large_chunk,
    };
    let chunks = byte_ranges(words, frame.large, layout.num_items, data.len() as u64)?;
    for (number, bytes) in chunks.enumerate() {
        let parsed = frame.parse(&data[bytes.start as usize..bytes.end as usize], number, sealed);
        parsed.map_err(|error| error.within(format_args!("chunk {number}")))?;
    }
    Ok(())
}
