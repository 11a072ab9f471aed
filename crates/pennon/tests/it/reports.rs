//! What a table says about itself: its log, its footprint, its files and the cost of a scan.

use futures::TryStreamExt;
use pennon::file::{self, WriteOptions, Writer};
use pennon::{Advice, Dataset, FileVersion, IndexKind, IndexSpec, LogEntry, ScanStep};
use pennon_testkit::{Nulls, Rng, Shape, needs_2_2, random_array, types};
use rstest::rstest;

use crate::{batch, ints, memory, rows};

async fn log(table: &Dataset, limit: usize) -> Vec<LogEntry> {
    table.log(limit).await.unwrap().try_collect().await.unwrap()
}

#[tokio::test]
async fn the_log_compares_versions_and_reads_only_those_that_it_gives() {
    let mut table = Dataset::write(memory(), rows(0..10)).await.unwrap();
    for _ in 0..8 {
        table = table.append(rows(10..15)).await.unwrap();
    }
    let table = table.delete("id < 3 OR id >= 10").await.unwrap().dataset;
    let table = table.overwrite(batch([("id", ints(0..4))])).await.unwrap();

    let before = table.session().io_stats();
    let newest = log(&table, 2).await;
    // A listing with the hint, and versions 10 and 9.
    assert_eq!(table.session().io_stats().since(before).reads, 4);
    let all = log(&table, usize::MAX).await;
    assert_eq!((all.len(), &all[..2], log(&table, 0).await), (11, &newest[..], vec![]));
    let counts = |at: usize| {
        let it = all[at].changes.as_ref().unwrap();
        [it.since, it.rows_added, it.rows_removed, it.fragments_added, it.fragments_removed]
    };
    let expected = [[10, 4, 7, 1, 1], [9, 0, 43, 0, 8], [8, 5, 0, 1, 0], [0, 10, 0, 1, 0]];
    assert_eq!([0, 1, 2, 10].map(counts), expected);
    assert_eq!(all[0].changes.as_ref().unwrap().columns.removed, ["bucket", "text"]);
}

#[tokio::test]
async fn a_sampled_footprint_is_close_and_opens_few_files() {
    let table = Dataset::write(memory(), rows(0..20_000)).await.unwrap();
    let table = table.append(rows(0..20_000)).max_rows_per_file(200).await.unwrap();
    let before = table.session().io_stats();
    let sampled = table.footprint(10).await.unwrap();
    assert!(table.session().io_stats().since(before).reads <= 12);
    let exact = table.footprint(usize::MAX).await.unwrap();
    assert_eq!((sampled.fragments_read, exact.fragments_read), (10, 101));
    assert_eq!((sampled.files, sampled.file_bytes), (101, exact.file_bytes));
    for (sampled, exact) in sampled.columns.iter().zip(&exact.columns) {
        assert!(sampled.bytes.abs_diff(exact.bytes) < exact.bytes / 10, "{sampled:?} {exact:?}");
    }
    let fields = table.field_sizes().await.unwrap().into_values();
    assert!(fields.eq(exact.columns.iter().map(|column| column.bytes)));
}

#[rstest]
#[tokio::test]
async fn every_type_is_inspected(
    #[values(FileVersion::V2_0, FileVersion::V2_1, FileVersion::V2_2)] version: FileVersion,
) {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(1));
    let (path, mut options) = (folder.path().join("f.lance"), WriteOptions::default());
    options.version = version;
    for (name, data_type) in types() {
        if needs_2_2(&data_type) && version != FileVersion::V2_2 {
            continue;
        }
        let data = batch([("x", random_array(rng, &data_type, 40, Nulls::None, Shape::Random))]);
        let mut writer = Writer::create(&path, &data.schema(), &options).unwrap();
        writer.write(&data).unwrap();
        writer.finish().unwrap();
        for column in file::inspect(&path).await.unwrap().columns {
            assert!(column.name.starts_with('x') && !column.is_estimate, "{name}: {column:?}");
            assert!(column.arrow_bytes.is_some(), "{name}: {column:?}");
            assert!(column.pages.iter().all(|page| page.encoding.layout != "unknown"), "{name}");
        }
    }
}

