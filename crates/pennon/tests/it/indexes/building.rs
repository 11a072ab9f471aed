//! The contract of a build: its arguments, names, id domains and files.

use std::sync::Mutex;
use std::time::Duration;

use pennon::{IdDomain, TextSettings};

use super::*;
use crate::files_under;

#[tokio::test]
async fn a_backfill_skips_what_is_covered() {
    let table = Table::new().await;
    let partial = table.index(score(), [4, 1, 2]).await;
    let before = table.folders();
    let again = partial.create_index(score()).fragments(fragments([1, 2])).await.unwrap();
    assert_eq!((again.dataset.version(), again.indexes.len()), (2, 0));
    assert_eq!(table.folders(), before);

    let rest = || partial.create_index(score()).fragments(fragments(0..6)).fragment_group_size(2);
    let (rehearsed, done) = (rest().dry_run(true).await.unwrap(), rest().replace(false).await);
    let done = done.unwrap();
    assert_eq!((rehearsed.dataset.version(), &rehearsed.indexes), (2, &done.indexes));
    assert_eq!(done.indexes[0].fragments_indexed, fragments([0, 3, 5]));
    assert_eq!(coverage(&done.dataset).await, [vec![0, 3], vec![1, 2, 4], vec![5]]);
    let [index] = &done.dataset.indexes().await.unwrap()[..] else { panic!() };
    assert_eq!((&*index.name, index.indexed_rows), ("score_idx", 1200));
    assert!(before[0].ends_with(&index.segments[0].uuid));
}

#[tokio::test]
async fn repeated_fragments_are_built_once() {
    let table = Table::new().await;
    let create = table.first.create_index(score()).fragments(fragments([2, 0, 2, 2]));
    let done = create.fragment_group_size(1).await.unwrap();
    assert_eq!(coverage(&done.dataset).await, [[0], [2]]);
    assert!(matches!(&done.warnings[..], [only] if only.contains("duplicate fragment ids [2]")));
}

#[tokio::test]
async fn wrong_arguments_write_nothing() {
    let table = Table::new().await;
    let create = |spec| table.first.create_index(spec);
    for (work, phrase) in [
        (create(score()).fragments([]), "empty"),
        (create(score()).fragments(fragments([1, 99])), "[99]; those available are [0, 1, 2, 3,"),
        (create(score()).fragment_group_size(0), "at least 1"),
        (create(score()).memory_bytes(0), "at least 1"),
        (create(score().name("")), "name"),
        (create(score().name("__lance_frag_reuse")), "name"),
        (create(IndexSpec::btree("absent")), "absent"),
        (create(IndexSpec::btree("labels")), "labels"),
        (create(IndexSpec::btree("labels.item")), "labels"),
        (create(IndexSpec::inverted("score")), "score"),
        (create(IndexSpec::inverted("body").zone_rows(5)), "zones"),
        (create(score().text(TextSettings::default())), "text"),
    ] {
        let error = table.refuses(work, phrase).await;
        assert!(matches!(error, Error::InvalidInput { .. }), "{error:?}");
    }
    assert_eq!(table.folders().len(), 0);
}

#[rstest::rstest]
#[tokio::test]
async fn an_empty_table_is_indexed_only_on_request(
    #[values(IndexKind::BTree, IndexKind::Bitmap, IndexKind::ZoneMap, IndexKind::Inverted)]
    kind: IndexKind,
) {
    let empty = Dataset::write(crate::memory(), sample(0..0, 0)).await.unwrap();
    let error = empty.create_index(spec(kind)).await.unwrap_err();
    assert!(error.to_string().contains("no fragments"), "{error}");
    let indexed = empty.create_index(spec(kind)).allow_empty(true).await.unwrap().dataset;
    let grown = indexed.append(sample(0..100, 0)).await.unwrap();
    assert_eq!(coverage(&grown.optimize_indexes().await.unwrap().dataset).await, [[0]]);
}

