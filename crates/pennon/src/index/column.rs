//! Which columns an index can be built on, and how a build reads one.

use arrow_schema::DataType;
use pennon_format::{Field, FieldId, FieldShape};
use pennon_index::{IndexKind, Params};

use crate::columns::find;
use crate::read::quote;
use crate::{Dataset, Error, Result, Scan};

impl Dataset {
    /// The kinds of index that can be built on a column, or on a member of a struct.
    pub fn index_kinds(&self, column: &str) -> Result<Vec<IndexKind>> {
        let (fields, id) = (&self.manifest().schema().fields, find(self, column)?.1.id);
        Ok(IndexKind::ALL
            .iter()
            .copied()
            .filter(|kind| misfit(fields, id, *kind).is_none())
            .collect())
    }
}

/// Why pennon cannot build an index of `kind` on a field. Another writer may have built one.
pub(super) fn misfit(fields: &[Field], id: FieldId, kind: IndexKind) -> Option<String> {
    let field = fields.iter().find(|field| field.walk().any(|each| each.id == id))?;
    if field.id != id {
        return match field.shape() {
            FieldShape::Struct => misfit(&field.children, id, kind),
            _ => Some(format!("it lies inside {:?}, which is no struct", field.name)),
        };
    }
    // pylance's keys are the stored binary form, and a scan gives text.
    if field.walk().any(Field::is_json) {
        return Some("pennon does not index JSON".into());
    }
    Params::new(kind).check(&field.data_type().ok()?).err().map(|error| error.to_string())
}

/// The dotted path of a field. A name is in backticks if it would not be read back without.
pub(crate) fn path_of(fields: &[Field], id: FieldId) -> Option<String> {
    fields.iter().find_map(|field| {
        let below = if field.id == id { None } else { Some(path_of(&field.children, id)?) };
        let name = match field.name.contains(['.', '`']) {
            true => quote(&field.name),
            false => field.name.clone(),
        };
        Some(below.map_or(name.clone(), |below| format!("{name}.{below}")))
    })
}

/// Has `scan` give the values of `field` as its first column, null wherever a struct above is.
pub(super) fn keys(dataset: &Dataset, scan: Scan, field: FieldId) -> Result<Scan> {
    let path = path_of(&dataset.manifest().schema().fields, field);
    let gone = || Error::invalid(format_args!("{}: the indexed column is gone", dataset.store()));
    Ok(scan.columns([path.ok_or_else(gone)?]))
}

pub(super) fn column_type(dataset: &Dataset, field: FieldId) -> Result<DataType> {
    Ok(keys(dataset, dataset.scan(), field)?.schema()?.field(0).data_type().clone())
}
