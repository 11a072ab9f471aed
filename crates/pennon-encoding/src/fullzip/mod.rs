//! The full-zip layout, for wide values: each entry is its levels, then its value.
//!
//! Page buffer 0 has the entries. Unless all rows are of one size, buffer 1 says where each starts.

mod read;
mod write;

pub(crate) use self::read::FullZipPlan;
pub(crate) use self::write::encode;

/// The bytes of the word that holds both levels.
fn control_width(bits: u32) -> usize {
    match bits {
        0 => 0,
        1..=8 => 1,
        9..=16 => 2,
        _ => 4,
    }
}
