//! The array encodings of file version 2.0.
//!
//! A page is a tree of plain buffers in which an entry is found by arithmetic, and each list or
//! struct has a column of its own. [`ArrayEncoder`] writes such pages. To read one, parse its
//! [`ArrayLayout`], find the [`Extents`] of the wanted entries if they vary in size, and have an
//! [`ArrayBuilder`] name and then decode their bytes.

mod builder;
mod describe;
mod dictionary;
mod encode_page;
mod encoder;
mod extents;
mod fetch;
mod fixed;
mod layout;

pub use builder::{ArrayBuilder, Resident};
pub use encoder::ArrayEncoder;
pub use extents::Extents;
pub use fetch::Supply;
pub use layout::ArrayLayout;
