//! The end of a file: descriptor, column metadata, the two offset tables, the seal and the footer.
//!
//! The seal is pennon's. It stands between the global buffer table and the footer, and holds a
//! checksum of everything from the descriptor on. The descriptor announces it, so that a damaged
//! tag is an error and not a file without checksums.

use std::ops::Range;

use pennon_encoding::Cursor;
use pennon_format::{
    Error, Fetched, FileVersion, Result, Step, Task, crc32c_of, ensure_checksum, ensure_intact, pb,
};
use prost::Message;

const MAGIC: &[u8; 4] = b"LANC";
const FOOTER_SIZE: usize = 40;
const SEAL_TAG: &[u8; 8] = b"PENNSEAL";
const SEAL_SIZE: usize = 16;
const SEAL_VERSION: u32 = 1;
/// An entry of the column table or the global buffer table: a position and a size.
const ENTRY_SIZE: u64 = 16;
/// Holds the whole tail of most files, which then open in one read.
pub(crate) const FIRST_READ: u64 = 64 << 10;

/// A file's verified metadata, still serialized.
#[derive(Debug)]
pub(crate) struct Tail {
    /// The file from `start` to its end.
    bytes: Vec<u8>,
    start: u64,
    footer: Footer,
    version: FileVersion,
    descriptor: Range<u64>,
    pub(crate) rows: u64,
    pub(crate) sealed: bool,
}

#[derive(Clone, Copy, Debug)]
struct Footer {
    first_column: u64,
    column_table: u64,
    global_table: u64,
    global_buffers: u32,
    columns: u32,
    /// The major and the minor number.
    version: (u32, u32),
}

/// The part of a `FileDescriptor` that opening needs; the schema is parsed only on request.
#[derive(Message)]
struct DescriptorHead {
    #[prost(uint64, tag = "2")]
    length: u64,
    #[prost(uint32, tag = "1000")]
    seal_version: u32,
}

impl Footer {
    fn parse(bytes: &[u8], file_size: u64) -> Result<Self> {
        ensure_intact!(
            bytes.len() >= FOOTER_SIZE && bytes.ends_with(MAGIC),
            "it does not end like a Lance file: it is cut short, or is something else"
        );
        let mut cursor = Cursor::new(&bytes[bytes.len() - FOOTER_SIZE..], "the footer");
        let footer = Self {
            first_column: cursor.u64()?,
            column_table: cursor.u64()?,
            global_table: cursor.u64()?,
            global_buffers: cursor.u32()?,
            columns: cursor.u32()?,
            version: (cursor.u16()?.into(), cursor.u16()?.into()),
        };
        // Under a seal, an unknown version may be damage, which the checksum will tell.
        if !bytes[..bytes.len() - FOOTER_SIZE].ends_with(SEAL_TAG) {
            footer.version()?;
        }
        let end_of = |table: u64, count: u32| table.saturating_add(ENTRY_SIZE * u64::from(count));
        ensure_intact!(
            footer.first_column <= footer.column_table
                && end_of(footer.column_table, footer.columns) <= footer.global_table
                && footer.global_buffers > 0
                && end_of(footer.global_table, footer.global_buffers)
                    <= file_size - FOOTER_SIZE as u64,
            "the footer's positions do not fit the file"
        );
        Ok(footer)
    }

    fn version(&self) -> Result<FileVersion> {
        FileVersion::from_numbers(self.version.0, self.version.1)
    }
}

impl Tail {
    pub(crate) fn version(&self) -> FileVersion {
        self.version
    }

    pub(crate) fn columns(&self) -> u32 {
        self.footer.columns
    }

    pub(crate) fn file_size(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }

    pub(crate) fn descriptor(&self) -> Result<pb::file::FileDescriptor> {
        decode(self.slice(self.descriptor.clone())?, "the file descriptor")
    }

    /// The metadata of a column whose number is below [`Self::columns`].
    pub(crate) fn column(&self, column: u32) -> Result<pb::file::v2::ColumnMetadata> {
        let place = self.entry(self.footer.column_table, column)?;
        decode(self.slice(place)?, "its metadata")
    }

    /// Where a global buffer other than the descriptor lies, and its checksum if the file has them.
    pub(crate) fn global_buffer(&self, number: u32) -> Result<(Range<u64>, Option<u32>)> {
        let buffers = self.footer.global_buffers;
        ensure_intact!(
            (1..buffers).contains(&number),
            "global buffer {number} is wanted, but the file has {} beside its descriptor",
            buffers - 1
        );
        let place = self.entry(self.footer.global_table, number)?;
        ensure_intact!(place.end <= self.file_size(), "global buffer {number} is out of bounds");
        let checksum = self.descriptor()?.buffer_checksums.get(number as usize - 1).copied();
        Ok((place, checksum))
    }

    /// Where every global buffer lies, the descriptor first.
    pub(crate) fn global_buffers(&self) -> Result<Vec<Range<u64>>> {
        (0..self.footer.global_buffers).map(|n| self.entry(self.footer.global_table, n)).collect()
    }

