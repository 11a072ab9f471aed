//! Which type two operands meet in.

use std::cmp::Ordering;

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use pennon_format::{Error, Result};

use super::node;
use crate::exact::{Line, place, ticks_of};
use crate::{Bound, Literal, Op};

/// The type of the values, however they are encoded.
pub(super) fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        Dictionary(_, values) => value_type(values),
        RunEndEncoded(_, values) => value_type(values.data_type()),
        other => other,
    }
}

pub(crate) fn is_bytes(data_type: &DataType) -> bool {
    matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

/// Whether a cast is known to succeed for every value.
pub(crate) fn always_converts(from: &DataType, to: &DataType) -> bool {
    (from.is_numeric() && to.is_floating())
        || (from.is_string() && *to == LargeUtf8)
        || (from.is_integer() && to.is_integer() && common(from, to).as_ref() == Some(to))
}

pub(super) fn cast(value: Bound, to: &DataType, or_null: bool) -> Result<Bound> {
    let from = value.data_type();
    if from == to {
        return Ok(value);
    }
    if !arrow_cast::can_cast_types(from, to) {
        return Err(Error::invalid(format_args!("cannot cast {from} to {to}")));
    }
    node(Op::Cast { or_null }, vec![value], to.clone())
}

/// The constant as a value of type `to`, if it is exactly one.
fn exactly(value: &Literal, to: &DataType) -> Option<Literal> {
    if value.is_null() {
        return Some(Literal::null_of(to));
    }
    place(value, to).filter(|(_, order)| *order == Ordering::Equal).map(|(value, _)| value)
}

/// A conversion that nobody wrote.
pub(super) fn convert(value: Bound, to: &DataType) -> Result<Bound> {
    match value.as_literal().and_then(|value| exactly(value, to)) {
        Some(value) => Ok(Bound::constant(value)),
        None => cast(value, to, false),
    }
}

/// Digits before and after the point that hold every value of an integer or decimal type.
pub(super) fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    Some(match data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            (i16::from(*p) - i16::from(*s), i16::from(*s))
        }
        _ => return None,
    })
}

pub(super) fn decimal(whole: i16, scale: i16, wide: bool) -> DataType {
    match whole + scale {
        precision @ ..=38 if !wide => Decimal128(precision.max(1) as u8, scale as i8),
        precision => Decimal256(precision.clamp(1, 76) as u8, scale as i8),
    }
}

fn common_integer(a: &DataType, b: &DataType) -> DataType {
    let width = |data_type: &DataType| data_type.primitive_width().unwrap_or(8);
    if a.is_signed_integer() == b.is_signed_integer() {
        return if width(a) >= width(b) { a.clone() } else { b.clone() };
    }
    let signed_width = |t: &DataType| width(t) * if t.is_signed_integer() { 1 } else { 2 };
    match signed_width(a).max(signed_width(b)) {
        2 => Int16,
        4 => Int32,
        8 => Int64,
        _ => Decimal128(20, 0),
    }
}

/// The narrowest type for the values of both.
pub(super) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_integer() && b.is_integer() => common_integer(a, b),
        _ if a.is_numeric() && b.is_numeric() => match (digits(a), digits(b)) {
            (Some(a), Some(b)) => decimal(a.0.max(b.0), a.1.max(b.1), false),
            _ => Float64,
        },
        _ if a.is_string() && b.is_string() => LargeUtf8,
        _ if is_bytes(a) && is_bytes(b) => LargeBinary,
        (List(x) | LargeList(x), List(y) | LargeList(y)) => {
            DataType::new_large_list(common(x.data_type(), y.data_type())?, true)
        }
        _ => {
            let ((line, _, a_scale), (other_line, _, b_scale)) = (ticks_of(a)?, ticks_of(b)?);
            let unit = match a_scale.max(b_scale) {
                0 => TimeUnit::Second,
                3 => TimeUnit::Millisecond,
                6 => TimeUnit::Microsecond,
                _ => TimeUnit::Nanosecond,
            };
            let zone = |t: &DataType| if let Timestamp(_, zone) = t { zone.clone() } else { None };
            match line {
                _ if line != other_line => return None,
                Line::Instant => Timestamp(unit, zone(a).or_else(|| zone(b))),
                Line::TimeOfDay => Time64(unit.max(TimeUnit::Microsecond)),
                Line::Span => Duration(unit),
                Line::Number => return None,
            }
        }
    })
}

/// The type that holds all the values. Constants follow the others where they fit.
pub(super) fn meeting_type(values: &[Bound]) -> Result<DataType> {
    let widen = |so_far: DataType, next: &DataType| {
        common(&so_far, next).ok_or_else(|| {
            Error::invalid(format_args!("{so_far} and {next} have no type in common"))
        })
    };
    let mut variables = values.iter().filter(|value| value.as_literal().is_none());
    let variable = variables.try_fold(Null, |so_far, value| widen(so_far, value.data_type()))?;
    values.iter().filter_map(Bound::as_literal).try_fold(variable.clone(), |so_far, value| {
        let own = value.data_type();
        // `2.0` keeps its point, and a decimal's precision says nothing about what fits.
        let may_follow = match &variable {
            Null => false,
            _ if variable.is_integer() => own.is_integer() || own.is_string(),
            _ => digits(&variable).is_none() || own.is_string(),
        };
        if may_follow && exactly(value, &so_far).is_some() {
            Ok(so_far)
        } else {
            widen(so_far, own)
        }
    })
}

pub(super) fn unify(values: Vec<Bound>) -> Result<(Vec<Bound>, DataType)> {
    let to = meeting_type(&values)?;
    Ok((values.into_iter().map(|value| convert(value, &to)).collect::<Result<_>>()?, to))
}
