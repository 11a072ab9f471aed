//! The changes that a history is made of. Each reads one version, which may be stale, and says
//! what may come of it on top of the latest.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use pennon::{Alteration, Dataset, MergeMode, NewColumns};

use super::state::{COLUMNS, Row, State, batch_of, random_rows};
use super::{History, Lineage, Outcome};

/// A step's surroundings.
pub struct Turn {
    pub table: Dataset,
    pub read: State,
    pub latest: State,
    /// The version that it would make.
    pub version: u64,
}

impl Turn {
    /// A change by filter either starts again on the latest version, or applies to the rows that
    /// matched when it read them, provided that those are `intact`.
    fn by_filter(
        &self,
        filter: &Filter,
        intact: impl Fn(&Row, &Row) -> bool,
        change: impl Fn(&mut State, i64),
    ) -> Vec<State> {
        let matching = |state: &State| {
            Vec::from_iter(state.rows.values().filter(|r| filter.holds(r)).cloned())
        };
        let stays = |old: &Row| self.latest.rows.get(&old.id).is_some_and(|now| intact(old, now));
        let as_read = Some(matching(&self.read)).filter(|rows| rows.iter().all(stays));
        let apply = |rows: Vec<Row>| {
            let mut state = self.latest.clone();
            rows.iter().for_each(|row| change(&mut state, row.id));
            state
        };
        as_read.into_iter().chain([matching(&self.latest)]).map(apply).collect()
    }
}

enum Filter {
    Every(i64),
    From(i64),
    Above(i64),
}

impl Filter {
    fn sql(&self) -> String {
        match self {
            Self::Every(step) => format!("id % {step} = 1"),
            Self::From(low) => format!("id BETWEEN {low} AND {low} + 12"),
            Self::Above(bound) => format!("n > {bound}"),
        }
    }

    fn holds(&self, row: &Row) -> bool {
        match *self {
            Self::Every(step) => row.id % step == 1,
            Self::From(low) => (low..=low + 12).contains(&row.id),
            Self::Above(bound) => row.n.is_some_and(|n| n > bound),
        }
    }
}

impl History {
    pub async fn step(&mut self) {
        const KINDS: [&str; 16] = [
            "append",
            "delete",
            "update",
            "update",
            "upsert",
            "upsert",
            "merge rows",
            "merge columns",
            "move rows",
            "rewrite columns",
            "overlay",
            "overlay",
            "columns",
            "compact",
            "compact",
            "upkeep",
        ];
        let ((latest_table, latest), kind) = (self.latest(), self.rng.choice(KINDS).unwrap());
        let staleness = if self.rng.bool() { 1 } else { 4 };
        let (table, read) = self.pick(staleness);
        let (from, version) = (table.version(), latest_table.version() + 1);
        println!("{version}: {kind}, having read {from}");
        // A source cannot follow its column to another type.
        let text = |table: &Dataset| table.stored_schema().field("s").cloned();
        let recast = text(&table) != text(&latest_table);
        let turn = Turn { table, read, latest, version };
        let (may_give_up, outcome) = match kind {
            "append" => (true, self.append(turn).await),
            "delete" => (false, self.delete(turn).await),
            "update" => (false, self.update(turn).await),
            "upsert" => (recast, self.upsert(turn).await),
            "merge rows" => (false, self.merge(turn, MergeMode::RewriteRows).await),
            "merge columns" => (false, self.merge(turn, MergeMode::RewriteColumns).await),
            "move rows" => (true, self.move_rows(turn).await),
            "rewrite columns" => (true, self.set_cells(turn, false).await),
            "overlay" => (true, self.set_cells(turn, true).await),
            "columns" => (false, self.change_columns(turn).await),
            "compact" => (false, self.compact(turn).await),
            _ => return self.upkeep().await,
        };
        self.settle(from, may_give_up, outcome).await;
    }

