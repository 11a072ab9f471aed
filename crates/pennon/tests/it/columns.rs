//! Adding, altering and dropping columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int32Array, ListArray, RecordBatch, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use pennon::{Alteration, Dataset, Error, FileVersion, NewColumns, Source};
use pennon_testkit::{Nulls, Rng, Shape, needs_2_2, random_array, types};
use rstest::rstest;

use crate::{assert_rows, batch, files_under, ints, memory, pick, rows};

/// Both ends of a fragment, a long run, and scattered rows.
const GONE: &str = "id < 2 OR id BETWEEN 390 AND 700 OR id % 7 = 0";

fn live() -> Vec<i64> {
    (2..1000).filter(|id| !(390..=700).contains(id) && id % 7 > 0).collect()
}

async fn holed(data: RecordBatch, version: FileVersion) -> Dataset {
    let table = Dataset::write(memory(), data).file_version(version).max_rows_per_file(400).await;
    table.unwrap().delete(GONE).await.unwrap().dataset
}

fn only_live(all: &RecordBatch) -> RecordBatch {
    pick(all, live().into_iter().map(|id| id as u64))
}

async fn check(table: &Dataset, expected: &RecordBatch) {
    let names = expected.schema_ref().fields().iter().map(|field| field.name());
    let table = table.checkout_latest().await.unwrap();
    assert_rows(&table.scan().columns(names).batches().await.unwrap(), expected, "");
}

/// Structs that are null in one row of five, where the file version has null structs.
fn structs(members: RecordBatch, version: FileVersion) -> ArrayRef {
    let nulls = (0..members.num_rows()).map(|row| row % 5 > 0).collect::<NullBuffer>();
    let (fields, arrays, _) = StructArray::from(members).into_parts();
    Arc::new(StructArray::new(fields, arrays, (version != FileVersion::V2_0).then_some(nulls)))
}

/// 1000 lists of 0 to 3 of the 1500 `items`.
fn lists(items: RecordBatch) -> ArrayRef {
    let items: ArrayRef = Arc::new(StructArray::from(items));
    let item = Arc::new(Field::new("item", items.data_type().clone(), true));
    Arc::new(ListArray::new(
        item,
        OffsetBuffer::from_lengths((0..1000).map(|n| n % 4)),
        items,
        None,
    ))
}

