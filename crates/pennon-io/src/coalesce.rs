//! Turns the ranges that tasks want into the reads that a store is asked for.
//!
//! Every range that is not empty lies wholly inside one read.

use pennon_format::ByteRange;

/// When two ranges are better read as one.
#[derive(Clone, Copy)]
pub(crate) struct Coalescing {
    /// The most unwanted bytes between them.
    gap: u64,
    /// No read grows beyond this by merging.
    longest: u64,
    /// Whether a range to keep gets a read, and so a buffer, of its own.
    keep_apart: bool,
}

impl Coalescing {
    /// A `pread` costs about as much as copying 4 KiB.
    pub(crate) const LOCAL: Self = Self { gap: 4 << 10, longest: 8 << 20, keep_apart: true };
    /// A request costs far more than a copy. The gap stays modest because it is held in memory.
    pub(crate) const REMOTE: Self = Self { gap: 64 << 10, longest: 16 << 20, keep_apart: false };
}

/// The reads for one round. Its vectors are used again for the next.
#[derive(Default)]
pub(crate) struct ReadPlan {
    pub(crate) reads: Vec<ByteRange>,
    /// For each range, the read that holds it. Meaningless for an empty range.
    pub(crate) read_of: Vec<usize>,
    order: Vec<usize>,
}

impl ReadPlan {
    pub(crate) fn fill(&mut self, ranges: &[ByteRange], rule: Coalescing) {
        self.reads.clear();
        self.read_of.clear();
        self.read_of.resize(ranges.len(), 0);
        self.order.clear();
        self.order.extend((0..ranges.len()).filter(|&index| ranges[index].len > 0));
        self.order.sort_unstable_by_key(|&index| ranges[index].offset);
        for &index in &self.order {
            let range = ByteRange { keep: ranges[index].keep && rule.keep_apart, ..ranges[index] };
            match self.reads.last_mut() {
                Some(read)
                    if !read.keep
                        && !range.keep
                        && range.offset <= read.end().saturating_add(rule.gap)
                        && range.end() - read.offset <= rule.longest.max(read.len) =>
                {
                    read.len = read.len.max(range.end() - read.offset);
                }
                _ => self.reads.push(range),
            }
            self.read_of[index] = self.reads.len() - 1;
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.reads.iter().fold(0, |sum, read| sum.saturating_add(read.len))
    }
}
