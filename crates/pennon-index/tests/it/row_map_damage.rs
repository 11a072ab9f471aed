//! Each rule of a row map, broken in a file whose checksums are right.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt16Array, UInt32Array};
use pennon_format::{Error as Fault, FileVersion};
use pennon_index::{Error, Result};
use pennon_table::{FragmentDigest, RowMap, Transition, Uuid};
use rstest::rstest;

use crate::row_maps::{COUNTS_KEY, FILE, Site, address, counts, digest, label_batch};

const FINE_KEY: &str = "pennon:stable_partition:fine_counts_buffer_index";
const LABELS: [Option<u16>; 7] = [Some(0), Some(1), None, Some(0), Some(1), Some(1), Some(0)];

/// A map of seven rows in blocks of four, whose counts are 2, 1 and then 3, 3.
struct Map {
    batch: RecordBatch,
    buffers: Vec<(&'static str, Vec<u8>)>,
    source: FragmentDigest,
    destinations: Vec<u32>,
    extra_bytes: u64,
}

impl Map {
    fn sound() -> Self {
        Self {
            batch: label_batch(&LABELS),
            buffers: vec![(COUNTS_KEY, counts(&LABELS, 2, 4))],
            source: digest(0, 7, 1),
            destinations: vec![3, 3],
            extra_bytes: 0,
        }
    }

    /// Sets a 32-bit word of the counts. The header has seven.
    fn word(&mut self, at: usize, value: u32) {
        self.buffers[0].1[4 * at..][..4].copy_from_slice(&value.to_le_bytes());
    }

    fn label(&mut self, row: usize, label: Option<u16>) {
        let mut labels = LABELS;
        labels[row] = label;
        self.batch = label_batch(&labels);
    }

    fn columns(&mut self, columns: &[(&str, ArrayRef, bool)]) {
        self.batch = RecordBatch::try_from_iter_with_nullable(columns.to_vec()).unwrap();
    }

    fn key_is(&mut self, text: &str) {
        let schema = self.batch.schema().as_ref().clone();
        let metadata = std::collections::HashMap::from([(COUNTS_KEY.to_owned(), text.to_owned())]);
        self.batch = self.batch.clone().with_schema(schema.with_metadata(metadata).into()).unwrap();
        self.buffers[0].0 = "other";
    }

