use pennon::engine::{LineageColumn, Operation, Placement, RoaringBitmap};
use pennon::{CompactionMode, Dataset, Error, FileVersion, FragmentId};
use rstest::rstest;

use crate::*;

const SPILL: (&str, &str) = ("lance.row_lineage.spill", "true");
const NO_BUDGET: (&str, &str) = ("lance.row_lineage.inline_max_bytes", "0");

async fn table(store: &Store, sizes: &[i64], stable: bool) -> Dataset {
    let mut table =
        Dataset::write(store.clone(), rows(0..sizes[0])).stable_row_ids(stable).await.unwrap();
    for size in &sizes[1..] {
        let start = table.count_rows() as i64;
        table = table.append(rows(start..start + size)).await.unwrap();
    }
    table
}

async fn configured(table: &Dataset, entries: &[(&str, &str)]) -> Dataset {
    table.update_config(entries.iter().map(|&(key, text)| (key, Some(text)))).await.unwrap()
}

fn sizes(table: &Dataset) -> Vec<u64> {
    table.fragments().map(|fragment| fragment.physical_rows()).collect()
}

async fn with_lineage(table: &Dataset) -> RecordBatch {
    let scan = table.scan().with_row_id(true).with_row_versions(true);
    arrow_select::concat::concat_batches(&scan.schema().unwrap(), &scan.batches().await.unwrap())
        .unwrap()
}

/// The expected sizes are those that pylance gives.
#[rstest]
#[case(&[30; 4], 40, &[60, 60], 4)]
#[case(&[30; 5], 40, &[60, 45, 45], 5)]
#[case(&[39; 3], 40, &[59, 58], 3)]
#[case(&[10, 100, 10, 10], 50, &[10, 100, 20], 2)]
#[tokio::test(flavor = "multi_thread")]
async fn neighbours_are_merged_once(
    #[case] before: &[i64],
    #[case] target: u64,
    #[case] after: &[u64],
    #[case] removed: u64,
) {
    let table = table(&memory(), before, false).await;
    let compact = |table: &Dataset| table.compact().target_rows_per_fragment(target);
    let foreseen = compact(&table).dry_run(true).await.unwrap();
    assert_eq!(table.latest_version().await.unwrap(), table.version());

    let done = compact(&table).await.unwrap();
    assert_eq!(
        (sizes(&done.dataset), done.dataset.version()),
        (after.to_vec(), table.version() + 1)
    );
    let added = (after.len() + removed as usize - before.len()) as u64;
    for each in [&foreseen, &done] {
        assert_eq!([each.fragments_removed, each.files_removed], [removed; 2]);
        assert_eq!([each.fragments_added, each.files_added], [added; 2]);
    }
    let batches = done.dataset.scan().batches().await.unwrap();
    assert_rows(&batches, &rows(0..before.iter().sum()), "compacted");

    let again = compact(&done.dataset).await.unwrap();
    assert_eq!((again.fragments_removed, again.dataset.version()), (0, done.dataset.version()));
}

#[tokio::test]
async fn options_go_before_the_settings_of_the_table() {
    let table = table(&memory(), &[100], false).await.delete("id < 10").await.unwrap().dataset;
    assert!(table.compact().plan().await.unwrap().tasks.is_empty());

    let table =
        configured(&table, &[("lance.compaction.materialize_deletions_threshold", "0.05")]).await;
    assert!(table.compact().materialize_deletions(false).plan().await.unwrap().tasks.is_empty());
    assert!(
        table.compact().materialize_deletions_threshold(0.5).plan().await.unwrap().tasks.is_empty()
    );
    let done = table.compact().file_version(FileVersion::V2_0).await.unwrap();
    assert_eq!((sizes(&done.dataset), done.files_removed), (vec![90], 2));
    assert_eq!(done.dataset.fragments().next().unwrap().files()[0].version, FileVersion::V2_0);
    assert_eq!(ids(done.dataset.scan()).await, Vec::from_iter(10..100));

    let table = configured(&done.dataset, &[("lance.compaction.max_source_rows", "many")]).await;
    for (compact, named) in [
        (table.compact(), "lance.compaction.max_source_rows"),
        (table.compact().target_rows_per_fragment(0), "target_rows_per_fragment"),
        (table.compact().materialize_deletions_threshold(f64::NAN), "threshold"),
        (table.compact().max_bytes_per_file(5).min_bytes_per_file(6), "min_bytes_per_file"),
    ] {
        let error = compact.await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidInput { message } if message.contains(named)),
            "{error}"
        );
    }
}

