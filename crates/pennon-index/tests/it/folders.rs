//! The files of a segment.

use arrow_array::record_batch;
use pennon_index::{BuildOptions, Cache, Folder, StoredFile};
use pennon_io::Store;

const EXTRA: &[u8] = b"bytes that belong to no column";

fn write(folder: &Folder) -> StoredFile {
    let batch = record_batch!(("n", Int32, [1, 2, 3])).unwrap();
    let options = BuildOptions::default().write_options();
    let mut writer = folder.create("file.lance", &batch.schema(), &options).unwrap();
    writer.write(&batch).unwrap();
    writer.add_buffer("empty", b"").unwrap();
    writer.add_buffer("extra", EXTRA).unwrap();
    writer.finish().unwrap()
}

#[tokio::test]
async fn a_file_is_opened_once_and_keeps_its_buffers() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::local(root.path()).unwrap();
    let folder = Folder::new(store.clone(), "segment", Cache::new(1 << 20));
    let folder = folder.clone().with_files([write(&folder)]);

    let file = folder.open("file.lance").await.unwrap();
    assert_eq!(file.metadata("extra"), Some("2"));
    assert_eq!(*file.named_buffer("extra").await.unwrap().unwrap(), *EXTRA);
    assert!(file.named_buffer("empty").await.unwrap().unwrap().is_empty());
    assert!(file.buffer(3).await.is_err());
    assert_eq!(file.read(0, &[0..1, 2..3]).await.unwrap().len(), 2);

    let before = store.stats();
    folder.open("file.lance").await.unwrap();
    assert_eq!(store.stats().since(before).reads, 0);
}

#[tokio::test]
async fn a_damaged_buffer_is_an_error_that_names_the_file() {
    let root = tempfile::tempdir().unwrap();
    let folder = Folder::new(Store::local(root.path()).unwrap(), "", Cache::new(0));
    let path = root.path().join(write(&folder).name);
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(EXTRA.len()).position(|window| window == EXTRA).unwrap();
    bytes[at] ^= 1;
    std::fs::write(&path, bytes).unwrap();

    let file = folder.open("file.lance").await.unwrap();
    let message = file.named_buffer("extra").await.unwrap_err().to_string();
    assert!(message.ends_with("file.lance: global buffer 2 fails its checksum"), "{message}");
}
