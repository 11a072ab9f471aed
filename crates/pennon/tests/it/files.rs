use pennon::file::{Reader, WriteOptions, Writer};
use rstest::rstest;

use crate::{assert_rows, files_under, ids, pick, rows};

#[rstest]
#[tokio::test]
async fn a_lone_file_reads_like_a_table(#[values(0, 5000)] count: i64) {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("rows.lance"), rows(0..count));
    let create = || Writer::create(&path, &data.schema(), &WriteOptions::default()).unwrap();
    let mut writer = create();
    writer.write(&data).unwrap();
    assert_eq!(writer.finish().unwrap(), count as u64);
    create().write(&rows(0..1)).unwrap();
    assert_eq!(files_under(folder.path()), std::slice::from_ref(&path));

    let reader = Reader::open(&path).await.unwrap();
    assert_eq!((reader.num_rows(), reader.schema().unwrap()), (count as u64, data.schema()));
    assert_rows(&reader.scan().batches().await.unwrap(), &data, "scan");
    let positions: Vec<_> = (0..count as u64).rev().step_by(999).collect();
    assert_eq!(reader.take(&positions[..]).await.unwrap(), pick(&data, positions));
    assert_eq!(ids(reader.scan().filter("id > 4997")).await, Vec::from_iter(4998..count));
    assert_eq!(reader.pages(0).unwrap().iter().map(|page| page.rows).sum::<u64>(), count as u64);
}
