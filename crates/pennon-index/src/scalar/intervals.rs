//! Finds the pages or zones whose bounds meet a span. They may overlap and come in any order.

use super::lookup::Span;
use super::values::{Value, Values};

/// In the order of their lower bounds, with the unbounded first.
pub(super) struct Intervals {
    numbers: Vec<usize>,
    /// How many have no lower bound.
    open: usize,
    /// The lower bounds of the others.
    mins: Values,
    maxes: Values,
    /// The greatest of `maxes` so far.
    reach: Values,
}

impl Intervals {
    /// Each of `bounds` is a number, its least key if that is known, and its greatest.
    pub(super) fn new(
        mut bounds: Vec<(usize, Option<Value<'_>>, Value<'_>)>,
        empty: &Values,
    ) -> Self {
        bounds.sort_by_key(|(_, min, _)| *min);
        let (mut mins, mut maxes, mut reach) = (empty.clone(), empty.clone(), empty.clone());
        let mut greatest = None;
        for &(_, min, max) in &bounds {
            min.into_iter().for_each(|min| mins.push(min));
            maxes.push(max);
            reach.push(*greatest.insert(greatest.map_or(max, |before| max.max(before))));
        }
        let numbers = bounds.iter().map(|(number, ..)| *number).collect();
        Self { numbers, open: bounds.len() - mins.len(), mins, maxes, reach }
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&*self.numbers) + self.mins.memory() + self.maxes.memory() + self.reach.memory()
    }

    /// The number of each that `span` meets, and whether it lies wholly within the span.
    pub(super) fn meeting(&self, span: Span<'_>) -> impl Iterator<Item = (usize, bool)> {
        let start = self.reach.partition_point(|max| span.is_above(max));
        let end = self.open + self.mins.partition_point(|min| !span.is_below(min));
        (start..end).filter(move |at| !span.is_above(self.maxes.get(*at))).map(move |at| {
            let starts_within = at >= self.open && !span.is_above(self.mins.get(at - self.open));
            (self.numbers[at], starts_within && !span.is_below(self.maxes.get(at)))
        })
    }
}
