//! Indexes are built in segments, committed whole or not at all, and never change an answer.

mod answers;
mod building;
mod compaction;
mod guard;
mod rewrites;
mod upkeep;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, StructArray};
use futures::TryStreamExt;
use pennon::{Dataset, Error, FragmentId, IndexKind, IndexSegment, IndexSpec, Result};
use tempfile::TempDir;

use crate::{batch, ids, ints};

const FRAGMENT_ROWS: i64 = 200;
const WORDS: [&str; 6] = ["zorb", "kavk", "mupp", "dexx", "vixb", "quop"];

/// A column for each kind of index. Some values belong to one fragment: `tick` grows with the id,
/// and the others now and then have the fragment's number in them.
fn sample(keys: Range<i64>, seed: u64) -> RecordBatch {
    let rng = &mut fastrand::Rng::with_seed(seed ^ keys.start as u64);
    let mut word = |id: i64| match rng.u8(..20) {
        0 => None,
        1 => Some(format!("only{}", id / FRAGMENT_ROWS)),
        _ => Some(WORDS[rng.usize(..WORDS.len())].to_owned()),
    };
    let colours: StringArray = keys.clone().map(&mut word).collect();
    let (mut labels, mut bodies) = (ListBuilder::new(StringBuilder::new()), StringBuilder::new());
    for id in keys.clone() {
        labels.append_option((id % 17 > 0).then(|| Vec::from_iter((0..id % 4).map(|_| word(id)))));
        let words = Vec::from_iter((0..id % 7).filter_map(|_| word(id)));
        bodies.append_option((id % 13 > 0).then(|| words.join(" ")));
    }
    let score = |id: i64| match rng.u8(..10) {
        0 => None,
        1 => Some(1000 + id / FRAGMENT_ROWS),
        _ => Some(rng.i64(-50..50)),
    };
    let scores: ArrayRef = Arc::new(Int64Array::from_iter(keys.clone().map(score)));
    let ticks = keys.clone().map(|id| (id % 31 > 0).then_some(id as f64 / 2.0));
    let point = StructArray::from(batch([("x", scores.clone()), ("y", ints(keys.clone()))]));
    batch([
        ("id", ints(keys)),
        ("score", scores),
        ("colour", Arc::new(colours)),
        ("labels", Arc::new(labels.finish())),
        ("tick", Arc::new(Float64Array::from_iter(ticks))),
        ("body", Arc::new(bodies.finish())),
        ("point", Arc::new(point)),
    ])
}

/// The index of each kind, on the column that [`sample`] has for it.
fn spec(kind: IndexKind) -> IndexSpec {
    match kind {
        IndexKind::BTree => IndexSpec::btree("score").zone_rows(64),
        IndexKind::Bitmap => IndexSpec::bitmap("colour"),
        IndexKind::LabelList => IndexSpec::label_list("labels"),
        IndexKind::ZoneMap => IndexSpec::zone_map("tick").zone_rows(32),
        _ => IndexSpec::inverted("body"),
    }
}

fn score() -> IndexSpec {
    spec(IndexKind::BTree)
}

fn fragments(ids: impl IntoIterator<Item = u32>) -> Vec<FragmentId> {
    ids.into_iter().map(FragmentId).collect()
}

/// A local table of six fragments.
struct Table {
    folder: TempDir,
    first: Dataset,
}

impl Table {
    async fn new() -> Self {
        Self::seeded(0, false).await
    }

    async fn seeded(seed: u64, stable: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let write = Dataset::write(folder.path(), sample(0..6 * FRAGMENT_ROWS, seed));
        let write = write.max_rows_per_file(FRAGMENT_ROWS as u64).stable_row_ids(stable);
        Self { first: write.await.unwrap(), folder }
    }

    async fn latest(&self) -> Dataset {
        self.first.checkout_latest().await.unwrap()
    }

    /// Adds a fragment, with the ids that suit its number.
    async fn append(&self, number: i64) -> Dataset {
        let rows = sample(number * FRAGMENT_ROWS..(number + 1) * FRAGMENT_ROWS, 0);
        self.latest().await.append(rows).await.unwrap()
    }

    async fn index(&self, spec: IndexSpec, ids: impl IntoIterator<Item = u32>) -> Dataset {
        self.latest().await.create_index(spec).fragments(fragments(ids)).await.unwrap().dataset
    }

    /// A segment on `score`, from the first version.
    async fn segment(&self, ids: impl IntoIterator<Item = u32>) -> IndexSegment {
        self.first.build_index_segment(score()).fragments(fragments(ids)).await.unwrap()
    }

    /// The folders of all segments, committed or not.
    fn folders(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.folder.path().join("_indices"));
        let mut folders = Vec::from_iter(entries.into_iter().flatten().map(|e| e.unwrap().path()));
        folders.sort();
        folders
    }

    /// The error of `work`, which must leave the table at the version where it is.
    async fn refuses<T>(&self, work: impl IntoFuture<Output = Result<T>>, phrase: &str) -> Error {
        let before = self.latest().await.version();
        let Err(error) = work.await else { panic!("no error with {phrase:?}") };
        assert!(error.to_string().contains(phrase), "{error}");
        assert_eq!(self.latest().await.version(), before);
        error
    }
}

/// The fragments of each segment of the table's only index, in ascending order.
async fn coverage(table: &Dataset) -> Vec<Vec<u32>> {
    let [index] = &table.indexes().await.unwrap()[..] else { panic!("not one index") };
    let ids = index.segments.iter().map(|each| each.fragments.iter().map(|id| id.0).collect());
    let mut ids = Vec::from_iter(ids);
    ids.sort();
    ids
}

/// Checks that `filter` consults an index, and gives what a scan gives.
async fn assert_served(table: &Dataset, filter: &str) {
    let scan = table.scan().filter(filter);
    let mut stream = scan.clone().stream().await.unwrap();
    while stream.try_next().await.unwrap().is_some() {}
    assert!(stream.stats().indices_loaded > 0, "{filter}");
    let expected = ids(scan.clone().use_indices(false)).await;
    assert!(!expected.is_empty(), "{filter}");
    assert_eq!(ids(scan).await, expected, "{filter}");
}
