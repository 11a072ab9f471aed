use futures::TryStreamExt;
use pennon::{Dataset, IndexSpec, Scan, ScanPartition, ScanStats};

use crate::{bucket, memory, pick, rows};

async fn table() -> Dataset {
    let table = Dataset::write(memory(), rows(0..30_000)).max_rows_per_file(26_000).await.unwrap();
    table.create_index(IndexSpec::bitmap("bucket")).await.unwrap();
    table.checkout_latest().await.unwrap()
}

/// Checks that the partitions give the rows with these ids in order, and gives what each cost.
async fn check(scan: Scan, most: usize, ids: impl Iterator<Item = i64>) -> Vec<ScanStats> {
    let (mut batches, mut costs) = (Vec::new(), Vec::new());
    for partition in scan.split(most).unwrap() {
        let (mut left, mut stream) = (partition.max_rows(), partition.stream().await.unwrap());
        while let Some(batch) = stream.try_next().await.unwrap() {
            left = left.checked_sub(batch.num_rows() as u64).unwrap();
            batches.push(batch);
        }
        costs.push(stream.stats());
    }
    crate::assert_rows(&batches, &pick(&rows(0..30_000), ids.map(|id| id as u64)), "partitions");
    costs
}

#[tokio::test]
async fn partitions_are_even_and_cut_large_fragments() {
    let table = table().await;
    let sizes = |scan: Scan, most| {
        scan.split(most).unwrap().iter().map(ScanPartition::max_rows).collect::<Vec<_>>()
    };
    assert_eq!(sizes(table.scan(), 4), [8192, 8192, 4096, 9520]);
    assert_eq!(sizes(table.scan(), 0), [30_000]);
    assert!(sizes(table.scan(), usize::MAX).len() <= 8);
    assert_eq!(sizes(table.scan().offset(29_990).limit(50), 4), [10]);
    assert_eq!(sizes(table.scan().fragments([]), 4), [0]);
    assert!(table.scan().filter("nothing = 1").split(4).is_err());
}

#[tokio::test]
async fn partitions_give_the_scan_and_ask_an_index_once() {
    let table = table().await;
    table.delete("id < 10 OR id % 7 = 0").await.unwrap();
    let table = table.checkout_latest().await.unwrap();
    let live = || (10..30_000).filter(|id| id % 7 > 0);
    check(table.scan(), 3, live()).await;
    for (filter, end) in [("bucket = 7", 30_000), ("bucket = 7 AND id < 20000", 20_000)] {
        let ids = live().filter(|&id| bucket(id) == 7 && id < end);
        let costs = check(table.scan().filter(filter), 3, ids).await;
        assert_eq!(costs.iter().map(|cost| cost.indices_loaded).collect::<Vec<_>>(), [1, 0, 0]);
    }
    let costs = check(table.scan().filter("id < 0"), 3, 0..0).await;
    assert_eq!(costs.iter().map(|cost| cost.rows_skipped).sum::<u64>(), 30_000);
}
