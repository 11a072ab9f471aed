//! The requests that wait for each other in an object store, and what may happen in between.

use std::sync::Arc;
use std::time::Duration;

use pennon::{Dataset, Error, IndexSpec, Store};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::faulty::{Faulty, Request};
use crate::{ids, rows};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const COMMIT: [&str; 2] = ["get _versions, list _versions", "put _versions"];

/// A table whose requests are answered when the test says so.
struct Stage {
    faulty: Arc<Faulty>,
    table: Dataset,
    /// The same table, as others see it.
    others: Dataset,
    requests: mpsc::UnboundedReceiver<Request>,
}

impl Stage {
    async fn new(count: i64) -> Self {
        let faulty = Arc::new(Faulty::default());
        let direct = Store::from_object_store(faulty.inner.clone(), "t");
        let others = Dataset::write(direct, rows(0..count)).await.unwrap();
        let (_, requests) = mpsc::unbounded_channel();
        let mut stage = Self { faulty, table: others.clone(), others, requests };
        stage.reopen().await;
        stage
    }

    /// Takes the latest version, with nothing cached.
    async fn reopen(&mut self) {
        *self.faulty.gate.lock().unwrap() = None;
        let store = Store::from_object_store(self.faulty.clone(), "t");
        self.table = Dataset::open(store).await.unwrap();
        let gate;
        (gate, self.requests) = mpsc::unbounded_channel();
        *self.faulty.gate.lock().unwrap() = Some(gate);
    }

    /// Waits until all requests of `round` are under way together. Dropping them answers them.
    async fn hold(&mut self, round: &str) -> Vec<Request> {
        let mut held = Vec::new();
        for _ in round.split(", ") {
            held.extend(timeout(PATIENCE, self.requests.recv()).await.ok().flatten());
        }
        held.sort_by(|a, b| a.0.cmp(&b.0));
        assert_eq!(Vec::from_iter(held.iter().map(|request| &*request.0)).join(", "), round);
        held
    }

    async fn answer(&mut self, rounds: &[&str]) {
        for round in rounds {
            self.hold(round).await;
        }
    }

    /// Runs `work`, which may wait for these rounds and for nothing else.
    async fn expect<T>(&mut self, work: impl IntoFuture<Output = T>, rounds: &[&str]) -> T {
        let work = timeout(PATIENCE, work.into_future());
        tokio::join!(work, self.answer(rounds)).0.expect("it waits for another round")
    }

    fn open_gate(&mut self) {
        *self.faulty.gate.lock().unwrap() = None;
        while self.requests.try_recv().is_ok() {}
    }

    /// Others commit versions 2 and 3.
    async fn overtake(&self) -> Dataset {
        self.others.append(rows(1..2)).await.unwrap().append(rows(2..3)).await.unwrap()
    }
}

#[tokio::test]
async fn an_append_waits_three_times_and_not_for_its_hint() {
    let mut stage = Stage::new(1).await;
    let append = stage.table.append(rows(1..2));
    stage.expect(append, &["put _transactions, put data", COMMIT[0], COMMIT[1]]).await.unwrap();
    stage.answer(&["put hint"]).await;
}

#[tokio::test]
async fn a_delete_and_an_update_send_their_files_together() {
    let mut stage = Stage::new(10).await;
    let rounds = ["get data", "put _deletions, put _transactions", COMMIT[0], COMMIT[1]];
    stage.expect(stage.table.delete("id = 3"), &rounds).await.unwrap();

    let mut stage = Stage::new(10).await;
    let rounds = ["get data", "put _deletions, put _transactions, put data", COMMIT[0], COMMIT[1]];
    let update = stage.table.update().set("bucket", "0").filter("id = 3");
    stage.expect(update, &rounds).await.unwrap();
}

#[tokio::test]
async fn an_old_snapshot_reads_what_it_missed_in_one_round() {
    let mut stage = Stage::new(1).await;
    stage.overtake().await;
    let (files, missed) = ("put _transactions, put data", "get _versions, get _versions");
    let rounds = [files, COMMIT[0], missed, COMMIT[1]];
    stage.expect(stage.table.append(rows(3..4)), &rounds).await.unwrap();
}

#[tokio::test]
async fn a_notice_that_no_manifest_names_goes() {
    let latest = Stage::new(1).await.overtake().await.compact().await.unwrap().dataset;
    let files = latest.store().list("_transactions").await.unwrap();
    assert_eq!((files.len(), latest.version()), (4, 4));
}

