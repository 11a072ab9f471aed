//! Files that are read through their table: manifests with their deletions and transactions, row
//! maps, and index files. An input is a byte that picks one such file, and its new content.

use std::sync::LazyLock;

use bytes::Bytes;
use futures::StreamExt;
use pennon::{Dataset, IndexInfo, IndexKind, MatchQuery, PhraseQuery, Result, Scan};
use pennon_table::Manifest;
use pollster::block_on;

use super::assert_valid;
use crate::mutate::word;
use crate::tables::{TABLES, Table};
use crate::{Mutator, Target};

pub(crate) const MANIFEST: Target = Target {
    name: "manifest",
    seeds: || seeds(&MANIFESTS),
    mutate: mutate_manifest,
    run: |input| run(&MANIFESTS, input, true),
};

pub(crate) const ROW_MAP: Target = Target {
    name: "row_map",
    seeds: || seeds(&ROW_MAPS),
    mutate: |mutator, input| in_place(mutator, input),
    run: |input| run(&ROW_MAPS, input, false),
};

pub(crate) const INDEX: Target = Target {
    name: "index",
    seeds: || seeds(&INDEXES),
    mutate: |mutator, input| in_place(mutator, input),
    run: |input| run(&INDEXES, input, false),
};

type Places = LazyLock<Vec<(&'static Table, &'static (String, Bytes))>>;

static MANIFESTS: Places = LazyLock::new(|| places(&["_versions", "_deletions", "_transactions"]));
static ROW_MAPS: Places = LazyLock::new(|| places(&["_fri"]));
static INDEXES: Places = LazyLock::new(|| places(&["_indices"]));

/// A manifest may claim billions of rows in a few bytes, and it is no fault that those take long.
const MOST_ROWS: u64 = 10_000;

/// The small files in these folders that the newest versions use.
fn places(folders: &[&str]) -> Vec<(&'static Table, &'static (String, Bytes))> {
    let mut places = Vec::new();
    for table in &*TABLES {
        let used =
            block_on(async { Dataset::open(table.store()).await?.tracked_files().await }).unwrap();
        let is_wanted = |(path, bytes): &&(String, Bytes)| {
            let is_used = used.iter().any(|file| file.path == *path);
            is_used && bytes.len() < 16_000 && folders.iter().any(|it| path.starts_with(it))
        };
        places.extend(table.files.iter().filter(is_wanted).map(|file| (table, file)));
    }
    places
}

fn seeds(places: &Places) -> Vec<Vec<u8>> {
    (0..=u8::MAX).zip(&**places).map(|(tag, (_, file))| [&[tag], &file.1[..]].concat()).collect()
}

/// The manifest states the sizes of these files, so they keep theirs.
fn in_place(mutator: &mut Mutator<'_>, input: &mut [u8]) {
    mutator.in_place(input.get_mut(1..).unwrap_or_default());
}

/// The manifest's message is the last in its file, so it is free to grow.
fn mutate_manifest(mutator: &mut Mutator<'_>, input: &mut Vec<u8>) {
    let footer = input.len().saturating_sub(16);
    let start = word::<8>(input, footer).and_then(|start| start.checked_add(5));
    let Some(start) = start.filter(|&start| start <= footer && mutator.rng.u8(..3) > 0) else {
        return in_place(mutator, input);
    };
    let (footer, mut message) = (input.split_off(footer), input.split_off(start));
    mutator.message(&mut message);
    input[start - 4..].copy_from_slice(&(message.len() as u32).to_le_bytes());
    input.extend([message, footer].concat());
}

fn run(places: &Places, input: &[u8], is_metadata: bool) -> bool {
    let Some((&tag, content)) = input.split_first() else { return false };
    let (table, (path, _)) = places[usize::from(tag) % places.len()];
    let (store, content) = (table.store(), Bytes::copy_from_slice(content));
    if path.ends_with(".manifest")
        && let Ok(manifest) = Manifest::decode(content.clone())
    {
        assert_eq!(
            Manifest::decode(manifest.encode().into()).unwrap().live_rows(),
            manifest.live_rows()
        );
    }
    block_on(async {
        store.put(path, content).await.unwrap();
        let Ok(table) = Dataset::open(store).await else { return false };
        let mut indexes = table.indexes().await.unwrap_or_default();
        if path.starts_with("_indices") {
            indexes.retain(|index| index.segments.iter().any(|it| path.contains(&it.uuid)));
        }
        // One index is asked, and since changes take many times as long, only some inputs get one.
        let choice = input.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
        let mut is_sound = match indexes.get(usize::from(choice) % indexes.len().max(1)) {
            Some(index) => ask(&table, index).await,
            None => true,
        };
        if is_metadata {
            is_sound &= describe(&table).await;
        }
        if is_small(&table) {
            drop(change(&table, if is_metadata { choice / 2 } else { choice & !1 }).await);
        }
        is_sound
    })
}

fn is_small(table: &Dataset) -> bool {
    table.fragments().map(|fragment| fragment.physical_rows()).sum::<u64>() < MOST_ROWS
}

async fn read(scan: Scan) -> bool {
    let Ok(batches) = scan.limit(70).batches().await else { return false };
    batches.iter().flat_map(|batch| batch.columns()).for_each(|column| assert_valid(column));
    true
}

async fn ask(table: &Dataset, index: &IndexInfo) -> bool {
    let Some(column) = index.columns.first() else { return false };
    let scan = || table.scan().columns(["_rowid"]);
    let filters = match index.kind {
        Some(IndexKind::Inverted) => {
            return read(scan().search(MatchQuery::new("some w3").fuzziness(1))).await
                & read(scan().search(PhraseQuery::new("row w3"))).await;
        }
        Some(IndexKind::LabelList) => {
            [format!("array_has(`{column}`, 'w3')"), format!("`{column}` IS NULL")]
        }
        _ => [
            format!("`{column}` IN ('2', '17')"),
            format!("`{column}` < '9' OR `{column}` IS NULL"),
        ],
    };
    let mut is_sound = table.index_statistics(&index.name).await.is_ok();
    for filter in filters.into_iter().filter(|_| is_small(table)) {
        is_sound &= read(scan().filter(filter)).await;
    }
    is_sound
}

async fn describe(table: &Dataset) -> bool {
    let last = table.count_rows().saturating_sub(1);
    drop((table.timestamp(), table.tracked_files().await, table.footprint(3).await));
    drop(table.rewrite_history().await);
    if let Ok(log) = table.log(2).await {
        log.count().await;
    }
    drop((table.take([last, 0]).await, table.take_by_id([1, 61]).await));
    read(table.scan().with_row_id(true).with_row_versions(table.has_stable_row_ids())).await
}

async fn change(table: &Dataset, choice: u8) -> Result<()> {
    match choice {
        0 => drop(table.remap_indexes().await?),
        1 => drop(table.append(table.take([0]).await?).await?),
        2 => drop(table.optimize_indexes().merge_last(2).await?),
        3 => drop(table.delete("_rowid % 5 = 1").await?),
        4 => drop(table.verify().await?),
        5 => drop(table.update().set("id", "id + 1").filter("id < 5").await?),
        6 => drop(table.compact().await?),
        7 => _ = table.cleanup().retain_versions(1).await?,
        9 => drop(table.recluster(["id"]).await?),
        11 => drop(table.add_columns(pennon::NewColumns::computed([("new", "1")])).await?),
        13 => drop(table.restore().await?),
        _ => {}
    }
    Ok(())
}