#[tokio::test]
async fn budgets_and_exclusions_bound_a_plan() {
    let table = table(&memory(), &[10; 6], false).await;
    let groups = async |compact: pennon::Compact| -> Vec<Vec<u32>> {
        let tasks = compact.target_rows_per_fragment(20).plan().await.unwrap().tasks;
        tasks.iter().map(|task| task.fragments().map(|id| id.0).collect()).collect()
    };
    assert_eq!(groups(table.compact().max_source_fragments(5)).await, [[0, 1], [2, 3]]);
    assert_eq!(groups(table.compact().max_source_rows(39)).await, [[0, 1]]);
    assert_eq!(groups(table.compact().exclude_fragments([1, 4].map(FragmentId))).await, [[2, 3]]);
    assert!(groups(table.compact().max_source_bytes(1)).await.is_empty());
    assert!(groups(table.compact().min_bytes_per_file(1)).await.is_empty());
}

#[rstest]
#[tokio::test]
async fn lineage_is_carried(
    #[values(&[][..], &[SPILL][..], &[SPILL, NO_BUDGET][..])] config: &[(&str, &str)],
    #[values(1 << 30, 4000)] max_bytes: u64,
) {
    let table = configured(&table(&memory(), &[900, 900], true).await, config).await;
    let table = table.update().set("text", "'new'").filter("bucket < 30").await.unwrap().dataset;
    let table = table.delete("bucket % 7 = 0").await.unwrap().dataset;
    let compact = table.compact().max_bytes_per_file(max_bytes).min_bytes_per_file(max_bytes);
    let done = compact.materialize_deletions_threshold(0.0).await.unwrap();
    assert_eq!((done.fragments_removed, done.fragments_added > 1), (3, max_bytes == 4000));
    assert_eq!(with_lineage(&done.dataset).await, with_lineage(&table).await);

    for fragment in done.dataset.fragments() {
        let [file] = &fragment.files()[..] else { panic!("lineage goes into the data file") };
        let hidden: &[i32] = [&[][..], &[-3], &[-3, -4, -5]][config.len()];
        assert_eq!(file.fields[3..], *hidden);
        let spilled = fragment.record().lineage(LineageColumn::RowId) == Placement::Spilled;
        assert_eq!(spilled, !config.is_empty());
    }
}

#[rstest]
#[tokio::test]
async fn copied_pages_keep_rows_and_lineage(
    #[values(&[][..], &[SPILL, NO_BUDGET][..])] config: &[(&str, &str)],
) {
    let table = configured(&table(&memory(), &[3000, 5000, 70, 900], true).await, config).await;
    let compact = |mode| table.compact().target_rows_per_fragment(100_000).mode(mode);
    let refused = compact(CompactionMode::ForceBinaryCopy).file_version(FileVersion::V2_0).await;
    assert!(refused.unwrap_err().to_string().contains("no file of version 2.0"));
    let fallback = compact(CompactionMode::TryBinaryCopy).file_version(FileVersion::V2_0);
    assert!(!fallback.plan().await.unwrap().tasks[0].copies_pages());
    assert!(compact(CompactionMode::TryBinaryCopy).plan().await.unwrap().tasks[0].copies_pages());

    let done = compact(CompactionMode::ForceBinaryCopy).await.unwrap().dataset;
    assert_eq!(sizes(&done), [8970]);
    assert_eq!(with_lineage(&done).await, with_lineage(&table).await);
    assert_eq!(
        ids(done.scan().filter("text IS NULL")).await,
        Vec::from_iter((0..8970).step_by(10))
    );
    let placement = done.fragments().next().unwrap().record().lineage(LineageColumn::RowId);
    assert_eq!(placement == Placement::Spilled, !config.is_empty());
}

#[tokio::test]
async fn overlays_are_folded() {
    let table = table(&memory(), &[10], true).await;
    let (fragment, cells) = (table.fragments().next().unwrap(), batch([("id", ints([-2, -5]))]));
    let overlay = fragment.write_overlay(&RoaringBitmap::from([2, 5]), cells).await.unwrap();
    let operation = Operation::data_overlay(vec![(fragment.id(), overlay)]);
    let table = Dataset::commit(table.store(), operation)
        .read_version(1)
        .allow_overlays(true)
        .await
        .unwrap();
    assert!(table.compact().plan().await.unwrap().tasks.is_empty());

    let done = table.compact().max_overlays_per_fragment(0).await.unwrap().dataset;
    assert!(done.fragments().all(|fragment| fragment.record().overlays().is_empty()));
    assert_eq!(ids(done.scan()).await, [0, 1, -2, 3, 4, -5, 6, 7, 8, 9]);
    assert_eq!(with_lineage(&done).await, with_lineage(&table).await);
}

