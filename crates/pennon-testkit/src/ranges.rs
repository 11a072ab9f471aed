//! Selections of rows.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, UInt64Array};
use fastrand::Rng;

/// Ascending, disjoint, non-empty ranges below `rows`: single rows or long stretches, far apart
/// or touching. There is at least one unless `rows` is 0.
pub fn random_ranges(rng: &mut Rng, rows: u64) -> Vec<Range<u64>> {
    let mut scale = || [1, 8, rows / 16, rows / 3][rng.usize(..4)].max(1);
    let (longest, widest_gap) = (scale(), scale());
    let mut ranges = Vec::new();
    let mut start = rng.u64(..widest_gap.min(rows).max(1));
    while start < rows {
        let end = rows.min(start + rng.u64(1..=longest));
        ranges.push(start..end);
        start = end + rng.u64(..=widest_gap);
    }
    ranges
}

/// The rows of `array` in `ranges`, as one array.
pub fn select(array: &dyn Array, ranges: &[Range<u64>]) -> ArrayRef {
    let rows = UInt64Array::from_iter_values(ranges.iter().cloned().flatten());
    arrow_select::take::take(array, &rows, None).unwrap()
}
