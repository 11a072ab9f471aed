//! Row ids and versions: as columns, as keys, and kept out of the manifest.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use pennon::engine::{
    LineageColumn, Operation, Placement, RoaringBitmap, Sequence, Update, UpdateMode,
};
use pennon::{Dataset, Error, MergeMode, Scan};
use pennon_table::Manifest;
use pennon_table::layout::Naming;
use rstest::rstest;

use crate::foreign::fixture;
use crate::{assert_rows, batch, files_under, ids, ints, memory, pick, rows};

const CREATED: &str = "_row_created_at_version";
const UPDATED: &str = "_row_last_updated_at_version";

/// The settings of a table: spilling off, on for every sequence, and on with the default budget.
const INLINE: &[(&str, &str)] = &[("lance.row_lineage.spill", "false")];
pub const SPILLED: &[(&str, &str)] =
    &[("lance.row_lineage.spill", "true"), ("lance.row_lineage.inline_max_bytes", "0")];
const BUDGETED: &[(&str, &str)] = &[("lance.row_lineage.spill", "true")];

/// Version 2 of a table of three fragments, in which `id` is also the row id.
pub async fn table(
    at: impl Into<pennon::Location>,
    count: i64,
    config: &[(&str, &str)],
) -> Dataset {
    let write = Dataset::write(at, rows(0..count)).max_rows_per_file(count as u64 / 3);
    let table = write.stable_row_ids(true).await.unwrap();
    table.update_config(config.iter().map(|&(key, value)| (key, Some(value)))).await.unwrap()
}

pub fn numbers(batches: &[RecordBatch], column: &str) -> Vec<u64> {
    batches.iter().flat_map(|b| b[column].as_primitive::<UInt64Type>().values().to_vec()).collect()
}

/// The row id, created-at and last-updated-at of each row, by row id.
async fn lineage(scan: Scan) -> Vec<[u64; 3]> {
    let batches = scan.columns(["_rowid", CREATED, UPDATED]).batches().await.unwrap();
    let [id, created, updated] = ["_rowid", CREATED, UPDATED].map(|name| numbers(&batches, name));
    let mut all: Vec<_> = (0..id.len()).map(|at| [id[at], created[at], updated[at]]).collect();
    all.sort_unstable();
    all
}

/// The same version, with nothing cached.
async fn cold(table: &Dataset) -> Dataset {
    Dataset::open(table.store()).version(table.version()).await.unwrap()
}

async fn update(table: &Dataset, filter: &str) -> Dataset {
    table.update().set("bucket", "-1").filter(filter).await.unwrap().dataset
}

async fn merge(table: &Dataset, keys: &[i64], mode: MergeMode) -> Dataset {
    let source = batch([("id", ints(keys.to_vec())), ("bucket", ints(keys.iter().map(|k| -k)))]);
    let merge = table.merge_insert(source).on(["id"]).when_matched_update_all();
    merge.write_mode(mode).await.unwrap().dataset
}

/// Rewrites `bucket` in place for the rows that match, as an engine would.
pub async fn patch(table: &Dataset, filter: &str) -> Dataset {
    let mut patch = Update::default();
    patch.mode = UpdateMode::RewriteColumns;
    for fragment in table.fragments() {
        let found = fragment.scan().columns(["_rowaddr"]).filter(filter).batches().await.unwrap();
        let offsets: RoaringBitmap =
            numbers(&found, "_rowaddr").iter().map(|&a| a as u32).collect();
        if !offsets.is_empty() {
            let values = batch([("bucket", ints(offsets.iter().map(i64::from)))]);
            let rewritten = fragment.rewrite_columns(&offsets, values).await.unwrap();
            patch.fields_modified = rewritten.fields_modified;
            patch.updated_fragments.push(rewritten.fragment);
            patch.patched_offsets.insert(fragment.id(), offsets);
        }
    }
    let commit = Dataset::commit(table.store(), Operation::Update(patch));
    commit.read_version(table.version()).await.unwrap()
}

fn spilled_columns(table: &Dataset) -> usize {
    let placements =
        table.fragments().flat_map(|f| LineageColumn::ALL.map(|c| f.record().lineage(c)));
    placements.filter(|placement| *placement == Placement::Spilled).count()
}

fn manifest_file(root: &Path, version: u64) -> Vec<u8> {
    fs::read(root.join(Naming::V2.manifest_path(version))).unwrap()
}

