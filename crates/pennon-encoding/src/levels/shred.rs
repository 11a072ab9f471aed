//! Takes nested Arrow arrays apart into one leaf's levels and value slots.
//!
//! Which definition levels a page needs is known only at the end, so entries carry provisional
//! codes until then: `2 * layer + 1` for a null and `2 * layer + 2` for an empty list.
//!
//! Nulls and empty lists cannot be predicted, so no loop over entries branches on them.

use std::hint::select_unpredictable;
use std::iter::repeat_n;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait, new_empty_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;
use pennon_format::{Error, Result};

use super::Layers;
use super::unravel::mask;
use crate::dictionary::concat_dictionaries;
use crate::values::is_memberless;

/// One step from a field towards a leaf.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Descent {
    /// Into this member of a struct.
    Member(usize),
    List,
    /// Into the structs of a fixed-size list of this size.
    Vector(usize),
}

pub(crate) struct Shredded {
    /// One value for each slot.
    pub(crate) values: ArrayRef,
    /// The slots that are null, be it through an enclosing struct.
    pub(crate) nulls: Option<NullBuffer>,
    /// Each is empty if the layers need no such level.
    pub(crate) rep: Vec<u16>,
    pub(crate) def: Vec<u16>,
    pub(crate) layers: Layers,
}

impl Shredded {
    pub(crate) fn entries(&self) -> usize {
        if self.rep.is_empty() { self.values.len() } else { self.rep.len() }
    }

    /// The length of the page.
    pub(crate) fn rows(&self) -> usize {
        if self.rep.is_empty() { self.values.len() } else { self.layers.rows(&self.rep) }
    }
}

/// The entries of one piece, as far down as the walk has come.
struct Entries {
    len: usize,
    /// Empty without lists.
    rep: Vec<u16>,
    /// Empty while every entry is valid.
    def: Vec<u16>,
    /// Entries with a code below this own a slot of the current array.
    invisible_from: u16,
    slots: Vec<Range<usize>>,
}

/// Shreds the leaf at the end of `path`. There is at least one piece.
pub(crate) fn shred(pieces: &[ArrayRef], path: &[Descent]) -> Result<Shredded> {
    let lists = path.iter().filter(|step| matches!(step, Descent::List)).count() as u16;
    let mut used = vec![false; 2 * path.len() + 3];
    let (mut rep, mut def, mut len, mut slices) = (Vec::new(), Vec::new(), 0, Vec::new());
    let mut leaf_type = DataType::Null;
    for piece in pieces {
        let (entries, leaf) = walk(piece, path, lists, &mut used)?;
        append(&mut rep, entries.rep);
        if !entries.def.is_empty() {
            def.resize(len, 0);
            append(&mut def, entries.def);
        }
        len += entries.len;
        slices.extend(entries.slots.iter().map(|slots| leaf.slice(slots.start, slots.len())));
        leaf_type = leaf.data_type().clone();
    }

    let is_list = |layer: usize| layer > 0 && matches!(path[path.len() - layer], Descent::List);
    let traits = (0..=path.len()).map(|layer| {
        // pylance's filters see a member of a null struct as null only if its own layer can be.
        let in_null_struct = (layer + 1..=path.len())
            .take_while(|outer| matches!(path[path.len() - outer], Descent::Member(_)))
            .any(|outer| used[2 * outer + 1]);
        let (has_null, has_empty) = (used[2 * layer + 1] || in_null_struct, used[2 * layer + 2]);
        // pylance miscounts a list layer that claims no level if an item layer outside it does.
        let null_outside =
            (layer + 1..=path.len()).any(|outer| !is_list(outer) && used[2 * outer + 1]);
        (is_list(layer), has_null, has_empty || (is_list(layer) && !has_null && null_outside))
    });
    let layers = Layers::new(traits);
    let mut nulls = None;
    if !def.is_empty() {
        let claimed = layers.layers.iter().flat_map(|layer| [layer.null, layer.empty]);
        let levels: Vec<u16> =
            [0].into_iter().chain(claimed.map(Option::unwrap_or_default)).collect();
        def.resize(len, 0);
        if (0..).zip(&levels).any(|(code, level)| used[usize::from(code)] && code != *level) {
            def.iter_mut().for_each(|code| *code = levels[usize::from(*code)]);
        }
        nulls = slot_nulls(&def, &layers);
    }
    Ok(Shredded { values: concat(&slices, &leaf_type)?, nulls, rep, def, layers })
}

