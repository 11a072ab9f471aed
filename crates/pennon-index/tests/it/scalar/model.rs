//! The answers that a segment must give, found by looking at every row with Arrow's comparators.

use std::cmp::Ordering;
use std::ops::{Bound, Range};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float64Array, UInt32Array};
use arrow_schema::{DataType, SortOptions};
use arrow_select::concat::concat;
use arrow_select::take::take;
use pennon_index::scalar::{self, Lookup};
use pennon_index::{DROPPED, Folder, IndexKind, RowSet};
use pennon_testkit::{Nulls, Rng, Shape, random_array};

pub struct Model {
    pub values: ArrayRef,
    pub ids: Vec<u64>,
}

fn pick(values: &dyn Array, rows: impl IntoIterator<Item = usize>) -> ArrayRef {
    let rows = UInt32Array::from_iter_values(rows.into_iter().map(|row| row as u32));
    take(values, &rows, None).unwrap()
}

fn plain(values: ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Dictionary(_, plain) => arrow_cast::cast(&values, plain).unwrap(),
        _ => values,
    }
}

/// The floats with an odd place in the order, in type `data_type`.
pub fn odd_floats(rng: &mut Rng, data_type: &DataType, len: usize) -> ArrayRef {
    let odd = [0.0, f64::NAN, f64::INFINITY, 1.5].map(|n| [Some(n), Some(-n), None]).concat();
    let values: Float64Array = (0..len).map(|_| odd[rng.usize(..odd.len())]).collect();
    arrow_cast::cast(&(Arc::new(values) as ArrayRef), data_type).unwrap()
}

impl Model {
    /// `values` in fragments from `fragment` on, with gaps where rows were deleted.
    pub fn new(rng: &mut Rng, values: ArrayRef, fragment: u64) -> Self {
        let next = |id: &u64| match rng.usize(..values.len().max(2) / 2) {
            0 => Some(((id >> 32) + 1) << 32),
            _ => Some(id + rng.u64(1..4)),
        };
        let ids = std::iter::successors(Some(fragment << 32), next).take(values.len()).collect();
        Self { values, ids }
    }

    pub fn random(rng: &mut Rng, data_type: &DataType, len: usize, fragment: u64) -> Self {
        let nulls = [Nulls::None, Nulls::Some, Nulls::Runs][rng.usize(..3)];
        let shapes = [Shape::Random, Shape::SmallRange, Shape::FewDistinct, Shape::LongText];
        let shape = shapes[rng.usize(..shapes.len())];
        let values = random_array(rng, data_type, len, nulls, shape);
        Self::new(rng, values, fragment)
    }

    /// The rows of `models` that `map` keeps, under their new ids.
    pub fn merged(models: &[Self], map: impl Fn(u64) -> u64) -> Self {
        let values =
            concat(&models.iter().map(|model| &*model.values).collect::<Vec<_>>()).unwrap();
        let ids = models.iter().flat_map(|model| &model.ids).map(|id| map(*id));
        let (rows, ids): (Vec<_>, _) = ids.enumerate().filter(|(_, id)| *id != DROPPED).unzip();
        Self { values: pick(&values, rows), ids }
    }

    /// Asks the segment in `folder` a range of questions.
    pub async fn check(&self, rng: &mut Rng, kind: IndexKind, folder: &Folder, case: &str) {
        let nulls = scalar::nulls(kind, folder).await.unwrap();
        assert_eq!(nulls, Some(self.matching(&Lookup::IsNull)), "{kind} {case}: nulls");
        for lookup in self.lookups(rng, kind) {
            let hits = scalar::search(kind, folder, &lookup).await.unwrap();
            let exact = kind != IndexKind::ZoneMap || matches!(lookup, Lookup::IsNull);
            assert_eq!(hits.exact, exact);
            let expected = self.matching(&lookup);
            let found = if exact { hits.rows.clone() } else { &hits.rows & &expected };
            assert_eq!(found, expected, "{kind} {case}: {lookup:?}");
            let estimate = scalar::estimate(kind, folder, &lookup).await.unwrap();
            assert!(estimate.is_none_or(|most| most >= hits.rows.len()), "{kind} {case}");
        }
    }

