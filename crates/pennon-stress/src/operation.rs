//! What writers do, to a table and to the model.
//!
//! Snapshot isolation lets a delete or an update miss a row that is inserted meanwhile. Here no
//! key that they name is ever inserted, so the commits must equal a serial run in their order.

use fastrand::Rng;
use pennon::{CompactionMode, Dataset, IndexSpec, MergeMode, NewColumns, Result, Store};

use crate::model::{Model, batch};

/// The keys that a table starts with. The even ones may be deleted, and the odd ones upserted.
pub(crate) const FIRST_KEYS: i64 = 36;
pub(crate) const FRAGMENT_ROWS: u64 = 12;

/// One call of the library. Rows are pairs of a key and a value.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each is named for its call")]
pub enum Operation {
    Create(Vec<(i64, i64)>),
    Append(Vec<(i64, i64)>),
    Overwrite(Vec<(i64, i64)>),
    Delete(Vec<i64>),
    Update(Vec<i64>),
    Upsert(Vec<(i64, i64)>),
    RewriteColumn(Vec<(i64, i64)>),
    AddColumn,
    DropColumn,
    Configure,
    Index(IndexSpec),
    OptimizeIndexes,
    DropIndex,
    Compact { defer: bool, copy: bool },
    Recluster(&'static str),
    Remap,
    Trim,
    Maintain,
    Cleanup { keep: u64 },
    Restore(u64),
    Tag(u64),
}

pub(crate) fn indexes() -> [IndexSpec; 4] {
    let (btree, zones) = (IndexSpec::btree("n"), IndexSpec::zone_map("id").zone_rows(4));
    [btree, IndexSpec::bitmap("tag"), zones, IndexSpec::inverted("text")]
}

pub(crate) fn first_rows() -> Vec<(i64, i64)> {
    (0..FIRST_KEYS).map(|id| (id, id)).collect()
}

impl Operation {
    /// One of each kind, for a table at `version`. No two calls with different `number`s append
    /// the same keys or write the same values.
    pub fn all(rng: &mut Rng, number: i64, version: u64) -> Vec<Self> {
        let value = 1000 * (number + 1);
        let valued = |keys: Vec<i64>| Vec::from_iter(keys.into_iter().map(|id| (id, value + id)));
        let mut odd = || rng.choose_multiple((1..FIRST_KEYS).step_by(2), 3);
        let (mut upserted, rewritten) = (odd(), odd());
        upserted.extend(rng.choose_multiple(100..104, 2));
        // Some deletes take all that they may of a fragment.
        let deleted = match rng.bool() {
            true => rng.choose_multiple((0..FIRST_KEYS).step_by(2), 3),
            false => (0..FRAGMENT_ROWS as i64).step_by(2).collect(),
        };
        let updated = match rng.u8(..4) {
            0 => (0..FRAGMENT_ROWS as i64).collect(),
            _ => rng.choose_multiple(0..FIRST_KEYS, 4),
        };
        vec![
            Self::Append(valued((value..value + rng.i64(1..20)).collect())),
            Self::Delete(deleted),
            Self::Update(updated),
            Self::Upsert(valued(upserted)),
            Self::RewriteColumn(valued(rewritten)),
            Self::Index(rng.choice(indexes()).unwrap()),
            Self::OptimizeIndexes,
            Self::Compact { defer: rng.bool(), copy: rng.bool() },
            Self::Recluster(rng.choice(["n", "tag"]).unwrap()),
            Self::Remap,
            Self::Trim,
            Self::Maintain,
            Self::Cleanup { keep: rng.u64(1..3) },
            // The rest get in the way of most others.
            Self::Overwrite(valued((0..FIRST_KEYS).collect())),
            Self::AddColumn,
            Self::DropColumn,
            Self::Configure,
            Self::DropIndex,
            Self::Restore(version - rng.u64(..2)),
            Self::Tag(version - rng.u64(..2)),
        ]
    }

    /// How many of [`all`](Self::all), from the first, are daily work.
    pub(crate) const COMMON: usize = 13;

