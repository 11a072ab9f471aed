//! Single Lance files, outside any table.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use pennon_file::{FileSummary, FileWriter, WriteError};
pub use pennon_file::{PageEncoding, PageSummary, WriteOptions};
use pennon_format::{FileVersion, Schema};
use pennon_io::Sink;
use pennon_table::layout::Naming;
use pennon_table::{
    DataFile, FileColumns, Fragment, ManifestBuildConfig, Operation, Transaction, build_manifest,
};

use crate::dataset::Snapshot;
pub use crate::describe::inspect::{ColumnInspection, Inspection, inspect};
use crate::history::Version;
use crate::session::OpenFile;
use crate::write::Shape;
use crate::{Dataset, Error, Location, Result, Scan, Session, Take};

/// An open file. It is scanned, filtered and taken from like a table. Clones are cheap.
#[derive(Clone)]
pub struct Reader {
    file: Arc<OpenFile>,
    /// A table that has this file as its one fragment, and is stored nowhere.
    view: Dataset,
}

impl Reader {
    /// Reads a file's metadata.
    pub async fn open(location: impl Into<Location>) -> Result<Self> {
        let session = Session::default();
        let store = session.adopt(location.into().into_store()?);
        let file = OpenFile::uncached(&store, "", None).await?;
        let version = Self::describe(&file).map_err(|error| error.within(&store))?;
        let mut view = Snapshot::new(store, session, version);
        view.lone_file = Some(file.clone());
        Ok(Self { file, view: Dataset(Arc::new(view)) })
    }

    fn describe(file: &OpenFile) -> pennon_format::Result<Version> {
        let (reader, mut fragments) = (&file.reader, Vec::new());
        let (mut schema, version) = (reader.schema()?.clone(), reader.version());
        // Row lineage is stored under negative ids, which no table's schema may have.
        schema.number_from(0);
        if reader.num_rows() > 0 {
            let columns = Arc::new(FileColumns::in_order(version, &schema.column_owners(version)));
            let entry = DataFile::new("file", columns, file.file.size());
            fragments.push(Fragment::new(vec![entry], reader.num_rows())?);
        }
        let create = Transaction::new(0, Operation::overwrite(schema, fragments));
        let manifest = build_manifest(None, &create, &ManifestBuildConfig::new(SystemTime::now()))?;
        Ok(Version { manifest, naming: Naming::default(), bytes: Bytes::new() })
    }

    /// The columns.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.view.schema()
    }

    /// The number of rows.
    pub fn num_rows(&self) -> u64 {
        self.file.reader.num_rows()
    }

    /// The number of physical columns.
    pub fn num_columns(&self) -> u32 {
        self.file.reader.num_columns()
    }

    /// The length in bytes.
    pub fn size(&self) -> u64 {
        self.file.file.size()
    }

    /// The version of the file format.
    pub fn version(&self) -> FileVersion {
        self.file.reader.version()
    }

    /// Whether reads are verified, as they are in every file that pennon wrote.
    pub fn has_checksums(&self) -> bool {
        self.file.reader.has_checksums()
    }

    /// Describes the pages of a physical column.
    pub fn pages(&self, column: u32) -> Result<Vec<PageSummary>> {
        if column >= self.num_columns() {
            let columns = self.num_columns();
            return Err(Error::invalid(format_args!(
                "there is no column {column} among {columns}"
            )));
        }
        Ok(self.file.reader.pages(column).map_err(|error| error.within(self.view.store()))?)
    }

    /// Where each global buffer lies, by its number. Number 0 is the file's own descriptor.
    pub fn global_buffers(&self) -> Result<Vec<Range<u64>>> {
        Ok(self.file.reader.global_buffers().map_err(|error| error.within(self.view.store()))?)
    }

    /// Reads the bytes that [`Writer::add_global_buffer`] gave this number.
    pub async fn global_buffer(&self, number: u32) -> Result<Vec<u8>> {
        let added = self.global_buffers()?.len().saturating_sub(1);
        if !(1..=added).contains(&(number as usize)) {
            return Err(Error::invalid(format_args!(
                "there is no global buffer {number}: the file has {added}, numbered from 1"
            )));
        }
        Ok(self.file.file.run(self.file.reader.global_buffer(number), None).await?.to_vec())
    }

    /// Reads rows in order.
    pub fn scan(&self) -> Scan {
        self.view.scan()
    }

    /// Reads rows by their positions.
    pub fn take(&self, rows: impl Into<Vec<u64>>) -> Take {
        self.view.take(rows)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader({})", self.view.store())
    }
}

