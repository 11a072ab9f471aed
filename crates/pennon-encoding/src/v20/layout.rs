//! A page's description, checked once.
//!
//! Every [`Flat`] names a buffer of the page, and the position of its last entry fits a `u64`.
//! Whether the buffer is that long shows when its bytes are asked for.

use deepsize::{Context, DeepSizeOf};
use pennon_format::pb::encodings::array_encoding::ArrayEncoding as Kind;
use pennon_format::pb::encodings::{self as pb, nullable::Nullability};
use pennon_format::{Error, Result, ensure_intact};
use prost::Message;

use crate::BufferRange;
use crate::codec::fsst::SymbolTable;
use crate::codec::general::Compression;

/// How a page of version 2.0 holds its entries.
#[derive(Debug)]
pub struct ArrayLayout {
    pub(super) root: Node,
    /// The buffers that are of use only as a whole: frames, and the parts of a dictionary.
    pub(super) whole: Vec<(BufferRange, Option<Frame>)>,
}

/// How a buffer is compressed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub(super) compression: Compression,
    /// The bytes that its entries can take.
    pub(super) needed: usize,
}

#[derive(Debug)]
pub(super) struct Node {
    pub(super) validity: Option<Flat>,
    pub(super) body: Body,
}

#[derive(Debug)]
pub(super) enum Body {
    AllNull,
    /// A struct's own column, which holds nothing.
    Struct,
    Flat(Flat),
    Vector {
        size: u64,
        items: Box<Node>,
    },
    /// Rows of a packed struct, whose width only the schema knows.
    Packed(Flat),
    Binary {
        ends: Ends,
        bytes: Flat,
        symbols: Option<Box<SymbolTable>>,
    },
    List(Ends),
    Dictionary {
        keys: Flat,
        items: Box<Node>,
        count: u64,
    },
}

/// Entries of `bits` bits each, back to back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flat {
    pub(super) bits: u64,
    pub(super) place: Place,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    /// In the page's buffer of this number.
    Stored(usize),
    /// In memory, made from this element of [`ArrayLayout::whole`].
    Resident(usize),
}

/// Where each entry ends, as a `u64`. That of a null has `null_mark` added.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ends {
    pub(super) positions: Flat,
    pub(super) null_mark: u64,
    /// No entry ends later.
    pub(super) limit: u64,
}

impl ArrayLayout {
    /// Parses the description of a page of `entries` entries.
    pub fn parse(description: &[u8], entries: u64, buffer_sizes: &[u64]) -> Result<Self> {
        let message = pb::ArrayEncoding::decode(description)
            .map_err(|error| Error::corrupt(format_args!("its encoding is broken: {error}")))?;
        let mut parser = Parser { buffer_sizes, whole: Vec::new(), in_dictionary: false };
        let root = parser.node(Some(&message), entries)?;
        Ok(Self { root, whole: parser.whole })
    }

    /// The items that this page's lists take up in the next column, if it is a page of lists.
    pub fn list_items(&self) -> Option<u64> {
        match self.root.body {
            Body::List(ends) => Some(ends.limit),
            _ => None,
        }
    }

    /// Whether the page can be read only with a [`Resident`](super::Resident) of its own.
    pub fn needs_resident(&self) -> bool {
        !self.whole.is_empty() || matches!(self.root.body, Body::Dictionary { .. })
    }

    /// The buffers that [`Resident::load`](super::Resident::load) needs.
    pub fn resident_buffers(&self) -> impl ExactSizeIterator<Item = &BufferRange> {
        self.whole.iter().map(|(range, _)| range)
    }

    /// Whether the values themselves are compressed as a whole, so that what is resident is about
    /// as large as the page.
    pub fn is_framed(&self) -> bool {
        match &self.root.body {
            Body::Dictionary { keys, .. } => matches!(keys.place, Place::Resident(_)),
            _ => !self.whole.is_empty(),
        }
    }
}

impl DeepSizeOf for ArrayLayout {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        fn below(node: &Node) -> usize {
            match &node.body {
                Body::Vector { items, .. } | Body::Dictionary { items, .. } => {
                    size_of::<Node>() + below(items)
                }
                Body::Binary { symbols: Some(_), .. } => size_of::<SymbolTable>(),
                _ => 0,
            }
        }
        below(&self.root) + size_of_val(&self.whole[..])
    }
}

struct Parser<'a> {
    buffer_sizes: &'a [u64],
    whole: Vec<(BufferRange, Option<Frame>)>,
    in_dictionary: bool,
}

