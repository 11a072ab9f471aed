//! Spreads the rows of a top-level field over its columns.

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, GenericListArray, OffsetSizeTrait, UInt64Array, new_empty_array,
};
use arrow_schema::DataType;
use pennon_format::{Error, Field, FieldShape, Result};

use super::encode_page::{self, EndsWriter};
use crate::EncodedPage;
use crate::dictionary::concat_dictionaries;
use crate::packed::holds_bytes;
use crate::settings::Settings;

/// A frame is decompressed whole to read one row, so a compressed page holds about this much.
const FRAME_BYTES: usize = 256 << 10;

/// Encodes one top-level field for version 2.0. It keeps no state, so threads can share it.
#[derive(Debug)]
pub struct ArrayEncoder {
    name: String,
    data_type: DataType,
    level: Level,
}

#[derive(Debug)]
enum Level {
    Leaf(Settings),
    Packed,
    Struct(Vec<ArrayEncoder>),
    List(Box<ArrayEncoder>),
}

impl ArrayEncoder {
    /// Fails, naming the column, if version 2.0 cannot hold the field or a setting makes no sense.
    pub fn new(field: &Field) -> Result<Self> {
        Self::within(field, Settings::default())
    }

    fn within(field: &Field, outer: Settings) -> Result<Self> {
        let data_type = field.data_type()?;
        let level = outer.with(field).and_then(|settings| Level::of(field, &data_type, settings));
        let level = level.map_err(|error| error.within(format_args!("column {:?}", field.name)))?;
        Ok(Self { name: field.name.clone(), data_type, level })
    }

    /// The pages of each of the field's columns, for consecutive rows.
    ///
    /// # Panics
    ///
    /// If a piece is not of the field's type.
    pub fn encode(&self, pieces: &[ArrayRef]) -> Result<Vec<Vec<EncodedPage>>> {
        let mut columns = Vec::new();
        self.encode_into(pieces, &mut columns)?;
        Ok(columns)
    }

    fn encode_child(&self, pieces: &[ArrayRef], columns: &mut Vec<Vec<EncodedPage>>) -> Result<()> {
        self.encode_into(pieces, columns)
            .map_err(|error| error.within(format_args!("column {:?}", self.name)))
    }

    fn encode_into(&self, pieces: &[ArrayRef], columns: &mut Vec<Vec<EncodedPage>>) -> Result<()> {
        if matches!(self.data_type, DataType::Struct(_))
            && pieces.iter().any(|p| p.null_count() > 0)
        {
            return Err(Error::invalid(
                "file version 2.0 cannot hold a null struct; use version 2.2",
            ));
        }
        match &self.level {
            Level::Leaf(settings) => {
                let mut pages = Vec::new();
                self.encode_leaf(pieces, settings, &mut pages)?;
                columns.push(pages);
            }
            Level::Packed => {
                columns.push(vec![encode_page::packed(self.concat(pieces)?.as_struct())?])
            }
            Level::Struct(members) => {
                columns.push(vec![encode_page::structs(pieces.iter().map(Array::len).sum())]);
                for (position, member) in members.iter().enumerate() {
                    let narrowed =
                        pieces.iter().map(|piece| piece.as_struct().column(position).clone());
                    member.encode_child(&narrowed.collect::<Vec<_>>(), columns)?;
                }
            }
            Level::List(item) => {
                let mut ends = EndsWriter::default();
                let items = pieces.iter().map(|piece| match piece.as_list_opt::<i32>() {
                    Some(lists) => split_lists(lists, &mut ends),
                    None => split_lists(piece.as_list::<i64>(), &mut ends),
                });
                let items = items.collect::<Result<Vec<_>>>()?;
                columns.push(vec![encode_page::lists(ends)]);
                item.encode_child(&items, columns)?;
            }
        }
        Ok(())
    }

