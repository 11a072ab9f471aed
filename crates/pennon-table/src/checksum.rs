//! The record that guards a manifest, a `.txn` file or a deletion file: a tag, a revision, and
//! the CRC-32C of every other byte of the file.
//!
//! The message in the file announces the record too. So the record is checked if its tag is
//! there, and missed if it was announced, and no damage to one place turns the check off.

use pennon_format::{Error, Result, crc32c_of, ensure_checksum};

/// The revision that pennon writes. Later ones keep this record, and may add to it.
pub(crate) const VERSION: u32 = 1;
pub(crate) const RECORD_SIZE: usize = 16;
/// Not UTF-8, so that no text at the end of another writer's message can pass for it.
const TAG: &[u8; 8] = b"\xffPENNON\xfe";

/// A record that is yet to be [`seal`]ed.
pub(crate) fn blank_record() -> [u8; RECORD_SIZE] {
    let mut record = [0; RECORD_SIZE];
    record[..8].copy_from_slice(TAG);
    record[8..12].copy_from_slice(&VERSION.to_le_bytes());
    record
}

/// Fills in the record that ends at `end`.
pub(crate) fn seal(file: &mut [u8], end: usize) {
    let sum = crc32c_of(&[&file[..end - 4], &file[end..]]);
    file[end - 4..end].copy_from_slice(&sum.to_le_bytes());
}

/// The record at the end of `bytes`, if there is one.
pub(crate) fn record(bytes: &[u8]) -> Option<&[u8; RECORD_SIZE]> {
    bytes.last_chunk().filter(|record| record.starts_with(TAG))
}

/// Checks the record that ends at `end`, and returns whether there is one.
pub(crate) fn verify(file: &[u8], end: usize) -> Result<bool> {
    let Some(record) = record(&file[..end]) else { return Ok(false) };
    let sum = crc32c_of(&[&file[..end - 4], &file[end..]]);
    ensure_checksum!(record[12..] == sum.to_le_bytes(), "the checksum does not match");
    Ok(true)
}

/// Checks what the message announces against what [`verify`] found.
pub(crate) fn confirm(announced: u32, found: bool) -> Result<()> {
    if announced != 0 && !found {
        return Err(Error::corrupt("the checksum record is damaged or missing"));
    }
    Ok(())
}
