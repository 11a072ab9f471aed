//! The vocabulary that every other pennon crate shares: wire messages, the schema, identifiers,
//! and the protocol by which a decoder asks for bytes. Nothing here does I/O.
//!
//! ```
//! use arrow_schema::{DataType, Field};
//! use pennon_format::{FieldId, Schema};
//!
//! let arrow = arrow_schema::Schema::new(vec![Field::new("dest", DataType::Utf8, true)]);
//! let schema = Schema::from_arrow(&arrow)?;
//! assert_eq!(schema.fields[0].id, FieldId(0));
//! # Ok::<(), pennon_format::Error>(())
//! ```

mod checksum;
mod error;
mod flags;
mod ids;
mod names;
// For pennon's own crates. The messages gain fields as the format does, so they are no interface.
#[doc(hidden)]
pub mod pb;
mod schema;
mod statistics;
mod step;
mod version;

#[doc(hidden)]
pub use checksum::probe;
pub use checksum::{crc32c, crc32c_of};
pub use error::{Error, Result};
pub use flags::{Feature, FeatureFlags};
pub use ids::{FragmentId, RowAddress, RowId};
pub use names::unknown_column;
pub use schema::{Field, FieldId, FieldShape, Schema};
pub use statistics::ZoneStatistics;
pub use step::{ByteRange, Fetched, Step, Task, run_in_memory};
pub use version::FileVersion;
