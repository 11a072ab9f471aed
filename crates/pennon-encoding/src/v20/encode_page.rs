//! Lays the entries of one column out as a page.

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, StructArray, new_null_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_schema::DataType;
use pennon_format::pb::encodings as pb;
use pennon_format::pb::encodings::array_encoding::ArrayEncoding as Kind;
use pennon_format::pb::encodings::nullable::{self, Nullability};
use pennon_format::{Error, Result};
use prost::Message;

use super::fetch::BLOCK;
use super::fixed::copy_strided;
use crate::codec::fsst::Coder;
use crate::codec::general::Compression;
use crate::codec::with_word;
use crate::settings::{Requested, Settings};
use crate::stream::{FixedStream, Stream, VariableStream};
use crate::{EncodedBuffer, EncodedPage, Grain, dictionary};

/// Fewer strings than this gain nothing from a dictionary.
const MIN_DICTIONARY_ENTRIES: usize = 100;

/// The page of a column that has no columns below it.
pub(super) fn values(array: &dyn Array, settings: &Settings) -> Result<EncodedPage> {
    let mut page = PageWriter::default();
    let root = match array.as_any_dictionary_opt() {
        Some(dictionary) => page.dictionary(dictionary)?,
        None => page.array(array, settings)?,
    };
    Ok(page.finish(array.len(), root))
}

pub(super) fn structs(entries: usize) -> EncodedPage {
    PageWriter::default().finish(entries, Kind::Struct(pb::SimpleStruct {}))
}

pub(super) fn lists(ends: EndsWriter) -> EncodedPage {
    let (mut page, entries, num_items) = (PageWriter::default(), ends.ends.len(), ends.total);
    let (offsets, null_offset_adjustment) = page.ends(ends);
    let list = pb::List { offsets: boxed(offsets), null_offset_adjustment, num_items };
    page.finish(entries, Kind::List(Box::new(list)))
}

/// The page of a struct without nulls, whose members all have a fixed width in bytes.
pub(super) fn packed(array: &StructArray) -> Result<EncodedPage> {
    /// The bytes of all values, the width of each, and the description of one.
    fn flatten(array: &dyn Array) -> Option<(Buffer, usize, Kind)> {
        if array.null_count() > 0 {
            return None;
        }
        if let Some(vectors) = array.as_fixed_size_list_opt() {
            let (size, (bytes, width, items)) =
                (vectors.value_length() as usize, flatten(vectors.values())?);
            return Some((bytes, width * size, no_nulls(vector(size, items))));
        }
        let Ok(Stream::Fixed(FixedStream { width, bytes })) = Stream::of(array, None) else {
            return None;
        };
        Some((bytes, width, no_nulls(flat(8 * width, 0, None))))
    }
    let members = array.fields().iter().zip(array.columns()).map(|(field, member)| {
        let name = field.name();
        flatten(member).ok_or_else(|| {
            Error::invalid(format_args!(
                "member {name:?} has nulls, which a packed struct cannot hold"
            ))
        })
    });
    let members = members.collect::<Result<Vec<_>>>()?;
    let stride = members.iter().map(|(_, width, _)| width).sum();
    let (mut rows, mut position, mut inner) = (vec![0; array.len() * stride], 0, Vec::new());
    for (bytes, width, description) in members {
        copy_strided(&bytes, width, rows.get_mut(position..).unwrap_or_default(), stride, width);
        position += width;
        inner.push(pb::ArrayEncoding { array_encoding: Some(description) });
    }
    let mut page = PageWriter::default();
    let buffer = Some(pb::Buffer {
        buffer_index: page.add(rows.into(), Grain::Blocks(BLOCK)),
        buffer_type: 0,
    });
    Ok(page.finish(array.len(), Kind::PackedStruct(pb::PackedStruct { inner, buffer })))
}

/// The end positions of entries that vary in size.
#[derive(Default)]
pub(super) struct EndsWriter {
    ends: Vec<u64>,
    /// The entries that are null, and so have no size.
    nulls: Vec<usize>,
    total: u64,
}

impl EndsWriter {
    pub(super) fn extend(
        &mut self,
        sizes: impl Iterator<Item = usize>,
        nulls: Option<&NullBuffer>,
    ) {
        let (first, mut total) = (self.ends.len(), self.total);
        let mut end = |size: usize| {
            total += size as u64;
            total
        };
        match nulls {
            None => self.ends.extend(sizes.map(end)),
            Some(nulls) => {
                self.ends
                    .extend(sizes.zip(nulls).map(|(size, valid)| end(size * usize::from(valid))));
                self.nulls.extend((!nulls.inner()).set_indices().map(|entry| first + entry));
            }
        }
        self.total = total;
    }
}

