//! Indexes catch up with rewrites, the history shrinks, and its files go.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arrow_array::UInt64Array;
use pennon::UpkeepKind::{self, *};
use pennon::{
    Dataset, Error, FragmentId, IndexSpec, Maintained, RemapPlan, RemapTask, RewriteKind,
};
use pennon_table::{IndexEntry, Operation, Uuid};
use rstest::rstest;
use serde_json::Value;
use tempfile::TempDir;

use crate::foreign::fixture;
use crate::lineage::numbers;
use crate::{bucket, files_under, ids, rows};

/// Four fragments of 100 rows, with a BTREE on `bucket` and a zone map on `id`.
async fn indexed(stable: bool) -> (TempDir, Dataset) {
    let folder = tempfile::tempdir().unwrap();
    let write = Dataset::write(folder.path(), rows(0..400)).max_rows_per_file(100);
    let mut table = write.stable_row_ids(stable).await.unwrap();
    for spec in [IndexSpec::btree("bucket"), IndexSpec::zone_map("id")] {
        table = table.create_index(spec).await.unwrap().dataset;
    }
    (folder, table)
}

async fn recluster(table: &Dataset) -> Dataset {
    table.recluster(["bucket"]).target_rows_per_fragment(100).await.unwrap().dataset
}

fn copy_of(name: &str) -> (TempDir, Value) {
    let (from, to) = (fixture("reuse").join(name), tempfile::tempdir().unwrap());
    for file in files_under(&from.join("table.lance")) {
        let copy = to.path().join(file.strip_prefix(from.join("table.lance")).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    (to, serde_json::from_slice(&fs::read(from.join("expected.json")).unwrap()).unwrap())
}

fn kinds(done: &Maintained) -> Vec<UpkeepKind> {
    done.steps.iter().map(|step| step.kind).collect()
}

fn row_maps(root: &Path) -> usize {
    fs::read_dir(root.join("_fri")).map_or(0, Iterator::count)
}

/// The BTREE alone finds the rows of a bucket among `all`.
async fn assert_served(table: &Dataset, all: impl IntoIterator<Item = i64>) {
    let scan = table.scan().filter("bucket = 7");
    assert_eq!(scan.explain().await.unwrap().fragments_scanned, []);
    let mut found = ids(scan).await;
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(all.into_iter().filter(|&id| bucket(id) == 7)));
}

/// An index of a type that pennon only keeps. Nothing reads its files.
async fn with_foreign(table: &Dataset, kind: &str, fragments: &[u32]) -> Dataset {
    let field = pennon::engine::FieldId(2);
    let entry = IndexEntry::new(Uuid::new_v4(), "theirs", field, table.version());
    let entry = entry.with_details(&format!("/lance.index.pb.{kind}IndexDetails"), &[], 0);
    let operation =
        Operation::add_segments(vec![entry.with_fragments(&fragments.iter().collect())]);
    Dataset::commit(table.store(), operation).read_version(table.version()).await.unwrap()
}

#[tokio::test]
async fn maintain_says_what_it_will_do_does_it_and_then_rests() {
    let (folder, first) = indexed(false).await;
    first.append(rows(400..450)).await.unwrap().delete("id < 30").await.unwrap();
    let before = files_under(folder.path());
    let planned = first.maintain().dry_run(true).await.unwrap();
    insta::assert_snapshot!(planned, @r#"
    Add fragment 4 (50 rows) to the index "bucket_idx", in place of 1 segment.
    Add fragment 4 (50 rows) to the index "id_idx", in place of 1 segment.
    Compact fragments 0-4 (420 rows) into 1 fragment.
    Remap 1 segment of the index "bucket_idx" (420 rows), whose rows have moved.
    Build 1 segment of the index "id_idx" (420 rows) again from the table, since such files cannot be remapped.
    Forget 1 rewrite that no index needs any more.
    "#);
    assert_eq!((files_under(folder.path()), planned.dataset.version()), (before, 5));

    let stages = Arc::new(Mutex::new(Vec::new()));
    let seen = stages.clone();
    let maintain = first.maintain().progress(move |at| {
        seen.lock().unwrap().extend((at.done == at.total).then_some(at.stage));
    });
    let done = maintain.commit_message("nightly").await.unwrap();
    assert_eq!((&done.steps, done.dataset.version()), (&planned.steps, 9));
    stages.lock().unwrap().dedup();
    assert_eq!(*stages.lock().unwrap(), ["indexing", "compacting", "remapping"]);
    assert_served(&done.dataset, 30..450).await;
    assert_eq!(done.dataset.rewrite_history().await.unwrap(), Default::default());

    let again = first.maintain().await.unwrap();
    assert_eq!((again.to_string(), again.dataset.version()), ("There is nothing to do.".into(), 9));
}

#[rstest]
#[case(false, &[Rebuild, Remap, Trim])]
#[case(true, &[Backfill])]
#[tokio::test]
async fn maintain_keeps_a_clustering(#[case] stable: bool, #[case] expected: &[UpkeepKind]) {
    let (_folder, table) = indexed(stable).await;
    let table = recluster(&table).await;
    let done = table.maintain().await.unwrap();
    assert_eq!(kinds(&done), expected);
    assert_eq!(done.dataset.fragments().len(), table.fragments().len());
    assert_served(&done.dataset, 0..400).await;
}

#[tokio::test]
async fn maintain_keeps_to_the_tables_limits_and_checks_its_settings_first() {
    let (_folder, table) = indexed(false).await;
    let table = table.append(rows(400..450)).await.unwrap();
    let refused = table.maintain().target_rows_per_fragment(0).await;
    assert!(matches!(refused, Err(Error::InvalidInput { .. })), "{refused:?}");
    assert_eq!(table.latest_version().await.unwrap(), table.version());

    table.update_config([("lance.compaction.max_source_fragments", Some("3"))]).await.unwrap();
    let done = table.maintain().target_rows_per_fragment(200).await.unwrap();
    assert_eq!(done.dataset.fragments().len(), 4);
}

#[rstest]
#[tokio::test]
async fn pylances_indexes_catch_up_and_the_history_goes(
    #[values("v0-two-compactions", "v1-stable-partition", "v1-mixed")] name: &str,
) {
    let (folder, expected) = copy_of(name);
    let table = Dataset::open(folder.path()).await.unwrap();
    assert_eq!(table.trim_history().await.unwrap().steps, []);
    assert!(kinds(&table.remap_indexes().await.unwrap()).iter().all(|&kind| kind == Remap));
    let trimmed = table.trim_history().await.unwrap();
    assert_eq!(kinds(&trimmed), [Trim]);
    trimmed.dataset.cleanup().retain_versions(1).await.unwrap();
    assert_eq!(row_maps(folder.path()), 0);

    let table = Dataset::open(folder.path()).await.unwrap();
    for case in expected["filters"].as_array().unwrap() {
        let scan = table.scan().filter(case["filter"].as_str().unwrap());
        let mut used = scan.explain().await.unwrap().indices;
        used.sort();
        assert_eq!(Value::from(used), case["indexes"], "{case}");
        assert_eq!(ids(scan).await.iter().sum::<i64>(), case["id_sum"], "{case}");
    }
}

#[tokio::test]
async fn a_remap_reads_no_row_and_runs_as_tasks() {
    let (folder, table) = indexed(false).await;
    let table = recluster(&table).await;
    let plan =
        RemapPlan::from_bytes(&table.remap_indexes().plan().await.unwrap().to_bytes()).unwrap();
    assert_eq!(Vec::from_iter(plan.tasks.iter().map(RemapTask::name)), ["bucket_idx", "id_idx"]);
    let bytes = plan.tasks[0].to_bytes();
    assert!((0..bytes.len()).all(|end| RemapTask::from_bytes(&bytes[..end]).is_err()));

    let (data, aside) = (folder.path().join("data"), folder.path().join("aside"));
    fs::rename(&data, &aside).unwrap();
    let (task, cold) =
        (RemapTask::from_bytes(&bytes).unwrap(), Dataset::open(folder.path()).await.unwrap());
    let twice = [task.execute(&cold).await.unwrap(), task.execute(&cold).await.unwrap()];
    fs::rename(&aside, &data).unwrap();

    let stray = table.build_index_segment(IndexSpec::bitmap("bucket").name("other")).await.unwrap();
    assert!(matches!(table.commit_remap([stray]).await, Err(Error::InvalidInput { .. })));
    table.delete("id < 50").await.unwrap();
    let done = table.commit_remap(twice).await.unwrap();
    assert_eq!(kinds(&done), [Remap]);
    assert_served(&done.dataset, 50..400).await;
    assert_eq!(done.dataset.rewrite_history().await.unwrap().rewrites[0].indexes, ["id_idx"]);
    assert_eq!(done.dataset.trim_history().await.unwrap().steps, []);
    assert!(matches!(table.remap_indexes().names(["absent"]).await, Err(Error::NotFound { .. })));
    assert_eq!(kinds(&table.remap_indexes().names(["id_idx"]).await.unwrap()), [Rebuild]);
}

#[tokio::test]
async fn a_segment_with_no_fragment_is_pruned_unless_it_is_the_last() {
    let table = Dataset::write(crate::memory(), rows(0..200)).max_rows_per_file(100).await.unwrap();
    let create = table.create_index(IndexSpec::btree("bucket")).fragment_group_size(1);
    create.await.unwrap().dataset.delete("id >= 0").await.unwrap();
    let done = table.trim_history().await.unwrap();
    assert_eq!(kinds(&done), [Prune]);
    assert_eq!(done.dataset.indexes().await.unwrap()[0].segments.len(), 1);
    assert_eq!(table.maintain().await.unwrap().steps, []);
}

#[tokio::test]
async fn an_index_that_pennon_cannot_remap_keeps_its_history() {
    let (_folder, table) = indexed(false).await;
    let table = with_foreign(&table, "Vector", &[0, 1, 2, 3]).await;
    let planned = table.maintain().dry_run(true).await.unwrap();
    let done = table.maintain().await.unwrap();
    assert_eq!((kinds(&done), &done.steps), (vec![Compact, Remap, Rebuild], &planned.steps));
    assert!(matches!(&done.warnings[..], [only] if only.contains("\"theirs\" goes on needing")));
    assert_eq!(done.dataset.rewrite_history().await.unwrap().rewrites[0].indexes, ["theirs"]);
    assert!(done.dataset.indexes().await.unwrap().iter().all(|index| index.unindexed_rows == 0));
    assert_eq!(table.maintain().await.unwrap().steps, []);
    assert!(matches!(
        table.remap_indexes().names(["theirs"]).await,
        Err(Error::Unsupported { .. })
    ));
}

#[tokio::test]
async fn fragments_that_a_foreign_index_would_lose_are_not_compacted() {
    let (_folder, table) = indexed(true).await;
    let done = with_foreign(&table, "BloomFilter", &[0, 1]).await.maintain().await.unwrap();
    let left = done.dataset.fragments().map(|fragment| fragment.count_rows());
    assert_eq!(Vec::from_iter(left), [100, 100, 200]);
    assert!(done.warnings.iter().any(|warning| warning.contains("leaves fragments 0-1 alone")));
}

#[tokio::test]
async fn a_history_with_unknown_records_is_refused_and_keeps_every_row_map() {
    let (folder, expected) = copy_of("v1-stable-partition");
    let path = files_under(&folder.path().join("_versions")).remove(0);
    let (mut bytes, id) = (fs::read(&path).unwrap(), &expected["history"][0]["map_id"]);
    let at = bytes.windows(36).position(|text| text == id.as_str().unwrap().as_bytes()).unwrap();
    // The mapping moves from field 4 of its transition to field 9.
    assert_eq!(std::mem::replace(&mut bytes[at - 4], 9 << 3 | 2), 4 << 3 | 2);
    fs::write(path, bytes).unwrap();

    let table = Dataset::open(folder.path()).await.unwrap();
    let before = files_under(folder.path());
    for refused in [table.maintain().await, table.remap_indexes().await, table.trim_history().await]
    {
        assert!(
            matches!(&refused, Err(Error::Unsupported { message }) if message.contains("upgrade"))
        );
    }
    assert!(table.remap_row_addresses(&vec![0].into()).await.is_err());
    assert!(table.rewrite_history().await.unwrap().has_unknown);
    assert_eq!(files_under(folder.path()), before);
    table.cleanup().retain_versions(1).delete_unverified(true).await.unwrap();
    assert_eq!(row_maps(folder.path()), 1);
}

#[tokio::test]
async fn a_row_map_goes_with_the_last_version_that_names_it() {
    let (folder, table) = indexed(false).await;
    let (root, moved) = (folder.path(), recluster(&table).await);
    let (id, _) = moved.rewrite_history().await.unwrap().rewrites[0].row_map.clone().unwrap();
    fs::write(root.join(format!("_fri/{id}/sidecar")), "x").unwrap();
    let trimmed = moved.maintain().await.unwrap().dataset;
    let cleanup = || trimmed.cleanup().retain_versions(1).error_if_tagged_old_versions(false);

    trimmed.tags().create("moved", moved.version()).await.unwrap();
    cleanup().delete_unverified(true).await.unwrap();
    assert_eq!(files_under(&root.join("_fri")).len(), 2);
    assert_served(&Dataset::open(root).tag("moved").await.unwrap(), 0..400).await;

    let manifest = format!("_versions/{}.manifest", u64::MAX - moved.version());
    let branch = root.join("tree/x").join(&manifest);
    fs::create_dir_all(branch.parent().unwrap()).unwrap();
    fs::copy(root.join(&manifest), &branch).unwrap();
    trimmed.tags().delete("moved").await.unwrap();
    cleanup().delete_unverified(true).await.unwrap();
    assert_eq!(row_maps(root), 1);

    fs::rename(branch, root.join(&manifest)).unwrap();
    let planned = cleanup().dry_run(true).await.unwrap();
    assert_eq!((row_maps(root), cleanup().await.unwrap()), (1, planned));
    assert_eq!(row_maps(root), 0);
}

#[tokio::test]
async fn a_row_map_of_no_version_goes_whole_once_it_is_old() {
    let (folder, table) = indexed(false).await;
    let map = folder.path().join(format!("_fri/{}", Uuid::new_v4()));
    fs::create_dir_all(&map).unwrap();
    for (days, left) in [([8, 6], 2), ([8, 8], 0)] {
        for (name, days) in ["stable_partition.lance", "sidecar"].into_iter().zip(days) {
            let time = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
            fs::File::create(map.join(name)).unwrap().set_modified(time).unwrap();
        }
        assert_eq!(table.cleanup().await.unwrap().index_files_removed, 2 - left);
        assert_eq!(files_under(&map).len() as u64, left);
    }
}

#[tokio::test]
async fn the_history_is_a_graph_along_which_addresses_move() {
    async fn addresses(table: &Dataset) -> Vec<(i64, u64)> {
        let batches = table.scan().with_row_address(true).batches().await.unwrap();
        ids(table.scan()).await.into_iter().zip(numbers(&batches, "_rowaddr")).collect()
    }
    let (_folder, first) = indexed(false).await;
    assert_eq!(first.remap_row_addresses(&vec![0].into()).await.unwrap(), None);
    let thinned = first.delete("id % 4 = 1").await.unwrap().dataset;
    let compact = thinned.compact().target_rows_per_fragment(150).defer_index_remap(true);
    let last = recluster(&compact.await.unwrap().dataset).await;

    let history = last.rewrite_history().await.unwrap().rewrites;
    let outline = history.iter().map(|each| {
        (each.kind, each.version, Vec::from_iter(each.sources.iter().map(|source| source.id.0)))
    });
    use RewriteKind::{Compaction, Partition};
    assert_eq!(
        Vec::from_iter(outline),
        [
            (Compaction, Some(5), vec![0, 1]),
            (Compaction, Some(5), vec![2, 3]),
            (Partition, None, vec![4, 5])
        ]
    );
    let live: Vec<FragmentId> = last.fragments().map(|fragment| fragment.id()).collect();
    assert_eq!((&history[0].live, &history[2].live), (&Vec::new(), &live));

    let (old, new) = (addresses(&first).await, addresses(&last).await);
    let now = |id| new.iter().find(|row| row.0 == id).map(|row| row.1);
    let unmapped = [None, Some(100), Some(99 << 32), Some(u64::MAX)];
    let given = UInt64Array::from_iter(old.iter().map(|row| Some(row.1)).chain(unmapped));
    let expected = UInt64Array::from_iter(old.iter().map(|row| now(row.0)).chain(unmapped));
    assert_eq!(last.remap_row_addresses(&given).await.unwrap(), Some(expected));
}
