//! Joins files by copying their pages, with no value decoded.
//!
//! A page says all that is needed to read it, so the pages of a column from several files of one
//! version are a column again. Each is verified as it is read, and the new file has checksums and
//! statistics whether or not the old ones had.

use std::io::Write;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use pennon_encoding::{BufferRange, EncodedBuffer, EncodedPage, Grain, PageLayout};
use pennon_format::{
    ByteRange, Error, Fetched, FieldId, FileVersion, Result, Schema, Step, Task, ZoneStatistics,
    ensure_intact,
};

use crate::column::Page;
use crate::field_plan::refuse_blobs;
use crate::statistics::{self, Zones};
use crate::writer::Body;
use crate::{FileReader, FileSummary, WriteError};

/// The bytes under one new checksum, in a buffer that had none. A chunk has about as many.
const BLOCK_SIZE: u32 = 4096;

/// A page as it is stored, which has passed its checksums. Made by [`FileReader::stored_page`].
#[derive(Debug)]
pub struct StoredPage {
    page: EncodedPage,
    version: FileVersion,
}

pub(crate) struct ReadPage<'a> {
    pub(crate) reader: &'a FileReader,
    pub(crate) column: u32,
    pub(crate) number: usize,
    /// The buffers whose checksum tables were asked for, once anything has been.
    pub(crate) tables: Option<Vec<usize>>,
}

impl ReadPage<'_> {
    fn verify(&self, page: &Page, fetched: &[Fetched<'_>]) -> Result<Vec<EncodedBuffer>> {
        let (content, tables) = fetched.split_at(page.buffers.len());
        for (&buffer, bytes) in self.tables.iter().flatten().zip(tables) {
            self.reader.grow(page.load_table(buffer, bytes)?);
        }
        if self.reader.version() != FileVersion::V2_0 {
            let rows = page.rows.end - page.rows.start;
            let layout = PageLayout::parse(&page.description, rows, &page.buffer_sizes())?;
            layout.verify_chunks(content, page.has_sealed_chunks())?;
        }
        let each = |(number, bytes): (usize, &Fetched<'_>)| {
            let stored = &page.buffers[number];
            let bytes = match page.verify(&BufferRange::new(number, 0..stored.size), bytes)? {
                Fetched::Shared(buffer) => buffer,
                Fetched::Borrowed(bytes) => Buffer::from(bytes),
            };
            Ok(EncodedBuffer { bytes, grain: stored.grain().unwrap_or(Grain::Blocks(BLOCK_SIZE)) })
        };
        content.iter().enumerate().map(each).collect()
    }
}

impl Task for ReadPage<'_> {
    type Output = StoredPage;

    fn advance(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<StoredPage>> {
        let (column, number) = (self.reader.column(self.column)?, self.number);
        let missing = || Error::invalid(format_args!("the column has no page {number}"));
        let page = column.pages.get(number).ok_or_else(missing)?;
        if self.tables.is_none() && !page.buffers.is_empty() {
            let (tables, places): (_, Vec<_>) = page.missing_tables().unzip();
            self.tables = Some(tables);
            let content = page.buffers.iter().map(|b| ByteRange {
                offset: b.offset,
                len: b.size,
                keep: true,
            });
            return Ok(Step::Need(content.chain(places).collect()));
        }
        let (version, rows) = (self.reader.version(), self.reader.num_rows());
        let entries_per_row = match version {
            FileVersion::V2_0 => 1,
            _ => column.len().checked_div(rows).unwrap_or(1).max(1),
        };
        // The pages that come after these would hold the values of other rows.
        ensure_intact!(
            version == FileVersion::V2_0 || column.len() == rows * entries_per_row,
            "column {} does not have the file's {rows} rows",
            self.column
        );
        let page = EncodedPage {
            rows: page.rows.end - page.rows.start,
            entries_per_row,
            description: page.description.clone(),
            buffers: self.verify(page, fetched).map_err(|error| page.blame(error))?,
        };
        Ok(Step::Done(StoredPage { page, version }))
    }
}

/// Writes a file from the pages of others.
///
/// Give each column the pages of all files in order. Give each field its statistics for all rows
/// in order, from [`add_statistics`](Self::add_statistics) where that accepts them, and otherwise
/// from [`add_values`](Self::add_values).
pub struct PageCopier<W: Write> {
    schema: Schema,
    version: FileVersion,
    owners: Vec<FieldId>,
    /// For each top-level field, the rows that its statistics cover so far.
    summarized: Vec<u64>,
    body: Body<W>,
}

