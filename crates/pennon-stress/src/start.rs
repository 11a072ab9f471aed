//! The tables that trials start from, and what must hold of them afterwards.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use pennon::{Dataset, Error, Store};
use pollster::block_on;

use crate::Operation::{self, *};
use crate::files::Files;
use crate::model::{Model, assert_whole, batch};
use crate::operation::{FRAGMENT_ROWS, first_rows, indexes};

/// A table with a history.
#[derive(Default)]
pub struct Start {
    /// What sets it apart.
    pub name: &'static str,
    pub(crate) files: Files,
    /// Their paths, oldest first.
    pub(crate) ages: Vec<String>,
    /// By version.
    pub(crate) models: BTreeMap<u64, Model>,
}

static ALL: LazyLock<[Start; 4]> = LazyLock::new(|| {
    let [btree, bitmap, zones, text] = indexes().map(Index);
    let (deletion, more) = (Delete(vec![4, 20]), Append(vec![(90, 90), (91, 91)]));
    let compaction = Compact { defer: true, copy: false };
    let plain = [btree.clone(), bitmap.clone(), more.clone()];
    let moved = [
        btree.clone(),
        bitmap.clone(),
        text.clone(),
        Recluster("tag"),
        more.clone(),
        deletion.clone(),
    ];
    let compacted =
        [zones.clone(), bitmap.clone(), btree.clone(), deletion.clone(), compaction, AddColumn];
    [
        Start::build("indexed", false, &plain),
        Start::build("reclustered", false, &moved),
        Start::build("compacted", false, &compacted),
        Start::build(
            "spilled",
            true,
            &[btree, bitmap, zones, text, Update(vec![1, 13, 30]), more, deletion],
        ),
    ]
});

impl Start {
    /// Between them they have every kind of file.
    pub fn all() -> &'static [Self] {
        &*ALL
    }

    /// No table, and the operation that makes one.
    pub fn nothing() -> (Self, Operation) {
        (Self { name: "no table", ..Self::default() }, Create(first_rows()))
    }

    fn build(name: &'static str, lineage: bool, history: &[Operation]) -> Self {
        let (store, rows) = (Files::default().store(), first_rows());
        let write = Dataset::write(&store, batch(&rows)).max_rows_per_file(FRAGMENT_ROWS);
        let table = block_on(write.stable_row_ids(lineage).into_future()).unwrap();
        if lineage {
            let (spill, budget) = ("lance.row_lineage.spill", "lance.row_lineage.inline_max_bytes");
            let spill = table.update_config([(spill, Some("true")), (budget, Some("0"))]);
            block_on(spill.into_future()).unwrap();
        }
        let mut start = Self { name, ..Self::default() };
        start.models.insert(0, start.after(&Create(rows)));
        for operation in history {
            let version = block_on(operation.perform(&store)).unwrap();
            // Versions that were made on the way have the rows of the one before.
            start.models.insert(version - 1, start.model());
            start.models.insert(version, start.after(operation));
        }
        let mut listed = block_on(store.walk("")).unwrap();
        listed.sort_by_key(|file| file.modified);
        let ages = listed.into_iter().map(|file| file.path).collect();
        Self { files: Files::of(&store), ages, ..start }
    }

    /// Each operation that this table allows.
    pub fn operations(&self, seed: u64) -> Vec<Operation> {
        let mut all = Operation::all(&mut Rng::with_seed(seed), 0, self.version());
        let has_extra = self.model().has_extra;
        all.retain(|it| !matches!((it, has_extra), (AddColumn, true) | (DropColumn, false)));
        all
    }

    pub(crate) fn version(&self) -> u64 {
        self.models.keys().last().copied().unwrap_or(0)
    }

    pub(crate) fn model(&self) -> Model {
        self.models.values().last().cloned().unwrap_or_default()
    }

    fn after(&self, operation: &Operation) -> Model {
        operation.apply(self.model(), |version| self.models[&version].clone())
    }

    /// Checks that the table in `files` is whole, is as it was or as `operation` leaves it, and
    /// takes the next write. Gives its version, which is 0 if there is no table.
    pub(crate) fn assert_old_or_new(&self, operation: &Operation, files: &Files) -> u64 {
        block_on(self.examine(operation, &files.store()))
    }

    async fn examine(&self, operation: &Operation, store: &Store) -> u64 {
        let table = match Dataset::open(store).await {
            Err(Error::NotFound { .. }) if self.models.is_empty() => {
                assert_eq!(operation.perform(store).await.unwrap(), 1);
                return 0;
            }
            table => table.unwrap(),
        };
        let commits = table.version().checked_sub(self.version()).expect("the table went back");
        assert!(commits <= 1 || operation.has_steps(), "{commits} commits");
        let expected = if commits == 0 { self.model() } else { self.after(operation) };
        assert_eq!(Model::read(&table).await.unwrap(), expected);
        assert_whole(&table).await;
        let next = table.append(batch(&[(-1, 0)])).await.unwrap();
        assert_eq!(
            (next.version(), next.count_rows()),
            (table.version() + 1, table.count_rows() + 1)
        );
        table.version()
    }
}
