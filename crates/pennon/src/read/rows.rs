//! A set of a fragment's physical rows.
//!
//! The ranges ascend, none is empty, and there is a gap between any two.

use std::ops::{Deref, Range};

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

/// Reading one more range costs about as much as decoding and dropping this many narrow values.
const ROWS_PER_RANGE: u64 = 24;
/// A longer gap may hold a whole chunk, which is then not read at all.
const LONGEST_GAP: u64 = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rows {
    ranges: Vec<Range<u64>>,
    count: u64,
}

impl Rows {
    /// Adds rows that lie after all the others.
    pub(crate) fn push(&mut self, rows: Range<u64>) {
        if rows.is_empty() {
            return;
        }
        self.count += rows.end - rows.start;
        match self.ranges.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ => self.ranges.push(rows),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.count as usize
    }

    /// Keeps only the first `count` rows.
    pub(crate) fn truncate(&mut self, count: u64) {
        while self.count > count
            && let Some(last) = self.ranges.pop()
        {
            self.count -= last.end - last.start;
            self.push(last.start..last.start + count.saturating_sub(self.count));
        }
    }

    /// The rows whose bit is set, given a bit for each of these rows or of the first few.
    pub(crate) fn select(&self, mask: &BooleanBuffer) -> Self {
        let mut selected = Self::default();
        // `passed` is the number of rows in the ranges ahead of `range`.
        let (mut range, mut passed) = (0, 0);
        for (start, end) in mask.set_slices() {
            let (mut start, end) = (start as u64, end as u64);
            while start < end {
                let Range { start: first, end: last } = self.ranges[range];
                let stop = end.min(passed + last - first);
                if start < stop {
                    selected.push(first + start - passed..first + stop - passed);
                    start = stop;
                } else {
                    (range, passed) = (range + 1, passed + last - first);
                }
            }
        }
        selected
    }

    /// If these rows are so dense that reading the gaps too and dropping them is cheaper: the rows
    /// to read, and a bit for each that says whether it is wanted.
    pub(crate) fn dense_cover(&self) -> Option<(Self, BooleanBuffer)> {
        let mut cover = Self::default();
        for range in &self.ranges {
            let near = cover.ranges.last().filter(|last| range.start - last.end <= LONGEST_GAP);
            cover.push(near.map_or(range.start, |last| last.end)..range.end);
        }
        let saved = (self.ranges.len() - cover.ranges.len()) as u64;
        if saved * ROWS_PER_RANGE <= cover.count {
            return None;
        }
        let (mut mask, mut end) = (BooleanBufferBuilder::new(cover.count()), None);
        for range in &self.ranges {
            let gap = end.map(|end| range.start - end).filter(|&gap| gap <= LONGEST_GAP);
            mask.advance(gap.unwrap_or(0) as usize);
            mask.append_n((range.end - range.start) as usize, true);
            end = Some(range.end);
        }
        Some((cover, mask.finish()))
    }
}

impl Deref for Rows {
    type Target = [Range<u64>];

    fn deref(&self) -> &[Range<u64>] {
        &self.ranges
    }
}

impl FromIterator<Range<u64>> for Rows {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut rows = Self::default();
        ranges.into_iter().for_each(|range| rows.push(range));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selecting_and_covering_agree_with_a_list_of_rows() {
        let (mut rng, mut covered) = (fastrand::Rng::with_seed(1), 0);
        let list = |rows: &Rows| rows.iter().cloned().flatten().collect::<Vec<_>>();
        for _ in 0..200 {
            let (sparseness, hole) = (rng.u32(1..100), rng.u64(..2000));
            let kept = |row: &u64| rng.u32(..sparseness) == 0 && !(hole..hole + 300).contains(row);
            let rows: Rows = (0..2000).filter(kept).map(|row| row..row + 1).collect();
            let mask: BooleanBuffer = (0..rows.count()).map(|_| rng.u8(..4) > 0).collect();
            let expected: Vec<_> = mask.set_indices().map(|at| list(&rows)[at]).take(50).collect();
            assert!(list(&rows.select(&mask)).starts_with(&expected));
            assert_eq!(rows.select(&mask).count(), mask.count_set_bits());
            if let Some((cover, wanted)) = rows.dense_cover() {
                assert_eq!(cover.select(&wanted), rows);
                covered += 1;
            }
        }
        assert!((10..190).contains(&covered));
    }
}