#[derive(Default)]
struct PageWriter {
    buffers: Vec<EncodedBuffer>,
}

impl PageWriter {
    fn finish(self, entries: usize, root: Kind) -> EncodedPage {
        let description = pb::ArrayEncoding { array_encoding: Some(root) }.encode_to_vec();
        EncodedPage { rows: entries as u64, entries_per_row: 1, description, buffers: self.buffers }
    }

    fn add(&mut self, bytes: Buffer, grain: Grain) -> u32 {
        self.buffers.push(EncodedBuffer { bytes, grain });
        self.buffers.len() as u32 - 1
    }

    fn flat(&mut self, bits: usize, bytes: Buffer) -> Kind {
        flat(bits, self.add(bytes, Grain::Blocks(BLOCK)), None)
    }

    fn framed(
        &mut self,
        bits: usize,
        bytes: Buffer,
        compression: Option<Compression>,
    ) -> Result<Kind> {
        let Some(compression) = compression.filter(|_| !bytes.is_empty()) else {
            return Ok(self.flat(bits, bytes));
        };
        let mut frame = Vec::new();
        compression.compress(&bytes, &mut frame)?;
        frame.shrink_to_fit();
        let setting = match compression {
            Compression::Lz4 => pb::Compression { scheme: "lz4".into(), level: None },
            Compression::Zstd(level) => pb::Compression { scheme: "zstd".into(), level },
        };
        Ok(flat(bits, self.add(frame.into(), Grain::Whole), Some(setting)))
    }

    /// Returns the null mark too.
    fn ends(&mut self, EndsWriter { mut ends, nulls, total }: EndsWriter) -> (Kind, u64) {
        nulls.into_iter().for_each(|entry| ends[entry] += total + 1);
        (no_nulls(self.flat(64, Buffer::from_vec(ends))), total + 1)
    }

    fn array(&mut self, array: &dyn Array, settings: &Settings) -> Result<Kind> {
        if array.data_type() == &DataType::Null {
            return Ok(all_null());
        }
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let stream = Stream::of(array, nulls)?;
        let Stream::Variable(values) = &stream else {
            return self.stream(stream, nulls, settings);
        };
        let may_index = array.data_type() == &DataType::Utf8
            && settings.compression.is_none()
            && array.len() >= MIN_DICTIONARY_ENTRIES;
        let limit = (array.len() / settings.dictionary_divisor.unwrap_or(2).max(1)).min(255);
        match may_index.then(|| dictionary::build(&stream, limit)).flatten() {
            Some((Stream::Variable(words), indices)) => self.words(&words, &indices, nulls),
            _ if settings.compression == Some(Requested::Fsst) && !values.large => {
                self.fsst(values, nulls)
            }
            _ => self.binary(values, nulls, settings.general()),
        }
    }

    fn stream(
        &mut self,
        stream: Stream,
        nulls: Option<&NullBuffer>,
        settings: &Settings,
    ) -> Result<Kind> {
        if nulls.is_some_and(|nulls| nulls.null_count() == nulls.len()) {
            return Ok(all_null());
        }
        let validity = nulls.map(|nulls| self.flat(1, nulls.inner().sliced()));
        let values = match stream {
            Stream::Bits(bits) => self.flat(1, bits.sliced()),
            Stream::Fixed(values) => {
                self.framed(8 * values.width, values.bytes, settings.general())?
            }
            Stream::Vector { size, validity, items } => {
                vector(size, self.stream(*items, validity.map(NullBuffer::new).as_ref(), settings)?)
            }
            Stream::Variable(_) => return Err(Error::invalid("a vector's items vary in size")),
        };
        Ok(match validity {
            None => no_nulls(values),
            validity => {
                let both = nullable::SomeNull {
                    validity: validity.and_then(boxed),
                    values: boxed(values),
                };
                nullability(Nullability::SomeNulls(Box::new(both)))
            }
        })
    }

    /// The null slots of `values` are empty.
    fn binary(
        &mut self,
        values: &VariableStream,
        nulls: Option<&NullBuffer>,
        compression: Option<Compression>,
    ) -> Result<Kind> {
        let (mut ends, offsets) = (EndsWriter::default(), &values.offsets);
        ends.extend(
            offsets.iter().zip(&offsets[1..]).map(|(start, end)| (end - start) as usize),
            nulls,
        );
        let bytes = values.bytes.slice_with_length(offsets[0] as usize, ends.total as usize);
        let (indices, null_adjustment) = self.ends(ends);
        let bytes = boxed(self.framed(8, bytes, compression)?);
        Ok(Kind::Binary(Box::new(pb::Binary { indices: boxed(indices), bytes, null_adjustment })))
    }

