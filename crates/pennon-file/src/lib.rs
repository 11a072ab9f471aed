//! Reads and writes Lance data files of versions 2.0, 2.1 and 2.2.
//!
//! The reader does no I/O. Each operation is a [`Task`](pennon_format::Task) that names the byte
//! ranges it needs, and the caller fetches them in whatever way suits its engine. Files that
//! pennon writes carry checksums, verified on every read, and statistics.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Int64Array, RecordBatch};
//! use pennon_file::{FileReader, FileWriter, WriteOptions};
//! use pennon_format::{Schema, run_in_memory};
//!
//! let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..10_000));
//! let batch = RecordBatch::try_from_iter([("id", ids)])?;
//! let schema = Schema::from_arrow(&batch.schema())?;
//! let mut writer = FileWriter::new(Vec::new(), &schema, &WriteOptions::default())?;
//! writer.write(&batch)?;
//! let (bytes, summary) = writer.finish()?;
//!
//! let reader = run_in_memory(FileReader::open(summary.size), &bytes)?;
//! let plan = reader.plan(&reader.schema()?.fields[0])?;
//! let rows = run_in_memory(reader.read(&plan, &[7..9, 9_999..10_000]), &bytes)?;
//! assert_eq!(rows.as_ref(), &Int64Array::from(vec![7, 8, 9_999]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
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
pub use read::FieldRead;
pub use reader::{FileReader, PageSummary};
pub use writer::{FileSummary, FileWriter, WriteError, WriteOptions};