    /// Opens the table and does it. Gives the version that it ends on.
    pub(crate) async fn perform(&self, store: &Store) -> Result<u64> {
        if let Self::Create(rows) = self {
            let write = Dataset::write(store, batch(rows)).max_rows_per_file(FRAGMENT_ROWS);
            return Ok(write.await?.version());
        }
        let table = Dataset::open(store).await?;
        let among =
            |keys: &[i64]| format!("id IN ({})", format!("{keys:?}").trim_matches(['[', ']']));
        let merge = |rows| table.merge_insert(rows).on(["id"]).when_matched_update_all();
        let table = match self {
            Self::Create(_) => unreachable!(),
            Self::Append(rows) => {
                table.append(batch(rows)).max_rows_per_file(FRAGMENT_ROWS).await?
            }
            Self::Overwrite(rows) => table.overwrite(batch(rows)).await?,
            Self::Delete(keys) => table.delete(among(keys)).await?.dataset,
            Self::Update(keys) => {
                table.update().set("n", "n + 500").filter(among(keys)).await?.dataset
            }
            Self::Upsert(rows) => merge(batch(rows)).when_not_matched_insert_all().await?.dataset,
            Self::RewriteColumn(rows) => {
                let merge = merge(batch(rows).project(&[0, 1]).unwrap());
                merge.write_mode(MergeMode::RewriteColumns).await?.dataset
            }
            Self::AddColumn => {
                table.add_columns(NewColumns::computed([("extra", "2 * n")])).await?.dataset
            }
            Self::DropColumn => table.drop_columns(["extra"]).await?.dataset,
            Self::Configure => table.update_config([("owner", Some("ops"))]).await?,
            Self::Index(spec) => table.create_index(spec.clone()).replace(true).await?.dataset,
            Self::OptimizeIndexes => table.optimize_indexes().merge_last(2).await?.dataset,
            Self::DropIndex => table.drop_index("tag_idx").await?.dataset,
            &Self::Compact { defer, copy } => {
                let compact = table.compact().target_rows_per_fragment(2 * FRAGMENT_ROWS);
                let mode = if copy { CompactionMode::TryBinaryCopy } else { Default::default() };
                compact.defer_index_remap(defer).mode(mode).await?.dataset
            }
            &Self::Recluster(key) => {
                table.recluster([key]).target_rows_per_fragment(FRAGMENT_ROWS + 3).await?.dataset
            }
            Self::Remap => table.remap_indexes().await?.dataset,
            Self::Trim => table.trim_history().await?.dataset,
            Self::Maintain => table.maintain().await?.dataset,
            &Self::Cleanup { keep } => {
                let cleanup = table.cleanup().retain_versions(keep);
                cleanup.error_if_tagged_old_versions(false).await.map(|_| table)?
            }
            &Self::Restore(version) => table.checkout(version).await?.restore().await?,
            &Self::Tag(version) => {
                table.tags().create(&format!("v{version}"), version).await.map(|()| table)?
            }
        };
        Ok(table.version())
    }

    /// What it makes of `model`. `earlier` gives the model of a version.
    pub(crate) fn apply(&self, mut model: Model, earlier: impl Fn(u64) -> Model) -> Model {
        match self {
            Self::Create(rows) | Self::Overwrite(rows) => {
                model = Model::default();
                model.upsert(rows);
            }
            Self::Append(rows) | Self::Upsert(rows) | Self::RewriteColumn(rows) => {
                model.upsert(rows)
            }
            Self::Delete(keys) => model.rows.retain(|id, _| !keys.contains(id)),
            Self::Update(keys) => {
                let matched = model.rows.iter_mut().filter(|(id, _)| keys.contains(id));
                matched.for_each(|(_, row)| row.n += 500);
            }
            Self::AddColumn | Self::DropColumn => {
                let adds = matches!(self, Self::AddColumn);
                model.rows.values_mut().for_each(|row| row.extra = adds.then_some(2 * row.n));
                model.has_extra = adds;
            }
            &Self::Restore(version) => model = earlier(version),
            _ => {}
        }
        model
    }

    /// Whether it may take several commits, none of which changes a row.
    pub(crate) fn has_steps(&self) -> bool {
        matches!(self, Self::Compact { .. } | Self::Recluster(_) | Self::Maintain | Self::Trim)
    }
}
