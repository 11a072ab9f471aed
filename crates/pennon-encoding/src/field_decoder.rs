//! Lists the leaves of a field, and puts the decoded leaves together again.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, FixedSizeListArray, LargeListArray, ListArray, MapArray, StructArray};
use arrow_schema::{ArrowError, DataType};
use pennon_format::{Error, Field, FieldId, FieldShape, Result};

use crate::Leaf;
use crate::levels::{Nesting, Shape};

/// How a top-level field is made of leaf columns, in versions 2.1 and 2.2.
#[derive(Debug)]
pub struct FieldDecoder {
    root: Node,
    leaves: Vec<LeafPath>,
}

#[derive(Debug)]
enum Node {
    Leaf(usize),
    /// It has at least one child.
    Nested(DataType, Vec<Node>),
}

/// One leaf column, and the fields around it.
#[derive(Debug)]
pub struct LeafPath {
    id: FieldId,
    pub(crate) data_type: DataType,
    /// Leaf first.
    pub(crate) nestings: Vec<Nesting>,
    /// Every leaf repeats the levels of the fields around it. Only the first leaf of each turns
    /// them into Arrow buffers: this one, for this many of `nestings`.
    pub(crate) owned_layers: usize,
}

impl LeafPath {
    /// The leaf's field.
    pub fn id(&self) -> FieldId {
        self.id
    }

    /// What each row adds to a page's length: 1, except below a fixed-size list of structs.
    pub fn entries_per_row(&self) -> u64 {
        self.nestings.iter().fold(1, |entries, nesting| match nesting {
            Nesting::Vector(size) => entries.saturating_mul(*size as u64),
            _ => entries,
        })
    }

    pub(crate) fn has_lists(&self) -> bool {
        self.nestings.contains(&Nesting::List)
    }

    /// The type of the stored values, which for a dictionary is that of its items.
    pub(crate) fn value_type(&self) -> &DataType {
        match &self.data_type {
            DataType::Dictionary(_, values) => values,
            other => other,
        }
    }
}

impl FieldDecoder {
    /// Fails if the field has a type that pennon does not know.
    pub fn new(field: &Field) -> Result<Self> {
        let mut leaves = Vec::new();
        Ok(Self { root: node(field, &[], 0, &mut leaves)?, leaves })
    }

    /// The leaves, in schema order.
    pub fn leaves(&self) -> &[LeafPath] {
        &self.leaves
    }

    /// Builds the field's array. `decode` is called for each leaf in turn, with its position in
    /// [`Self::leaves`], and gives the same rows of each.
    pub fn assemble(
        &self,
        decode: &mut dyn FnMut(usize, &LeafPath) -> Result<Leaf>,
    ) -> Result<ArrayRef> {
        Ok(self.build(&self.root, decode)?.array)
    }

    fn build(
        &self,
        node: &Node,
        decode: &mut dyn FnMut(usize, &LeafPath) -> Result<Leaf>,
    ) -> Result<Leaf> {
        let (data_type, children) = match node {
            Node::Leaf(leaf) => return decode(*leaf, &self.leaves[*leaf]),
            Node::Nested(data_type, children) => (data_type, children),
        };
        let Leaf { array, mut outer } = self.build(&children[0], decode)?;
        let mut arrays = vec![array];
        for child in &children[1..] {
            arrays.push(self.build(child, decode)?.array);
        }
        let shape =
            outer.next().ok_or_else(|| Error::invalid("a leaf was decoded for another field"))?;
        let array = nest(data_type, shape, arrays).map_err(|error| {
            Error::corrupt(format_args!("its columns do not fit together: {error}"))
        })?;
        Ok(Leaf { array, outer })
    }
}

/// `outer` is leaf first, and `field` is the first in `owned` of them.
fn node(
    field: &Field,
    outer: &[Nesting],
    owned: usize,
    leaves: &mut Vec<LeafPath>,
) -> Result<Node> {
    let data_type = field.data_type()?;
    let nesting = match (field.shape(), &data_type) {
        (FieldShape::List, _) => Nesting::List,
        (FieldShape::StructVector, DataType::FixedSizeList(_, size)) => {
            Nesting::Vector(*size as usize)
        }
        _ => Nesting::Item,
    };
    let nestings = [&[nesting], outer].concat();
    if field.shape() == FieldShape::Leaf {
        leaves.push(LeafPath { id: field.id, data_type, nestings, owned_layers: owned + 1 });
        return Ok(Node::Leaf(leaves.len() - 1));
    }
    let children = field.children.iter().enumerate().map(|(position, child)| {
        node(child, &nestings, if position == 0 { owned + 1 } else { 0 }, leaves)
    });
    Ok(Node::Nested(data_type, children.collect::<Result<_>>()?))
}

fn nest(
    data_type: &DataType,
    mut shape: Shape,
    mut children: Vec<ArrayRef>,
) -> Result<ArrayRef, ArrowError> {
    let nulls = shape.nulls.take();
    if let DataType::Struct(members) = data_type {
        return Ok(Arc::new(StructArray::try_new(members.clone(), children, nulls)?));
    }
    let items = children.swap_remove(0);
    Ok(match (data_type.clone(), items.as_struct_opt()) {
        (DataType::List(item), _) => {
            Arc::new(ListArray::try_new(item, shape.offsets(), items, nulls)?)
        }
        (DataType::LargeList(item), _) => {
            Arc::new(LargeListArray::try_new(item, shape.large_offsets(), items, nulls)?)
        }
        (DataType::FixedSizeList(item, size), _) => {
            Arc::new(FixedSizeListArray::try_new(item, size, items, nulls)?)
        }
        (DataType::Map(field, sorted), Some(entries)) => {
            Arc::new(MapArray::try_new(field, shape.offsets(), entries.clone(), nulls, sorted)?)
        }
        (other, _) => return Err(ArrowError::SchemaError(format!("{other} has no children"))),
    })
}
