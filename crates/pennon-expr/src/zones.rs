//! Evaluates a condition on statistics.
//!
//! Each node yields the truth values that a row of the zone might give. That set may be too
//! large but never too small, so whatever is not understood yields all three.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, SortOptions};
use pennon_format::ZoneStatistics;

use crate::eval::{Value, cast, compare, true_rows};
use crate::exact::float_of;
use crate::{Bound, ColumnPath, Comparison, Function, Literal, NanOrder, Op, ValueSet};

/// What statistics say about a run of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No row matches.
    NoRow,
    /// Every row matches.
    AllRows,
    /// The rows must be read to tell.
    Unknown,
}

/// The truth values that might occur.
#[derive(Clone, Copy)]
struct Might {
    yes: bool,
    no: bool,
    null: bool,
}

impl Might {
    const ANYTHING: Self = Self { yes: true, no: true, null: true };

    fn only(value: Option<bool>) -> Self {
        Self { yes: value == Some(true), no: value == Some(false), null: value.is_none() }
    }

    fn not(self) -> Self {
        Self { yes: self.no, no: self.yes, null: self.null }
    }

    fn and(self, other: Self) -> Self {
        Self {
            yes: self.yes && other.yes,
            no: self.no || other.no,
            null: (self.null && (other.yes || other.null)) || (other.null && self.yes),
        }
    }
}

pub(crate) fn verdicts(
    condition: &Bound,
    rows: u64,
    mut known: Vec<(&ColumnPath, &ZoneStatistics)>,
) -> Vec<(Range<u64>, Verdict)> {
    if rows == 0 {
        return Vec::new();
    }
    known.retain(|(_, zones)| {
        let lengths = [zones.nan_counts.len(), zones.lower.len(), zones.upper.len()];
        zones.rows == rows
            && zones.rows_per_zone > 0
            && rows.div_ceil(zones.rows_per_zone.into()) == zones.zones() as u64
            && lengths == [zones.zones(); 3]
    });
    let mut starts = vec![0];
    for (_, zones) in &known {
        starts.extend((1..zones.zones()).map(|zone| zones.rows_of(zone).start));
    }
    starts.sort();
    starts.dedup();

    let outcomes = Pieces { starts: &starts, known }.outcomes(condition);
    let mut runs: Vec<(Range<u64>, Verdict)> = Vec::new();
    for (piece, might) in outcomes.into_iter().enumerate() {
        let verdict = match might {
            Might { yes: false, .. } => Verdict::NoRow,
            Might { no: false, null: false, .. } => Verdict::AllRows,
            _ => Verdict::Unknown,
        };
        let end = starts.get(piece + 1).copied().unwrap_or(rows);
        match runs.last_mut() {
            Some((run, last)) if *last == verdict => run.end = end,
            _ => runs.push((starts[piece]..end, verdict)),
        }
    }
    runs
}

/// The rows, cut wherever a zone of any column starts.
struct Pieces<'a> {
    starts: &'a [u64],
    known: Vec<(&'a ColumnPath, &'a ZoneStatistics)>,
}

impl Pieces<'_> {
    fn outcomes(&self, condition: &Bound) -> Vec<Might> {
        let everywhere = |might| vec![might; self.starts.len()];
        let args = condition.args();
        let map = |f: fn(Might) -> Might| self.outcomes(&args[0]).into_iter().map(f).collect();
        let fold = |start: bool, f: fn(Might, Might) -> Might| {
            args.iter().fold(everywhere(Might::only(Some(start))), |so_far, arg| {
                so_far.into_iter().zip(self.outcomes(arg)).map(|(a, b)| f(a, b)).collect()
            })
        };
        match condition.op() {
            Op::Literal(value) => everywhere(Might::only(value.as_bool())),
            Op::And => fold(true, Might::and),
            Op::Or => fold(false, |a, b| a.not().and(b.not()).not()),
            Op::Not => map(Might::not),
            Op::IsTrue => map(|m| Might { yes: m.yes, no: m.no || m.null, null: false }),
            Op::IsNull if *args[0].data_type() == DataType::Boolean => {
                map(|m| Might { yes: m.null, no: m.yes || m.no, null: false })
            }
            _ => self.leaf(condition).unwrap_or_else(|| everywhere(Might::ANYTHING)),
        }
    }

    /// A test of one column against constants.
    fn leaf(&self, condition: &Bound) -> Option<Vec<Might>> {
        let column = condition.args().first().unwrap_or(condition);
        let path = column.as_column()?;
        let zones = self.known.iter().find(|(known, _)| *known == path)?.1;
        let constant = || condition.args().get(1)?.as_literal();
        let bounds = || {
            let fits = |bound: &ArrayRef| bound.data_type() == column.data_type();
            (fits(&zones.lower) && fits(&zones.upper)).then_some(Bounds(zones))
        };
        let (all, none) =
            (BooleanBuffer::new_set(zones.zones()), BooleanBuffer::new_unset(zones.zones()));

        // What the values between the bounds are sure to give, and what NaN and null give.
        let (sure, of_nan, of_null) = match condition.op() {
            Op::IsNull => (Sure { yes: none, no: all }, false, Some(true)),
            Op::Call(Function::IsNan) => (Sure { yes: none, no: all }, true, None),
            Op::Column(_) => (bounds()?.compare(Comparison::Eq, &true.into())?, false, None),
            Op::Compare(comparison, nan) => {
                use Comparison::*;
                let value = constant().filter(|value| !float_of(value).is_some_and(f64::is_nan))?;
                let of_nan = *comparison == NotEq
                    || (*nan == NanOrder::Greatest && matches!(comparison, Gt | GtEq));
                (bounds()?.compare(*comparison, value)?, of_nan, None)
            }
            Op::In(set) => {
                let nan = cast(&Literal::from(f64::NAN).0, column.data_type(), true);
                let of_nan =
                    column.data_type().is_floating() && set.contains(&nan.ok()?).ok()?.value(0);
                (bounds()?.within(set)?, of_nan, None)
            }
            Op::Call(Function::StartsWith) => {
                (bounds()?.prefixed(constant()?.as_str()?)?, false, None)
            }
            Op::Call(Function::Like) => {
                let prefix = constant()?.as_str()?.split(['%', '_', '\\']).next()?;
                (Sure { yes: none, no: bounds()?.prefixed(prefix)?.no }, false, None)
            }
            _ => return None,
        };

        let outcome = |&start: &u64| {
            let zone = (start / u64::from(zones.rows_per_zone)) as usize;
            let (nulls, nans) = (zones.null_counts[zone], zones.nan_counts[zone]);
            let rows = zones.rows_of(zone);
            let values = u64::from(nulls) + u64::from(nans) < rows.end - rows.start;
            let gives = |truth: bool, ruled_out: &BooleanBuffer| {
                (values && !ruled_out.value(zone))
                    || (nans > 0 && of_nan == truth)
                    || (nulls > 0 && of_null == Some(truth))
            };
            let null = nulls > 0 && of_null.is_none();
            Might { yes: gives(true, &sure.no), no: gives(false, &sure.yes), null }
        };
        Some(self.starts.iter().map(outcome).collect())
    }
}

