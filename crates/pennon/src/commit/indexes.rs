//! What a commit reads for the sake of indexes: the versions since its segments were built, and a
//! reuse history that is too large for the manifest.

use bytes::Bytes;
use pennon_table::{FragReuseLedger, IndexCheck, Operation};

use super::rebase::lost;
use crate::history::Version;
use crate::{Dataset, Result};

/// Brings `check` up to the version that its transaction read. Segments that were built elsewhere
/// may be older than that.
pub(super) async fn examine_until(read: &Dataset, check: &mut IndexCheck<'_>) -> Result<()> {
    if check.examined() >= read.version() {
        return Ok(());
    }
    let (store, naming) = (read.store(), read.0.version.naming);
    let mut before = Version::load(store, naming, check.examined()).await?;
    for number in check.examined() + 1..=read.version() {
        let after = match number == read.version() {
            true => Some(read.0.version.clone()),
            false => Version::load(store, naming, number).await?,
        };
        let theirs = match &after {
            Some(after) => after.transaction(store).await?,
            None => None,
        };
        let step = before.as_ref().zip(after.as_ref()).zip(theirs.as_ref());
        let step =
            step.map(|((before, after), theirs)| (&before.manifest, &after.manifest, theirs));
        check.examine(step).map_err(|conflict| lost(read, conflict))?;
        before = after;
    }
    Ok(())
}

/// The file with the reuse history of `base`, if it has one and `operation` may need it.
pub(super) async fn external_history(
    base: &Dataset,
    operation: &Operation,
) -> Result<Option<Bytes>> {
    // The builder reports an entry that cannot be read, if it turns out to need the history.
    match operation.needs_history().then(|| FragReuseLedger::external_file(base.manifest())) {
        Some(Ok(Some(file))) => Ok(Some(base.store_at(file.base)?.read(&file.path).await?)),
        _ => Ok(None),
    }
}
