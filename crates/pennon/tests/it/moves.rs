//! Commits that move rows or add segments while others go on writing.

use pennon::{Dataset, Error, FragmentId, Store};
use pennon_index::mapping::RowMapWriter;
use pennon_index::{Cache, Folder};
use pennon_table::layout::ROW_MAPS_DIR;
use pennon_table::{
    IndexEntry, IndexKind, Operation, RewriteGroup, RoaringBitmap, RowMap, RowMoves, Uuid,
};
use rstest::rstest;

use crate::{batch, ids, ints, memory, pick, rows};

async fn commit(read: &Dataset, operation: Operation) -> pennon::Result<Dataset> {
    Dataset::commit(read.store(), operation).read_version(read.version()).await
}

/// Two fragments of 20 rows, less the ids that end in 3.
async fn table(store: &Store) -> Dataset {
    let table = Dataset::write(store, rows(0..20)).await.unwrap();
    table.append(rows(20..40)).await.unwrap().delete("id % 10 = 3").await.unwrap().dataset
}

/// Copies such a table to two fragments: its even and its odd ids, or its two halves.
async fn copy(table: &Dataset, partition: bool) -> RewriteGroup {
    let live = ids(table.scan()).await;
    let label = |&id: &i64| if partition { id as u16 % 2 } else { (id >= 25).into() };
    let mut new = Vec::new();
    for wanted in 0..2 {
        let part = live.iter().filter(|id| label(id) == wanted).map(|&id| id as u64);
        let staged = table.append(pick(&rows(0..40), part)).stage().await.unwrap();
        new.extend(staged.fragments);
    }
    let deleted = vec![RoaringBitmap::from([3, 13]); 2];
    let moves = match partition {
        false => RowMoves::InOrder(deleted),
        true => {
            let (id, labels) = (Uuid::new_v4(), Vec::from_iter(live.iter().map(label)));
            let path = format!("{ROW_MAPS_DIR}/{id}");
            let folder = Folder::new(table.store().clone(), path, Cache::new(0));
            let sources = deleted.into_iter().map(|deleted| (20, deleted)).collect();
            let write = move || {
                let mut writer = RowMapWriter::new(&folder, sources, 2).unwrap();
                writer.write(&labels).unwrap();
                writer.finish().unwrap().size
            };
            RowMoves::Partitioned(RowMap::new(id, pennon_io::unblock(write).await))
        }
    };
    let old = [0, 1].map(|id| table.fragment(FragmentId(id)).unwrap().record());
    RewriteGroup::new(old.into(), new).with_moves(moves, true)
}

async fn sorted_ids(table: &Dataset) -> Vec<i64> {
    let mut all = ids(table.scan()).await;
    all.sort_unstable();
    all
}

#[rstest]
#[case::some("id % 7 = 0")]
#[case::a_whole_output("id % 2 = 1 OR id > 24")]
#[tokio::test]
async fn late_deletes_are_folded_into_a_rewrite(
    #[case] late: &str,
    #[values(false, true)] partition: bool,
    #[values(false, true)] recorded: bool,
) {
    let read = table(&memory()).await;
    let mut group = copy(&read, partition).await;
    group.recorded = recorded;
    let others = read.delete(late).await.unwrap().dataset.append(rows(40..42)).await.unwrap();
    let others = others.update().set("id", "id + 100").filter("id = 2").await.unwrap().dataset;

    let rewritten = commit(&read, Operation::rewrite(vec![group])).await.unwrap();
    assert_eq!(sorted_ids(&rewritten).await, sorted_ids(&others).await);
    assert!(rewritten.fragment(FragmentId(0)).is_none());
    assert_eq!(rewritten.fragment(FragmentId(5)).is_some(), late == "id % 7 = 0");
}

