use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, DictionaryArray, RecordBatch};
use pennon::{Dataset, Error, FileVersion};
use pennon_testkit::{Nulls, Rng, Shape, holds_struct, needs_2_2, random_array, types};
use rstest::rstest;

use crate::{assert_rows, batch, memory, pick, rows};

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_take_is_a_scan_and_then_arrows_take(
    #[values(FileVersion::V2_0, FileVersion::V2_1, FileVersion::V2_2)] version: FileVersion,
    #[values(false, true)] remote: bool,
) {
    let (mut rng, folder) = (Rng::with_seed(1), tempfile::tempdir().unwrap());
    let storable =
        types().into_iter().filter(|(_, t)| version == FileVersion::V2_2 || !needs_2_2(t));
    let columns = storable.map(|(name, data_type)| {
        let dense = version == FileVersion::V2_0 && holds_struct(&data_type);
        let nulls = if dense { Nulls::None } else { Nulls::Some };
        (name, random_array(&mut rng, &data_type, 700, nulls, Shape::FewDistinct), true)
    });
    let data = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let store = if remote { memory() } else { pennon::Store::local(folder.path()).unwrap() };
    let write = Dataset::write(store, data.clone()).file_version(version).max_rows_per_file(250);
    let table = write.await.unwrap();
    assert_rows(&table.scan().batches().await.unwrap(), &data, "scan");

    for (count, sorted) in [(0, true), (1, true), (3, false), (40, true), (900, false)] {
        let mut positions: Vec<_> = (0..count).map(|_| rng.u64(..700)).collect();
        if sorted {
            positions.sort_unstable();
            positions.dedup();
        }
        let expected = pick(&data, positions.clone());
        assert_rows(&[table.take(&positions[..]).await.unwrap()], &expected, "one batch");
        assert_rows(&table.take(positions).batches().await.unwrap(), &expected, "batches");
    }
}

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_large_take_keeps_its_order_however_it_is_shared_out(
    #[values(1000, 60_000)] fragment_rows: u64,
    #[values(&[0, 1, 2][..], &[2][..], &[][..])] columns: &[usize],
) {
    let (folder, data) = (tempfile::tempdir().unwrap(), rows(0..60_000));
    let write = Dataset::write(folder.path(), data.clone()).max_rows_per_file(fragment_rows);
    let table = write.await.unwrap();
    let mut rng = Rng::with_seed(2);
    let shuffled: Vec<_> = (0..90_000).map(|_| rng.u64(..60_000)).collect();
    for positions in [shuffled, (0..60_000).filter(|row| row % 9 > 0).collect()] {
        let expected = pick(&data, positions.clone()).project(columns).unwrap();
        let take =
            table.take(positions).columns(expected.schema().fields().iter().map(|f| f.name()));
        assert_rows(&[take.clone().await.unwrap()], &expected, "one batch");
        assert_rows(&take.batches().await.unwrap(), &expected, "batches");
    }
}

#[tokio::test]
async fn positions_count_within_the_table_or_the_fragment() {
    let table = Dataset::write(memory(), rows(0..25)).max_rows_per_file(10).await.unwrap();
    assert!(matches!(table.take([0, 25]).await, Err(Error::OutOfRange { row: 25, rows: 25 })));
    let last = table.fragments().last().unwrap();
    assert_eq!(last.take([4, 0]).await.unwrap(), pick(&rows(0..25), [24, 20]));
    assert!(matches!(last.take([u64::MAX]).await, Err(Error::OutOfRange { rows: 5, .. })));
}

#[tokio::test]
async fn dictionaries_that_outgrow_their_keys_come_in_several_batches() {
    let words = |range: std::ops::Range<u32>| {
        let words: Vec<_> = range.map(|n| format!("word {n}")).collect();
        let words: DictionaryArray<Int8Type> = words.iter().map(String::as_str).collect();
        batch([("word", Arc::new(words) as ArrayRef)])
    };
    let table = Dataset::write(memory(), words(0..120)).await.unwrap();
    let table = table.append(words(0..120)).await.unwrap().append(words(200..320)).await.unwrap();

    let same_words = table.take(Vec::from_iter(0..240)).await.unwrap();
    assert_rows(&[same_words.slice(120, 120)], &words(0..120), "shared values");
    let all = table.take(Vec::from_iter(120..360));
    assert!(matches!(all.clone().await, Err(Error::Overflow { .. })));
    let batches = all.batches().await.unwrap();
    assert_rows(&batches[..1], &words(0..120), "first half");
    assert_rows(&batches[1..], &words(200..320), "second half");

    // The same within one file, whose pages each have a dictionary.
    let pages = pennon::Source::batches(words(0..1).schema(), [words(0..120), words(200..320)]);
    let table = Dataset::write(memory(), pages).data_cache_bytes(1).await.unwrap();
    let batches = table.scan().batches().await.unwrap();
    assert_rows(&batches[..1], &words(0..120), "first page");
    assert_rows(&batches[1..], &words(200..320), "second page");
}
