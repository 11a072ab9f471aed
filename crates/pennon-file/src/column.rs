//! One column's pages: where their buffers lie, and how each is verified.
//!
//! Every buffer lies inside the file. Decoders name bytes by buffer and range. [`Page::locate`]
//! widens that to whole checksum blocks, and [`Page::verify`] checks them and narrows it again.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use pennon_encoding::{BufferRange, Grain, PagePlan};
use pennon_format::pb::file::v2::{self as pb, encoding::Location};
use pennon_format::{
    ByteRange, Error, Fetched, Result, ZoneStatistics, crc32c, ensure_checksum, ensure_intact,
};

use crate::attachment;
use crate::v20::ArrayColumn;

pub(crate) struct Column {
    pub(crate) pages: Vec<Page>,
    pub(crate) stored_statistics: Option<pb::ColumnStatistics>,
    pub(crate) statistics: OnceLock<Arc<ZoneStatistics>>,
    /// The parsed pages, in version 2.0.
    pub(crate) arrays: OnceLock<ArrayColumn>,
}

pub(crate) struct Page {
    pub(crate) column: u32,
    pub(crate) number: usize,
    /// The page's entries, counted from the start of the column.
    pub(crate) rows: Range<u64>,
    pub(crate) buffers: Vec<PageBuffer>,
    /// The serialized `PageLayout`, or `ArrayEncoding` in version 2.0.
    pub(crate) description: Vec<u8>,
    pub(crate) plan: OnceLock<PagePlan>,
}

pub(crate) struct PageBuffer {
    pub(crate) offset: u64,
    pub(crate) size: u64,
    check: Check,
}

enum Check {
    None,
    /// The mini-block decoder verifies each chunk.
    Chunks,
    /// `table`, once set, has four bytes for each block.
    Blocks {
        size: u64,
        source: pb::Attachment,
        table: OnceLock<Vec<u8>>,
    },
}

impl Column {
    /// `type_url` is the name that the file's version demands of a page's description.
    pub(crate) fn parse(
        column: u32,
        message: pb::ColumnMetadata,
        type_url: &str,
        file_size: u64,
        sealed: bool,
    ) -> Result<Self> {
        let mut pages = Vec::with_capacity(message.pages.len());
        let mut start = 0u64;
        for (number, mut page) in message.pages.into_iter().enumerate() {
            let within = |error: Error| error.within(format_args!("page {number}"));
            let end = start.checked_add(page.length);
            let end = end.ok_or_else(|| within(Error::corrupt("its length is impossible")))?;
            pages.push(Page {
                column,
                number,
                rows: start..end,
                description: description(page.encoding.take(), type_url).map_err(within)?,
                buffers: buffers(page, file_size, sealed).map_err(within)?,
                plan: OnceLock::new(),
            });
            start = end;
        }
        let stored_statistics = message.statistics.filter(|_| sealed);
        Ok(Self { pages, stored_statistics, statistics: OnceLock::new(), arrays: OnceLock::new() })
    }

    /// The entries in all pages together.
    pub(crate) fn len(&self) -> u64 {
        self.pages.last().map_or(0, |page| page.rows.end)
    }

    /// The page that holds `entry`, which is below [`Self::len`].
    pub(crate) fn page_of(&self, entry: u64) -> &Page {
        &self.pages[self.pages.partition_point(|page| page.rows.end <= entry)]
    }

    /// What the column holds before any page has been opened, roughly.
    pub(crate) fn heap_size(&self) -> usize {
        let of_page = |page: &Page| {
            size_of::<Page>()
                + page.description.capacity()
                + page.buffers.len() * (size_of::<PageBuffer>() + attachment::MAX_INLINE / 4)
        };
        size_of::<Self>() + self.pages.iter().map(of_page).sum::<usize>()
    }
}

fn description(encoding: Option<pb::Encoding>, type_url: &str) -> Result<Vec<u8>> {
    let Some(Location::Direct(pb::DirectEncoding { encoding: Some(message) })) =
        encoding.and_then(|encoding| encoding.location)
    else {
        return Err(Error::corrupt("its encoding is missing"));
    };
    ensure_intact!(
        message.type_url.ends_with(type_url),
        "its encoding is a {:?}, which does not belong to this file version",
        message.type_url
    );
    Ok(message.value)
}