#[tokio::test]
async fn inspection_measures_fixed_widths_and_estimates_text() {
    let table = Dataset::write(memory(), rows(0..50_000)).await.unwrap();
    let files = table.fragments().next().unwrap().inspect().await.unwrap();
    let [id, bucket, text] = &files[0].columns[..] else { panic!("{files:?}") };
    assert_eq!((id.arrow_bytes, id.is_estimate, id.has_statistics), (Some(400_000), false, true));
    let page = &bucket.pages[0].encoding;
    assert_eq!((page.layout, page.chunks, page.index_bytes), ("mini-block", 49, 49 * 4));
    let exact = rows(0..50_000).column(2).to_data().get_slice_memory_size().unwrap() as u64;
    assert!(text.is_estimate && text.arrow_bytes.unwrap().abs_diff(exact) < exact / 20, "{text:?}");
}

#[tokio::test]
async fn an_analysis_accounts_for_rows_and_bytes() {
    let store = memory();
    Dataset::write(&store, rows(0..40_960)).await.unwrap();
    let filter = "id >= 20480 AND bucket = 7";
    let fresh = async || Dataset::open(&store).await.unwrap().scan().filter(filter);
    let analysis = fresh().await.analyze().await.unwrap();
    let flow = Vec::from_iter(analysis.steps.iter().map(|it| (it.step, it.rows_in, it.rows_out)));
    let (found, all) = (fresh().await.count().await.unwrap(), 40_960);
    use ScanStep::*;
    assert_eq!(
        flow,
        [(Statistics, all, all / 2), (Filter, all / 2, found), (Output, found, found)]
    );
    let names = |at: usize| Vec::from_iter(analysis.steps[at].columns.iter().map(|it| &*it.name));
    assert_eq!((names(1), names(2)), (vec!["id", "bucket"], vec!["text"]));

    let mut stream = fresh().await.stream().await.unwrap();
    while stream.try_next().await.unwrap().is_some() {}
    let bytes: u64 = analysis.steps.iter().map(|step| step.bytes).sum();
    assert_eq!(bytes, stream.stats().io.bytes_read);
}

#[tokio::test]
async fn advice_names_the_selective_column_and_ends_once_it_is_taken() {
    let data = || batch([("id", ints(0..20_000)), ("key", ints((0..20_000).map(|id| id % 500)))]);
    let advice = async |table: &Dataset, filter: &str| {
        table.scan().filter(filter).analyze().await.unwrap().advice
    };
    let table = Dataset::write(memory(), data()).await.unwrap();
    let create = Advice::CreateIndex { column: "key".into(), kind: IndexKind::BTree };
    let recluster = || Advice::Recluster { column: "key".into(), target_rows: 4096 };
    assert_eq!(advice(&table, "id != 5 AND key = 7").await, [create, recluster()]);
    assert_eq!(advice(&table, "key < 50").await, [recluster()]);
    for useless in ["id = 7", "key > 7", "key % 500 = 7", "key = 7 OR id % 999 = 0"] {
        assert_eq!(advice(&table, useless).await, [], "{useless}");
    }

    let table = table.create_index(IndexSpec::btree("key")).await.unwrap().dataset;
    assert_eq!(advice(&table, "key = 7").await, [recluster()]);
    let table = table.append(data()).await.unwrap();
    let refresh = Advice::RefreshIndex { name: "key_idx".into() };
    assert_eq!(advice(&table, "key = 7").await, [refresh, recluster()]);
    let table = table.recluster(["key"]).target_rows_per_fragment(4096).await.unwrap().dataset;
    assert_eq!(advice(&table, "key = 7").await, []);

    let table = Dataset::write(memory(), rows(0..700)).max_rows_per_file(10).await.unwrap();
    assert_eq!(table.scan().analyze().await.unwrap().advice, [Advice::Compact]);
}
