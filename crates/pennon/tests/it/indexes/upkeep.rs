//! Optimising, merging, describing and dropping indexes, and what changes of schema do to them.

use arrow_schema::DataType;
use pennon::Alteration;
use pennon::engine::Operation;

use super::*;
use crate::files_under;

#[rstest::rstest]
#[case(None, &[&[0, 1, 2, 3, 4, 5][..]])]
#[case(Some(0), &[&[0][..], &[1], &[2], &[3, 4, 5]])]
#[case(Some(1), &[&[0][..], &[1], &[2, 3, 4, 5]])]
#[case(Some(2), &[&[0][..], &[1, 2, 3, 4, 5]])]
#[case(Some(9), &[&[0, 1, 2, 3, 4, 5][..]])]
#[tokio::test]
async fn optimising_backfills_and_merges(#[case] last: Option<usize>, #[case] after: &[&[u32]]) {
    let table = Table::new().await;
    let create = table.first.create_index(score()).fragments(fragments(0..3));
    let partial = create.fragment_group_size(1).await.unwrap().dataset;
    let optimize = || last.iter().fold(partial.optimize_indexes(), |all, &n| all.merge_last(n));
    let rehearsed = optimize().dry_run(true).await.unwrap();
    assert_eq!((rehearsed.dataset.version(), table.folders().len()), (2, 3));

    let done = optimize().await.unwrap();
    assert_eq!((done.indexes, done.dataset.version()), (rehearsed.indexes, 3));
    assert_eq!(coverage(&done.dataset).await, after);
    assert_eq!(table.folders().len(), 4);
    assert_served(&done.dataset, "score >= 1000").await;
}

#[tokio::test]
async fn merging_reads_no_rows_and_is_done_once() {
    let table = Table::new().await;
    let mut latest = table.first.clone();
    for kind in [IndexKind::BTree, IndexKind::Bitmap, IndexKind::ZoneMap, IndexKind::Inverted] {
        latest = latest.create_index(spec(kind)).fragment_group_size(2).await.unwrap().dataset;
    }
    files_under(&table.folder.path().join("data")).into_iter().for_each(|file| {
        std::fs::remove_file(file).unwrap();
    });
    let one = Dataset::open(table.folder.path()).await.unwrap().optimize_indexes();
    let one = one.names(["score_idx"]).await.unwrap();
    assert_eq!((one.indexes.len(), one.indexes[0].segments_removed), (1, 3));
    let rest = one.dataset.optimize_indexes().await.unwrap();
    assert_eq!((rest.indexes.len(), rest.dataset.version()), (3, 7));
    let again = rest.dataset.optimize_indexes().await.unwrap();
    assert_eq!((again.indexes.len(), again.dataset.version()), (0, 7));
    table.refuses(rest.dataset.optimize_indexes().names(["absent"]), "score_idx").await;
    table.refuses(rest.dataset.optimize_indexes().names([""; 0]), "no index").await;
}

#[tokio::test]
async fn segments_merge_before_or_after_their_commit() {
    let table = Table::new().await;
    let parts = [table.segment([0, 3]).await, table.segment([1]).await];
    table.refuses(table.first.merge_index_segments([&parts[..], &parts].concat()), "more").await;
    let later = table.first.delete("id % 3 = 0").await.unwrap().dataset;
    let merged = later.merge_index_segments(parts).await.unwrap();
    assert_eq!(merged.fragments(), fragments([0, 1, 3]));
    later.commit_index_segments("score_idx", "score", [merged]).await.unwrap();

    let two = table.index(score(), [4]).await;
    let merged = two.merge_index_segments(two.index_segments("score_idx").await.unwrap());
    let done = two.commit_index_segments("score_idx", "score", [merged.await.unwrap()]);
    let done = done.await.unwrap();
    assert_eq!(done.indexes[0].segments_removed, 2);
    assert_eq!(coverage(&done.dataset).await, [[0, 1, 3, 4]]);
    assert_served(&done.dataset, "score >= 1000").await;
}