impl Parser<'_> {
    /// prost has bounded the depth.
    fn node(&mut self, message: Option<&pb::ArrayEncoding>, entries: u64) -> Result<Node> {
        let message = message.ok_or_else(|| Error::corrupt("its encoding lacks a part"))?;
        let body = match message.array_encoding.as_ref().ok_or_else(unknown)? {
            Kind::Flat(flat) => Body::Flat(self.flat(flat, entries)?),
            Kind::Struct(_) => Body::Struct,
            Kind::Nullable(nullable) => match nullable.nullability.as_ref().ok_or_else(unknown)? {
                Nullability::AllNulls(_) => Body::AllNull,
                Nullability::NoNulls(inner) => return self.node(inner.values.as_deref(), entries),
                Nullability::SomeNulls(inner) => {
                    let validity = Some(self.plain(inner.validity.as_deref(), entries, 1)?);
                    return match self.node(inner.values.as_deref(), entries)? {
                        Node {
                            validity: None,
                            body: body @ (Body::Flat(_) | Body::Vector { .. }),
                        } => Ok(Node { validity, body }),
                        Node { validity: None, body: Body::AllNull } => {
                            Ok(Node { validity: None, body: Body::AllNull })
                        }
                        _ => Err(unknown()),
                    };
                }
            },
            Kind::FixedSizeList(vector) => {
                let size = u64::from(vector.dimension);
                let items = self.node(vector.items.as_deref(), product(entries, size)?)?;
                Body::Vector { size, items: Box::new(items) }
            }
            Kind::PackedStruct(packed) => {
                Body::Packed(Flat { bits: 8, place: self.place(packed.buffer.as_ref(), None)? })
            }
            Kind::List(list) => Body::List(Ends {
                positions: self.plain(list.offsets.as_deref(), entries, 64)?,
                null_mark: list.null_offset_adjustment,
                limit: list.num_items,
            }),
            Kind::Binary(binary) => {
                let positions = self.plain(binary.indices.as_deref(), entries, 64)?;
                let bytes = self.plain(binary.bytes.as_deref(), 0, 8)?;
                if let Place::Resident(at) = bytes.place
                    && let Some(frame) = &mut self.whole[at].1
                {
                    // Every value ends below the mark of a null.
                    frame.needed = usize::try_from(binary.null_adjustment).unwrap_or(usize::MAX);
                }
                let limit = match bytes.place {
                    Place::Stored(buffer) => self.buffer_sizes[buffer],
                    Place::Resident(_) => u64::MAX,
                };
                let ends = Ends { positions, null_mark: binary.null_adjustment, limit };
                Body::Binary { ends, bytes, symbols: None }
            }
            Kind::Fsst(fsst) => match self.node(fsst.binary.as_deref(), entries)?.body {
                Body::Binary { ends, bytes, symbols: None } => {
                    let symbols = SymbolTable::parse(&fsst.symbol_table)?.map(Box::new);
                    Body::Binary { ends, bytes, symbols }
                }
                _ => return Err(unknown()),
            },
            Kind::Dictionary(dictionary) => return self.dictionary(dictionary, entries),
        };
        Ok(Node { validity: None, body })
    }

    fn dictionary(&mut self, message: &pb::Dictionary, entries: u64) -> Result<Node> {
        ensure_intact!(!self.in_dictionary, "a dictionary holds another");
        let Node { validity, body } = self.node(message.indices.as_deref(), entries)?;
        let keys = match body {
            Body::Flat(keys) => keys,
            Body::AllNull => return Ok(Node { validity: None, body }),
            _ => return Err(unknown()),
        };
        let count = u64::from(message.num_dictionary_items);
        self.in_dictionary = true;
        let items = Box::new(self.node(message.items.as_deref(), count)?);
        self.in_dictionary = false;
        Ok(Node { validity, body: Body::Dictionary { keys, items, count } })
    }

    /// A part that has no nulls and a fixed width.
    fn plain(
        &mut self,
        message: Option<&pb::ArrayEncoding>,
        entries: u64,
        bits: u64,
    ) -> Result<Flat> {
        match self.node(message, entries)? {
            Node { validity: None, body: Body::Flat(flat) } if flat.bits == bits => Ok(flat),
            _ => Err(unknown()),
        }
    }

    fn flat(&mut self, message: &pb::Flat, entries: u64) -> Result<Flat> {
        let bits = message.bits_per_value;
        ensure_intact!(
            bits == 1 || bits > 0 && bits.is_multiple_of(8),
            "its values have {bits} bits"
        );
        let needed = usize::try_from(product(entries, bits)?.div_ceil(8)).unwrap_or(usize::MAX);
        let compression = match message.compression.as_ref().map(|setting| setting.scheme.as_str())
        {
            None | Some("none") => None,
            Some("lz4") => Some(Compression::Lz4),
            Some("zstd") => Some(Compression::Zstd(None)),
            Some(other) => {
                return Err(Error::unsupported(format_args!(
                    "compression {other:?} is unknown to pennon"
                )));
            }
        };
        let frame = compression.map(|compression| Frame { compression, needed });
        Ok(Flat { bits, place: self.place(message.buffer.as_ref(), frame)? })
    }

    fn place(&mut self, buffer: Option<&pb::Buffer>, frame: Option<Frame>) -> Result<Place> {
        let pb::Buffer { buffer_index, buffer_type } = buffer.copied().unwrap_or_default();
        if buffer_type != 0 {
            return Err(Error::unsupported(
                "pennon does not read pages whose buffers lie outside them",
            ));
        }
        let buffer = buffer_index as usize;
        let size = self.buffer_sizes.get(buffer);
        let size =
            *size.ok_or_else(|| Error::corrupt(format_args!("it has no buffer {buffer}")))?;
        if frame.is_none() && !self.in_dictionary {
            return Ok(Place::Stored(buffer));
        }
        self.whole.push((BufferRange::new(buffer, 0..size), frame));
        Ok(Place::Resident(self.whole.len() - 1))
    }
}

pub(super) fn product(entries: u64, each: u64) -> Result<u64> {
    entries.checked_mul(each).ok_or_else(|| Error::corrupt("its length is impossible"))
}

fn unknown() -> Error {
    Error::unsupported("its encoding is unknown to pennon")
}
