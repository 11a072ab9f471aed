//! A number for each physical row of a fragment, in little memory.
//!
//! A sequence has at most `u32::MAX` values. Its memory follows the size of its stored form, not
//! its length.

use std::ops::Range;

use deepsize::{Context, DeepSizeOf};

use super::piece::{Piece, Shape};

/// Fewer equal values than this take less memory in an array.
const MIN_CONSTANT: usize = 8;
/// A segment's frame is about 16 bytes, so fewer values than this stay in the array around them.
const MIN_SEGMENT: usize = 24;
/// A wider gap costs a bitmap more than a new segment would.
const MAX_GAP: u64 = 128;
/// The values that iteration expands at a time.
const CHUNK: u32 = 1024;

/// Row ids or versions, by physical offset.
///
/// The constructors panic on more than `u32::MAX` values, which no fragment has.
#[derive(Clone, Debug, Default)]
pub struct Sequence {
    pub(super) pieces: Vec<Piece>,
    /// The position after each piece.
    ends: Vec<u32>,
    /// The pieces that do not lie wholly above the one before. Between them a search can bisect.
    descents: Vec<u32>,
}

impl Sequence {
    /// `len` times `value`.
    pub fn constant(value: u64, len: u32) -> Self {
        let mut this = Self::default();
        this.push_constant(value, len);
        this
    }

    /// The values of a range.
    pub fn range(values: Range<u64>) -> Self {
        let mut this = Self::default();
        if !values.is_empty() {
            this.push(Piece::counting(values.start, count(values.end - values.start)));
        }
        this
    }

    /// These values, in whichever forms hold them best.
    pub fn from_values(values: &[u64]) -> Self {
        let mut this = Self::default();
        this.extend_from_slice(values);
        this
    }

    /// Appends these values.
    pub fn extend_from_slice(&mut self, values: &[u64]) {
        count(u64::from(self.len()) + values.len() as u64);
        let (mut loose, mut at) = (0, 0);
        while at < values.len() {
            let rest = &values[at..];
            let equal = rest.iter().take_while(|&&value| value == rest[0]).count();
            let close = |pair: &&[u64]| pair[0] < pair[1] && pair[1] - pair[0] <= MAX_GAP;
            let dense = 1 + rest.windows(2).take_while(close).count();
            let whole = equal.max(dense) == values.len();
            if equal < MIN_CONSTANT && dense < MIN_SEGMENT && !whole {
                at += (equal.max(dense) - 1).max(1);
                continue;
            }
            self.push_loose(&values[loose..at]);
            match equal > dense {
                true => self.push_constant(rest[0], equal as u32),
                false => self.push(Piece::ascending(&rest[..dense])),
            }
            at += equal.max(dense);
            loose = at;
        }
        self.push_loose(&values[loose..]);
    }

    /// Appends another sequence.
    pub fn append(&mut self, other: Self) {
        other.pieces.into_iter().for_each(|piece| self.push(piece));
    }

    /// Appends values without a pattern as arrays, cut where that lets them be 16 bits wide.
    fn push_loose(&mut self, values: &[u64]) {
        let (mut wide, mut at) = (0, 0);
        while at < values.len() {
            let (mut low, mut high) = (values[at], values[at]);
            let fits = |value: &&u64| {
                (low, high) = (low.min(**value), high.max(**value));
                high - low <= u16::MAX.into()
            };
            let narrow = values[at..].iter().take_while(fits).count();
            if narrow >= MIN_SEGMENT {
                if wide < at {
                    self.push(Piece::array(values[wide..at].to_vec()));
                }
                self.push(Piece::array(values[at..][..narrow].to_vec()));
                wide = at + narrow;
            }
            at += narrow;
        }
        if wide < at {
            self.push(Piece::array(values[wide..].to_vec()));
        }
    }

    pub(super) fn push_constant(&mut self, value: u64, len: u32) {
        if len > 0 {
            self.push(Piece::constant(value, len));
        }
    }

    pub(super) fn push(&mut self, piece: Piece) {
        let end = count(u64::from(self.len()) + u64::from(piece.len));
        if let Some(last) = self.pieces.last_mut() {
            let continues = match (&last.shape, &piece.shape) {
                (Shape::Constant, Shape::Constant) => last.low == piece.low,
                (Shape::Counting, Shape::Counting) => last.high.checked_add(1) == Some(piece.low),
                _ => false,
            };
            if continues {
                (last.len, last.high) = (last.len + piece.len, piece.high);
                self.ends.pop();
                self.ends.push(end);
                return;
            }
            if piece.low <= last.high {
                self.descents.push(self.pieces.len() as u32);
            }
        }
        self.pieces.push(piece);
        self.ends.push(end);
    }

