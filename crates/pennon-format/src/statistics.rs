//! What a file knows about a column without reading it.

use arrow_array::{Array, ArrayRef};
use deepsize::{Context, DeepSizeOf};

/// Bounds and counts for one column that lies under no list, cut into zones of equal length.
///
/// Zone `i` covers the rows from `i * rows_per_zone`, and only the last zone may be shorter.
/// Every vector and array has one element for each zone.
#[derive(Clone, Debug)]
pub struct ZoneStatistics {
    /// Rows in each zone but the last.
    pub rows_per_zone: u32,
    /// Rows in all zones together.
    pub rows: u64,
    /// Rows that are null, be it through an enclosing struct.
    pub null_counts: Vec<u32>,
    /// Rows that are NaN. The bounds leave them out.
    pub nan_counts: Vec<u32>,
    /// No value in the zone is lower. It need not occur: long text is cut short. A null stands
    /// for an unknown bound. The type is the column's, that of its values for a dictionary, or
    /// `Null` if the file keeps no bounds for such a column.
    pub lower: ArrayRef,
    /// No value in the zone is higher; otherwise like `lower`.
    pub upper: ArrayRef,
}

impl ZoneStatistics {
    /// The number of zones.
    pub fn zones(&self) -> usize {
        self.null_counts.len()
    }

    /// The rows that `zone` covers.
    pub fn rows_of(&self, zone: usize) -> std::ops::Range<u64> {
        let start = zone as u64 * u64::from(self.rows_per_zone);
        start..self.rows.min(start + u64::from(self.rows_per_zone))
    }
}

impl DeepSizeOf for ZoneStatistics {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        (self.null_counts.capacity() + self.nan_counts.capacity()) * size_of::<u32>()
            + self.lower.get_array_memory_size()
            + self.upper.get_array_memory_size()
    }
}
