//! Row maps: written, read back against a plain count, in as few reads as promised.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt16Array};
use pennon_format::{FileVersion, FragmentId, RowAddress};
use pennon_index::mapping::{self, MappingReader, RowMapWriter};
use pennon_index::{BuildOptions, Cache, DROPPED, Folder};
use pennon_io::{IoStats, Store};
use pennon_table::{FragmentDigest, RowMap, Transition, Uuid};
use pennon_testkit::Rng;
use roaring::RoaringBitmap;
use rstest::rstest;
use tempfile::TempDir;

pub const FILE: &str = "stable_partition.lance";
pub const COUNTS_KEY: &str = "lance:stable_partition:counts_buffer_index";

pub fn address(fragment: u32, offset: u32) -> u64 {
    RowAddress::new(FragmentId(fragment), offset).0
}

pub fn digest(id: u32, physical_rows: u32, deleted_rows: u32) -> FragmentDigest {
    FragmentDigest { id: FragmentId(id), physical_rows, deleted_rows }
}

/// A place for one row map.
pub struct Site {
    pub folder: Folder,
    _root: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let store = Store::local(root.path()).unwrap();
        Self { folder: Folder::new(store, "map", Cache::new(64 << 20)), _root: root }
    }

    pub fn reader<'a>(&self, transition: &'a Transition) -> Box<dyn MappingReader + 'a> {
        mapping::reader(transition, |_| Ok(self.folder.clone())).unwrap()
    }

    /// Writes a file as another writer might, and gives its size.
    pub fn put(&self, batch: &RecordBatch, buffers: &[(&str, Vec<u8>)], at: FileVersion) -> u64 {
        let mut options = BuildOptions::default().write_options();
        options.version = at;
        let mut writer = self.folder.create(FILE, &batch.schema(), &options).unwrap();
        writer.write(batch).unwrap();
        buffers.iter().for_each(|(key, bytes)| writer.add_buffer(key, bytes).unwrap());
        writer.finish().unwrap().size
    }

    async fn cost(&self, transition: &Transition, addresses: &[u64]) -> IoStats {
        let store = self.folder.store();
        let before = store.stats();
        self.reader(transition).translate_batch(&mut addresses.to_vec()).await.unwrap();
        store.stats().since(before)
    }
}

pub fn label_batch(labels: &[Option<u16>]) -> RecordBatch {
    let labels: ArrayRef = Arc::new(UInt16Array::from(labels.to_vec()));
    RecordBatch::try_from_iter_with_nullable([("label", labels, true)]).unwrap()
}

/// The counts buffer, as the format defines it.
pub fn counts(labels: &[Option<u16>], destinations: u32, block_rows: u32) -> Vec<u8> {
    let mut bytes = b"LSPC".to_vec();
    bytes.extend([1, 0, destinations, block_rows].into_iter().flat_map(u32::to_le_bytes));
    bytes.extend((labels.len() as u64).to_le_bytes());
    let mut totals = vec![0u32; destinations as usize];
    for block in labels.chunks(block_rows as usize) {
        block.iter().flatten().for_each(|&label| totals[usize::from(label)] += 1);
        bytes.extend(totals.iter().flat_map(|total| total.to_le_bytes()));
    }
    bytes
}

/// A random partition, whose sources descend from fragment 99 and whose destinations start at 100.
struct Partition {
    sources: Vec<(u32, RoaringBitmap)>,
    labels: Vec<Option<u16>>,
    totals: Vec<u32>,
    /// Each row's old and new address.
    moves: Vec<(u64, u64)>,
}

impl Partition {
    fn new(sizes: &[u32], destinations: u16, deleted_share: f32) -> Self {
        let mut rng = Rng::with_seed(destinations.into());
        let (mut sources, mut labels, mut moves) = (Vec::new(), Vec::new(), Vec::new());
        let mut totals = vec![0; destinations.into()];
        for (id, &rows) in (0..100).rev().zip(sizes) {
            let deleted: RoaringBitmap = (0..rows).filter(|_| rng.f32() < deleted_share).collect();
            for offset in 0..rows {
                let label = (!deleted.contains(offset)).then(|| rng.u16(..destinations));
                let new = label.map_or(DROPPED, |label| {
                    totals[usize::from(label)] += 1;
                    address(100 + u32::from(label), totals[usize::from(label)] - 1)
                });
                labels.push(label);
                moves.push((address(id, offset), new));
            }
            sources.push((rows, deleted));
        }
        Self { sources, labels, totals, moves }
    }

