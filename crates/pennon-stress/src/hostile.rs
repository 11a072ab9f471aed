//! Turns each name that a table stores into a path that leads out of it.

use std::cell::RefCell;
use std::io;
use std::path::{Component, PathBuf};
use std::rc::Rc;

use pennon::Dataset;
use pennon_io::probe::{self, Call, Probe};
use pollster::block_on;

use crate::files::Files;
use crate::model::Model;
use crate::{Operation, Start};

#[derive(Default)]
struct Paths(RefCell<Vec<PathBuf>>);

impl Probe for Paths {
    fn before(&self, call: Call<'_>) -> io::Result<()> {
        use Call::*;
        let (Look(path)
        | Create(path)
        | Write(path)
        | Sync(path)
        | Rename(_, path)
        | Link(_, path)
        | Remove(path)
        | MakeFolder(path)
        | SyncFolder(path)) = call;
        self.0.borrow_mut().push(path.into());
        Ok(())
    }

    fn after(&self, _: Call<'_>) -> io::Result<()> {
        Ok(())
    }
}

/// Starts each stored name of a file or a row map with `way_out`, one at a time, and checks that
/// nothing outside the table is touched. Gives the kinds of names that were tried.
pub fn with_each_name(start: &Start, way_out: &str) -> Vec<String> {
    let mut kinds = Vec::new();
    for path in start.ages.iter().rev() {
        let parts = Vec::from_iter(path.split('/'));
        let (kind, name) = (parts[0], parts[if parts[0] == "_fri" { 1 } else { parts.len() - 1 }]);
        let mut files = start.files.clone();
        for (_, manifest) in files.0.iter_mut().filter(|file| file.0.ends_with(".manifest")) {
            let mut bytes = manifest.to_vec();
            for at in 0..bytes.len() {
                if bytes[at..].starts_with(name.as_bytes()) {
                    bytes[at..][..way_out.len()].copy_from_slice(way_out.as_bytes());
                }
            }
            reseal(&mut bytes);
            *manifest = bytes.into();
        }
        if files != start.files && !kinds.iter().any(|known| known == kind) {
            kinds.push(kind.to_owned());
            assert_stays_inside(start, &files);
        }
    }
    kinds.sort();
    kinds
}

/// Whoever writes such a manifest can also give it the right checksum.
fn reseal(manifest: &mut [u8]) {
    let footer = manifest[manifest.len() - 16..].first_chunk().unwrap();
    let end = u64::from_le_bytes(*footer) as usize;
    let sum = pennon_format::crc32c_of(&[&manifest[..end - 4], &manifest[end..]]);
    manifest[end - 4..end].copy_from_slice(&sum.to_le_bytes());
}

/// Adds a tag and a branch whose names lead out.
pub fn with_refs(start: &Start) {
    for (path, content) in [
        ("_refs/tags/t.json", r#"{"branch": "../..", "version": 1, "manifestSize": 1}"#),
        ("_refs/branches/..%2F...json", r#"{"parentVersion": 1, "manifestSize": 1}"#),
    ] {
        let mut files = start.files.clone();
        files.0.insert(path.into(), content.into());
        assert_stays_inside(start, &files);
    }
}

fn assert_stays_inside(start: &Start, files: &Files) {
    let folder = crate::scratch_folder();
    let root = folder.path().join("a/b/table");
    let (store, paths) = (files.on_disk(&root), Rc::new(Paths::default()));
    let work = async {
        drop(Dataset::verify_at(&store).all_versions(true).await);
        for tag in ["t", "../../../t"] {
            assert!(Dataset::open(&store).tag(tag).await.is_err());
        }
        if let Ok(table) = Dataset::open(&store).await {
            assert!(Model::read(&table).await.ok().is_none_or(|read| read == start.model()));
        }
        for operation in [
            Operation::Maintain,
            Operation::Overwrite(vec![(1, 1)]),
            Operation::Cleanup { keep: 1 },
        ] {
            drop(operation.perform(&store).await);
        }
        drop(Dataset::destroy(&store).await);
    };
    probe::watch(paths.clone(), || block_on(work));
    for path in paths.0.take() {
        let is_inside =
            path.starts_with(&root) && !path.components().any(|it| it == Component::ParentDir);
        let is_spill = path.to_string_lossy().contains("pennon-spill-");
        assert!(is_inside || is_spill || path == std::env::temp_dir(), "{path:?} was touched");
    }
}
