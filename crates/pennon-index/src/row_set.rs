//! A set of row ids or addresses.

/// Ids, grouped by their upper half, which for an address is the fragment.
pub type RowSet = roaring::RoaringTreemap;
