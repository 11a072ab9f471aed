//! A table's files as a value, which can be laid out anew for each trial.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use pennon::Store;
use pennon::object_store::ObjectStoreExt;
use pennon::object_store::memory::InMemory;
use pollster::block_on;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Files(pub(crate) BTreeMap<String, Bytes>);

impl Files {
    pub(crate) fn of(store: &Store) -> Self {
        let read = |path: String| (path.clone(), block_on(store.read(&path)).unwrap());
        Self(block_on(store.walk("")).unwrap().into_iter().map(|file| read(file.path)).collect())
    }

    pub(crate) fn in_memory(&self) -> Arc<InMemory> {
        let memory = InMemory::new();
        for (path, bytes) in &self.0 {
            block_on(memory.put(&path.as_str().into(), bytes.clone().into())).unwrap();
        }
        Arc::new(memory)
    }

    pub(crate) fn store(&self) -> Store {
        Store::from_object_store(self.in_memory(), "")
    }

    pub(crate) fn on_disk(&self, root: &Path) -> Store {
        for (path, bytes) in &self.0 {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        Store::local(root).unwrap()
    }
}
