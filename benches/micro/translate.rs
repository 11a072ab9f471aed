//! Translating addresses through a rewrite of 4M rows into 64 fragments.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput};
use pennon::{FragmentId, RowAddress, Store};
use pennon_index::mapping::{self, RowMapWriter};
use pennon_index::{Cache, Folder};
use pennon_table::{FragmentDigest, RowMap, Transition, Uuid};
use pennon_testkit::Rng;
use roaring::RoaringBitmap;

const SOURCES: u32 = 4;
const SOURCE_ROWS: u32 = 1 << 20;
const DESTINATIONS: u16 = 64;

pub(crate) fn bench(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let root = tempfile::tempdir().unwrap();
    let warm = Folder::new(Store::local(root.path()).unwrap(), "map", Cache::new(1 << 30));
    let (partition, compaction) = transitions(&warm);

    let mut rng = Rng::with_seed(1);
    let mut any = || RowAddress::new(FragmentId(rng.u32(..SOURCES)), rng.u32(..SOURCE_ROWS));
    // A cold reader opens the map and reads its blocks, from the page cache, for each call.
    for (name, transition, folder) in [
        ("partition_warm", &partition, warm.clone()),
        ("partition_cold", &partition, warm.uncached()),
        ("compaction", &compaction, warm.clone()),
    ] {
        let reader = mapping::reader(transition, |_| Ok(folder)).unwrap();
        let mut group = criterion.benchmark_group(format!("translate/{name}"));
        group.bench_function("point", |b| {
            b.iter(|| runtime.block_on(reader.translate(black_box(any()))).unwrap());
        });
        for (order, count) in [("sorted", 100), ("sorted", 200_000), ("random", 200_000)] {
            let mut batch: Vec<_> = (0..count).map(|_| any().0).collect();
            if order == "sorted" {
                batch.sort_unstable();
            }
            let translate = |batch: &mut Vec<u64>| {
                runtime.block_on(reader.translate_batch(batch)).unwrap();
            };
            group.throughput(Throughput::Elements(count));
            group.bench_function(format!("{order}_{count}"), |b| {
                b.iter_batched_ref(|| batch.clone(), translate, BatchSize::LargeInput);
            });
        }
    }
}

/// Both kinds of rewrite of the same sources, in which one row of a hundred is deleted.
fn transitions(folder: &Folder) -> (Transition, Transition) {
    let mut rng = Rng::with_seed(0);
    let deleted: RoaringBitmap = (0..SOURCE_ROWS).filter(|_| rng.u8(..100) == 0).collect();
    let digest = |id, physical_rows, deleted_rows| FragmentDigest {
        id: FragmentId(id),
        physical_rows,
        deleted_rows,
    };
    let sources: Vec<_> =
        (0..SOURCES).map(|id| digest(id, SOURCE_ROWS, deleted.len() as u32)).collect();

    let read = vec![(SOURCE_ROWS, deleted.clone()); sources.len()];
    let mut writer = RowMapWriter::new(folder, read, DESTINATIONS.into()).unwrap();
    for source in &sources {
        let labels: Vec<_> = (0..source.live_rows()).map(|_| rng.u16(..DESTINATIONS)).collect();
        writer.write(&labels).unwrap();
    }
    let summary = writer.finish().unwrap();
    let made: Vec<_> =
        (SOURCES..).zip(summary.destination_rows).map(|(id, rows)| digest(id, rows, 0)).collect();
    let map = RowMap::new(Uuid::nil(), summary.size);
    let partition = Transition::partition(sources.clone(), made.clone(), map).unwrap();
    (partition, Transition::compaction(sources, made, &vec![deleted; SOURCES as usize]).unwrap())
}
