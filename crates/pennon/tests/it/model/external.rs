//! Changes that an engine assembles. They cannot start again, so a stale one lands or gives up.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use pennon::engine::{
    LineageColumn, Operation, Placement, RoaringBitmap, Sequence, Update, UpdateMode,
};
use pennon::{Dataset, Error, Fragment};

use super::state::{COLUMNS, batch_of, numbers};
use super::steps::{Turn, source};
use super::{History, Outcome};

/// Some live rows of one fragment, by ascending offset.
struct Chosen {
    fragment: Fragment,
    offsets: RoaringBitmap,
    keys: Vec<i64>,
    row_ids: Vec<u64>,
}

async fn commit(read: &Dataset, operation: Operation) -> pennon::Result<Dataset> {
    let commit = Dataset::commit(read.store(), operation).read_version(read.version());
    commit.allow_overlays(true).session(read.session()).await
}

impl History {
    async fn choose(&mut self, table: &Dataset) -> Option<Chosen> {
        let fragment = self.rng.choice(table.fragments())?;
        let count = self.rng.usize(1..5);
        let mut positions = self.rng.choose_multiple(0..fragment.count_rows(), count);
        positions.sort_unstable();
        let rows = fragment.take(positions).columns(["id", "_rowid", "_rowaddr"]).await.unwrap();
        let keys = rows["id"].as_primitive::<Int64Type>().values().to_vec();
        println!("  keys {keys:?} of fragment {}", fragment.id());
        let offsets = numbers(&rows, "_rowaddr").iter().map(|&address| address as u32).collect();
        Some(Chosen { fragment, offsets, keys, row_ids: numbers(&rows, "_rowid") })
    }

    /// Moves rows with a new `n`, and inserts one in the same fragment.
    pub async fn move_rows(&mut self, mut turn: Turn) -> Outcome {
        let Some(chosen) = self.choose(&turn.table).await else {
            return (Ok(turn.table), vec![turn.latest]);
        };
        let mut rows = Vec::from_iter(chosen.keys.iter().map(|key| turn.read.rows[key].clone()));
        for row in &mut rows {
            row.n = Some(self.rng.i64(0..120));
            turn.latest.patch(row.id, turn.version, |old| old.n = row.n);
        }
        rows.extend(self.new_rows(1));
        turn.latest.insert(rows[rows.len() - 1].clone(), turn.version);

        let mut update = Update::default();
        match chosen.fragment.delete_rows(chosen.offsets).await.unwrap() {
            Some(rest) => update.updated_fragments.push(rest),
            None => update.removed_fragments.push(chosen.fragment.id()),
        }
        let columns = &COLUMNS[..4 + usize::from(turn.read.has_extra)];
        let staged = turn.table.append(source(&turn.table, &rows, columns)).stage().await.unwrap();
        update.new_fragments = staged.fragments;
        if turn.table.has_stable_row_ids() {
            let ids = Sequence::from_values(&chosen.row_ids).encode(LineageColumn::RowId);
            let moved = &mut update.new_fragments[0];
            *moved = moved.with_lineage(LineageColumn::RowId, Placement::Inline(ids));
        }
        (commit(&turn.table, Operation::Update(update)).await, vec![turn.latest])
    }

    /// Gives cells of some columns new values in place.
    pub async fn set_cells(&mut self, mut turn: Turn, as_overlay: bool) -> Outcome {
        let Some(Chosen { fragment, offsets, keys, .. }) = self.choose(&turn.table).await else {
            return (Ok(turn.table), vec![turn.latest]);
        };
        let mut rows = super::state::random_rows(&mut self.rng, keys);
        let columns = self.rng.choice([&["n"][..], &["s"], &["s", "n"], &["tags"]]).unwrap();
        for row in &mut rows {
            // Beyond the statistics of the files that were written first.
            row.n = row.n.map(|n| n + 50);
            // The key may belong to another row by now.
            let created = turn.read.rows[&row.id].created;
            if turn.latest.rows.get(&row.id).is_some_and(|now| now.created == created) {
                turn.latest.patch(row.id, turn.version, |old| {
                    old.n = if columns.contains(&"n") { row.n } else { old.n };
                    old.s = if columns.contains(&"s") { row.s.clone() } else { old.s.take() };
                    if columns.contains(&"tags") {
                        old.tags.clone_from(&row.tags);
                    }
                });
            }
        }
        let data = batch_of(&rows, columns);
        let operation = if as_overlay {
            let overlay = fragment.write_overlay(&offsets, data).await.unwrap();
            Operation::data_overlay(vec![(fragment.id(), overlay)])
        } else {
            let rewritten = fragment.rewrite_columns(&offsets, data).await.unwrap();
            let mut update = Update::default();
            update.mode = UpdateMode::RewriteColumns;
            update.fields_modified = rewritten.fields_modified;
            update.updated_fragments.push(rewritten.fragment);
            update.patched_offsets.insert(fragment.id(), offsets);
            Operation::Update(update)
        };
        match commit(&turn.table, operation).await {
            // The format allows no overlay beside the history of a recluster.
            Err(Error::Unsupported { message }) if message.contains("cannot take overlays") => {
                let (table, state) = self.latest();
                assert_ne!(table.rewrite_history().await.unwrap().rewrites, []);
                (Ok(table), vec![state])
            }
            result => (result, vec![turn.latest]),
        }
    }
}