    fn filter(&mut self) -> Filter {
        let filter = match self.rng.u8(..3) {
            0 => Filter::Every(self.rng.i64(4..20)),
            1 => Filter::From(self.rng.i64(0..self.next_key)),
            _ => Filter::Above(self.rng.i64(85..110)),
        };
        println!("  where {}", filter.sql());
        filter
    }

    pub fn new_rows(&mut self, count: i64) -> Vec<Row> {
        self.next_key += count;
        random_rows(&mut self.rng, self.next_key - count..self.next_key)
    }

    async fn append(&mut self, mut turn: Turn) -> Outcome {
        let count = self.rng.i64(1..30);
        let rows = self.new_rows(count);
        let result = turn
            .table
            .append(source(&turn.table, &rows, &["s", "tags", "id", "n"]))
            .max_rows_per_file(20);
        rows.into_iter().for_each(|row| turn.latest.insert(row, turn.version));
        (result.await, vec![turn.latest])
    }

    async fn delete(&mut self, turn: Turn) -> Outcome {
        let filter = self.filter();
        let same_row = |old: &Row, now: &Row| old.created == now.created;
        let allowed = turn.by_filter(&filter, same_row, |state, id| drop(state.rows.remove(&id)));
        (turn.table.delete(filter.sql()).await.map(|done| done.dataset), allowed)
    }

    async fn update(&mut self, turn: Turn) -> Outcome {
        let filter = self.filter();
        let same = |old: &Row, now: &Row| (old.n, &old.s, &old.tags) == (now.n, &now.s, &now.tags);
        let change =
            |row: &mut Row| (row.n, row.s) = (row.n.map(|n| n + 7), row.n.map(|n| n.to_string()));
        let allowed =
            turn.by_filter(&filter, same, |state, id| state.patch(id, turn.version, change));
        let update = turn.table.update().set("n", "n + 7").set("s", "n").filter(filter.sql());
        (update.await.map(|done| done.dataset), allowed)
    }

    /// Some of the keys were deleted, and some were inserted after the version that it reads.
    async fn upsert(&mut self, mut turn: Turn) -> Outcome {
        let keys = self.rng.choose_multiple(0..self.next_key, 12);
        let mut rows = random_rows(&mut self.rng, keys);
        rows.extend(self.new_rows(3));
        self.rng.shuffle(&mut rows);
        let merge = turn.table.merge_insert(source(&turn.table, &rows, &COLUMNS[..4])).on(["id"]);
        for row in rows {
            match turn.latest.rows.contains_key(&row.id) {
                true => turn.latest.patch(row.id, turn.version, |old| {
                    (old.n, old.s, old.tags) = (row.n, row.s, row.tags)
                }),
                false => turn.latest.insert(row, turn.version),
            }
        }
        let merged = merge.when_matched_update_all().when_not_matched_insert_all().await;
        (merged.map(|done| done.dataset), vec![turn.latest])
    }

    async fn merge(&mut self, mut turn: Turn, mode: MergeMode) -> Outcome {
        let keys = self.rng.choose_multiple(turn.read.rows.keys().copied(), 6);
        let rows = random_rows(&mut self.rng, keys);
        let merge = turn.table.merge_insert(batch_of(&rows, &["n", "id"])).on(["id"]);
        rows.iter().for_each(|row| turn.latest.patch(row.id, turn.version, |old| old.n = row.n));
        let merged = merge.when_matched_update_all().write_mode(mode).await;
        (merged.map(|done| done.dataset), vec![turn.latest])
    }

