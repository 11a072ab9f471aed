//! Repetition and definition levels, which spell a leaf's nulls and the lists around it.
//!
//! A page is a run of entries. Definition 0 is a value; any other names the outermost node that
//! is null or empty. Repetition `k` opens a list at each of the `k` innermost list layers.

mod shred;
mod unravel;

use deepsize::{Context, DeepSizeOf};
use pennon_format::pb::encodings21::RepDefLayer as Kind;
use pennon_format::{Result, ensure_intact};

pub(crate) use self::shred::{Descent, Shredded, shred};
pub(crate) use self::unravel::{Shape, ShapeBuilder, unravel};

/// What one layer is in the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// A leaf or a struct.
    Item,
    List,
    /// A fixed-size list of structs. Its entries are each stored this many times.
    Vector(usize),
}

/// The nodes from a page's leaf out to its top-level field. There is at least one.
#[derive(Clone, Debug)]
pub(crate) struct Layers {
    layers: Vec<Layer>,
    /// The repetition level that opens a row: the number of list layers.
    pub(crate) max_rep: u16,
    pub(crate) max_def: u16,
}

impl DeepSizeOf for Layers {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        self.layers.capacity() * size_of::<Layer>()
    }
}

#[derive(Clone, Copy, Debug)]
struct Layer {
    is_list: bool,
    /// The definition levels that this layer claims.
    null: Option<u16>,
    empty: Option<u16>,
    /// The highest definition level of the layers inside this one.
    inner_def: u16,
    /// An entry has a slot in this layer if its levels are at least `rep` and at most `visible`.
    rep: u16,
    visible: u16,
}

impl Layers {
    pub(crate) fn parse(kinds: &[i32]) -> Result<Self> {
        ensure_intact!((1..=256).contains(&kinds.len()), "it has {} layers", kinds.len());
        ensure_intact!(
            kinds.iter().all(|kind| (1..=6).contains(kind)),
            "a layer is of no known kind"
        );
        Ok(Self::new(kinds.iter().map(|&kind| {
            let among = |kinds: &[Kind]| kinds.iter().any(|other| *other as i32 == kind);
            (
                !among(&[Kind::RepdefAllValidItem, Kind::RepdefNullableItem]),
                among(&[
                    Kind::RepdefNullableItem,
                    Kind::RepdefNullableList,
                    Kind::RepdefNullAndEmptyList,
                ]),
                among(&[Kind::RepdefEmptyableList, Kind::RepdefNullAndEmptyList]),
            )
        })))
    }

    /// Takes, leaf first, whether each layer is a list, has nulls and has empty lists.
    fn new(traits: impl Iterator<Item = (bool, bool, bool)>) -> Self {
        let (mut layers, mut max_rep, mut max_def) = (Vec::new(), 0, 0);
        for (is_list, has_null, has_empty) in traits {
            let inner_def = max_def;
            let [null, empty] = [has_null, has_empty].map(|claims| {
                max_def += u16::from(claims);
                claims.then_some(max_def)
            });
            max_rep += u16::from(is_list);
            layers.push(Layer { is_list, null, empty, inner_def, rep: max_rep, visible: 0 });
        }
        let mut visible = max_def;
        for layer in layers.iter_mut().rev() {
            layer.visible = visible;
            visible = if layer.is_list { layer.inner_def } else { visible };
        }
        Self { layers, max_rep, max_def }
    }

    pub(crate) fn to_message(&self) -> Vec<i32> {
        let kind = |layer: &Layer| match (layer.is_list, layer.null, layer.empty) {
            (false, None, _) => Kind::RepdefAllValidItem,
            (false, Some(_), _) => Kind::RepdefNullableItem,
            (true, None, None) => Kind::RepdefAllValidList,
            (true, Some(_), None) => Kind::RepdefNullableList,
            (true, None, Some(_)) => Kind::RepdefEmptyableList,
            (true, Some(_), Some(_)) => Kind::RepdefNullAndEmptyList,
        };
        self.layers.iter().map(|layer| kind(layer).into()).collect()
    }

    /// Entries up to this definition level own a value slot, even if they are null.
    pub(crate) fn max_visible(&self) -> u16 {
        self.layers[0].visible
    }

    /// The definition level of a null leaf, if the page can have one.
    pub(crate) fn null_leaf(&self) -> Option<u16> {
        self.layers[0].null
    }

    /// The value slots of the entries with these definition levels.
    pub(crate) fn slots(&self, def: &[u16]) -> usize {
        let max_visible = self.max_visible();
        count(def, |level| level <= max_visible)
    }

    /// The rows that open among the entries with these repetition levels.
    pub(crate) fn rows(&self, rep: &[u16]) -> usize {
        count(rep, |level| level == self.max_rep)
    }
}

/// Counts in 16 bits, which fills vector registers four times better than `Iterator::count`.
#[inline]
fn count(levels: &[u16], test: impl Fn(u16) -> bool) -> usize {
    let in_block = |block: &[u16]| block.iter().map(|&level| u16::from(test(level))).sum::<u16>();
    levels.chunks(1 << 15).map(|block| usize::from(in_block(block))).sum()
}

/// The position of the level that passes `test` after `skip` others have.
#[inline]
pub(crate) fn nth_position(
    levels: &[u16],
    mut skip: usize,
    test: impl Fn(u16) -> bool,
) -> Option<usize> {
    let mut start = 0;
    for block in levels.as_chunks::<32>().0 {
        let Some(left) = skip.checked_sub(count(block, &test)) else { break };
        (skip, start) = (left, start + block.len());
    }
    (start..levels.len()).filter(|&position| test(levels[position])).nth(skip)
}
