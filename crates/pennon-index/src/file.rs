//! One Lance file of an index, read and written by its own schema. Errors name the file.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_schema::SchemaRef;
use pennon_file::{FieldPlan, FileReader, FileWriter, WriteError, WriteOptions};
use pennon_format::{Error as Fault, Schema};
use pennon_io::{File, IoCounters, Sink};

use crate::cache::Scope;
use crate::folder::Watcher;
use crate::{Cache, Error, Folder, Result};

/// A finished file of a [`Folder`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredFile {
    /// Its path in the folder.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
}

/// An open file. It counts reads for the [`Folder`] that opened it, so cache what is read of it,
/// and not the file.
#[derive(Clone)]
pub struct IndexFile {
    open: Arc<Open>,
    cache: Cache,
    counters: Option<Arc<IoCounters>>,
}

struct Open {
    scope: Scope,
    file: File,
    reader: FileReader,
    schema: SchemaRef,
    plans: Vec<FieldPlan>,
}

impl IndexFile {
    pub(crate) async fn open(folder: &Folder, scope: Scope, size: Option<u64>) -> Result<Self> {
        let (cache, counters) = (folder.cache.clone(), folder.counters.clone());
        if let Some(open) = cache.get(&scope, 0) {
            return Ok(Self { open, cache, counters });
        }
        let file = scope.store().open_small(scope.path(), size, counters.as_deref()).await?;
        let reader = file.run(FileReader::open(file.size()), counters.as_deref()).await?;
        let bind = || {
            let schema = reader.schema()?;
            let plans = schema.fields.iter().map(|field| reader.plan(field));
            Ok((Arc::new(schema.to_arrow()?), plans.collect::<Result<_, _>>()?))
        };
        let (schema, plans) = bind().map_err(|error: Fault| error.within(&scope))?;
        let open = Open { scope, file, reader, schema, plans };
        let opened = Self { open: Arc::new(open), cache, counters };
        opened.weigh();
        Ok(opened)
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.open.reader.num_rows()
    }

    /// The length in bytes.
    pub fn size(&self) -> u64 {
        self.open.file.size()
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.open.schema
    }

    /// The position of the column of this name.
    pub fn column(&self, name: &str) -> Result<usize> {
        self.schema().index_of(name).map_err(|_| self.corrupt(format_args!("it lacks {name:?}")))
    }

    /// An entry of the schema's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.schema().metadata().get(key).map(String::as_str)
    }

    /// Reads `rows`, which must ascend and not overlap, of the column at position `column`.
    pub async fn read(&self, column: usize, rows: &[Range<u64>]) -> Result<ArrayRef> {
        Ok(self.read_many(&[(column, rows)]).await?.swap_remove(0))
    }

    /// Several [`read`](Self::read)s that share their rounds of I/O.
    pub async fn read_many(&self, reads: &[(usize, &[Range<u64>])]) -> Result<Vec<ArrayRef>> {
        let Open { file, reader, plans, .. } = &*self.open;
        let mut tasks = Vec::with_capacity(reads.len());
        for &(column, rows) in reads {
            let Some(plan) = plans.get(column) else {
                return Err(self.corrupt(format_args!("it has only {} columns", plans.len())));
            };
            if rows.last().is_some_and(|last| last.end > self.rows()) {
                return Err(self.corrupt(format_args!("it has only {} rows", self.rows())));
            }
            tasks.push(reader.read(plan, rows));
        }
        let arrays = file.run_all(tasks, self.counters.as_deref()).await?;
        self.weigh();
        Ok(arrays)
    }

    /// Reads a global buffer. Their numbers start at 1.
    pub async fn buffer(&self, number: u32) -> Result<Buffer> {
        let task = self.open.reader.global_buffer(number);
        Ok(self.open.file.run(task, self.counters.as_deref()).await?)
    }

    /// Reads the global buffer whose number stands in the metadata under `key`, if that is there.
    pub async fn named_buffer(&self, key: &str) -> Result<Option<Buffer>> {
        let Some(text) = self.metadata(key) else { return Ok(None) };
        let not_a_number = |_| self.corrupt(format_args!("{key} is {text:?}, not a number"));
        self.buffer(text.parse().map_err(not_a_number)?).await.map(Some)
    }

    /// The error for content that breaks the format.
    #[cold]
    pub(crate) fn corrupt(&self, what: impl Display) -> Error {
        Error::from(Fault::corrupt(what)).within(self)
    }

    /// A reader grows with each page that it plans.
    fn weigh(&self) {
        let open = &self.open;
        if open.reader.reweigh() {
            let fixed = size_of::<Open>() + size_of_val(&*open.plans) + open.file.held_bytes();
            self.cache.keep(&open.scope, 0, open.clone(), fixed + open.reader.weight());
        }
    }
}

impl Display for IndexFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.open.file.path())
    }
}

impl fmt::Debug for IndexFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IndexFile({self})")
    }
}

/// Writes one file in bounded memory. Its methods block. A writer that is dropped leaves nothing.
pub struct IndexFileWriter {
    writer: FileWriter<Sink>,
    name: String,
    path: String,
    scope: Scope,
    /// Last, so that it outlives the unfinished file.
    watcher: Watcher,
}

impl IndexFileWriter {
    pub(crate) fn new(
        scope: Scope,
        name: &str,
        schema: &arrow_schema::Schema,
        options: &WriteOptions,
        watcher: Watcher,
    ) -> Result<Self> {
        watcher.note(&scope);
        let sink = scope.store().create(scope.path())?;
        let path = sink.path().to_owned();
        let writer = FileWriter::new(sink, &Schema::from_arrow(schema)?, options);
        let writer = writer.map_err(|error| named(&path, error))?;
        Ok(Self { writer, name: name.into(), path, scope, watcher })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(|error| named(&self.path, error))
    }

    /// Stores a global buffer, and its number in the metadata under `key`.
    pub fn add_buffer(&mut self, key: &str, bytes: &[u8]) -> Result<()> {
        let number = self.writer.add_global_buffer(bytes).map_err(|e| named(&self.path, e))?;
        self.set_metadata(key, number);
        Ok(())
    }

    /// Sets an entry of the schema's metadata.
    pub fn set_metadata(&mut self, key: &str, value: impl Display) {
        self.writer.set_metadata(key, value.to_string());
    }

    /// Completes the file and syncs its content.
    pub fn finish(self) -> Result<StoredFile> {
        let (sink, summary) = self.writer.finish().map_err(|error| named(&self.path, error))?;
        self.watcher.note(&self.scope);
        sink.finish()?;
        Ok(StoredFile { name: self.name, size: summary.size })
    }
}

impl fmt::Debug for IndexFileWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IndexFileWriter({})", self.path)
    }
}

fn named(path: &str, error: WriteError) -> Error {
    match error {
        WriteError::Format { source } => source.within(path).into(),
        WriteError::Io { source } => Error::io(path, source),
    }
}