#[tokio::test]
async fn only_a_full_build_replaces_an_index() {
    let table = Table::new().await;
    let partial = table.index(score(), [0, 1]).await;
    let create = |spec| partial.create_index(spec);
    table.refuses(create(score()).replace(false), "already exists").await;
    table.refuses(partial.build_index_segment(score()).replace(false), "already exists").await;
    let elsewhere = IndexSpec::btree("id").name("score_idx");
    table.refuses(create(elsewhere.clone()), "different fields").await;
    table.refuses(create(elsewhere).fragments(fragments([2])), "different fields").await;
    let other = || create(IndexSpec::bitmap("score"));
    table.refuses(other().fragments(fragments([2])), "partial").await;
    assert_eq!(table.folders().len(), 1);

    let beside = other().keep_other_kinds(true).dry_run(true).await.unwrap();
    assert_eq!((&*beside.indexes[0].name, beside.indexes[0].segments_removed), ("score_idx_2", 0));
    let swapped = other().fragment_group_size(3).await.unwrap();
    assert_eq!((swapped.dataset.version(), swapped.indexes[0].segments_removed), (3, 1));
    assert_eq!(swapped.dataset.indexes().await.unwrap()[0].kind, Some(IndexKind::Bitmap));
    assert_eq!(coverage(&swapped.dataset).await, [[0, 1, 2], [3, 4, 5]]);
}

#[rstest::rstest]
#[case(false, score(), 0)]
#[case(false, score().addresses(true), 0)]
#[case(true, score(), 0)]
#[case(true, score().addresses(true), 1)]
#[tokio::test]
async fn a_new_segment_follows_the_domain_of_its_index(
    #[case] stable: bool,
    #[case] first: IndexSpec,
    #[case] version: i32,
) {
    let table = Table::seeded(0, stable).await;
    table.index(first, [0]).await;
    let partial = table.index(IndexSpec::btree("score"), [1]).await;
    let segment = partial.build_index_segment(score()).fragments(fragments([2])).await.unwrap();
    let more = partial.commit_index_segments("score_idx", "score", [segment]).await.unwrap();
    let done = more.dataset.optimize_indexes().merge_last(0).await.unwrap().dataset;
    let segments = done.indexes().await.unwrap().remove(0).segments;
    assert_eq!(Vec::from_iter(segments.iter().map(|each| each.index_version)), [version; 4]);
    assert_served(&done, "score >= 1000").await;
}

#[tokio::test]
async fn a_domain_that_cannot_be_had_is_refused() {
    let table = Table::seeded(0, true).await;
    let partial = table.index(score(), [0]).await;
    let create = |spec| partial.create_index(spec);
    table.refuses(create(score().addresses(true)).fragments(fragments([1])), "address").await;
    table.refuses(create(IndexSpec::inverted("body").addresses(true)), "addresses").await;
    table.refuses(create(IndexSpec::zone_map("tick").addresses(false)), "addresses").await;
    let rebuilt = create(score().addresses(true)).await.unwrap().dataset;
    assert_eq!(rebuilt.indexes().await.unwrap()[0].segments[0].domain, Some(IdDomain::Address));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_task_takes_the_others_files_away() {
    let table = Table::new().await;
    let last = table.first.fragment(FragmentId(5)).unwrap().files().remove(0).path;
    std::fs::write(table.folder.path().join("data").join(last), b"damaged").unwrap();
    let error = table.refuses(table.first.create_index(score()).fragment_group_size(1), "").await;
    assert!(matches!(error, Error::Corrupt { .. }), "{error:?}");
    assert_eq!(table.folders(), [] as [PathBuf; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_build_takes_its_files_away() {
    let table = Table::new().await;
    let indices = table.folder.path().join("_indices");
    let mut build = table.first.create_index(score()).fragment_group_size(1).into_future();
    while files_under(&indices).is_empty() {
        assert!(futures::FutureExt::now_or_never(&mut build).is_none());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    drop(build);
    // What runs on the blocking pool comes to its end first.
    let gone = async {
        while !table.folders().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), gone).await.unwrap();
    assert_eq!(table.latest().await.version(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_counts_the_rows_of_all_tasks() {
    let (table, seen) = (Table::new().await, Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let create = table.first.create_index(score()).fragment_group_size(2).memory_bytes(1);
    let done = create.progress(move |now| log.lock().unwrap().push((now.done, now.total))).await;
    assert_served(&done.unwrap().dataset, "score = 7").await;
    let seen = seen.lock().unwrap();
    assert!(
        seen.is_sorted() && seen[0] == (0, 1200) && seen.ends_with(&[(1200, 1200)]),
        "{seen:?}"
    );
}

#[test]
fn a_build_needs_no_runtime() {
    let table = tokio::runtime::Runtime::new().unwrap().block_on(Table::new());
    let mut build = table.first.create_index(score()).fragment_group_size(3).into_future();
    let done = std::iter::repeat_with(|| futures::FutureExt::now_or_never(&mut build)).flatten();
    assert_eq!({ done }.next().unwrap().unwrap().indexes[0].segments_added, 2);
}
