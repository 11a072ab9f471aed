//! The indexes that serve filters: BTREE, BITMAP, LABEL_LIST and ZONEMAP.

use arrow_schema::DataType;

use crate::{BuildOptions, Folder, IndexKind, Input, Result, SegmentBuilder, StoredFile};

fn pending<T>() -> Result<T> {
    Err(pennon_format::Error::unsupported("scalar indexes").into()) // PENDING
}

/// A kind of scalar index, and the choices that its segments are built with.
#[derive(Clone, Debug, PartialEq)]
pub struct ScalarParams {
    kind: IndexKind,
}

impl ScalarParams {
    pub(crate) fn new(kind: IndexKind) -> Self {
        Self { kind }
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
