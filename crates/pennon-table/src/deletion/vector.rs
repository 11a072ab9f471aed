//! Maps between a fragment's physical offsets and its live rows, in logarithmic time.
//!
//! The set is held as runs or as a bit for each row, whichever is smaller. So its size is bounded
//! by that of the stored form, however many rows the fragment claims to have.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use deepsize::{Context, DeepSizeOf};
use roaring::RoaringBitmap;

/// Rows between two counts of the dense form: one cache line of bits.
const BLOCK: usize = 512;

/// The deleted rows of one fragment.
///
/// Offsets and ranges are cut to the fragment's rows.
#[derive(Clone, Debug)]
pub struct DeletionVector {
    rows: u64,
    deleted: u64,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    /// Ascending, with a live row between any two.
    Runs(Vec<Run>),
    /// A set bit for each live row, and how many there are before each block.
    Dense { live: BooleanBuffer, live_before: Vec<u32> },
}

/// Consecutive deleted rows.
#[derive(Clone, Copy, Debug)]
struct Run {
    start: u32,
    end: u32,
    live_before: u32,
}

impl DeletionVector {
    /// Every offset in `deleted` is below `rows`.
    pub(super) fn new(deleted: &RoaringBitmap, rows: u32) -> Self {
        let (mut runs, mut gone) = (Vec::<Run>::new(), 0);
        let mut offsets = deleted.iter();
        while let Some(range) = offsets.next_range() {
            let (start, end) = (*range.start(), *range.end() + 1);
            match runs.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => runs.push(Run { start, end, live_before: start - gone }),
            }
            gone += end - start;
        }
        runs.shrink_to_fit();
        let dense = size_of_val(&runs[..]) > rows as usize / 8;
        let mut this = Self { rows: rows.into(), deleted: gone.into(), form: Form::Runs(runs) };
        if dense {
            let live = this.live_mask(0..this.rows);
            let starts = (0..this.rows).step_by(BLOCK);
            let live_before = starts.map(|start| this.live_before(start) as u32).collect();
            this.form = Form::Dense { live, live_before };
        }
        this
    }

    /// How many rows are deleted.
    pub fn deleted_rows(&self) -> u64 {
        self.deleted
    }

    /// The deleted offsets.
    pub fn to_bitmap(&self) -> RoaringBitmap {
        match &self.form {
            Form::Runs(runs) => runs.iter().fold(RoaringBitmap::new(), |mut bitmap, run| {
                bitmap.insert_range(run.start..run.end);
                bitmap
            }),
            Form::Dense { live, .. } => {
                let mut bitmap = RoaringBitmap::from_lsb0_bytes(0, &(!live).sliced());
                bitmap.remove_range(self.rows as u32..);
                bitmap
            }
        }
    }

    /// Whether the row at `offset` is deleted.
    pub fn contains(&self, offset: u64) -> bool {
        offset < self.rows && self.live_count(offset..offset + 1) == 0
    }

    /// How many live rows lie below `offset`.
    pub(crate) fn live_before(&self, offset: u64) -> u64 {
        if offset >= self.rows {
            return self.rows - self.deleted;
        }
        match &self.form {
            Form::Runs(runs) => {
                let begun = runs.partition_point(|run| u64::from(run.start) <= offset);
                runs[..begun].last().map_or(offset, |run| {
                    u64::from(run.live_before) + offset.saturating_sub(run.end.into())
                })
            }
            Form::Dense { live, live_before } => {
                let (block, within) = (offset as usize / BLOCK, offset as usize % BLOCK);
                let more = live.inner().count_set_bits_offset(block * BLOCK, within);
                u64::from(live_before[block]) + more as u64
            }
        }
    }

    /// How many of the physical `rows` are live.
    pub fn live_count(&self, rows: Range<u64>) -> u64 {
        self.live_before(rows.end).saturating_sub(self.live_before(rows.start))
    }

    /// The physical offset of the `n`th live row, counting from 0. Past the last live row it is
    /// the fragment's row count, so it also converts the end of a range.
    pub fn nth_live(&self, n: u64) -> u64 {
        if n >= self.rows - self.deleted {
            return self.rows;
        }
        match &self.form {
            Form::Runs(runs) => {
                let passed = runs.partition_point(|run| u64::from(run.live_before) <= n);
                runs[..passed].last().map_or(n, |run| n + u64::from(run.end - run.live_before))
            }
            Form::Dense { live, live_before } => {
                let block = live_before.partition_point(|&before| u64::from(before) <= n) - 1;
                let (mut offset, mut left) = (block * BLOCK, n as u32 - live_before[block]);
                for mut word in live.inner().bit_chunks(offset, live.len() - offset).iter_padded() {
                    if left < word.count_ones() {
                        (0..left).for_each(|_| word &= word - 1);
                        offset += word.trailing_zeros() as usize;
                        break;
                    }
                    left -= word.count_ones();
                    offset += 64;
                }
                offset as u64
            }
        }
    }

    /// Replaces each position among the live rows by its physical offset. Order is kept.
    pub fn to_physical(&self, positions: &mut [u64]) {
        positions.iter_mut().for_each(|position| *position = self.nth_live(*position));
    }

    /// The live rows among the physical `rows`, as ascending ranges with gaps between them.
    pub fn live_ranges(&self, rows: Range<u64>) -> Vec<Range<u64>> {
        let Range { start, end } = self.cut(rows);
        match &self.form {
            Form::Runs(runs) => {
                let first = runs.partition_point(|run| u64::from(run.end) <= start);
                let (mut ranges, mut at) = (Vec::new(), start);
                for run in runs[first..].iter().take_while(|run| u64::from(run.start) < end) {
                    if at < run.start.into() {
                        ranges.push(at..run.start.into());
                    }
                    at = run.end.into();
                }
                ranges.extend((at < end).then_some(at..end));
                ranges
            }
            Form::Dense { .. } => (self.live_mask(start..end).set_slices())
                .map(|(from, to)| start + from as u64..start + to as u64)
                .collect(),
        }
    }

    /// A bit for each of the physical `rows`, set if the row is live.
    pub fn live_mask(&self, rows: Range<u64>) -> BooleanBuffer {
        let Range { start, end } = self.cut(rows);
        let length = (end - start) as usize;
        if let Form::Dense { live, .. } = &self.form {
            return live.slice(start as usize, length);
        }
        let mut mask = BooleanBufferBuilder::new(length);
        for live in self.live_ranges(start..end) {
            mask.append_n((live.start - start) as usize - mask.len(), false);
            mask.append_n((live.end - live.start) as usize, true);
        }
        mask.append_n(length - mask.len(), false);
        mask.finish()
    }

    fn cut(&self, rows: Range<u64>) -> Range<u64> {
        let end = rows.end.min(self.rows);
        rows.start.min(end)..end
    }
}

