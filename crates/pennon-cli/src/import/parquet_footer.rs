//! Reads a Parquet footer, with two allowances that other readers make for old writers.
//!
//! Dremio put a field of its own in a column's metadata under a number that the format later gave
//! to something else, which derails the `parquet` crate. And some writers say that there is no
//! dictionary page by giving it the offset 0.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::error::Result;

/// The fields that lead from the footer to a column's metadata.
const COLUMN_METADATA: [u64; 3] = [4, 1, 3];
/// From this field of it on, nothing is needed to read the values.
const FIRST_OPTIONAL: u64 = 14;
const MAX_DEPTH: usize = 32;

pub(super) fn read(file: &File) -> Result<ParquetMetaData> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file).or_else(|error| {
        let footer = stored(file).and_then(|footer| without_optional_fields(&footer));
        footer.and_then(|footer| ParquetMetaDataReader::decode_metadata(&footer).ok()).ok_or(error)
    })?;
    let mut metadata = metadata.into_builder();
    let mut groups = metadata.take_row_groups();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if column.dictionary_page_offset() == Some(0) {
            *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(metadata.set_row_groups(groups).build())
}

fn stored(mut file: &File) -> Option<Vec<u8>> {
    let mut length = [0; 4];
    file.seek(SeekFrom::End(-8)).and_then(|_| file.read_exact(&mut length)).ok()?;
    let length = u32::from_le_bytes(length);
    file.seek(SeekFrom::End(-8 - i64::from(length))).ok()?;
    let mut footer = vec![0; length as usize];
    file.read_exact(&mut footer).ok().map(|()| footer)
}

fn without_optional_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let mut walk = Walk { bytes: footer, at: 0, path: Vec::new(), unwanted: Vec::new() };
    walk.members(0)?;
    let (mut kept, mut from) = (Vec::with_capacity(footer.len()), 0);
    for Range { start, end } in walk.unwanted {
        kept.extend_from_slice(&footer[from..start]);
        from = end;
    }
    kept.extend_from_slice(&footer[from..]);
    Some(kept)
}

/// Steps through Thrift's compact protocol by the types that the bytes themselves give.
struct Walk<'a> {
    bytes: &'a [u8],
    at: usize,
    /// The numbers of the fields that the walk is inside.
    path: Vec<u64>,
    unwanted: Vec<Range<usize>>,
}

impl Walk<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.get(self.at).copied().inspect(|_| self.at += 1)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn skip(&mut self, length: u64) -> Option<()> {
        let end = self.at.checked_add(length.try_into().ok()?)?;
        (end <= self.bytes.len()).then(|| self.at = end)
    }

    fn members(&mut self, depth: usize) -> Option<()> {
        let (mut number, mut cut) = (0u64, None);
        loop {
            let start = self.at;
            let header = self.byte()?;
            if header == 0 {
                self.unwanted.extend(cut.map(|cut| cut..start));
                return Some(());
            }
            number = match header >> 4 {
                0 => self.varint()? >> 1,
                step => number.checked_add(step.into())?,
            };
            if self.path == COLUMN_METADATA && number >= FIRST_OPTIONAL {
                cut = cut.or(Some(start));
            }
            // A boolean member's value is its type.
            if header & 15 > 2 {
                self.path.push(number);
                self.value(header & 15, depth + 1)?;
                self.path.pop();
            }
        }
    }

    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MAX_DEPTH => None,
            1..=3 => self.skip(1),
            4..=6 => self.varint().map(drop),
            7 => self.skip(8),
            8 => self.varint().and_then(|length| self.skip(length)),
            9 | 10 => {
                let header = self.byte()?;
                let length = if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() };
                (0..length).try_for_each(|_| self.value(header & 15, depth + 1))
            }
            12 => self.members(depth),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_the_late_fields_of_a_column_and_no_others() {
        // Row groups, columns and metadata are opened, and field 13 of that is the number 1.
        let (before, after) = ([0x49, 0x1c, 0x19, 0x1c, 0x3c, 0xd5, 2], [0, 0xf5, 2, 0, 0, 0]);
        let list_of_one_struct = [0x29, 0x1c, 0x18, 1, b'x', 0];
        let footer = [&before[..], &list_of_one_struct, &after].concat();
        assert_eq!(without_optional_fields(&footer), Some([&before[..], &after].concat()));
        assert!((0..footer.len()).all(|end| without_optional_fields(&footer[..end]).is_none()));
    }
}