    /// The schema may not be stale, since the same change cannot be made twice.
    async fn change_columns(&mut self, turn: Turn) -> Outcome {
        let since = self.versions.range(turn.table.version()..);
        let steady = since
            .map(|(_, (table, _))| table)
            .all(|t| t.stored_schema() == turn.table.stored_schema());
        let table = if steady { turn.table } else { self.latest().0 };
        let (mut state, choice) = (turn.latest, self.rng.u8(..3));
        let mut rewrite = |change: fn(&mut Row), stamped: bool| {
            for row in state.rows.values_mut() {
                change(row);
                row.updated = if stamped { turn.version } else { row.updated };
            }
        };
        let had_extra = table.stored_schema().field("extra").is_some();
        let changed = match (choice, had_extra) {
            (0, _) => {
                rewrite(|_| {}, true);
                let is_large = table.schema().unwrap().field(2).data_type() == &DataType::LargeUtf8;
                let to = if is_large { DataType::Utf8 } else { DataType::LargeUtf8 };
                table.alter_columns([Alteration::new("s").cast(to)]).await
            }
            (_, true) => {
                rewrite(|row| row.extra = None, false);
                table.drop_columns(["extra"]).await
            }
            (1, false) => {
                rewrite(|row| row.extra = row.n.map(|n| 2 * n), true);
                table.add_columns(NewColumns::computed([("extra", "2 * n")])).await
            }
            (_, false) => {
                let schema = Schema::new(vec![Field::new("extra", DataType::Int64, true)]);
                table.add_columns(NewColumns::nulls(Arc::new(schema))).await
            }
        };
        state.has_extra = had_extra == (choice == 0);
        (changed.map(|done| done.dataset), vec![state])
    }

    async fn compact(&mut self, turn: Turn) -> Outcome {
        let compact = turn.table.compact().target_rows_per_fragment(self.rng.u64(15..80));
        (compact.await.map(|done| done.dataset), vec![turn.latest])
    }

    async fn upkeep(&mut self) {
        match self.rng.u8(..3) {
            0 => {
                let (table, state) = self.pick(usize::MAX);
                println!("  restore {}", table.version());
                let latest = self.latest().0.version();
                self.settle(latest, false, (table.restore().await, vec![state])).await;
                self.restored = self.latest().0.version();
            }
            1 if self.lineage == Lineage::Mixed => {
                let on = self.rng.bool();
                self.set_spilling(on).await;
            }
            _ => self.clean_up().await,
        }
    }

    pub async fn clean_up(&mut self) {
        let (kept, table) = (self.rng.usize(1..6), self.latest().0);
        println!("  keep {kept} versions");
        let cleanup = table.cleanup().retain_versions(kept as u64).delete_unverified(true);
        let gone = self.versions.len().saturating_sub(kept);
        assert_eq!(cleanup.await.unwrap().old_versions, gone as u64);
        (0..gone).for_each(|_| drop(self.versions.pop_first()));
        let oldest = self.versions.first_key_value().unwrap().1.clone();
        self.revisit(&oldest).await;

        let mut named = BTreeSet::new();
        for (table, _) in self.versions.values() {
            let rewrites = table.rewrite_history().await.unwrap().rewrites;
            named.extend(rewrites.into_iter().filter_map(|rewrite| Some(rewrite.row_map?.0)));
        }
        let files = table.store().walk("_fri").await.unwrap();
        let found = files.iter().map(|file| file.path.split('/').nth(1).unwrap().to_owned());
        assert_eq!(BTreeSet::from_iter(found), named, "the row maps");
    }

    pub async fn set_spilling(&mut self, on: bool) {
        let (table, state) = self.latest();
        let budget = if self.lineage == Lineage::Spilled { "0" } else { "30" };
        let settings = [
            ("lance.row_lineage.spill", Some(if on { "true" } else { "false" })),
            ("lance.row_lineage.inline_max_bytes", Some(budget)),
        ];
        self.settle(table.version(), false, (table.update_config(settings).await, vec![state]))
            .await;
    }
}

/// `rows` in the types that the table has.
pub fn source(table: &Dataset, rows: &[Row], columns: &[&str]) -> arrow_array::RecordBatch {
    let (schema, given) = (table.schema().unwrap(), batch_of(rows, columns));
    let column = |&name: &&str| {
        let wanted = schema.field_with_name(name).unwrap().data_type();
        (name.to_owned(), arrow_cast::cast(&given[name], wanted).unwrap(), true)
    };
    arrow_array::RecordBatch::try_from_iter_with_nullable(columns.iter().map(column)).unwrap()
}
