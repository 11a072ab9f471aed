//! The kinds of index that pennon builds and searches, and what their entries say of them.

use std::fmt;
use std::str::FromStr;

use pennon_format::Error;

/// A kind of scalar index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IndexKind {
    /// Sorted values, for points and ranges.
    BTree,
    /// The rows of each distinct value.
    Bitmap,
    /// The rows of each distinct item of a list.
    LabelList,
    /// The bounds of each run of rows.
    ZoneMap,
    /// The documents of each word, for full-text search.
    Inverted,
}

/// How an index names rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IdDomain {
    /// By row id, which is the address unless the table has stable row ids.
    RowId,
    /// By fragment and offset.
    Address,
}

impl IndexKind {
    /// Every kind.
    pub const ALL: &[Self] =
        &[Self::BTree, Self::Bitmap, Self::LabelList, Self::ZoneMap, Self::Inverted];

    /// The type of its details message.
    pub fn type_url(self) -> &'static str {
        match self {
            Self::BTree => "/lance.table.BTreeIndexDetails",
            Self::Bitmap => "/lance.table.BitmapIndexDetails",
            Self::LabelList => "/lance.table.LabelListIndexDetails",
            Self::ZoneMap => "/lance.table.ZoneMapIndexDetails",
            Self::Inverted => "/lance.table.InvertedIndexDetails",
        }
    }

    /// The kind whose details have this type, whatever stands before its last slash.
    pub(crate) fn from_type_url(url: &str) -> Option<Self> {
        let name = url.rsplit('/').next()?;
        Self::ALL.iter().copied().find(|kind| &kind.type_url()[1..] == name)
    }

    /// What the files of a segment with this `index_version` hold, if that version is known.
    pub fn domain(self, index_version: i32) -> Option<IdDomain> {
        match (self, index_version) {
            (Self::BTree | Self::Bitmap, 0)
            | (Self::LabelList, 0 | 1)
            | (Self::Inverted, 0..=3) => Some(IdDomain::RowId),
            (Self::BTree | Self::Bitmap, 1) | (Self::LabelList, 2) | (Self::ZoneMap, 0 | 1) => {
                Some(IdDomain::Address)
            }
            _ => None,
        }
    }

    /// The `index_version` of a new segment, if this kind has that domain.
    pub fn version(self, domain: IdDomain) -> Option<i32> {
        match (self, domain) {
            (Self::BTree | Self::Bitmap, IdDomain::RowId) => Some(0),
            (Self::BTree | Self::Bitmap | Self::ZoneMap, IdDomain::Address)
            | (Self::LabelList, IdDomain::RowId) => Some(1),
            (Self::LabelList, IdDomain::Address) | (Self::Inverted, IdDomain::RowId) => Some(2),
            (Self::ZoneMap, IdDomain::RowId) | (Self::Inverted, IdDomain::Address) => None,
        }
    }
}

impl fmt::Display for IndexKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::BTree => "BTREE",
            Self::Bitmap => "BITMAP",
            Self::LabelList => "LABEL_LIST",
            Self::ZoneMap => "ZONEMAP",
            Self::Inverted => "INVERTED",
        })
    }
}

impl FromStr for IndexKind {
    type Err = Error;

    /// Ignores case, hyphens and underscores. `FTS` means `INVERTED`.
    fn from_str(name: &str) -> Result<Self, Error> {
        let plain = |name: &str| name.replace(['_', '-'], "").to_ascii_uppercase();
        let wanted = plain(name);
        let known = Self::ALL.iter().copied().find(|kind| plain(&kind.to_string()) == wanted);
        known.or((wanted == "FTS").then_some(Self::Inverted)).ok_or_else(|| {
            Error::invalid(format_args!(
                "pennon builds no index of type {name:?}; it builds BTREE, BITMAP, LABEL_LIST, \
                 ZONEMAP and INVERTED"
            ))
        })
    }
}