#[rstest]
#[tokio::test]
async fn what_pylance_wrote_reads_as_it_does_there(
    #[values("spilled", "overlaid_2_0", "overlaid_2_2")] name: &str,
) {
    let stored = fs::File::open(fixture(name).join("expected.arrows")).unwrap();
    let mut reader = arrow_ipc::reader::StreamReader::try_new(stored, None).unwrap();
    let expected = reader.next().unwrap().unwrap();
    let names = || expected.schema_ref().fields().iter().map(|field| field.name());
    let table = Dataset::open(fixture(name)).await.unwrap();
    assert_eq!(spilled_columns(&table) > 0, name == "spilled");
    for size in [7, 1000] {
        let scan = table.scan().columns(names()).batch_size(size);
        assert_rows(&scan.batches().await.unwrap(), &expected, name);
    }
    let positions = [table.count_rows() - 1, 1, 0, 27, 1, 2];
    let expected = pick(&expected, positions);
    let keys = |column| numbers(std::slice::from_ref(&expected), column);
    for take in [
        table.take(positions),
        table.take_by_id(keys("_rowid")),
        table.take_by_address(keys("_rowaddr")),
    ] {
        assert_rows(&[take.columns(names()).await.unwrap()], &expected, name);
    }
}

#[rstest]
#[tokio::test]
async fn every_way_to_update_gives_the_same_lineage_inline_and_spilled(
    #[values(INLINE, SPILLED)] config: &[(&str, &str)],
) {
    let table = table(memory(), 90, config).await.append(rows(90..120)).await.unwrap();
    let table = update(&table, "id % 2 = 0").await;
    assert_eq!(spilled_columns(&table), if config == SPILLED { 3 } else { 0 });
    let table = update(&cold(&table).await, "id % 10 = 0").await;
    let table = merge(&cold(&table).await, &[100, 3, 4], MergeMode::RewriteRows).await;
    let table = merge(&cold(&table).await, &[5, 6, 110, 3], MergeMode::RewriteColumns).await;
    let table = patch(&table, "id = 8").await;

    // An engine moves rows 92 and 2, and inserts one.
    let moved = table.append(pick(&rows(0..121), [92, 2, 120])).stage().await.unwrap().fragments;
    let carried = Sequence::from_values(&[92, 2]).encode(LineageColumn::RowId);
    let source = table.fragments().nth(4).unwrap();
    let mut external = Update::default();
    external.updated_fragments.extend(source.delete("id IN (2, 92)").await.unwrap());
    external.new_fragments =
        vec![moved[0].with_lineage(LineageColumn::RowId, Placement::Inline(carried))];
    let commit = Dataset::commit(table.store(), Operation::Update(external));
    let table = commit.read_version(table.version()).await.unwrap();

    let expected = |id: u64| match id {
        120 => [id, 9, 9],
        _ => {
            let created = if id < 90 { 1 } else { 3 };
            let updated = match id {
                2 | 92 => 9,
                8 => 8,
                3 | 5 | 6 | 110 => 7,
                4 | 100 => 6,
                _ if id.is_multiple_of(10) => 5,
                _ if id.is_multiple_of(2) => 4,
                _ => created,
            };
            [id, created, updated]
        }
    };
    let table = cold(&table).await;
    assert_eq!(lineage(table.scan()).await, (0..=120).map(expected).collect::<Vec<_>>());
    let filter = format!("{UPDATED} > 6 AND {CREATED} < 3 OR _rowid = 1");
    let found: BTreeSet<_> = ids(table.scan().filter(filter)).await.into_iter().collect();
    assert_eq!(found, [1, 2, 3, 5, 6, 8].into());
}

