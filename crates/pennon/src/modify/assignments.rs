//! An update's assignments, checked against the table.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use arrow_schema::{Field, SchemaRef};
use pennon_expr::{Bound, Expr, Op, col};
use pennon_format::{FieldId, unknown_column};

use crate::read::{batch_of, scope};
use crate::{Dataset, Error, Expression, Result};

pub(super) struct Assignments {
    pub(super) schema: SchemaRef,
    /// The new value of each of the table's columns, in terms of the old row.
    pub(super) values: Vec<(String, Expr)>,
    /// The assigned columns and all that lies in them.
    pub(super) fields: Vec<FieldId>,
}

impl Assignments {
    /// Refuses whatever can be refused without reading a row.
    pub(super) fn new(dataset: &Dataset, given: &[(String, Expression)]) -> Result<Arc<Self>> {
        if given.is_empty() {
            return Err(Error::invalid("the update sets no column"));
        }
        let (schema, scope) = (dataset.schema()?, scope(dataset));
        let keep = |field: &Arc<Field>| (field.name().clone(), col(field.name()));
        let (mut values, mut fields) = (Vec::from_iter(schema.fields().iter().map(keep)), vec![]);
        for (name, value) in given {
            let place = find(&schema, name)?;
            let (column, stored) =
                (schema.field(place), &dataset.manifest().schema().fields[place]);
            if fields.contains(&stored.id) {
                return Err(Error::invalid(format_args!("column {name:?} is set twice")));
            }
            fields.extend(stored.walk().map(|field| field.id));
            values[place].1 = value.to_tree()?;
            let bound = Bound::bind(&values[place].1, &scope)?;
            match bound.op() {
                Op::Literal(constant) => assign(constant.as_array(), column)?,
                _ => assign(&new_empty_array(bound.data_type()), column)?,
            };
        }
        Ok(Arc::new(Self { schema, values, fields }))
    }

    /// The new rows, from a batch that starts with the evaluated [`values`](Self::values).
    pub(super) fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(values, column)| assign(values, column));
        batch_of(&self.schema, columns.collect::<Result<_>>()?, batch.num_rows())
            .map_err(Error::invalid)
    }
}

/// The place of a top-level column, whose name may be in backticks.
fn find(schema: &SchemaRef, name: &str) -> Result<usize> {
    let place = |name: &str| schema.fields().find(name).map(|(place, _)| place);
    let unquoted = || place(&name.strip_prefix('`')?.strip_suffix('`')?.replace("``", "`"));
    place(name).or_else(unquoted).ok_or_else(|| match name.split_once('.') {
        Some((column, _)) if place(column).is_some() => Error::unsupported(format_args!(
            "an update cannot set {name:?} alone; set all of {column:?}"
        )),
        _ => {
            let known = schema.fields().iter().map(|field| field.name().as_str());
            Error::invalid(format_args!("the table has {}", unknown_column(name, known)))
        }
    })
}

/// `values` as `column` holds them, if it can without changing any.
pub(crate) fn assign(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    let name = column.name();
    if !column.is_nullable() && values.logical_null_count() > 0 {
        return Err(Error::invalid(format_args!("column {name:?} is not nullable")));
    }
    let assigned = pennon_expr::assign(values, column.data_type());
    Ok(assigned.map_err(|error| error.within(format_args!("column {name:?}")))?)
}
