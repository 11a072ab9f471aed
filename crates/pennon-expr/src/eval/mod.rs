//! Evaluates a bound expression on a batch.
//!
//! An operand that can fail sees only the rows that reach it: those that an `AND`, `OR`, `CASE`
//! or `coalesce` has left undecided.

mod cast;
mod compare;
mod lists;
mod numbers;
mod text;
mod times;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Datum, RecordBatch, RecordBatchOptions, UInt64Array,
    new_empty_array, new_null_array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Schema};
use arrow_select::{nullif::nullif, zip::zip};
use pennon_format::{Error, Result};

pub(crate) use self::cast::{cast, plain};
pub(crate) use self::compare::compare;
pub(crate) use self::lists::list_parts;
pub(crate) use self::times::{is_wall_clock, offset_of_wall_clock, zone_of};
use crate::{Bound, ColumnPath, Function, Literal, Op, invalid};

/// A value for each row, or one for them all.
#[derive(Clone)]
pub(crate) struct Value {
    array: ArrayRef,
    is_scalar: bool,
}

impl Value {
    pub(crate) fn column(array: ArrayRef) -> Self {
        Self { array, is_scalar: false }
    }

    pub(crate) fn scalar(array: ArrayRef) -> Self {
        Self { array, is_scalar: true }
    }

    /// Where the value of `row` is in the array.
    fn index(&self, row: usize) -> usize {
        if self.is_scalar { 0 } else { row }
    }

    fn plain(self) -> Result<Self> {
        Ok(Self { array: plain(self.array)?, is_scalar: self.is_scalar })
    }

    fn spread(&self, rows: usize) -> Result<ArrayRef> {
        if self.is_scalar && rows != 1 {
            take(&self.array, &UInt64Array::from_value(0, rows))
        } else {
            Ok(self.array.clone())
        }
    }
}

impl Datum for Value {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_scalar)
    }
}

fn take(array: &dyn Array, indices: &dyn Array) -> Result<ArrayRef> {
    arrow_select::take::take(array, indices, None).map_err(invalid)
}

pub(crate) fn true_rows(condition: &BooleanArray) -> BooleanBuffer {
    match condition.nulls() {
        Some(valid) => condition.values() & valid.inner(),
        None => condition.values().clone(),
    }
}

fn valid_rows(array: &dyn Array) -> BooleanBuffer {
    array
        .logical_nulls()
        .map_or_else(|| BooleanBuffer::new_set(array.len()), NullBuffer::into_inner)
}

/// The value of an expression that reads no column.
pub(crate) fn fold(constant: &Bound) -> Result<Literal> {
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let batch = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row);
    Rows::all(&batch.map_err(invalid)?).array(constant).map(Literal)
}

/// The type that a call gives, found by making it on no rows. This also checks its constants.
pub(crate) fn result_type(function: Function, args: &[Bound]) -> Result<DataType> {
    let args = args.iter().enumerate().map(|(position, arg)| match arg.as_literal() {
        Some(value) if position > 0 => Value::scalar(value.0.clone()),
        _ => Value::column(new_empty_array(arg.data_type())),
    });
    Ok(call(function, &args.collect::<Vec<_>>(), 0)?.data_type().clone())
}

/// Some rows of a batch.
pub(crate) struct Rows<'a> {
    batch: &'a RecordBatch,
    selected: Option<UInt64Array>,
}

impl<'a> Rows<'a> {
    pub(crate) fn all(batch: &'a RecordBatch) -> Self {
        Self { batch, selected: None }
    }

    fn len(&self) -> usize {
        self.selected.as_ref().map_or(self.batch.num_rows(), UInt64Array::len)
    }

    pub(crate) fn array(&self, expr: &Bound) -> Result<ArrayRef> {
        self.value(expr)?.plain()?.spread(self.len())
    }

    pub(crate) fn condition(&self, expr: &Bound) -> Result<BooleanArray> {
        Ok(self.array(expr)?.as_boolean().clone())
    }

