//! Decides what new files hold, and brings each batch into that form.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait, RecordBatch,
    StructArray, new_null_array,
};
use arrow_schema::{ArrowError, DataType, FieldRef, SchemaRef};
use pennon_file::storable;
use pennon_format::{Field, FieldShape, FileVersion, Schema, unknown_column};

use crate::names;
use crate::read::{CREATED_AT, ROW_ADDRESS, ROW_ID, UPDATED_AT, batch_of};
use crate::{Error, Result};

/// The names of columns that a table computes.
const RESERVED: [&str; 5] = [ROW_ID, ROW_ADDRESS, "_rowoffset", CREATED_AT, UPDATED_AT];

/// The schema of the files that a write makes, and the way there from its input.
pub(crate) struct Shape {
    pub(crate) schema: Schema,
    /// The input as the caller declared it, and in types that the format has.
    declared: arrow_schema::Fields,
    storable: SchemaRef,
    matched: Option<Arc<Matched>>,
}

pub(crate) type Converted = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// For an append: the files' schema in Arrow's form, and the input column for each of its fields.
struct Matched {
    schema: SchemaRef,
    places: Vec<usize>,
}

impl Matched {
    fn arrange(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(field, &place): (&FieldRef, &usize)| {
            conform(batch.column(place), field.data_type())
                .map_err(|error| Error::invalid(format_args!("column {:?}: {error}", field.name())))
        };
        let columns = self.schema.fields().iter().zip(&self.places).map(column);
        batch_of(&self.schema, columns.collect::<Result<_>>()?, batch.num_rows())
            .map_err(Error::invalid)
    }
}

impl Shape {
    /// Stores the input as it comes.
    pub(crate) fn of_file(input: &arrow_schema::Schema, version: FileVersion) -> Result<Self> {
        let storable = Arc::new(storable::schema(input, version)?);
        let schema = Schema::from_arrow(&storable)?;
        Ok(Self { schema, declared: input.fields().clone(), storable, matched: None })
    }

    /// Stores the input as a table's new schema, whose field ids start at `first_id`.
    pub(crate) fn of_table(
        input: &arrow_schema::Schema,
        version: FileVersion,
        first_id: i32,
    ) -> Result<Self> {
        if input.fields().is_empty() {
            return Err(Error::invalid("the data has no columns"));
        }
        if let Some(name) = RESERVED.iter().find(|name| input.fields().find(name).is_some()) {
            return Err(Error::invalid(format_args!("the column name {name:?} is reserved")));
        }
        let mut shape = Self::of_file(input, version)?;
        shape.schema.number_from(first_id);
        Ok(shape)
    }

    /// Stores the input under the ids, the order and the metadata of a table's fields.
    pub(crate) fn matching(
        input: &arrow_schema::Schema,
        table: &Schema,
        version: FileVersion,
    ) -> Result<Self> {
        let mut shape = Self::of_file(input, version)?;
        let given = &shape.schema.fields;
        if given.is_empty() {
            return Err(Error::invalid("the data has no columns"));
        }
        let fields = match_members(given, &table.fields, "")?;
        let places = names::places(shape.storable.fields());
        let places = fields.iter().filter_map(|field| places.get(&*field.name).copied()).collect();
        shape.schema = Schema { fields, metadata: table.metadata.clone() };
        shape.matched =
            Some(Arc::new(Matched { schema: Arc::new(shape.schema.to_arrow()?), places }));
        Ok(shape)
    }

    /// `batch` in the files' form: in several pieces, if it grows too large for one.
    pub(crate) fn convert(&self, batch: &RecordBatch) -> Result<Converted> {
        self.check(batch.schema_ref().fields())?;
        let matched = self.matched.clone();
        Ok(Box::new(storable::batches(batch, &self.storable).map(move |piece| match &matched {
            Some(matched) => matched.arrange(&piece?),
            None => Ok(piece?),
        })))
    }

    /// Batches are converted by position, so one whose columns are not those declared must stop here.
    fn check(&self, fields: &arrow_schema::Fields) -> Result<()> {
        if fields.len() != self.declared.len() {
            let (found, declared) = (fields.len(), self.declared.len());
            return Err(Error::invalid(format_args!(
                "a batch has {found} columns, not {declared}"
            )));
        }
        match fields.iter().zip(&self.declared).find(|(found, declared)| !alike(found, declared)) {
            Some((found, declared)) => Err(Error::invalid(format_args!(
                "a batch has column {:?} of type {} where the schema has {:?} of type {}",
                found.name(),
                found.data_type(),
                declared.name(),
                declared.data_type()
            ))),
            None => Ok(()),
        }
    }
}

fn alike(a: &FieldRef, b: &FieldRef) -> bool {
    a.name() == b.name() && alike_types(a.data_type(), b.data_type())
}

/// Nullability, metadata and the names of items may differ, but not the names of members.
fn alike_types(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    match (a, b) {
        (Struct(a), Struct(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b)),
        (List(a), List(b)) | (LargeList(a), LargeList(b)) => {
            alike_types(a.data_type(), b.data_type())
        }
        (FixedSizeList(a, m), FixedSizeList(b, n)) => {
            m == n && alike_types(a.data_type(), b.data_type())
        }
        _ => a.equals_datatype(b),
    }
}

