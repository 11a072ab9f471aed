//! Sets of keys as ranges in stored order.
//!
//! Indexes keep floats in IEEE total order: the two zeros differ, and a NaN lies below or above all
//! numbers by its sign. A filter has one zero, and one NaN that is above all numbers or unordered.

use std::cmp::Ordering;
use std::ops::Bound;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, StringArray};
use arrow_schema::{DataType, SortOptions};
use pennon_expr::{Comparison, NanOrder};

/// A place between keys. A key is an array of one value.
#[derive(Clone, Debug)]
enum Cut {
    Start,
    Before(ArrayRef),
    After(ArrayRef),
    End,
}

impl Cut {
    fn order(&self, other: &Self) -> Ordering {
        use Cut::*;
        let rank = |cut: &Self| match cut {
            Start => 0,
            Before(_) => 1,
            After(_) => 2,
            End => 3,
        };
        let by_key = match (self, other) {
            (Before(a) | After(a), Before(b) | After(b)) => {
                let order = arrow_ord::ord::make_comparator(a, b, SortOptions::default());
                order.expect("keys of one column have one type, which compares")(0, 0)
            }
            _ => Ordering::Equal,
        };
        by_key.then(rank(self).cmp(&rank(other)))
    }
}

/// Keys that are not null. The ranges ascend and do not overlap, and each ends after it starts.
#[derive(Clone, Debug)]
pub(super) struct Ranges(Vec<(Cut, Cut)>);

impl Ranges {
    fn between(from: Cut, to: Cut) -> Self {
        Self(Vec::from_iter(from.order(&to).is_lt().then_some((from, to))))
    }

    /// The keys that compare so with `key`.
    pub(super) fn compare(comparison: Comparison, nan: NanOrder, key: &ArrayRef) -> Option<Self> {
        use Comparison::*;
        let (all, equal, below);
        if key.data_type().is_floating() {
            let value = doubles(key)?.value(0);
            let float = |value| float(value, key.data_type());
            let numbers = Self::numbers(key.data_type())?;
            (equal, below) = if value.is_nan() {
                (numbers.complement(), numbers.clone())
            } else {
                let (low, high) = match value {
                    0.0 => (float(-0.0)?, float(0.0)?),
                    _ => (key.clone(), key.clone()),
                };
                let first = Cut::Before(float(f64::NEG_INFINITY)?);
                let below = Self::between(first, Cut::Before(low.clone()));
                (Self::between(Cut::Before(low), Cut::After(high)), below)
            };
            all = match nan {
                NanOrder::Unordered if value.is_nan() => return None,
                NanOrder::Unordered => Some(numbers),
                _ => None,
            };
        } else {
            equal = Self::between(Cut::Before(key.clone()), Cut::After(key.clone()));
            (below, all) = (Self::between(Cut::Start, Cut::Before(key.clone())), None);
        }
        let at_least = || all.iter().fold(below.complement(), |rest, all| rest.and(all));
        Some(match comparison {
            Eq => equal,
            NotEq => equal.complement(),
            Lt => below,
            LtEq => below.complement().and(&equal.complement()).complement(),
            Gt => at_least().and(&equal.complement()),
            GtEq => at_least(),
        })
    }

    /// The floats that are not NaN.
    pub(super) fn numbers(data_type: &DataType) -> Option<Self> {
        let [first, last] = [f64::NEG_INFINITY, f64::INFINITY].map(|end| float(end, data_type));
        Some(Self::between(Cut::Before(first?), Cut::After(last?)))
    }

    /// The texts that start with `prefix`.
    pub(super) fn prefixed(prefix: &str, data_type: &DataType) -> Option<Self> {
        let before = |text: &str| {
            arrow_cast::cast(&StringArray::from(vec![text]), data_type).ok().map(Cut::Before)
        };
        let mut next = prefix.trim_end_matches(char::MAX).to_owned();
        let end = match next.pop() {
            Some(last) => {
                next.extend((last..=char::MAX).nth(1));
                before(&next)?
            }
            None => Cut::End,
        };
        Some(Self::between(before(prefix)?, end))
    }

    pub(super) fn complement(&self) -> Self {
        let starts = [Cut::Start].into_iter().chain(self.0.iter().map(|(_, to)| to.clone()));
        let ends = self.0.iter().map(|(from, _)| from.clone()).chain([Cut::End]);
        Self(starts.zip(ends).filter(|(from, to)| from.order(to).is_lt()).collect())
    }

    pub(super) fn and(&self, other: &Self) -> Self {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b)));
        let common = pairs.flat_map(|(a, b)| {
            let from = std::cmp::max_by(&a.0, &b.0, |a, b| a.order(b));
            let to = std::cmp::min_by(&a.1, &b.1, |a, b| a.order(b));
            Self::between(from.clone(), to.clone()).0
        });
        Self(common.collect())
    }

    pub(super) fn bounds(self) -> impl Iterator<Item = (Bound<ArrayRef>, Bound<ArrayRef>)> {
        let bound = |cut, is_low| match (cut, is_low) {
            (Cut::Before(key), true) | (Cut::After(key), false) => Bound::Included(key),
            (Cut::Before(key) | Cut::After(key), _) => Bound::Excluded(key),
            (Cut::Start | Cut::End, _) => Bound::Unbounded,
        };
        self.0.into_iter().map(move |(from, to)| (bound(from, true), bound(to, false)))
    }
}

/// The stored keys that equal one of `values` and are not NaN, and whether a NaN is among `values`.
pub(super) fn stored_keys(values: &ArrayRef) -> Option<(ArrayRef, bool)> {
    if !values.data_type().is_floating() {
        return Some((values.clone(), false));
    }
    let doubles = doubles(values)?;
    let numbers = doubles.values().iter().copied().filter(|value| !value.is_nan());
    let keys =
        numbers.flat_map(|value| [value].into_iter().chain((value == 0.0).then_some(-value)));
    let keys = arrow_cast::cast(&Float64Array::from_iter_values(keys), values.data_type()).ok()?;
    Some((keys, doubles.values().iter().any(|value| value.is_nan())))
}

fn doubles(floats: &ArrayRef) -> Option<Float64Array> {
    Some(arrow_cast::cast(floats, &DataType::Float64).ok()?.as_primitive::<Float64Type>().clone())
}

fn float(value: f64, data_type: &DataType) -> Option<ArrayRef> {
    arrow_cast::cast(&Float64Array::from(vec![value]), data_type).ok()
}
