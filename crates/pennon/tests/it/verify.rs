//! What `verify` reports, and the ways out of damage.

use std::sync::{Arc, Mutex};

use pennon::engine::{LineageColumn, Operation, Placement, Sequence};
use pennon::{Dataset, Error, FileKind, FragmentId, IndexSpec, Store};
use pennon_table::layout::{HINT_PATH, Naming};
use pennon_testkit::Rng;
use rstest::rstest;

use crate::foreign::fixture;
use crate::{batch, files_under, ids, ints, memory, rows};

pub async fn flip(store: &Store, path: &str, at: usize) {
    let mut bytes = store.read(path).await.unwrap().to_vec();
    bytes[at] ^= 1;
    store.put(path, bytes.into()).await.unwrap();
}

/// Version 3 of a table that gains ten rows with each.
async fn three_versions(store: &Store) -> Dataset {
    let table = Dataset::write(store, rows(0..10)).stable_row_ids(true).await.unwrap();
    let table = table.append(rows(10..20)).await.unwrap().append(rows(20..30)).await.unwrap();
    hint(store, 3).await;
    table
}

/// Writes the hint now, whether or not a commit has got to it.
async fn hint(store: &Store, version: u64) {
    pennon::settle(std::time::Duration::from_secs(10)).await;
    store.put(HINT_PATH, pennon_table::layout::encode_hint(version).into()).await.unwrap();
}

#[tokio::test]
async fn what_pylance_wrote_is_intact_and_has_no_checksums() {
    let files = files_under(&fixture(""));
    let manifests = files.iter().filter(|file| file.extension().is_some_and(|it| it == "manifest"));
    let mut tables = Vec::from_iter(manifests.map(|file| file.ancestors().nth(2).unwrap()));
    tables.dedup();
    assert!(tables.len() > 9);
    for table in tables {
        let report = Dataset::verify_at(table).await.unwrap();
        // Some fixtures leave out their transactions.
        let damaged = report.damaged.iter().filter(|it| it.kind != FileKind::Transaction);
        assert_eq!(Vec::from_iter(damaged), Vec::<&pennon::Damage>::new(), "{table:?}");
        assert_eq!(report.without_checksums.len() as u64, report.files, "{table:?}");
        assert!(!table.ends_with("blob") || report.unchecked[0].contains("blob column"));
    }
}

#[tokio::test]
async fn the_rows_reported_are_those_that_cannot_be_read() {
    let (store, mut rng) = (memory(), Rng::with_seed(1));
    let noise = ints((0..20_000).map(|_| rng.i64(..)));
    let table = Dataset::write(&store, batch([("noise", noise), ("id", ints(0..20_000))]));
    let table = table.await.unwrap();
    let path = store.walk("data").await.unwrap().remove(0).path;
    // In the last chunk of the first read, the first of the second, and one further on.
    for row in [8000, 8400, 19_000] {
        flip(&store, &path, row * 8 + 512).await;
    }
    let report = table.verify().await.unwrap();
    let [damage] = &report.damaged[..] else { panic!("{report:?}") };
    assert_eq!(damage.cause, "in \"noise\": column 0, page 0: chunk 15: it fails its checksum");
    assert!(damage.rows.iter().all(|lost| lost.columns == ["noise"]));
    let lost = Vec::from_iter(damage.rows.iter().map(|lost| lost.offsets.clone()));
    assert_eq!(lost, [7680..8704, 18_944..19_456]);
    let table = Dataset::open(&store).await.unwrap();
    for (row, is_readable) in [(7679, true), (7680, false), (8703, false), (8704, true)] {
        assert_eq!(table.take([row]).await.is_ok(), is_readable, "row {row}");
    }

    assert_eq!(report.newest_intact_version, None);
    let narrowed = table.drop_columns(["noise"]).await.unwrap().dataset;
    let report = narrowed.verify().all_versions(true).await.unwrap();
    assert_eq!((report.newest_intact_version, &*report.damaged[0].versions), (Some(2), &[1][..]));
}

