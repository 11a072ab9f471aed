use pennon_format::{ByteRange, Fetched, Step, Task, run_in_memory};
use pennon_io::{Error, IoCounters, Store};
use rstest::rstest;

use crate::{Kind, noise, store};

/// Asks for the given rounds, and gives all that it got.
#[derive(Clone, Default)]
struct Script {
    rounds: Vec<Vec<ByteRange>>,
    got: Vec<Vec<u8>>,
}

impl Task for Script {
    type Output = Vec<Vec<u8>>;

    fn advance(&mut self, fetched: &[Fetched<'_>]) -> pennon_format::Result<Step<Self::Output>> {
        self.got.extend(fetched.iter().map(|bytes| bytes.to_vec()));
        Ok(self.rounds.pop().map_or_else(|| Step::Done(std::mem::take(&mut self.got)), Step::Need))
    }
}

fn asking(ranges: impl IntoIterator<Item = (u64, u64)>) -> Script {
    let round = ranges.into_iter().map(|(start, end)| (start..end).into()).collect();
    Script { rounds: vec![round], got: Vec::new() }
}

#[rstest]
#[case::warm(Kind::Local, false)]
#[case::cold(Kind::Local, true)]
#[case::remote(Kind::Remote, false)]
#[tokio::test]
async fn any_rounds_get_their_bytes(#[case] kind: Kind, #[case] evict: bool) {
    let (store, _folder) = store(kind);
    let content = noise(1 << 20);
    store.put_if_absent("file", content.clone().into()).await.unwrap();
    let file = std::sync::Arc::new(store.open("file", None).await.unwrap());
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..60 {
        let range = |rng: &mut fastrand::Rng| {
            let len = [0, rng.u64(..64), rng.u64(..40_000)][rng.usize(..3)];
            ByteRange { offset: rng.u64(..=(1 << 20) - len), len, keep: rng.u8(..4) == 0 }
        };
        let round = |rng: &mut fastrand::Rng| (0..rng.u8(..30)).map(|_| range(rng)).collect();
        let tasks: Vec<_> = (0..rng.u8(..5))
            .map(|_| (0..rng.u8(..4)).map(|_| round(&mut rng)).collect())
            .map(|rounds| Script { rounds, got: Vec::new() })
            .collect();
        let expected: Vec<_> =
            tasks.iter().map(|task| run_in_memory(task.clone(), &content).unwrap()).collect();
        if evict {
            #[cfg(target_os = "linux")]
            {
                let file = std::fs::File::open(store.locate("file")).unwrap();
                rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
            }
        }
        let file = file.clone();
        let got = tokio::spawn(async move { file.run_all(tasks, None).await });
        assert!(got.await.unwrap().unwrap() == expected);
    }
}

#[rstest]
#[case(Kind::Local, 3)]
#[case(Kind::Remote, 2)]
#[tokio::test]
async fn near_ranges_are_one_read_and_tasks_share_a_round(#[case] kind: Kind, #[case] reads: u64) {
    let (store, _folder) = store(kind);
    store.put("file", noise(1 << 20).into()).await.unwrap();
    let file = store.open("file", Some(1 << 20)).await.unwrap();
    let tasks = [asking([(500, 600), (0, 100), (900_000, 900_010)]), asking([(20_000, 20_001)])];
    let counters = IoCounters::default();
    file.run_all(tasks, Some(&counters)).await.unwrap();
    assert_eq!((counters.get().reads, counters.get().rounds), (reads, 1));
    assert_eq!(store.stats().bytes_read, counters.get().bytes_read);
}

#[test]
fn local_reads_need_no_runtime_and_keep_ranges_are_aligned_buffers() {
    struct Keep;
    impl Task for Keep {
        type Output = usize;
        fn advance(&mut self, fetched: &[Fetched<'_>]) -> pennon_format::Result<Step<usize>> {
            Ok(match fetched {
                [Fetched::Shared(kept), Fetched::Borrowed(_)] => Step::Done(kept.as_ptr().addr()),
                [] => Step::Need(vec![ByteRange { offset: 3, len: 99, keep: true }, (0..3).into()]),
                _ => panic!("the range to keep was not shared"),
            })
        }
    }
    let (store, _folder) = store(Kind::Local);
    let address = futures::FutureExt::now_or_never(async {
        store.put("file", noise(1000).into()).await?;
        store.open("file", None).await?.run(Keep, None).await
    });
    assert_eq!(address.unwrap().unwrap() % 16, 0);
}

#[rstest]
#[tokio::test]
async fn faults_name_the_file(#[values(Kind::Local, Kind::Remote)] kind: Kind) {
    let (store, _folder) = store(kind);
    store.put("file", noise(100).into()).await.unwrap();
    let file = store.open("file", None).await.unwrap();
    let error = file.run(asking([(1, u64::MAX)]), None).await.unwrap_err();
    assert!(matches!(&error, Error::Format { path, .. } if path.ends_with("not/yet/file")));

    let short = async { store.open("file", Some(200)).await?.run(asking([(50, 150)]), None).await };
    let error = short.await.unwrap_err();
    assert!(matches!(error, Error::Format { source: pennon_format::Error::Corrupt { .. }, .. }));

    let error = store.read("gone").await.unwrap_err();
    assert!(matches!(error, Error::NotFound { path } if path.ends_with("not/yet/gone")));
    for outside in ["../file", "/file"] {
        assert!(store.read(outside).await.unwrap_err().to_string().contains("leads out"));
    }
}

#[cfg(unix)]
#[test]
fn uris_are_paths_or_file_urls() {
    for (uri, path) in [
        ("/a/b%20c/", "/a/b%20c"),
        ("file:///a/b%20c", "/a/b c"),
        ("file://localhost/a", "/a"),
        ("/a/x://b", "/a/x:/b"),
    ] {
        assert_eq!(Store::from_uri(uri).unwrap().to_string(), path);
    }
    for (uri, reason) in [("ftp://b/t", "ftp:// is not"), ("file://a/b", "absolute"), ("", "empty")]
    {
        assert!(Store::from_uri(uri).unwrap_err().to_string().contains(reason));
    }
}
