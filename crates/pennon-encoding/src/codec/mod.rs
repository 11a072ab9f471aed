//! The codecs of versions 2.1 and 2.2, checked once when a page is opened.
//!
//! A codec's bytes depend on where it is used: in a mini-block chunk, as a block (levels and
//! dictionaries), or for each value of a full-zip page.

pub(crate) mod bitpack;
mod decode;
mod decode_value;
mod encode;
pub(crate) mod fsst;
pub(crate) mod general;
mod lz4;
mod message;
pub(crate) mod rle;
mod split;
mod variable;

use std::fmt;
use std::sync::Arc;

use deepsize::{Context, DeepSizeOf};

pub(crate) use self::decode::Scratch;
use self::fsst::SymbolTable;
use self::general::Compression;

/// A `width` is in bytes, and is 1, 2, 4 or 8.
#[derive(Clone, Debug)]
pub(crate) enum Codec {
    /// `bits` is 1 or a multiple of 8.
    Flat {
        bits: usize,
    },
    Variable {
        large: bool,
    },
    /// Stands for the items of vectors whose items are all null.
    Absent,
    /// One bit-packed group behind its bit width.
    Inline {
        width: usize,
    },
    /// Any number of groups, all of `bits` bits.
    OutOfLine {
        width: usize,
        bits: usize,
    },
    Fsst {
        table: Arc<SymbolTable>,
        large: bool,
    },
    Rle {
        width: usize,
    },
    /// Byte-stream split.
    Split {
        width: usize,
    },
    General {
        compression: Compression,
        inner: Box<Codec>,
    },
    Vector {
        size: usize,
        has_validity: bool,
        items: Box<Codec>,
    },
    /// The bytes of each member of a packed struct.
    Packed {
        members: Vec<usize>,
    },
    VariablePacked {
        members: Vec<(Framing, Codec)>,
    },
}

/// How the end of a value is found among others.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Framing {
    /// It has this many bytes.
    Fixed(usize),
    /// Its length comes first, in this many bytes.
    Prefixed(usize),
}

/// Runs `$body` with `$word` standing for the unsigned type of `$width` bytes.
macro_rules! with_word {
    ($width:expr, $word:ident => $body:expr) => {
        match $width {
            1 => {
                type $word = u8;
                $body
            }
            2 => {
                type $word = u16;
                $body
            }
            4 => {
                type $word = u32;
                $body
            }
            _ => {
                type $word = u64;
                $body
            }
        }
    };
}
pub(crate) use with_word;

impl Codec {
    pub(crate) fn flat(width: usize) -> Self {
        Self::Flat { bits: 8 * width }
    }

    /// The bytes in each value, if the values are plain numbers.
    pub(crate) fn word_width(&self) -> Option<usize> {
        match self {
            Self::Flat { bits: bits @ (8 | 16 | 32 | 64) } => Some(bits / 8),
            Self::Inline { width }
            | Self::OutOfLine { width, .. }
            | Self::Rle { width }
            | Self::Split { width } => Some(*width),
            Self::General { inner, .. } => inner.word_width(),
            _ => None,
        }
    }

    /// The value buffers in each chunk.
    pub(crate) fn buffers(&self) -> usize {
        match self {
            Self::Rle { .. } => 2,
            Self::General { inner, .. } => inner.buffers(),
            Self::Vector { has_validity, items, .. } => {
                usize::from(*has_validity) + items.buffers()
            }
            _ => 1,
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flat { bits } => write!(f, "flat({bits})"),
            Self::Variable { .. } => write!(f, "variable"),
            Self::Absent => write!(f, "absent"),
            Self::Inline { width } => write!(f, "bit-packed({})", 8 * width),
            Self::OutOfLine { width, bits } => write!(f, "bit-packed({} to {bits})", 8 * width),
            Self::Fsst { .. } => write!(f, "fsst"),
            Self::Rle { width } => write!(f, "rle({})", 8 * width),
            Self::Split { width } => write!(f, "byte-stream-split({})", 8 * width),
            Self::General { compression: Compression::Lz4, inner } => write!(f, "lz4({inner})"),
            Self::General { inner, .. } => write!(f, "zstd({inner})"),
            Self::Vector { size, items, .. } => write!(f, "vector({size} x {items})"),
            Self::Packed { .. } | Self::VariablePacked { .. } => write!(f, "packed-struct"),
        }
    }
}

impl DeepSizeOf for Codec {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        match self {
            Self::Fsst { .. } => size_of::<SymbolTable>(),
            Self::General { inner, .. } | Self::Vector { items: inner, .. } => inner.deep_size_of(),
            Self::Packed { members } => size_of_val(&members[..]),
            Self::VariablePacked { members } => members.iter().map(|(_, c)| c.deep_size_of()).sum(),
            _ => 0,
        }
    }
}