/// The zones in which every value between the bounds gives true, and those where it gives false.
struct Sure {
    yes: BooleanBuffer,
    no: BooleanBuffer,
}

struct Bounds<'a>(&'a ZoneStatistics);

/// The zones whose bound is known and compares so with `value`.
fn holds(bound: &ArrayRef, comparison: Comparison, value: &Value) -> Option<BooleanBuffer> {
    let bound = Value::column(bound.clone());
    Some(true_rows(&compare(comparison, NanOrder::Unordered, &bound, value).ok()?))
}

impl Bounds<'_> {
    fn compare(&self, comparison: Comparison, value: &Literal) -> Option<Sure> {
        use Comparison::*;
        let value = Value::scalar(value.0.clone());
        let lower = |comparison| holds(&self.0.lower, comparison, &value);
        let upper = |comparison| holds(&self.0.upper, comparison, &value);
        let equal = || Some(&lower(GtEq)? & &upper(LtEq)?);
        let apart = || Some(&lower(Gt)? | &upper(Lt)?);
        let (yes, no) = match comparison {
            Eq => (equal()?, apart()?),
            NotEq => (apart()?, equal()?),
            Lt => (upper(Lt)?, lower(GtEq)?),
            LtEq => (upper(LtEq)?, lower(Gt)?),
            Gt => (lower(Gt)?, upper(LtEq)?),
            GtEq => (lower(GtEq)?, upper(Lt)?),
        };
        Some(Sure { yes, no })
    }

    fn within(&self, set: &ValueSet) -> Option<Sure> {
        let ZoneStatistics { lower, upper, .. } = self.0;
        let single = holds(lower, Comparison::Eq, &Value::column(upper.clone()))?;
        let yes = &single & &set.contains(lower).ok()?;

        let sorted = set.sorted();
        let comparator = |bound: &ArrayRef| {
            let bound = crate::set::canonical(bound).ok()?;
            arrow_ord::ord::make_comparator(sorted, &bound, SortOptions::default()).ok()
        };
        let (to_lower, to_upper) = (comparator(lower)?, comparator(upper)?);
        let no = BooleanBuffer::collect_bool(lower.len(), |zone| {
            // The first value that is not below the zone.
            let (mut first, mut end) = (0, sorted.len());
            while first < end && lower.is_valid(zone) {
                let middle = first.midpoint(end);
                match to_lower(middle, zone) {
                    Ordering::Less => first = middle + 1,
                    _ => end = middle,
                }
            }
            first == sorted.len() || (upper.is_valid(zone) && to_upper(first, zone).is_gt())
        });
        Some(Sure { yes, no })
    }

    /// Text starts with `prefix` just if it lies between it and the next text of that length.
    fn prefixed(&self, prefix: &str) -> Option<Sure> {
        let typed = |text: &str| {
            Some(Literal(cast(&Literal::from(text).0, self.0.lower.data_type(), false).ok()?))
        };
        let mut next = prefix.to_owned();
        let last = next.pop()?;
        next.push((last..=char::MAX).nth(1)?);
        let from = self.compare(Comparison::GtEq, &typed(prefix)?)?;
        let until = self.compare(Comparison::Lt, &typed(&next)?)?;
        Some(Sure { yes: &from.yes & &until.yes, no: &from.no | &until.no })
    }
}