#[tokio::test]
async fn a_deferred_index_is_filled_later_and_can_be_built_again() {
    let table = Table::new().await;
    let deferred = table.index(score(), [0]).await.create_index(score()).deferred(true);
    let deferred = deferred.await.unwrap().dataset;
    assert_eq!(coverage(&deferred).await, [[0; 0]]);
    let filled = deferred.optimize_indexes().merge_last(0).await.unwrap().dataset;
    assert_eq!(coverage(&filled).await, [[0, 1, 2, 3, 4, 5]]);
    let again = filled.optimize_indexes().rebuild(true).await.unwrap();
    assert_eq!((again.indexes[0].rows_indexed, again.indexes[0].segments_removed), (1200, 1));
    assert_served(&again.dataset, "score = 7").await;
}

#[tokio::test]
async fn a_backfill_has_the_text_settings_of_its_index() {
    let (table, mut settings) = (Table::new().await, pennon::TextSettings::default());
    settings.custom_stop_words = Some(vec!["zorb".into()]);
    let partial = table.index(IndexSpec::inverted("body").text(settings), [0]).await;
    let other = partial.create_index(IndexSpec::inverted("body").text(Default::default()));
    table.refuses(other.fragments(fragments([1])), "other text settings").await;

    let rest = partial.create_index(IndexSpec::inverted("body")).fragments(fragments(0..6));
    let plan = rest.plan().await.unwrap();
    let task = pennon::IndexTask::from_bytes(&plan.tasks()[0].to_bytes()).unwrap();
    let done = partial.commit_index(&plan, [task.build(&partial).await.unwrap()]).await.unwrap();
    let segments = done.dataset.index_statistics("body_idx").await.unwrap().segments;
    assert!(
        segments.len() == 2 && segments.iter().all(|each| each.contains("zorb")),
        "{segments:?}"
    );
}

#[rstest::rstest]
#[tokio::test]
async fn a_fragment_that_an_overlay_outdates_is_indexed_again(#[values(false, true)] merge: bool) {
    let table = Table::new().await;
    let indexed = table.index(score(), 0..6).await;
    let (first, values) =
        (indexed.fragment(FragmentId(0)).unwrap(), batch([("score", ints([4242]))]));
    let overlay = first.write_overlay(&[7].into(), values).await.unwrap();
    let operation = Operation::data_overlay(vec![(FragmentId(0), overlay)]);
    let commit = Dataset::commit(indexed.store(), operation).allow_overlays(true);
    let overlaid = commit.read_version(indexed.version()).await.unwrap();
    assert_eq!(coverage(&overlaid).await, [[1, 2, 3, 4, 5]]);

    let (done, expected) = match merge {
        true => (overlaid.optimize_indexes().await.unwrap().dataset, vec![vec![0, 1, 2, 3, 4, 5]]),
        false => (table.index(score(), 0..6).await, vec![vec![0], vec![1, 2, 3, 4, 5]]),
    };
    assert_eq!(coverage(&done).await, expected);
    assert_served(&done, "score = 4242").await;
}

#[tokio::test]
async fn a_segment_too_old_to_merge_is_made_again() {
    use pennon_index::{BuildOptions, Cache, Folder};
    use pennon_table::{IndexEntry, Uuid, layout};

    // The first revision of LABEL_LIST has the same columns, and no record of null lists.
    let table = Table::new().await;
    let build = table.first.build_index_segment(spec(IndexKind::LabelList));
    let new =
        IndexEntry::from_bytes(build.fragments(fragments([0])).await.unwrap().to_bytes()).unwrap();
    let folder =
        |id| Folder::new(table.first.store().clone(), layout::index_folder(id), Cache::new(0));
    let (id, name) = (Uuid::new_v4(), "bitmap_page_lookup.lance");
    let file = folder(new.id()).open(name).await.unwrap();
    let all = &Vec::from_iter(std::iter::once(0..file.rows()))[..];
    let [keys, sets] = file.read_many(&[(0, all), (1, all)]).await.unwrap().try_into().unwrap();
    let content = batch([("keys", keys), ("bitmaps", sets)]);
    let options = BuildOptions::default().write_options();
    let mut writer = folder(id).create(name, &content.schema(), &options).unwrap();
    writer.write(&content).unwrap();
    writer.finish().unwrap();
    let old =
        IndexEntry::new(id, "old", new.fields().next().unwrap(), 1).with_fragments(&[0].into());
    let old = old.with_details(IndexKind::LabelList.type_url(), &[], 0).to_bytes();
    let old = [IndexSegment::from_bytes(&old).unwrap()];
    let indexed = table.first.commit_index_segments("old", "labels", old).await.unwrap().dataset;

    let done = indexed.optimize_indexes().await.unwrap();
    assert_eq!((done.indexes[0].rows_indexed, table.folders().len()), (1200, 3));
    assert_served(&done.dataset, "NOT array_has_any(labels, ['zorb'])").await;
}