impl DeepSizeOf for DeletionVector {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        match &self.form {
            Form::Runs(runs) => size_of_val(&runs[..]),
            Form::Dense { live, live_before } => {
                live.inner().capacity() + size_of_val(&live_before[..])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_agree_with_a_list_of_live_rows() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut dense = 0;
        for case in 0..60 {
            let rows = random.u32(1..3000);
            let mut deleted = RoaringBitmap::new();
            for _ in 0..[1, 8, 900][case % 3] {
                let start = random.u32(0..rows);
                let longest = if case % 2 == 0 { 3 } else { 700 };
                deleted.insert_range(start..rows.min(start + random.u32(1..longest)));
            }
            let vector = DeletionVector::new(&deleted, rows);
            dense += usize::from(matches!(vector.form, Form::Dense { .. }));
            let live: Vec<u64> =
                (0..rows).filter(|&r| !deleted.contains(r)).map(u64::from).collect();

            let mut positions: Vec<u64> = (0..=live.len() as u64).collect();
            vector.to_physical(&mut positions);
            assert_eq!(positions, [&live[..], &[rows.into()]].concat());
            for offset in 0..u64::from(rows) + 2 {
                let before = live.partition_point(|&row| row < offset) as u64;
                assert_eq!(vector.live_before(offset), before);
                assert_eq!(vector.contains(offset), deleted.contains(offset as u32));
            }
            for _ in 0..10 {
                let start = random.u64(0..rows.into());
                let range = start..random.u64(start..u64::from(rows) + 9);
                let expected: Vec<u64> =
                    live.iter().copied().filter(|r| range.contains(r)).collect();
                let ranges = vector.live_ranges(range.clone());
                assert!(ranges.is_sorted_by(|a, b| a.end < b.start));
                assert_eq!(ranges.into_iter().flatten().collect::<Vec<_>>(), expected);
                let mask = vector.live_mask(range.clone());
                let set: Vec<u64> = mask.set_indices().map(|at| start + at as u64).collect();
                assert_eq!(set, expected);
                assert_eq!(vector.live_count(range), expected.len() as u64);
            }
        }
        assert!((10..50).contains(&dense), "{dense} of 60 cases were dense");
    }

    #[test]
    fn a_huge_run_takes_no_room() {
        let mut deleted = RoaringBitmap::new();
        deleted.insert_range(1..1 << 22);
        let vector = DeletionVector::new(&deleted, u32::MAX);
        assert_eq!(vector.nth_live(1), 1 << 22);
        assert!(vector.deep_size_of() < 200);
    }
}
