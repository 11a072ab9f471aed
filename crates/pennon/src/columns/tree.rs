//! Finds and edits the fields of a schema.

use arrow_schema::DataType;
use pennon_format::{Field, FieldId, FieldShape, FileVersion, Schema};

use crate::read::{parse_path, resolve};
use crate::write::Shape;
use crate::{Dataset, Error, Result};

/// The fields above the one at a dotted path, outermost first, and that field.
pub(crate) fn find<'a>(dataset: &'a Dataset, path: &str) -> Result<(Vec<&'a Field>, &'a Field)> {
    let mut above = resolve(&dataset.manifest().schema().fields, &parse_path(dataset, path)?)?;
    let field = above.pop().ok_or_else(|| Error::invalid("the column's path is empty"))?;
    Ok((above, field))
}

pub(super) fn edit(fields: &mut [Field], id: FieldId, change: &mut impl FnMut(&mut Field)) {
    for field in fields {
        if field.id == id { change(field) } else { edit(&mut field.children, id, change) }
    }
}

/// Gives `field` and all below it ids from `next` on.
pub(super) fn number(field: &mut Field, next: &mut i32) -> Result<()> {
    field.id = FieldId(*next);
    *next = next.checked_add(1).ok_or_else(|| Error::invalid("the table has no field id left"))?;
    field.children.iter_mut().try_for_each(|child| number(child, next))
}

/// Refuses a name that a new table could not give a column.
pub(super) fn check_column_name(name: &str) -> Result<()> {
    let lone =
        arrow_schema::Schema::new(vec![arrow_schema::Field::new(name, DataType::Null, true)]);
    Shape::of_table(&lone, FileVersion::default(), 0).map(drop)
}

/// Whether a field below `above` is a map's entry, key or value, which a map cannot do without.
pub(super) fn is_part_of_map(above: &[&Field]) -> bool {
    above.iter().rev().take(2).any(|field| field.logical_type == "map")
}

/// Refuses to change the members of what is stored as one column.
pub(super) fn check_separable(path: &str, above: &[&Field]) -> Result<()> {
    match above.iter().find(|field| field.shape() == FieldShape::Leaf) {
        Some(whole) => Err(Error::invalid(format_args!(
            "column {path:?} is stored as one with the rest of {:?}, and cannot change by itself",
            whole.name
        ))),
        None => Ok(()),
    }
}

/// Adds `new` fields to `schema`, numbered from `next`. One with the name of a struct, or of a list
/// of structs, adds members to that.
pub(super) fn graft(
    schema: &mut Schema,
    new: &[Field],
    version: FileVersion,
    next: &mut i32,
) -> Result<()> {
    graft_members(&mut schema.fields, new, "", version, next)
}

fn graft_members(
    members: &mut Vec<Field>,
    new: &[Field],
    above: &str,
    version: FileVersion,
    next: &mut i32,
) -> Result<()> {
    for new in new {
        let path = format!("{above}{}", new.name);
        match members.iter_mut().find(|member| member.name == new.name) {
            Some(known) => graft_into(known, new, &path, version, next)?,
            None if !above.is_empty()
                && matches!(version, FileVersion::V2_0 | FileVersion::V2_1) =>
            {
                return Err(Error::invalid(format_args!(
                    "column {path:?}: adding a member to a struct needs file version 2.2, \
                     and the table has {version}"
                )));
            }
            None => {
                let mut new = new.clone();
                number(&mut new, next)?;
                members.push(new);
            }
        }
    }
    Ok(())
}

fn graft_into(
    known: &mut Field,
    new: &Field,
    path: &str,
    version: FileVersion,
    next: &mut i32,
) -> Result<()> {
    let alike = known.logical_type == new.logical_type && known.logical_type != "map";
    match (known.shape(), &mut known.children[..], &new.children[..]) {
        (FieldShape::Struct, _, [_, ..]) if alike => {
            graft_members(&mut known.children, &new.children, &format!("{path}."), version, next)
        }
        (FieldShape::List | FieldShape::StructVector, [item], [new]) if alike => {
            graft_into(item, new, path, version, next)
        }
        _ => Err(Error::invalid(format_args!("column {path:?} already exists"))),
    }
}
