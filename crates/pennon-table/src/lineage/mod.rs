//! Row lineage: for each physical row of a fragment, its id and the versions that created and last
//! wrote it.
//!
//! Each of the three is a [`Sequence`], kept in the manifest or spilled to a hidden column of one
//! of the fragment's files, its carrier. Nothing here reads a carrier: the caller loads what a
//! commit needs into a [`SpilledRowLineage`].

mod codec;
mod piece;
mod policy;
mod sequence;
mod spilled;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use pennon_format::FieldId;

pub use self::policy::SpillPolicy;
pub use self::sequence::Sequence;
pub use self::spilled::SpilledRowLineage;

/// One of a fragment's three sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LineageColumn {
    /// The id that a row keeps for life.
    RowId,
    /// The version that first held the row.
    CreatedAt,
    /// The version that last wrote the row's values.
    UpdatedAt,
}

impl LineageColumn {
    /// All three, in the order of a carrier's columns.
    pub const ALL: [Self; 3] = [Self::RowId, Self::CreatedAt, Self::UpdatedAt];

    /// What scans and filters call it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::RowId => "_rowid",
            Self::CreatedAt => "_row_created_at_version",
            Self::UpdatedAt => "_row_last_updated_at_version",
        }
    }

    /// The reserved id under which a carrier lists it.
    pub const fn field_id(self) -> FieldId {
        FieldId(match self {
            Self::RowId => -3,
            Self::CreatedAt => -4,
            Self::UpdatedAt => -5,
        })
    }

    /// The column that has this reserved id.
    pub fn of_field(id: FieldId) -> Option<Self> {
        Self::ALL.into_iter().find(|column| column.field_id() == id)
    }
}

/// Where a fragment keeps one of its sequences.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// It has none. Absent versions read as 1.
    #[default]
    Absent,
    /// In the manifest, as [`Sequence::encode`] gives it.
    Inline(Bytes),
    /// In the one file of the fragment that lists [`LineageColumn::field_id`].
    Spilled,
}
