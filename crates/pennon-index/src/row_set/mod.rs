//! A set of row ids or addresses.
//!
//! No part of a set is empty. A stored set can say "every row of this fragment" in eight bytes, so
//! all such parts borrow one full bitmap.

pub(crate) mod stored;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};
use std::sync::LazyLock;

use roaring::{MultiOps, RoaringBitmap};

static EVERY_ROW: LazyLock<RoaringBitmap> = LazyLock::new(RoaringBitmap::full);

type Part = Cow<'static, RoaringBitmap>;

/// Ids, grouped by their upper half, which for an address is the fragment.
///
/// A set that comes from an index may hold all 2³² ids of an upper half. Intersect it with the
/// rows that exist before going through it.
#[derive(Clone, Default, PartialEq)]
pub struct RowSet {
    parts: BTreeMap<u32, Part>,
}

fn split(id: u64) -> (u32, u32) {
    ((id >> 32) as u32, id as u32)
}

fn is_whole(part: &Part) -> bool {
    matches!(part, Cow::Borrowed(_))
}

impl RowSet {
    /// The empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The set with these lower halves under each upper half. Upper halves may repeat.
    pub(crate) fn from_bitmaps(bitmaps: impl IntoIterator<Item = (u32, RoaringBitmap)>) -> Self {
        let mut set = Self::new();
        bitmaps.into_iter().for_each(|(high, lows)| set.add(high, Cow::Owned(lows)));
        set
    }

    /// The lower halves under each upper half that has any, in ascending order.
    pub fn bitmaps(&self) -> impl Iterator<Item = (u32, &RoaringBitmap)> {
        self.parts.iter().map(|(high, part)| (*high, &**part))
    }

    /// Like [`bitmaps`](Self::bitmaps), by value.
    pub fn into_bitmaps(self) -> impl Iterator<Item = (u32, RoaringBitmap)> {
        self.parts.into_iter().map(|(high, part)| (high, part.into_owned()))
    }

    /// The lower halves under `high`, if there are any.
    pub fn bitmap(&self, high: u32) -> Option<&RoaringBitmap> {
        self.parts.get(&high).map(|part| &**part)
    }

    /// Keeps the upper halves that `keep` accepts.
    pub(crate) fn retain_bitmaps(&mut self, mut keep: impl FnMut(u32) -> bool) {
        self.parts.retain(|high, _| keep(*high));
    }

    /// The number of ids.
    pub fn len(&self) -> u64 {
        let len = |part: &Part| if is_whole(part) { 1 << 32 } else { part.len() };
        self.parts.values().map(len).fold(0, u64::saturating_add)
    }

    /// Whether there is no id.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether `id` is in the set.
    pub fn contains(&self, id: u64) -> bool {
        let (high, low) = split(id);
        self.bitmap(high).is_some_and(|lows| lows.contains(low))
    }

    /// Adds `id`, and says whether it is new.
    pub fn insert(&mut self, id: u64) -> bool {
        let (high, low) = split(id);
        let part = self.parts.entry(high).or_default();
        !is_whole(part) && part.to_mut().insert(low)
    }

    /// The ids in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u64> + Send {
        self.parts.iter().flat_map(|(high, lows)| {
            let base = u64::from(*high) << 32;
            lows.iter().map(move |low| base | u64::from(low))
        })
    }

    /// The ids that are in any of `sets`. This is faster than uniting them one by one.
    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut by_high = BTreeMap::<u32, Vec<&Part>>::new();
        for (high, part) in sets.into_iter().flat_map(|set| &set.parts) {
            by_high.entry(*high).or_default().push(part);
        }
        let unite = |parts: Vec<&Part>| match parts.iter().find(|part| is_whole(part)) {
            Some(&whole) => whole.clone(),
            None if parts.len() == 1 => parts[0].clone(),
            None => Cow::Owned(parts.into_iter().map(|part| &**part).union()),
        };
        Self { parts: by_high.into_iter().map(|(high, parts)| (high, unite(parts))).collect() }
    }

    /// Adds every id under `high`.
    pub(crate) fn insert_whole(&mut self, high: u32) {
        self.parts.insert(high, Cow::Borrowed(&EVERY_ROW));
    }

    /// Whether some upper half was given as "every row".
    pub(crate) fn has_whole(&self) -> bool {
        self.parts.values().any(is_whole)
    }

    /// About the memory that it takes.
    pub(crate) fn memory(&self) -> usize {
        // A container is a key and a vector, and the vector's allocation has a header.
        let of = |lows: &RoaringBitmap| {
            lows.serialized_size() + 48 * lows.statistics().n_containers as usize
        };
        self.parts.values().map(|part| 64 + if is_whole(part) { 0 } else { of(part) }).sum()
    }

    fn add(&mut self, high: u32, part: Part) {
        match self.parts.entry(high) {
            _ if part.is_empty() => {}
            Entry::Vacant(vacant) => drop(vacant.insert(part)),
            Entry::Occupied(held) if is_whole(held.get()) => {}
            Entry::Occupied(mut held) if is_whole(&part) => drop(held.insert(part)),
            Entry::Occupied(held) => *held.into_mut().to_mut() |= part.into_owned(),
        }
    }
}

