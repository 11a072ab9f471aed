//! Builds and searches index segments, and translates the addresses of rows that have moved.
//!
//! A segment is a [`Folder`] of immutable Lance files. It maps values to 64-bit ids, and does not
//! know what table they belong to, or which of them are still current.

mod build;
mod cache;
mod error;
mod file;
mod folder;
pub mod mapping;
pub mod plan;
mod row_set;
pub mod scalar;
pub mod text;

pub use build::{BuildOptions, DROPPED, IdMap, Input, Params, SegmentBuilder, builder, merge};
pub use cache::{Cache, Scope};
pub use error::{Error, Result};
pub use file::{IndexFile, IndexFileWriter, StoredFile};
pub use folder::Folder;
pub use pennon_table::{IdDomain, IndexKind};
pub use row_set::RowSet;