#[tokio::test]
async fn a_commit_is_rebased_onto_a_manifest_that_spilled_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let table = table(folder.path(), 90, SPILLED).await.append(rows(90..120)).await.unwrap();
    let stale = cold(&table).await;
    assert_eq!(spilled_columns(&stale), 0);
    assert_eq!(spilled_columns(&update(&table, "id IN (1, 91)").await), 3);

    // Without the new fragment's ids the builder would refuse, and nothing is done again here.
    let late = stale.update().set("bucket", "-2").filter("id IN (2, 92)").conflict_retries(0);
    let table = cold(&late.await.unwrap().dataset).await;
    let changed = lineage(table.scan().filter(format!("{UPDATED} > 3"))).await;
    assert_eq!(changed, [[1, 1, 4], [2, 1, 5], [91, 3, 4], [92, 3, 5]]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_commits_stamp_their_own_versions_and_leave_no_carrier_behind() {
    let folder = tempfile::tempdir().unwrap();
    let table = table(folder.path(), 90, SPILLED).await;
    let race = |id: u64| {
        let table = table.clone();
        tokio::spawn(async move { [id, 1, update(&table, &format!("id = {id}")).await.version()] })
    };
    let expected = futures::future::try_join_all((0..6).map(race)).await.unwrap();
    let table = cold(&table.checkout_latest().await.unwrap()).await;
    assert_eq!(lineage(table.scan().filter("bucket < 0")).await, expected);
    let named: usize = table.fragments().map(|fragment| fragment.files().len()).sum();
    assert_eq!((named, files_under(&folder.path().join("data")).len()), (15, 15));
}

#[tokio::test]
async fn the_manifest_does_not_regrow() {
    const ROWS: u32 = 60_000;
    for (config, fits) in [(INLINE, false), (BUDGETED, true)] {
        let folder = tempfile::tempdir().unwrap();
        let table = table(folder.path(), ROWS.into(), config).await;
        let mut table = update(&table, "id % 199 = 0").await;
        let mut stamps: Vec<u64> = (0..ROWS).map(|id| if id % 199 == 0 { 3 } else { 1 }).collect();
        for step in 0..3 {
            let wanted = |id: &u32| id % 10 == step && !id.is_multiple_of(199);
            (0..ROWS).filter(wanted).for_each(|id| stamps[id as usize] = table.version() + 1);
            table = patch(&table, &format!("id % 10 = {step} AND id % 199 != 0")).await;
            let bytes = manifest_file(folder.path(), table.version()).len();
            assert_eq!(bytes < 32 << 10, fits, "{bytes} bytes");
            // The first file, the newest of the rewritten column, and one carrier.
            assert_eq!(table.fragments().next().unwrap().files().len(), 2 + usize::from(fits));
        }
        assert!(lineage(table.scan()).await.iter().map(|row| row[2]).eq(stamps));
    }
}

#[tokio::test]
async fn the_transaction_lists_the_carriers() {
    let folder = tempfile::tempdir().unwrap();
    let table = update(&table(folder.path(), 90, SPILLED).await, "id = 7").await;
    patch(&table, "id IN (1, 7)").await;
    for (version, index) in [(3, 3), (4, 0), (4, 3)] {
        let manifest = Manifest::decode(manifest_file(folder.path(), version).into()).unwrap();
        let record = fs::read(folder.path().join(manifest.transaction_path().unwrap().unwrap()));
        let (record, fragment) = (record.unwrap(), &manifest.fragments()[index]);
        assert_eq!(fragment.lineage(LineageColumn::UpdatedAt), Placement::Spilled);
        for name in fragment.files().iter().map(|file| file.path().as_bytes()) {
            assert!(record.windows(name.len()).any(|bytes| bytes == name));
        }
    }
}

#[tokio::test]
async fn a_carrier_is_read_once_and_never_made_up() {
    let folder = tempfile::tempdir().unwrap();
    let table = cold(&update(&table(folder.path(), 90, SPILLED).await, "id % 4 = 0").await).await;
    let expected = lineage(table.scan()).await;
    let later = table.append(rows(90..91)).await.unwrap();
    let before = later.session().io_stats();
    assert_eq!(lineage(later.scan()).await[..90], expected);
    assert_eq!(later.session().io_stats(), before);

    let carrier = table.fragments().nth(3).unwrap().files().remove(1).path;
    fs::remove_file(folder.path().join("data").join(carrier)).unwrap();
    let table = cold(&later).await;
    assert_eq!(ids(table.scan()).await.len(), 91);
    assert!(table.scan().with_row_id(true).batches().await.is_err());
    assert!(table.update().set("bucket", "0").filter("id = 1").await.is_err());
    assert_eq!(table.latest_version().await.unwrap(), table.version());
}

#[rstest]
#[tokio::test]
async fn rows_that_are_not_there_are_an_error_or_left_out(#[values(false, true)] stable: bool) {
    let write = Dataset::write(memory(), rows(0..20)).stable_row_ids(stable);
    let table = write.await.unwrap().delete("id = 3").await.unwrap().dataset;
    for missing in [3, 20, 1 << 32] {
        for take in [table.take_by_id([9, missing, 4]), table.take_by_address([9, missing, 4])] {
            assert!(matches!(take.clone().await, Err(Error::NotFound { .. })));
            assert_rows(&[take.skip_missing(true).await.unwrap()], &pick(&rows(0..20), [9, 4]), "");
        }
    }
    assert_eq!(table.take_by_id([]).await.unwrap().num_rows(), 0);
    assert_eq!(table.scan().with_row_versions(true).schema().is_ok(), stable);
}

#[tokio::test]
async fn filters_on_lineage_skip_what_cannot_match() {
    let table = table(memory(), 90, INLINE).await.append(rows(90..95)).await.unwrap();
    for filter in [&format!("{CREATED} > 2"), "_rowid >= 90", "_rowaddr >= 12884901888"] {
        let mut stream = table.scan().filter(filter).stream().await.unwrap();
        let found: Vec<_> = futures::TryStreamExt::try_collect(&mut stream).await.unwrap();
        assert_rows(&found, &rows(90..95), filter);
        assert_eq!(stream.stats().rows_skipped, 90, "{filter}");
    }
}
