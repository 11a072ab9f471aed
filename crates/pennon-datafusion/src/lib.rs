//! Queries and fills Lance tables with [DataFusion](https://datafusion.apache.org).
//!
//! Register a [`LanceTable`] with a `SessionContext`, or a [`LanceTableFactory`] for
//! `CREATE EXTERNAL TABLE ... STORED AS LANCE`.
//!
//! ```no_run
#![doc = include_str!("../examples/sql.rs")]
//! ```

mod factory;
mod filter;
mod insert;
mod scan;
mod stage;
mod table;

use datafusion_common::DataFusionError;
pub use factory::LanceTableFactory;
pub use table::LanceTable;

/// A failure of pennon's can be downcast from `External`. One of DataFusion's own, which a write
/// met in its input, comes back as it was.
fn external(error: impl Into<pennon::Error>) -> DataFusionError {
    match error.into() {
        pennon::Error::Input { source } => {
            source.downcast().map_or_else(DataFusionError::External, |own| *own)
        }
        error => DataFusionError::External(Box::new(error)),
    }
}
