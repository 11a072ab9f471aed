//! Small tables that between them use everything that pennon stores.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use pennon::engine::Operation;
use pennon::{Alteration, Dataset, FileVersion, IndexSpec, NewColumns, Store, TextSettings};
use pennon_testkit::{Nulls, Rng, Shape, holds_struct, needs_2_2, random_array, types};

use super::place;
use crate::lineage::SPILLED;
use crate::{batch, bucket, ints};

pub async fn tables(folder: &Path) -> Vec<Dataset> {
    vec![
        every_type(place(folder, "types-2.0"), FileVersion::V2_0).await,
        every_type(place(folder, "types-2.1"), FileVersion::V2_1).await,
        every_type(place(folder, "types-2.2"), FileVersion::V2_2).await,
        every_encoding(place(folder, "encodings")).await,
        lineage(place(folder, "lineage")).await,
        rewritten(place(folder, "compacted"), 120, false).await,
        rewritten(place(folder, "reclustered"), 2400, true).await,
        large_history(place(folder, "large-history")).await,
    ]
}

/// A filter that an index on this column serves.
pub fn question(column: &str) -> &'static str {
    match column {
        "id" => "id BETWEEN 41 AND 44",
        "bucket" => "bucket = 17",
        "zone" => "zone = 2",
        "labels" => "array_has(labels, 'w3')",
        _ => "text LIKE '% w3'",
    }
}

fn rows(ids: Range<i64>) -> RecordBatch {
    let word = |id: i64| (id % 10 > 0).then(|| format!("w{}", id % 23));
    let text = ids.clone().map(|id| word(id).map(|word| format!("some row {word}")));
    let mut labels = ListBuilder::new(StringBuilder::new());
    labels.extend(ids.clone().map(|id| word(id).map(|word| [Some(word), Some("any".into())])));
    batch([
        ("id", ints(ids.clone())),
        ("bucket", ints(ids.clone().map(bucket))),
        ("zone", ints(ids.map(|id| id / 16))),
        ("text", Arc::new(StringArray::from_iter(text))),
        ("labels", Arc::new(labels.finish())),
    ])
}

