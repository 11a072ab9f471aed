//! Turns rows of a top-level field into pages of version 2.1 or 2.2, picking each page's layout.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use pennon_format::{Error, Field, FieldShape, FileVersion, Result};

use crate::choose::Chooser;
use crate::codec::Codec;
use crate::levels::{Descent, Shredded, shred};
use crate::miniblock::MiniBlockValues;
use crate::settings::Settings;
use crate::stream::Stream;
use crate::values::is_memberless;
use crate::{EncodedPage, constant, fullzip, miniblock, packed};

/// Fixed-width values from this size on are zipped: a row is then found by arithmetic, and a scan
/// copies nothing.
const ZIP_FIXED_BYTES: usize = 256;
/// Text from this mean length on is zipped. Shorter text shares a chunk at no cost to a take.
const ZIP_MEAN_BYTES: usize = 1024;
/// Two values this long still fit the 32 KiB chunk of version 2.1.
const MAX_CHUNKED_BYTES: usize = 12 << 10;

/// Encodes one top-level field. It keeps no state, so threads can share it.
#[derive(Debug)]
pub struct FieldEncoder {
    version: FileVersion,
    leaves: Vec<LeafEncoder>,
}

#[derive(Debug)]
struct LeafEncoder {
    path: Vec<Descent>,
    settings: Settings,
}

impl FieldEncoder {
    /// Fails, naming the column, if `version` cannot hold the field or a setting makes no sense.
    pub fn new(field: &Field, version: FileVersion) -> Result<Self> {
        let mut encoder = Self { version, leaves: Vec::new() };
        encoder.add_leaves(field, Vec::new(), Settings::default())?;
        Ok(encoder)
    }

    fn add_leaves(&mut self, field: &Field, path: Vec<Descent>, outer: Settings) -> Result<()> {
        let blame = |error: Error| error.within(format_args!("column {:?}", field.name));
        let (data_type, settings) = (field.data_type()?, outer.with(field).map_err(blame)?);
        let shape = field.shape();
        if self.version < FileVersion::V2_2
            && (shape == FieldShape::StructVector || matches!(data_type, DataType::Map(..)))
        {
            return Err(blame(Error::invalid(format_args!(
                "type {data_type} needs file version 2.2"
            ))));
        }
        if shape == FieldShape::Leaf {
            if let DataType::Struct(members) = &data_type {
                // pylance does not support it.
                if members.is_empty() && path.iter().any(|step| !matches!(step, Descent::Member(_)))
                {
                    return Err(blame(Error::invalid(
                        "only file version 2.0 can hold a struct without members inside a list",
                    )));
                }
                packed::check(members, self.version).map_err(blame)?;
            }
            self.leaves.push(LeafEncoder { path, settings });
            return Ok(());
        }
        for (position, child) in field.children.iter().enumerate() {
            let step = match data_type {
                DataType::Struct(_) => Descent::Member(position),
                DataType::FixedSizeList(_, size) => Descent::Vector(size as usize),
                _ => Descent::List,
            };
            self.add_leaves(child, [&path[..], &[step]].concat(), settings).map_err(blame)?;
        }
        Ok(())
    }

    /// The pages of each of the field's columns, as a rule one each, for consecutive rows.
    ///
    /// # Panics
    ///
    /// If a piece is not of the field's type.
    pub fn encode(&self, pieces: &[ArrayRef]) -> Result<Vec<Vec<EncodedPage>>> {
        let encode = |leaf| {
            let mut pages = Vec::new();
            self.encode_rows(leaf, pieces, &mut pages).map(|()| pages)
        };
        self.leaves.iter().map(encode).collect()
    }

