//! The top-level fields that a read needs, each cut down to the members that it needs.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use arrow_schema::{DataType, SchemaRef};
use pennon_format::{Field, FieldId, FieldShape, unknown_column};
use pennon_table::{Fragment, LineageColumn};

use super::binding::Binding;
use crate::tasks::lock;
use crate::{Dataset, Error, Result};

pub(crate) const ROW_ID: &str = LineageColumn::RowId.name();
pub(crate) const ROW_ADDRESS: &str = "_rowaddr";
pub(crate) const CREATED_AT: &str = LineageColumn::CreatedAt.name();
pub(crate) const UPDATED_AT: &str = LineageColumn::UpdatedAt.name();
/// The columns that no schema lists, in the order in which pylance adds them to a scan.
pub(crate) const SYSTEM_COLUMNS: [&str; 4] = [ROW_ID, ROW_ADDRESS, CREATED_AT, UPDATED_AT];

/// The bytes that a value of varying length, or a list, is taken to have at least.
const VARYING_BYTES: u64 = 16;

/// Gathers what a read needs, in the order in which it is first asked for.
pub(crate) struct Leaves<'a> {
    dataset: &'a Dataset,
    tops: Vec<Top<'a>>,
    /// Where in `tops` each name is.
    places: HashMap<&'a str, usize>,
    /// Fields that are needed with all that lies below them.
    whole: HashSet<FieldId>,
}

#[derive(Clone, Copy)]
enum Top<'a> {
    Stored(&'a Field),
    Address(&'static str),
    Lineage(LineageColumn),
}

impl<'a> Top<'a> {
    fn name(self) -> &'a str {
        match self {
            Self::Stored(field) => &field.name,
            Self::Address(name) => name,
            Self::Lineage(column) => column.name(),
        }
    }
}

/// One column that is read.
#[derive(Clone, PartialEq)]
pub(crate) enum Column {
    Stored(Field),
    /// The row's address, under this name.
    Address(&'static str),
    Lineage(LineageColumn),
}

/// The columns of a read, and how to find them in each kind of fragment met so far.
pub(crate) struct Columns {
    pub(crate) columns: Vec<Column>,
    pub(crate) schema: SchemaRef,
    /// For each column, the least bytes a row has.
    pub(crate) widths: Vec<u64>,
    /// The least bytes that a row of the whole table has, if a column's length varies.
    table_width: Option<u64>,
    bindings: Mutex<Vec<Arc<Binding>>>,
}

impl<'a> Leaves<'a> {
    pub(crate) fn new(dataset: &'a Dataset) -> Self {
        Self { dataset, tops: Vec::new(), places: HashMap::new(), whole: HashSet::new() }
    }

    /// Asks for the field at `path`, and gives the place of its top-level column.
    pub(crate) fn add(&mut self, path: &[String]) -> Result<usize> {
        let stored = self.dataset.column(&path[0]);
        let top = match SYSTEM_COLUMNS.into_iter().find(|name| stored.is_none() && path == [*name])
        {
            Some(name) => match LineageColumn::ALL.into_iter().find(|each| each.name() == name) {
                Some(column) if self.dataset.has_stable_row_ids() => Top::Lineage(column),
                None | Some(LineageColumn::RowId) => Top::Address(name),
                Some(_) => return Err(self.dataset.needs_stable_row_ids(name)),
            },
            None => {
                let all = &self.dataset.manifest().schema().fields;
                let chain = resolve(stored.map_or(all, std::slice::from_ref), path)?;
                let end = chain.iter().find(|field| field.shape() == FieldShape::Leaf);
                self.whole.insert(end.unwrap_or(&chain[chain.len() - 1]).id);
                Top::Stored(chain[0])
            }
        };
        Ok(*self.places.entry(top.name()).or_insert_with(|| {
            self.tops.push(top);
            self.tops.len() - 1
        }))
    }

    /// Whether the column at a place that [`add`](Self::add) gave is one of the schema's.
    pub(crate) fn is_stored(&self, place: usize) -> bool {
        matches!(self.tops[place], Top::Stored(_))
    }

    /// Asks for every column. Nothing may have been asked for before.
    pub(crate) fn add_all(&mut self) {
        let fields = &self.dataset.manifest().schema().fields;
        self.whole.extend(fields.iter().map(|field| field.id));
        self.tops.extend(fields.iter().map(Top::Stored));
        self.places.extend(self.tops.iter().map(|top| top.name()).zip(0..));
    }