async fn indexed(mut table: Dataset) -> Dataset {
    let positions = TextSettings::from_json(r#"{"with_position": true}"#).unwrap();
    for spec in [
        IndexSpec::btree("id").zone_rows(table.count_rows() / 4),
        IndexSpec::bitmap("bucket"),
        IndexSpec::zone_map("zone").zone_rows(table.count_rows() / 8),
        IndexSpec::label_list("labels"),
        IndexSpec::inverted("text").text(positions),
    ] {
        table = table.create_index(spec).await.unwrap().dataset;
    }
    table
}

/// Keeps the last two versions, and tags the older.
async fn tidy(table: Dataset) -> Dataset {
    table.tags().create("before", table.version() - 1).await.unwrap();
    table.cleanup().retain_versions(2).delete_unverified(true).await.unwrap();
    table
}

async fn every_type(store: Store, version: FileVersion) -> Dataset {
    let rng = &mut Rng::with_seed(1);
    let fits = |(_, of): &(_, DataType)| version == FileVersion::V2_2 || !needs_2_2(of);
    let column = |(name, of): (&str, DataType)| {
        let nulls = if version == FileVersion::V2_0 && holds_struct(&of) {
            Nulls::None
        } else {
            Nulls::Some
        };
        (name.to_owned(), random_array(rng, &of, 9, nulls, Shape::Random), true)
    };
    let rows =
        RecordBatch::try_from_iter_with_nullable(types().into_iter().filter(fits).map(column));
    let write = Dataset::write(store, rows.unwrap()).file_version(version);
    write.v2_manifest_paths(version != FileVersion::V2_0).await.unwrap()
}

/// Enough rows for several chunks and zones, and for checksums and statistics outside the metadata.
async fn every_encoding(store: Store) -> Dataset {
    const ROWS: usize = 4500;
    let rng = &mut Rng::with_seed(2);
    let columns = [
        ("Int32", Shape::Constant, ""),
        ("Int64", Shape::SmallRange, ""),
        ("Int64", Shape::Runs, ""),
        ("Float64", Shape::FewDistinct, ""),
        ("Int32", Shape::SmallRange, "compression=lz4 bss=on"),
        ("Int16", Shape::SmallRange, "compression=zstd"),
        ("Utf8", Shape::FewDistinct, ""),
        ("Utf8", Shape::SmallRange, "compression=fsst dict-divisor=100000"),
        ("Utf8", Shape::FewDistinct, "structural-encoding=fullzip compression=none"),
        ("List(Int8)", Shape::SmallRange, ""),
        ("FixedSizeList(2 x UInt8)", Shape::Random, "structural-encoding=fullzip"),
        (r#"Struct("a": Int8, "b": Int16)"#, Shape::SmallRange, "packed=true"),
    ];
    let (mut fields, mut arrays) = (Vec::new(), Vec::<ArrayRef>::new());
    for (number, (of, shape, settings)) in columns.into_iter().enumerate() {
        let nulls = if number % 3 == 1 { Nulls::Some } else { Nulls::None };
        let array = random_array(rng, &of.parse().unwrap(), ROWS, nulls, shape);
        let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let settings =
            pairs.map(|(key, value)| (format!("lance-encoding:{key}"), value.to_owned()));
        let field = Field::new(format!("c{number}"), array.data_type().clone(), true);
        fields.push(field.with_metadata(HashMap::<_, _>::from_iter(settings)));
        arrays.push(array);
    }
    let json = HashMap::from([("ARROW:extension:name".to_owned(), "arrow.json".to_owned())]);
    fields.push(Field::new("json", DataType::Utf8, true).with_metadata(json));
    let documents = (0..ROWS).map(|row| format!(r#"{{"a":[{},1.5,null,"x"]}}"#, row % 3));
    arrays.push(Arc::new(StringArray::from_iter_values(documents)));
    let rows = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap();
    Dataset::write(store, rows).commit_message("every encoding").await.unwrap()
}

/// Stable row ids, inline and spilled, with changed columns, an overlay and a file of version 2.0.
async fn lineage(store: Store) -> Dataset {
    let write = Dataset::write(&store, rows(0..120)).max_rows_per_file(60).stable_row_ids(true);
    let table = indexed(write.await.unwrap()).await;
    let table =
        table.update_config(SPILLED.iter().map(|&(key, it)| (key, Some(it)))).await.unwrap();
    let table = table.update().set("zone", "-1").filter("id % 30 > 26").await.unwrap().dataset;
    let added = NewColumns::computed([("more", "2 * id"), ("less", "id - 1")]);
    let table = table.add_columns(added).await.unwrap().dataset;
    let table = table.drop_columns(["less"]).await.unwrap().dataset;
    let cast = [Alteration::new("more").cast(DataType::Float64)];
    let table = table.alter_columns(cast).await.unwrap().dataset;
    let table = table.update_metadata([("owner", Some("ops"))]).await.unwrap();

    let fragment = table.fragments().next().unwrap();
    let more = batch([("more", Arc::new(arrow_array::Float64Array::from(vec![0.5, 1.5])))]);
    let overlay = fragment.write_overlay(&[2, 5].into(), more).await.unwrap();
    let commit = Dataset::commit(&store, Operation::data_overlay(vec![(fragment.id(), overlay)]));
    let table = commit.allow_overlays(true).read_version(table.version()).await.unwrap();
    let table = table.append(rows(120..130)).file_version(FileVersion::V2_0).await.unwrap();
    tidy(table.delete("id % 13 = 0").await.unwrap().dataset).await
}

/// Indexes that follow a history of version 0, or after a recluster of version 1.
async fn rewritten(store: Store, count: i64, recluster: bool) -> Dataset {
    let write = Dataset::write(store, rows(0..count)).max_rows_per_file(count as u64 / 2);
    let table = indexed(write.await.unwrap()).await.delete("id % 7 = 0").await.unwrap().dataset;
    let mut table = table.compact().defer_index_remap(true).await.unwrap().dataset;
    if recluster {
        let recluster = table.recluster(["bucket"]).target_rows_per_fragment(count as u64 / 3);
        table = recluster.await.unwrap().dataset;
    }
    tidy(table.delete("id % 11 = 0").await.unwrap().dataset).await
}

/// A history that is too large for the manifest.
async fn large_history(store: Store) -> Dataset {
    const ROWS: i64 = 1_700_000;
    let rows = batch([("id", ints((0..ROWS).map(|row| if row == ROWS - 1 { 41 } else { 0 })))]);
    let table = Dataset::write(&store, rows).await.unwrap();
    let table = table.create_index(IndexSpec::bitmap("id")).await.unwrap().dataset;
    let table = table.delete("_rowid % 13 = 0 AND id = 0").await.unwrap().dataset;
    let compact = table.compact().target_rows_per_fragment(ROWS as u64).defer_index_remap(true);
    let table = compact.await.unwrap().dataset;
    table.cleanup().retain_versions(1).delete_unverified(true).await.unwrap();
    let files = store.walk("_indices").await.unwrap();
    assert!(files.iter().any(|file| file.path.ends_with("/details.binpb")));
    table
}
