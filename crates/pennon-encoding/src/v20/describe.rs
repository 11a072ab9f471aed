//! Puts a page's tree of buffers into words.

use super::ArrayLayout;
use super::layout::{Body, Flat, Node, Place};
use crate::PageEncoding;
use crate::describe::compression_name;

impl ArrayLayout {
    pub(crate) fn describe(&self, buffer_sizes: &[u64]) -> PageEncoding {
        let mut page = PageEncoding::new("array");
        page.details = format!(", {}", self.words(&self.root, &mut page.codecs));
        if let Body::Dictionary { keys, .. } = &self.root.body {
            let keys = match keys.place {
                Place::Stored(buffer) => buffer,
                Place::Resident(at) => self.whole[at].0.buffer,
            };
            let parts = self.resident_buffers().filter(|part| part.buffer != keys);
            page.dictionary_bytes =
                parts.map(|part| buffer_sizes[part.buffer]).fold(0, u64::saturating_add);
        }
        page
    }

    fn words(&self, node: &Node, codecs: &mut Vec<&'static str>) -> String {
        let mut stored = |flat: &Flat, words: String, codec: Option<&'static str>| {
            let compression = match flat.place {
                Place::Resident(at) => {
                    self.whole[at].1.as_ref().map(|frame| compression_name(&frame.compression))
                }
                Place::Stored(_) => None,
            };
            codecs.extend(codec.into_iter().chain(compression));
            compression.map_or(words.clone(), |name| format!("{name}({words})"))
        };
        let words = match &node.body {
            Body::AllNull => "all null".into(),
            Body::Struct => "struct".into(),
            Body::List(ends) => stored(&ends.positions, "list offsets".into(), None),
            Body::Flat(flat) => stored(flat, format!("flat({})", flat.bits), None),
            Body::Packed(flat) => stored(flat, "packed-struct".into(), Some("packed-struct")),
            Body::Binary { bytes, symbols: None, .. } => stored(bytes, "variable".into(), None),
            Body::Binary { bytes, .. } => stored(bytes, "fsst".into(), Some("fsst")),
            Body::Vector { size, items } => {
                format!("vector({size} x {})", self.words(items, codecs))
            }
            Body::Dictionary { keys, items, count } => {
                let keys = stored(keys, format!("flat({})", keys.bits), Some("dictionary"));
                format!("{keys}, dictionary of {count} {}", self.words(items, &mut Vec::new()))
            }
        };
        if node.validity.is_some() { format!("nullable {words}") } else { words }
    }
}
