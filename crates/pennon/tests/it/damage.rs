//! Each file of a table is damaged in each way. Reads are right or name it, and `verify` finds it.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use pennon::engine::Operation;
use pennon::{Dataset, FileKind, FileVersion, FragmentId, IndexSpec, NewColumns, Result, Store};
use pennon_table::layout::HINT_PATH;
use pennon_testkit::{Nulls, Rng, Shape, random_array};
use rstest::rstest;

use crate::lineage::{SPILLED, table};
use crate::{batch, ints, memory, rows};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Harm {
    FlippedBit,
    ZeroedSector,
    CutShort,
    Removed,
}

impl Harm {
    /// It spares the zeros that pad a file, which nothing reads.
    async fn inflict(self, store: &Store, path: &str, rng: &mut Rng) {
        let mut bytes = store.read(path).await.unwrap().to_vec();
        let at = rng.choice(Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0))).unwrap();
        match self {
            Self::FlippedBit => bytes[at] ^= 1 << rng.u8(..8),
            Self::ZeroedSector => bytes.chunks_mut(512).nth(at / 512).unwrap().fill(0),
            // A deletion file that loses just its checksum has lost nothing else.
            Self::CutShort => bytes.truncate(at - usize::from(at + 16 == bytes.len())),
            Self::Removed => return store.delete(path).await.unwrap(),
        }
        store.put(path, bytes.into()).await.unwrap();
    }
}

async fn indexed<const N: usize>(mut table: Dataset, specs: [IndexSpec; N]) -> Dataset {
    for spec in specs {
        table = table.create_index(spec).await.unwrap().dataset;
    }
    table
}

/// Stable row ids with spilled lineage, columns in a file of their own, and an overlay.
async fn with_lineage(store: &Store) -> Dataset {
    let table = table(store, 90, SPILLED).await;
    let table = table.update().set("bucket", "-1").filter("id % 30 > 26").await.unwrap().dataset;
    let rng = &mut Rng::with_seed(1);
    let [labels, vectors] = ["List(Utf8)", "FixedSizeList(70 x Float32)"]
        .map(|of| random_array(rng, &of.parse().unwrap(), 90, Nulls::None, Shape::Random));
    let added = [("more", ints(0..90)), ("labels", labels), ("vector", vectors)];
    let added = NewColumns::data(batch(added));
    let table = table.add_columns(added).await.unwrap().dataset;
    let (fragment, offsets) = (table.fragment(FragmentId(1)).unwrap(), [2, 5].into());
    let overlay = fragment.write_overlay(&offsets, batch([("more", ints([7, 8]))])).await.unwrap();
    let commit = Dataset::commit(store, Operation::data_overlay(vec![(fragment.id(), overlay)]));
    let table = commit.allow_overlays(true).read_version(table.version()).await.unwrap();
    let labels = IndexSpec::label_list("labels");
    indexed(table, [IndexSpec::zone_map("id"), IndexSpec::inverted("text"), labels]).await
}

/// Indexes that follow a recluster, and files of two versions.
async fn with_moved_rows(store: &Store) -> Dataset {
    let table = Dataset::write(store, rows(0..3000)).max_rows_per_file(1500).await.unwrap();
    let table = indexed(table, [IndexSpec::btree("id"), IndexSpec::bitmap("bucket")]).await;
    let table = table.recluster(["bucket"]).target_rows_per_fragment(1500).await.unwrap().dataset;
    let table = table.append(rows(3000..3050)).file_version(FileVersion::V2_0).await.unwrap();
    table.delete("id % 7 = 0").await.unwrap().dataset
}

/// The answers to reads that together use every kind of file, with nothing cached.
async fn answers(store: &Store) -> Vec<Result<Vec<RecordBatch>>> {
    let table = match Dataset::open(store).await {
        Ok(table) => table,
        Err(error) => return vec![Err(error)],
    };
    let mut scans = vec![
        table.scan(),
        table.scan().columns(["_rowid"]).filter("id = 41"),
        table.scan().columns(["id"]).filter("bucket = 17"),
    ];
    if table.has_stable_row_ids() {
        scans.push(table.scan().search("row 41"));
        scans.push(table.scan().columns(["_rowid", "_row_created_at_version"]));
    }
    let mut answers = vec![table.take([80, 3, 31]).await.map(|taken| vec![taken])];
    for scan in scans {
        answers.push(scan.batches().await);
    }
    let tagged = async { table.checkout_tag("kept").await?.scan().limit(3).batches().await };
    answers.push(tagged.await);
    answers
}

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reads_are_right_or_name_the_file_that_verify_finds(#[values(false, true)] moved: bool) {
    let folder = tempfile::tempdir().unwrap();
    let store = if moved { memory() } else { Store::local(folder.path()).unwrap() };
    let before = if moved { with_moved_rows(&store).await } else { with_lineage(&store).await };
    before.tags().create("kept", before.version()).await.unwrap();
    let table = before.delete("id = 40").await.unwrap().dataset;
    table.cleanup().retain_versions(2).delete_unverified(true).await.unwrap();

    let verify = || Dataset::verify_at(&store).all_versions(true);
    let expected = Vec::from_iter(answers(&store).await.into_iter().map(Result::unwrap));
    let (mut files, intact) = (store.walk("").await.unwrap(), verify().await.unwrap());
    files.retain(|file| file.path != HINT_PATH);
    assert_eq!((intact.damaged, intact.without_checksums), (vec![], vec![]));
    let bytes = files.iter().map(|file| file.size).sum();
    assert_eq!((intact.files, intact.bytes), (files.len() as u64, bytes));

    let seed = std::env::var("PENNON_DAMAGE_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (rng, mut kinds) = (&mut Rng::with_seed(seed), HashSet::new());
    files.sort_by_key(|file| file.size);
    for path in files.iter().map(|file| &file.path) {
        let original = store.read(path).await.unwrap();
        for harm in [Harm::FlippedBit, Harm::ZeroedSector, Harm::CutShort, Harm::Removed] {
            // Removing its file is how a tag is deleted.
            if harm == Harm::Removed && path.starts_with("_refs") {
                continue;
            }
            harm.inflict(&store, path, rng).await;
            let (context, report) = (format!("{path}, {harm:?}"), verify().await.unwrap());
            let [damage] = &report.damaged[..] else { panic!("{context}: {report:#?}") };
            assert_eq!((&damage.path, damage.missing), (path, harm == Harm::Removed), "{context}");
            assert!(report.unchecked.is_empty(), "{context}: {report:#?}");
            kinds.insert(damage.kind.to_string());

            let is_spared = |version: &u64| {
                let has_rows = [FileKind::Manifest, FileKind::Data, FileKind::Deletions];
                !has_rows.contains(&damage.kind) || !damage.versions.contains(version)
            };
            let spared = [table.version(), before.version()].into_iter().find(is_spared);
            assert_eq!(report.newest_intact_version, spared, "{context}");
            for (answer, expected) in answers(&store).await.into_iter().zip(&expected) {
                match answer.map_err(|error| error.to_string()) {
                    Ok(answer) => assert_eq!(&answer, expected, "{context}"),
                    Err(error) => assert!(error.contains(path), "{context}: {error}"),
                }
            }
            store.put(path, original.clone()).await.unwrap();
        }
    }
    assert_eq!(kinds.len(), 6 + usize::from(moved), "{kinds:?}");
}
