//! Turns levels back into the validity and the offsets of each layer.

use std::borrow::Cow;

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use pennon_format::{Result, ensure_intact};

use super::{Layer, Layers, Nesting};
use crate::values::grown;
use crate::vectorized;

/// What levels say about one layer of an array.
pub(crate) struct Shape {
    pub(crate) nulls: Option<NullBuffer>,
    /// Only a list has any.
    offsets: Vec<i32>,
}

impl Shape {
    pub(crate) fn offsets(&mut self) -> OffsetBuffer<i32> {
        OffsetBuffer::new(std::mem::take(&mut self.offsets).into())
    }

    pub(crate) fn large_offsets(&self) -> OffsetBuffer<i64> {
        OffsetBuffer::new(self.offsets.iter().map(|&offset| i64::from(offset)).collect())
    }
}

pub(crate) struct ShapeBuilder {
    nesting: Nesting,
    nulls: NullBufferBuilder,
    /// Where each list starts. These never decrease, nor exceed `items`.
    starts: Vec<i32>,
    items: usize,
}

impl ShapeBuilder {
    pub(crate) fn new(nesting: Nesting) -> Self {
        Self { nesting, nulls: NullBufferBuilder::new(0), starts: Vec::new(), items: 0 }
    }

    pub(crate) fn finish(mut self) -> Shape {
        if self.nesting == Nesting::List {
            self.starts.push(self.items as i32);
        }
        Shape { nulls: self.nulls.finish(), offsets: self.starts }
    }

    /// `lists` and `items` mark the entries with a slot in this layer and in the one inside it.
    fn add_lists(&mut self, lists: &BooleanBuffer, items: Option<&BooleanBuffer>) -> Result<()> {
        let base = self.items;
        self.items = grown(base, items.map_or(lists.len(), BooleanBuffer::count_set_bits))?;
        self.starts.reserve(lists.count_set_bits() + 1);
        let Some(items) = items else {
            self.starts.extend(lists.set_indices().map(|entry| (base + entry) as i32));
            return Ok(());
        };
        let (lists, items, mut before) = (lists.bit_chunks(), items.bit_chunks(), base as u32);
        for (mut lists, items) in lists.iter_padded().zip(items.iter_padded()) {
            while lists != 0 {
                let below = (lists - 1) & !lists;
                self.starts.push((before + (items & below).count_ones()) as i32);
                lists &= lists - 1;
            }
            before += items.count_ones();
        }
        Ok(())
    }

    fn add_validity(
        &mut self,
        layer: &Layer,
        def: &[u16],
        slots: Option<&BooleanBuffer>,
        count: usize,
    ) {
        let null_levels = layer.visible - layer.inner_def - u16::from(layer.empty.is_some());
        if def.is_empty() || null_levels == 0 {
            return self.nulls.append_n_non_nulls(count);
        }
        let (inner_def, empty) = (layer.inner_def, layer.empty.unwrap_or(0));
        let is_valid = |level: u16| (level <= inner_def) | (level == empty);
        match slots {
            None => self.nulls.append_buffer(&mask(def, is_valid).into()),
            Some(slots) => {
                slots.set_indices().for_each(|entry| self.nulls.append(is_valid(def[entry])))
            }
        }
    }
}

/// Appends `rows` whole rows with `slots` values to `shapes`, which are the innermost layers of
/// `nestings`. Levels that the layers do without are empty.
pub(crate) fn unravel(
    layers: &Layers,
    nestings: &[Nesting],
    (rep, def): (&[u16], &[u16]),
    (rows, slots): (usize, usize),
    shapes: &mut [ShapeBuilder],
) -> Result<()> {
    let lists = layers.layers.iter().map(|layer| layer.is_list);
    ensure_intact!(
        lists.eq(nestings.iter().map(|nesting| *nesting == Nesting::List)),
        "its layers do not fit the column's type"
    );
    let mut entries = if layers.max_rep > 0 { rep.len() } else { rows };
    let highest = |levels: &[u16]| vectorized!(levels.iter().copied().fold(0, u16::max));
    ensure_intact!(
        (def.is_empty() || def.len() == entries)
            && highest(def) <= layers.max_def
            && highest(rep) <= layers.max_rep
            && rep.first().is_none_or(|first| *first == layers.max_rep)
            && (layers.max_rep == 0 || layers.rows(rep) == rows),
        "its levels do not spell the {rows} rows that were read"
    );

    let (mut rep, mut def) =
        (Cow::from(if layers.max_rep > 0 { rep } else { &[] }), Cow::from(def));
    let mut inner_slots = None;
    for (depth, (layer, shape)) in layers.layers.iter().zip(shapes).enumerate() {
        if let Nesting::Vector(size) = shape.nesting {
            entries = drop_copies(&mut rep, &mut def, entries, layer.rep, size);
        }
        let opens = (layer.rep > 0).then(|| mask(&rep, |level| level >= layer.rep));
        let hides = !def.is_empty() && layer.visible < layers.max_def;
        let own_slots = match (opens, hides.then(|| mask(&def, |level| level <= layer.visible))) {
            (Some(opens), Some(visible)) => Some(&opens & &visible),
            (opens, visible) => opens.or(visible),
        };
        let count = own_slots.as_ref().map_or(entries, BooleanBuffer::count_set_bits);
        ensure_intact!(depth > 0 || count == slots, "its levels need {count} values, not {slots}");
        if let (true, Some(lists)) = (layer.is_list, &own_slots) {
            shape.add_lists(lists, inner_slots.as_ref())?;
        }
        shape.add_validity(layer, &def, own_slots.as_ref(), count);
        inner_slots = own_slots;
    }
    Ok(())
}

/// Keeps the first of each `size` entries that reach out to a fixed-size list of structs, and
/// returns how many that leaves.
fn drop_copies<'a>(
    rep: &mut Cow<'a, [u16]>,
    def: &mut Cow<'a, [u16]>,
    entries: usize,
    min_rep: u16,
    size: usize,
) -> usize {
    if rep.is_empty() && def.is_empty() {
        return entries / size;
    }
    let reaching =
        (0..entries).filter(|&entry| rep.get(entry).is_none_or(|level| *level >= min_rep));
    let kept: Vec<usize> = reaching.step_by(size).collect();
    for levels in [rep, def].into_iter().filter(|levels| !levels.is_empty()) {
        *levels = kept.iter().map(|&entry| levels[entry]).collect();
    }
    kept.len()
}

/// One bit for each level, set where it passes `test`.
#[inline]
pub(super) fn mask(levels: &[u16], test: impl Fn(u16) -> bool) -> BooleanBuffer {
    let (blocks, rest) = levels.as_chunks::<64>();
    let mut words = vec![0; blocks.len() + 1];
    vectorized!(for (word, block) in words.iter_mut().zip(blocks) {
        *word = mask_word(block, &test);
    });
    words[blocks.len()] = mask_word(rest, &test);
    BooleanBuffer::new(Buffer::from_vec(words), 0, levels.len())
}

/// The comparisons run on vectors, and a multiplication gathers each eight of their outcomes.
#[inline(always)]
fn mask_word(levels: &[u16], test: impl Fn(u16) -> bool) -> u64 {
    let mut passed = [0u8; 64];
    passed.iter_mut().zip(levels).for_each(|(passed, &level)| *passed = test(level).into());
    let eights = passed.as_chunks::<8>().0;
    let byte = |at: usize| u64::from_le_bytes(eights[at]).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    (0..8).fold(0, |word, at| word | byte(at) << (8 * at))
}
