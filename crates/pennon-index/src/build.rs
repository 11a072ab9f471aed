//! What building and merging segments looks like, whatever their kind.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use async_trait::async_trait;
use pennon_file::WriteOptions;
use pennon_format::FileVersion;

use crate::scalar::{self, ScalarParams};
use crate::text::{self, TextSettings};
use crate::{Folder, IndexKind, Result, StoredFile};

/// What an [`IdMap`] gives for a row that is gone. No row has this id or address.
pub const DROPPED: u64 = u64::MAX;

/// A kind of index, and the choices that its segments are built with.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Params {
    /// An index that serves filters.
    Scalar(ScalarParams),
    /// A full-text index.
    Text(TextSettings),
}

impl Params {
    /// The defaults of `kind`.
    pub fn new(kind: IndexKind) -> Self {
        match kind {
            IndexKind::Inverted => Self::Text(TextSettings::default()),
            _ => Self::Scalar(ScalarParams::new(kind)),
        }
    }

    /// What the segment in `folder` was built with.
    pub async fn of_segment(kind: IndexKind, folder: &Folder) -> Result<Self> {
        match kind {
            IndexKind::Inverted => TextSettings::of_segment(folder).await.map(Self::Text),
            _ => ScalarParams::of_segment(kind, folder).await.map(Self::Scalar),
        }
    }

    /// The kind of index.
    pub fn kind(&self) -> IndexKind {
        match self {
            Self::Scalar(params) => params.kind(),
            Self::Text(_) => IndexKind::Inverted,
        }
    }

    /// The details message of a segment's manifest entry.
    pub fn details(&self) -> Vec<u8> {
        match self {
            Self::Scalar(params) => params.details(),
            Self::Text(settings) => settings.details(),
        }
    }

    /// Refuses a column of a type that this index cannot hold.
    pub fn check(&self, column: &DataType) -> Result<()> {
        match self {
            Self::Scalar(params) => params.check(column),
            Self::Text(settings) => settings.check(column),
        }
    }
}

/// What a build may use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildOptions {
    /// The format of the files, which should be the table's.
    pub version: FileVersion,
    /// The memory above which it spills. The default is 512 MiB.
    pub memory_bytes: usize,
    /// The threads that sort and encode. The default is one for each core.
    pub threads: usize,
    /// Where it spills to. The default is the system's temporary folder.
    pub spill_folder: PathBuf,
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self {
            version: FileVersion::default(),
            memory_bytes: 512 << 20,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            spill_folder: std::env::temp_dir(),
        }
    }
}

impl BuildOptions {
    /// How to write the files.
    pub fn write_options(&self) -> WriteOptions {
        let mut options = WriteOptions::default();
        (options.version, options.threads) = (self.version, Some(self.threads));
        options
    }
}

/// Builds one segment. Its methods block. After a failure the folder may hold some files.
pub trait SegmentBuilder: Send {
    /// Adds live rows, in the table's order, with the id of each. One call has rows of one
    /// fragment only.
    fn push(&mut self, values: &ArrayRef, ids: &[u64]) -> Result<()>;

    /// Writes what is left, and names all the files.
    fn finish(self: Box<Self>) -> Result<Vec<StoredFile>>;
}

/// Starts a segment in `folder` for a column of type `column`.
pub fn builder(
    params: &Params,
    column: &DataType,
    folder: Folder,
    options: &BuildOptions,
) -> Result<Box<dyn SegmentBuilder>> {
    params.check(column)?;
    match params {
        Params::Scalar(params) => scalar::builder(params, column, folder, options),
        Params::Text(settings) => text::builder(settings, folder, options),
    }
}

/// Says what the ids of a segment have become.
#[async_trait]
pub trait IdMap: Send + Sync {
    /// Replaces each id by its present one, or by [`DROPPED`]. They come in any order and may
    /// repeat. A call may cost a pass over the whole mapping, so make batches large.
    async fn map(&self, ids: &mut [u64]) -> Result<()>;
}

/// A segment that goes into a [`merge`].
#[derive(Clone)]
pub struct Input {
    /// Its files.
    pub folder: Folder,
    /// Which of its rows go on, and under what ids.
    pub map: Arc<dyn IdMap>,
}

/// Writes one segment into `folder` that holds the rows of all `inputs`, without reading the
/// table. A single input is thus remapped. The future may be spawned; it moves long computations
/// and all writing to tokio's blocking pool.
pub async fn merge(
    params: &Params,
    column: &DataType,
    inputs: Vec<Input>,
    folder: Folder,
    options: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    match params {
        Params::Scalar(params) => scalar::merge(params, column, inputs, folder, options).await,
        Params::Text(settings) => text::merge(settings, inputs, folder, options).await,
    }
}