    fn fsst(&mut self, values: &VariableStream, nulls: Option<&NullBuffer>) -> Result<Kind> {
        if values.slice(0..values.len()).is_empty() {
            return self.binary(values, nulls, None);
        }
        let coder = Coder::train(values);
        let binary = boxed(self.binary(&coder.compress_all(values)?, nulls, None)?);
        Ok(Kind::Fsst(Box::new(pb::Fsst { binary, symbol_table: coder.table().to_bytes() })))
    }

    /// Text with at most 255 distinct `words`, and an index of one byte for each entry.
    fn words(
        &mut self,
        words: &VariableStream,
        indices: &FixedStream,
        nulls: Option<&NullBuffer>,
    ) -> Result<Kind> {
        let mut keys: Vec<u8> = indices.bytes.iter().map(|index| index + 1).collect();
        if let Some(nulls) = nulls {
            (!nulls.inner()).set_indices().for_each(|entry| keys[entry] = 0);
        }
        let keys = no_nulls(self.flat(8, keys.into()));
        Ok(dictionary_of(keys, self.binary(words, None, None)?, words.len()))
    }

    fn dictionary(&mut self, array: &dyn AnyDictionaryArray) -> Result<Kind> {
        let key_type = array.keys().data_type();
        let bits =
            8 * key_type.primitive_width().unwrap_or(0) - usize::from(key_type.is_signed_integer());
        let nulls = array.keys().nulls().filter(|nulls| nulls.null_count() > 0);
        let crowded = |items: usize| nulls.is_some() && items >= 1 << bits.min(31);
        // Each page stores its dictionary, so one that is larger than the page is cut down.
        let (trimmed, mut array) = (std::cell::OnceCell::new(), array);
        if array.values().len() > array.len().max(256) || crowded(array.values().len()) {
            let used = arrow_select::dictionary::garbage_collect_any_dictionary(array)
                .map_err(Error::invalid)?;
            array = trimmed.get_or_init(|| used).as_any_dictionary();
        }
        let (mut items, count) = (array.values().clone(), array.values().len());
        if crowded(count) {
            return Err(Error::overflow("its keys cannot number both its values and a null"));
        }
        let Stream::Fixed(FixedStream { width, mut bytes }) = Stream::of(array.keys(), None)?
        else {
            return Err(Error::invalid("a dictionary's keys are not integers"));
        };
        if let Some(nulls) = nulls {
            bytes = with_word!(width, T => {
                let mut keys = bytes.typed_data::<T>().to_vec();
                (!nulls.inner()).set_indices().for_each(|entry| keys[entry] = T::usize_as(count));
                Buffer::from_vec(keys)
            });
            let null = new_null_array(items.data_type(), 1);
            items = arrow_select::concat::concat(&[&items, &null]).map_err(Error::overflow)?;
        }
        let keys = no_nulls(self.flat(8 * width, bytes));
        let plain = Settings { compression: Some(Requested::None), ..Settings::default() };
        Ok(dictionary_of(keys, self.array(&items, &plain)?, items.len()))
    }
}

fn boxed(kind: Kind) -> Option<Box<pb::ArrayEncoding>> {
    Some(Box::new(pb::ArrayEncoding { array_encoding: Some(kind) }))
}

fn flat(bits: usize, buffer_index: u32, compression: Option<pb::Compression>) -> Kind {
    let buffer = Some(pb::Buffer { buffer_index, buffer_type: 0 });
    Kind::Flat(pb::Flat { bits_per_value: bits as u64, buffer, compression })
}

fn vector(size: usize, items: Kind) -> Kind {
    let vector =
        pb::FixedSizeList { dimension: size as u32, items: boxed(items), has_validity: false };
    Kind::FixedSizeList(Box::new(vector))
}

fn dictionary_of(keys: Kind, items: Kind, count: usize) -> Kind {
    let (indices, items) = (boxed(keys), boxed(items));
    Kind::Dictionary(Box::new(pb::Dictionary {
        indices,
        items,
        num_dictionary_items: count as u32,
    }))
}

fn nullability(nullability: Nullability) -> Kind {
    Kind::Nullable(Box::new(pb::Nullable { nullability: Some(nullability) }))
}

fn no_nulls(values: Kind) -> Kind {
    nullability(Nullability::NoNulls(Box::new(nullable::NoNull { values: boxed(values) })))
}

fn all_null() -> Kind {
    nullability(Nullability::AllNulls(nullable::AllNull {}))
}
