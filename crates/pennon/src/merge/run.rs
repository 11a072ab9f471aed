//! One try at a merge: join, write, and commit unless another writer has added one of our new keys.

use std::sync::{Arc, Mutex};

use arrow_schema::DataType;
use futures::TryStreamExt;
use futures::future::join;
use pennon_table::{DataFile, Fragment, KeyFilter, Operation, Update};

use super::Merged;
use super::join::{Joined, addresses};
use super::plan::Plan;
use super::spool::Pieces;
use crate::commit::Change;
use crate::tasks::lock;
use crate::{Dataset, Error, Result};

/// What is left to commit.
pub(super) struct Written {
    pub(super) update: Update,
    /// The source's rows that are inserted, ascending.
    inserts: Arc<[u32]>,
}

impl Plan {
    pub(super) async fn run(self: Arc<Self>, change: Change) -> Result<Merged> {
        let (mut merged, written) = self.write(change.clone()).await?;
        let Some(Written { update, inserts }) = written else { return Ok(merged) };
        let plan = self.clone();
        let commit =
            change.commit(Operation::Update(update)).message(self.settings.message.clone());
        // A failed check ends the commit, so a version that was handed to one has passed it.
        let seen = Mutex::new(change.base().clone());
        let guard = move |latest: Dataset| {
            let mut seen = lock(&seen);
            let seen = std::mem::replace(&mut *seen, latest.clone());
            plan.clone().check_still_new(inserts.clone(), seen, latest)
        };
        merged.dataset = commit.guard(guard).await?;
        Ok(merged)
    }

    /// Joins, and writes files unless this is a dry run or no row changes.
    pub(super) async fn write(
        self: &Arc<Self>,
        mut change: Change,
    ) -> Result<(Merged, Option<Written>)> {
        let (table, settings) = (change.base().clone(), &self.settings);
        self.check_columns(&table)?;
        let joined = self.join(&table).await?;
        let merged = Merged {
            dataset: table.clone(),
            inserted: joined.inserts.len() as u64,
            updated: joined.updates.len() as u64,
            deleted: joined.deletes.len(),
        };
        if merged.inserted > 0 {
            self.check_insertable(&table)?;
        }
        if settings.dry_run || merged.inserted + merged.updated + merged.deleted == 0 {
            return Ok((merged, None));
        }

        if let Some(version) = settings.file_version {
            change.files.options.version = version;
        }
        let inserts = Arc::<[u32]>::from(&joined.inserts[..]);
        let mut update = match self.prefers_columns(&table, &joined.updates) {
            true => self.write_columns(&change, &joined.updates).await?,
            false => self.move_rows(&change, joined).await?,
        };
        update.inserted_keys = self.key_filter(&inserts).await?;
        Ok((merged, Some(Written { update, inserts })))
    }

    async fn move_rows(self: &Arc<Self>, change: &Change, joined: Joined) -> Result<Update> {
        let Joined { updates, inserts, mut deletes } = joined;
        updates.chunks(1 << 16).for_each(|pairs| deletes.add(&addresses(pairs)));
        // Both run to their end, so that no file appears after a failure has been cleaned up.
        let (written, deleted) =
            join(self.write_rows(change, updates, inserts), change.delete_rows(deletes)).await;
        let (mut update, written, deleted) = (Update::default(), written?, deleted?);
        update.new_fragments = written;
        (update.updated_fragments, update.removed_fragments) = (deleted.updated, deleted.removed);
        let schema = change.base().manifest().schema();
        update.fields_assigned = schema.walk().map(|field| field.id).collect();
        Ok(update)
    }

    /// What lets Lance's own merges on the primary key commit beside this one. Without it they
    /// retry, so it is left out where it could not hold the keys.
    async fn key_filter(&self, inserts: &[u32]) -> Result<Option<KeyFilter>> {
        use DataType::*;
        let is_held = |kind: &DataType| {
            matches!(
                kind,
                Int32 | Int64 | UInt32 | UInt64 | Utf8 | LargeUtf8 | Binary | LargeBinary
            )
        };
        let mut fields = self.given.walk().filter(|field| self.key.fields.contains(&field.id));
        if !self.key.is_primary || !fields.all(|f| f.data_type().is_ok_and(|kind| is_held(&kind))) {
            return Ok(None);
        }
        let (mut filter, mut pieces) =
            (KeyFilter::new(self.key.fields.clone()), Pieces::new(inserts.len()));
        while let Some((_, rows)) = pieces.next(|piece| self.spool.take(&inserts[piece])).await? {
            filter.insert(&self.key.of(&rows)?);
        }
        Ok(Some(filter))
    }

    /// Fails with a retryable conflict if `latest` has the key of a row that we insert. `seen` has
    /// none, so only fragments that are new since then, or have other files, are read.
    async fn check_still_new(
        self: Arc<Self>,
        inserts: Arc<[u32]>,
        seen: Dataset,
        latest: Dataset,
    ) -> Result<()> {
        if inserts.is_empty() {
            return Ok(());
        }
        self.check_columns(&latest)?;
        let before = seen.manifest().fragments();
        for (stored, fragment) in latest.manifest().fragments().iter().zip(latest.fragments()) {
            let known = before.binary_search_by_key(&stored.id(), Fragment::id);
            if known.is_ok_and(|at| have_same_values(&before[at], stored)) {
                continue;
            }
            let mut matches = self.matches(fragment.scan()).await?;
            while let Some(pairs) = matches.try_next().await? {
                if let Some(pair) = pairs.iter().find(|p| inserts.binary_search(&p.source).is_ok())
                {
                    let key = self.key.describe(&self.spool.take(&[pair.source]).await?)?;
                    let reason = format!("another writer has added a row with {key}");
                    return Err(Error::conflict(latest.store(), reason, true));
                }
            }
        }
        Ok(())
    }
}

fn have_same_values(before: &Fragment, now: &Fragment) -> bool {
    before.files().iter().map(DataFile::path).eq(now.files().iter().map(DataFile::path))
        && before.overlays().len() == now.overlays().len()
}
