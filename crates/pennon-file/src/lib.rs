//! Reads and writes Lance data files of versions 2.0, 2.1 and 2.2.
//!
//! The reader does no I/O. Each operation is a [`Task`](pennon_format::Task) that names the byte
//! ranges it needs, and the caller fetches them in whatever way suits its engine. Files that
//! pennon writes carry checksums, verified on every read, and statistics.
//!
//! ```
#![doc = include_str!("../examples/one_file.rs")]
//! ```

mod attachment;
mod column;
mod copy;
mod field_plan;
mod field_read;
mod global_buffer;
mod json;
mod read;
mod reader;
mod statistics;
pub mod storable;
mod tail;
mod v20;
mod writer;

pub use copy::{PageCopier, StoredPage};
pub use field_plan::FieldPlan;
pub use pennon_encoding::PageEncoding;
pub use pennon_format as format;
pub use read::FieldRead;
pub use reader::{FileReader, PageSummary};
pub use writer::{FileSummary, FileWriter, WriteError, WriteOptions};
