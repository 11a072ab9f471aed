//! A stretch of a sequence that follows one pattern.
//!
//! A piece is not empty, and all its values lie in `low..=high`.

use std::ops::Range;
use std::sync::OnceLock;

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub len: u32,
    pub low: u64,
    pub high: u64,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    /// `low`, over and over.
    Constant,
    /// Every value from `low` to `high`.
    Counting,
    /// The same without these, which ascend.
    Holes(Box<[u64]>),
    /// Bit `i` stands for `low + i`.
    Bitmap(Box<Bitmap>),
    /// Strictly ascending.
    Sorted(Box<[u64]>),
    Unsorted(Box<Unsorted>),
}

#[derive(Clone, Debug)]
pub(super) struct Bitmap {
    pub words: Vec<u64>,
    /// The bits set before each word.
    ranks: Vec<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Unsorted {
    pub values: Vec<u64>,
    /// The positions by value, made by the first search.
    order: OnceLock<Vec<u32>>,
}

impl Piece {
    pub fn constant(value: u64, len: u32) -> Self {
        Self { len, low: value, high: value, shape: Shape::Constant }
    }

    pub fn counting(low: u64, len: u32) -> Self {
        Self { len, low, high: low + u64::from(len - 1), shape: Shape::Counting }
    }

    /// Between 1 and `u32::MAX` bits are set, none of them past `high`.
    pub fn bitmap(low: u64, high: u64, words: Vec<u64>) -> Self {
        let mut len = 0;
        let ranks = words.iter().map(|word| {
            len += word.count_ones();
            len - word.count_ones()
        });
        let ranks = ranks.collect();
        Self { len, low, high, shape: Shape::Bitmap(Box::new(Bitmap { words, ranks })) }
    }

    pub fn array(values: Vec<u64>) -> Self {
        let len = values.len() as u32;
        let (low, high) =
            values.iter().fold((u64::MAX, 0), |(low, high), &v| (low.min(v), high.max(v)));
        let shape = match values.is_sorted_by(|a, b| a < b) {
            true => Shape::Sorted(values.into()),
            false => Shape::Unsorted(Box::new(Unsorted { values, order: OnceLock::new() })),
        };
        Self { len, low, high, shape }
    }

    /// Strictly ascending values, in the shape that is stored in the fewest bytes.
    pub fn ascending(values: &[u64]) -> Self {
        let (low, high, len) = (values[0], values[values.len() - 1], values.len() as u64);
        let holes = high - low - (len - 1);
        let width = width(high - low) as u64;
        let bitmap_bytes = (high - low) / 8 + 1;
        if holes == 0 {
            Self::counting(low, len as u32)
        } else if holes.saturating_mul(width) <= bitmap_bytes {
            let holes = values.windows(2).flat_map(|pair| pair[0] + 1..pair[1]).collect();
            Self { len: len as u32, low, high, shape: Shape::Holes(holes) }
        } else if bitmap_bytes <= len * width {
            let mut words = vec![0; ((high - low) / 64 + 1) as usize];
            values.iter().for_each(|v| words[((v - low) / 64) as usize] |= 1 << ((v - low) % 64));
            Self::bitmap(low, high, words)
        } else {
            Self::array(values.to_vec())
        }
    }

    /// Appends the values at these positions, of which there is at least one.
    pub fn read(&self, at: Range<u32>, out: &mut Vec<u64>) {
        let (start, count) = (at.start as usize, at.len());
        let full = out.len() + count;
        let count_from = |first: u64, count: usize| (0..count as u64).map(move |i| first + i);
        match &self.shape {
            Shape::Constant => out.resize(full, self.low),
            Shape::Counting => out.extend(count_from(self.low + start as u64, count)),
            Shape::Holes(holes) => {
                // The number of values before hole `i` never decreases with `i`.
                let (mut passed, mut end) = (0, holes.len());
                while passed < end {
                    let middle = passed.midpoint(end);
                    match holes[middle] - self.low - middle as u64 <= start as u64 {
                        true => passed = middle + 1,
                        false => end = middle,
                    }
                }
                let mut next = self.low + (start + passed) as u64;
                for &hole in &holes[passed..] {
                    if hole - next >= (full - out.len()) as u64 {
                        break;
                    }
                    out.extend(next..hole);
                    next = hole + 1;
                }
                out.extend(count_from(next, full - out.len()));
            }
            Shape::Bitmap(bitmap) => {
                let mut place = bitmap.ranks.partition_point(|&rank| rank <= at.start) - 1;
                let mut word = bitmap.words[place];
                (bitmap.ranks[place]..at.start).for_each(|_| word &= word - 1);
                out.extend((0..count).map(|_| {
                    while word == 0 {
                        place += 1;
                        word = bitmap.words[place];
                    }
                    let bit = word.trailing_zeros();
                    word &= word - 1;
                    self.low + place as u64 * 64 + u64::from(bit)
                }));
            }
            Shape::Sorted(values) => out.extend_from_slice(&values[start..][..count]),
            Shape::Unsorted(array) => out.extend_from_slice(&array.values[start..][..count]),
        }
    }

    /// Bounds of the values at these positions, of which there is at least one.
    pub fn bounds(&self, at: Range<u32>) -> (u64, u64) {
        if at.len() == self.len as usize || matches!(self.shape, Shape::Unsorted(_)) {
            return (self.low, self.high);
        }
        let mut ends = Vec::with_capacity(2);
        self.read(at.start..at.start + 1, &mut ends);
        self.read(at.end - 1..at.end, &mut ends);
        (ends[0], ends[1])
    }

    /// Calls `found` with each position that holds `value`, which lies within the bounds.
    pub fn find(&self, value: u64, mut found: impl FnMut(u32)) {
        let slot = value - self.low;
        match &self.shape {
            Shape::Constant => (0..self.len).for_each(found),
            Shape::Counting => found(slot as u32),
            Shape::Holes(holes) => {
                if let Err(passed) = holes.binary_search(&value) {
                    found((slot - passed as u64) as u32);
                }
            }
            Shape::Bitmap(bitmap) => {
                let (place, bit) = ((slot / 64) as usize, 1 << (slot % 64));
                let word = bitmap.words[place];
                if word & bit != 0 {
                    found(bitmap.ranks[place] + (word & (bit - 1)).count_ones());
                }
            }
            Shape::Sorted(values) => {
                if let Ok(at) = values.binary_search(&value) {
                    found(at as u32);
                }
            }
            Shape::Unsorted(array) => {
                let value_at = |at: &u32| array.values[*at as usize];
                let order = array.order.get_or_init(|| {
                    let mut order: Vec<u32> = (0..self.len).collect();
                    order.sort_by_key(value_at);
                    order
                });
                let first = order.partition_point(|at| value_at(at) < value);
                let equal = order[first..].iter().take_while(|at| value_at(at) == value);
                equal.copied().for_each(found);
            }
        }
    }

    /// What it holds on the heap, or will after a search.
    pub fn heap_bytes(&self) -> usize {
        match &self.shape {
            Shape::Constant | Shape::Counting => 0,
            Shape::Holes(values) | Shape::Sorted(values) => 8 * values.len(),
            Shape::Bitmap(bitmap) => size_of::<Bitmap>() + 12 * bitmap.words.len(),
            Shape::Unsorted(array) => size_of::<Unsorted>() + 12 * array.values.len(),
        }
    }
}

/// The bytes per value of a stored array whose values differ by at most `span`.
pub(super) fn width(span: u64) -> usize {
    match span {
        0..=0xffff => 2,
        0x1_0000..=0xffff_ffff => 4,
        _ => 8,
    }
}
