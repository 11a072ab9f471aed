//! The files that one version consists of.

use pennon_table::layout::{Location, ROW_MAPS_DIR};

use super::row_maps::{self, RowMaps};
use crate::{Dataset, FileKind, Result};

/// A file that a version needs. Made by [`Dataset::tracked_files`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrackedFile {
    /// The base path that it is under, if that is not the table's root.
    pub base: Option<String>,
    /// Its path from there.
    pub path: String,
    /// What it holds.
    pub kind: FileKind,
}

impl Dataset {
    /// The files of this version, its manifest first. A copy of just these is a table.
    pub async fn tracked_files(&self) -> Result<Vec<TrackedFile>> {
        let (manifest, mut files) = (self.manifest(), Vec::new());
        let mut add = |kind, Location { base, path }| {
            files.push(TrackedFile { base: base.map(String::from), path, kind });
        };
        let own = |path| Location { base: None, path };
        add(FileKind::Manifest, own(self.0.version.naming.manifest_path(self.version())));
        if let Some(path) = manifest.transaction_path()? {
            add(FileKind::Transaction, own(path));
        }
        for fragment in manifest.fragments() {
            for file in fragment.all_files() {
                add(FileKind::Data, manifest.locate(file)?);
            }
            if let Some(file) = fragment.deletion_file()
                && let Some(location) = manifest.locate_deletions(file)?
            {
                add(FileKind::Deletions, location);
            }
        }
        for entry in manifest.indices()? {
            let Location { base, path: folder } = manifest.locate_index(&entry)?;
            let mut paths =
                Vec::from_iter(entry.files().map(|file| format!("{folder}/{}", file.0)));
            if paths.is_empty() {
                let found = self.store_at(base)?.walk(&folder).await?;
                paths.extend(found.into_iter().map(|file| file.path));
            }
            paths.into_iter().for_each(|path| add(FileKind::Index, Location { base, path }));
        }
        let mut maps = RowMaps::default();
        maps.add(self, "", manifest).await;
        if !maps.is_empty() {
            for file in self.store().walk(ROW_MAPS_DIR).await? {
                if row_maps::folder_of(&file.path).is_some_and(|(_, id)| maps.may_name(id)) {
                    add(FileKind::RowMap, own(file.path));
                }
            }
        }
        Ok(files)
    }
}
