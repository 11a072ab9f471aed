//! Naming versions, finding them, and going back to them.

mod find;
mod pin;
mod refs;
mod restore;
mod tags;

pub(crate) use self::find::Wanted;
pub(crate) use self::pin::Pin;
pub(crate) use self::refs::Branch;
pub use self::restore::Restore;
pub use self::tags::{Tag, Tags};

/// Small files that are read or removed at once.
pub(crate) const CONCURRENT_FILES: usize = 16;
