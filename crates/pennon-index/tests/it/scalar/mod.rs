//! BTREE, BITMAP, LABEL_LIST and ZONEMAP.

mod builds;
mod malformed;
mod merges;
mod model;
mod reads;
mod variants;

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, Int32Array, RecordBatch, UInt32Array, UInt64Array,
};
use async_trait::async_trait;
use pennon_index::scalar::{self, Lookup, ScalarParams};
use pennon_index::{BuildOptions, Cache, Folder, IdMap, IndexKind, Input, Params, Result, RowSet};
use pennon_io::Store;
use tempfile::TempDir;

use self::model::Model;

/// A temporary place for segments.
struct Place {
    root: TempDir,
    store: Store,
}

impl Place {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { store: Store::local(root.path()).unwrap(), root }
    }

    fn folder(&self, name: &str) -> Folder {
        Folder::new(self.store.clone(), name, Cache::new(8 << 20))
    }

    /// Builds a segment of the model's rows, from a dozen batches or so.
    fn build(&self, name: &str, params: &Params, model: &Model, options: &BuildOptions) -> Folder {
        let (folder, column) = (self.folder(name), model.values.data_type());
        let mut builder = pennon_index::builder(params, column, folder.clone(), options).unwrap();
        let mut start = 0;
        let fragments = model.ids.chunk_by(|a, b| a >> 32 == b >> 32);
        for ids in fragments.flat_map(|ids| ids.chunks(model.ids.len() / 13 + 1)) {
            builder.push(&model.values.slice(start, ids.len()), ids).unwrap();
            start += ids.len();
        }
        folder.with_files(builder.finish().unwrap())
    }
}

/// The parameters of `kind`, with pages or zones of `rows` if it has any.
fn params(kind: IndexKind, rows: u32) -> Params {
    let plain = ScalarParams::new(kind);
    Params::Scalar(plain.clone().with_zone_rows(rows).unwrap_or(plain))
}

fn budget(bytes: usize) -> BuildOptions {
    let mut options = BuildOptions::default();
    (options.memory_bytes, options.threads) = (bytes, 3);
    options
}

struct Map<F>(F);

#[async_trait]
impl<F: Fn(u64) -> u64 + Send + Sync> IdMap for Map<F> {
    async fn map(&self, ids: &mut [u64]) -> Result<()> {
        ids.iter_mut().for_each(|id| *id = self.0(*id));
        Ok(())
    }
}

fn input(folder: &Folder, map: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Input {
    Input { folder: folder.clone(), map: Arc::new(Map(map)) }
}

async fn found(kind: IndexKind, folder: &Folder, lookup: Lookup) -> Vec<u64> {
    scalar::search(kind, folder, &lookup).await.unwrap().rows.iter().collect()
}

/// Writes a file as another writer might.
fn write(folder: &Folder, name: &str, columns: &[(&str, ArrayRef)], metadata: &[(&str, &str)]) {
    let batch = RecordBatch::try_from_iter(columns.iter().cloned()).unwrap();
    let options = BuildOptions::default().write_options();
    let mut file = folder.create(name, &batch.schema(), &options).unwrap();
    file.write(&batch).unwrap();
    metadata.iter().for_each(|(key, value)| file.set_metadata(key, value));
    file.finish().unwrap();
}

fn ints<T: Into<Option<i32>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Int32Array>())
}

fn counts(values: impl IntoIterator<Item = u32>) -> ArrayRef {
    Arc::new(UInt32Array::from_iter_values(values))
}

fn longs(values: impl IntoIterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}

fn blobs(values: impl IntoIterator<Item = Vec<u8>>) -> ArrayRef {
    Arc::new(BinaryArray::from_iter_values(values))
}

fn sets(values: &[&[u64]]) -> ArrayRef {
    blobs(values.iter().map(|ids| RowSet::from(ids.to_vec()).encode()))
}
