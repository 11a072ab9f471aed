//! Says how a page is stored, from its metadata alone. Nothing here fails: what cannot be
//! understood is described as such.

use std::fmt;

use pennon_format::pb::encodings21::{self as pb, page_layout::Layout};
use pennon_format::{FileVersion, Result};

use crate::PageLayout;
use crate::codec::Codec;
use crate::codec::general::Compression;
use crate::v20::ArrayLayout;

/// How a page is stored. It displays as its layout and each stream's codec, with their parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageEncoding {
    /// `mini-block`, `full-zip`, `constant` or `blob`; `array` in version 2.0; or else `unknown`.
    pub layout: &'static str,
    /// What is done to the values, such as `dictionary` and then `bit-packed`. Plain values have
    /// none.
    pub codecs: Vec<&'static str>,
    /// The chunks of a mini-block page.
    pub chunks: u64,
    /// The stored bytes that say where rows lie: a mini-block page's chunk sizes and repetition
    /// index, or a full-zip page's row index.
    pub index_bytes: u64,
    /// The stored bytes of its dictionary.
    pub dictionary_bytes: u64,
    /// What follows the layout in the display.
    pub(crate) details: String,
}

impl PageEncoding {
    /// Describes a page of length `rows`, given its stored description.
    pub fn of(version: FileVersion, description: &[u8], rows: u64, buffer_sizes: &[u64]) -> Self {
        let described = match version {
            FileVersion::V2_0 => ArrayLayout::parse(description, rows, buffer_sizes)
                .map(|page| page.describe(buffer_sizes)),
            _ => PageLayout::parse(description, rows, buffer_sizes)
                .map(|page| Self::structural(&page.layout, buffer_sizes)),
        };
        described
            .unwrap_or_else(|error| Self { details: format!(": {error}"), ..Self::new("unknown") })
    }

    pub(crate) fn new(layout: &'static str) -> Self {
        Self { layout, ..Self::default() }
    }

    fn structural(layout: &Layout, buffer_sizes: &[u64]) -> Self {
        let size = |buffer: usize| buffer_sizes.get(buffer).copied().unwrap_or(0);
        match layout {
            Layout::BlobLayout(_) => Self::new("blob"),
            Layout::ConstantLayout(_) => Self::new("constant"),
            Layout::FullZipLayout(layout) => {
                let mut page = Self { index_bytes: size(1), ..Self::new("full-zip") };
                page.values(layout.value_compression.as_ref());
                page
            }
            Layout::MiniBlockLayout(layout) => {
                let mut page = Self { index_bytes: size(0), ..Self::new("mini-block") };
                page.chunks = size(0) / if layout.has_large_chunk { 4 } else { 2 };
                if layout.repetition_index_depth > 0 {
                    let last = size(buffer_sizes.len().saturating_sub(1));
                    page.index_bytes = page.index_bytes.saturating_add(last);
                }
                if layout.dictionary.is_some() {
                    page.codecs.push("dictionary");
                    page.dictionary_bytes = size(2);
                }
                page.values(layout.value_compression.as_ref());
                let dictionary = format!("dictionary of {}", layout.num_dictionary_items);
                page.stream(&dictionary, layout.dictionary.as_ref());
                page.stream("repetition", layout.rep_compression.as_ref());
                page.stream("definition", layout.def_compression.as_ref());
                page
            }
        }
    }

    fn values(&mut self, stored: Option<&pb::CompressiveEncoding>) {
        match self.stream("values", stored) {
            Some(Ok(codec)) => name(&codec, &mut self.codecs),
            _ => self.codecs.push("unknown"),
        }
    }

    fn stream(
        &mut self,
        name: &str,
        stored: Option<&pb::CompressiveEncoding>,
    ) -> Option<Result<Codec>> {
        let codec = Codec::parse(stored?);
        self.details += &match &codec {
            Ok(codec) => format!(", {name} {codec}"),
            Err(error) => format!(", {name}: {error}"),
        };
        Some(codec)
    }
}

/// Adds the steps of `codec` in the order in which a writer takes them.
fn name(codec: &Codec, names: &mut Vec<&'static str>) {
    match codec {
        Codec::Flat { .. } | Codec::Variable { .. } | Codec::Absent => {}
        Codec::Inline { .. } | Codec::OutOfLine { .. } => names.push("bit-packed"),
        Codec::Fsst { .. } => names.push("fsst"),
        Codec::Rle { .. } => names.push("rle"),
        Codec::Split { .. } => names.push("byte-stream-split"),
        Codec::Packed { .. } | Codec::VariablePacked { .. } => names.push("packed-struct"),
        Codec::Vector { items, .. } => name(items, names),
        Codec::General { compression, inner } => {
            name(inner, names);
            names.push(compression_name(compression));
        }
    }
}

pub(crate) fn compression_name(compression: &Compression) -> &'static str {
    match compression {
        Compression::Lz4 => "lz4",
        Compression::Zstd(_) => "zstd",
    }
}

impl fmt::Display for PageEncoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.layout, self.details)
    }
}
