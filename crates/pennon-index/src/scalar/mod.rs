//! The indexes that serve filters: BTREE, BITMAP, LABEL_LIST and ZONEMAP.

mod lookup;

use arrow_schema::DataType;

pub use self::lookup::{Hits, KeyRange, Lookup};
use crate::{BuildOptions, Folder, IndexKind, Input, Result, RowSet, SegmentBuilder, StoredFile};

fn pending<T>() -> Result<T> {
    Err(pennon_format::Error::unsupported("scalar indexes").into()) // PENDING
}

/// A kind of scalar index, and the choices that its segments are built with.
#[derive(Clone, Debug, PartialEq)]
pub struct ScalarParams {
    kind: IndexKind,
}

impl ScalarParams {
    /// The defaults of `kind`.
    pub fn new(kind: IndexKind) -> Self {
        Self { kind }
    }

    /// Sets the rows in a BTREE page or a zone. The other kinds refuse it.
    pub fn with_zone_rows(self, _rows: u32) -> Result<Self> {
        pending()
    }

    pub(crate) async fn of_segment(kind: IndexKind, _: &Folder) -> Result<Self> {
        Ok(Self::new(kind)) // PENDING
    }

    pub(crate) fn kind(&self) -> IndexKind {
        self.kind
    }

    pub(crate) fn details(&self) -> Vec<u8> {
        Vec::new() // PENDING
    }

    pub(crate) fn check(&self, _: &DataType) -> Result<()> {
        pending()
    }
}

pub(crate) fn builder(
    _: &ScalarParams,
    _: &DataType,
    _: Folder,
    _: &BuildOptions,
) -> Result<Box<dyn SegmentBuilder>> {
    pending()
}

pub(crate) async fn merge(
    _: &ScalarParams,
    _: &DataType,
    _: Vec<Input>,
    _: Folder,
    _: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    pending()
}

/// The rows of the segment in `folder` that match `lookup`.
pub async fn search(_kind: IndexKind, _folder: &Folder, _lookup: &Lookup) -> Result<Hits> {
    pending()
}

/// Exactly the rows whose value, or for LABEL_LIST whose list, is null. Old LABEL_LIST and ZONEMAP
/// segments do not know them.
pub async fn nulls(_kind: IndexKind, _folder: &Folder) -> Result<Option<RowSet>> {
    pending()
}

/// At least as many rows as [`search`] would find, judged from what every search reads first.
/// BITMAP and LABEL_LIST cannot tell without the search itself.
pub async fn estimate(_kind: IndexKind, _folder: &Folder, _lookup: &Lookup) -> Result<Option<u64>> {
    pending()
}

/// Figures about one segment, under the names that pylance gives them.
pub async fn statistics(_kind: IndexKind, _folder: &Folder) -> Result<serde_json::Value> {
    pending()
}
