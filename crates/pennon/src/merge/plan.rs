//! What stays the same from try to try: the settings, the source and its keys.

use std::collections::HashSet;

use futures::TryStreamExt;
use pennon_expr::Expr;
use pennon_format::{Field, Schema};

use super::condition::Condition;
use super::index::KeyIndex;
use super::key::{Extent, Key};
use super::spool::Spool;
use super::{Matched, MergeMode, Missing, Settings};
use crate::commit::Change;
use crate::names;
use crate::write::Shape;
use crate::{Dataset, Error, Result, Source};

const KEYS_AT_ONCE: usize = 1 << 18;
/// Keys are looked up in an index if they are this few, or the table has so many rows for each.
const FEW_KEYS: u64 = 64;
const ROWS_PER_KEY: u64 = 8192;

pub(super) struct Plan {
    pub(super) settings: Settings,
    /// The table's fields that the source has.
    pub(super) given: Schema,
    pub(super) key: Key,
    pub(super) spool: Spool,
    pub(super) index: KeyIndex,
    /// Passes at least the rows that can match.
    pub(super) filter: Option<Expr>,
    /// Does so too, by naming keys that an index of the table can look up.
    pub(super) lookup: Option<Expr>,
}

impl Plan {
    /// Refuses what is wrong whatever the rows are, and then reads the source.
    pub(super) async fn new(table: &Dataset, source: Source, settings: Settings) -> Result<Self> {
        Change::new(table)?;
        let mut relaxed = Schema::clone(table.manifest().schema());
        relax(&mut relaxed.fields, source.schema().fields());
        let version = settings.file_version.unwrap_or(table.file_version());
        let shape = Shape::matching(source.schema(), &relaxed, version)?;
        let given = shape.schema.clone();
        let key = Key::new(table, settings.on.as_deref(), &given)?;
        let mut index = KeyIndex::new(&key.types())?;
        settings.check(table, &given, &key)?;

        let spool = Spool::fill(source, shape, settings.memory_bytes).await?;
        let (mut batches, mut extent) =
            (spool.scan(key.columns().collect()).await?, Extent::default());
        let mut listed = match settings.use_indices {
            true => key.indexed_part(table).await?.map(|part| (part, Vec::new())),
            false => None,
        };
        let most_listed = FEW_KEYS.max(table.count_rows() / ROWS_PER_KEY);
        while let Some(batch) = batches.try_next().await? {
            for start in (0..batch.num_rows()).step_by(KEYS_AT_ONCE) {
                let keys =
                    key.of(&batch.slice(start, KEYS_AT_ONCE.min(batch.num_rows() - start)))?;
                index.add(&keys)?;
                extent.widen(&keys)?;
                listed = listed.filter(|_| index.len() as u64 <= most_listed);
                listed.iter_mut().for_each(|(part, values)| values.push(keys[*part].clone()));
                // A source in memory never waits, and the caller may want to cancel.
                crate::tasks::yield_now().await;
            }
        }
        let lookup = listed.map(|(part, values)| key.among(part, &values)).transpose()?;
        Ok(Self { filter: key.within(&extent)?, lookup, settings, given, key, spool, index })
    }

    /// Refuses a later version in which a column of the source is no longer what it was.
    pub(super) fn check_columns(&self, table: &Dataset) -> Result<()> {
        let now: HashSet<_> =
            table.manifest().schema().walk().map(|it| (it.id, &it.name)).collect();
        let stays = |given: &Field| now.contains(&(given.id, &given.name));
        let Some(gone) = self.given.walk().find(|given| !stays(given)) else { return Ok(()) };
        let reason = format!("column {:?} was altered or dropped during the merge", gone.name);
        Err(Error::conflict(table.store(), reason, false))
    }

    /// Refuses a source that lacks what a new row must have.
    pub(super) fn check_insertable(&self, table: &Dataset) -> Result<()> {
        let version = self.settings.file_version.unwrap_or(table.file_version());
        Shape::matching(&self.spool.schema, table.manifest().schema(), version).map(drop)
    }

    /// The table's columns that the source lacks, or lacks members of.
    pub(super) fn incomplete<'a>(&self, table: &'a Dataset) -> Vec<&'a Field> {
        let given = names::by_name(&self.given.fields);
        let is_whole = |field: &Field| {
            given.get(&*field.name).is_some_and(|f| f.walk().count() == field.walk().count())
        };
        table.manifest().schema().fields.iter().filter(|field| !is_whole(field)).collect()
    }
}

impl Settings {
    pub(super) fn only_updates(&self) -> bool {
        !self.insert
            && matches!((&self.matched, &self.missing), (Matched::Update(_), Missing::Keep))
    }

    fn check(&self, table: &Dataset, given: &Schema, key: &Key) -> Result<()> {
        if !self.insert && matches!((&self.matched, &self.missing), (Matched::Keep, Missing::Keep))
        {
            return Err(Error::invalid("the merge neither updates, inserts nor deletes"));
        }
        if self.mode == MergeMode::RewriteColumns {
            let refuse =
                |why| Err(Error::invalid(format_args!("a merge that rewrites columns {why}")));
            if !self.only_updates() {
                return refuse("can only update matched rows; to insert or delete, rewrite rows");
            }
            if given.fields.iter().all(|field| key.fields.contains(&field.id)) {
                return refuse("needs a column in the source besides the key");
            }
        }
        if let Matched::Update(condition) = &self.matched {
            check_items(&given.fields, &table.manifest().schema().fields)?;
            condition.as_ref().map(|each| Condition::new(table, given, each)).transpose()?;
        }
        if let Missing::Delete(Some(filter)) = &self.missing {
            table.scan().nested_columns([""; 0]).filter(filter.clone()).schema()?;
        }
        Ok(())
    }
}

/// Makes nullable what `given` lacks. Only a row that is inserted needs it, which is checked later.
fn relax(table: &mut [Field], given: &arrow_schema::Fields) {
    let places = names::places(given);
    for field in table {
        match places.get(&*field.name).map(|&place| given[place].data_type()) {
            Some(arrow_schema::DataType::Struct(members)) => relax(&mut field.children, members),
            Some(_) => {}
            None => field.nullable = true,
        }
    }
}

/// An updated row keeps the members that the source lacks, which has no meaning inside a list.
fn check_items(given: &[Field], table: &[Field]) -> Result<()> {
    let given = names::by_name(given);
    for stored in table {
        let Some(given) = given.get(&*stored.name).filter(|it| it.id == stored.id) else {
            continue;
        };
        if stored.logical_type == "struct" {
            check_items(&given.children, &stored.children)?;
        } else if given.walk().count() != stored.walk().count() {
            return Err(Error::invalid(format_args!(
                "the items of {:?} lack members in the source, which an update would lose",
                stored.name
            )));
        }
    }
    Ok(())
}