fn append(all: &mut Vec<u16>, more: Vec<u16>) {
    if all.is_empty() { *all = more } else { all.extend(more) }
}

fn slot_nulls(def: &[u16], layers: &Layers) -> Option<NullBuffer> {
    match layers.max_visible() {
        0 => None,
        max if max == layers.max_def => Some(mask(def, |level| level == 0).into()),
        max => {
            let (mut visible, mut count) = (vec![0; def.len()], 0);
            for &level in def {
                visible[count] = level;
                count += usize::from(level <= max);
            }
            Some(mask(&visible[..count], |level| level == 0).into())
        }
    }
}

fn concat(slices: &[ArrayRef], data_type: &DataType) -> Result<ArrayRef> {
    match (slices, data_type) {
        ([], _) => Ok(new_empty_array(data_type)),
        ([only], _) => Ok(only.clone()),
        _ if is_memberless(data_type) => {
            let len = slices.iter().map(|slice| slice.len()).sum();
            Ok(std::sync::Arc::new(arrow_array::StructArray::new_empty_fields(len, None)))
        }
        (_, DataType::Dictionary(..)) => concat_dictionaries(slices),
        _ => {
            let slices: Vec<&dyn Array> = slices.iter().map(AsRef::as_ref).collect();
            arrow_select::concat::concat(&slices).map_err(Error::invalid)
        }
    }
}

fn walk(
    piece: &ArrayRef,
    path: &[Descent],
    lists: u16,
    used: &mut [bool],
) -> Result<(Entries, ArrayRef)> {
    let len = piece.len();
    let rep = if lists > 0 { vec![lists; len] } else { Vec::new() };
    let slots = std::iter::once(0..len).collect();
    let mut entries = Entries { len, rep, def: Vec::new(), invisible_from: u16::MAX, slots };
    let (mut array, mut list_level) = (piece.clone(), lists);
    for (step, layer) in path.iter().zip((1..=path.len() as u16).rev()) {
        let null = 2 * layer + 1;
        let nulls = array.nulls();
        array = match step {
            Descent::Member(member) => {
                used[usize::from(null)] |= entries.mark_nulls(nulls, null);
                array.as_struct().column(*member).clone()
            }
            Descent::Vector(size) => {
                used[usize::from(null)] |= entries.mark_nulls(nulls, null);
                entries.repeat(*size);
                array.as_fixed_size_list().values().clone()
            }
            Descent::List => {
                list_level -= 1;
                if let Some(list) = array.as_list_opt::<i32>() {
                    entries.open_lists(list.offsets(), nulls, null, list_level, used);
                    list.values().clone()
                } else if let Some(list) = array.as_list_opt::<i64>() {
                    entries.open_lists(list.offsets(), nulls, null, list_level, used);
                    list.values().clone()
                } else {
                    entries.open_lists(array.as_map().offsets(), nulls, null, list_level, used);
                    std::sync::Arc::new(array.as_map().entries().clone())
                }
            }
        };
    }
    used[1] |= entries.mark_nulls(array.logical_nulls().as_ref(), 1);
    if used[1] && is_memberless(array.data_type()) {
        return Err(Error::invalid("the Lance format cannot hold a null struct without members"));
    }
    Ok((entries, array))
}