#[tokio::test]
async fn tasks_run_apart_and_commit_together() {
    let table = table(&memory(), &[10; 4], false).await;
    let plan = table.compact().target_rows_per_fragment(20).plan().await.unwrap();
    let later = table.append(rows(-1..0)).await.unwrap();
    let (mut results, (tell, told)) = (Vec::new(), std::sync::mpsc::channel());
    for task in plan.tasks.iter().rev() {
        let tell = tell.clone();
        results.push(task.execute(&later).progress(move |it| _ = tell.send(it)).await.unwrap());
        assert_eq!(told.try_iter().last().map(|it| (it.done, it.total)), Some((20, 20)));
    }
    let done = later.commit_compaction(results.clone()).commit_message("tidy").await.unwrap();
    let history = done.dataset.versions().await.unwrap();
    assert_eq!(history[history.len() - 1].message.as_deref(), Some("tidy"));
    assert_eq!((done.fragments_removed, sizes(&done.dataset)), (4, vec![1, 20, 20]));

    let twice = later.commit_compaction(results).await.unwrap_err();
    assert!(matches!(twice, Error::Conflict { retryable: true, .. }), "{twice}");
    assert_eq!(ids(later.checkout_latest().await.unwrap().scan()).await, Vec::from_iter(-1..40));

    let other = self::table(&memory(), &[10; 4], false).await;
    assert!(matches!(plan.tasks[0].execute(&other).await, Err(Error::InvalidInput { .. })));
}

#[tokio::test]
async fn a_stale_compaction_leaves_nothing_or_starts_again() {
    let folder = tempfile::tempdir().unwrap();
    let stale = Dataset::write(folder.path(), rows(0..40)).max_rows_per_file(10).await.unwrap();
    stale.delete("id < 10").await.unwrap();
    let files = files_under(folder.path());
    let error = stale.compact().conflict_retries(0).await.unwrap_err();
    assert!(error.to_string().contains("removed fragment 0"), "{error}");
    assert_eq!(files_under(folder.path()), files);

    let done = stale.compact().await.unwrap().dataset;
    assert_eq!((sizes(&done), ids(done.scan()).await), (vec![30], Vec::from_iter(10..40)));
}

#[tokio::test]
async fn no_fragment_gets_more_dictionary_values_than_keys() {
    use arrow_array::types::Int8Type;
    use arrow_array::{DictionaryArray, StructArray};

    let part = |ids: std::ops::Range<i64>| {
        let names: Vec<_> = ids.clone().map(|id| format!("name {}", id % 200)).collect();
        let names: DictionaryArray<Int8Type> = names.iter().map(String::as_str).collect();
        let nested = StructArray::from(crate::batch([("name", std::sync::Arc::new(names) as _)]));
        crate::batch([("id", crate::ints(ids)), ("nested", std::sync::Arc::new(nested) as _)])
    };
    let sizes = |table: &Dataset| Vec::from_iter(table.fragments().map(|f| f.physical_rows()));
    let mut table = Dataset::write(memory(), part(0..100)).await.unwrap();
    for ids in [200..300, 300..400] {
        table = table.append(part(ids)).await.unwrap();
    }
    let compacted = table.compact().await.unwrap().dataset;
    assert_eq!(sizes(&compacted), [200, 100]);
    let updated = compacted.update().set("id", "id + 1").await.unwrap().dataset;
    assert_eq!(sizes(&updated), [200, 100]);
    assert_eq!(ids(updated.scan()).await, Vec::from_iter((1..101).chain(201..401)));

    let write = |scan| Dataset::write(memory(), pennon::Source::from(scan));
    assert_eq!(sizes(&write(table.scan().stream().await.unwrap()).await.unwrap()), [200, 100]);
    assert_eq!(
        sizes(
            &write(table.scan().stream().await.unwrap()).max_rows_per_file(u64::MAX).await.unwrap()
        ),
        [300]
    );
}
