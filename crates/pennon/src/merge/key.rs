//! The columns that rows are matched by.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch, UInt32Array, make_array};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, SortOptions};
use pennon_expr::{Bound, Expr, Literal, col};
use pennon_format::{Field, FieldId, Schema};

use crate::read::{concat, parse_path, quote_path, resolve};
use crate::{Dataset, Error, Result};

pub(super) struct Key {
    parts: Vec<Part>,
    /// The field of each part.
    pub(super) fields: Vec<FieldId>,
    /// Whether these are the table's primary key, and then in its order.
    pub(super) is_primary: bool,
}

struct Part {
    path: Vec<String>,
    column: Expr,
    value: Bound,
}

impl Key {
    /// `given` is the part of the table's schema that the source has.
    pub(super) fn new(table: &Dataset, on: Option<&[String]>, given: &Schema) -> Result<Self> {
        let schema = table.manifest().schema();
        let primary = schema.primary_key();
        let mut fields = match on {
            None => primary.clone(),
            Some(names) => names.iter().map(|name| find(table, name)).collect::<Result<_>>()?,
        };
        if fields.is_empty() {
            return Err(Error::invalid(match on {
                None => "the table has no primary key, so name the columns to merge on",
                Some(_) => "name at least one column to merge on",
            }));
        }
        let is_primary =
            fields.len() == primary.len() && primary.iter().all(|id| fields.contains(id));
        if is_primary {
            fields = primary;
        }
        let parts = fields.iter().map(|&id| Part::new(schema, id, given)).collect::<Result<_>>()?;
        Ok(Self { parts, fields, is_primary })
    }

    /// What to read for [`of`](Self::of), as nested columns.
    pub(super) fn columns(&self) -> impl Iterator<Item = String> {
        self.parts.iter().map(|part| quoted(&part.path))
    }

    pub(super) fn types(&self) -> Vec<DataType> {
        self.parts.iter().map(|part| part.value.data_type().clone()).collect()
    }

    /// The keys of rows of the source or of the table: an array for each part, without dictionaries.
    pub(super) fn of(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.parts.iter().map(|part| Ok(part.value.evaluate(rows)?)).collect()
    }

    /// The key of the first of `rows`, for a message.
    pub(super) fn describe(&self, rows: &RecordBatch) -> Result<String> {
        let part = |(part, values): (&Part, ArrayRef)| {
            let value = array_value_to_string(&values, 0).map_err(Error::invalid)?;
            let value: String = value.chars().take(100).collect();
            Ok(match values.data_type().is_string() {
                true => format!("{} = {value:?}", part.path.join(".")),
                false => format!("{} = {value}", part.path.join(".")),
            })
        };
        let parts = self.parts.iter().zip(self.of(rows)?).map(part);
        Ok(parts.collect::<Result<Vec<_>>>()?.join(", "))
    }

