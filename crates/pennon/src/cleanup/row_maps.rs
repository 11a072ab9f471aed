//! Which row maps the reuse histories of some manifests name.

use bytes::Bytes;
use foldhash::HashSet;
use pennon_table::layout::{Location, ROW_MAPS_DIR};
use pennon_table::{FragReuseLedger, IndexEntry, Manifest, Uuid};

use crate::{Dataset, Result};

/// The row maps that some manifests name, each by the name of its folder.
#[derive(Default)]
pub(super) struct RowMaps {
    /// The entries that have been read. An entry's id changes with its content.
    read: HashSet<Uuid>,
    /// Under whatever base, since that may be this very root.
    anywhere: HashSet<Uuid>,
    own: HashSet<Uuid>,
    /// Set once a history could not be wholly understood. It may name any row map.
    pub(super) has_unknown: bool,
}

impl RowMaps {
    /// `root` is that of the manifest's branch, with a slash at its end, or else empty.
    pub(super) async fn add(&mut self, table: &Dataset, root: &str, manifest: &Manifest) {
        if let Err(error) = self.try_add(table, root, manifest).await {
            tracing::warn!(%error, "no row map is removed, since a history cannot be read");
            self.has_unknown = true;
        }
    }

    async fn try_add(&mut self, table: &Dataset, root: &str, manifest: &Manifest) -> Result<()> {
        let mut entries = manifest.indices()?;
        // Version 0 has no row maps.
        entries.retain(|entry| entry.is_fragment_reuse() && entry.index_version() != 0);
        if entries.iter().map(IndexEntry::id).all(|id| self.read.contains(&id)) {
            return Ok(());
        }
        self.read.extend(entries.iter().map(IndexEntry::id));
        let external: Option<Bytes> = match FragReuseLedger::external_file(manifest)? {
            Some(Location { base: None, path }) => {
                Some(table.store().read(&format!("{root}{path}")).await?)
            }
            Some(Location { base, path }) => Some(table.store_at(base)?.read(&path).await?),
            None => None,
        };
        let ledger = FragReuseLedger::of(manifest, external.as_ref())?;
        self.has_unknown |= !ledger.is_complete();
        for map in ledger.row_maps() {
            let id = Uuid::try_parse(&map.id).ok();
            self.anywhere.extend(id);
            self.own.extend(id.filter(|_| map.base_id.is_none()));
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_unknown && self.anywhere.is_empty()
    }

    pub(super) fn may_name(&self, id: Uuid) -> bool {
        self.has_unknown || self.anywhere.contains(&id)
    }

    pub(super) fn names(&self, id: Uuid) -> bool {
        self.own.contains(&id)
    }
}

/// `_fri/{uuid}` and that id, for a file at any depth below it.
pub(super) fn folder_of(path: &str) -> Option<(&str, Uuid)> {
    let (name, _) = path.strip_prefix(ROW_MAPS_DIR)?.strip_prefix('/')?.split_once('/')?;
    Some((&path[..ROW_MAPS_DIR.len() + 1 + name.len()], Uuid::try_parse(name).ok()?))
}
