//! Tables whose rows have moved under their indexes: see `fixtures/reuse/README.md`.

use std::fs;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use futures::TryStreamExt;
use pennon::{Dataset, Error, Session};
use pennon_index::mapping::Translation;
use pennon_index::{Cache, DROPPED, Folder};
use pennon_table::layout::Naming;
use pennon_table::{FragReuseLedger, FragmentDigest, Manifest, Mapping, RowMap, Transition};
use rstest::rstest;
use serde_json::{Value, json};

use crate::foreign::fixture;
use crate::lineage::numbers;
use crate::{files_under, ids};

async fn open(name: &str) -> (Dataset, Value) {
    let folder = fixture("reuse").join(name);
    let expected = serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap());
    (Dataset::open(folder.join("table.lance")).await.unwrap(), expected.unwrap())
}

async fn manifest_of(table: &Dataset) -> Manifest {
    let path = Naming::V2.manifest_path(table.version());
    Manifest::decode(table.store().read(&path).await.unwrap()).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn digests(all: &[FragmentDigest]) -> Value {
    all.iter().map(|it| json!([it.id.0, it.physical_rows, it.deleted_rows])).collect()
}

fn record(transition: &Transition) -> Value {
    let mut record = match (transition.mapping(), transition.dataset_version()) {
        (Mapping::StablePartition(map), _) => json!({
            "kind": "stable_partition",
            "map_id": map.id,
            "map_size_bytes": map.size,
            "base_id": map.base_id,
        }),
        (_, Some(version)) => json!({ "kind": "legacy", "dataset_version": version }),
        (_, None) => json!({ "kind": "ordered_compaction" }),
    };
    record["sources"] = digests(transition.sources());
    record["destinations"] = digests(transition.destinations());
    record
}

/// The `id` and the address of each live row.
async fn addresses(table: &Dataset) -> Vec<(i32, u64)> {
    let batches = table.scan().columns(["id", "_rowaddr"]).batches().await.unwrap();
    let ids = batches.iter().flat_map(|it| it["id"].as_primitive::<Int32Type>().values().to_vec());
    ids.zip(numbers(&batches, "_rowaddr")).collect()
}

#[rstest]
#[tokio::test]
async fn the_history_and_the_coverage_are_as_pylance_has_them(
    #[values("v0-two-compactions", "v1-stable-partition", "v1-mixed")] name: &str,
) {
    let (table, expected) = open(name).await;
    let manifest = manifest_of(&table).await;
    let fragments: Vec<_> = manifest.fragments().iter().map(FragmentDigest::of).collect();
    let ledger = FragReuseLedger::of(&manifest, None).unwrap();
    let entries = manifest.indices().unwrap().into_iter().map(|entry| {
        let mut described = json!({
            "name": entry.name(),
            "uuid": entry.uuid(),
            "dataset_version": entry.dataset_version(),
            "index_version": entry.index_version(),
            "stored_bitmap": Vec::from_iter(entry.bitmap().unwrap().unwrap()),
        });
        if !entry.is_system() {
            let coverage = ledger.coverage(&manifest, [&entry]).unwrap();
            described["derived_coverage"] = coverage[0].fragments.iter().collect();
        }
        described
    });
    for (key, found) in [
        ("version", json!(table.version())),
        ("reader_flags", json!(manifest.flags().reader)),
        ("writer_flags", json!(manifest.flags().writer)),
        ("max_fragment_id", json!(manifest.max_fragment_id().unwrap().0)),
        ("fragments", digests(&fragments)),
        ("live_rows", json!(table.count_rows())),
        ("indices", entries.collect()),
        ("history", ledger.transitions().iter().map(record).collect()),
    ] {
        assert_eq!(found, expected[key], "{key}");
    }
}

#[rstest]
#[tokio::test]
async fn the_old_indexes_serve_every_filter(
    #[values("v0-two-compactions", "v1-stable-partition", "v1-mixed")] name: &str,
) {
    let (table, expected) = open(name).await;
    for case in items(&expected["filters"]) {
        let filter = case["filter"].as_str().unwrap();
        let scan = || table.scan().filter(filter);
        let mut found = ids(scan()).await;
        assert_eq!(found, ids(scan().use_indices(false)).await, "{filter}");
        found.sort_unstable();
        assert_eq!(scan().count().await.unwrap(), case["count"], "{filter}");
        assert_eq!(found.len(), case["count"], "{filter}");
        assert_eq!(found.iter().sum::<i64>(), case["id_sum"], "{filter}");
        assert!(case.get("ids").is_none_or(|ids| *ids == json!(found)), "{filter}");

        let mut explanation = scan().explain().await.unwrap();
        explanation.indices.sort();
        assert_eq!(json!(explanation.indices), case["indexes"], "{filter}: {explanation}");
        assert!(found.len() >= 100 || explanation.fragments_scanned.is_empty(), "{explanation}");
    }
}

#[rstest]
#[tokio::test]
async fn every_address_leads_to_its_row(
    #[values("v0-two-compactions", "v1-stable-partition", "v1-mixed")] name: &str,
) {
    let (table, expected) = open(name).await;
    let manifest = manifest_of(&table).await;
    let ledger = FragReuseLedger::of(&manifest, None).unwrap();
    let entry = manifest.indices().unwrap().into_iter().find(|entry| !entry.is_system());
    let coverage = ledger.coverage(&manifest, &entry).unwrap();
    let translation = Translation::new(&manifest, &ledger, &coverage[0], |map: &RowMap| {
        Ok(Folder::new(table.store().clone(), format!("_fri/{}", map.id), Cache::new(0)))
    });
    // At version 3 a row's position is its `id`.
    let old = addresses(&table.checkout(3).await.unwrap()).await;
    let mut new: Vec<_> = old.iter().map(|&(_, address)| address).collect();
    translation.each(&mut new).await.unwrap();

    let live = addresses(&table).await;
    assert!(live.iter().all(|&(id, address)| new[id as usize] == address));
    let pair = |address| (address != DROPPED).then_some([address >> 32, address & 0xffff_ffff]);
    for sample in items(&expected["addresses"]) {
        let id = sample["id"].as_u64().unwrap() as usize;
        let mut alone = [old[id].1];
        translation.each(&mut alone).await.unwrap();
        let is_live = live.contains(&(id as i32, alone[0]));
        let found =
            json!({"id": id, "old": pair(old[id].1), "new": pair(alone[0]), "live": is_live});
        assert_eq!(found, *sample);
    }
    let mapped = new.iter().zip(1..).filter_map(|(&address, weight)| {
        pair(address).map(|[fragment, offset]| weight * (fragment * 1_000_003 + offset))
    });
    assert_eq!(mapped.clone().count(), expected["mapped_rows"]);
    assert_eq!(mapped.sum::<u64>() as u32, expected["mapped_checksum"]);
}

#[tokio::test]
async fn a_row_map_is_read_once_for_all_versions_of_a_session() {
    async fn index_reads(table: &Dataset) -> u64 {
        let mut stream = table.scan().filter("val = 500").stream().await.unwrap();
        while stream.try_next().await.unwrap().is_some() {}
        stream.stats().index_io.reads
    }
    let (latest, _) = open("v1-mixed").await;
    // Version 7 is before the partition. From 8 to 12 the history grows, and changes its UUID.
    assert!(index_reads(&latest.checkout(7).await.unwrap()).await > 0);
    assert!(index_reads(&latest.checkout(8).await.unwrap()).await > 0);
    assert_eq!(index_reads(&latest).await, 0);
    assert!(latest.session().cached_index_bytes() > 0);

    let session = Session::default().with_index_cache(0);
    let uncached = Dataset::open(latest.store()).session(&session).await.unwrap();
    assert_eq!(ids(uncached.scan().filter("val = 500")).await, [1677]);
    assert!(index_reads(&uncached).await > 0 && session.cached_index_bytes() == 0);
}

#[tokio::test]
async fn a_lost_row_map_fails_the_queries_that_need_it() {
    let (from, to) = (fixture("reuse/v1-mixed/table.lance"), tempfile::tempdir().unwrap());
    for file in files_under(&from).iter().filter(|it| !it.starts_with(from.join("_fri"))) {
        let copy = to.path().join(file.strip_prefix(&from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    let table = Dataset::open(to.path()).await.unwrap();
    let error = table.scan().filter("val = 500").batches().await.unwrap_err();
    assert!(matches!(&error, Error::NotFound { message } if message.contains("_fri")), "{error}");
    assert_eq!(ids(table.scan().filter("val = 500").use_indices(false)).await, [1677]);
    assert!(ids(table.scan().filter("val = 5000")).await.is_empty());
}