#[rstest]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_source_lines_up_with_the_live_rows(
    #[values(FileVersion::V2_0, FileVersion::V2_1, FileVersion::V2_2)] version: FileVersion,
) {
    let table = holed(rows(0..1000), version).await;
    let added = table.add_columns(NewColumns::computed([("twice", "id * 2"), ("one", "1")]));
    let added = added.batch_size(100).await.unwrap();
    assert_eq!((added.files_written, added.schema.fields().len()), (3, 5));

    let given = RecordBatch::try_from_iter_with_nullable([
        ("strict", ints(0..1000), false),
        ("point", structs(rows(0..1000), version), true),
        ("list", lists(rows(0..1500)), false),
    ]);
    let given = only_live(&given.unwrap());
    let pieces =
        [0..0, 0..5, 5..500, 500..given.num_rows()].map(|at| given.slice(at.start, at.len()));
    let source = Source::batches(given.schema(), pieces);
    let table = added.dataset.add_columns(NewColumns::data(source)).await.unwrap().dataset;

    let negate = |read: RecordBatch| {
        assert_eq!(read.num_columns(), 1);
        let values = read.column(0).as_primitive::<Int64Type>().values().iter().map(|n| -n);
        Ok::<_, ArrowError>(batch([("minus", ints(values))]))
    };
    let function = NewColumns::function(batch([("minus", ints([]))]).schema(), negate);
    let table = table.add_columns(function).read_columns(["twice"]).await.unwrap().dataset;
    let later = batch([("later", arrow_array::new_null_array(&DataType::Utf8, live().len()))]);
    let added = table.add_columns(NewColumns::nulls(later.schema())).await.unwrap();
    assert_eq!(added.dataset.fragments().next().unwrap().files().len(), 4);

    let times = |factor| ints(live().into_iter().map(move |id| id * factor));
    let computed =
        batch([("twice", times(2)), ("minus", times(-2)), ("one", ints(vec![1; live().len()]))]);
    for expected in [only_live(&rows(0..1000)), computed, given, later] {
        check(&added.dataset, &expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_refused_change_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path(), rows(0..300)).max_rows_per_file(100).await.unwrap();
    let before = files_under(folder.path());
    let new = |rows| batch([("new", ints(0..rows))]);
    let strict = Arc::new(Schema::new(vec![Field::new("new", DataType::Int64, false)]));
    let short = move |_| Ok::<_, ArrowError>(new(1));
    for (columns, says) in [
        (NewColumns::data(new(299)), "299 rows, but the table has 300"),
        (NewColumns::data(new(301)), "more than 300 rows"),
        (NewColumns::function(new(0).schema(), short), "1 rows out of 100"),
        (NewColumns::function(new(0).schema(), |_| Err("no luck")), "no luck"),
        (NewColumns::nulls(strict), "not nullable"),
        (NewColumns::computed([("id", "1")]), "already exists"),
        (NewColumns::computed([("_rowid", "1")]), "reserved"),
        (NewColumns::computed([("a.b", "1")]), "a.b"),
        (NewColumns::computed([("new", "absent")]), "absent"),
        (NewColumns::computed([("new", "CAST(id AS TINYINT)")]), "128"),
    ] {
        let error = table.add_columns(columns).await.unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
    let of = Alteration::new;
    for (alteration, says) in [
        (of("id"), "no new name"),
        (of("id").rename("text"), "two columns"),
        (of("id").rename("a.b"), "a.b"),
        (of("id").rename("_rowaddr"), "reserved"),
        (of("text").nullable(false), "has nulls"),
        (of("id").cast(DataType::Int8), "column \"id\""),
        (of("id").cast(DataType::new_list(DataType::Int64, true)), "cannot be cast"),
    ] {
        for dry_run in [true, false] {
            let error =
                table.alter_columns([alteration.clone()]).dry_run(dry_run).await.unwrap_err();
            assert!(error.to_string().contains(says), "{error}");
        }
    }
    for paths in [&["absent"][..], &["id", "bucket", "text"], &[]] {
        assert!(matches!(
            table.drop_columns(paths.to_vec()).await,
            Err(Error::InvalidInput { .. })
        ));
    }
    table.drop_columns(["id"]).dry_run(true).await.unwrap();
    table.alter_columns([of("id").cast(DataType::Int16)]).dry_run(true).await.unwrap();
    assert_eq!(files_under(folder.path()), before);
}

#[rstest]
#[tokio::test]
async fn members_are_cast_renamed_and_dropped(
    #[values(FileVersion::V2_0, FileVersion::V2_1, FileVersion::V2_2)] version: FileVersion,
) {
    let nested = |members: fn(i32) -> RecordBatch| {
        batch([
            ("id", ints(0..1000)),
            ("p", structs(members(1000), version)),
            ("l", lists(members(1500))),
        ])
    };
    let table = holed(nested(|count| rows(0..count.into())), version).await;
    let narrow = |path| Alteration::new(path).cast(DataType::Int32).rename("n");
    let rename = |path| Alteration::new(path).rename("label");
    let all = [narrow("p.id"), narrow("l.item.id"), rename("p.text"), rename("l.item.text")];
    let table = table.alter_columns(all).await.unwrap().dataset;
    let table = table.drop_columns(["p.bucket", "l.item.bucket"]).await.unwrap().dataset;
    let after = nested(|count| {
        let label = rows(0..count.into()).column(2).clone();
        batch([("n", Arc::new(Int32Array::from_iter_values(0..count))), ("label", label)])
    });
    check(&table, &only_live(&after)).await;
    let emptied = table.drop_columns(["p.n", "p.label", "l.item"]).await.unwrap();
    assert_eq!(emptied.schema.fields().len(), 1);
}

#[rstest]
#[tokio::test]
async fn nulls_in_deleted_rows_do_not_count(
    #[values(FileVersion::V2_0, FileVersion::V2_2)] version: FileVersion,
    #[values("text", "p.text")] path: &str,
) {
    let text = rows(0..1000).column(2).clone();
    let data =
        batch([("id", ints(0..1000)), ("text", text), ("p", structs(rows(1..1001), version))]);
    let table = Dataset::write(memory(), data).file_version(version).await.unwrap();
    let strict = [Alteration::new(path).nullable(false)];
    assert!(table.alter_columns(strict.clone()).await.is_err());
    let table = table.delete("id % 10 IN (0, 9)").await.unwrap().dataset;
    let altered = table.alter_columns(strict).await.unwrap();
    assert_eq!(altered.files_written, 1);
    let table = altered.dataset;
    let read = table.scan().batches().await.unwrap();
    assert_eq!(read.iter().map(RecordBatch::num_rows).sum::<usize>(), 800);
    assert_eq!(
        table.scan().filter(format!("{path} LIKE 'row%'")).count().await.unwrap(),
        if path == "text" || version == FileVersion::V2_0 { 800 } else { 700 }
    );
}

#[tokio::test]
async fn members_are_added_to_structs_and_lists() {
    let nested = |places: &[usize]| {
        let members = |count| rows(0..count).project(places).unwrap();
        let p = structs(members(1000), FileVersion::V2_2);
        batch([("id", ints(0..1000)), ("p", p), ("l", lists(members(1500)))])
    };
    let new = |places| only_live(&nested(places).project(&[1, 2]).unwrap());
    let table = holed(nested(&[0]), FileVersion::V2_2).await;
    let shifted = pick(&new(&[1]), (0..live().len() as u64).rev());
    let error = table.add_columns(NewColumns::data(shifted)).await.unwrap_err();
    assert!(error.to_string().contains("do not fit"), "{error}");
    let table = table.add_columns(NewColumns::data(new(&[1]))).await.unwrap().dataset;
    check(&table, &only_live(&nested(&[0, 1]))).await;
    let table = table.add_columns(NewColumns::nulls(new(&[2]).schema())).await.unwrap().dataset;
    assert_eq!(table.scan().filter("p.text IS NULL").count().await.unwrap(), table.count_rows());

    let old = holed(nested(&[0]), FileVersion::V2_1).await;
    let error = old.add_columns(NewColumns::data(new(&[1]))).await.unwrap_err();
    assert!(error.to_string().contains("2.2"), "{error}");
}

#[tokio::test]
async fn a_dropped_column_does_not_come_back() {
    let text = rows(0..0).project(&[2]).unwrap().schema();
    let table = Dataset::write(memory(), rows(0..10)).await.unwrap();
    let table = table.drop_columns(["text"]).await.unwrap().dataset;
    let stale = table.add_columns(NewColumns::nulls(text)).await.unwrap().dataset;
    assert_eq!(stale.scan().filter("text IS NULL").count().await.unwrap(), 10);

    // No file has this column, so its id is free again, but a writer may still be using it.
    let table = stale.drop_columns(["text"]).await.unwrap().dataset;
    table.add_columns(NewColumns::computed([("other", "'x'")])).await.unwrap();
    assert!(matches!(stale.append(rows(11..12)).await, Err(Error::Conflict { .. })));
}

#[tokio::test]
async fn rows_appended_meanwhile_are_never_left_out() {
    let stale = Dataset::write(memory(), rows(0..10)).await.unwrap();
    stale.append(rows(10..20)).await.unwrap();
    let refused = stale.add_columns(NewColumns::data(batch([("new", ints(0..10))]))).await;
    assert!(matches!(refused, Err(Error::Conflict { retryable: true, .. })));
    let table = stale.add_columns(NewColumns::computed([("new", "id")])).await.unwrap().dataset;
    check(&table, &batch([("new", ints(0..20))])).await;

    table.alter_columns([Alteration::new("id").cast(DataType::Int32)]).await.unwrap();
    assert!(matches!(table.append(rows(20..30)).await, Err(Error::Conflict { .. })));
}

#[rstest]
#[tokio::test]
async fn every_type_is_spread_over_deleted_rows(
    #[values(FileVersion::V2_0, FileVersion::V2_2)] version: FileVersion,
    #[values(true, false)] nullable: bool,
) {
    let table = Dataset::write(memory(), rows(0..40)).file_version(version).await.unwrap();
    let table = table.delete("id % 3 = 0").await.unwrap().dataset;
    let (mut rng, mut columns) = (Rng::with_seed(1), Vec::new());
    for (place, (_, of)) in types().into_iter().enumerate() {
        if version == FileVersion::V2_2 || !needs_2_2(&of) {
            let values = random_array(&mut rng, &of, 26, Nulls::None, Shape::Random);
            columns.push((format!("c{place}"), values, nullable || of.is_null()));
        }
    }
    let given = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let added = table.add_columns(NewColumns::data(given.clone())).await.unwrap();
    check(&added.dataset, &given).await;
}

#[tokio::test]
async fn a_table_without_rows_or_without_files_still_changes() {
    let empty = Dataset::write(memory(), rows(0..0)).await.unwrap();
    let empty = empty.add_columns(NewColumns::computed([("n", "id + 1")])).await.unwrap().dataset;
    let cast = empty.alter_columns([Alteration::new("n").cast(DataType::Int8)]).await.unwrap();
    assert_eq!(cast.schema.field(3).data_type(), &DataType::Int8);
    assert!(cast.dataset.add_columns(NewColumns::data(batch([("m", ints(0..1))]))).await.is_err());

    let later = batch([("later", arrow_array::new_null_array(&DataType::Int64, 5))]);
    let table = Dataset::write(memory(), rows(0..5)).await.unwrap();
    let table = table.add_columns(NewColumns::nulls(later.schema())).await.unwrap().dataset;
    check(&table.drop_columns(["id", "bucket", "text"]).await.unwrap().dataset, &later).await;
}
