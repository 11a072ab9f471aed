//! Writes a file: cuts each field into pages, encodes them on several threads, and stores them in
//! a fixed order, so that the same input always gives the same bytes.

mod body;
mod nullability;
mod pending;
mod workers;

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use pennon_encoding::v20::ArrayEncoder;
use pennon_encoding::{EncodedPage, FieldEncoder};
use pennon_format::{Error, Field, FieldId, FileVersion, Schema};
use snafu::Snafu;

pub(crate) use self::body::Body;
use self::pending::{Pending, Rows};
use self::workers::Workers;
use crate::field_plan::refuse_blobs;
use crate::statistics::{self, Zones};
use crate::storable;

/// Arrow bytes that a column gathers for one page.
const PAGE_BYTES: u64 = 8 << 20;
/// A field is cut short once this much input has come in since its oldest waiting row. One slice
/// can keep its whole batch alive, so this is what bounds the writer's memory.
const HELD_BYTES: u64 = 256 << 20;
/// Text or lists of this size take milliseconds to encode.
const SLOW_PAGE_BYTES: u64 = 1 << 20;

/// How to write a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The version of the format.
    pub version: FileVersion,
    /// Arrow bytes that all columns together gather before they write pages. The default is 8 MiB
    /// for each.
    pub data_cache_bytes: Option<u64>,
    /// Aim to put no more Arrow bytes than this into one page.
    pub max_page_bytes: Option<u64>,
    /// Threads that encode pages. The default is one for each core.
    pub threads: Option<usize>,
}

/// Why a write failed. The file is then of no use.
#[derive(Debug, Snafu)]
pub enum WriteError {
    /// The schema or the data cannot be stored.
    #[snafu(transparent)]
    Format {
        /// The cause.
        source: Error,
    },
    /// The sink failed.
    #[snafu(transparent)]
    Io {
        /// The cause.
        source: io::Error,
    },
}

/// What a manifest needs to know about a finished file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileSummary {
    /// Rows in the file.
    pub rows: u64,
    /// Bytes in the file.
    pub size: u64,
    /// The field that owns each column, in column order.
    pub fields: Vec<FieldId>,
}

/// Writes one Lance data file, with checksums and statistics, in bounded memory.
pub struct FileWriter<W: Write> {
    schema: Schema,
    version: FileVersion,
    owners: Vec<FieldId>,
    fields: Vec<(Arc<Encoder>, Pending)>,
    workers: Workers<Result<Encoded, Error>>,
    body: Body<W>,
    rows: u64,
    /// The memory of the input so far.
    input_bytes: u64,
}

/// Turns rows of one top-level field into pages and zones.
struct Encoder {
    field: Field,
    data_type: DataType,
    first_column: usize,
    /// The fields that own its columns.
    owners: Vec<FieldId>,
    /// The field as its pages hold it, if it has JSON that must become JSONB first.
    jsonb: Option<arrow_schema::Field>,
    pages: PageEncoder,
}

enum PageEncoder {
    /// Version 2.0.
    Arrays(ArrayEncoder),
    Leaves(FieldEncoder),
}

struct Encoded {
    first_column: usize,
    pages: Vec<Vec<EncodedPage>>,
    /// By column, counted from `first_column`.
    zones: Vec<(usize, Zones)>,
}

impl Encoder {
    fn encode(&self, rows: &Rows) -> Result<Encoded, Error> {
        let blame = |error: Error| error.within(format_args!("column {:?}", self.field.name));
        let column_of = |id| self.owners.iter().position(|owner| *owner == id);
        let zones = statistics::summarize(&self.field, &rows.pieces, rows.first).map_err(blame)?;
        let convert =
            |field| rows.pieces.iter().map(|piece| storable::convert(piece, field)).collect();
        let converted: Option<Vec<_>> = self.jsonb.as_ref().map(convert).transpose()?;
        let pieces = converted.as_ref().unwrap_or(&rows.pieces);
        let pages = match &self.pages {
            PageEncoder::Arrays(encoder) => encoder.encode(pieces),
            PageEncoder::Leaves(encoder) => encoder.encode(pieces),
        };
        Ok(Encoded {
            first_column: self.first_column,
            pages: pages.map_err(blame)?,
            zones: zones.into_iter().filter_map(|(id, z)| Some((column_of(id)?, z))).collect(),
        })
    }

    fn check(&self, array: &ArrayRef) -> Result<(), Error> {
        let Self { field, data_type, .. } = self;
        if !array.data_type().equals_datatype(data_type) {
            return Err(Error::invalid(format_args!(
                "column {:?} is of type {data_type}, but the data is {}",
                field.name,
                array.data_type()
            )));
        }
        nullability::check(field, array)
    }
}

