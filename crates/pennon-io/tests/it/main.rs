//! Both kinds of store sit the same exam.

#[cfg(all(feature = "aws", feature = "azure", feature = "gcp"))]
mod clouds;
mod reading;
mod writing;

use std::sync::Arc;

use pennon_io::Store;
use pennon_io::object_store::memory::InMemory;
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Local,
    Remote,
}

fn store(kind: Kind) -> (Store, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = match kind {
        Kind::Local => Store::local(folder.path().join("not/yet")).unwrap(),
        Kind::Remote => Store::from_object_store(Arc::new(InMemory::new()), "not/yet"),
    };
    (store, folder)
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}
