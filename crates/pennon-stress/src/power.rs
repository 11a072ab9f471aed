//! Cuts the power after each call that an operation makes to the file system.
//!
//! The disk here keeps only what POSIX promises: a file's bytes up to its last sync, and a folder's
//! names as of its last sync. Changes to names since then may have reached it or not.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use bytes::Bytes;
use pennon_io::probe::{self, Call, Probe};
use pollster::block_on;

use crate::files::Files;
use crate::{Operation, Start};

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Folder,
    /// Its place in [`Disk::synced`].
    File(usize),
}

#[derive(Default)]
struct Disk {
    root: PathBuf,
    names: BTreeMap<PathBuf, Node>,
    durable: BTreeMap<PathBuf, Node>,
    synced: Vec<Bytes>,
    /// All that a cut may have left so far.
    remains: HashSet<Files>,
}

impl Disk {
    fn new(root: &Path, files: &Files) -> Self {
        let mut disk = Self { root: root.into(), ..Self::default() };
        for (path, bytes) in &files.0 {
            let path = root.join(path);
            let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
            disk.names.extend(folders.map(|folder| (folder.into(), Node::Folder)));
            disk.create(&path, bytes.clone());
        }
        Self { durable: disk.names.clone(), ..disk }
    }

    fn create(&mut self, path: &Path, bytes: Bytes) {
        self.names.insert(path.into(), Node::File(self.synced.len()));
        self.synced.push(bytes);
    }

    fn follow(&mut self, call: Call<'_>) {
        match call {
            Call::Look(_) | Call::Write(_) => return,
            Call::Create(path) => self.create(path, Bytes::new()),
            Call::Sync(path) => {
                let Node::File(file) = self.names[path] else { unreachable!() };
                self.synced[file] = fs::read(path).unwrap().into();
            }
            Call::Rename(from, to) | Call::Link(from, to) => {
                self.names.insert(to.into(), self.names[from]);
                if matches!(call, Call::Rename(..)) {
                    self.names.remove(from);
                }
            }
            Call::Remove(path) => drop(self.names.remove(path)),
            Call::MakeFolder(path) => drop(self.names.insert(path.into(), Node::Folder)),
            Call::SyncFolder(folder) => {
                self.durable.retain(|path, _| path.parent() != Some(folder));
                let inside = self.names.iter().filter(|(path, _)| path.parent() == Some(folder));
                self.durable.extend(inside.map(|(path, node)| (path.clone(), *node)));
            }
        }
        self.remains.extend(self.cuts());
    }

    /// What a cut may leave now. The worst is for manifests and tags to get ahead of the files
    /// that they name, or to fall behind them, all together or one by one.
    fn cuts(&self) -> Vec<Files> {
        let paths = self.names.keys().chain(self.durable.keys()).map(PathBuf::as_path);
        let mut pending =
            BTreeSet::from_iter(paths.filter(|it| self.names.get(*it) != self.durable.get(*it)));
        pending.retain(|path| !path.file_name().unwrap().to_string_lossy().starts_with(".tmp"));
        let names_files = |path: &&Path| {
            *path == self.root
                || ["_versions", "_refs"].iter().any(|it| path.starts_with(self.root.join(it)))
        };
        let (naming, named): (Vec<_>, Vec<_>) = pending.iter().partition(|path| names_files(path));
        let mut arrived =
            vec![Vec::new(), Vec::from_iter(pending.iter().copied()), naming.clone(), named];
        arrived.extend(naming.iter().map(|&path| vec![path]));
        arrived.iter().map(|arrived| self.cut(arrived)).collect()
    }

    /// What is left if, of the changes to names that were not synced, only these have `arrived`.
    fn cut(&self, arrived: &[&Path]) -> Files {
        let node = |path: &Path| {
            if arrived.contains(&path) { &self.names } else { &self.durable }.get(path)
        };
        let file = |path: &PathBuf| {
            let Node::File(file) = node(path)? else { return None };
            let mut way = path.ancestors().take_while(|it| it.starts_with(&self.root));
            let name = path.strip_prefix(&self.root).ok()?.to_str()?.replace('\\', "/");
            way.all(|it| node(it).is_some()).then(|| (name, self.synced[*file].clone()))
        };
        Files(self.names.keys().chain(self.durable.keys()).filter_map(file).collect())
    }
}

impl Probe for Watched {
    fn before(&self, _: Call<'_>) -> io::Result<()> {
        Ok(())
    }

    fn after(&self, call: Call<'_>) -> io::Result<()> {
        self.0.borrow_mut().follow(call);
        Ok(())
    }
}

struct Watched(RefCell<Disk>);

/// Checks whatever a cut may leave during `operation`, and that none loses it once it has returned.
/// Gives the number of different disks that were checked.
pub fn at_every_step(start: &Start, operation: &Operation) -> usize {
    let folder = crate::scratch_folder();
    let root = folder.path().join("table");
    let store = start.files.on_disk(&root);
    let watched = Rc::new(Watched(Disk::new(&root, &start.files).into()));
    let acknowledged =
        probe::watch(watched.clone(), || block_on(operation.perform(&store))).unwrap();

    let mut disk = watched.0.take();
    let last = HashSet::<_>::from_iter(disk.cuts());
    disk.remains.extend(last.iter().cloned());
    for files in &disk.remains {
        let trial =
            format!("{}: {operation:?}: a cut that leaves {:#?}", start.name, files.0.keys());
        crate::noting(&trial, || {
            let version = start.assert_old_or_new(operation, files);
            if last.contains(files) {
                assert_eq!(version, acknowledged, "an acknowledged commit is lost");
                if let Operation::Tag(version) = operation {
                    assert!(files.0.contains_key(&format!("_refs/tags/v{version}.json")));
                }
            }
        });
    }
    disk.remains.len()
}
