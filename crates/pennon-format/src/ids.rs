//! The numbers that name fragments and rows, each with a type of its own.

use std::fmt;

/// Names a fragment. A table never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FragmentId(pub u32);

/// Where a row is: its fragment, and its offset there with deleted rows counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowAddress(pub u64);

/// Which row it is. With stable row ids a row keeps it for life; without, it equals the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(pub u64);

impl RowAddress {
    /// The address of physical row `offset` of `fragment`.
    pub fn new(fragment: FragmentId, offset: u32) -> Self {
        Self((u64::from(fragment.0) << 32) | u64::from(offset))
    }

    /// The fragment that holds the row.
    pub fn fragment(self) -> FragmentId {
        FragmentId((self.0 >> 32) as u32)
    }

    /// The row's physical offset in its fragment.
    pub fn offset(self) -> u32 {
        self.0 as u32
    }
}

impl fmt::Display for FragmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for RowAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {} of fragment {}", self.offset(), self.fragment())
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fragment_is_the_high_half_of_an_address() {
        let address = RowAddress::new(FragmentId(3), u32::MAX);
        assert_eq!(address.0, 0x3_ffff_ffff);
        assert_eq!((address.fragment(), address.offset()), (FragmentId(3), u32::MAX));
    }
}