/// Writes one file in bounded memory. It appears, and replaces any file of its name, at
/// [`Writer::finish`]; a writer that is dropped leaves nothing.
///
/// Its methods block. In async code, call them from `tokio::task::spawn_blocking`.
pub struct Writer {
    shape: Shape,
    encoder: Encoder,
}

impl Writer {
    /// Starts a file whose batches will have `schema`.
    pub fn create(
        location: impl Into<Location>,
        schema: &arrow_schema::Schema,
        options: &WriteOptions,
    ) -> Result<Self> {
        let shape = Shape::of_file(schema, options.version)?;
        let sink = location.into().into_store()?.create("")?;
        Ok(Self { encoder: Encoder::new(sink, &shape.schema, options)?, shape })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.shape.convert(batch)?.try_for_each(|piece| self.encoder.write(&piece?))
    }

    /// Stores bytes that belong to no column, and gives their number. The first is 1.
    pub fn add_global_buffer(&mut self, bytes: &[u8]) -> Result<u32> {
        let encoder = &mut self.encoder;
        encoder.check()?;
        let added = encoder.writer.add_global_buffer(bytes);
        encoder.failed = added.is_err();
        added.map_err(|error| write_error(&encoder.path, error))
    }

    /// Sets an entry of the schema's metadata.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.encoder.writer.set_metadata(key, Into::<String>::into(value));
    }

    /// Completes the file and syncs its content. Gives the number of rows.
    pub fn finish(self) -> Result<u64> {
        Ok(self.encoder.finish()?.rows)
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Writer({})", self.encoder.path)
    }
}

/// A file writer on a store, whose errors name the file.
pub(crate) struct Encoder {
    writer: FileWriter<Sink>,
    path: String,
    /// After a failure, some columns may have rows that others lack.
    failed: bool,
}

impl Encoder {
    pub(crate) fn new(sink: Sink, schema: &Schema, options: &WriteOptions) -> Result<Self> {
        let path = sink.path().to_owned();
        let writer = FileWriter::new(sink, schema, options).map_err(|e| write_error(&path, e))?;
        Ok(Self { writer, path, failed: false })
    }

    pub(crate) fn rows(&self) -> u64 {
        self.writer.rows()
    }

    pub(crate) fn bytes_written(&self) -> u64 {
        self.writer.bytes_written()
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check()?;
        let written = self.writer.write(batch);
        self.failed = written.is_err();
        written.map_err(|error| write_error(&self.path, error))
    }

    pub(crate) fn finish(self) -> Result<FileSummary> {
        let (sink, summary) = self.end()?;
        sink.finish()?;
        Ok(summary)
    }

    /// Writes the last bytes, and leaves it to the caller to finish the sink.
    pub(crate) fn end(self) -> Result<(Sink, FileSummary)> {
        self.check()?;
        self.writer.finish().map_err(|error| write_error(&self.path, error))
    }

    fn check(&self) -> Result<()> {
        match self.failed {
            true => Err(Error::invalid(format_args!("{}: an earlier write failed", self.path))),
            false => Ok(()),
        }
    }
}

pub(crate) fn write_error(path: &str, error: WriteError) -> Error {
    match error {
        WriteError::Format { source } => source.into(),
        WriteError::Io { source } => Error::Io { path: path.into(), source },
    }
}
