//! The targets.

pub(crate) mod file;
pub(crate) mod filter;
pub(crate) mod ledger;
pub(crate) mod lineage;
pub(crate) mod stored;

use arrow_array::Array;

fn assert_valid(array: &dyn Array) {
    array.to_data().validate_full().unwrap();
}
