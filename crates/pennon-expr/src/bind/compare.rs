//! Comparisons and `IN` lists. A constant moves into the other side's type, and the operator
//! changes to make up for any rounding, so the column is never converted.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_schema::DataType;
use pennon_format::{Error, Result};

use super::types::{common, convert, is_bytes};
use super::{any, node, not, test, unknown};
use crate::exact::{float_of, place, ticks_of};
use crate::{Bound, Comparison, Literal, NanOrder, Op, ValueSet};

pub(super) fn check_comparable(data_type: &DataType) -> Result<()> {
    let compares = ticks_of(data_type).is_some()
        || data_type.is_floating()
        || data_type.is_string()
        || is_bytes(data_type)
        || *data_type == DataType::Boolean;
    if compares {
        Ok(())
    } else {
        Err(Error::invalid(format_args!("cannot compare values of type {data_type}")))
    }
}

fn placed(value: &Literal, to: &DataType) -> Result<(Literal, Ordering)> {
    place(value, to).ok_or_else(|| Error::invalid(format_args!("cannot compare {to} with {value}")))
}

fn is_null(value: &Bound) -> bool {
    *value.data_type() == DataType::Null || value.as_literal().is_some_and(Literal::is_null)
}

pub(super) fn compare(
    comparison: Comparison,
    nan: NanOrder,
    left: Bound,
    right: Bound,
) -> Result<Bound> {
    if is_null(&left) || is_null(&right) {
        return Ok(unknown());
    }
    // Of two constants, text is the one to be read as the other's type.
    let rank = |side: &Bound| side.as_literal().map(|value| value.data_type().is_string());
    if rank(&left) > rank(&right) {
        return compare(comparison.flipped(), nan, right, left);
    }
    let (from, other) = (left.data_type(), right.data_type());
    match right.as_literal() {
        Some(value) if left.as_literal().is_none() || !other.is_floating() => {
            with_constant(comparison, nan, left, value)
        }
        _ => {
            let to = common(from, other).ok_or_else(|| {
                Error::invalid(format_args!("cannot compare {from} with {other}"))
            })?;
            check_comparable(&to)?;
            let args = vec![convert(left, &to)?, convert(right, &to)?];
            node(Op::Compare(comparison, nan), args, DataType::Boolean)
        }
    }
}

fn with_constant(
    comparison: Comparison,
    nan: NanOrder,
    left: Bound,
    value: &Literal,
) -> Result<Bound> {
    use Comparison::*;
    check_comparable(left.data_type())?;
    let (nearest, order) = placed(value, left.data_type())?;
    let unordered = nan == NanOrder::Unordered && float_of(value).is_some_and(f64::is_nan);
    let comparison = match (comparison, order) {
        (NotEq, _) if unordered || order.is_ne() => return not(in_set(left, &[])?),
        _ if unordered => return in_set(left, &[]),
        (_, Ordering::Equal) => comparison,
        (Eq | NotEq, _) => return in_set(left, &[]),
        (Lt | LtEq, Ordering::Less) => LtEq,
        (Lt | LtEq, Ordering::Greater) => Lt,
        (Gt | GtEq, Ordering::Less) => Gt,
        (Gt | GtEq, Ordering::Greater) => GtEq,
    };
    node(Op::Compare(comparison, nan), vec![left, Bound::constant(nearest)], DataType::Boolean)
}

fn in_set(value: Bound, constants: &[Literal]) -> Result<Bound> {
    test(Op::In(set_of(constants, value.data_type())?), value)
}

/// Those of the constants that a value of type `to` can equal.
pub(super) fn set_of(constants: &[Literal], to: &DataType) -> Result<Arc<ValueSet>> {
    check_comparable(to)?;
    let mut values = Vec::with_capacity(constants.len());
    for constant in constants.iter().filter(|constant| !constant.is_null()) {
        if let (value, Ordering::Equal) = placed(constant, to)? {
            values.push(value);
        }
    }
    ValueSet::new(&values, to).map(Arc::new)
}

pub(super) fn is_in(value: Bound, list: Vec<Bound>) -> Result<Bound> {
    if is_null(&value) {
        return Ok(unknown());
    }
    let (mut constants, mut tests) = (Vec::new(), Vec::new());
    for item in list {
        match item.as_literal() {
            Some(constant) if !constant.is_null() && value.as_literal().is_none() => {
                constants.push(constant.clone());
            }
            _ => tests.push(compare(Comparison::Eq, NanOrder::Greatest, value.clone(), item)?),
        }
    }
    if !constants.is_empty() || tests.is_empty() {
        tests.insert(0, in_set(value, &constants)?);
    }
    Ok(any(tests))
}