    /// Translates all rows, `times` over.
    async fn translate(&self, times: usize) -> Result<Vec<u64>> {
        let site = Site::new();
        let size = site.put(&self.batch, &self.buffers, FileVersion::V2_1) + self.extra_bytes;
        let destinations = (1..).zip(&self.destinations).map(|(id, &rows)| digest(id, rows, 0));
        let map = RowMap::new(Uuid::nil(), size);
        let transition = Transition::partition(vec![self.source], destinations.collect(), map)?;
        let mut addresses = Vec::from_iter((0..7).map(|offset| address(0, offset))).repeat(times);
        site.reader(&transition).translate_batch(&mut addresses).await.map(|()| addresses)
    }
}

fn shorts() -> ArrayRef {
    Arc::new(UInt16Array::from(vec![0; 7]))
}

#[tokio::test]
async fn the_sound_map_is_read() {
    let mut map = Map::sound();
    let expected = [(1, 0), (2, 0), (u32::MAX, u32::MAX), (1, 1), (2, 1), (2, 2), (1, 2)];
    let expected = expected.map(|(fragment, offset)| address(fragment, offset));
    assert_eq!(map.translate(1).await.unwrap(), expected);
    map.buffers.push((FINE_KEY, counts(&LABELS, 2, 2)));
    assert_eq!(map.translate(1).await.unwrap(), expected);
}

#[rstest]
#[case::name(|m: &mut Map| m.columns(&[("labels", shorts(), true)]), "one column")]
#[case::not_nullable(|m: &mut Map| m.columns(&[("label", shorts(), false)]), "one column")]
#[case::width(
    |m: &mut Map| m.columns(&[("label", Arc::new(UInt32Array::from(vec![0; 7])), true)]),
    "one column"
)]
#[case::two_columns(
    |m: &mut Map| m.columns(&[("label", shorts(), true), ("more", shorts(), true)]),
    "one column"
)]
#[case::no_key(|m: &mut Map| m.buffers.clear(), "metadata lacks")]
#[case::key_is_text(|m: &mut Map| m.key_is("one"), "not a number")]
#[case::key_is_astray(|m: &mut Map| m.key_is("2"), "buffer")]
#[case::size(|m: &mut Map| m.extra_bytes = 1, "bytes")]
#[case::short_header(|m: &mut Map| m.buffers[0].1.truncate(27), "shorter than their header")]
#[case::magic(|m: &mut Map| m.word(0, 0), "LSPC")]
#[case::no_destination(|m: &mut Map| m.word(3, 0), "have 0 destinations")]
#[case::too_many_destinations(|m: &mut Map| m.word(3, 65_537), "have 65537 destinations")]
#[case::too_many_for_a_transition(
    |m: &mut Map| m.buffers[0].1 = counts(&LABELS, 65_536, 8),
    "over 65535 destinations"
)]
#[case::empty_blocks(|m: &mut Map| m.word(4, 0), "blocks of no rows")]
#[case::short_counts(|m: &mut Map| m.buffers[0].1.truncate(40), "take 12 bytes")]
#[case::long_counts(|m: &mut Map| m.buffers[0].1.push(0), "take 17 bytes")]
#[case::vast_counts(|m: &mut Map| m.word(6, u32::MAX), "take 16 bytes")]
#[case::decrease(|m: &mut Map| m.word(9, 1), "decreases in block 1")]
#[case::overfull_block(|m: &mut Map| m.word(8, 3), "give block 0 5 rows")]
#[case::overfull_last_block(|m: &mut Map| m.word(10, 4), "give block 1 4 rows")]
#[case::file_rows(|m: &mut Map| m.word(5, 8), "7 labels and counts for 8")]
#[case::source_rows(|m: &mut Map| m.source = digest(0, 8, 2), "its sources have 8 rows")]
#[case::destinations(|m: &mut Map| m.destinations.push(0), "2 destinations, not 3")]
#[case::totals(|m: &mut Map| m.destinations = vec![4, 2], "fragment 1 3 rows, not 4")]
#[case::label_at_bound(|m: &mut Map| m.label(2, Some(2)), "rows 0..4: a label is not below 2")]
#[case::label_past_bound(|m: &mut Map| m.label(5, Some(u16::MAX)), "rows 4..7: a label is not")]
#[case::other_label(|m: &mut Map| m.label(6, Some(1)), "rows 4..7: the labels disagree")]
#[case::lost_label(|m: &mut Map| m.label(0, None), "rows 0..4: the labels disagree")]
#[case::revived_row(|m: &mut Map| m.label(2, Some(0)), "rows 0..4: the labels disagree")]
#[case::finer_counts_cut_across(
    |m: &mut Map| m.buffers.push((FINE_KEY, counts(&LABELS, 2, 3))),
    "two sets of counts disagree"
)]
#[case::finer_counts_differ(
    |m: &mut Map| m.buffers.push((FINE_KEY, counts(&[Some(0); 7], 2, 2))),
    "two sets of counts disagree"
)]
#[tokio::test]
async fn a_malformed_map_is_corrupt(#[case] damage: fn(&mut Map), #[case] message: &str) {
    let mut map = Map::sound();
    damage(&mut map);
    // A block is checked in one way for a few rows, and in another for many.
    for times in [1, 100] {
        let error = map.translate(times).await.unwrap_err();
        let text = error.to_string();
        assert!(text.contains(message) && text.contains(FILE), "{text}");
        assert!(matches!(fault(error), Fault::Corrupt { .. }), "{text}");
    }
}

#[rstest]
#[case::version(|m: &mut Map| m.word(1, 2))]
#[case::representation(|m: &mut Map| m.word(2, 1))]
#[case::vast_blocks(|m: &mut Map| [(4, 1 << 30), (5, 1 << 31)].iter().for_each(|w| m.word(w.0, w.1)))]
#[tokio::test]
async fn unknown_counts_are_unsupported(#[case] change: fn(&mut Map)) {
    let mut map = Map::sound();
    change(&mut map);
    assert!(matches!(fault(map.translate(1).await.unwrap_err()), Fault::Unsupported { .. }));
}

#[tokio::test]
async fn no_flipped_bit_of_the_counts_changes_an_answer() {
    let expected = Map::sound().translate(1).await.unwrap();
    for bit in (0..8 * Map::sound().buffers[0].1.len()).filter(|bit| matches!(bit % 8, 0 | 1 | 7)) {
        let mut map = Map::sound();
        map.buffers[0].1[bit / 8] ^= 1 << (bit % 8);
        assert!(map.translate(1).await.ok().is_none_or(|found| found == expected), "bit {bit}");
    }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Format { source } => source,
        Error::Store { source: pennon_io::Error::Format { source, .. } } => source,
        other => panic!("{other}"),
    }
}
