//! Scans of chosen fragments and in a chosen order, against a sorted list of ids.

use std::cmp::Reverse;

use pennon::{Dataset, Error, FragmentId, SortKey};

use crate::{bucket, ids, memory, rows};

/// Ten fragments of 1,000 ids, less every seventh id.
async fn table() -> Dataset {
    let table = Dataset::write(memory(), rows(0..10_000)).max_rows_per_file(1000).await.unwrap();
    table.delete("id % 7 = 0").await.unwrap().dataset
}

#[tokio::test]
async fn windows_of_chosen_fragments_sorted_or_not() {
    let table = table().await;
    for fragments in [vec![], vec![3, 4], vec![9, 0, 1, 2, 3, 4, 7, 6, 6]] {
        let all = fragments.iter().flat_map(|n| n * 1000..(n + 1) * 1000);
        let unsorted: Vec<i64> = all.filter(|id| id % 7 > 0 && id % 3 > 0).collect();
        let mut sorted = unsorted.clone();
        sorted.sort_by_key(|id| Reverse(bucket(*id)));

        let chosen = fragments.iter().map(|n| FragmentId(*n as u32));
        let scan = table.scan().fragments(chosen).filter("id % 3 > 0");
        let ordered = scan.clone().order_by([SortKey::new("bucket").descending(true)]);
        for (scan, expected) in [(scan, unsorted), (ordered, sorted)] {
            for (offset, limit) in [(0, 9999), (0, 0), (0, 70), (560, 700), (3500, 9), (9999, 1)] {
                let scan = scan.clone().offset(offset as u64).limit(limit as u64);
                let window: Vec<_> = expected.iter().copied().skip(offset).take(limit).collect();
                assert_eq!(scan.clone().count().await.unwrap(), window.len() as u64);
                assert_eq!(ids(scan).await, window, "{fragments:?}, {offset}, {limit}");
            }
        }
    }
}

#[tokio::test]
async fn unknown_keys_and_fragments_are_refused() {
    let table = table().await;
    assert!(table.scan().order_by(["absent"]).schema().is_err());
    let missing = table.scan().fragments([FragmentId(10)]).batches().await;
    assert!(matches!(missing, Err(Error::NotFound { .. })));
}
