//! What a listing says about a file.

use std::time::SystemTime;

/// A file that [`Store::walk`](crate::Store::walk) has found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// Its path from the store's root.
    pub path: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written, by the store's clock.
    pub modified: SystemTime,
}