impl Entries {
    /// Gives `code` to the valid entries whose slot is null. Returns whether there were any.
    fn mark_nulls(&mut self, nulls: Option<&NullBuffer>, code: u16) -> bool {
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return false };
        let mut valid = BooleanBufferBuilder::new(self.len);
        self.slots
            .iter()
            .for_each(|slots| valid.append_buffer(&nulls.inner().slice(slots.start, slots.len())));
        let null: BooleanBuffer = !&valid.finish();
        if null.count_set_bits() == 0 {
            return false;
        }
        self.def.resize(self.len, 0);
        let mut marked = false;
        let mut mark = |def: &mut u16, is_null: bool| {
            let marks = is_null & (*def == 0);
            marked |= marks;
            *def |= u16::from(marks) * code;
        };
        if null.len() == self.len {
            null.set_indices().for_each(|entry| mark(&mut self.def[entry], true));
        } else {
            let (mut slot, last) = (0, null.len() - 1);
            for def in &mut self.def {
                let is_null = null.value(slot.min(last));
                slot += usize::from(*def < self.invisible_from);
                mark(def, is_null);
            }
        }
        marked
    }

    /// Stores each entry `times` times.
    fn repeat(&mut self, times: usize) {
        for levels in [&mut self.rep, &mut self.def] {
            *levels = levels.iter().flat_map(|&level| repeat_n(level, times)).collect();
        }
        self.len *= times;
        self.slots.iter_mut().for_each(|slots| *slots = slots.start * times..slots.end * times);
    }

    /// Replaces each entry that is a list with items by one entry for each item. All but the
    /// first get the repetition level `going_on`.
    fn open_lists<O: OffsetSizeTrait>(
        &mut self,
        offsets: &[O],
        nulls: Option<&NullBuffer>,
        null: u16,
        going_on: u16,
        used: &mut [bool],
    ) {
        let items = |slots: &Range<usize>| (offsets[slots.end] - offsets[slots.start]).as_usize();
        let mut rep = vec![going_on; self.len + self.slots.iter().map(items).sum::<usize>()];
        let mut lists = Vec::with_capacity(self.len + 1);
        for slots in &self.slots {
            let is_valid = |slot| nulls.is_none_or(|nulls| nulls.is_valid(slot));
            lists.extend(slots.clone().map(|at| (offsets[at], offsets[at + 1], is_valid(at))));
        }
        // Entries without a slot look at the next list, and may come last.
        lists.push(Default::default());

        let (mut def, mut len, mut next, mut codes) = (vec![0; rep.len()], 0, 0, 0);
        let (mut inner, mut run) = (Vec::new(), 0..0);
        for entry in 0..self.len {
            let (code, (start, end, valid)) =
                (self.def.get(entry).copied().unwrap_or(0), lists[next]);
            next += usize::from(code < self.invisible_from);
            let (start, end) = (start.as_usize(), end.as_usize());
            let opens = (code == 0) & valid & (start < end);
            if opens & (start != run.end) {
                inner.push(std::mem::replace(&mut run, start..start));
            }
            run.end = select_unpredictable(opens, end, run.end);
            let code = select_unpredictable(opens | (code > 0), code, null + u16::from(valid));
            (rep[len], def[len], used[usize::from(code)]) = (self.rep[entry], code, true);
            len += select_unpredictable(opens, end - start, 1);
            codes |= code;
        }
        inner.push(run);
        inner.retain(|run| !run.is_empty());
        rep.truncate(len);
        def.truncate(if codes == 0 { 0 } else { len });
        *self = Self { len, rep, def, invisible_from: null, slots: inner };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::ListArray;
    use arrow_array::types::Int16Type;

    use super::*;

    #[test]
    fn lists_get_the_levels_that_the_format_prescribes() {
        let rows = [Some(vec![Some(1), Some(2)]), None, Some(vec![]), Some(vec![None, Some(5)])];
        let array: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int16Type, _, _>(rows));
        let shredded = shred(&[array.slice(0, 1), array.slice(1, 3)], &[Descent::List]).unwrap();
        assert_eq!(shredded.layers.to_message(), [3, 6]);
        assert_eq!(shredded.rep, [1, 0, 1, 1, 1, 0]);
        assert_eq!(shredded.def, [0, 0, 2, 3, 1, 0]);
        assert_eq!(shredded.nulls.unwrap(), NullBuffer::from(vec![true, true, false, true]));
    }
}