    /// The values, or the items and where those of each row are.
    fn keys(&self) -> (ArrayRef, Vec<Range<usize>>) {
        let (DataType::List(item) | DataType::LargeList(item)) = self.values.data_type() else {
            return (plain(self.values.clone()), (0..self.ids.len()).map(|n| n..n + 1).collect());
        };
        let lists = arrow_cast::cast(&self.values, &DataType::LargeList(item.clone())).unwrap();
        let lists = lists.as_list::<i64>();
        let places = lists.offsets().windows(2).map(|at| at[0] as usize..at[1] as usize);
        (plain(lists.values().clone()), places.collect())
    }

    fn lookups(&self, rng: &mut Rng, kind: IndexKind) -> Vec<Lookup> {
        if kind == IndexKind::ZoneMap && self.values.data_type().is_nested() {
            return vec![Lookup::IsNull];
        }
        let (keys, places) = self.keys();
        let absent =
            random_array(rng, keys.data_type(), 1 + keys.len() / 8, Nulls::Some, Shape::Random);
        let pool = concat(&[&keys, &absent]).unwrap();
        let some = |rng: &mut Rng, n| pick(&pool, (0..n).map(|_| rng.usize(..pool.len())));
        if kind == IndexKind::LabelList {
            let mut lookups = Vec::from([0, 1, 1, 3, 300].map(|n| Lookup::HasAny(some(rng, n))));
            lookups.extend([1, 2, 2].map(|n| Lookup::HasAll(some(rng, n))));
            let lists = places.iter().filter(|at| at.len() > 1).take(3);
            lookups.extend(lists.map(|at| Lookup::HasAll(keys.slice(at.start, at.len()))));
            return lookups;
        }
        let bound = |rng: &mut Rng| match rng.u8(..5) {
            0 => Bound::Unbounded,
            1 | 2 => Bound::Included(some(rng, 1)),
            _ => Bound::Excluded(some(rng, 1)),
        };
        let everything = Lookup::Ranges(vec![(Bound::Unbounded, Bound::Unbounded)]);
        let mut lookups = vec![Lookup::IsNull, everything];
        lookups.extend([0, 1, 1, 1, 20].map(|n| Lookup::In(some(rng, n))));
        for ranges in [1, 1, 1, 1, 1, 3] {
            lookups.push(Lookup::Ranges((0..ranges).map(|_| (bound(rng), bound(rng))).collect()));
        }
        lookups
    }

    fn matching(&self, lookup: &Lookup) -> RowSet {
        let nulls = self.values.logical_nulls();
        let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let rows = |keep: &dyn Fn(usize) -> bool| -> RowSet {
            (0..self.ids.len()).filter(|row| keep(*row)).map(|row| self.ids[row]).collect()
        };
        if matches!(lookup, Lookup::IsNull) {
            return rows(&is_null);
        }
        let (keys, places) = self.keys();
        let order = |other: &ArrayRef| {
            let compare = arrow_ord::ord::make_comparator(&keys, other, SortOptions::default());
            let (compare, keys, other) = (compare.unwrap(), keys.clone(), other.clone());
            move |key, n| (keys.is_valid(key) && other.is_valid(n)).then(|| compare(key, n))
        };
        let passes = |bound: &Bound<ArrayRef>, side: Ordering| match bound {
            Bound::Unbounded => rows(&|row| !is_null(row)),
            Bound::Included(key) | Bound::Excluded(key) => {
                let (order, closed) = (order(key), matches!(bound, Bound::Included(_)));
                rows(&|row| order(row, 0).is_some_and(|it| it == side || closed && it.is_eq()))
            }
        };
        match lookup {
            Lookup::Ranges(ranges) => ranges.iter().fold(RowSet::new(), |all, (low, high)| {
                all | &(passes(low, Ordering::Greater) & &passes(high, Ordering::Less))
            }),
            Lookup::In(wanted) | Lookup::HasAny(wanted) | Lookup::HasAll(wanted) => {
                let order = order(wanted);
                rows(&|row| {
                    let has =
                        |n| places[row].clone().any(|at| order(at, n) == Some(Ordering::Equal));
                    match lookup {
                        _ if is_null(row) => false,
                        Lookup::HasAll(_) => (0..wanted.len()).all(has),
                        _ => (0..wanted.len()).any(has),
                    }
                })
            }
            other => panic!("the model does not know {other:?}"),
        }
    }
}