    /// Like `array`, but only the `needed` rows are sure to have their value.
    fn array_where(&self, expr: &Bound, needed: &BooleanBuffer) -> Result<ArrayRef> {
        if !expr.can_fail() || needed.count_set_bits() == needed.len() {
            return self.array(expr);
        }
        let in_batch = |row: usize| self.selected.as_ref().map_or(row as u64, |s| s.value(row));
        let selected = UInt64Array::from_iter_values(needed.set_indices().map(in_batch));
        if selected.is_empty() {
            return Ok(new_null_array(expr.data_type(), needed.len()));
        }
        let values = Rows { batch: self.batch, selected: Some(selected) }.array(expr)?;
        let mut positions = vec![0; needed.len()];
        needed.set_indices().zip(0..).for_each(|(row, position)| positions[row] = position);
        take(&values, &UInt64Array::from(positions))
    }

    /// A column may come back as a dictionary.
    fn value(&self, expr: &Bound) -> Result<Value> {
        match expr.op() {
            Op::Literal(value) => Ok(Value::scalar(value.0.clone())),
            Op::Column(path) => self.column(path, expr.data_type()).map(Value::column),
            Op::And => self.junction(expr.args(), false).map(Value::column),
            Op::Or => self.junction(expr.args(), true).map(Value::column),
            Op::Case => self.case(expr).map(Value::column),
            Op::Coalesce => self.coalesce(expr).map(Value::column),
            _ => {
                let mut args = Vec::with_capacity(expr.args().len());
                for arg in expr.args() {
                    args.push(self.value(arg)?);
                }
                on_values(expr, args, self.len()).map(Value::column)
            }
        }
    }

    fn column(&self, path: &ColumnPath, expected: &DataType) -> Result<ArrayRef> {
        let missing = || Error::invalid(format_args!("the batch has no column {path}"));
        let mut array = self.batch.column_by_name(&path.0[0]).ok_or_else(missing)?.clone();
        for name in &path.0[1..] {
            array = member(&plain(array)?, name)?.ok_or_else(missing)?;
        }
        if let Some(selected) = &self.selected {
            array = take(&array, selected)?;
        }
        if array.as_any_dictionary_opt().is_some_and(|d| d.values().data_type() == expected) {
            return Ok(array);
        }
        let array = plain(array)?;
        if array.data_type().equals_datatype(expected) {
            return Ok(array);
        }
        let found = array.data_type();
        Err(Error::invalid(format_args!("column {path} is {found}, but was bound as {expected}")))
    }

    /// An `AND` or `OR`, which one operand that is `decisive` decides.
    fn junction(&self, conditions: &[Bound], decisive: bool) -> Result<ArrayRef> {
        let mut open = BooleanBuffer::new_set(self.len());
        let mut known: Option<NullBuffer> = None;
        for condition in conditions {
            let truth = self.array_where(condition, &open)?;
            let truth = truth.as_boolean();
            let mut passes = if decisive { !truth.values() } else { truth.values().clone() };
            if let Some(valid) = truth.nulls() {
                passes = &passes | &!valid.inner();
            }
            open = &open & &passes;
            known = NullBuffer::union(known.as_ref(), truth.nulls());
            if open.count_set_bits() == 0 {
                break;
            }
        }
        let valid = known.map(|known| NullBuffer::new(known.inner() | &!&open));
        Ok(Arc::new(BooleanArray::new(if decisive { !&open } else { open }, valid)))
    }

    fn case(&self, expr: &Bound) -> Result<ArrayRef> {
        let mut result = new_null_array(expr.data_type(), self.len());
        let mut open = BooleanBuffer::new_set(self.len());
        for branch in expr.args().chunks(2) {
            let taken = match branch {
                [when, _] => &open & &true_rows(self.array_where(when, &open)?.as_boolean()),
                _ => open.clone(),
            };
            open = &open & &!&taken;
            let values = self.array_where(&branch[branch.len() - 1], &taken)?;
            result = zip(&BooleanArray::new(taken, None), &values, &result).map_err(invalid)?;
        }
        Ok(result)
    }

    fn coalesce(&self, expr: &Bound) -> Result<ArrayRef> {
        let mut result = self.array(&expr.args()[0])?;
        for arg in &expr.args()[1..] {
            let open = !&valid_rows(&result);
            let values = self.array_where(arg, &open)?;
            result = zip(&BooleanArray::new(open, None), &values, &result).map_err(invalid)?;
        }
        Ok(result)
    }
}

