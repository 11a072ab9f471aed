//! Brings the values of an earlier version into the shape of a later one's schema.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, GenericListArray, OffsetSizeTrait, StructArray, new_null_array,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, FieldRef};
use pennon_format::{Field, FieldId};
use pennon_table::Manifest;

use crate::history::{History, Version};
use crate::names;
use crate::{Dataset, Result};

/// For the path of each field of the later version, the name of the earlier field that it
/// continues.
pub(super) struct Ancestry(HashMap<Vec<String>, String>);

impl Ancestry {
    /// A field continues the one that it was renamed from, or else its namesake.
    pub(super) async fn trace(old: &Dataset, new: &Dataset) -> Result<Self> {
        let before: HashMap<_, _> =
            old.manifest().schema().walk().map(|it| (it.id, &it.name)).collect();
        let mut renamed: Vec<FieldId> = (new.manifest().schema().walk())
            .filter(|field| before.get(&field.id).is_some_and(|name| **name != field.name))
            .map(|field| field.id)
            .collect();
        if !renamed.is_empty() {
            // An id may also have been given to another field, after a drop or by an overwrite.
            let (history, mut earlier) =
                (History::require(new.store()).await?, old.0.version.clone());
            let between = old.version() + 1..=new.version();
            for &number in history.versions.iter().filter(|number| between.contains(number)) {
                let Some(next) = Version::load(new.store(), history.naming, number).await? else {
                    continue;
                };
                renamed.retain(|&id| continues(&earlier.manifest, &next.manifest, id));
                earlier = next;
            }
        }
        let mut this = Self(HashMap::new());
        let (old, new) = (old.manifest().schema(), new.manifest().schema());
        this.add(&old.fields, &new.fields, &[], &renamed);
        Ok(this)
    }

    fn add(&mut self, old: &[Field], new: &[Field], above: &[String], renamed: &[FieldId]) {
        let namesakes = names::by_name(old);
        for field in new {
            let former = match renamed.contains(&field.id) {
                true => old.iter().find(|old| old.id == field.id),
                false => {
                    namesakes.get(&*field.name).copied().filter(|old| !renamed.contains(&old.id))
                }
            };
            if let Some(former) = former {
                let path = [above, std::slice::from_ref(&field.name)].concat();
                self.add(&former.children, &field.children, &path, renamed);
                self.0.insert(path, former.name.clone());
            }
        }
    }

    pub(super) fn former_name(&self, path: &[String]) -> Option<&str> {
        self.0.get(path).map(String::as_str)
    }
}

fn name_of(manifest: &Manifest, id: FieldId) -> Option<&str> {
    manifest.schema().walk().find(|field| field.id == id).map(|field| &*field.name)
}

/// Whether `id` names the same field in both. A commit that renames adds no rows.
fn continues(earlier: &Manifest, later: &Manifest, id: FieldId) -> bool {
    let is_overwrite =
        earlier.version() + 1 == later.version() && earlier.next_row_id() != later.next_row_id();
    name_of(later, id).is_some_and(|name| Some(name) == name_of(earlier, id) || !is_overwrite)
}

/// The earlier values of the field at `path`, as its later type.
pub(super) fn convert(
    array: &ArrayRef,
    to: &DataType,
    path: &mut Vec<String>,
    ancestry: &Ancestry,
) -> Result<ArrayRef, ArrowError> {
    match (array.data_type(), to) {
        (DataType::Struct(_), DataType::Struct(members)) => {
            let member = |member: &FieldRef| {
                path.push(member.name().clone());
                let former = ancestry.former_name(path);
                let converted = match former.and_then(|name| array.as_struct().column_by_name(name))
                {
                    Some(values) => convert(values, member.data_type(), path, ancestry),
                    None => Ok(new_null_array(member.data_type(), array.len())),
                };
                path.pop();
                converted
            };
            let (arrays, nulls) =
                (members.iter().map(member).collect::<Result<_, _>>()?, array.nulls().cloned());
            Ok(Arc::new(StructArray::try_new_with_length(
                members.clone(),
                arrays,
                nulls,
                array.len(),
            )?))
        }
        (DataType::List(_), DataType::List(item)) => {
            convert_list::<i32>(array, item, path, ancestry)
        }
        (DataType::LargeList(_), DataType::LargeList(item)) => {
            convert_list::<i64>(array, item, path, ancestry)
        }
        _ => cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }),
    }
}

fn convert_list<O: OffsetSizeTrait>(
    array: &ArrayRef,
    item: &FieldRef,
    path: &mut Vec<String>,
    ancestry: &Ancestry,
) -> Result<ArrayRef, ArrowError> {
    let list = array.as_list::<O>();
    path.push(item.name().clone());
    let items = convert(list.values(), item.data_type(), path, ancestry);
    path.pop();
    let (offsets, nulls) = (list.offsets().clone(), list.nulls().cloned());
    Ok(Arc::new(GenericListArray::try_new(item.clone(), offsets, items?, nulls)?))
}
