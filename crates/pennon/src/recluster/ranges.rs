//! Cuts keys into ranges of like size, and finds the range of a row. Reads nothing.
//!
//! Rows are ordered by their key and then by their position in the table. So a key that is too
//! heavy for one range is split like any other stretch of rows, and a row's range depends on no
//! other row: any thread or machine finds the same.

use prost::Message;

/// A row's key and position. As a bound it is the least that a range holds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(super) struct Point {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) key: Vec<u8>,
    #[prost(uint64, tag = "2")]
    pub(super) position: u64,
}

/// The bounds between `ranges` ranges, each of which holds a row of the `sample`. That must have at
/// least as many. A bound moves by up to a quarter of a range to keep the rows of a key together.
pub(super) fn bounds(mut sample: Vec<Point>, ranges: usize) -> Vec<Point> {
    sample.sort_unstable();
    let slack = sample.len() / ranges / 4;
    let bound = |range: usize| {
        let cut = (range as u64 * sample.len() as u64 / ranges as u64) as usize;
        let key = &sample[cut].key;
        let edges = [
            sample.partition_point(|point| point.key < *key),
            sample.partition_point(|point| point.key <= *key),
        ];
        let near = edges.into_iter().filter(|edge| edge.abs_diff(cut) <= slack);
        match near.min_by_key(|edge| edge.abs_diff(cut)).and_then(|edge| sample.get(edge)) {
            Some(first) => Point { key: first.key.clone(), position: 0 },
            None => sample[cut].clone(),
        }
    };
    (1..ranges).map(bound).collect()
}

/// Ascending bounds, of which there are fewer than 65,535.
pub(super) struct Ranges {
    bounds: Vec<Point>,
    /// The start of each bound's key as a number, which settles most comparisons without a branch.
    prefixes: Vec<u128>,
}

impl Ranges {
    pub(super) fn new(bounds: &[Point]) -> Self {
        Self { bounds: bounds.into(), prefixes: bounds.iter().map(|b| prefix(&b.key)).collect() }
    }

    #[inline]
    pub(super) fn find(&self, key: &[u8], position: u64) -> u16 {
        let own = prefix(key);
        let below = self.prefixes.partition_point(|&bound| bound < own);
        if self.prefixes.get(below) != Some(&own) {
            return below as u16;
        }
        let alike = self.prefixes[below..].partition_point(|&bound| bound == own);
        let is_passed = |bound: &Point| (&bound.key[..], bound.position) <= (key, position);
        (below + self.bounds[below..below + alike].partition_point(is_passed)) as u16
    }
}

#[inline]
fn prefix(key: &[u8]) -> u128 {
    key.first_chunk().map_or_else(
        || {
            let mut padded = [0; 16];
            padded[..key.len()].copy_from_slice(key);
            u128::from_be_bytes(padded)
        },
        |start| u128::from_be_bytes(*start),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_balanced_whatever_the_skew_and_agree_with_a_plain_search() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let (rows, distinct, shared) = (rng.u64(1..600), rng.u8(1..), rng.usize(..20));
            let point = |position| {
                let most = rng.u8(..distinct);
                let key = [vec![0; shared], vec![rng.u8(..=most); rng.usize(..3)]].concat();
                Point { key, position }
            };
            let all = Vec::from_iter((0..rows).map(point));
            let count = rng.usize(1..=all.len().min(40));
            let bounds = bounds(all.clone(), count);
            let (ranges, mut sizes) = (Ranges::new(&bounds), vec![0; count]);
            for point in &all {
                let range = usize::from(ranges.find(&point.key, point.position));
                assert_eq!(range, bounds.iter().filter(|bound| *bound <= point).count());
                sizes[range] += 1;
            }
            let even = all.len() / count;
            assert!(sizes.iter().all(|size| (even.div_ceil(2)..=even * 3 / 2 + 1).contains(size)));
        }
    }

    #[test]
    fn a_light_key_is_never_split() {
        let all = (0..1000).map(|position| Point { key: vec![(position % 37) as u8], position });
        assert!(bounds(all.collect(), 9).iter().all(|bound| bound.position == 0));
    }
}
