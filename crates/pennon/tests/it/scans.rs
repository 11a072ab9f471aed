use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StructArray};
use futures::FutureExt;
use pennon::{Dataset, Error, file};
use pennon_testkit::Rng;
use rstest::rstest;

use crate::{assert_rows, batch, bucket, ids, ints, memory, pick, rows};

#[rstest]
#[case::none(None, |_| true)]
#[case::clustered(Some("id >= 9000 AND id < 71000"), |id| (9000..71_000).contains(&id))]
#[case::sparse(Some("bucket = 7"), |id| bucket(id) == 7)]
#[case::dense(Some("bucket < 60 AND text IS NOT NULL"), |id| bucket(id) < 60 && id % 10 > 0)]
#[case::mixed(Some("id < 20000 OR bucket = 1"), |id| id < 20_000 || bucket(id) == 1)]
#[case::nothing(Some("id < 0"), |_| false)]
#[case::constant(Some("1 = 1"), |_| true)]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_scan_gives_the_rows_of_a_plain_model(
    #[case] filter: Option<&str>,
    #[case] matches: fn(i64) -> bool,
) {
    let (folder, data) = (tempfile::tempdir().unwrap(), rows(0..80_000));
    let table =
        Dataset::write(folder.path(), data.clone()).max_rows_per_file(70_000).await.unwrap();
    let matching: Vec<u64> = (0..80_000).filter(|&id| matches(id as i64)).collect();
    let mut rng = Rng::with_seed(3);
    for round in 0..8 {
        let mut size = |most: usize| [0, rng.usize(..50), rng.usize(..=most)][rng.usize(..3)];
        let (offset, limit) = (size(matching.len()), size(matching.len()));
        let (offset, limit) = if round < 2 { (0, usize::MAX) } else { (offset, limit) };
        let mut scan = table.scan().offset(offset as u64).limit(limit as u64).use_stats(round != 1);
        scan = filter.into_iter().fold(scan, |scan, filter| scan.filter(filter));
        let batch_size = if round % 3 == 2 { rng.usize(100..9000) } else { 1 << 16 };
        if round % 3 == 2 {
            scan = scan.batch_size(batch_size);
        }
        let wanted = matching.iter().copied().skip(offset).take(limit);
        let expected = pick(&data, wanted).project(&[2, 0]).unwrap();
        let batches = scan.clone().columns(["text", "id"]).batches().await.unwrap();
        assert_rows(&batches, &expected, &format!("round {round}"));
        assert!(batches.iter().all(|batch| (1..=batch_size).contains(&batch.num_rows())));
        assert_eq!(scan.count().await.unwrap(), expected.num_rows() as u64);
    }
}

#[tokio::test]
async fn batches_are_full_until_a_fragment_ends() {
    let table = Dataset::write(memory(), rows(0..25)).max_rows_per_file(10).await.unwrap();
    let batches = table.scan().offset(1).batch_size(4).batches().await.unwrap();
    let sizes: Vec<_> = batches.iter().map(RecordBatch::num_rows).collect();
    assert_eq!(sizes, [4, 4, 1, 4, 4, 2, 4, 1]);
    let second = table.fragments().nth(1).unwrap();
    assert_eq!(ids(second.scan().filter("id % 2 = 0").offset(3)).await, [16, 18]);
}

fn nested() -> RecordBatch {
    let inner = batch([("a.b", ints([1, 2, 3])), ("c", ints([4, 5, 6]))]);
    let (fields, arrays, _) = StructArray::from(inner).into_parts();
    let outer = StructArray::new(fields, arrays, Some(vec![true, false, true].into()));
    batch([("s", Arc::new(outer)), ("s.c", ints([7, 8, 9])), ("id", ints([0, 1, 2]))])
}

/// Written a layer down, since `pennon` refuses to write a dot in a top-level name.
async fn nested_file() -> (file::Reader, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("nested.lance");
    let schema = pennon_format::Schema::from_arrow(&nested().schema()).unwrap();
    let sink = std::fs::File::create(&path).unwrap();
    let mut writer = pennon_file::FileWriter::new(sink, &schema, &Default::default()).unwrap();
    writer.write(&nested()).unwrap();
    writer.finish().unwrap();
    (file::Reader::open(path).await.unwrap(), folder)
}

#[tokio::test]
async fn paths_give_flat_columns_that_are_null_where_their_parent_is() {
    let (table, _folder) = nested_file().await;
    let some = |a, b| Arc::new(Int64Array::from(vec![Some(a), None, Some(b)])) as ArrayRef;
    let expected =
        batch([("s.`a.b`", some(1, 3)), ("s.c", ints([7, 8, 9])), ("`s`.c", some(4, 6))]);
    let scan = table.scan().columns(["s.`a.b`", "s.c", "`s`.c"]);
    assert_rows(&scan.batches().await.unwrap(), &expected, "flat");

    let pruned = table.take([0]).nested_columns(["`s`.c"]).await.unwrap();
    assert_eq!(pruned.column(0).as_struct().column_names(), ["c"]);
    let filtered = table.scan().filter("s.`a.b` > 1").batches().await.unwrap();
    assert_rows(&filtered, &nested().slice(2, 1), "a member in the filter");
}

#[tokio::test]
async fn columns_can_be_computed_and_rows_have_addresses() {
    let table = Dataset::write(memory(), rows(0..4)).max_rows_per_file(3).await.unwrap();
    let computed = table.take([3, 1]).select([("twice", "id * 2"), ("b", "bucket")]).await.unwrap();
    assert_eq!(computed, batch([("twice", ints([6, 2])), ("b", ints([11, 37]))]));

    let scan = table.scan().columns(["id"]).with_row_address(true).with_row_id(true);
    let batches = scan.filter("_rowaddr > 2").batches().await.unwrap();
    assert_eq!(StructArray::from(batches[0].clone()).column_names(), ["id", "_rowid", "_rowaddr"]);
    assert_eq!(batches[0].column(2).as_primitive::<UInt64Type>().values(), &[1 << 32]);
}

#[tokio::test]
async fn bad_requests_say_what_is_wrong() {
    let (table, _folder) = nested_file().await;
    for (scan, reason) in [
        (table.scan().columns(["idd"]), r#"no column named "idd"; the nearest are "id""#),
        (table.scan().columns(["s.d"]), r#"the nearest are "s.c""#),
        (table.scan().columns(["id.x"]), r#"no column named "id.x""#),
        (table.scan().columns(["`id"]), "unclosed backtick"),
        (table.scan().columns(["id", "id"]), "twice"),
        (table.scan().filter("idd > 1"), r#"no column named "idd""#),
        (table.scan().batch_size(0), "at least 1"),
    ] {
        let error = scan.batches().await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidInput { message } if message.contains(reason)),
            "{error}"
        );
    }
}

#[test]
fn local_tables_need_no_runtime() {
    let folder = tempfile::tempdir().unwrap();
    let read = async {
        let table = Dataset::write(folder.path(), rows(0..900)).max_rows_per_file(20).await?;
        assert_eq!(table.take(Vec::from_iter(0..900)).await?, rows(0..900));
        table.scan().filter("id > 5").count().await
    };
    assert_eq!(read.now_or_never().unwrap().unwrap(), 894);
}