#[tokio::test]
async fn a_small_file_is_read_once() {
    let mut stage = Stage::new(1000).await;
    let taken = stage.expect(stage.table.take([7]), &["get data"]).await;
    assert_eq!(taken.unwrap(), rows(7..8));
    assert_eq!(stage.expect(ids(stage.table.scan()), &[]).await, Vec::from_iter(0..1000));
    let stored = stage.others.store().walk("data").await.unwrap()[0].size;
    assert!(stage.table.session().cached_bytes() > stored);
}

#[tokio::test]
async fn deletions_are_read_together_with_their_file() {
    let mut stage = Stage::new(10).await;
    stage.others.delete("id = 3").await.unwrap();
    let rounds = ["get _deletions, get data"];
    stage.reopen().await;
    assert_eq!(stage.expect(stage.table.take([3]), &rounds).await.unwrap(), rows(4..5));
    stage.reopen().await;
    assert_eq!(stage.expect(ids(stage.table.scan()), &rounds).await.len(), 9);
    stage.reopen().await;
    let few = stage.table.scan().filter("id < 5");
    assert_eq!(stage.expect(ids(few), &rounds).await, [0, 1, 2, 4]);
}

#[tokio::test]
async fn the_files_of_a_btree_are_opened_together() {
    let mut stage = Stage::new(1000).await;
    stage.others.create_index(IndexSpec::btree("id")).await.unwrap();
    stage.reopen().await;
    let lookup = ids(stage.table.scan().filter("id = 7"));
    assert_eq!(stage.expect(lookup, &["get _indices, get _indices", "get data"]).await, [7]);
}

#[tokio::test]
async fn a_new_file_that_fails_late_is_not_committed() {
    let mut stage = Stage::new(1).await;
    let append = tokio::spawn(stage.table.append(rows(1..2)).into_future());
    let mut held = stage.hold("put _transactions, put data").await;
    stage.open_gate();
    held.pop().unwrap().1.send(()).unwrap();
    drop(held);
    assert!(matches!(append.await.unwrap(), Err(Error::Io { .. })));
    assert_eq!(stage.others.latest_version().await.unwrap(), 1);
    assert_eq!(stage.others.store().list("_transactions").await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_cleanup_in_any_round_leaves_no_gap_to_land_in() {
    let rounds = ["put _transactions, put data", COMMIT[0], COMMIT[1]];
    for round in 0..rounds.len() {
        let mut stage = Stage::new(1).await;
        let append = tokio::spawn(stage.table.append(rows(3..4)).into_future());
        stage.answer(&rounds[..round]).await;
        let held = stage.hold(rounds[round]).await;
        stage.overtake().await.cleanup().retain_versions(1).await.unwrap();
        stage.open_gate();
        drop(held);
        match (round, append.await.unwrap()) {
            (0, Err(Error::Conflict { retryable: true, .. })) => {}
            (1.., Ok(table)) => assert_eq!(ids(table.scan()).await, [0, 1, 2, 3]),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn a_slow_attempt_lists_again() {
    let mut stage = Stage::new(1).await;
    let append = tokio::spawn(stage.table.append(rows(3..4)).into_future());
    stage.answer(&["put _transactions, put data"]).await;
    let base = stage.hold(COMMIT[0]).await.swap_remove(0);
    tokio::time::sleep(Duration::from_millis(5100)).await;
    // As pylance's cleanup would, whatever commits are in progress.
    let latest = stage.overtake().await;
    latest.store().delete("_versions/18446744073709551613.manifest").await.unwrap();
    stage.open_gate();
    drop(base);
    let lost = append.await.unwrap();
    assert!(matches!(lost, Err(Error::Conflict { retryable: true, .. })), "{lost:?}");
}

#[tokio::test]
async fn a_warm_scan_reads_a_fragment_of_several_batches_in_one_request() {
    let mut stage = Stage::new(300_000).await;
    stage.open_gate();
    stage.table.scan().batches().await.unwrap();
    let mut scan = stage.table.scan().columns(["id"]).stream().await.unwrap();
    let mut sizes = Vec::new();
    while let Some(batch) = futures::TryStreamExt::try_next(&mut scan).await.unwrap() {
        sizes.push(batch.num_rows());
    }
    assert_eq!(sizes, [65_536, 65_536, 65_536, 65_536, 37_856]);
    assert_eq!(scan.stats().io.reads, 1);
}
