//! The page layouts and codecs of Lance data files. Nothing here knows of files or waits for I/O.
//!
//! [`FieldEncoder`] turns Arrow arrays into pages. To read one, parse its [`PageLayout`] and open
//! that into a [`PagePlan`], once. The plan then says which bytes hold any rows, and decodes just
//! those rows into a [`LeafBuilder`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, StringArray};
//! use pennon_encoding::{BufferRange, FieldDecoder, FieldEncoder, LeafBuilder, PageLayout};
//! use pennon_format::{Fetched, FileVersion, Schema};
//!
//! let words: ArrayRef = Arc::new(StringArray::from(vec![Some("jib"), None, Some("mizzen")]));
//! let arrow = arrow_schema::Field::new("sail", words.data_type().clone(), true);
//! let field = &Schema::from_arrow(&arrow_schema::Schema::new(vec![arrow]))?.fields[0];
//! let page = &FieldEncoder::new(field, FileVersion::V2_2)?.encode(&[words])?[0][0];
//!
//! let fetch = |ranges: &[BufferRange]| -> Vec<Fetched<'_>> {
//!     let bytes = |r: &BufferRange| &page.buffers[r.buffer].bytes[r.bytes.start as _..r.bytes.end as _];
//!     ranges.iter().map(|range| Fetched::Borrowed(bytes(range))).collect()
//! };
//! let sizes: Vec<u64> = page.buffers.iter().map(|buffer| buffer.bytes.len() as u64).collect();
//! let last = FieldDecoder::new(field)?.assemble(&mut |_, path| {
//!     let layout = PageLayout::parse(&page.description, page.rows, &sizes)?;
//!     let buffers = fetch(&layout.buffers_to_open());
//!     let plan = layout.open(path, &buffers, true)?;
//!     let (mut wanted, mut builder) = (Vec::new(), LeafBuilder::new(path, 1)?);
//!     let schedule = plan.schedule(std::iter::once(2..3), &mut wanted);
//!     plan.decode(&schedule, &fetch(&wanted), &mut builder)?;
//!     builder.finish()
//! })?;
//! assert_eq!(last.as_ref(), &StringArray::from(vec!["mizzen"]));
//! # Ok::<(), pennon_format::Error>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!(
    "pennon hands stored values to Arrow as they are, so it needs a little-endian target"
);

mod choose;
mod codec;
mod constant;
mod cpu;
mod cursor;
mod describe;
mod dictionary;
mod field_decoder;
mod field_encoder;
mod fullzip;
mod leaf_builder;
mod levels;
mod miniblock;
mod packed;
mod page;
mod prefix_sums;
mod settings;
mod stream;
// For `pennon-file`, through which others read and write version 2.0.
#[doc(hidden)]
pub mod v20;
mod values;

pub use codec::bitpack::{Word, unpack, unpack_portable};
#[doc(hidden)]
pub use cpu::with_wide_vectors;
pub use cursor::Cursor;
pub use describe::PageEncoding;
pub use field_decoder::{FieldDecoder, LeafPath};
pub use field_encoder::FieldEncoder;
pub use leaf_builder::{Leaf, LeafBuilder};
pub use miniblock::{ItemCounts, MiniBlockChunkIndex, RowMapping};
pub use page::{BufferRange, EncodedBuffer, EncodedPage, Grain, PageLayout, PagePlan, Schedule};
pub use prefix_sums::PrefixSums;
