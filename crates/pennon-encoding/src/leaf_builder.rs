//! Gathers what the pages of one column decode to.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use pennon_format::Result;
use smallvec::SmallVec;

use crate::LeafPath;
use crate::codec::Scratch;
use crate::dictionary::{Dictionary, Keys};
use crate::levels::{Layers, Shape, ShapeBuilder, unravel};
use crate::values::{FixedValues, Values, grown};

/// The output of reading one leaf column, page after page.
pub struct LeafBuilder<'a> {
    pub(crate) path: &'a LeafPath,
    pub(crate) values: Values,
    /// For a column of Arrow dictionaries. `values` then only passes through.
    keys: Option<Keys>,
    shapes: SmallVec<[ShapeBuilder; 1]>,
    /// Of the page in hand.
    pub(crate) rep: Levels,
    pub(crate) def: Levels,
    pub(crate) scratch: Scratch,
}

/// A finished leaf column, for [`FieldDecoder::assemble`](crate::FieldDecoder::assemble).
pub struct Leaf {
    pub(crate) array: ArrayRef,
    /// Of the fields around it that it is the first leaf of, from the inside out.
    pub(crate) outer: std::vec::IntoIter<Shape>,
}

/// 16-bit values in the form that codecs decode into.
pub(crate) struct Levels(pub(crate) Values);

impl Levels {
    pub(crate) fn new() -> Self {
        Self(Values::Fixed(FixedValues::new(2)))
    }

    pub(crate) fn fixed(&mut self) -> &mut FixedValues {
        let Values::Fixed(levels) = &mut self.0 else { unreachable!("made as fixed-width values") };
        levels
    }

    pub(crate) fn get(&mut self) -> &[u16] {
        self.fixed().typed()
    }

    pub(crate) fn append(&mut self, levels: &[u16]) -> Result<()> {
        self.fixed().append(bytemuck::cast_slice(levels))
    }
}

impl<'a> LeafBuilder<'a> {
    /// Starts a column that will get `rows` rows of its top-level field.
    pub fn new(path: &'a LeafPath, rows: u64) -> Result<Self> {
        let entries = rows.saturating_mul(path.entries_per_row());
        let entries = grown(0, usize::try_from(entries).unwrap_or(usize::MAX))?;
        let keys = matches!(path.data_type, DataType::Dictionary(..)).then(Keys::default);
        let mut values = Values::new(path.value_type())?;
        if keys.is_none() && !path.has_lists() {
            values.expect(entries);
        }
        let shapes =
            path.nestings[..path.owned_layers].iter().copied().map(ShapeBuilder::new).collect();
        let (rep, def, scratch) = (Levels::new(), Levels::new(), Scratch::default());
        Ok(Self { path, values, keys, shapes, rep, def, scratch })
    }

    /// The array, with the shapes of the fields around it.
    pub fn finish(self) -> Result<Leaf> {
        let mut shapes = self.shapes.into_iter().map(ShapeBuilder::finish);
        let nulls = shapes.next().and_then(|own| own.nulls);
        let outer = shapes.collect::<Vec<_>>().into_iter();
        let array = match self.keys {
            Some(keys) => keys.finish(&self.path.data_type, nulls)?,
            None => self.values.finish(&self.path.data_type, nulls)?,
        };
        Ok(Leaf { array, outer })
    }

    /// Has `decode` append the levels and values of `rows` rows, and checks that it did.
    pub(crate) fn add_page(
        &mut self,
        layers: &Layers,
        rows: u64,
        decode: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (before, rows) = (self.slots(), rows as usize);
        for levels in [&mut self.rep, &mut self.def] {
            levels.fixed().clear();
            levels.0.expect(rows);
        }
        decode(self)?;
        if let (Some(keys), 1..) = (&mut self.keys, self.values.len()) {
            let plain = std::mem::replace(&mut self.values, Values::new(self.path.value_type())?);
            keys.add_plain(plain.finish(self.path.value_type(), None)?)?;
        }
        let counts = (rows, self.slots() - before);
        unravel(
            layers,
            &self.path.nestings,
            (self.rep.get(), self.def.get()),
            counts,
            &mut self.shapes,
        )
    }

    /// Appends the items of `dictionary` that `indices` name.
    pub(crate) fn add_items(
        &mut self,
        dictionary: &Dictionary,
        indices: &FixedValues,
    ) -> Result<()> {
        dictionary.check(self.path.value_type(), indices)?;
        match &mut self.keys {
            Some(keys) => keys.add(dictionary, indices),
            None => dictionary.gather(indices, &mut self.values),
        }
    }

    /// Says that the page in hand adds about this many slots and entries.
    pub(crate) fn expect_more(&mut self, slots: usize) {
        if self.keys.is_none() {
            self.values.expect(self.values.len().saturating_add(slots));
        }
        self.rep.0.expect(slots);
    }

    fn slots(&self) -> usize {
        self.keys.as_ref().map_or(self.values.len(), Keys::len)
    }
}
