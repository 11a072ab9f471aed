//! Finds the segments whose outdated entries a move would bring back.
//!
//! When a column is rewritten in place, a segment gives up the fragment and its files keep the old
//! entries. pylance checks only where an address ends up. So once those rows have moved into
//! fragments that the segment covers, pylance returns the old entries as matches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use pennon_format::{Field, FragmentId};
use pennon_index::{BuildOptions, Cache, DROPPED, Folder, IdMap, Input};
use pennon_io::Store;
use pennon_io::object_store::memory::InMemory;
use pennon_table::FragReuseLedger;
use roaring::RoaringBitmap;

use super::cluster::files_of;
use crate::index::{Recipe, Segment};
use crate::{Dataset, Error, Result};

/// `fragments`, with all whose rows have gone into them.
pub(super) fn upstream(ledger: &FragReuseLedger, fragments: &RoaringBitmap) -> RoaringBitmap {
    let mut all = fragments.clone();
    for transition in ledger.transitions().iter().rev() {
        if transition.destinations().iter().any(|made| all.contains(made.id.0)) {
            all.extend(transition.sources().iter().map(|source| source.id.0));
        }
    }
    all
}

/// Those of `fragments` for which any entry of `segment` would be outdated.
fn disowned(base: &Dataset, segment: &Segment, fragments: &RoaringBitmap) -> RoaringBitmap {
    let is_own = |id: u32| match base.manifest().fragment(FragmentId(id)) {
        Some(_) => segment.coverage.contains(id),
        None => segment.derived.admits(FragmentId(id)),
    };
    fragments.iter().filter(|&id| !is_own(id)).collect()
}

/// Whether the files of `segment` hold outdated entries for any of `fragments`. The manifest cannot
/// tell, so this reads them, as a merge that keeps nothing.
pub(super) async fn holds(
    base: &Dataset,
    segment: &Segment,
    recipe: &Recipe,
    fragments: &RoaringBitmap,
    options: &BuildOptions,
) -> Result<bool> {
    let watch =
        Arc::new(Watch { fragments: disowned(base, segment, fragments), seen: false.into() });
    if watch.fragments.is_empty() {
        return Ok(false);
    }
    let input = Input { folder: segment.folder.uncached(), map: watch.clone() };
    let nowhere = Store::from_object_store(Arc::new(InMemory::new()), "probe");
    let (nowhere, column) = (Folder::new(nowhere, "", Cache::new(0)), recipe.column_type(base)?);
    let merged = pennon_index::merge(&recipe.params, &column, vec![input], nowhere, options).await;
    match merged.map_err(Error::from) {
        // It is too old to be merged, so it is built again from the table.
        Err(Error::Unsupported { .. }) => Ok(true),
        merged => merged.map(|_| watch.seen.load(Relaxed)),
    }
}

struct Watch {
    fragments: RoaringBitmap,
    seen: AtomicBool,
}

#[async_trait]
impl IdMap for Watch {
    async fn map(&self, ids: &mut [u64]) -> pennon_index::Result<()> {
        let seen = ids.iter().any(|id| self.fragments.contains((id >> 32) as u32));
        self.seen.fetch_or(seen, Relaxed);
        ids.fill(DROPPED);
        Ok(())
    }
}

/// As [`holds`], for a segment that pennon cannot read. It is cleared only if the version that it
/// was built from shows that its column has not changed in those fragments since.
pub(super) async fn may_hold(
    base: &Dataset,
    segment: &Segment,
    fragments: &RoaringBitmap,
) -> Result<bool> {
    let disowned = disowned(base, segment, fragments);
    if disowned.is_empty() {
        return Ok(false);
    }
    let then = match base.checkout(segment.entry.dataset_version()).await {
        Err(Error::NotFound { .. }) => return Ok(true),
        then => then?,
    };
    let all = base.manifest().schema().walk();
    let indexed = all.filter(|field| segment.entry.fields().any(|id| id == field.id));
    let fields = Vec::from_iter(indexed.flat_map(Field::walk).map(|field| field.id));
    let files = |table: &Dataset, id| {
        table.manifest().fragment(FragmentId(id)).map(|fragment| files_of(fragment, &fields))
    };
    Ok(disowned.iter().any(|id| files(&then, id).is_some_and(|old| files(base, id) != Some(old))))
}
