//! The tables that each release has written, which every later one must open whole.
//!
//! `tests/released/VERSION` never changes. `PENNON_RELEASE=1` writes the folder of this version, if
//! there is none.

mod recipe;

use std::fs::{self, File};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use pennon::{Dataset, IndexKind, Store};

use crate::{assert_rows, files_under, ids, memory, pick};

/// The rows of a table that its answers hold.
const MOST_ROWS: u64 = 500;

/// Rows from all over the table, with their ids and versions.
async fn sample(table: &Dataset) -> RecordBatch {
    let scan = table.scan().with_row_id(true).with_row_versions(table.has_stable_row_ids());
    let all = arrow_select::concat::concat_batches(
        &scan.schema().unwrap(),
        &scan.batches().await.unwrap(),
    );
    let step = table.count_rows().div_ceil(MOST_ROWS) as usize;
    pick(&all.unwrap(), (0..table.count_rows()).step_by(step))
}

async fn write_release(folder: &Path) {
    for table in recipe::tables(folder).await {
        let (rows, file) = (sample(&table).await, format!("{}.arrows", table.store()));
        let mut writer =
            StreamWriter::try_new(File::create(file).unwrap(), &rows.schema()).unwrap();
        writer.write(&rows).unwrap();
        writer.finish().unwrap();
    }
}

async fn assert_opens_whole(root: &Path) {
    let (context, store) = (root.display().to_string(), memory());
    for file in files_under(root) {
        let path = file.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
        store.put(&path, fs::read(&file).unwrap().into()).await.unwrap();
    }
    let table = Dataset::open(&store).await.unwrap();
    let report = table.verify().all_versions(true).await.unwrap();
    assert_eq!((report.damaged, report.without_checksums), (vec![], vec![]), "{context}");
    assert!(report.unchecked.is_empty(), "{context}");

    let mut answers =
        StreamReader::try_new(File::open(format!("{context}.arrows")).unwrap(), None).unwrap();
    assert_rows(&[sample(&table).await], &answers.next().unwrap().unwrap(), &context);
    for tag in table.tags().list().await.unwrap() {
        assert_eq!(table.checkout_tag(&tag.name).await.unwrap().version(), tag.version);
    }
    assert_indexes_serve(&table).await;

    // It can be changed, too.
    let changed = table.append(table.take([0]).await.unwrap()).await.unwrap();
    assert_eq!(changed.count_rows(), table.count_rows() + 1, "{context}");
    if table.count_rows() < 10_000 {
        assert_indexes_serve(&changed.maintain().await.unwrap().dataset).await;
    }
}

async fn assert_indexes_serve(table: &Dataset) {
    for index in table.indexes().await.unwrap() {
        let filter = recipe::question(&index.columns[0]);
        let scan = match index.kind {
            Some(IndexKind::Inverted) => table.scan().search("w3"),
            _ => table.scan().filter(filter),
        };
        assert!(scan.explain().await.unwrap().indices.contains(&index.name), "{index:?}");
        let plain = table.scan().filter(filter).use_indices(false).use_stats(false);
        let (mut found, mut expected) = (ids(scan).await, ids(plain).await);
        found.sort_unstable();
        expected.sort_unstable();
        assert!(found == expected && !found.is_empty(), "{index:?}");
    }
}

async fn assert_release_opens(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let roots = Vec::from_iter(entries.filter(|path| path.is_dir()));
    for root in &roots {
        assert_opens_whole(root).await;
    }
    roots.len()
}

#[tokio::test]
async fn the_tables_of_every_release_open_whole() {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    let own = releases.join(env!("CARGO_PKG_VERSION"));
    if !own.exists() {
        assert!(
            std::env::var_os("PENNON_RELEASE").is_some(),
            "set PENNON_RELEASE=1 to write {own:?}"
        );
        write_release(&own).await;
    }
    for release in fs::read_dir(releases).unwrap() {
        assert!(assert_release_opens(&release.unwrap().path()).await >= 8);
    }
}

/// A store at `name` below `folder`.
fn place(folder: &Path, name: &str) -> Store {
    Store::local(folder.join(name)).unwrap()
}