    /// The number of values.
    pub fn len(&self) -> u32 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Two numbers between which the values at these offsets lie, unless there are none.
    pub fn bounds(&self, offsets: Range<u32>) -> Option<(u64, u64)> {
        let first = self.ends.partition_point(|&end| end <= offsets.start);
        let pieces = self.pieces.iter().zip(&self.ends).skip(first);
        let bounds = pieces.map_while(|(piece, &end)| {
            let start = end - piece.len;
            let within = offsets.start.max(start)..offsets.end.min(end);
            (!within.is_empty()).then(|| piece.bounds(within.start - start..within.end - start))
        });
        bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// The value at one offset. For many, [`read`](Self::read) is faster.
    pub fn get(&self, offset: u32) -> Option<u64> {
        let mut out = Vec::with_capacity(1);
        self.read(offset..offset.saturating_add(1), &mut out);
        out.pop()
    }

    /// Appends the values at these offsets to `out`, as far as the sequence goes.
    pub fn read(&self, offsets: Range<u32>, out: &mut Vec<u64>) {
        let (mut at, end) = (offsets.start, offsets.end.min(self.len()));
        let mut place = self.ends.partition_point(|&end| end <= at);
        while at < end {
            let piece = &self.pieces[place];
            let (first, stop) = (self.ends[place] - piece.len, self.ends[place].min(end));
            piece.read(at - first..stop - first, out);
            (at, place) = (stop, place + 1);
        }
    }

    /// All the values.
    pub fn to_vec(&self) -> Vec<u64> {
        let mut out = Vec::with_capacity(self.len() as usize);
        self.read(0..self.len(), &mut out);
        out
    }

    /// The values, in order.
    pub fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        (0..self.len()).step_by(CHUNK as usize).flat_map(|start| {
            let mut out = Vec::new();
            self.read(start..start.saturating_add(CHUNK), &mut out);
            out
        })
    }

    /// Calls `visit` with the offsets and the value of each longest run of equal values.
    pub(crate) fn for_each_run(&self, mut visit: impl FnMut(Range<u32>, u64)) {
        let (mut run, mut current) = (0..0, 0);
        let mut add = |value, len| {
            if value != current && !run.is_empty() {
                visit(run.clone(), current);
                run.start = run.end;
            }
            (run.end, current) = (run.end + len, value);
        };
        let mut values = Vec::new();
        for piece in &self.pieces {
            if let Shape::Constant = piece.shape {
                add(piece.low, piece.len);
                continue;
            }
            for start in (0..piece.len).step_by(CHUNK as usize) {
                values.clear();
                piece.read(start..start.saturating_add(CHUNK).min(piece.len), &mut values);
                values.iter().for_each(|&value| add(value, 1));
            }
        }
        if !run.is_empty() {
            visit(run, current);
        }
    }

    /// Calls `found(i, offset)` for each offset that holds `wanted[i]`. `wanted` ascends. The
    /// offsets of one value come in ascending order.
    pub fn find(&self, wanted: &[u64], mut found: impl FnMut(usize, u32)) {
        let mut place = 0;
        for stop in self.descents.iter().map(|&stop| stop as usize).chain([self.pieces.len()]) {
            let mut i = 0;
            while place < stop && i < wanted.len() {
                let (piece, value) = (&self.pieces[place], wanted[i]);
                if value < piece.low {
                    i += gallop(&wanted[i..], |&value| value < piece.low);
                } else if value > piece.high {
                    place += gallop(&self.pieces[place..stop], |piece| piece.high < value);
                } else {
                    piece.find(value, |at| found(i, self.ends[place] - piece.len + at));
                    i += 1;
                }
            }
            place = stop;
        }
    }

    /// The same with `value` at `offsets`, which ascend. Those past the end are ignored.
    pub fn with_value_at(&self, offsets: impl IntoIterator<Item = u32>, value: u64) -> Self {
        let mut offsets = offsets.into_iter().peekable();
        let mut next = Self::default();
        self.for_each_run(|run, old| {
            while let Some(offset) = offsets.next_if(|&offset| offset < run.end) {
                if let Some(kept) = offset.checked_sub(next.len()) {
                    next.push_constant(old, kept);
                    next.push_constant(value, 1);
                }
            }
            next.push_constant(old, run.end - next.len());
        });
        next
    }
}

/// Like `partition_point`, in time that grows with the answer and not with the slice.
fn gallop<T>(items: &[T], passed: impl Fn(&T) -> bool) -> usize {
    let mut reach = 1;
    while items.get(reach).is_some_and(&passed) {
        reach *= 2;
    }
    reach / 2 + items[reach / 2..reach.min(items.len())].partition_point(passed)
}

fn count(values: u64) -> u32 {
    u32::try_from(values).expect("a sequence has at most u32::MAX values")
}

impl PartialEq for Sequence {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other.iter())
    }
}

impl DeepSizeOf for Sequence {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        let held: usize = self.pieces.iter().map(Piece::heap_bytes).sum();
        held + self.pieces.capacity() * (size_of::<Piece>() + 4) + 4 * self.descents.capacity()
    }
}
