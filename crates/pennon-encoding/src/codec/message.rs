//! Codecs to and from their protobuf messages.

use std::sync::Arc;

use pennon_format::pb::encodings21::compressive_encoding::Compression as Kind;
use pennon_format::pb::encodings21::variable_packed_struct::{FieldEncoding, field_encoding};
use pennon_format::pb::encodings21::{self as pb, CompressionScheme, CompressiveEncoding};
use pennon_format::{Error, Result, ensure_intact};

use super::fsst::SymbolTable;
use super::general::Compression;
use super::{Codec, Framing};
use crate::values::MAX_BYTES;

impl Codec {
    pub(crate) fn parse(message: &CompressiveEncoding) -> Result<Self> {
        let unknown = || Error::unsupported("it uses a codec that pennon does not know");
        Ok(match message.compression.as_ref().ok_or_else(unknown)? {
            Kind::Flat(pb::Flat { bits_per_value: 1, data: None }) => Self::Flat { bits: 1 },
            Kind::Flat(pb::Flat { bits_per_value, data: None }) => {
                Self::flat(bytes(*bits_per_value)?)
            }
            Kind::Variable(variable) if variable.values.is_none() => {
                let width = flat_word(&variable.offsets)?;
                ensure_intact!(width >= 4, "its offsets have {width} bytes");
                Self::Variable { large: width == 8 }
            }
            Kind::Constant(pb::Constant { value: None }) => Self::Absent,
            Kind::InlineBitpacking(packing) if packing.values.is_none() => {
                Self::Inline { width: word(packing.uncompressed_bits_per_value)? }
            }
            Kind::OutOfLineBitpacking(packing) => {
                let width = word(packing.uncompressed_bits_per_value)?;
                match packing.values.as_ref().and_then(|values| values.compression.as_ref()) {
                    Some(Kind::Flat(flat)) if flat.bits_per_value <= 8 * width as u64 => {
                        Self::OutOfLine { width, bits: flat.bits_per_value as usize }
                    }
                    _ => return Err(Error::corrupt("its bit width is impossible")),
                }
            }
            Kind::Fsst(fsst) => {
                match (child(&fsst.values)?, SymbolTable::parse(&fsst.symbol_table)?) {
                    (Self::Variable { large }, Some(table)) => {
                        Self::Fsst { table: Arc::new(table), large }
                    }
                    (plain @ Self::Variable { .. }, None) => plain,
                    _ => return Err(unknown()),
                }
            }
            Kind::Rle(rle) if flat_word(&rle.run_lengths)? == 1 => {
                Self::Rle { width: flat_word(&rle.values)? }
            }
            Kind::ByteStreamSplit(split) => Self::Split { width: flat_word(&split.values)? },
            Kind::General(general) => {
                let frame = general.compression.unwrap_or_default();
                let compression = match frame.scheme() {
                    CompressionScheme::Lz4 => Compression::Lz4,
                    CompressionScheme::Zstd => Compression::Zstd(frame.level),
                    CompressionScheme::Unspecified => return Err(unknown()),
                };
                let inner = child(&general.values)?;
                // Frames within frames would multiply what a few bytes can expand to.
                if matches!(inner, Self::General { .. }) {
                    return Err(unknown());
                }
                Self::General { compression, inner: Box::new(inner) }
            }
            Kind::FixedSizeList(list) => Self::Vector {
                size: usize::try_from(list.items_per_value).unwrap_or(usize::MAX),
                has_validity: list.has_validity,
                items: Box::new(child(&list.values)?),
            },
            Kind::PackedStruct(packed) => Self::Packed {
                members: packed
                    .bits_per_value
                    .iter()
                    .map(|bits| bytes(*bits))
                    .collect::<Result<_>>()?,
            },
            Kind::VariablePackedStruct(packed) => {
                let member = |field: &FieldEncoding| {
                    let framing = match field.layout.ok_or_else(unknown)? {
                        field_encoding::Layout::BitsPerValue(bits) => Framing::Fixed(bytes(bits)?),
                        field_encoding::Layout::BitsPerLength(bits) => {
                            Framing::Prefixed(word(bits)?)
                        }
                    };
                    Ok((framing, Self::parse(field.value.as_ref().ok_or_else(unknown)?)?))
                };
                Self::VariablePacked {
                    members: packed.fields.iter().map(member).collect::<Result<_>>()?,
                }
            }
            _ => return Err(unknown()),
        })
    }

