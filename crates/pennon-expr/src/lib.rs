//! Expressions for filters and projections.
//!
//! An [`Expr`] names columns and knows no types. Binding it to an Arrow schema gives a [`Bound`]
//! expression or a [`Predicate`], which is evaluated on batches or on statistics. Logic is SQL's,
//! with three values.
//!
//! ```
//! use arrow_array::record_batch;
//! use pennon_expr::{Predicate, col};
//!
//! let batch = record_batch!(
//!     ("dest", Utf8, ["SFO", "LAX", "SFO"]),
//!     ("delay", Int32, [Some(3), Some(40), None])
//! )?;
//! let filter = col("dest").eq("SFO").and(col("delay").gt(2.5));
//! let matches = Predicate::bind(&filter, &batch.schema())?.evaluate(&batch)?;
//! assert_eq!(matches.set_indices().collect::<Vec<_>>(), [0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assign;
mod bind;
mod bound;
mod display;
mod eval;
mod exact;
mod expr;
mod literal;
mod predicate;
mod set;
mod zones;

pub use assign::assign;
pub use bound::{Bound, ColumnPath, Function, Op};
pub use expr::{Comparison, Expr, NanOrder, Spelling, col, lit};
pub use literal::Literal;
pub use predicate::Predicate;
pub use set::ValueSet;
pub use zones::Verdict;

/// Arrow's kernels fail on the caller's values and types, never on stored bytes.
fn invalid(error: arrow_schema::ArrowError) -> pennon_format::Error {
    pennon_format::Error::invalid(error)
}