    /// The place of the first part that an index of `table` can look up.
    pub(super) async fn indexed_part(&self, table: &Dataset) -> Result<Option<usize>> {
        for (at, part) in self.parts.iter().enumerate() {
            // Filters do not compare intervals.
            let compares =
                !matches!(part.value.data_type(), DataType::Interval(_) | DataType::Null);
            if compares && table.finds_keys(&part.path).await? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// A filter that passes every row whose key has one of `values` in the part at this place.
    pub(super) fn among(&self, part: usize, values: &[ArrayRef]) -> Result<Expr> {
        let mut listed = Vec::new();
        for values in values {
            for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
                listed.push(Literal::from_array(values, row)?);
            }
        }
        Ok(self.parts[part].column.clone().is_in(listed))
    }

    /// A filter that passes every row whose key is in `extent`, and that statistics can answer.
    pub(super) fn within(&self, extent: &Extent) -> Result<Option<Expr>> {
        let mut terms = Vec::new();
        for (part, ends) in self.parts.iter().zip(&extent.0) {
            if let Some(ends) = ends {
                let (low, high) = (Literal::from_array(ends, 0)?, Literal::from_array(ends, 1)?);
                terms.push(part.column.clone().between(low, high));
            }
        }
        Ok(terms.into_iter().reduce(Expr::and))
    }
}

impl Part {
    fn new(table: &Schema, id: FieldId, given: &Schema) -> Result<Self> {
        let path = path_to(&table.fields, id).unwrap_or_default();
        let refuse = |why| Err(Error::invalid(format_args!("the key {:?} {why}", path.join("."))));
        let stored = resolve(&table.fields, &path)?;
        let Some((stored, above)) = stored.split_last() else { return refuse("is not a column") };
        if above.iter().any(|parent| parent.logical_type != "struct") {
            return refuse("lies inside a list");
        }
        if stored.walk().any(Field::is_json) {
            return refuse("is JSON, in which one value has many spellings");
        }
        match given.walk().find(|field| field.id == id) {
            None => return refuse("is not in the source"),
            Some(field) if field != *stored => return refuse("lacks members in the source"),
            Some(_) => {}
        }
        let column = path[1..].iter().fold(col(&path[0]), Expr::field);
        Ok(Self { value: Bound::bind(&column, &given.to_arrow()?)?, column, path })
    }
}

/// The field that `name` is the path of, or else the one column with that name in another case.
fn find(table: &Dataset, name: &str) -> Result<FieldId> {
    let fields = &table.manifest().schema().fields;
    let exact = resolve(fields, &parse_path(table, name)?);
    let mut alike = fields.iter().filter(|field| field.name.eq_ignore_ascii_case(name));
    match (exact, alike.next(), alike.next()) {
        (Err(_), Some(only), None) => Ok(only.id),
        (exact, ..) => exact.map(|chain| chain[chain.len() - 1].id),
    }
}

fn path_to(fields: &[Field], id: FieldId) -> Option<Vec<String>> {
    fields.iter().find_map(|field| {
        let mut path = if field.id == id { Vec::new() } else { path_to(&field.children, id)? };
        path.insert(0, field.name.clone());
        Some(path)
    })
}

/// A path as scans and takes read it, whatever its names have in them.
pub(super) fn quoted(path: &[String]) -> String {
    match path {
        [name] => name.clone(),
        _ => quote_path(path),
    }
}

/// For each part of a key, its least and its greatest value so far, if statistics order its type.
#[derive(Default)]
pub(super) struct Extent(Vec<Option<ArrayRef>>);

impl Extent {
    pub(super) fn widen(&mut self, keys: &[ArrayRef]) -> Result<()> {
        self.0.resize(keys.len(), None);
        for (known, values) in self.0.iter_mut().zip(keys) {
            if let Some(new) = ends(values)? {
                let both: Vec<_> = known.take().into_iter().chain([new]).collect();
                *known = ends(&concat(&both)?)?;
            }
        }
        Ok(())
    }
}

fn ends(values: &ArrayRef) -> Result<Option<ArrayRef>> {
    use DataType::*;
    let kind = values.data_type();
    if !(kind.is_integer() || kind.is_string() || matches!(kind, Date32 | Timestamp(..))) {
        return Ok(None);
    }
    let order = arrow_ord::ord::make_comparator(values, values, SortOptions::default());
    let order = order.map_err(Error::invalid)?;
    let valid = || (0..values.len()).filter(|&row| values.is_valid(row));
    let ends = valid().min_by(|&a, &b| order(a, b)).zip(valid().max_by(|&a, &b| order(a, b)));
    let pick = |(low, high): (usize, usize)| {
        arrow_select::take::take(values, &UInt32Array::from(vec![low as u32, high as u32]), None)
    };
    ends.map(pick).transpose().map_err(Error::too_large)
}

/// `values` with one bit pattern for zero and one for NaN, since SQL has each equal itself.
pub(super) fn canonical(values: &ArrayRef) -> Result<ArrayRef> {
    macro_rules! floats {
        ($type:ty) => {{
            type Float = <$type as ArrowPrimitiveType>::Native;
            let one =
                |value: Float| if value.is_nan() { Float::NAN } else { value + Float::default() };
            Arc::new(values.as_primitive::<$type>().unary::<_, $type>(one))
        }};
    }
    Ok(match values.data_type() {
        DataType::Float16 => floats!(Float16Type),
        DataType::Float32 => floats!(Float32Type),
        DataType::Float64 => floats!(Float64Type),
        kind if kind.is_nested() => {
            let data = values.to_data();
            let children = data.child_data().iter().cloned().map(make_array);
            let children = children.map(|child| Ok(canonical(&child)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build().map_err(Error::invalid)?)
        }
        _ => values.clone(),
    })
}