#[tokio::test]
async fn a_shared_file_is_read_once_and_progress_adds_up() {
    let (store, mut rng) = (memory(), Rng::with_seed(1));
    let noise = batch([("id", ints((0..50_000).map(|_| rng.i64(..))))]);
    let mut table = Dataset::write(&store, noise).await.unwrap();
    for step in 0..4 {
        table = table.delete(format!("_rowaddr = {step}")).await.unwrap().dataset;
    }
    let (seen, before) = (Arc::new(Mutex::new(Vec::new())), table.session().io_stats());
    let noted = seen.clone();
    let verify = table.verify().all_versions(true);
    let report = verify.progress(move |now| noted.lock().unwrap().push(now)).await.unwrap();
    assert_eq!((report.is_intact(), &report.versions[..]), (true, &[1, 2, 3, 4, 5][..]));
    let read = table.session().io_stats().bytes_read - before.bytes_read;
    assert!(report.bytes * 9 / 10 < read && read < report.bytes * 3 / 2, "{read}, {report:?}");
    let last = seen.lock().unwrap().pop().unwrap();
    assert_eq!((last.stage, last.done, last.total), ("verifying data", 50_000, 50_000));
}

#[tokio::test]
async fn two_live_rows_with_one_id_are_damage() {
    let table = three_versions(&memory()).await;
    let mut fragments = table.append(rows(30..40)).stage().await.unwrap().fragments;
    let ids = Placement::Inline(Sequence::range(19..29).encode(LineageColumn::RowId));
    let copy = fragments.remove(0).with_lineage(LineageColumn::RowId, ids);
    let mut update = pennon::engine::Update::default();
    (update.removed_fragments, update.new_fragments) = (vec![FragmentId(0)], vec![copy]);
    let commit = Dataset::commit(table.store(), Operation::Update(update)).read_version(3);
    let report = commit.await.unwrap().verify().await.unwrap();
    let cause = "the row ids of fragment 3: 19 is the id of a row in another fragment too";
    assert_eq!((&*report.damaged[0].cause, report.newest_intact_version), (cause, Some(3)));
}

#[tokio::test]
async fn a_failure_of_the_store_is_no_damage() {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..10)).await.unwrap();
    let table = table.delete("id = 1").await.unwrap().dataset;
    let file = files_under(&folder.path().join("_deletions")).remove(0);
    std::fs::remove_file(&file).and_then(|()| std::fs::create_dir(&file)).unwrap();
    assert!(matches!(table.verify().await, Err(Error::Io { .. })));
}

#[rstest]
#[tokio::test]
async fn a_lost_newest_manifest_is_an_error_until_a_restore(#[values(false, true)] missing: bool) {
    let folder = tempfile::tempdir().unwrap();
    for store in [memory(), Store::local(folder.path()).unwrap()] {
        let (lost, path) = (three_versions(&store).await, Naming::V2.manifest_path(3));
        match missing {
            true => store.delete(&path).await.unwrap(),
            false => flip(&store, &path, 20).await,
        }
        let appended = Dataset::write(&store, rows(0..1)).mode(pennon::WriteMode::Append);
        for refused in [Dataset::open(&store).await, appended.await] {
            let Err(Error::Corrupt { message }) = refused else { panic!("{refused:?}") };
            assert!(message.contains(&path) && message.ends_with("restored"), "{message}");
        }
        let report = Dataset::verify_at(&store).await.unwrap();
        assert_eq!(report, lost.verify().await.unwrap());
        assert_eq!((&report.damaged[0].path, report.newest_intact_version), (&path, Some(2)));

        let restored = lost.checkout(1).await.unwrap().restore().await.unwrap();
        assert_eq!(restored.version(), 4);
        assert!(matches!(lost.append(rows(0..1)).await, Err(Error::Conflict { .. })));
        let table = Dataset::open(&store).await.unwrap().append(rows(10..11)).await.unwrap();
        assert_eq!(ids(table.scan()).await, Vec::from_iter(0..11));
        // The ids that version 2 gave out stay taken.
        assert_eq!(table.take_by_id([20]).columns(["id"]).await.unwrap()["id"].len(), 1);
        table.cleanup().versions([3]).delete_unverified(true).await.unwrap();
        assert!(table.verify().all_versions(true).await.unwrap().is_intact());
    }
}

