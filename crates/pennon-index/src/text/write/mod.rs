//! Writes the files of a text segment. Everything here blocks.

mod lists;
mod partition;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, FieldRef, Schema};
use pennon_file::WriteOptions;
use pennon_format::Error as Fault;

pub(super) use self::partition::{Documents, PartitionWriter, Source};
use super::header::Header;
use super::{TextSettings, names};
use crate::{BuildOptions, Folder, IndexFileWriter, Result, StoredFile};

type Columns = Vec<(&'static str, ArrayRef)>;
type Metadata = Vec<(&'static str, String)>;

/// A segment between two of its partitions, which are numbered from 0.
pub(super) struct SegmentWriter {
    folder: Folder,
    settings: TextSettings,
    options: WriteOptions,
    threads: usize,
    partitions: u64,
    files: Vec<StoredFile>,
}

impl SegmentWriter {
    pub fn new(settings: &TextSettings, folder: Folder, options: &BuildOptions) -> Self {
        let (threads, options) = (options.threads.max(1), options.write_options());
        Self { folder, settings: settings.clone(), options, threads, partitions: 0, files: vec![] }
    }

    /// Writes the header, and names all the files.
    pub fn finish(mut self) -> Result<Vec<StoredFile>> {
        let (settings, partitions) = (self.settings, (0..self.partitions).collect());
        let header = Header { settings, partitions, deleted_fragments: Default::default() };
        self.files.push(header.write(&self.folder, &self.options)?);
        Ok(self.files)
    }
}

/// What the header and each postings file say about the lists.
pub(super) fn layout_metadata(settings: &TextSettings) -> Metadata {
    let pairs = settings.layout().metadata().into_iter().map(|(key, value)| (key, value.into()));
    pairs.chain([(names::FORMAT_VERSION, settings.index_version().to_string())]).collect()
}

fn batch_of(columns: Columns) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|(name, array)| (name, array, false));
    Ok(RecordBatch::try_from_iter_with_nullable(columns).map_err(Fault::invalid)?)
}

/// Starts a file for batches like `sample`.
fn create(
    folder: &Folder,
    name: &str,
    sample: &RecordBatch,
    metadata: Metadata,
    options: &WriteOptions,
) -> Result<IndexFileWriter> {
    // Binary columns are packed already. Trying dictionaries and FSST on them only costs time.
    let field = |field: &FieldRef| match field.data_type().is_primitive() {
        true => Field::clone(field),
        false => Field::clone(field).with_metadata([("lance-encoding:compression", "none")]),
    };
    let schema = Schema::new(sample.schema().fields().iter().map(field).collect::<Vec<_>>());
    let mut file = folder.create(name, &schema, options)?;
    metadata.into_iter().for_each(|(key, value)| file.set_metadata(key, value));
    Ok(file)
}

/// Writes a file whose columns are all in memory.
pub(super) fn whole_file(
    folder: &Folder,
    name: &str,
    columns: Columns,
    metadata: Metadata,
    options: &WriteOptions,
) -> Result<StoredFile> {
    let batch = batch_of(columns)?;
    let mut file = create(folder, name, &batch, metadata, options)?;
    file.write(&batch)?;
    file.finish()
}
