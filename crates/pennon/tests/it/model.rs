//! Random histories, applied to a table and to a plain map. `PENNON_MODEL_SEEDS=100..500` runs
//! other seeds.

mod answers;
mod external;
mod indexes;
mod state;
mod steps;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use pennon::{Dataset, Error};
use rstest::rstest;

use self::answers::Answers;
use self::state::{COLUMNS, Identities, State};
use crate::memory;

const STEPS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lineage {
    None,
    Inline,
    /// Every sequence that can spill does.
    Spilled,
    /// Spilling is turned on and off along the way.
    Mixed,
}

struct History {
    rng: Rng,
    lineage: Lineage,
    /// Every version that is still there, with the handle that it was committed as.
    versions: BTreeMap<u64, (Dataset, State)>,
    identities: Identities,
    /// No key from here on has been used.
    next_key: i64,
    /// The last restore. No change from before it can land.
    restored: u64,
    /// Set if the history has indexes, and the steps that go with them.
    answers: Option<Answers>,
}

/// A step's result, and the states that the table may then be in.
type Outcome = (pennon::Result<Dataset>, Vec<State>);

impl History {
    async fn new(seed: u64, lineage: Lineage) -> Self {
        let (mut rng, mut state) = (Rng::with_seed(seed), State::default());
        let rows = state::random_rows(&mut rng, 0..60);
        let file_version = ["2.0", "2.1", "2.2"][seed as usize % 3].parse().unwrap();
        let write = Dataset::write(memory(), state::batch_of(&rows, &COLUMNS[..4]));
        let write = write.max_rows_per_file(20).file_version(file_version);
        let table = write.stable_row_ids(lineage != Lineage::None).await.unwrap();
        rows.into_iter().for_each(|row| state.insert(row, 1));
        let versions = BTreeMap::from([(1, (table, state))]);
        let identities = Identities::default();
        Self { rng, lineage, versions, identities, next_key: 60, restored: 0, answers: None }
    }

    fn latest(&self) -> (Dataset, State) {
        self.versions.last_key_value().unwrap().1.clone()
    }

    /// One of the last `within` versions.
    fn pick(&mut self, within: usize) -> (Dataset, State) {
        let back = self.rng.usize(..within.min(self.versions.len()));
        self.versions.values().nth_back(back).unwrap().clone()
    }

    /// Finds the table in one of the allowed states, and notes that.
    async fn settle(&mut self, read: u64, may_give_up: bool, (result, mut allowed): Outcome) {
        let (before, unchanged) = self.latest();
        let table = match result {
            // A stale change that found nothing to do gives the version that it read.
            Ok(table) if table.version() < before.version() => before.clone(),
            Ok(table) => table,
            Err(Error::Conflict { retryable, message }) => {
                println!("  {message}");
                assert!(read < before.version(), "nobody else has committed");
                assert!(may_give_up || !retryable && read < self.restored, "it should land");
                allowed = vec![unchanged.clone()];
                before.checkout_latest().await.unwrap()
            }
            Err(error) => panic!("{error}"),
        };
        assert_eq!(table.latest_version().await.unwrap(), table.version());
        let found = self.identities.read(&table).await;
        let state = allowed.iter().find(|state| found == state.seen_in(&table)).cloned();
        let state = state.unwrap_or_else(|| panic!("{}", found.differences(&allowed[0])));
        self.ask(&table, &state).await;
        // Upkeep may make several versions, none of which changes a row.
        for version in before.version() + 1..table.version() {
            let between = table.checkout(version).await.unwrap();
            self.versions.insert(version, (between, unchanged.clone()));
        }
        self.versions.insert(table.version(), (table, state));
    }

    /// Reads a version again, with nothing cached.
    async fn revisit(&mut self, (table, state): &(Dataset, State)) {
        let table = Dataset::open(table.store()).version(table.version()).await.unwrap();
        let (found, expected) = (self.identities.read(&table).await, state.seen_in(&table));
        assert!(found == expected, "{table:?}: {}", found.differences(&expected));
        self.ask(&table, state).await;
    }

    async fn verify(&self) {
        let report = self.latest().0.verify().all_versions(true).await.unwrap();
        assert_eq!((report.damaged, report.without_checksums), (vec![], vec![]));
    }

    async fn ask(&mut self, table: &Dataset, state: &State) {
        if let Some(answers) = &mut self.answers {
            answers.check(table, state).await;
        }
    }
}

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(chosen) = std::env::var("PENNON_MODEL_SEEDS") else { return default };
    let (first, end) = chosen.split_once("..").expect("a range such as 100..500");
    first.parse().unwrap()..end.parse().unwrap()
}

#[rstest]
#[case(Lineage::None, 0..2)]
#[case(Lineage::Inline, 2..4)]
#[case(Lineage::Spilled, 4..6)]
#[case(Lineage::Mixed, 6..8)]
#[tokio::test]
async fn any_history_agrees_with_a_map(#[case] lineage: Lineage, #[case] default: Range<u64>) {
    for seed in seeds(default) {
        println!("seed {seed}, lineage {lineage:?}");
        let mut history = History::new(seed, lineage).await;
        if matches!(lineage, Lineage::Spilled | Lineage::Mixed) {
            history.set_spilling(true).await;
        }
        for _ in 0..STEPS {
            history.step().await;
        }
        for version in history.versions.clone().values() {
            history.revisit(version).await;
        }
        history.verify().await;
    }
}

#[rstest]
#[case(Lineage::None, 0..2)]
#[case(Lineage::None, 2..4)]
#[case(Lineage::Inline, 4..5)]
#[case(Lineage::Mixed, 5..6)]
#[tokio::test]
async fn indexed_answers_agree_with_a_map(#[case] lineage: Lineage, #[case] default: Range<u64>) {
    for seed in seeds(default) {
        println!("seed {seed}, lineage {lineage:?}");
        let mut history = History::new(seed, lineage).await;
        history.start_indexing(seed).await;
        for _ in 0..STEPS {
            match history.rng.bool() {
                true => history.step().await,
                false => history.step_on_indexes().await,
            }
        }
        let last = history.latest();
        history.revisit(&last).await;
        history.verify().await;
        history.answers.unwrap().assert_every_kind_served();
    }
}
