//! Lays buffers into the sink, and remembers where they went for the metadata.

use std::io::{self, BufWriter, Write};

use pennon_encoding::{EncodedPage, Grain};
use pennon_format::pb::encodings::{ColumnEncoding, column_encoding};
use pennon_format::pb::file::{self, v2 as pb};
use pennon_format::{FileVersion, Schema, crc32c};
use prost::Message;

use crate::column::page_type_url;
use crate::statistics::Zones;
use crate::{attachment, tail};

/// pylance refuses a page buffer or a descriptor that starts anywhere else.
const ALIGNMENT: u64 = 64;

pub(crate) struct Body<W: Write> {
    sink: BufWriter<W>,
    position: u64,
    version: FileVersion,
    columns: Vec<ColumnSoFar>,
    global_buffers: Vec<pb::Attachment>,
}

#[derive(Default)]
struct ColumnSoFar {
    pages: Vec<pb::column_metadata::Page>,
    rows: u64,
    zones: Option<Zones>,
}

impl<W: Write> Body<W> {
    pub(crate) fn new(sink: W, version: FileVersion, columns: usize) -> Self {
        let columns = (0..columns).map(|_| ColumnSoFar::default()).collect();
        let sink = BufWriter::with_capacity(64 << 10, sink);
        Self { sink, position: 0, version, columns, global_buffers: Vec::new() }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// The rows of the file that a column has so far, from version 2.1 on.
    pub(crate) fn rows(&self, column: usize) -> u64 {
        self.columns[column].rows
    }

    pub(crate) fn add_page(&mut self, column: usize, page: EncodedPage) -> io::Result<()> {
        let mut message = pb::column_metadata::Page {
            length: page.rows,
            encoding: Some(direct(page_type_url(self.version), page.description)),
            ..Default::default()
        };
        for buffer in &page.buffers {
            message.buffer_offsets.push(self.append(&buffer.bytes)?);
            message.buffer_sizes.push(buffer.bytes.len() as u64);
            let block_size = match buffer.grain {
                Grain::Chunks => 0,
                Grain::Whole => u32::MAX,
                Grain::Blocks(size) => size.max(1),
            };
            let mut table = None;
            if block_size > 0 {
                let blocks = buffer.bytes.chunks(block_size as usize);
                let checksums = blocks.flat_map(|block| crc32c(block).to_le_bytes()).collect();
                table = Some(self.attach(checksums)?);
            }
            message.checksums.push(pb::BufferChecksums { block_size, table });
        }
        let column = &mut self.columns[column];
        if self.version != FileVersion::V2_0 {
            message.priority = column.rows;
        } else if let Some(last) = column.pages.last_mut()
            && page.buffers.is_empty()
            && last.encoding == message.encoding
        {
            // pylance reads a struct's own column only if it is a single page.
            last.length += message.length;
            return Ok(());
        }
        column.rows += page.rows / page.entries_per_row;
        column.pages.push(message);
        Ok(())
    }

    /// Adds the zones of the rows that follow those seen so far.
    pub(crate) fn add_zones(&mut self, column: usize, zones: Zones) {
        match &mut self.columns[column].zones {
            Some(earlier) => earlier.extend(zones),
            none => *none = Some(zones),
        }
    }

    /// Gives the buffer's number. The descriptor is number 0.
    pub(crate) fn add_global_buffer(&mut self, bytes: &[u8]) -> io::Result<u32> {
        let buffer = self.set_apart(bytes)?;
        self.global_buffers.push(buffer);
        Ok(self.global_buffers.len() as u32)
    }

    /// Ends the file, and returns the sink and the file's size.
    pub(crate) fn finish(
        mut self,
        schema: &Schema,
        version: FileVersion,
        rows: u64,
    ) -> io::Result<(W, u64)> {
        let values = column_encoding::ColumnEncoding::Values(column_encoding::Values {});
        let values = ColumnEncoding { column_encoding: Some(values) }.encode_to_vec();
        let mut columns = Vec::new();
        for column in std::mem::take(&mut self.columns) {
            let statistics = column.zones.map(|zones| zones.store(|bytes| self.attach(bytes)));
            columns.push(pb::ColumnMetadata {
                encoding: Some(direct("/lance.encodings.ColumnEncoding", values.clone())),
                pages: column.pages,
                statistics: statistics.transpose()?,
                ..Default::default()
            });
        }
        let schema =
            file::Schema { fields: schema.to_messages(), metadata: schema.metadata.clone() };
        let start = self.position.next_multiple_of(ALIGNMENT);
        self.append(&tail::encode(start, version, schema, rows, &columns, &self.global_buffers))?;
        self.sink.flush()?;
        Ok((self.sink.into_inner().map_err(io::IntoInnerError::into_error)?, self.position))
    }

    /// Writes `bytes` at the next aligned position, and returns that.
    fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let start = self.position.next_multiple_of(ALIGNMENT);
        self.sink.write_all(&[0; ALIGNMENT as usize][..(start - self.position) as usize])?;
        self.sink.write_all(bytes)?;
        self.position = start + bytes.len() as u64;
        Ok(start)
    }

    fn attach(&mut self, bytes: Vec<u8>) -> io::Result<pb::Attachment> {
        if bytes.len() <= attachment::MAX_INLINE {
            return Ok(pb::Attachment { inline: bytes, ..Default::default() });
        }
        self.set_apart(&bytes)
    }

    fn set_apart(&mut self, bytes: &[u8]) -> io::Result<pb::Attachment> {
        let (size, checksum) = (bytes.len() as u64, crc32c(bytes));
        Ok(pb::Attachment { inline: Vec::new(), offset: self.append(bytes)?, size, checksum })
    }
}

fn direct(type_url: &str, value: Vec<u8>) -> pb::Encoding {
    let encoding = Some(pb::TypedMessage { type_url: type_url.into(), value });
    pb::Encoding { location: Some(pb::encoding::Location::Direct(pb::DirectEncoding { encoding })) }
}
