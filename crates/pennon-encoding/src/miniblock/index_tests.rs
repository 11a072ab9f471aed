use std::ops::Range;

use deepsize::DeepSizeOf;
use fastrand::Rng;

use super::index::word;
use super::schedule::{ChunkInstruction, schedule};
use super::{ItemCounts, MiniBlockChunkIndex, RowMapping};

/// Everything about a chunk, spelled out.
#[derive(Debug, PartialEq)]
struct Naive {
    bytes: Range<u64>,
    items: u64,
    first_row: u64,
    rows: u64,
    preamble: bool,
    trailer: bool,
}

fn spelled_out(index: &MiniBlockChunkIndex) -> Vec<Naive> {
    let chunk = |chunk| Naive {
        bytes: index.byte_range(chunk),
        items: index.items_in_chunk(chunk),
        first_row: index.first_row(chunk),
        rows: index.rows_in_chunk(chunk),
        preamble: index.has_preamble(chunk),
        trailer: index.has_trailer(chunk),
    };
    (0..index.chunks()).map(chunk).collect()
}

/// Chunks of `size` bytes, with `1 << log` items each and then one with `last`.
fn words(logs: &[u32], size: usize) -> Vec<u8> {
    logs.iter().chain(&[0]).flat_map(|log| word(size, *log).to_le_bytes()).collect()
}

fn flat(logs: &[u32], last: u64, size: usize) -> MiniBlockChunkIndex {
    let items = logs.iter().map(|log| 1 << log).sum::<u64>() + last;
    MiniBlockChunkIndex::flat(&words(logs, size), true, items, ((logs.len() + 1) * size) as u64)
        .unwrap()
}

/// A page whose item `i` belongs to row `row_of[i]`, with the naive form of its index.
struct NestedPage {
    row_of: Vec<u64>,
    chunks: Vec<Range<usize>>,
    index: MiniBlockChunkIndex,
    naive: Vec<Naive>,
}

fn nested(rng: &mut Rng, logs: &[u32], longest_list: u64) -> NestedPage {
    let mut chunks = Vec::new();
    for items in logs.iter().map(|log| 1 << log).chain([rng.usize(1..20)]) {
        let start = chunks.last().map_or(0, |last: &Range<usize>| last.end);
        chunks.push(start..start + items);
    }
    let items = chunks.last().unwrap().end;
    let rows = (0..).flat_map(|row| std::iter::repeat_n(row, rng.u64(1..=longest_list) as usize));
    let row_of: Vec<u64> = rows.take(items).collect();
    let starts = |item: usize| item == 0 || item == items || row_of[item] != row_of[item - 1];

    let (mut naive, mut repetition, mut first_row) = (Vec::new(), Vec::new(), 0);
    for (number, chunk) in (0..).zip(&chunks) {
        let rows = chunk.clone().filter(|item| starts(*item)).count() as u64;
        let ending = chunk.clone().filter(|item| starts(item + 1)).count() as u64;
        let (preamble, trailer) = (!starts(chunk.start), !starts(chunk.end));
        repetition.extend([ending, 3 * u64::from(trailer)].iter().flat_map(|n| n.to_le_bytes()));
        let (bytes, items) = (64 * number..64 * number + 64, chunk.len() as u64);
        naive.push(Naive { bytes, items, first_row, rows, preamble, trailer });
        first_row += rows;
    }
    let size = 64 * chunks.len() as u64;
    let index = MiniBlockChunkIndex::nested(
        &words(logs, 64),
        true,
        items as u64,
        size,
        &repetition,
        first_row,
    );
    NestedPage { row_of, chunks, index: index.unwrap(), naive }
}

fn heap(index: &MiniBlockChunkIndex) -> usize {
    index.deep_size_of() - size_of::<MiniBlockChunkIndex>()
}

#[test]
fn picks_the_form_by_the_shape_of_the_page() {
    let uniform =
        |index: MiniBlockChunkIndex| matches!(index.row_mapping(), RowMapping::UniformFlat { .. });
    assert!(uniform(flat(&[], 100_000, 64)));
    assert!(uniform(flat(&[10, 10, 10], 5, 64)));
    assert!(uniform(flat(&[3, 3], 5000, 64)));
    assert!(matches!(flat(&[10, 9, 10], 5, 64).row_mapping(), RowMapping::Flat { .. }));

    let items = |logs| match nested(&mut Rng::with_seed(0), logs, 5).index.row_mapping() {
        RowMapping::Nested { items, .. } => items.clone(),
        other => panic!("{other:?}"),
    };
    assert!(matches!(items(&[4, 4]), ItemCounts::Uniform { log_items: 4, .. }));
    assert!(matches!(items(&[4, 5]), ItemCounts::PerChunk { .. }));
}