fn member(parent: &ArrayRef, name: &str) -> Result<Option<ArrayRef>> {
    let Some(child) = parent.as_struct_opt().and_then(|parent| parent.column_by_name(name)) else {
        return Ok(None);
    };
    match parent.nulls().filter(|_| *child.data_type() != DataType::Null) {
        Some(valid) => {
            nullif(child, &BooleanArray::new(!valid.inner(), None)).map(Some).map_err(invalid)
        }
        None => Ok(Some(child.clone())),
    }
}

/// Applies an operation that treats each row alone. With a dictionary and constants, it runs
/// once for each of the dictionary's values.
fn on_values(expr: &Bound, mut args: Vec<Value>, rows: usize) -> Result<ArrayRef> {
    if let Op::IsNull = expr.op() {
        return Ok(Arc::new(BooleanArray::new(!&valid_rows(&args[0].spread(rows)?), None)));
    }
    let keeps_nulls = !matches!(expr.op(), Op::IsTrue | Op::Call(Function::MakeArray));
    if let Some((first, rest)) = args.split_first()
        && let Some(dictionary) = first.array.clone().as_any_dictionary_opt()
        && dictionary.values().len() <= rows
        && rest.iter().all(|arg| arg.is_scalar)
        && keeps_nulls
        && !expr.can_fail()
    {
        args[0] = Value::column(dictionary.values().clone());
        return take(&on_values(expr, args, dictionary.values().len())?, dictionary.keys());
    }
    let mut args = args.into_iter().map(Value::plain).collect::<Result<Vec<_>>>()?;
    // Kernels take the number of rows from their first argument.
    if let Some(first) = args.first_mut() {
        *first = Value::column(first.spread(rows)?);
    }
    let first = || &args[0].array;
    let truth = |values| BooleanArray::new(values, first().logical_nulls());
    Ok(match expr.op() {
        Op::Compare(comparison, nan) => Arc::new(compare(*comparison, *nan, &args[0], &args[1])?),
        Op::In(set) => Arc::new(truth(set.contains(first())?)),
        Op::HasAny(set) => Arc::new(truth(lists::has_any(first(), set)?)),
        Op::Not => Arc::new(truth(!first().as_boolean().values())),
        Op::IsTrue => Arc::new(BooleanArray::new(true_rows(first().as_boolean()), None)),
        Op::Cast { or_null } => cast(first(), expr.data_type(), *or_null)?,
        Op::Member(name) => member(first(), name)?
            .ok_or_else(|| Error::invalid(format_args!("the batch has no member {name:?}")))?,
        Op::Call(function) => call(*function, &args, rows)?,
        other => unreachable!("{other:?} chooses its own rows"),
    })
}

/// The first argument is never a scalar.
fn call(function: Function, args: &[Value], rows: usize) -> Result<ArrayRef> {
    use Function::*;
    match function {
        Add | Subtract | Multiply | Divide | Mod => {
            numbers::arithmetic(function, &args[0], &args[1])
        }
        Negate => arrow_arith::numeric::neg(&args[0].array).map_err(invalid),
        Abs => numbers::abs(&args[0].array),
        Round | Floor | Ceil | Trunc => numbers::round(function, &args[0].array, args.get(1)),
        Sqrt | Ln | Log10 | Log2 | Exp | Power | IsNan | IsInf | SignBit => {
            numbers::of_doubles(function, args)
        }
        DatePart(part) => arrow_arith::temporal::date_part(&args[0].array, part).map_err(invalid),
        DateTrunc(part) => times::truncate(&args[0].array, part),
        ArrayLength => lists::length(&args[0].array),
        ArrayHas => lists::has(&args[0].array, &args[1].spread(rows)?),
        ArrayElement => lists::element(&args[0].array, &args[1].spread(rows)?),
        MakeArray => lists::make(args, rows),
        Like | ILike | StartsWith | EndsWith | Contains | RegexpLike => text::test(function, args),
        OctetLength => arrow_string::length::length(&args[0].array).map_err(invalid),
        Length | StrPos => text::measure(function, args),
        Lower | Upper | Trim | LTrim | RTrim | Substr | Left | Right | Replace | Concat => {
            text::transform(function, args)
        }
    }
}