    fn transition(&self, size: u64) -> Transition {
        let sources = (0..100).rev().zip(&self.sources);
        let sources = sources.map(|(id, (rows, gone))| digest(id, *rows, gone.len() as u32));
        let destinations = (100..).zip(&self.totals).map(|(id, &rows)| digest(id, rows, 0));
        let map = RowMap::new(Uuid::nil(), size);
        Transition::partition(sources.collect(), destinations.collect(), map).unwrap()
    }

    fn write(&self, site: &Site, labels_per_call: usize) -> Transition {
        let mut writer =
            RowMapWriter::new(&site.folder, self.sources.clone(), self.totals.len()).unwrap();
        let live: Vec<_> = self.labels.iter().flatten().copied().collect();
        live.chunks(labels_per_call).for_each(|labels| writer.write(labels).unwrap());
        let summary = writer.finish().unwrap();
        assert_eq!(summary.destination_rows, self.totals);
        self.transition(summary.size)
    }

    fn old(&self, rows: impl IntoIterator<Item = usize>) -> Vec<u64> {
        rows.into_iter().map(|row| self.moves[row].0).collect()
    }

    /// Points, then batches from sparse to complete, cold and warm: each way to find a rank.
    async fn check(&self, site: &Site, transition: &Transition) {
        let (mut rng, rows) = (Rng::with_seed(7), self.moves.len());
        let cold = mapping::reader(transition, |_| Ok(site.folder.uncached())).unwrap();
        let warm = site.reader(transition);
        let edges = [0, 1, 2047, 2048, 65_535, 65_536, 65_537, 131_071, rows - 1];
        for &(old, new) in edges.iter().filter_map(|&row| self.moves.get(row)) {
            let found = warm.translate(RowAddress(old)).await.unwrap();
            assert_eq!(found, (new != DROPPED).then_some(RowAddress(new)), "{old:x}");
        }
        let mut random = |count| (0..count).map(|_| self.moves[rng.usize(..rows)]).collect();
        let with_dropped = vec![self.moves[rows - 1], (DROPPED, DROPPED), self.moves[0]];
        for moves in [with_dropped, random(3), random(40), random(5000), self.moves.clone()] {
            for reader in [&cold, &warm] {
                let (mut addresses, expected): (Vec<_>, Vec<_>) = moves.iter().copied().unzip();
                reader.translate_batch(&mut addresses).await.unwrap();
                assert!(addresses == expected, "a batch of {}", moves.len());
            }
        }
    }
}

#[rstest]
#[case::one_row(&[1], 1, 0.0, 1)]
#[case::short_calls(&[3000, 0, 1, 2047], 5, 0.3, 7)]
#[case::whole_blocks(&[65_536, 65_536], 3, 0.0, 200_000)]
#[case::blocks_span_sources(&[70_000, 10, 62_000], 40, 0.1, 8192)]
#[case::no_finer_counts(&[70_000], 1000, 0.01, 8192)]
#[case::most_destinations(&[500], u16::MAX, 0.0, 100)]
#[case::all_deleted(&[2500, 9], 2, 1.0, 1)]
#[tokio::test]
async fn a_written_map_gives_every_row_its_place(
    #[case] sizes: &[u32],
    #[case] destinations: u16,
    #[case] deleted_share: f32,
    #[case] labels_per_call: usize,
) {
    let (site, partition) = (Site::new(), Partition::new(sizes, destinations, deleted_share));
    let transition = partition.write(&site, labels_per_call);
    partition.check(&site, &transition).await;

    let file = site.folder.open(FILE).await.unwrap();
    let stored = file.named_buffer(COUNTS_KEY).await.unwrap().unwrap();
    assert!(*stored == counts(&partition.labels, destinations.into(), 65_536));
    let all = 0..file.rows();
    assert!(*file.read(0, &[all]).await.unwrap() == **label_batch(&partition.labels).column(0));
}

#[rstest]
#[case(700, 1, FileVersion::V2_0)]
#[case(3000, 100, FileVersion::V2_1)]
#[case(140_000, 1 << 20, FileVersion::V2_2)]
#[tokio::test]
async fn blocks_of_any_length_are_read(
    #[case] rows: u32,
    #[case] block_rows: u32,
    #[case] version: FileVersion,
) {
    let (site, partition) = (Site::new(), Partition::new(&[rows], 6, 0.1));
    let buffers = [("other", vec![1]), (COUNTS_KEY, counts(&partition.labels, 6, block_rows))];
    let size = site.put(&label_batch(&partition.labels), &buffers, version);
    partition.check(&site, &partition.transition(size)).await;
}