#[test]
fn the_uniform_form_answers_like_the_flat_one() {
    // One more chunk, of another length, forces the flat form on the same first chunks.
    for last in [1u64, 2, 16] {
        let uniform = flat(&[3; 9], 1 << last.ilog2(), 72);
        let general = flat(&[&[3; 9][..], &[last.ilog2()]].concat(), 1, 72);
        assert!(matches!(uniform.row_mapping(), RowMapping::UniformFlat { .. }));
        assert!(matches!(general.row_mapping(), RowMapping::Flat { .. }));
        assert_eq!(spelled_out(&uniform), spelled_out(&general)[..10]);
        assert!((0..72 + last).all(|row| uniform.find_chunk(row) == general.find_chunk(row)));
    }
}

#[test]
fn byte_starts_widen_past_four_gib() {
    const GIB: u64 = 1 << 30;
    let (narrow, wide) = (flat(&[1; 2], 1, GIB as usize), flat(&[1; 5], 1, GIB as usize));
    assert_eq!((heap(&narrow), narrow.byte_range(2)), (4 * 4, 2 * GIB..3 * GIB));
    assert_eq!((heap(&wide), wide.byte_range(5)), (8 * 7, 5 * GIB..6 * GIB));
}

#[test]
fn the_nested_form_answers_like_a_naive_one() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let logs: Vec<u32> =
            (0..rng.usize(..150)).map(|_| rng.u32(1..=1 + seed as u32 % 4)).collect();
        let NestedPage { index, naive, row_of, .. } = nested(&mut rng, &logs, 1 + seed % 30);
        assert_eq!(spelled_out(&index), naive);
        for row in 0..=*row_of.last().unwrap() {
            let first = naive.iter().position(|c| c.first_row == row || row < c.first_row + c.rows);
            assert_eq!(Some(index.find_chunk(row)), first, "seed {seed}, row {row}");
        }
    }
}

#[test]
fn a_schedule_covers_just_the_wanted_items_in_the_fewest_instructions() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let logs: Vec<u32> = (0..40).map(|_| rng.u32(1..4)).collect();
        let NestedPage { index, row_of, chunks, naive } = nested(&mut rng, &logs, 1 + seed % 20);
        let rows: Vec<u64> = (0..=*row_of.last().unwrap()).filter(|_| rng.bool()).collect();
        let instructions = schedule(&index, rows.iter().map(|row| *row..row + 1));

        let items_of = |&ChunkInstruction { chunk, preamble, skip, take }: &ChunkInstruction| {
            let first = naive[chunk].first_row;
            let wanted = first + skip - u64::from(preamble)..first + skip + take;
            let items: Vec<usize> =
                chunks[chunk].clone().filter(|i| wanted.contains(&row_of[*i])).collect();
            assert!(!items.is_empty());
            items
        };
        let covered: Vec<Vec<usize>> = instructions.iter().map(items_of).collect();
        let wanted: Vec<usize> =
            (0..row_of.len()).filter(|item| rows.contains(&row_of[*item])).collect();
        assert_eq!(covered.concat(), wanted, "seed {seed}");
        for (pair, items) in instructions.windows(2).zip(covered.windows(2)) {
            assert!(pair[0].chunk != pair[1].chunk || items[0].last().unwrap() + 1 < items[1][0]);
        }
    }
}

#[test]
fn takes_at_most_4_8_and_13_bytes_a_chunk() {
    const CHUNKS: usize = 10_000;
    let mixed: Vec<u32> = (1..CHUNKS as u32).map(|chunk| 5 + chunk % 2).collect();
    assert!(size_of::<Naive>() >= 48 && size_of::<MiniBlockChunkIndex>() <= 128);
    assert_eq!(heap(&flat(&[10; CHUNKS - 1], 7, 2048)), 4 * CHUNKS + 4);
    assert_eq!(heap(&flat(&mixed, 7, 2048)), 8 * CHUNKS + 8);
    let nested = heap(&nested(&mut Rng::with_seed(0), &mixed, 50).index);
    assert!((9 * CHUNKS..=13 * CHUNKS).contains(&nested), "{nested}");
}

#[test]
fn impossible_pages_are_refused() {
    let two = words(&[3], 64);
    assert!(MiniBlockChunkIndex::flat(&two, true, 7, 128).is_err());
    assert!(MiniBlockChunkIndex::flat(&two, true, 9, 127).is_err());
    assert!(MiniBlockChunkIndex::flat(&two[..7], true, 9, 128).is_err());
    assert!(MiniBlockChunkIndex::flat(&[], true, 1, 128).is_err());
    let nested = |index: [u64; 4]| {
        MiniBlockChunkIndex::nested(&two, true, 9, 128, bytemuck::cast_slice(&index), 3)
    };
    assert!(nested([2, 1, 1, 0]).is_ok());
    for index in [[2, 0, 0, 1], [3, 1, 0, 0], [u64::MAX, 1, 4, 0], [1, 0, 1, 0]] {
        assert!(nested(index).is_err(), "{index:?}");
    }
}
