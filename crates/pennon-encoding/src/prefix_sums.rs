//! Running totals in the narrowest type that holds them.
//!
//! A `PrefixSums` starts at zero and never decreases.

use std::ops::Range;

use deepsize::{Context, DeepSizeOf};

/// Where each of a run of parts starts, and where the last one ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrefixSums(Sums);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Sums {
    Narrow(Box<[u32]>),
    Wide(Box<[u64]>),
}

impl PrefixSums {
    /// Adds up `sizes`, or gives `None` if they come to more than `limit`. The sums take four
    /// bytes each if `limit` fits in 32 bits, and eight if not.
    pub fn new(sizes: impl ExactSizeIterator<Item = u64>, limit: u64) -> Option<Self> {
        fn add_up<T: Default>(
            sizes: impl ExactSizeIterator<Item = u64>,
            limit: u64,
            narrow: impl Fn(u64) -> T,
        ) -> Option<Box<[T]>> {
            let (mut sums, mut total) = (Vec::with_capacity(sizes.len() + 1), 0u64);
            sums.push(T::default());
            let mut overflowed = false;
            sums.extend(sizes.map(|size| {
                let carry;
                (total, carry) = total.overflowing_add(size);
                overflowed |= carry;
                narrow(total)
            }));
            (!overflowed && total <= limit).then(|| sums.into_boxed_slice())
        }
        Some(Self(match u32::try_from(limit) {
            Ok(_) => Sums::Narrow(add_up(sizes, limit, |total| total as u32)?),
            Err(_) => Sums::Wide(add_up(sizes, limit, |total| total)?),
        }))
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        match &self.0 {
            Sums::Narrow(sums) => sums.len() - 1,
            Sums::Wide(sums) => sums.len() - 1,
        }
    }

    /// The total of the parts before `part`. Panics if that is above [`Self::parts`].
    #[inline]
    pub fn start(&self, part: usize) -> u64 {
        match &self.0 {
            Sums::Narrow(sums) => sums[part].into(),
            Sums::Wide(sums) => sums[part],
        }
    }

    /// From the start of `part` to that of the next.
    #[inline]
    pub fn range(&self, part: usize) -> Range<u64> {
        self.start(part)..self.start(part + 1)
    }

    /// The total of all parts.
    pub fn total(&self) -> u64 {
        self.start(self.parts())
    }

    /// The first part that starts at `position`, or else the one that holds it. `position` must
    /// be below the total.
    pub fn find(&self, position: u64) -> usize {
        let next = match &self.0 {
            Sums::Narrow(sums) => sums.partition_point(|&sum| u64::from(sum) < position),
            Sums::Wide(sums) => sums.partition_point(|&sum| sum < position),
        };
        if self.start(next) == position { next } else { next - 1 }
    }
}

impl DeepSizeOf for PrefixSums {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        match &self.0 {
            Sums::Narrow(sums) => size_of_val(&**sums),
            Sums::Wide(sums) => size_of_val(&**sums),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_only_past_32_bits() {
        let heap = |sums: &PrefixSums| sums.deep_size_of() - size_of::<PrefixSums>();
        let most = u64::from(u32::MAX);
        let narrow = PrefixSums::new([most - 1, 1].into_iter(), most).unwrap();
        assert_eq!((heap(&narrow), narrow.range(1)), (12, most - 1..most));
        let wide = PrefixSums::new([most, 1].into_iter(), most + 1).unwrap();
        assert_eq!((heap(&wide), wide.range(1)), (24, most..most + 1));
    }

    #[test]
    fn refuses_totals_over_the_limit() {
        assert_eq!(PrefixSums::new([1 << 32, 1].into_iter(), 9), None);
        assert_eq!(PrefixSums::new([u64::MAX, 2].into_iter(), u64::MAX), None);
    }

    #[test]
    fn finds_the_first_of_parts_that_start_together() {
        let sums = PrefixSums::new([2, 0, 0, 3].into_iter(), 5).unwrap();
        assert_eq!([0, 1, 2, 3, 4].map(|position| sums.find(position)), [0, 0, 1, 3, 3]);
    }
}
