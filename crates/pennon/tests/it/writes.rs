use std::sync::Arc;

use arrow_array::{
    ArrayRef, Int32Array, ListArray, NullArray, RecordBatch, RecordBatchIterator, StructArray,
    new_null_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, DataType, Field};
use futures::{StreamExt, stream};
use pennon::{Dataset, Error, FileVersion, Source, WriteMode};
use rstest::rstest;

use crate::{assert_rows, batch, files_under, ids, ints, memory, rows};

#[rstest]
#[tokio::test]
async fn every_version_stays_readable(#[values(true, false)] v2: bool) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    assert!(matches!(Dataset::open(path).await, Err(Error::NotFound { .. })));
    let create = Dataset::write(path, rows(0..0)).v2_manifest_paths(v2);
    let first = create.file_version(FileVersion::V2_1).await.unwrap();
    assert!(matches!(Dataset::write(path, rows(0..1)).await, Err(Error::AlreadyExists { .. })));
    first.append(rows(0..3)).commit_message("three rows").await.unwrap();
    let other = batch([("id", ints([9]))]);
    Dataset::write(path, other.clone()).mode(WriteMode::Overwrite).await.unwrap();

    let latest = Dataset::open(path).await.unwrap();
    assert_eq!((latest.version(), first.latest_version().await.unwrap()), (3, 3));
    assert_eq!(latest.file_version(), FileVersion::V2_1);
    assert_eq!(latest.scan().batches().await.unwrap(), [other]);
    assert_eq!(ids(latest.checkout(2).await.unwrap().scan()).await, [0, 1, 2]);
    assert!(first.scan().batches().await.unwrap().is_empty());
    assert!(matches!(latest.checkout(4).await, Err(Error::NotFound { .. })));

    let versions = first.versions().await.unwrap();
    let told: Vec<_> = versions.iter().map(|v| (v.rows, v.operation.unwrap())).collect();
    assert_eq!(told, [(0, "Overwrite"), (3, "Append"), (1, "Overwrite")]);
    assert_eq!(versions[1].message.as_deref(), Some("three rows"));
    assert_eq!(path.join("_versions/3.manifest").exists(), !v2);
    let hint = std::fs::read(path.join("_versions/latest_version_hint.json")).unwrap();
    assert_eq!(hint, br#"{"version":3}"#);
}

#[tokio::test]
async fn files_are_cut_by_rows_or_bytes_whatever_the_source() {
    let (data, schema) = (rows(0..20_000), rows(0..0).schema());
    let pieces: Vec<_> = (0..20).flat_map(|n| [data.slice(n * 1000, 1000), rows(0..0)]).collect();
    let results = || pieces.clone().into_iter().map(Ok::<_, ArrowError>);
    let copied = Dataset::write(memory(), data.clone()).await.unwrap();
    for source in [
        Source::batches(schema.clone(), pieces.clone()),
        Source::reader(RecordBatchIterator::new(results(), schema.clone())),
        Source::stream(schema.clone(), stream::iter(results())),
        copied.scan().stream().await.unwrap().into(),
    ] {
        let table = Dataset::write(memory(), source).max_rows_per_file(7500).await.unwrap();
        let sizes: Vec<_> = table.fragments().map(|fragment| fragment.count_rows()).collect();
        assert_eq!(sizes, [7500, 7500, 5000]);
        assert_rows(&table.scan().batches().await.unwrap(), &data, "cut by rows");
    }

    let mut rng = fastrand::Rng::with_seed(1);
    let noise = batch([("n", ints((0..200_000).map(|_| rng.i64(..))))]);
    let table = Dataset::write(memory(), noise.clone()).max_bytes_per_file(200_000).await.unwrap();
    let sizes: Vec<_> = table.fragments().map(|f| f.files()[0].size.unwrap()).collect();
    assert!(sizes[..sizes.len() - 1].iter().all(|size| *size >= 200_000), "{sizes:?}");
    assert!(sizes.iter().all(|size| *size < 600_000), "{sizes:?}");
    assert_rows(&table.scan().batches().await.unwrap(), &noise, "cut by bytes");
    let stored = table.column_sizes().await.unwrap()[0].bytes;
    assert!((1_600_000..sizes.iter().sum()).contains(&stored));
}

fn points<const N: usize>(item: &str, members: [(&str, ArrayRef); N]) -> ArrayRef {
    let items: ArrayRef = Arc::new(StructArray::from(batch(members)));
    let item = Arc::new(Field::new(item, items.data_type().clone(), true));
    Arc::new(ListArray::new(item, OffsetBuffer::from_lengths([items.len()]), items, None))
}

#[tokio::test]
async fn an_append_matches_columns_and_members_by_name() {
    let null = || new_null_array(&DataType::Int64, 1);
    let full = |id, x, y, z| {
        batch([("id", id), ("points", points("item", [("x", x), ("y", y), ("z", z)]))])
    };
    let table = Dataset::write(memory(), full(ints([0]), ints([1]), ints([2]), ints([3])));
    let reordered = points("element", [("z", ints([6])), ("x", ints([4]))]);
    let untyped: ArrayRef = Arc::new(NullArray::new(1));
    let table = table.await.unwrap().append(batch([("points", reordered), ("id", untyped)]));
    let table = table.await.unwrap().append(batch([("id", ints([2]))])).await.unwrap();

    assert_eq!(table.take([1]).await.unwrap(), full(null(), ints([4]), null(), ints([6])));
    assert!(table.take([2]).await.unwrap().column(1).is_null(0));
    let absent = table.take([1]).nested_columns(["points.item.y"]).await.unwrap();
    assert_eq!(absent, batch([("points", points("item", [("y", null())]))]));
}

#[tokio::test]
async fn a_refused_append_names_the_column_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let columns = [("id", ints([1]), false), ("points", points("item", [("x", ints([1]))]), true)];
    let data = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let table = Dataset::write(folder.path(), data).await.unwrap();
    let before = files_under(folder.path());
    let (id, narrow) = (|| ("id", ints([2])), || Arc::new(Int32Array::from(vec![1])) as ArrayRef);
    let swapped = batch([("points", ints([1]))]);
    let cases: [(Source, &str); 6] = [
        (batch([("id", narrow())]).into(), r#""id" is of type Int64, but the data is Int32"#),
        (batch([id(), ("pionts", ints([1]))]).into(), r#"no column named "pionts""#),
        (batch([("points", points("item", [("x", ints([1]))]))]).into(), r#""id" is not nullable"#),
        (batch([("id", new_null_array(&DataType::Int64, 1))]).into(), "'id'"),
        (batch([id(), ("points", points("item", [("x", narrow())]))]).into(), "points.item.x"),
        (Source::batches(batch([id()]).schema(), [batch([id()]), swapped]), r#"column "points""#),
    ];
    for (source, reason) in cases {
        let error = table.append(source).max_rows_per_file(1).await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidInput { message } if message.contains(reason)),
            "{error}"
        );
        assert_eq!(files_under(folder.path()), before);
    }
    assert!(table.append(batch([id()])).stable_row_ids(true).await.is_err());
    for name in ["_rowid", "Sepal.Length"] {
        let error = table.overwrite(batch([(name, ints([1]))])).await.unwrap_err();
        assert!(matches!(error, Error::InvalidInput { message } if message.contains(name)));
    }
}

#[tokio::test]
async fn a_failing_source_gets_its_error_back_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let good = (0..9).map(|_| Ok(rows(0..250)));
    let batches = stream::iter(good.chain([Err(std::fmt::Error)]));
    let write = Dataset::write(folder.path(), Source::stream(rows(0..0).schema(), batches));
    let error = write.max_rows_per_file(100).await.unwrap_err();
    assert!(matches!(error, Error::Input { source } if source.is::<std::fmt::Error>()));
    assert!(files_under(folder.path()).is_empty());
}

#[test]
fn a_dropped_write_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async {
        let batches = stream::iter([Ok::<_, ArrowError>(rows(0..250))]).chain(stream::pending());
        let write = Dataset::write(folder.path(), Source::stream(rows(0..0).schema(), batches));
        let under_way = async {
            while files_under(folder.path()).len() < 3 {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            _ = write.max_rows_per_file(100).into_future() => panic!("the source has no end"),
            () = under_way => {}
        }
    });
    // This waits for the blocking threads.
    drop(runtime);
    assert!(files_under(folder.path()).is_empty());
}

