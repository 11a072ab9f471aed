//! Locating ids needs a segment's entry, and none of its files.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use pennon_format::FieldId;
use pennon_index::{Cache, DROPPED, Folder, IdDomain, RowSet};
use pennon_io::Store;
use pennon_io::object_store::memory::InMemory;
use pennon_table::{FragReuseLedger, IndexEntry, Uuid};
use pennon_testkit::Rng;
use roaring::RoaringBitmap;
use rstest::rstest;

use super::Segment;
use crate::Dataset;

async fn table(rows: i64, per_fragment: u64, spilled: bool) -> Dataset {
    let store = Store::from_object_store(Arc::new(InMemory::new()), "table");
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows));
    let write = Dataset::write(store, RecordBatch::try_from_iter([("n", numbers)]).unwrap());
    let table = write.max_rows_per_file(per_fragment).stable_row_ids(true).await.unwrap();
    let settings = [
        ("lance.row_lineage.spill", Some(spilled.to_string())),
        ("lance.row_lineage.inline_max_bytes", Some("0".into())),
    ];
    table.update_config(settings).await.unwrap()
}

async fn update(table: &Dataset, filter: &str) -> Dataset {
    table.update().set("n", "n").filter(filter).await.unwrap().dataset
}

/// The same version with nothing cached, and a segment of all its fragments but `left_out`.
async fn cold(table: &Dataset, domain: IdDomain, left_out: u32) -> (Dataset, Arc<Segment>) {
    let table = Dataset::open(table.store()).await.unwrap();
    let coverage = table.manifest().fragment_ids() - RoaringBitmap::from([left_out]);
    let entry = IndexEntry::new(Uuid::nil(), "n", FieldId(0), 1).with_fragments(&coverage);
    let ledger = Arc::new(FragReuseLedger::default());
    let derived = ledger.coverage(table.manifest(), [&entry]).unwrap().remove(0);
    let folder = Folder::new(table.store().clone(), "", Cache::new(0));
    let directory = Default::default();
    (table, Arc::new(Segment { entry, folder, domain, coverage, derived, ledger, directory }))
}

/// The id in `domain` and the address of each row that `segment` covers.
async fn rows(table: &Dataset, segment: &Segment) -> Vec<(u64, u64)> {
    let key = if segment.domain == IdDomain::RowId { "_rowid" } else { "_rowaddr" };
    let batches = table.scan().columns(["_rowid", "_rowaddr"]).batches().await.unwrap();
    let column = |name| {
        let values =
            move |it: &RecordBatch| it[name].as_primitive::<UInt64Type>().values().to_vec();
        batches.iter().flat_map(values)
    };
    let rows = column(key).zip(column("_rowaddr"));
    rows.filter(|(_, address)| segment.coverage.contains((address >> 32) as u32)).collect()
}

#[rstest]
#[tokio::test]
async fn ids_are_found_where_a_scan_finds_them(
    #[values(false, true)] spilled: bool,
    #[values(IdDomain::RowId, IdDomain::Address)] domain: IdDomain,
) {
    // Updates make fragments whose ids interleave, and leave deleted rows with the same ids.
    let mut table = table(30_000, 10_000, spilled).await;
    for filter in ["n % 2 = 0", "n % 7 = 0", "n % 1000 = 5"] {
        table = update(&table, filter).await;
    }
    let table = table.delete("n % 11 = 0").await.unwrap().dataset;
    let (_, segment) = cold(&table, domain, 1).await;
    let physical = rows(&table.with_deleted_rows(), &segment).await;
    let live = BTreeMap::from_iter(rows(&table, &segment).await);

    let mut rng = Rng::with_seed(0);
    let mut any = || {
        if domain == IdDomain::RowId {
            rng.u64(..31_000)
        } else {
            rng.u64(..7) << 32 | rng.u64(..11_000)
        }
    };
    let mut random = |count| (0..count).map(|_| any()).collect::<Vec<_>>();
    for ids in [random(0), random(1), random(1), random(30), random(20_000), (0..70_000).collect()]
    {
        let (table, segment) = cold(&table, domain, 1).await;
        let set = RowSet::from(ids.clone());
        let expected = physical.iter().filter(|row| set.contains(row.0)).map(|row| row.1).collect();
        assert!(segment.locate(&table, set, None).await.unwrap() == expected, "{}", ids.len());

        let (mut located, mut mapped) = (ids.clone(), ids.clone());
        segment.locate_each(&table, &mut located, None).await.unwrap();
        segment.id_map(&table).await.unwrap().map(&mut mapped).await.unwrap();
        for ((id, located), mapped) in ids.into_iter().zip(located).zip(mapped) {
            match live.get(&id) {
                Some(&address) => assert_eq!((located, mapped), (address, id)),
                None => assert!(mapped == DROPPED && (located == DROPPED || located == id)),
            }
        }
    }
}

#[tokio::test]
async fn one_id_is_found_without_loading_spilled_sequences() {
    let mut table = table(60_000, 60_000, true).await;
    for filter in ["n % 3 = 0", "n % 3 = 1", "n % 3 = 2"] {
        table = update(&table, filter).await;
    }
    let (table, segment) = cold(&table, IdDomain::RowId, u32::MAX).await;
    let loaded = || {
        let keys = table.manifest().fragments().iter().map(|fragment| {
            let (carrier, column) = fragment.carrier(pennon_table::LineageColumn::RowId).unwrap();
            table.lineage_key(carrier, column).unwrap()
        });
        keys.filter(|key| table.session().lineage(key).is_some()).count()
    };
    let expected = RowSet::from(vec![2 << 32 | 10_000]);
    let locate = || segment.locate(&table, vec![30_001].into(), None);
    assert_eq!((locate().await.unwrap(), loaded()), (expected.clone(), 0));

    // Repeated searches load them, and then read nothing.
    for _ in 0..3 {
        assert_eq!(locate().await.unwrap(), expected);
    }
    let before = table.session().io_stats();
    assert_eq!((locate().await.unwrap(), loaded()), (expected, 3));
    assert_eq!(table.session().io_stats(), before);
}
