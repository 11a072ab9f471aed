//! Text segments. One thread writes the same bytes for the same documents in the same order, so a
//! segment is right if it merges into what such a build of its documents gives.

mod damage;
mod merges;
mod pylance;
mod settings;

use std::collections::BTreeMap;
use std::path::Path;
use std::slice::from_ref;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, StringArray};
use arrow_schema::DataType;
use async_trait::async_trait;
use pennon_index::text::TextSettings;
use pennon_index::{BuildOptions, Cache, Folder, IdMap, Input, Params, Result};
use pennon_io::Store;
use tempfile::TempDir;

/// The text of each row, by id.
type Rows = BTreeMap<u64, Option<String>>;

struct Map(fn(u64) -> u64);

#[async_trait]
impl IdMap for Map {
    async fn map(&self, ids: &mut [u64]) -> Result<()> {
        ids.iter_mut().for_each(|id| *id = self.0(*id));
        Ok(())
    }
}

fn folder(path: impl AsRef<Path>) -> Folder {
    Folder::new(Store::local(path.as_ref()).unwrap(), "", Cache::new(0))
}

fn params(json: &str) -> Params {
    Params::Text(TextSettings::from_json(json).unwrap())
}

fn options(threads: usize, memory_bytes: usize) -> BuildOptions {
    let mut options = BuildOptions::default();
    (options.threads, options.memory_bytes) = (threads, memory_bytes);
    options
}

fn roomy() -> BuildOptions {
    options(1, 1 << 30)
}

fn build_column(params: &Params, values: ArrayRef, ids: &[u64], with: &BuildOptions) -> TempDir {
    let root = TempDir::new().unwrap();
    let mut builder =
        pennon_index::builder(params, values.data_type(), folder(&root), with).unwrap();
    for (start, ids) in (0..).step_by(700).zip(ids.chunks(700)) {
        builder.push(&values.slice(start, ids.len()), ids).unwrap();
    }
    let named = builder.finish().unwrap().into_iter().map(|file| (file.name, file.size as usize));
    let found = files(&root).into_iter().map(|(name, bytes)| (name, bytes.len()));
    assert_eq!(named.collect::<BTreeMap<_, _>>(), found.collect());
    root
}

fn build(params: &Params, rows: &Rows, ids: &[u64], with: &BuildOptions) -> TempDir {
    let values: StringArray = ids.iter().map(|id| rows[id].as_deref()).collect();
    build_column(params, Arc::new(values), ids, with)
}

async fn merge(
    params: &Params,
    inputs: &[&Path],
    map: fn(u64) -> u64,
    with: &BuildOptions,
) -> Result<TempDir> {
    let root = TempDir::new().unwrap();
    let input = |path| Input { folder: folder(path), map: Arc::new(Map(map)) };
    let inputs = inputs.iter().map(input).collect();
    pennon_index::merge(params, &DataType::Utf8, inputs, folder(&root), with).await?;
    Ok(root)
}

fn files(root: &impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(root).unwrap().map(Result::unwrap);
    entries
        .map(|e| (e.file_name().into_string().unwrap(), std::fs::read(e.path()).unwrap()))
        .collect()
}

async fn column(root: impl AsRef<Path>, file: &str, name: &str) -> ArrayRef {
    let file = folder(root).open(&format!("part_0_{file}.lance")).await.unwrap();
    file.read(file.column(name).unwrap(), from_ref(&(0..file.rows()))).await.unwrap()
}

/// The ids of the first partition, by document number.
async fn order(root: impl AsRef<Path>) -> Vec<u64> {
    column(root, "docs", "_rowid").await.as_primitive::<UInt64Type>().values().to_vec()
}

/// Checks that the segments hold `rows` and nothing else.
async fn assert_holds(params: &Params, segments: &[&Path], rows: &Rows) {
    let merged = merge(params, segments, |id| id, &roomy()).await.unwrap();
    let mut ids = order(&merged).await;
    // Those that are left out come last. A build will leave them out too, if that was right.
    let held: std::collections::HashSet<u64> = ids.iter().copied().collect();
    assert_eq!(held.len(), ids.len(), "a row is held twice");
    ids.extend(rows.keys().filter(|id| !held.contains(id)));
    let (found, expected) = (files(&merged), files(&build(params, rows, &ids, &roomy())));
    assert_eq!((found.len(), expected.len()), (4, 4));
    expected.iter().for_each(|(name, bytes)| assert!(found[name] == *bytes, "{name} differs"));
}