#[tokio::test]
async fn types_that_the_format_lacks_are_stored_as_their_nearest() {
    let views = batch([("s", Arc::new(arrow_array::StringViewArray::from(vec!["flag"])))]);
    let table = Dataset::write(memory(), views.clone()).await.unwrap().append(views).await.unwrap();
    let plain = batch([("s", Arc::new(arrow_array::StringArray::from(vec!["flag"; 2])))]);
    assert_eq!(table.take([0, 1]).await.unwrap(), plain);
}

#[rstest]
#[tokio::test]
async fn columns_without_values_keep_their_rows(
    #[values(FileVersion::V2_0, FileVersion::V2_1, FileVersion::V2_2)] version: FileVersion,
) {
    let empty = Arc::new(StructArray::new_empty_fields(300, None));
    let data =
        batch([("id", ints(0..300)), ("empty", empty), ("null", Arc::new(NullArray::new(300)))]);
    let write = Dataset::write(memory(), data.clone()).file_version(version);
    let table = write.max_rows_per_file(200).await.unwrap();
    assert_rows(
        &[table.take([299, 0, 0]).await.unwrap()],
        &crate::pick(&data, [299, 0, 0]),
        "take",
    );
    let even = table.scan().filter("id % 2 = 0").batches().await.unwrap();
    assert_rows(&even, &crate::pick(&data, (0..300).step_by(2)), "filter");
}
