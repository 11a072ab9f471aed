//! The steps that build indexes, move rows under them, and catch them up. None changes a row.

use futures::future::try_join_all;
use pennon::{Dataset, IndexSpec, Result, UpkeepKind};

use super::History;
use super::answers::Answers;

const KINDS: [&str; 16] = [
    "build",
    "build",
    "build",
    "optimise",
    "compact eagerly",
    "compact and defer",
    "compact and defer",
    "recluster",
    "recluster",
    "recluster",
    "remap",
    "remap some",
    "trim",
    "trim",
    "maintain",
    "clean up",
];

impl History {
    /// Every index starts with a segment for each fragment, or for each two.
    pub async fn start_indexing(&mut self, seed: u64) {
        let answers = self.answers.insert(Answers::new(seed));
        for (_, spec) in answers.wanted.clone().into_iter().filter(|each| each.0 != "extra") {
            let (table, state) = self.latest();
            let create = table.create_index(spec).fragment_group_size(self.rng.usize(1..4));
            let result = create.await.map(|done| done.dataset);
            self.settle(table.version(), false, (result, vec![state])).await;
        }
    }

    pub async fn step_on_indexes(&mut self) {
        let ((latest, state), kind) = (self.latest(), self.rng.choice(KINDS).unwrap());
        let staleness = if self.rng.bool() { 1 } else { 4 };
        let table = self.pick(staleness).0;
        println!("{}: {kind}, having read {}", latest.version() + 1, table.version());
        let target = self.rng.u64(10..50);
        let result = match kind {
            "build" => self.build(&table).await,
            "optimise" => {
                let optimize = table.optimize_indexes().merge_last(self.rng.usize(..3));
                optimize.await.map(|done| done.dataset)
            }
            "compact eagerly" | "compact and defer" => {
                let compact = table.compact().target_rows_per_fragment(2 * target);
                let compact = compact.defer_index_remap(kind == "compact and defer");
                compact.await.map(|done| done.dataset)
            }
            "recluster" => {
                let key = self.rng.choice([&["n"][..], &["id"], &["s", "n"]]).unwrap();
                let recluster = table.recluster(key.to_vec()).target_rows_per_fragment(target);
                recluster.await.map(|done| done.dataset)
            }
            "remap" => remap(&table).await,
            "remap some" => self.remap_some(&table).await,
            "trim" => table.trim_history().await.map(|done| done.dataset),
            "maintain" => maintain(&table, target).await,
            _ => return self.clean_up().await,
        };
        // These cannot start again.
        let may_give_up = matches!(kind, "build" | "remap some");
        self.settle(table.version(), may_give_up, (result, vec![state])).await;
        if kind != "recluster" || !table.has_stable_row_ids() {
            assert_no_cover_lost(&latest, &self.latest().0).await;
        }
    }

    /// Some fragments of one index, in segments that may have been overtaken by now.
    async fn build(&mut self, table: &Dataset) -> Result<Dataset> {
        let wanted = &self.answers.as_ref().unwrap().wanted;
        let there =
            |(column, _): &&(&str, IndexSpec)| table.stored_schema().field(column).is_some();
        let (column, spec) = self.rng.choice(Vec::from_iter(wanted.iter().filter(there))).unwrap();
        let mut ids = Vec::from_iter(table.fragments().map(|fragment| fragment.id()));
        ids.retain(|_| self.rng.u8(..4) > 0);
        println!("  {column} of {ids:?}");
        if ids.is_empty() {
            return Ok(table.clone());
        }
        let create = table.create_index(spec.clone()).fragments(ids);
        let plan = create.fragment_group_size(self.rng.usize(1..4)).plan().await?;
        let builds = plan.tasks().iter().map(|task| task.build(table).into_future());
        Ok(table.commit_index(&plan, try_join_all(builds).await?).await?.dataset)
    }

    /// Each task is lost, done, or done twice.
    async fn remap_some(&mut self, table: &Dataset) -> Result<Dataset> {
        let mut segments = Vec::new();
        for task in table.remap_indexes().plan().await?.tasks {
            for _ in 0..self.rng.u8(..3) {
                segments.push(task.execute(table).await?);
            }
        }
        Ok(table.commit_remap(segments).await?.dataset)
    }
}

async fn remap(table: &Dataset) -> Result<Dataset> {
    let planned = table.remap_indexes().dry_run(true).await?;
    let done = table.remap_indexes().await?;
    assert_eq!(done.steps, planned.steps);
    assert_eq!(done.dataset.remap_indexes().await?.steps, []);
    Ok(done.dataset)
}

async fn maintain(table: &Dataset, target: u64) -> Result<Dataset> {
    let maintain = || table.maintain().target_rows_per_fragment(target);
    let (planned, done) = (maintain().dry_run(true).await?, maintain().await?);
    println!("{done}");
    // A dry run sees no further than the first compaction.
    let compaction = planned.steps.iter().position(|step| step.kind == UpkeepKind::Compact);
    match compaction {
        Some(last) => assert_eq!(planned.steps[..=last], done.steps[..=last]),
        None => assert_eq!(planned.steps, done.steps),
    }
    assert_eq!(done.warnings, [""; 0]);
    assert_eq!(done.dataset.rewrite_history().await?.rewrites, []);
    assert!(done.dataset.indexes().await?.iter().all(|index| index.unindexed_rows == 0));
    assert_eq!(maintain().await?.steps, []);
    Ok(done.dataset)
}

async fn assert_no_cover_lost(before: &Dataset, after: &Dataset) {
    let after = after.indexes().await.unwrap();
    for old in before.indexes().await.unwrap() {
        let new = after.iter().find(|index| index.name == old.name).unwrap();
        assert!(new.indexed_rows >= old.indexed_rows, "{old:?} became {new:?}");
    }
}