    /// Entries that do not fit one page are halved: over 2 GiB of them, or more dictionary values
    /// than keys.
    fn encode_leaf(
        &self,
        pieces: &[ArrayRef],
        settings: &Settings,
        pages: &mut Vec<EncodedPage>,
    ) -> Result<()> {
        let encoded = self.concat(pieces).and_then(|all| {
            let size = all.to_data().get_slice_memory_size().unwrap_or(0);
            let framed = settings.general().is_some() && all.as_any_dictionary_opt().is_none();
            let count = if framed { size.div_ceil(FRAME_BYTES).max(1) } else { 1 };
            let step = all.len().div_ceil(count).max(1);
            let page = |start| {
                encode_page::values(&all.slice(start, step.min(all.len() - start)), settings)
            };
            (0..all.len().max(1)).step_by(step).map(page).collect::<Result<Vec<_>>>()
        });
        let halves = match (encoded, pieces) {
            (Ok(encoded), _) => {
                pages.extend(encoded);
                return Ok(());
            }
            (Err(Error::Overflow { .. }), [_, _, ..]) => {
                let (front, back) = pieces.split_at(pieces.len() / 2);
                [front.to_vec(), back.to_vec()]
            }
            (Err(Error::Overflow { .. }), [only]) if only.len() > 1 => {
                let half = only.len() / 2;
                [vec![only.slice(0, half)], vec![only.slice(half, only.len() - half)]]
            }
            (Err(error), _) => return Err(error),
        };
        halves.iter().try_for_each(|half| self.encode_leaf(half, settings, pages))
    }

    fn concat(&self, pieces: &[ArrayRef]) -> Result<ArrayRef> {
        match (pieces, &self.data_type) {
            ([], data_type) => Ok(new_empty_array(data_type)),
            (_, DataType::Dictionary(..)) => concat_dictionaries(pieces),
            ([only], _) => Ok(only.clone()),
            ([first, ..], _)
                if pieces.iter().all(|piece| piece.data_type() == first.data_type()) =>
            {
                let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
                arrow_select::concat::concat(&pieces).map_err(Error::overflow)
            }
            _ => Err(Error::overflow("its batches differ in the names of their children")),
        }
    }
}

impl Level {
    fn of(field: &Field, data_type: &DataType, settings: Settings) -> Result<Self> {
        let child = |child| ArrayEncoder::within(child, settings);
        Ok(match (field.shape(), data_type, &field.children[..]) {
            (FieldShape::Leaf, DataType::Struct(members), [_, ..]) => {
                if let Some(member) = members.iter().find(|member| !holds_bytes(member.data_type()))
                {
                    let (name, data_type) = (member.name(), member.data_type());
                    return Err(Error::invalid(format_args!(
                        "member {name:?} of type {data_type} cannot be packed in file version 2.0"
                    )));
                }
                Self::Packed
            }
            (_, DataType::Struct(_), members) => {
                Self::Struct(members.iter().map(child).collect::<Result<_>>()?)
            }
            (FieldShape::Leaf, ..) => Self::Leaf(settings),
            (_, DataType::List(_) | DataType::LargeList(_), [item]) => {
                Self::List(Box::new(child(item)?))
            }
            _ => {
                return Err(Error::invalid(format_args!(
                    "type {data_type} needs file version 2.2"
                )));
            }
        })
    }
}

/// Adds the lists' ends to `ends`, and returns their items, without any that lie under a null.
fn split_lists<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    ends: &mut EndsWriter,
) -> Result<ArrayRef> {
    let offsets = lists.offsets();
    ends.extend(offsets.lengths(), lists.nulls());
    let Some(nulls) = lists.nulls().filter(|nulls| offsets.has_non_empty_nulls(Some(nulls))) else {
        let (first, last) = (offsets.first().as_usize(), offsets.last().as_usize());
        return Ok(lists.values().slice(first, last - first));
    };
    let position = |row: usize| offsets[row].as_usize() as u64;
    let shown = nulls.valid_slices().flat_map(|(start, end)| position(start)..position(end));
    arrow_select::take::take(lists.values(), &UInt64Array::from_iter_values(shown), None)
        .map_err(Error::invalid)
}
