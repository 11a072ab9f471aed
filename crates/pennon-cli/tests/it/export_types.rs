//! What is exported as Parquet or Arrow is read back by their own readers, for every type.

use std::fs::File;

use arrow_array::{RecordBatchIterator, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use pennon::{Dataset, Source, WriteMode};
use pennon_testkit::{Nulls, Rng, Shape, assert_same, random_array, types};

use crate::*;

/// A table with a fragment for each pattern of nulls, and its rows.
async fn every_type(folder: &Folder) -> Vec<RecordBatch> {
    let (mut rng, mut written) = (Rng::with_seed(7), Vec::new());
    for nulls in Nulls::ALL {
        let columns = types().into_iter().map(|(name, data_type)| {
            let shape = if name.contains("dict") { Shape::FewDistinct } else { Shape::Random };
            (name, random_array(&mut rng, &data_type, 40, nulls, shape), true)
        });
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let rows = Source::reader(RecordBatchIterator::new([Ok(batch.clone())], batch.schema()));
        let mode = if written.is_empty() { WriteMode::Create } else { WriteMode::Append };
        Dataset::write(folder.path("t").to_str().unwrap(), rows).mode(mode).await.unwrap();
        written.push(batch);
    }
    written
}

#[tokio::test]
async fn every_value_is_kept() {
    let folder = Folder::new();
    let written = every_type(&folder).await;
    for name in ["out.parquet", "out.arrow", "out.arrows"] {
        folder.ok(&format!("export t {name}"));
        let file = File::open(folder.path(name)).unwrap();
        let reader: Box<dyn RecordBatchReader> = match name {
            "out.parquet" => Box::new(ParquetRecordBatchReader::try_new(file, 1000).unwrap()),
            "out.arrow" => Box::new(FileReader::try_new(file, None).unwrap()),
            _ => Box::new(StreamReader::try_new(file, None).unwrap()),
        };
        let read: Vec<_> = reader.map(Result::unwrap).collect();
        for (column, _) in types() {
            let whole = |batches: &[RecordBatch]| {
                let parts: Vec<_> = batches.iter().map(|batch| &*batch[column]).collect();
                arrow_select::concat::concat(&parts).unwrap()
            };
            let (mut found, expected) = (whole(&read), whole(&written));
            let is_replaced = column.contains("dict") && name != "out.arrows"
                || ["timestamp", "date64"].contains(&column) && name == "out.parquet";
            if is_replaced {
                found = arrow_cast::cast(&found, expected.data_type()).unwrap();
            }
            assert_same(&found, &expected, format_args!("{column} in {name}"));
        }
    }

    let array: Value = serde_json::from_str(&folder.ok("export t - --format json")).unwrap();
    assert_eq!(array.as_array().unwrap().len(), 160);
    let table = folder.ok("scan t --format table");
    assert_eq!(table.lines().count(), 163);
    assert!(!table.contains(|c: char| c.is_control() && c != '\n'));
}
