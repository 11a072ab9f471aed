//! What has to stay: the versions that others hold on to, and the files of all kept manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_io::Store;
use pennon_table::Manifest;
use pennon_table::layout::VERSIONS_DIR;

use super::files::Named;
use crate::history::read_if_present;
use crate::versions::{Branch, CONCURRENT_FILES, Pin};
use crate::{Dataset, Result};

/// The versions that pins, tags and branches hold at one moment.
pub(super) struct Held {
    pub(super) tags: BTreeMap<String, u64>,
    pub(super) versions: BTreeSet<u64>,
}

impl Held {
    /// Pins that are no newer than `stale` were left by a crash.
    pub(super) async fn read(dataset: &Dataset, stale: SystemTime) -> Result<Self> {
        let (store, mut versions) = (dataset.store(), BTreeSet::new());
        // Pins first: a pin goes only once its tag or its version is there.
        let files = store.walk(VERSIONS_DIR).await?;
        let live = files.iter().filter(|file| file.modified > stale);
        versions.extend(live.filter_map(|file| Pin::version_of(&file.path)));
        let tags = dataset.tags().list().await?.into_iter().filter(|tag| tag.branch.is_none());
        let tags: BTreeMap<_, _> = tags.map(|tag| (tag.name, tag.version)).collect();
        versions.extend(tags.values());
        versions.extend(Branch::list(store).await?.iter().filter_map(|branch| branch.fork));
        Ok(Self { tags, versions })
    }
}

/// The files that kept manifests name.
#[derive(Default)]
pub(super) struct Needed {
    pub(super) files: Named,
    /// The manifests that have been dealt with, kept or not.
    pub(super) seen: HashSet<String>,
}

impl Needed {
    /// Keeps the files of every manifest not yet seen: new ones, detached ones, and all branches'.
    pub(super) async fn catch_up(&mut self, table: &Dataset) -> Result<()> {
        let store = table.store();
        // One that another cleanup removes meanwhile has a successor, which the next round finds.
        let mut missed = true;
        while std::mem::take(&mut missed) {
            let mut paths = manifests(store).await?;
            paths.retain(|path| self.seen.insert(path.clone()));
            let read = |path: String| async move {
                read_if_present(store, &path).await.map(|bytes| (path, bytes))
            };
            let mut read = stream::iter(paths).map(read).buffered(CONCURRENT_FILES);
            while let Some((path, bytes)) = read.try_next().await? {
                missed |= bytes.is_none();
                let Some(bytes) = bytes else { continue };
                let blame = |error: pennon_format::Error| error.within(store.locate(&path));
                let manifest = Manifest::decode(bytes).map_err(blame)?;
                self.files.add(table, &path, &manifest).await.map_err(blame)?;
            }
        }
        Ok(())
    }
}

async fn manifests(store: &Store) -> Result<BTreeSet<String>> {
    // A branch has a manifest before it has a ref, and its root may be a link that no walk follows.
    let mut paths: BTreeSet<_> =
        store.walk(Branch::TREE).await?.into_iter().map(|f| f.path).collect();
    let branches = Branch::list(store).await?.into_iter();
    for folder in
        branches.map(|b| format!("{}/{VERSIONS_DIR}", b.root)).chain([VERSIONS_DIR.into()])
    {
        paths.extend(store.list(&folder).await?.iter().map(|name| format!("{folder}/{name}")));
    }
    let in_versions = |path: &str| path.rsplit('/').nth(1) == Some(VERSIONS_DIR);
    paths
        .retain(|path| in_versions(path) && path.ends_with(".manifest") && !path.contains("/.tmp"));
    Ok(paths)
}
