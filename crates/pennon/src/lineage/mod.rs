//! What row lineage needs a store for: finding rows by id, loading spilled sequences for a commit,
//! writing carriers, and telling what changed between versions.

mod changes;
mod commit;
mod delta;
mod diff;
mod evolve;
mod find;
mod gather;

pub(crate) use self::commit::{load_spilled_row_lineage, spill, write_carrier};
pub use self::delta::{Delta, DeltaStream};
pub(crate) use self::gather::{Gathered, encode_part, with_offsets};

/// The sequences that are read, or the carriers that are written, side by side.
const AT_ONCE: usize = 16;
