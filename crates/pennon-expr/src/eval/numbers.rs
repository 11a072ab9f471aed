//! Arithmetic and rounding. Integers and decimals never wrap.

use std::sync::Arc;

use arrow_arith::numeric;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal256Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Decimal256Array, Float64Array};
use arrow_buffer::i256;
use arrow_schema::DataType;
use arrow_select::{nullif::nullif, zip::zip};
use pennon_format::{Error, Result};

use super::{Value, cast, compare};
use crate::exact::{place, ticks_of};
use crate::{Comparison, Function, Literal, NanOrder, invalid};

fn against_zero(comparison: Comparison, numbers: &ArrayRef) -> Result<BooleanArray> {
    let (zero, _) = place(&Literal::from(0), numbers.data_type())
        .ok_or_else(|| Error::invalid(format_args!("{} is not a number", numbers.data_type())))?;
    compare(
        comparison,
        NanOrder::Unordered,
        &Value::column(numbers.clone()),
        &Value::scalar(zero.0),
    )
}

pub(super) fn arithmetic(function: Function, left: &Value, right: &Value) -> Result<ArrayRef> {
    let kernel = match function {
        Function::Add => numeric::add,
        Function::Subtract => numeric::sub,
        Function::Multiply => numeric::mul,
        Function::Divide => numeric::div,
        _ => numeric::rem,
    };
    let mut right = right.clone();
    if matches!(function, Function::Divide | Function::Mod)
        && !right.array.data_type().is_floating()
    {
        let zeros = against_zero(Comparison::Eq, &right.array)?;
        right.array = nullif(&right.array, &zeros).map_err(invalid)?;
    }
    kernel(left, &right).map_err(invalid)
}

fn doubles(numbers: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(numbers, &DataType::Float64, false)?.as_primitive::<Float64Type>().clone())
}

pub(super) fn abs(numbers: &ArrayRef) -> Result<ArrayRef> {
    match numbers.data_type() {
        own if own.is_unsigned_integer() => Ok(numbers.clone()),
        own if own.is_floating() => {
            cast(&(Arc::new(doubles(numbers)?.unary::<_, Float64Type>(f64::abs)) as _), own, false)
        }
        _ => {
            let negated = numeric::neg(numbers).map_err(invalid)?;
            zip(&against_zero(Comparison::Lt, numbers)?, &negated, numbers).map_err(invalid)
        }
    }
}

/// Rounds to `places` after the point and keeps the type. Halves go away from zero.
pub(super) fn round(
    function: Function,
    numbers: &ArrayRef,
    places: Option<&Value>,
) -> Result<ArrayRef> {
    let places_of = |row: usize| {
        let Some(places) = places else { return Some(0) };
        let (array, at) = (places.array.as_primitive::<Int64Type>(), places.index(row));
        array.is_valid(at).then(|| array.value(at).clamp(-308, 400) as i32)
    };
    let rounded: ArrayRef = match ticks_of(numbers.data_type()) {
        None => {
            let numbers = doubles(numbers)?;
            let each = numbers.iter().enumerate();
            let each = each.map(|(row, x)| Some(round_float(function, x?, places_of(row)?)));
            Arc::new(each.collect::<Float64Array>())
        }
        Some((_, _, scale)) => {
            let wide = DataType::Decimal256(76, scale as i8);
            let ticks = cast(numbers, &wide, false)?;
            let each = ticks.as_primitive::<Decimal256Type>().iter().enumerate();
            let each =
                each.map(|(row, x)| Some(round_ticks(function, x?, scale - places_of(row)?)));
            Arc::new(each.collect::<Decimal256Array>().with_data_type(wide))
        }
    };
    cast(&rounded, numbers.data_type(), false)
}

fn round_float(function: Function, x: f64, places: i32) -> f64 {
    let power = 10_f64.powi(places.abs());
    match function {
        Function::Floor => x.floor(),
        Function::Ceil => x.ceil(),
        Function::Trunc => x.trunc(),
        _ if places < 0 => (x / power).round() * power,
        _ if (x * power).is_finite() => (x * power).round() / power,
        _ => x,
    }
}

/// Makes the last `dropped` digits zero.
fn round_ticks(function: Function, ticks: i256, dropped: i32) -> i256 {
    let Some(step) = i256::from(10).checked_pow(dropped.max(0).unsigned_abs()) else {
        return i256::ZERO;
    };
    let rest = ticks.wrapping_rem(step);
    let away = match function {
        Function::Floor => rest.is_negative(),
        Function::Ceil => rest.is_positive(),
        Function::Trunc => false,
        _ => rest.wrapping_abs() >= step - rest.wrapping_abs(),
    };
    (ticks - rest).wrapping_add(if away { step.wrapping_mul(rest.signum()) } else { i256::ZERO })
}

pub(super) fn of_doubles(function: Function, args: &[Value]) -> Result<ArrayRef> {
    let numbers = doubles(&args[0].array)?;
    let map = |f: fn(f64) -> f64| Arc::new(numbers.unary::<_, Float64Type>(f)) as ArrayRef;
    let test = |f: fn(f64) -> bool| Arc::new(BooleanArray::from_unary(&numbers, f)) as ArrayRef;
    Ok(match function {
        Function::Sqrt => map(f64::sqrt),
        Function::Ln => map(f64::ln),
        Function::Log10 => map(f64::log10),
        Function::Log2 => map(f64::log2),
        Function::Exp => map(f64::exp),
        Function::IsNan => test(f64::is_nan),
        Function::IsInf => test(f64::is_infinite),
        Function::SignBit => test(f64::is_sign_negative),
        _ => {
            let exponents = doubles(&args[1].spread(numbers.len())?)?;
            let powers = arrow_arith::arity::binary::<_, _, _, Float64Type>;
            Arc::new(powers(&numbers, &exponents, f64::powf).map_err(invalid)?)
        }
    })
}
