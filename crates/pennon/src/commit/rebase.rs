//! Fits a transaction to the commits that got in before it, reading what the conflict rules need.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use futures::stream::{self, StreamExt, TryStreamExt};
use pennon_format::FragmentId;
use pennon_table::{
    Committed, Conflict, ConflictCheck, Fragment, IndexCheck, Manifest, ManifestBuildConfig,
    Operation, Transaction, Update,
};
use roaring::RoaringBitmap;

use super::fold::fold;
use super::indexes::examine_until;
use super::litter::AT_ONCE;
use super::{Litter, RowSet};
use crate::{Dataset, Error, Result};

pub(super) struct Rebase<'a> {
    ours: &'a Transaction,
    read: Option<&'a Dataset>,
    /// The rows that we delete or move. They are found only if somebody else has committed.
    affected: &'a OnceLock<RowSet>,
    /// Whether a guard looks for our new keys in the rows of others.
    guarded: bool,
    check: ConflictCheck<'a>,
    indexes: Option<IndexCheck<'a>>,
}

impl<'a> Rebase<'a> {
    pub(super) async fn new(
        ours: &'a Transaction,
        read: Option<&'a Dataset>,
        affected: &'a OnceLock<RowSet>,
        guarded: bool,
    ) -> Result<Self> {
        let mut indexes = IndexCheck::new(ours);
        if let Some((read, check)) = read.zip(indexes.as_mut()) {
            examine_until(read, check).await?;
        }
        Ok(Self { ours, read, affected, guarded, check: ConflictCheck::new(ours), indexes })
    }

    /// Fails if the transaction cannot follow `version`, which `theirs` made.
    pub(super) async fn examine(&mut self, version: u64, theirs: Option<&Committed>) -> Result<()> {
        let Some(read) = self.read else { return Ok(()) };
        if self.affected.get().is_none() {
            let rows = affected_rows(read, &self.ours.operation).await?;
            let rows = &self.affected.get_or_init(|| rows).0;
            self.check = ConflictCheck::new(self.ours)
                .with_keys_checked(self.guarded)
                .with_affected_rows(read.manifest(), rows);
        }
        self.check.examine(version, theirs).map_err(|conflict| lost(read, conflict))
    }

    /// Takes in what one examined version has done to the columns of our new segments.
    pub(super) fn compare(
        &mut self,
        step: Option<(&Manifest, &Manifest, &Committed)>,
    ) -> Result<()> {
        let Some((read, check)) = self.read.zip(self.indexes.as_mut()) else { return Ok(()) };
        check.examine(step).map_err(|conflict| lost(read, conflict))
    }

    /// The transaction for `base`, the last version examined, and the paths of the deletion files
    /// that it no longer names. Those that take their place go to `own`.
    pub(super) async fn onto(
        &self,
        base: &Dataset,
        own: &Arc<Litter>,
        config: &ManifestBuildConfig,
    ) -> Result<(Transaction, HashSet<String>)> {
        let load = |id: FragmentId| async move {
            Result::<_>::Ok((id, base.deleted_offsets(base.index_of(id)?).await?))
        };
        let contested = Vec::from_iter(self.check.contested());
        let deleted: BTreeMap<_, _> =
            stream::iter(contested).map(load).buffered(AT_ONCE).try_collect().await?;
        let mut rebased =
            self.check.rebase(base.manifest(), &deleted).map_err(|c| lost(base, c))?;
        if let Some(read) = self.read {
            fold(&mut rebased, (read, base), &deleted).await?;
        }
        if let Some(check) = &self.indexes {
            let fitted = check.fit(base.manifest(), config).map_err(|e| e.within(base.store()))?;
            rebased.transaction.operation = fitted.map_err(|conflict| lost(base, conflict))?;
        }

        let puts =
            stream::iter(rebased.deletion_files).map(|file| own.put(file.path, file.content));
        // Each runs to its end, so that no file appears after a sweep.
        puts.buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().collect::<Result<()>>()?;
        Ok((rebased.transaction, rebased.superseded.into_iter().collect()))
    }
}

pub(super) fn lost(table: &Dataset, conflict: Conflict) -> Error {
    Error::conflict(table.store(), &conflict, conflict.retryable)
}

/// The rows that are deleted in the operation's post-images and live in the version that it read.
async fn affected_rows(read: &Dataset, operation: &Operation) -> Result<RowSet> {
    let (Operation::Delete { updated_fragments, .. }
    | Operation::Update(Update { updated_fragments, .. })) = operation
    else {
        return Ok(RowSet::default());
    };
    let each = stream::iter(updated_fragments.clone()).map(|after| newly_deleted(read, after));
    let each: Vec<_> = each.buffered(AT_ONCE).try_collect().await?;
    Ok(RowSet(each.into_iter().flatten().collect()))
}

async fn newly_deleted(
    read: &Dataset,
    after: Fragment,
) -> Result<Option<(FragmentId, RoaringBitmap)>> {
    let (store, index) = (read.store(), read.index_of(after.id())?);
    let before = read.manifest().fragments()[index].deletion_file();
    let Some(file) = after.deletion_file().filter(|&file| Some(file) != before) else {
        return Ok(None);
    };
    let deleted = match read.manifest().locate_deletions(file)? {
        None => file.decode(file.inline().unwrap_or_default())?,
        Some(place) if place.base.is_some() => return Ok(None),
        Some(place) => {
            let decoded = file.decode(&store.read(&place.path).await?);
            decoded.map_err(|error| error.within(store.locate(&place.path)))?
        }
    };
    Ok(Some((after.id(), deleted.to_bitmap() - read.deleted_offsets(index).await?)))
}
