//! Naming versions, finding them, and going back to them.

mod find;
mod pin;
mod refs;
mod rescue;
mod restore;
mod survey;
mod tags;

pub(crate) use self::find::Wanted;
pub(crate) use self::pin::Pin;
pub(crate) use self::refs::Branch;
pub use self::restore::Restore;
pub(crate) use self::survey::{Survey, read_hint};
pub use self::tags::{Tag, Tags};

/// Small files that are read or removed at once.
pub(crate) const CONCURRENT_FILES: usize = 16;
