use std::io::Write;

use pennon_io::{Error, unblock};
use rstest::rstest;

use crate::{Kind, noise, store};

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn one_of_many_puts_wins(#[values(Kind::Local, Kind::Remote)] kind: Kind) {
    let (store, _folder) = store(kind);
    let puts = (0..8u8).map(|racer| store.put_if_absent("in/file", vec![racer].into()));
    let results = futures::future::join_all(puts).await;
    let lost = results.iter().filter(|put| matches!(put, Err(Error::AlreadyExists { .. })));
    assert_eq!(lost.count(), 7);
    let winner = store.read("in/file").await.unwrap()[0];
    assert!(results[usize::from(winner)].is_ok());
    assert_eq!(store.list("in").await.unwrap(), ["file"]);

    store.delete("in/file").await.unwrap();
    store.delete("in/file").await.unwrap();
    assert!(store.list("in").await.unwrap().is_empty());
    assert!(store.list("nowhere").await.unwrap().is_empty());
}

#[rstest]
#[tokio::test]
async fn a_sink_leaves_the_whole_file_or_nothing(
    #[values(Kind::Local, Kind::Remote)] kind: Kind,
    #[values(0, 1000, 33 << 20)] len: usize,
) {
    let (store, _folder) = store(kind);
    let content = noise(999).repeat(len / 999);
    for name in ["data/dropped", "data/finished"] {
        let (mut sink, content) = (store.create(name).unwrap(), content.clone());
        let write = move || {
            content.chunks(3_000_001).for_each(|chunk| sink.write_all(chunk).unwrap());
            if name == "data/finished" {
                sink.finish().unwrap();
            }
        };
        unblock(write).await;
    }
    store.sync_folder("data").await.unwrap();
    assert_eq!(store.list("data").await.unwrap(), ["finished"]);
    assert!(store.read("data/finished").await.unwrap() == content);
    assert_eq!((store.stats().writes, store.stats().bytes_written), (1, content.len() as u64));
}

#[rstest]
#[tokio::test]
async fn a_walk_finds_files_at_any_depth(#[values(Kind::Local, Kind::Remote)] kind: Kind) {
    let (store, _folder) = store(kind);
    for path in ["in/a%2Fb", "in/deep/er", "inside/not", "in/a%2Fb"] {
        store.put_durably(path, path.into()).await.unwrap();
    }
    let files = store.walk("in").await.unwrap();
    let mut found: Vec<_> = files.iter().map(|file| (&*file.path, file.size)).collect();
    found.sort_unstable();
    assert_eq!(found, [("in/a%2Fb", 8), ("in/deep/er", 10)]);
    assert!(files.iter().all(|file| file.modified > std::time::UNIX_EPOCH));
    assert_eq!(store.walk("").await.unwrap().len(), 3);
    assert!(store.walk("nowhere").await.unwrap().is_empty());
}
