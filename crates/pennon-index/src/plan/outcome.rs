//! What indexes say about one fragment.

use roaring::RoaringBitmap;

/// The physical offsets at which a condition holds. Deleted rows may or may not be among them.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// These.
    Exact(RoaringBitmap),
    /// Some of these, of which there is at least one.
    AtMost(RoaringBitmap),
    /// Any.
    Unknown,
}

impl Outcome {
    /// No row.
    pub fn none() -> Self {
        Self::Exact(RoaringBitmap::new())
    }

    /// `rows`, or unless `exact`, some of them.
    pub fn new(rows: RoaringBitmap, exact: bool) -> Self {
        if exact || rows.is_empty() { Self::Exact(rows) } else { Self::AtMost(rows) }
    }

    /// The rows outside which the condition does not hold, if any are ruled out.
    pub fn rows(&self) -> Option<&RoaringBitmap> {
        match self {
            Self::Exact(rows) | Self::AtMost(rows) => Some(rows),
            Self::Unknown => None,
        }
    }

    /// Whether the condition holds for all [`rows`](Self::rows).
    pub fn is_exact(&self) -> bool {
        matches!(self, Self::Exact(_))
    }

    fn into_rows(self) -> Option<RoaringBitmap> {
        match self {
            Self::Exact(rows) | Self::AtMost(rows) => Some(rows),
            Self::Unknown => None,
        }
    }

    /// Where both hold.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let exact = self.is_exact() && other.is_exact();
        let rows = self.into_rows().into_iter().chain(other.into_rows()).reduce(|a, b| a & b);
        rows.map_or(Self::Unknown, |rows| Self::new(rows, exact))
    }

    /// Where either holds.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let exact = self.is_exact() && other.is_exact();
        let both = self.into_rows().zip(other.into_rows());
        both.map_or(Self::Unknown, |(a, b)| Self::new(a | b, exact))
    }

    /// The other rows of a fragment that has `physical_rows`.
    #[must_use]
    pub fn complement(self, physical_rows: u32) -> Self {
        let Self::Exact(rows) = self else { return Self::Unknown };
        let mut all = RoaringBitmap::new();
        all.insert_range(..physical_rows);
        Self::Exact(all - rows)
    }
}