/// The table's fields that `given` supplies, in the table's order. `above` is their parent's path.
fn match_members(given: &[Field], table: &[Field], above: &str) -> Result<Vec<Field>> {
    let (stored, supplied) = (names::by_name(table), names::by_name(given));
    if let Some(extra) = given.iter().find(|given| !stored.contains_key(&*given.name)) {
        let known: Vec<_> = table.iter().map(|field| format!("{above}{}", field.name)).collect();
        let message = unknown_column(&format!("{above}{}", extra.name), known.iter().map(|n| &**n));
        return Err(Error::invalid(format_args!("the table has {message}")));
    }
    let mut matched = Vec::new();
    for field in table {
        let path = format!("{above}{}", field.name);
        match supplied.get(&*field.name) {
            Some(given) => matched.push(match_field(given, field, &path)?),
            None if field.nullable => {}
            None => {
                let message = format!("column {path:?} is not nullable, but the data lacks it");
                return Err(Error::invalid(message));
            }
        }
    }
    Ok(matched)
}

fn match_field(given: &Field, table: &Field, path: &str) -> Result<Field> {
    use DataType::*;
    let (found, wanted) = (given.data_type()?, table.data_type()?);
    let mismatch = || {
        Error::invalid(format_args!("column {path:?} is of type {wanted}, but the data is {found}"))
    };
    let by_position = |given: &[Field], table: &[Field]| {
        let pairs = given.iter().zip(table);
        pairs
            .map(|(given, table)| match_field(given, table, &format!("{path}.{}", table.name)))
            .collect::<Result<Vec<_>>>()
    };
    let children = match (&found, &wanted) {
        // Data of nothing but nulls often has no type of its own.
        (Null, _) => return Ok(table.clone()),
        (Struct(_), Struct(_)) => {
            let members = match_members(&given.children, &table.children, &format!("{path}."))?;
            // A packed struct is stored whole, and one without members has a column of its own.
            let is_cut = members.len() < table.children.len();
            if is_cut && (members.is_empty() || table.shape() == FieldShape::Leaf) {
                return Err(mismatch());
            }
            members
        }
        (List(_), List(_)) | (LargeList(_), LargeList(_)) => {
            by_position(&given.children, &table.children)?
        }
        (FixedSizeList(_, m), FixedSizeList(_, n))
            if m == n && given.children.len() == 1 && table.children.len() == 1 =>
        {
            by_position(&given.children, &table.children)?
        }
        (Map(..), Map(..)) => match (&given.children[..], &table.children[..]) {
            ([given], [entry]) => {
                vec![entry.with_children(by_position(&given.children, &entry.children)?)]
            }
            _ => return Err(mismatch()),
        },
        _ if found.equals_datatype(&wanted) => return Ok(table.clone()),
        _ => return Err(mismatch()),
    };
    Ok(table.with_children(children))
}

/// `array` with exactly the type `wanted`, which [`match_field`] has derived from its own.
fn conform(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let nulls = array.nulls().cloned();
    Ok(match wanted {
        _ if array.data_type() == wanted => array.clone(),
        _ if array.data_type().is_null() => new_null_array(wanted, array.len()),
        DataType::Struct(members) => {
            let given = names::members(array.as_struct());
            let member = |member: &FieldRef| {
                let given = given.get(member.name().as_str());
                let missing = || ArrowError::SchemaError(format!("{:?} is missing", member.name()));
                conform(given.ok_or_else(missing)?, member.data_type())
            };
            let arrays = members.iter().map(member).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new_with_length(members.clone(), arrays, nulls, array.len())?)
        }
        DataType::List(item) => conform_list::<i32>(array, item)?,
        DataType::LargeList(item) => conform_list::<i64>(array, item)?,
        DataType::FixedSizeList(item, size) => {
            let items = conform(array.as_fixed_size_list().values(), item.data_type())?;
            let (item, len) = (item.clone(), array.len());
            Arc::new(FixedSizeListArray::try_new_with_length(item, *size, items, nulls, len)?)
        }
        DataType::Map(entry, sorted) if let DataType::Struct(members) = entry.data_type() => {
            let given = array.as_map().entries().columns().iter().zip(members);
            let arrays = given.map(|(array, member)| conform(array, member.data_type()));
            let entries =
                StructArray::try_new(members.clone(), arrays.collect::<Result<_, _>>()?, None)?;
            let offsets = array.as_map().offsets().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
        }
        _ => array.clone(),
    })
}

fn conform_list<O: OffsetSizeTrait>(
    array: &ArrayRef,
    item: &FieldRef,
) -> Result<ArrayRef, ArrowError> {
    let (_, offsets, items, nulls) = array.as_list::<O>().clone().into_parts();
    // Only the items in use: the others may be null where none may be, and may be many.
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let items =
        conform(&items.slice(first.as_usize(), (last - first).as_usize()), item.data_type())?;
    let offsets = arrow_buffer::OffsetBuffer::from_lengths(offsets.lengths());
    Ok(Arc::new(GenericListArray::<O>::try_new(item.clone(), offsets, items, nulls)?))
}