    pub(crate) fn finish(self) -> Result<Columns> {
        let columns = self.tops.iter().filter_map(|top| match top {
            Top::Stored(field) => prune(field, &self.whole).map(Column::Stored),
            Top::Address(name) => Some(Column::Address(name)),
            Top::Lineage(column) => Some(Column::Lineage(*column)),
        });
        Columns::new(self.dataset, columns.collect())
    }
}

/// The fields along `path`, from the top down.
pub(crate) fn resolve<'a>(mut fields: &'a [Field], path: &[String]) -> Result<Vec<&'a Field>> {
    let mut chain = Vec::with_capacity(path.len());
    for (depth, name) in path.iter().enumerate() {
        let Some(field) = fields.iter().find(|field| field.name == *name) else {
            let above: String = path[..depth].iter().map(|name| format!("{name}.")).collect();
            let mut known: Vec<_> = fields.iter().map(|f| format!("{above}{}", f.name)).collect();
            if known.is_empty() && depth > 0 {
                known.push(path[..depth].join("."));
            }
            let known = known.iter().map(String::as_str);
            return Err(Error::invalid(unknown_column(&path.join("."), known)));
        };
        chain.push(field);
        fields = &field.children;
    }
    Ok(chain)
}

fn prune(field: &Field, whole: &HashSet<FieldId>) -> Option<Field> {
    if whole.contains(&field.id) {
        return Some(field.clone());
    }
    let children: Vec<_> = field.children.iter().filter_map(|child| prune(child, whole)).collect();
    // A map is no map without both its keys and its values.
    let keep = |children| match field.logical_type.as_str() {
        "map" => field.clone(),
        _ => field.with_children(children),
    };
    (!children.is_empty()).then(|| keep(children))
}

impl Columns {
    pub(crate) fn new(dataset: &Dataset, columns: Vec<Column>) -> Result<Self> {
        let to_arrow = |column: &Column| match column {
            Column::Stored(field) if field.walk().any(Field::is_blob) => {
                Err(Error::unsupported(format_args!(
                    "column {:?} is a blob column, which pennon does not support; to read the \
                     table without it, name the other columns",
                    field.name
                )))
            }
            Column::Stored(field) => Ok(field.to_arrow()?),
            Column::Address(name) => Ok(arrow_schema::Field::new(*name, DataType::UInt64, true)),
            Column::Lineage(column) => {
                Ok(arrow_schema::Field::new(column.name(), DataType::UInt64, true))
            }
        };
        let fields = columns.iter().map(to_arrow).collect::<Result<Vec<_>>>()?;
        let mut varies = false;
        let widths: Vec<_> = fields.iter().map(|f| width(f.data_type(), &mut varies)).collect();

        let table = dataset.manifest().schema();
        let table_width = varies.then(|| match columns.len() == table.fields.len() {
            true => sum(widths.iter().copied()),
            false => {
                let types = table.fields.iter().filter_map(|field| field.data_type().ok());
                sum(types.map(|data_type| width(&data_type, &mut false)))
            }
        });
        let metadata: HashMap<_, _> = (table.metadata.iter())
            .map(|(key, value)| (key.clone(), String::from_utf8_lossy(value).into_owned()))
            .collect();
        let schema = Arc::new(arrow_schema::Schema::new_with_metadata(fields, metadata));
        Ok(Self { columns, schema, widths, table_width, bindings: Mutex::default() })
    }

    pub(crate) fn len(&self) -> usize {
        self.columns.len()
    }

    /// Whether rows differ in their decoded size.
    pub(crate) fn vary(&self) -> bool {
        self.table_width.is_some()
    }

    /// A guess at the decoded bytes in a row of `fragment`. Whatever its files hold beyond the
    /// table's fixed widths is put down to these columns, and taken to be compressed by half.
    pub(crate) fn row_bytes(&self, fragment: &Fragment) -> u64 {
        let varying = self.table_width.map_or(0, |table_width| {
            let stored = sum(fragment.files().iter().filter_map(|file| file.size()));
            (stored / u64::from(fragment.physical_rows())).saturating_sub(table_width)
        });
        sum(self.widths.iter().copied().chain([varying, varying])).max(1)
    }

    pub(super) fn binding(&self, dataset: &Dataset, fragment: &Fragment) -> Result<Arc<Binding>> {
        let mut bindings = lock(&self.bindings);
        if let Some(binding) = bindings.iter().rev().find(|binding| binding.fits(fragment)) {
            return Ok(binding.clone());
        }
        let binding = Binding::new(&self.columns, dataset, fragment).map_err(|e| {
            e.within(format_args!("{}: fragment {}", dataset.store(), fragment.id()))
        })?;
        bindings.push(Arc::new(binding));
        Ok(bindings[bindings.len() - 1].clone())
    }
}

fn sum(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

fn width(data_type: &DataType, varies: &mut bool) -> u64 {
    match data_type {
        DataType::Null | DataType::Boolean => 1,
        DataType::FixedSizeBinary(size) => size.unsigned_abs().into(),
        DataType::FixedSizeList(item, size) => {
            width(item.data_type(), varies).saturating_mul(size.unsigned_abs().into())
        }
        DataType::Struct(members) => {
            sum(members.iter().map(|each| width(each.data_type(), varies)))
        }
        DataType::Dictionary(keys, _) => width(keys, varies),
        other => {
            *varies |= other.primitive_width().is_none();
            other.primitive_width().map_or(VARYING_BYTES, |bytes| bytes as u64)
        }
    }
}
