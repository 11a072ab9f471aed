//! Builds and searches index segments, and translates the addresses of rows that have moved.
//!
//! A segment is a [`Folder`] of immutable Lance files. It maps values to 64-bit ids, and does not
//! know what table they belong to, or which of them are still current.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, StringArray};
//! use pennon_index::text::{MatchQuery, Search, SegmentReader};
//! use pennon_index::{BuildOptions, Cache, Folder, IndexKind, Params};
//! use pennon_io::Store;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let root = tempfile::tempdir()?;
//! let folder = Folder::new(Store::local(root.path())?, "titles", Cache::new(64 << 20));
//! let titles = ["The Running Man", "Logan's Run", "Rain Man", "Run, Lola, Run"];
//! let titles: ArrayRef = Arc::new(StringArray::from_iter_values(titles));
//!
//! let (params, options) = (Params::new(IndexKind::Inverted), BuildOptions::default());
//! let mut builder = pennon_index::builder(&params, titles.data_type(), folder.clone(), &options)?;
//! let files = tokio::task::spawn_blocking(move || {
//!     builder.push(&titles, &[10, 20, 30, 40])?;
//!     builder.finish()
//! });
//!
//! let segment = SegmentReader::open(folder.with_files(files.await??)).await?;
//! let search = Search::new(&MatchQuery::new("runs").into(), Some(&segment))?;
//! let best = search.rank(&[segment], Vec::new()).await?.top(2)?;
//! assert_eq!(best.iter().map(|found| found.id).collect::<Vec<_>>(), [40, 10]);
//! # Ok(())
//! # }
//! ```

mod build;
mod cache;
mod error;
mod file;
mod folder;
pub mod mapping;
mod parallel;
pub mod plan;
mod row_set;
pub mod scalar;
pub mod text;

pub use build::{BuildOptions, DROPPED, IdMap, Input, Params, SegmentBuilder, builder, merge};
pub use cache::Cache;
pub use error::{Error, Result};
pub use file::{IndexFile, IndexFileWriter, StoredFile};
pub use folder::Folder;
pub use pennon_table::{IdDomain, IndexKind};
pub use row_set::RowSet;
