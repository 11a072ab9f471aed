//! Tables that pylance wrote: see `fixtures/generate.py`.

use std::fs;
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use pennon::{Dataset, Error, FragmentId};
use pennon_testkit::Rng;
use rstest::rstest;

use crate::{assert_rows, batch, files_under, ids, ints, pick};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[tokio::test]
async fn deleted_rows_are_in_no_answer() {
    let table = Dataset::open(fixture("deleted")).await.unwrap();
    let is_live = |id: &i64| ![0, 17, 5999].contains(id) && (*id < 12_000 || id % 7 == 3);
    let live: Vec<_> = (0..18_000).filter(is_live).collect();
    assert_eq!(table.count_rows(), live.len() as u64);
    assert_eq!(table.fragments().map(|f| f.deleted_rows()).collect::<Vec<_>>(), [3, 0, 5143]);
    assert_eq!(ids(table.scan()).await, live);
    for (offset, limit) in [(0, 1), (15, 2), (5996, 2), (5990, 7), (11_990, 20), (12_850, 9)] {
        let expected: Vec<_> = live.iter().copied().skip(offset).take(limit).collect();
        assert_eq!(ids(table.scan().offset(offset as u64).limit(limit as u64)).await, expected);
    }
    // Only a deleted row would divide by zero.
    let odd = table.scan().filter("id % 2 = 1 AND 1 / (id - 17) < 9");
    assert_eq!(ids(odd).await, live.iter().copied().filter(|id| id % 2 == 1).collect::<Vec<_>>());

    let mut rng = Rng::with_seed(1);
    let positions: Vec<_> = (0..300).map(|_| rng.u64(..table.count_rows())).collect();
    let taken = table.take(&positions[..]).select([("id", "CAST(id AS BIGINT)")]).await.unwrap();
    assert_eq!(taken, batch([("id", ints(positions.iter().map(|&at| live[at as usize])))]));
}

#[rstest]
#[tokio::test]
async fn columns_come_from_several_files_or_none(
    #[values("evolved_2_0", "evolved_2_2")] name: &str,
) {
    let table = Dataset::open(fixture(name)).await.unwrap();
    let stored = fs::File::open(fixture(name).join("expected.arrows")).unwrap();
    let mut stored = arrow_ipc::reader::StreamReader::try_new(stored, None).unwrap();
    let expected = stored.next().unwrap().unwrap();
    assert_rows(&table.scan().batches().await.unwrap(), &expected, "scan");
    let positions = [21, 4, 19, 1, 4, 20];
    assert_rows(&[table.take(positions).await.unwrap()], &pick(&expected, positions), "take");
    let filtered = table.scan().filter("double = 14 OR point.y = 'b'").batches().await.unwrap();
    assert_rows(&filtered, &pick(&expected, [6, 20]), "filter");

    // No file of that fragment holds `a`, yet its lists have their lengths.
    let lists = table.take([19]).nested_columns(["items.item.a"]).await.unwrap();
    let items = lists.column(0).as_list::<i32>().value(0);
    assert_eq!(
        (items.len(), items.null_count(), items.as_struct().column(0).null_count()),
        (2, 0, 2)
    );
}

#[tokio::test]
async fn a_blob_column_is_refused_only_when_it_is_asked_for() {
    let table = Dataset::open(fixture("blob")).await.unwrap();
    assert_eq!(ids(table.scan().filter("id > 1")).await, [2]);
    let error = table.scan().batches().await.unwrap_err();
    assert!(matches!(&error, Error::Unsupported { message } if message.contains("name the other")));
}

#[tokio::test]
async fn an_append_keeps_indexes_and_the_naming() {
    let (source, folder) = (fixture("indexed"), tempfile::tempdir().unwrap());
    for file in files_under(&source) {
        let copy = folder.path().join(file.strip_prefix(&source).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    let table = Dataset::open(folder.path()).await.unwrap();
    table.append(batch([("id", ints([1]))])).await.unwrap();
    assert!(folder.path().join("_versions/4.manifest").exists());
    let indexes = table.checkout_latest().await.unwrap().indexes().await.unwrap();
    let [index] = &indexes[..] else { panic!("{indexes:?}") };
    assert_eq!((&*index.name, &*index.columns[0]), ("by_id", "id"));
    assert_eq!(index.fragments, [FragmentId(0)]);
}

#[tokio::test]
async fn files_of_one_column_may_disagree_about_deleted_rows() {
    let table = Dataset::open(fixture("evolved_recast")).await.unwrap();
    let stored = fs::File::open(fixture("evolved_recast").join("expected.arrows")).unwrap();
    let mut stored = arrow_ipc::reader::StreamReader::try_new(stored, None).unwrap();
    let expected = stored.next().unwrap().unwrap();
    assert_rows(&table.scan().batches().await.unwrap(), &expected, "scan");
    assert_rows(&[table.take(Vec::from_iter(0..20)).await.unwrap()], &expected, "take");
}
