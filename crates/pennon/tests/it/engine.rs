//! Operations that the caller assembles.

use pennon::engine::{FragmentRecord, Operation, RoaringBitmap, Update, UpdateMode};
use pennon::{Dataset, Error, FragmentId, Source};
use rstest::rstest;

use crate::changes::table;
use crate::{batch, files_under, ids, ints, memory, rows};

fn commit(read: &Dataset, operation: Operation) -> pennon::engine::Commit {
    Dataset::commit(read.store(), operation).read_version(read.version())
}

#[tokio::test]
async fn workers_stage_fragments_for_a_table_that_one_commit_creates() {
    let store = memory();
    let first = Dataset::write(&store, rows(0..3)).stage().await.unwrap();
    let second = Dataset::write(&store, rows(3..5)).stage().await.unwrap();
    assert!(matches!(Dataset::open(&store).await, Err(Error::NotFound { .. })));
    let sent = first.fragments.iter().chain(&second.fragments).map(FragmentRecord::to_bytes);
    let fragments = sent.map(|bytes| FragmentRecord::from_bytes(bytes).unwrap()).collect();
    let create = Operation::overwrite(first.schema, fragments);
    let table = Dataset::commit(&store, create.clone()).stable_row_ids(true).await.unwrap();
    assert_eq!(ids(table.scan().filter("_rowid = id")).await, [0, 1, 2, 3, 4]);

    let again = Dataset::commit(&store, create).read_version(0).await;
    assert!(matches!(again, Err(Error::AlreadyExists { .. })), "{again:?}");
    assert_eq!(store.list("data").await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_commit_needs_a_read_version_and_files_that_are_there() {
    let (table, other) = (table(&memory()).await, table(&memory()).await);
    let append = Operation::append(other.append(rows(0..1)).stage().await.unwrap().fragments);
    let unversioned = Dataset::commit(other.store(), append.clone()).await;
    assert!(matches!(unversioned, Err(Error::InvalidInput { .. })), "{unversioned:?}");
    assert!(matches!(commit(&table, append.clone()).await, Err(Error::NotFound { .. })));
    assert_eq!(commit(&other, append).await.unwrap().count_rows(), 101);
}

#[tokio::test]
async fn assembled_deletes_merge_unless_they_share_a_row() {
    let stale = table(&memory()).await;
    let fragment = stale.fragment(FragmentId(0)).unwrap();
    let delete = async |predicate: &str| {
        let rest = fragment.delete(predicate).await.unwrap().unwrap();
        commit(&stale, Operation::delete(vec![rest], Vec::new(), predicate)).await
    };
    delete("id < 2").await.unwrap();
    assert_eq!(ids(delete("id = 3").await.unwrap().scan().limit(2)).await, [2, 4]);
    assert!(matches!(delete("id = 1").await, Err(Error::Conflict { retryable: true, .. })));
    assert_eq!(fragment.delete_rows((0..25).collect()).await.unwrap(), None);
    assert!(matches!(
        fragment.delete_rows((1..26).collect()).await,
        Err(Error::InvalidInput { .. })
    ));
}

#[tokio::test]
async fn rewritten_columns_leave_rows_in_place() {
    let table = table(&memory()).await.delete("id IN (25, 27)").await.unwrap().dataset;
    let (fragment, offsets) =
        (table.fragment(FragmentId(1)).unwrap(), RoaringBitmap::from([1, 3, 24]));
    let parts = [batch([("id", ints([-1]))]), batch([("id", ints([-2, -3]))])];
    let data = Source::batches(parts[0].schema(), parts);
    let rewritten = fragment.rewrite_columns(&offsets, data).await.unwrap();
    let mut update = Update::default();
    (update.mode, update.fields_modified) = (UpdateMode::RewriteColumns, rewritten.fields_modified);
    update.updated_fragments.push(rewritten.fragment);
    update.patched_offsets.insert(fragment.id(), offsets);
    let table = commit(&table, Operation::Update(update)).await.unwrap();
    assert_eq!(ids(table.scan().offset(24).limit(4)).await, [24, -1, -2, 29]);
    assert_eq!(ids(table.scan().filter("_row_last_updated_at_version = 3")).await, [-1, -2, -3]);
}

#[rstest]
#[case::too_few("id", [0, 1, 2].into())]
#[case::too_many("id", [0].into())]
#[case::past_the_end("id", [0, 25].into())]
#[case::unknown_column("absent", [0, 1].into())]
#[tokio::test]
async fn cells_that_do_not_fit_leave_no_file(#[case] column: &str, #[case] offsets: RoaringBitmap) {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..25)).await.unwrap();
    let (fragment, before) = (table.fragment(FragmentId(0)).unwrap(), files_under(folder.path()));
    let data = batch([(column, ints([7, 8]))]);
    let rewritten = fragment.rewrite_columns(&offsets, data.clone()).await;
    assert!(matches!(rewritten, Err(Error::InvalidInput { .. })), "{rewritten:?}");
    let overlay = fragment.write_overlay(&offsets, data).await;
    assert!(matches!(overlay, Err(Error::InvalidInput { .. })), "{overlay:?}");
    assert_eq!(files_under(folder.path()), before);
}

#[tokio::test]
async fn an_overlay_is_committed_only_if_allowed() {
    let table = table(&memory()).await;
    let fragment = table.fragment(FragmentId(0)).unwrap();
    let overlay = fragment.write_overlay(&[1].into(), batch([("id", ints([-1]))])).await.unwrap();
    let operation = Operation::data_overlay(vec![(fragment.id(), overlay)]);
    let switched_on = std::env::var_os("LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES").is_some();
    assert_eq!(commit(&table, operation.clone()).await.is_ok(), switched_on);
    let table = commit(&table, operation).allow_overlays(true).await.unwrap();
    assert_eq!(ids(table.scan().limit(3)).await, [0, -1, 2]);
}

#[tokio::test]
async fn a_file_for_each_fragment_adds_a_column() {
    let table = Dataset::write(memory(), rows(0..3)).await.unwrap();
    let data = batch([("rank", ints([2, 0, 1]))]);
    let mut added = pennon::engine::Schema::from_arrow(&data.schema()).unwrap();
    added.number_from(table.next_field_id().0);
    let fragment = table.fragment(FragmentId(0)).unwrap();
    let file = fragment.write_file(&added.fields, data).await.unwrap();
    let mut schema = table.stored_schema().clone();
    schema.fields.extend(added.fields);
    let merge = Operation::merge(schema, vec![fragment.record().with_file(file)], true);
    assert_eq!(ids(commit(&table, merge).await.unwrap().scan().filter("rank = 0")).await, [1]);
}