    fn slice(&self, range: Range<u64>) -> Result<&[u8]> {
        ensure_intact!(
            self.start <= range.start && range.end <= self.file_size(),
            "the metadata points outside itself"
        );
        Ok(&self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize])
    }

    fn entry(&self, table: u64, index: u32) -> Result<Range<u64>> {
        let at = table + ENTRY_SIZE * u64::from(index);
        let mut cursor = Cursor::new(self.slice(at..at + ENTRY_SIZE)?, "an offset table");
        let position = cursor.u64()?;
        Ok(position..position.saturating_add(cursor.u64()?))
    }

    /// Checks the seal, given that `bytes` begins with the metadata.
    fn verify(&mut self) -> Result<()> {
        let footer_at = self.bytes.len() - FOOTER_SIZE;
        let tables_end =
            self.footer.global_table + ENTRY_SIZE * u64::from(self.footer.global_buffers);
        let gap = self.slice(tables_end..self.start + footer_at as u64)?;
        let sealed = gap.len() == SEAL_SIZE && gap.ends_with(SEAL_TAG);
        if sealed {
            let mut cursor = Cursor::new(gap, "the seal");
            let (stored, version) = (cursor.u32()?, cursor.u32()?);
            let (before, after) = self.bytes.split_at(footer_at - SEAL_SIZE);
            ensure_checksum!(
                crc32c_of(&[before, &after[4..]]) == stored,
                "the metadata fails its checksum"
            );
            if version != SEAL_VERSION {
                return Err(Error::unsupported(format_args!(
                    "its checksums are of revision {version}; upgrade pennon to read it"
                )));
            }
        }
        self.version = self.footer.version()?;
        ensure_intact!(!self.descriptor.is_empty(), "the file descriptor is missing");
        let head: DescriptorHead =
            decode(self.slice(self.descriptor.clone())?, "the file descriptor")?;
        ensure_intact!(sealed || head.seal_version == 0, "the metadata's checksum is damaged");
        (self.rows, self.sealed) = (head.length, sealed);
        Ok(())
    }
}

fn decode<M: Message + Default>(bytes: &[u8], what: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::corrupt(format_args!("{what} is unreadable: {error}")))
}

/// Reads a [`Tail`], reaching further back until it has all of it.
pub(crate) struct ReadTail {
    file_size: u64,
    first_read: u64,
    /// The end of the file, as far as it has been read.
    bytes: Vec<u8>,
}

impl ReadTail {
    pub(crate) fn new(file_size: u64, first_read: u64) -> Self {
        Self { file_size, first_read, bytes: Vec::new() }
    }
}

impl Task for ReadTail {
    type Output = Tail;

    fn advance(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<Tail>> {
        let need = |range: Range<u64>| Ok(Step::Need(vec![range.into()]));
        let Some(more) = fetched.first() else {
            return need(self.file_size.saturating_sub(self.first_read)..self.file_size);
        };
        let bytes = [more, &self.bytes[..]].concat();
        let footer = Footer::parse(&bytes, self.file_size)?;
        let start = self.file_size.saturating_sub(bytes.len() as u64);
        let (version, descriptor, rows, sealed) = Default::default();
        let mut tail = Tail { bytes, start, footer, version, descriptor, rows, sealed };

        let mut first = footer.first_column;
        if start <= footer.global_table {
            tail.descriptor = tail.entry(footer.global_table, 0)?;
            first = first.min(tail.descriptor.start);
        }
        if first < start {
            self.bytes = tail.bytes;
            return need(first..start);
        }
        (tail.bytes, tail.start) = (tail.bytes.split_off((first - start) as usize), first);
        tail.verify()?;
        Ok(Step::Done(tail))
    }
}

/// The tail of a file whose body ends at `start`, a multiple of 64.
pub(crate) fn encode(
    start: u64,
    version: FileVersion,
    schema: pb::file::Schema,
    rows: u64,
    columns: &[pb::file::v2::ColumnMetadata],
    buffers: &[pb::file::v2::Attachment],
) -> Vec<u8> {
    let descriptor = pb::file::FileDescriptor {
        schema: Some(schema),
        length: rows,
        seal_version: SEAL_VERSION,
        buffer_checksums: buffers.iter().map(|buffer| buffer.checksum).collect(),
    };
    let mut bytes = descriptor.encode_to_vec();
    let position = |bytes: &[u8]| start + bytes.len() as u64;
    let global_entry = [start, bytes.len() as u64];

    let first_column = position(&bytes);
    let mut entries = Vec::with_capacity(2 * columns.len());
    for column in columns {
        let encoded = column.encode_to_vec();
        entries.extend([position(&bytes), encoded.len() as u64]);
        bytes.extend(encoded);
    }
    let column_table = position(&bytes);
    bytes.extend(entries.iter().flat_map(|word| word.to_le_bytes()));
    let global_table = position(&bytes);
    let further = buffers.iter().flat_map(|buffer| [buffer.offset, buffer.size]);
    bytes.extend(global_entry.into_iter().chain(further).flat_map(u64::to_le_bytes));

    let (major, minor) = if version == FileVersion::V2_0 { (0, 3) } else { version.numbers() };
    let after_checksum = [
        &SEAL_VERSION.to_le_bytes()[..],
        SEAL_TAG,
        &first_column.to_le_bytes(),
        &column_table.to_le_bytes(),
        &global_table.to_le_bytes(),
        &(1 + buffers.len() as u32).to_le_bytes(),
        &(columns.len() as u32).to_le_bytes(),
        &(major as u16).to_le_bytes(),
        &(minor as u16).to_le_bytes(),
        MAGIC,
    ]
    .concat();
    let checksum = crc32c_of(&[&bytes, &after_checksum]);
    bytes.extend(checksum.to_le_bytes());
    bytes.extend(after_checksum);
    bytes
}