#[tokio::test]
async fn a_description_tells_the_coverage() {
    let table = Table::new().await;
    table.index(spec(IndexKind::Bitmap), [0, 1, 4]).await;
    let latest = table.latest().await.delete("id < 250").await.unwrap().dataset;
    let statistics = latest.index_statistics("colour_idx").await.unwrap();
    let index = &statistics.index;
    assert_eq!((index.kind, &*index.columns[0]), (Some(IndexKind::Bitmap), "colour"));
    assert_eq!((&index.fragments, index.indexed_rows), (&fragments([1, 4]), 350));
    assert_eq!((&index.unindexed_fragments, index.unindexed_rows), (&fragments([2, 3, 5]), 600));
    let sizes = files_under(&table.folders()[0]).into_iter().map(|f| f.metadata().unwrap().len());
    assert_eq!(index.segments[0].bytes, Some(sizes.sum()));
    // Six common words, one for each fragment, and null.
    assert!(statistics.segments[0].contains("\"num_bitmaps\":10"), "{statistics:?}");
}

#[tokio::test]
async fn a_dropped_index_stays_in_older_versions() {
    let table = Table::new().await;
    let indexed = table.first.create_index(score()).fragment_group_size(3).await.unwrap().dataset;
    let error = table.refuses(indexed.drop_index("absent"), "score_idx").await;
    assert!(matches!(error, Error::NotFound { .. }));
    // A segment that the handle has not seen goes too.
    table.append(6).await;
    table.index(score(), [6]).await;
    let dropped = indexed.drop_index("score_idx").await.unwrap();
    assert_eq!(dropped.indexes[0].segments_removed, 3);
    assert!(dropped.dataset.indexes().await.unwrap().is_empty());
    assert_served(&indexed, "score = 7").await;
    dropped.dataset.cleanup().retain_versions(1).await.unwrap();
    assert_eq!(table.folders().len(), 0);
}

#[tokio::test]
async fn an_index_follows_a_rename_and_goes_with_a_cast_or_a_drop() {
    let table = Table::new().await;
    for spec in [score(), IndexSpec::btree("point.x"), IndexSpec::bitmap("colour")] {
        table.index(spec, 0..3).await;
    }
    let renames = [("score", "points"), ("point", "p"), ("point.x", "x.1")];
    let renames = renames.map(|(path, name)| Alteration::new(path).rename(name));
    let renamed = table.latest().await.alter_columns(renames).await.unwrap().dataset;
    let renamed = renamed.optimize_indexes().await.unwrap().dataset;
    let columns = async |table: &Dataset| {
        Vec::from_iter(table.indexes().await.unwrap().into_iter().flat_map(|each| each.columns))
    };
    assert_eq!(columns(&renamed).await, ["points", "p.`x.1`", "colour"]);
    assert_served(&renamed, "points = 7").await;
    assert_served(&renamed, "p.`x.1` = 1004").await;

    let cast = renamed.alter_columns([Alteration::new("p.`x.1`").cast(DataType::Int32)]);
    let cast = cast.await.unwrap().dataset;
    assert_eq!(columns(&cast).await, ["points", "colour"]);
    assert_eq!(columns(&cast.drop_columns(["colour"]).await.unwrap().dataset).await, ["points"]);
}
