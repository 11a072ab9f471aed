//! From a random row to its chunk's bytes, in a page of 4,096 chunks.

use criterion::Criterion;
use pennon_encoding::MiniBlockChunkIndex;
use pennon_testkit::Rng;

const CHUNKS: u64 = 4096;
const CHUNK_BYTES: u64 = 2048;

/// The chunk words, and the items in all.
fn page(log_items: fn(u64) -> u64) -> (Vec<u8>, u64) {
    let word = |chunk| (((CHUNK_BYTES / 8 - 1) << 4 | log_items(chunk)) as u32).to_le_bytes();
    ((0..CHUNKS).flat_map(word).collect(), (0..CHUNKS).map(|chunk| 1 << log_items(chunk)).sum())
}

pub(crate) fn bench(criterion: &mut Criterion) {
    let size = CHUNKS * CHUNK_BYTES;
    let ((even, even_items), (mixed, mixed_items)) = (page(|_| 10), page(|chunk| 7 + chunk % 3));
    // Sixteen rows end in each chunk, and all but the last have a trailer.
    let lines = (0..CHUNKS).flat_map(|chunk| [16, u64::from(chunk + 1 < CHUNKS)]);
    let (repetition, rows) = (lines.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), 16 * CHUNKS);
    let shapes = [
        ("uniform", even_items, MiniBlockChunkIndex::flat(&even, true, even_items, size)),
        ("flat", mixed_items, MiniBlockChunkIndex::flat(&mixed, true, mixed_items, size)),
        (
            "nested",
            rows,
            MiniBlockChunkIndex::nested(&even, true, even_items, size, &repetition, rows),
        ),
    ];
    let (mut group, mut rng) = (criterion.benchmark_group("chunk_lookup"), Rng::with_seed(0));
    for (name, rows, index) in shapes {
        let index = index.expect("the page is well formed");
        group.bench_function(name, |b| {
            b.iter(|| index.byte_range(index.find_chunk(rng.u64(..rows))))
        });
    }
}
