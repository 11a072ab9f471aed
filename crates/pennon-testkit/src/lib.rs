//! Seeded random Arrow data, and a strict comparison, for pennon's tests.
//!
//! ```
//! use pennon_testkit::{Nulls, Rng, Shape, assert_same, random_array, random_ranges, select};
//!
//! let mut rng = Rng::with_seed(1);
//! for (name, data_type) in pennon_testkit::types() {
//!     let array = random_array(&mut rng, &data_type, 100, Nulls::Some, Shape::Runs);
//!     assert_same(&select(&array, &[0..40, 40..100]), &array, name);
//!     assert!(select(&array, &random_ranges(&mut rng, 100)).len() <= 100);
//! }
//! ```

mod arrays;
mod compare;
mod ranges;
mod types;
mod values;

pub use arrays::{Nulls, random_array};
pub use compare::{assert_same, difference};
pub use fastrand::Rng;
pub use ranges::{random_ranges, select};
pub use types::{holds_struct, needs_2_2, types};
pub use values::Shape;