#[tokio::test]
async fn a_table_without_any_manifest_is_not_created_anew() {
    let store = memory();
    three_versions(&store).await.cleanup().retain_versions(1).await.unwrap();
    store.delete(&Naming::V2.manifest_path(3)).await.unwrap();
    assert!(matches!(Dataset::write(&store, rows(0..1)).await, Err(Error::Corrupt { .. })));
    let report = Dataset::verify_at(&store).await.unwrap();
    assert_eq!((report.damaged[0].missing, report.newest_intact_version), (true, None));
}

#[rstest]
#[case(r#"{"version":1}"#, true)]
#[case(r#"{"version":4}"#, false)]
#[case(r#"{"version":9223372036854775807}"#, false)]
#[case(r#"{"versi"#, false)]
#[case("", true)]
#[tokio::test]
async fn a_wrong_hint_stops_nothing(#[case] content: &'static str, #[case] is_intact: bool) {
    let store = memory();
    three_versions(&store).await;
    store.put(HINT_PATH, content.into()).await.unwrap();
    let table = Dataset::open(&store).await.unwrap();
    assert_eq!((table.version(), table.latest_version().await.unwrap()), (3, 3));
    let report = Dataset::verify_at(&store).await.unwrap();
    assert_eq!((report.is_intact(), report.newest_intact_version), (is_intact, Some(3)));
    assert!(report.damaged.iter().all(|damage| damage.kind == FileKind::Hint));
}

#[tokio::test]
async fn the_hint_of_a_dropped_table_is_not_that_of_the_next() {
    let store = memory();
    hint(&store, 7).await;
    assert!(matches!(Dataset::open(&store).await, Err(Error::NotFound { .. })));
    Dataset::write(&store, rows(0..10)).await.unwrap();
    hint(&store, 7).await;
    assert_eq!(Dataset::open(&store).await.unwrap().version(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_commits_and_cleanups_are_not_taken_for_a_loss() {
    let store = memory();
    let mut table = three_versions(&store).await;
    let writer = tokio::spawn(async move {
        for _ in 0..30 {
            table = table.overwrite(rows(0..1)).await.unwrap();
            table.cleanup().retain_versions(1).await.unwrap();
        }
    });
    while !writer.is_finished() {
        Dataset::open(&store).await.unwrap();
        assert_eq!(Dataset::verify_at(&store).await.unwrap().damaged, []);
    }
    writer.await.unwrap();
}

#[rstest]
#[tokio::test]
async fn a_damaged_index_is_dropped_or_built_again(#[values(false, true)] in_row_map: bool) {
    let store = memory();
    let table = Dataset::write(&store, rows(0..3000)).await.unwrap();
    let table = table.create_index(IndexSpec::btree("id")).await.unwrap().dataset;
    table.recluster(["bucket"]).target_rows_per_fragment(1500).await.unwrap();
    for file in store.walk(if in_row_map { "_fri" } else { "_indices" }).await.unwrap() {
        flip(&store, &file.path, file.size as usize - 1).await;
    }
    let table = Dataset::open(&store).await.unwrap();
    let error = table.scan().filter("id = 7").count().await.unwrap_err().to_string();
    assert!(error.ends_with("drop the index, or create it again"), "{error}");
    let named = table.verify().await.unwrap().damaged.remove(0).index;
    assert_eq!(named.as_deref(), (!in_row_map).then_some("id_idx"));

    let rebuilt = table.create_index(IndexSpec::btree("id")).replace(true).await.unwrap().dataset;
    let dropped = table.restore().await.unwrap().drop_index("id_idx").await.unwrap().dataset;
    for table in [&rebuilt, &dropped] {
        assert_eq!(ids(table.scan().filter("id = 7")).await, [7]);
    }
    let trimmed = rebuilt.restore().await.unwrap().trim_history().await.unwrap().dataset;
    assert_eq!(trimmed.verify().await.unwrap().damaged, []);
}