impl<W: Write> PageCopier<W> {
    /// Starts a file, whose columns are the schema's [owners](Schema::column_owners).
    pub fn new(sink: W, schema: &Schema, version: FileVersion) -> Result<Self, WriteError> {
        schema.fields.iter().try_for_each(refuse_blobs)?;
        let (owners, summarized) = (schema.column_owners(version), vec![0; schema.fields.len()]);
        let body = Body::new(sink, version, owners.len());
        Ok(Self { schema: schema.clone(), version, owners, summarized, body })
    }

    /// Adds a page, which must be of this file's version and of the field that owns the column.
    pub fn add_page(&mut self, column: usize, page: StoredPage) -> Result<(), WriteError> {
        if page.version != self.version || column >= self.owners.len() {
            let version = page.version;
            let reason = format_args!("column {column} cannot take a page of version {version}");
            return Err(Error::invalid(reason).into());
        }
        Ok(self.body.add_page(column, page.page)?)
    }

    /// The columns that have statistics, of the top-level field at `place`, each with its type.
    ///
    /// # Panics
    ///
    /// If the schema has no such field, as do the other methods that take a `place`.
    pub fn summarized_columns(&self, place: usize) -> Result<Vec<(usize, DataType)>> {
        let (field, mut columns) = (&self.schema.fields[place], Vec::new());
        for (id, _) in statistics::summarize(field, &[], 0)? {
            let leaf = field.walk().find(|leaf| leaf.id == id);
            if let Some((column, leaf)) = self.column_of(id).zip(leaf) {
                columns.push((column, leaf.data_type()?));
            }
        }
        Ok(columns)
    }

    /// Takes over what a file of `rows` knows of the field's
    /// [columns](Self::summarized_columns). Returns false, with nothing changed, if some are absent
    /// or do not tell how many nulls and NaNs fall into each new zone.
    pub fn add_statistics(
        &mut self,
        place: usize,
        rows: u64,
        stored: &[Option<&ZoneStatistics>],
    ) -> Result<bool> {
        let (columns, first) = (self.summarized_columns(place)?, self.summarized[place]);
        let shifted = columns.iter().enumerate().map(|(at, (column, data_type))| {
            let stored = stored.get(at)?.filter(|stored| stored.rows == rows)?;
            Some((*column, Zones::shifted(stored, data_type, first)?))
        });
        let Some(shifted) = shifted.collect::<Option<Vec<_>>>() else { return Ok(false) };
        shifted.into_iter().for_each(|(column, zones)| self.body.add_zones(column, zones));
        self.summarized[place] += rows;
        Ok(true)
    }

    /// Makes the statistics of the field's next rows from their values.
    pub fn add_values(&mut self, place: usize, values: &ArrayRef) -> Result<()> {
        let (field, first) = (&self.schema.fields[place], self.summarized[place]);
        if !values.data_type().equals_datatype(&field.data_type()?) {
            let (name, found) = (&field.name, values.data_type());
            return Err(Error::invalid(format_args!("column {name:?} is not of type {found}")));
        }
        for (id, zones) in statistics::summarize(field, std::slice::from_ref(values), first)? {
            if let Some(column) = self.column_of(id) {
                self.body.add_zones(column, zones);
            }
        }
        self.summarized[place] += values.len() as u64;
        Ok(())
    }

    /// Ends a file of `rows`, flushes the sink and gives it back.
    pub fn finish(self, rows: u64) -> Result<(W, FileSummary), WriteError> {
        let is_whole = |column| self.version == FileVersion::V2_0 || self.body.rows(column) == rows;
        if !(0..self.owners.len()).all(is_whole) || self.summarized.iter().any(|&n| n != rows) {
            return Err(Error::invalid(format_args!("not every column has {rows} rows")).into());
        }
        let (sink, size) = self.body.finish(&self.schema, self.version, rows)?;
        Ok((sink, FileSummary { rows, size, fields: self.owners }))
    }

    fn column_of(&self, id: FieldId) -> Option<usize> {
        self.owners.iter().position(|owner| *owner == id)
    }
}