#[tokio::test]
async fn labels_are_packed_and_only_touched_blocks_are_read() {
    const BLOCK: usize = 65_536;
    let (site, partition) = (Site::new(), Partition::new(&[8 * BLOCK as u32], 256, 0.0));
    let transition = partition.write(&site, BLOCK);
    assert_eq!(site.cost(&transition, &[]).await, IoStats::default());
    let size = site.folder.open(FILE).await.unwrap().size();
    assert!(size < 8 * BLOCK as u64 * 11 / 10, "{size} bytes");

    // An address that no source has gets as far as opening the map.
    let store = site.folder.store();
    let before = store.stats();
    site.reader(&transition).translate(RowAddress(0)).await.unwrap_err();
    let counts_bytes = 2 * 28 + (8 + 16) * 256 * 4;
    assert!(store.stats().since(before).bytes_read <= counts_bytes);

    // With 256 destinations the finer counts are for half a block, at a byte a label.
    let halves = |cost: IoStats| cost.bytes_read / (BLOCK as u64 / 2);
    assert_eq!(halves(site.cost(&transition, &partition.old([BLOCK])).await), 1);
    let scattered = (0..300).map(|at| [5, 2, 3][at % 3] * BLOCK + at * 211);
    let scattered = partition.old(scattered);
    let cost = site.cost(&transition, &scattered).await;
    assert_eq!((halves(cost), cost.rounds), (6, 1));

    // The same transition in a later history finds all that in the cache.
    assert_eq!(site.cost(&partition.transition(size), &scattered).await, IoStats::default());

    // Without a cache, too, a batch reads each block once.
    let site = Site { folder: site.folder.uncached(), ..site };
    let once = site.cost(&transition, &scattered).await;
    assert_eq!(site.cost(&transition, &scattered.repeat(5)).await, once);
}

#[tokio::test]
async fn a_point_reads_a_small_part_of_a_block() {
    let (site, partition) = (Site::new(), Partition::new(&[100_000], 16, 0.0));
    let transition = partition.write(&site, 100_000);
    site.cost(&transition, &partition.old([0])).await;
    let cost = site.cost(&transition, &partition.old([60_000])).await;
    assert!(cost.reads == 1 && cost.bytes_read < 1200, "{cost:?}");
}

#[tokio::test]
async fn both_readers_refuse_an_address_that_no_source_has() {
    let site = Site::new();
    let partition = Partition::new(&[10], 2, 0.0).write(&site, 10);
    let (sources, destinations) = (vec![digest(99, 10, 1)], vec![digest(100, 9, 0)]);
    let compaction = Transition::compaction(sources, destinations, &[[3].into()]).unwrap();
    for transition in [&partition, &compaction] {
        for stray in [address(99, 10), address(98, 0), address(100, 0), address(u32::MAX, 0)] {
            let error = site.reader(transition).translate(RowAddress(stray)).await.unwrap_err();
            assert!(error.to_string().contains("did not read"), "{error}");
        }
    }
    let mut addresses = [9, 3, 2, 9].map(|offset| address(99, offset));
    site.reader(&compaction).translate_batch(&mut addresses).await.unwrap();
    assert_eq!(addresses, [address(100, 8), DROPPED, address(100, 2), address(100, 8)]);
}

#[rstest]
#[case(0, &[], &[], "1 to 65535 destinations")]
#[case(65_536, &[], &[], "1 to 65535 destinations")]
#[case(2, &[3], &[], "not below its source's 3 rows")]
#[case(2, &[], &[0, 2, 1], "label 2 is not below 2")]
#[case(2, &[1], &[0, 1, 1], "more labels than live rows")]
#[case(2, &[], &[0], "2 live rows have no label")]
#[tokio::test]
async fn a_refused_write_leaves_no_file(
    #[case] destinations: usize,
    #[case] deleted: &[u32],
    #[case] labels: &[u16],
    #[case] message: &str,
) {
    let site = Site::new();
    let write = || {
        let sources = vec![(3, deleted.iter().collect())];
        let mut writer = RowMapWriter::new(&site.folder, sources, destinations)?;
        writer.write(labels)?;
        writer.finish()
    };
    let error = write().unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
    assert!(site.folder.list().await.unwrap().is_empty());
}
