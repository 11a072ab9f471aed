//! The committed tables into which inputs are put. Regression inputs name their files by number,
//! so tables are only ever added at the end.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use pennon::Store;
use pennon::object_store::ObjectStoreExt;
use pennon::object_store::memory::InMemory;
use pollster::block_on;

const FOLDERS: [&str; 10] = [
    "released/0.1.0/lineage",
    "released/0.1.0/compacted",
    "released/0.1.0/reclustered",
    "fixtures/evolved_2_0",
    "fixtures/overlaid_2_2",
    "fixtures/spilled",
    "fixtures/indexed",
    "fixtures/reuse/v0-two-compactions/table.lance",
    "fixtures/reuse/v1-stable-partition/table.lance",
    "fixtures/reuse/v1-mixed/table.lance",
];

pub(crate) struct Table {
    /// In the order of their paths.
    pub(crate) files: Vec<(String, Bytes)>,
    memory: InMemory,
}

pub(crate) static TABLES: LazyLock<[Table; FOLDERS.len()]> = LazyLock::new(|| {
    FOLDERS.map(|folder| {
        let (files, memory) = (files_under(&tests_of("pennon").join(folder)), InMemory::new());
        for (path, bytes) in &files {
            block_on(memory.put(&path.as_str().into(), bytes.clone().into())).unwrap();
        }
        Table { files, memory }
    })
});

impl Table {
    /// A copy of its own.
    pub(crate) fn store(&self) -> Store {
        Store::from_object_store(Arc::new(self.memory.fork()), "")
    }

    /// The newest manifest, whose name sorts first.
    pub(crate) fn manifest(&self) -> &(String, Bytes) {
        self.files.iter().find(|file| file.0.ends_with(".manifest")).unwrap()
    }
}

pub(crate) fn tests_of(package: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("tests")
}

pub(crate) fn files_under(root: &Path) -> Vec<(String, Bytes)> {
    let listed = block_on(Store::local(root).unwrap().walk("")).unwrap();
    let read = |path: String| (fs::read(root.join(&path)).unwrap().into(), path);
    let mut files = Vec::from_iter(
        listed.into_iter().map(|file| read(file.path)).map(|(bytes, path)| (path, bytes)),
    );
    files.sort();
    files
}