    /// Parses a codec that the page cannot do without.
    pub(crate) fn parse_required(message: Option<&CompressiveEncoding>) -> Result<Self> {
        Self::parse(message.ok_or_else(|| Error::corrupt("a codec is missing"))?)
    }

    pub(crate) fn to_message(&self) -> CompressiveEncoding {
        let bits = |width: usize| 8 * width as u64;
        let boxed = |codec: &Self| Some(Box::new(codec.to_message()));
        let flat = |width: usize| boxed(&Self::flat(width));
        let kind = match self {
            Self::Flat { bits } => {
                Kind::Flat(pb::Flat { bits_per_value: *bits as u64, data: None })
            }
            Self::Variable { large } => {
                let offsets = flat(if *large { 8 } else { 4 });
                Kind::Variable(Box::new(pb::Variable { offsets, values: None }))
            }
            Self::Absent => Kind::Constant(pb::Constant { value: None }),
            Self::Inline { width } => Kind::InlineBitpacking(pb::InlineBitpacking {
                uncompressed_bits_per_value: bits(*width),
                values: None,
            }),
            Self::OutOfLine { width, bits: packed } => {
                Kind::OutOfLineBitpacking(Box::new(pb::OutOfLineBitpacking {
                    uncompressed_bits_per_value: bits(*width),
                    values: boxed(&Self::Flat { bits: *packed }),
                }))
            }
            Self::Fsst { table, large } => Kind::Fsst(Box::new(pb::Fsst {
                symbol_table: table.to_bytes(),
                values: boxed(&Self::Variable { large: *large }),
            })),
            Self::Rle { width } => {
                Kind::Rle(Box::new(pb::Rle { values: flat(*width), run_lengths: flat(1) }))
            }
            Self::Split { width } => {
                Kind::ByteStreamSplit(Box::new(pb::ByteStreamSplit { values: flat(*width) }))
            }
            Self::General { compression, inner } => {
                let (scheme, level) = match compression {
                    Compression::Lz4 => (CompressionScheme::Lz4.into(), None),
                    Compression::Zstd(level) => (CompressionScheme::Zstd.into(), *level),
                };
                let compression = Some(pb::BufferCompression { scheme, level });
                Kind::General(Box::new(pb::General { compression, values: boxed(inner) }))
            }
            Self::Vector { size, has_validity, items } => {
                Kind::FixedSizeList(Box::new(pb::FixedSizeList {
                    items_per_value: *size as u64,
                    values: boxed(items),
                    has_validity: *has_validity,
                }))
            }
            Self::Packed { members } => Kind::PackedStruct(Box::new(pb::PackedStruct {
                bits_per_value: members.iter().map(|width| bits(*width)).collect(),
                values: flat(members.iter().sum()),
            })),
            Self::VariablePacked { members } => {
                let field = |(framing, codec): &(Framing, Self)| FieldEncoding {
                    value: Some(codec.to_message()),
                    layout: Some(match *framing {
                        Framing::Fixed(width) => field_encoding::Layout::BitsPerValue(bits(width)),
                        Framing::Prefixed(width) => {
                            field_encoding::Layout::BitsPerLength(bits(width))
                        }
                    }),
                };
                let fields = members.iter().map(field).collect();
                Kind::VariablePackedStruct(pb::VariablePackedStruct { fields })
            }
        };
        CompressiveEncoding { compression: Some(kind) }
    }
}

fn child(message: &Option<Box<CompressiveEncoding>>) -> Result<Codec> {
    Codec::parse_required(message.as_deref())
}

fn bytes(bits: u64) -> Result<usize> {
    ensure_intact!(
        bits > 0 && bits.is_multiple_of(8) && bits / 8 <= MAX_BYTES as u64,
        "its values have {bits} bits"
    );
    Ok((bits / 8) as usize)
}

fn word(bits: u64) -> Result<usize> {
    ensure_intact!(matches!(bits, 8 | 16 | 32 | 64), "its words have {bits} bits");
    bytes(bits)
}

fn flat_word(message: &Option<Box<CompressiveEncoding>>) -> Result<usize> {
    match child(message)? {
        Codec::Flat { bits } => word(bits as u64),
        other => Err(Error::unsupported(format_args!("it uses {other} inside another codec"))),
    }
}
