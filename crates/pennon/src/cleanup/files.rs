//! Which files a manifest names, and which files cleanup may touch at all.

use foldhash::HashSet;
use pennon_format::{Error, Feature, Result};
use pennon_io::Listed;
use pennon_table::Manifest;
use pennon_table::layout::{
    DATA_DIR, DELETIONS_DIR, Location, ROW_MAPS_DIR, TRANSACTIONS_DIR, VERSIONS_DIR,
};

use super::row_maps::{self, RowMaps};
use crate::{Dataset, FileKind};

pub(super) const INDICES_DIR: &str = "_indices";
/// The only folders from which anything is removed.
pub(super) const FOLDERS: [&str; 6] =
    [VERSIONS_DIR, TRANSACTIONS_DIR, DATA_DIR, DELETIONS_DIR, INDICES_DIR, ROW_MAPS_DIR];

/// The files and index folders that some manifests name.
#[derive(Default)]
pub(super) struct Named {
    /// The last part of each path, under whatever base. A base may be this very root by another
    /// spelling, so these are what protects a file.
    names: HashSet<String>,
    /// The whole paths of those under the root, which are what condemns a file.
    paths: HashSet<String>,
    pub(super) row_maps: RowMaps,
}

impl Named {
    /// Adds the manifest at `path`. Refuses one that may need files which it does not list.
    pub(super) async fn add(
        &mut self,
        table: &Dataset,
        path: &str,
        manifest: &Manifest,
    ) -> Result<()> {
        self.add_files(manifest)?;
        let root = path.rfind(VERSIONS_DIR).map_or("", |end| &path[..end]);
        self.row_maps.add(table, root, manifest).await;
        Ok(())
    }

    fn add_files(&mut self, manifest: &Manifest) -> Result<()> {
        manifest.check_writable()?;
        if manifest.flags().has(Feature::ManagedBlobs) {
            return Err(Error::unsupported("pennon cannot clean up a table with managed blobs"));
        }
        let mut add = |Location { base, path }| {
            if !self.paths.contains(&path) {
                self.names.insert(last_part(&path).into());
                self.paths.extend(base.is_none().then_some(path));
            }
        };
        for fragment in manifest.fragments() {
            for file in fragment.all_files() {
                add(manifest.locate(file)?);
            }
            if let Some(file) = fragment.deletion_file() {
                manifest.locate_deletions(file)?.into_iter().for_each(&mut add);
            }
        }
        let indexes = manifest.indices()?;
        let indexes = indexes.iter().map(|index| format!("{INDICES_DIR}/{}", index.uuid()));
        let others = indexes.chain(manifest.transaction_path()?);
        others.for_each(|path| add(Location { base: None, path }));
        Ok(())
    }

    pub(super) fn may_name(&self, path: &str) -> bool {
        match row_maps::folder_of(path) {
            Some((_, id)) => self.row_maps.may_name(id),
            None => self.names.contains(last_part(index_folder(path).unwrap_or(path))),
        }
    }

    pub(super) fn names(&self, path: &str) -> bool {
        match row_maps::folder_of(path) {
            Some((_, id)) => self.row_maps.names(id),
            None => self.paths.contains(index_folder(path).unwrap_or(path)),
        }
    }
}

/// The files of kinds that pennon knows. A folder of an index counts only if all its files do,
/// which those of vector indexes do not.
pub(super) fn candidates(files: &[Listed]) -> impl Iterator<Item = (&Listed, FileKind)> {
    let unknown = files.iter().filter(|file| kind_of(&file.path).is_none());
    let foreign: HashSet<_> = unknown.filter_map(|file| index_folder(&file.path)).collect();
    let known = move |file: &&Listed| index_folder(&file.path).is_none_or(|f| !foreign.contains(f));
    files.iter().filter(known).filter_map(|file| Some((file, kind_of(&file.path)?)))
}

fn kind_of(path: &str) -> Option<FileKind> {
    if row_maps::folder_of(path).is_some() {
        return Some(FileKind::RowMap);
    }
    let ((folder, below), name) = (path.split_once('/')?, last_part(path));
    match (folder, name.rsplit_once('.')?.1) {
        (DATA_DIR, "lance") => Some(FileKind::Data),
        (DELETIONS_DIR, "arrow" | "bin") => Some(FileKind::Deletions),
        (TRANSACTIONS_DIR, "txn") => Some(FileKind::Transaction),
        (INDICES_DIR, "lance" | "binpb") if below != name => Some(FileKind::Index),
        _ if name.starts_with(".tmp") && (below == name || folder == INDICES_DIR) => {
            Some(FileKind::Temporary)
        }
        _ => None,
    }
}

/// `_indices/{uuid}`, for a file at any depth below that.
pub(super) fn index_folder(path: &str) -> Option<&str> {
    let below = path.strip_prefix(INDICES_DIR)?.strip_prefix('/')?;
    Some(&path[..INDICES_DIR.len() + 1 + below.find('/')?])
}

/// The version that the writer of a transaction file had read.
pub(super) fn read_version(path: &str) -> Option<u64> {
    let name = path.strip_prefix(TRANSACTIONS_DIR)?.strip_prefix('/')?.strip_suffix(".txn")?;
    name.split_once('-')?.0.parse().ok()
}

pub(super) fn last_part(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
