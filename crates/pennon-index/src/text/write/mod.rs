//! Writes the files of a text segment. Everything here blocks.

use arrow_array::{ArrayRef, RecordBatch};
use pennon_file::WriteOptions;
use pennon_format::Error as Fault;

use super::{TextSettings, names};
use crate::{Folder, Result, StoredFile};

type Columns = Vec<(&'static str, ArrayRef)>;
type Metadata = Vec<(&'static str, String)>;

/// What the header and each postings file say about the lists.
pub(super) fn layout_metadata(settings: &TextSettings) -> Metadata {
    let pairs = settings.layout().metadata().into_iter().map(|(key, value)| (key, value.into()));
    pairs.chain([(names::FORMAT_VERSION, settings.index_version().to_string())]).collect()
}

fn batch_of(columns: Columns) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|(name, array)| (name, array, false));
    Ok(RecordBatch::try_from_iter_with_nullable(columns).map_err(Fault::invalid)?)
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
    let mut file = folder.create(name, &batch.schema(), options)?;
    file.write(&batch)?;
    metadata.into_iter().for_each(|(key, value)| file.set_metadata(key, value));
    file.finish()
}