    /// Rows that do not fit one page are halved: those with more dictionary values than keys, and
    /// those with more empty lists between two values than a chunk can count.
    fn encode_rows(
        &self,
        leaf: &LeafEncoder,
        pieces: &[ArrayRef],
        pages: &mut Vec<EncodedPage>,
    ) -> Result<()> {
        let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
        if rows == 0 {
            return Ok(());
        }
        match shred(pieces, &leaf.path)
            .and_then(|shredded| self.encode_page(&shredded, &leaf.settings, rows == 1))
        {
            Ok(Some(page)) => {
                pages.push(EncodedPage { entries_per_row: page.rows / rows as u64, ..page })
            }
            Err(error) if rows == 1 || !matches!(error, Error::Overflow { .. }) => {
                return Err(error);
            }
            _ => {
                let (mut halves, mut wanted) = ([Vec::new(), Vec::new()], rows / 2);
                for piece in pieces {
                    let front = wanted.min(piece.len());
                    halves[0].extend((front > 0).then(|| piece.slice(0, front)));
                    halves[1].extend(
                        (front < piece.len()).then(|| piece.slice(front, piece.len() - front)),
                    );
                    wanted -= front;
                }
                halves.iter().try_for_each(|half| self.encode_rows(leaf, half, pages))?;
            }
        }
        Ok(())
    }

    /// `None` asks for fewer rows, and so is never the answer for a `single_row`.
    fn encode_page(
        &self,
        shredded: &Shredded,
        settings: &Settings,
        single_row: bool,
    ) -> Result<Option<EncodedPage>> {
        let (array, nulls) = (&shredded.values, shredded.nulls.as_ref());
        if nulls.map_or(0, |nulls| nulls.null_count()) == array.len()
            || is_memberless(array.data_type())
        {
            return constant::encode_nulls(shredded, self.version).map(Some);
        }
        let chooser = Chooser { settings, sparse: shredded.entries() > 8 * array.len() };
        let zip = |mut values: Stream| {
            let codec = chooser.full_zip(&mut values)?;
            fullzip::encode(shredded, &codec, &values).map(Some)
        };
        let chunk_or =
            |values: MiniBlockValues, last_resort: &dyn Fn() -> Result<Option<EncodedPage>>| {
                match miniblock::encode(shredded, &values, self.version)? {
                    None if single_row => last_resort(),
                    page => Ok(page),
                }
            };

        if let Some(dictionary) = array.as_any_dictionary_opt() {
            let items = Stream::of(dictionary.values(), dictionary.values().nulls())?;
            let Stream::Fixed(keys) = Stream::of(dictionary.keys(), nulls)? else {
                return Err(Error::invalid("a dictionary's keys are not integers"));
            };
            return chunk_or(chooser.indexed(items, keys)?, &|| {
                // pylance reads a dictionary column from chunks only.
                Err(Error::invalid(
                    "a row has too many null or empty lists in a run for a dictionary; \
                     cast the dictionary to its values",
                ))
            });
        }
        if let Some(members) = array.as_struct_opt() {
            let (codec, stream) = packed::pack(members, nulls)?;
            let zip = || fullzip::encode(shredded, &codec, &stream).map(Some);
            if matches!(codec, Codec::VariablePacked { .. }) {
                return zip();
            }
            return chunk_or(chooser.as_given(codec.clone(), stream.clone()), &zip);
        }

        let values = Stream::of(array, nulls)?;
        if self.version >= FileVersion::V2_2
            && let Some(page) = constant::encode_value(shredded, &values)
        {
            return Ok(Some(page));
        }
        let dictionary =
            if settings.full_zip == Some(true) { None } else { chooser.dictionary(&values)? };
        let chunked = match dictionary {
            Some(indices) => indices,
            None if should_zip(&values, settings) => return zip(values),
            None => chooser.mini_block(values.clone())?,
        };
        chunk_or(chunked, &|| zip(values.clone()))
    }
}

fn should_zip(values: &Stream, settings: &Settings) -> bool {
    let mean = values.plain_size(0..values.len()) / values.len();
    let (longest, wide) = match values {
        Stream::Variable(values) => (values.longest(), mean >= ZIP_MEAN_BYTES),
        _ => (mean, mean >= ZIP_FIXED_BYTES),
    };
    values.framing().is_some() && (settings.full_zip.unwrap_or(wide) || longest > MAX_CHUNKED_BYTES)
}