impl From<Vec<u64>> for RowSet {
    /// The ids may come in any order, and repeat.
    fn from(ids: Vec<u64>) -> Self {
        let mut by_high = foldhash::HashMap::<u32, Vec<u32>>::default();
        for ids in ids.chunk_by(|a, b| a >> 32 == b >> 32) {
            by_high.entry(split(ids[0]).0).or_default().extend(ids.iter().map(|id| *id as u32));
        }
        Self::from_bitmaps(by_high.into_iter().map(|(high, lows)| (high, bitmap_of(lows))))
    }
}

fn bitmap_of(mut lows: Vec<u32>) -> RoaringBitmap {
    let (min, max) = lows.iter().fold((u32::MAX, 0), |(min, max), n| (min.min(*n), max.max(*n)));
    let words = ((max - min) / 64) as usize + 1;
    let bitmap = if words <= 2 * lows.len() && !lows.is_sorted() {
        // Dense numbers are sorted faster by setting a bit for each.
        let mut bits = vec![0u64; words];
        lows.iter().map(|low| low - min).for_each(|n| bits[n as usize / 64] |= 1 << (n % 64));
        RoaringBitmap::from_sorted_iter(bits.into_iter().zip(0..).flat_map(|(word, n)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|rest| *rest != 0).map(move |r| min + 64 * n + r.trailing_zeros())
        }))
    } else {
        lows.sort_unstable();
        lows.dedup();
        RoaringBitmap::from_sorted_iter(lows)
    };
    bitmap.expect("they ascend")
}

impl FromIterator<u64> for RowSet {
    fn from_iter<I: IntoIterator<Item = u64>>(ids: I) -> Self {
        Vec::from_iter(ids).into()
    }
}

impl Extend<u64> for RowSet {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, ids: I) {
        *self |= Self::from_iter(ids);
    }
}

impl BitOrAssign for RowSet {
    fn bitor_assign(&mut self, other: Self) {
        other.parts.into_iter().for_each(|(high, part)| self.add(high, part));
    }
}

impl BitOrAssign<&Self> for RowSet {
    fn bitor_assign(&mut self, other: &Self) {
        other.parts.iter().for_each(|(high, part)| self.add(*high, part.clone()));
    }
}

impl BitAndAssign<&Self> for RowSet {
    fn bitand_assign(&mut self, other: &Self) {
        self.parts.retain(|high, part| {
            match other.parts.get(high) {
                None => return false,
                Some(theirs) if is_whole(theirs) => {}
                Some(theirs) if is_whole(part) => part.clone_from(theirs),
                Some(theirs) => *part.to_mut() &= &**theirs,
            }
            !part.is_empty()
        });
    }
}

impl SubAssign<&Self> for RowSet {
    fn sub_assign(&mut self, other: &Self) {
        self.parts.retain(|high, part| {
            match other.parts.get(high) {
                None => {}
                Some(theirs) if is_whole(theirs) => return false,
                Some(theirs) => *part.to_mut() -= &**theirs,
            }
            !part.is_empty()
        });
    }
}

macro_rules! binary {
    ($($name:ident $method:ident $assign:tt),*) => {$(
        impl $name<&RowSet> for RowSet {
            type Output = RowSet;

            fn $method(mut self, other: &RowSet) -> RowSet {
                self $assign other;
                self
            }
        }

        impl $name for &RowSet {
            type Output = RowSet;

            fn $method(self, other: &RowSet) -> RowSet {
                self.clone().$method(other)
            }
        }
    )*};
}

binary!(BitOr bitor |=, BitAnd bitand &=, Sub sub -=);

impl fmt::Debug for RowSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.bitmaps()).finish()
    }
}
