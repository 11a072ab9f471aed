//! What a plan's tasks and its commit check, since they run elsewhere and later than it was made.

use futures::{StreamExt, TryStreamExt, stream};
use pennon_table::layout::DATA_DIR;
use pennon_table::{Fragment, RowMap};

use super::litter::AT_ONCE;
use crate::{Dataset, Error, Result};

/// The version that some work has read, or is to read.
pub(crate) async fn at(table: &Dataset, version: u64) -> Result<Dataset> {
    if table.version() == version {
        return Ok(table.clone());
    }
    match table.checkout(version).await {
        Err(Error::NotFound { .. }) if version < table.latest_version().await? => {
            let reason = format!("conflict: version {version} was cleaned up while in use");
            Err(Error::conflict(table.store(), reason, true))
        }
        found => found,
    }
}

/// Checks that the files which tasks wrote are in this table, whole. Otherwise the commit would
/// trade rows for files that are not there.
pub(crate) async fn check_written(
    base: &Dataset,
    fragments: &[&Fragment],
    maps: &[&RowMap],
) -> Result<()> {
    let mut checks = Vec::new();
    for file in fragments.iter().flat_map(|fragment| fragment.all_files()) {
        checks.push(check(base, format!("{DATA_DIR}/{}", file.path()), file.size()));
    }
    for map in maps {
        checks.push(check(base, base.manifest().locate_row_map(map)?.path, Some(map.size)));
    }
    stream::iter(checks).buffered(AT_ONCE).try_collect().await
}

async fn check(base: &Dataset, path: String, size: Option<u64>) -> Result<()> {
    let place = base.store().locate(&path);
    match base.store().size(&path).await.map_err(Error::from) {
        Ok(found) if Some(found) == size => Ok(()),
        Ok(_) => Err(Error::corrupt(place, "its task wrote another size")),
        Err(Error::NotFound { .. }) => Err(Error::invalid(format_args!(
            "nothing was committed: {place} is missing, so its task ran on another copy of the \
             table or a cleanup has removed it; run the task again"
        ))),
        Err(error) => Err(error),
    }
}
