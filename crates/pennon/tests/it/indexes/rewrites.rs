//! Building and merging on a table whose reuse history records where its rows went.

use pennon::IndexKind::*;
use pennon_index::mapping::RowMapWriter;
use pennon_index::{Cache, Folder};
use pennon_table::layout::ROW_MAPS_DIR;
use pennon_table::{Operation, RewriteGroup, RoaringBitmap, RowMap, RowMoves, Uuid};
use rstest::rstest;

use super::answers::{check, questions};
use super::*;

/// Moves the rows of fragments 0 and 1 to 6 and 7: the even and the odd ids, or in order.
async fn rewrite(table: &Table, partition: bool) -> Dataset {
    let (read, ids) = (table.latest().await, 0..2 * FRAGMENT_ROWS);
    let labels = Vec::from_iter(ids.map(|id| if partition { id % 2 } else { id / 250 } as u16));
    let (rows, mut new) = (sample(0..6 * FRAGMENT_ROWS, 0), Vec::new());
    for label in 0..2 {
        let part = (0..).zip(&labels).filter(|(_, own)| **own == label).map(|(id, _)| id);
        new.extend(read.append(crate::pick(&rows, part)).stage().await.unwrap().fragments);
    }
    let mut moves = RowMoves::InOrder(vec![RoaringBitmap::new(); 2]);
    if partition {
        let id = Uuid::new_v4();
        let folder =
            Folder::new(read.store().clone(), format!("{ROW_MAPS_DIR}/{id}"), Cache::new(0));
        let sources = vec![(FRAGMENT_ROWS as u32, RoaringBitmap::new()); 2];
        let mut writer = RowMapWriter::new(&folder, sources, 2).unwrap();
        writer.write(&labels).unwrap();
        moves = RowMoves::Partitioned(RowMap::new(id, writer.finish().unwrap().size));
    }
    let old = [0, 1].map(|id| read.fragment(FragmentId(id)).unwrap().record());
    let group = RewriteGroup::new(old.into(), new).with_moves(moves, true);
    let commit = Dataset::commit(read.store(), Operation::rewrite(vec![group]));
    commit.read_version(read.version()).await.unwrap()
}

#[rstest]
#[tokio::test]
async fn a_segment_built_before_a_rewrite_commits_and_is_brought_up_to_date(
    #[values(BTree, Bitmap, LabelList, ZoneMap, Inverted)] kind: IndexKind,
    #[values(false, true)] partition: bool,
) {
    let (table, rng) = (Table::new().await, &mut fastrand::Rng::with_seed(4));
    let questions = &questions(rng, kind)[..8];
    let create = table.first.create_index(spec(kind)).fragments(fragments(0..4));
    let plan = create.plan().await.unwrap();
    let segment = plan.tasks()[0].build(&table.first).await.unwrap();
    rewrite(&table, partition).await.delete("id % 9 = 0").await.unwrap();
    let indexed = table.first.commit_index(&plan, [segment]).await.unwrap().dataset;
    assert_eq!(coverage(&indexed).await, [[2, 3, 6, 7]]);
    check(&indexed, kind, questions, "translated").await;

    let fresh = indexed.optimize_indexes().await.unwrap();
    // Only zones have to be made again from the rows.
    let read = if kind == ZoneMap { fragments(2..8) } else { fragments([4, 5]) };
    assert_eq!(fresh.indexes[0].fragments_indexed, read);
    assert_eq!(coverage(&fresh.dataset).await, [[2, 3, 4, 5, 6, 7]]);
    check(&fresh.dataset, kind, questions, "remapped").await;
    assert_eq!(fresh.dataset.optimize_indexes().await.unwrap().indexes, []);
}

#[tokio::test]
async fn segments_whose_rows_were_mixed_are_merged_together() {
    let table = Table::new().await;
    for ids in [[0, 2], [3, 4], [1, 5]] {
        table.index(score(), ids).await;
    }
    let mixed = rewrite(&table, true).await;
    assert_eq!(coverage(&mixed).await, [vec![2, 6, 7], vec![3, 4], vec![5, 6, 7]]);
    let segments = mixed.index_segments("score_idx").await.unwrap();
    table.refuses(mixed.merge_index_segments(segments[1..].to_vec()), "only together").await;
    let covered = mixed.create_index(score()).fragments(fragments(2..8)).await.unwrap();
    assert_eq!(covered.indexes, []);

    let done = table.append(8).await.optimize_indexes().merge_last(1).await.unwrap().dataset;
    assert_eq!(coverage(&done).await, [vec![2, 5, 6, 7, 8], vec![3, 4]]);
    assert_served(&done, "score = 1000 OR score = 1001").await;
}

#[rstest]
#[tokio::test]
async fn uncommitted_segments_merge_across_a_rewrite(#[values(false, true)] partition: bool) {
    let table = Table::new().await;
    let parts = [table.segment([0]).await, table.segment([1, 2]).await];
    let later = rewrite(&table, partition).await;
    let merged = later.merge_index_segments(parts).await.unwrap();
    let done = later.commit_index_segments("s", "score", [merged]).await.unwrap().dataset;
    assert_eq!(coverage(&done).await, [[2, 6, 7]]);
    assert_served(&done, "score = 1000 OR score = 1001").await;
}