impl<W: Write> FileWriter<W> {
    /// Starts a file. A field that `options.version` cannot hold is an error that names it.
    pub fn new(sink: W, schema: &Schema, options: &WriteOptions) -> Result<Self, WriteError> {
        let version = options.version;
        let owners = schema.column_owners(version);
        let shared = options.data_cache_bytes.map(|bytes| bytes / owners.len().max(1) as u64);
        let page_bytes =
            shared.unwrap_or(PAGE_BYTES).min(options.max_page_bytes.unwrap_or(u64::MAX));

        let (mut fields, mut first_column) = (Vec::new(), 0);
        for field in &schema.fields {
            refuse_blobs(field)?;
            let alone = Schema { fields: vec![field.clone()], ..Schema::default() };
            let binary = field.walk().any(Field::is_json).then(|| field.with_json_as_binary());
            let stored = binary.as_ref().unwrap_or(field);
            let encoder = Encoder {
                field: field.clone(),
                data_type: field.data_type()?,
                first_column,
                owners: alone.column_owners(version),
                jsonb: binary.as_ref().map(Field::to_arrow).transpose()?,
                pages: match version {
                    FileVersion::V2_0 => PageEncoder::Arrays(ArrayEncoder::new(stored)?),
                    _ => PageEncoder::Leaves(FieldEncoder::new(stored, version)?),
                },
            };
            let columns = encoder.owners.len();
            first_column += columns;
            let target = page_bytes.saturating_mul(columns as u64).min(HELD_BYTES / 4);
            fields.push((Arc::new(encoder), Pending::new(target)));
        }
        Ok(Self {
            schema: schema.clone(),
            version,
            fields,
            workers: Workers::new(options.threads),
            body: Body::new(sink, version, owners.len()),
            owners,
            rows: 0,
            input_bytes: 0,
        })
    }

    /// Adds rows. The batch's columns are matched to the schema by position.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), WriteError> {
        if batch.num_columns() != self.fields.len() {
            let (got, wanted) = (batch.num_columns(), self.fields.len());
            return Err(
                Error::invalid(format_args!("a batch has {got} columns, not {wanted}")).into()
            );
        }
        let columns = || batch.columns().iter();
        self.fields
            .iter()
            .zip(columns())
            .try_for_each(|((encoder, _), array)| encoder.check(array))?;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        self.rows += batch.num_rows() as u64;
        let arrived_at = self.input_bytes;
        for ((_, pending), array) in self.fields.iter_mut().zip(columns()) {
            self.input_bytes += pending.push(array.clone(), arrived_at);
        }
        // Rows of this batch are never stale: the caller holds them anyway.
        let stale = arrived_at.saturating_sub(HELD_BYTES);
        (0..self.fields.len()).try_for_each(|field| self.cut_pages(field, stale))
    }

    /// Stores bytes that belong to no column, and gives the number by which
    /// [`FileReader::global_buffer`](crate::FileReader::global_buffer) finds them. The first is 1.
    pub fn add_global_buffer(&mut self, bytes: &[u8]) -> Result<u32, WriteError> {
        Ok(self.body.add_global_buffer(bytes)?)
    }

    /// Sets an entry of the schema's metadata.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.schema.metadata.insert(key.into(), value.into());
    }

    /// The rows written so far.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The size of the file so far, without the rows that still wait for their page.
    pub fn bytes_written(&self) -> u64 {
        self.body.position()
    }

    /// Writes the remaining pages and the metadata, flushes the sink and gives it back.
    pub fn finish(mut self) -> Result<(W, FileSummary), WriteError> {
        // A slow page that came last would leave the other threads idle.
        let mut order = Vec::from_iter(0..self.fields.len());
        order.sort_by_key(|&field| {
            let (encoder, pending) = &self.fields[field];
            encoder.data_type.is_primitive() || pending.bytes() < SLOW_PAGE_BYTES
        });
        order.into_iter().try_for_each(|field| self.cut_pages(field, u64::MAX))?;
        while let Some(encoded) = self.workers.wait() {
            self.store(encoded?)?;
        }
        let (sink, size) = self.body.finish(&self.schema, self.version, self.rows)?;
        Ok((sink, FileSummary { rows: self.rows, size, fields: self.owners }))
    }

    /// Encodes a field's full pages, and all its rows that arrived before `stale`.
    fn cut_pages(&mut self, field: usize, stale: u64) -> Result<(), WriteError> {
        while let Some(rows) = self.fields[field].1.cut(stale) {
            let encoder = self.fields[field].0.clone();
            self.workers.submit(rows.bytes + rows.extra, move || encoder.encode(&rows));
            while let Some(encoded) = self.workers.next_due() {
                self.store(encoded?)?;
            }
        }
        Ok(())
    }

    fn store(&mut self, encoded: Encoded) -> io::Result<()> {
        for (column, pages) in (encoded.first_column..).zip(encoded.pages) {
            pages.into_iter().try_for_each(|page| self.body.add_page(column, page))?;
        }
        for (column, zones) in encoded.zones {
            self.body.add_zones(encoded.first_column + column, zones);
        }
        Ok(())
    }
}
