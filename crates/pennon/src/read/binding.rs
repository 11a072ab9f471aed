//! Says which of a fragment's files supply each column of a read.
//!
//! A binding fits every fragment whose files hold the same fields in the same columns.

use std::sync::Arc;

use pennon_file::FieldPlan;
use pennon_format::{Field, FieldId, FieldShape, Result};
use pennon_table::{FileColumns, Fragment, LineageColumn};

use super::columns::Column;
use crate::Dataset;

pub(super) struct Binding {
    layout: Vec<Arc<FileColumns>>,
    /// The places, among the fragment's files, of those that are read.
    pub(super) files: Vec<usize>,
    pub(super) columns: Vec<Supply>,
    /// Whether one file has all of every column.
    pub(super) is_plain: bool,
}

/// Where one column comes from.
pub(super) enum Supply {
    Address,
    Lineage(LineageColumn),
    /// The files that hold any of it, by their place in `Binding::files`. Members that none holds
    /// are null.
    Files(Vec<(usize, FieldPlan)>),
}

impl Binding {
    pub(super) fn new(columns: &[Column], table: &Dataset, fragment: &Fragment) -> Result<Self> {
        let layout: Vec<_> = fragment.files().iter().map(|file| file.columns().clone()).collect();
        let (mut files, mut supplies, mut is_plain) = (Vec::new(), Vec::new(), true);
        for column in columns {
            let Column::Stored(field) = column else {
                supplies.push(match column {
                    Column::Lineage(column) => Supply::Lineage(*column),
                    _ => Supply::Address,
                });
                is_plain = false;
                continue;
            };
            let whole_in = layout.iter().position(|file| holds_all(file, field));
            let witnessed;
            let field = match whole_in {
                Some(_) => field,
                None => {
                    let full = table.column(&field.name).filter(|full| full.id == field.id);
                    witnessed = with_witnesses(field, full.unwrap_or(field), &layout);
                    is_plain = false;
                    &witnessed
                }
            };
            let mut parts = Vec::with_capacity(1);
            for (place, file) in layout.iter().enumerate() {
                let column_of = |id| file.column_of(id);
                let plan = if whole_in == Some(place) {
                    FieldPlan::new(field, file.version(), &column_of)?
                } else if let Some(part) = part_in(file, field) {
                    FieldPlan::new(&part, file.version(), &column_of)?
                } else {
                    continue;
                };
                let slot = files.iter().position(|&known| known == place).unwrap_or(files.len());
                files.extend((slot == files.len()).then_some(place));
                parts.push((slot, plan));
            }
            supplies.push(Supply::Files(parts));
        }
        Ok(Self { is_plain: is_plain && files.len() == 1, layout, files, columns: supplies })
    }

    pub(super) fn fits(&self, fragment: &Fragment) -> bool {
        fragment.files().iter().map(|file| file.columns()).eq(&self.layout)
    }
}

fn holds_all(file: &FileColumns, field: &Field) -> bool {
    match field.shape() {
        FieldShape::Leaf => file.column_of(field.id).is_some(),
        _ => field.children.iter().all(|child| holds_all(file, child)),
    }
}

/// `field` with only the leaves that `file` holds, if it holds any.
fn part_in(file: &FileColumns, field: &Field) -> Option<Field> {
    part_with(field, &|leaf| file.column_of(leaf).is_some())
}

/// `field` with only the leaves that are `kept`, if any is.
pub(crate) fn part_with(field: &Field, kept: &dyn Fn(FieldId) -> bool) -> Option<Field> {
    if field.shape() == FieldShape::Leaf {
        return kept(field.id).then(|| field.clone());
    }
    let children: Vec<_> =
        field.children.iter().filter_map(|child| part_with(child, kept)).collect();
    (!children.is_empty()).then(|| field.with_children(children))
}

/// Which structs are null and how long lists are is stored with their leaves. So where no file
/// holds a wanted leaf of a parent, this adds a sibling from the `full` field that one does hold.
fn with_witnesses(wanted: &Field, full: &Field, layout: &[Arc<FileColumns>]) -> Field {
    if wanted.shape() == FieldShape::Leaf {
        return wanted.clone();
    }
    let is_held = |field: &Field| layout.iter().any(|file| part_in(file, field).is_some());
    let widen = |child: &Field| {
        let full = full.children.iter().find(|full| full.id == child.id);
        with_witnesses(child, full.unwrap_or(child), layout)
    };
    let mut children: Vec<_> = wanted.children.iter().map(widen).collect();
    if !children.iter().any(is_held) {
        let readable = |child: &&Field| is_held(child) && !child.walk().any(Field::is_blob);
        children.extend(full.children.iter().find(readable).cloned());
    }
    wanted.with_children(children)
}