#[rstest]
#[case::source_removed("id < 20", true)]
#[case::moves_unknown("id = 1", false)]
#[tokio::test]
async fn a_delete_that_cannot_be_folded_is_a_conflict(#[case] late: &str, #[case] mapped: bool) {
    let read = table(&memory()).await;
    let mut group = copy(&read, false).await;
    (group.moves, group.recorded) = (group.moves.take().filter(|_| mapped), mapped);
    let others = read.delete(late).await.unwrap().dataset;
    let outcome = commit(&read, Operation::rewrite(vec![group])).await;
    assert!(matches!(outcome, Err(Error::Conflict { retryable: true, .. })), "{outcome:?}");
    assert_eq!(read.checkout_latest().await.unwrap().version(), others.version());
}

/// An entry on fragments 0 and 1. Nothing reads its files.
fn segment(table: &Dataset) -> Operation {
    let entry = IndexEntry::new(Uuid::new_v4(), "i", pennon::engine::FieldId(0), table.version());
    let entry = entry.with_details(IndexKind::BTree.type_url(), &[], 0);
    Operation::add_segments(vec![entry.with_fragments(&[0, 1].into())])
}

#[rstest]
#[tokio::test]
async fn a_build_outlives_only_a_recorded_rewrite(
    #[values(false, true)] recorded: bool,
    #[values(false, true)] reads_again: bool,
) {
    let read = table(&memory()).await;
    let mut group = copy(&read, true).await;
    group.recorded = recorded;
    let rewritten = commit(&read, Operation::rewrite(vec![group])).await.unwrap();
    match commit(if reads_again { &rewritten } else { &read }, segment(&read)).await {
        Ok(indexed) => assert!(recorded && indexed.version() == rewritten.version() + 1),
        Err(error) => assert!(!recorded && error.to_string().contains("conflict"), "{error}"),
    }
}

#[tokio::test]
async fn a_large_history_is_written_to_a_file_and_read_by_later_commits() {
    let (store, count) = (memory(), 2_000_000);
    let table = Dataset::write(&store, batch([("id", ints(0..count))])).await.unwrap();
    let read = table.delete("id % 13 = 0").await.unwrap().dataset;
    let old = [0, 1].map(|id| read.fragment(FragmentId(id)).unwrap().record());
    let first = i64::from(old[0].physical_rows());
    let deleted = [0..first, first..count].map(|all| {
        let start = all.start;
        all.filter(|id| id % 13 == 0).map(|id| (id - start) as u32).collect()
    });
    let live = batch([("id", ints((0..count).filter(|id| id % 13 != 0)))]);
    let group = RewriteGroup::new(old.into(), read.append(live).stage().await.unwrap().fragments);
    let group = group.with_moves(RowMoves::InOrder(deleted.into()), true);
    commit(&read, Operation::rewrite(vec![group])).await.unwrap();
    let files = store.walk("_indices").await.unwrap();
    assert!(matches!(&files[..], [only] if only.path.ends_with("/details.binpb")));
    // Only the history can tell that the segment's fragments have successors.
    let indexed = commit(&read, segment(&read)).await.unwrap();

    // Damage to the file is noticed, and the history then goes with the last index.
    let path = &files[0].path;
    crate::verify::flip(&store, path, 100_000).await;
    let damaged = Dataset::open(&store).await.unwrap();
    let error = damaged.scan().filter("id = 1").count().await.unwrap_err().to_string();
    assert!(error.contains(path) && error.contains("fails its checksum"), "{error}");
    let found = damaged.verify().await.unwrap().damaged;
    assert!(found.iter().any(|it| (&it.path, it.kind) == (path, pennon::FileKind::ReuseHistory)));
    let dropped = damaged.drop_index("i").await.unwrap().dataset;
    assert_eq!(dropped.scan().filter("id = 1").count().await.unwrap(), 1);
    crate::verify::flip(&store, path, 100_000).await;
    let indexed = indexed.restore().await.unwrap();

    indexed.cleanup().retain_versions(1).delete_unverified(true).await.unwrap();
    assert_eq!(store.walk("_indices").await.unwrap().len(), 1);
    let trimmed = indexed.drop_index("i").await.unwrap().dataset.trim_history().await.unwrap();
    let removed = trimmed.dataset.cleanup().retain_versions(1).await.unwrap();
    assert_eq!((removed.index_files_removed, store.walk("_indices").await.unwrap().len()), (1, 0));
}