fn buffers(
    page: pb::column_metadata::Page,
    file_size: u64,
    sealed: bool,
) -> Result<Vec<PageBuffer>> {
    let count = page.buffer_offsets.len();
    ensure_intact!(
        page.buffer_sizes.len() == count && (!sealed || page.checksums.len() == count),
        "its lists of buffers differ in length"
    );
    let mut checksums = page.checksums.into_iter().filter(|_| sealed);
    let parse = |(offset, size): (u64, u64)| {
        ensure_intact!(offset.saturating_add(size) <= file_size, "a buffer lies outside the file");
        let check = match checksums.next() {
            None => Check::None,
            Some(pb::BufferChecksums { block_size: 0, .. }) => Check::Chunks,
            Some(pb::BufferChecksums { block_size, table }) => {
                let (mut source, table) = (table.unwrap_or_default(), OnceLock::new());
                let table_size = match attachment::place(&source) {
                    Some(place) => place.len,
                    None => table.get_or_init(|| std::mem::take(&mut source.inline)).len() as u64,
                };
                ensure_intact!(
                    table_size == 4 * size.div_ceil(block_size.into()),
                    "a buffer has the wrong number of checksums"
                );
                Check::Blocks { size: block_size.into(), source, table }
            }
        };
        Ok(PageBuffer { offset, size, check })
    };
    page.buffer_offsets.into_iter().zip(page.buffer_sizes).map(parse).collect()
}

impl PageBuffer {
    /// What each of its checksums covers, if it has any.
    pub(crate) fn grain(&self) -> Option<Grain> {
        match self.check {
            Check::None => None,
            Check::Chunks => Some(Grain::Chunks),
            Check::Blocks { size, .. } => Some(Grain::Blocks(size as u32)),
        }
    }
}

impl Page {
    /// Adds this page's place to an error.
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.within(format_args!("column {}, page {}", self.column, self.number))
    }

    pub(crate) fn buffer_sizes(&self) -> Vec<u64> {
        self.buffers.iter().map(|buffer| buffer.size).collect()
    }

    /// Whether the page's mini-block chunks must end in checksums.
    pub(crate) fn has_sealed_chunks(&self) -> bool {
        self.buffers.iter().any(|buffer| matches!(buffer.check, Check::Chunks))
    }

    /// The checksum tables that are not yet in memory, by buffer. [`Self::verify`] needs them;
    /// they can be read in the same round as the bytes that it is to check.
    pub(crate) fn missing_tables(&self) -> impl Iterator<Item = (usize, ByteRange)> {
        self.buffers.iter().enumerate().filter_map(|(index, buffer)| match &buffer.check {
            Check::Blocks { source, table, .. } if table.get().is_none() => {
                attachment::place(source).map(|place| (index, place))
            }
            _ => None,
        })
    }

    /// Keeps a table that [`Self::missing_tables`] named. Returns the memory that this added.
    pub(crate) fn load_table(&self, buffer: usize, bytes: &[u8]) -> Result<usize> {
        let Check::Blocks { source, table, .. } = &self.buffers[buffer].check else { return Ok(0) };
        attachment::verify(source, bytes, "a checksum table")?;
        Ok(if table.set(bytes.to_vec()).is_ok() { bytes.len() } else { 0 })
    }

    /// The bytes of the file to read for `wanted`.
    pub(crate) fn locate(&self, wanted: &BufferRange) -> Result<ByteRange> {
        let Range { start, end } = wanted.bytes;
        let buffer = self.buffers.get(wanted.buffer).filter(|b| start <= end && end <= b.size);
        let buffer = buffer.ok_or_else(|| Error::corrupt("it points outside its buffers"))?;
        let (start, end) = match buffer.check {
            Check::Blocks { size, .. } if start < end => {
                (start - start % size, end.next_multiple_of(size).min(buffer.size))
            }
            _ => (start, end),
        };
        Ok(ByteRange { offset: buffer.offset + start, len: end - start, keep: wanted.keep })
    }

    /// Checks what was read from [`Self::locate`], and returns the `wanted` part of it.
    pub(crate) fn verify<'a>(
        &self,
        wanted: &BufferRange,
        fetched: &Fetched<'a>,
    ) -> Result<Fetched<'a>> {
        let buffer = &self.buffers[wanted.buffer];
        let (Check::Blocks { size, table, .. }, false) = (&buffer.check, wanted.bytes.is_empty())
        else {
            return Ok(fetched.clone());
        };
        let table = table.get().ok_or_else(|| Error::corrupt("its checksums were not loaded"))?;
        let first = wanted.bytes.start / size;
        let checksums = &table.as_chunks::<4>().0[first as usize..];
        for ((block, checksum), number) in
            fetched.chunks(*size as usize).zip(checksums).zip(first..)
        {
            ensure_checksum!(
                crc32c(block) == u32::from_le_bytes(*checksum),
                "the {} bytes at byte {} fail their checksum",
                block.len(),
                buffer.offset + number * size
            );
        }
        let skipped = (wanted.bytes.start % size) as usize;
        Ok(fetched.slice(skipped..skipped + (wanted.bytes.end - wanted.bytes.start) as usize))
    }
}

/// The message that describes a page in files of `version`.
pub(crate) fn page_type_url(version: pennon_format::FileVersion) -> &'static str {
    match version {
        pennon_format::FileVersion::V2_0 => "/lance.encodings.ArrayEncoding",
        _ => "/lance.encodings21.PageLayout",
    }
}
