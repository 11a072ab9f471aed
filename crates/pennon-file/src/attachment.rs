//! Bytes of pennon's own that the metadata either holds or points at: checksum tables and zones.

use pennon_format::pb::file::v2::Attachment;
use pennon_format::{ByteRange, Result, crc32c, ensure_checksum};

/// Attachments up to this size stand in the metadata, and cost no read of their own.
pub(crate) const MAX_INLINE: usize = 128;

/// Where the bytes are, unless they are inline.
pub(crate) fn place(attachment: &Attachment) -> Option<ByteRange> {
    let Attachment { offset, size, .. } = *attachment;
    (size > 0).then_some(ByteRange { offset, len: size, keep: false })
}

/// Checks the bytes that were read from [`place`].
pub(crate) fn verify(attachment: &Attachment, bytes: &[u8], what: &str) -> Result<()> {
    ensure_checksum!(
        crc32c(bytes) == attachment.checksum,
        "{what} at byte {} failed a checksum",
        attachment.offset
    );
    Ok(())
}
