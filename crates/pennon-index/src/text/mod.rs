//! The full-text index.

use arrow_schema::DataType;

use crate::{BuildOptions, Folder, Input, Result, SegmentBuilder, StoredFile};

fn pending<T>() -> Result<T> {
    Err(pennon_format::Error::unsupported("full-text indexes").into()) // PENDING
}

/// How text becomes tokens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextSettings {}

impl TextSettings {
    pub(crate) async fn of_segment(_: &Folder) -> Result<Self> {
        pending()
    }

    pub(crate) fn details(&self) -> Vec<u8> {
        Vec::new() // PENDING
    }

    pub(crate) fn check(&self, _: &DataType) -> Result<()> {
        pending()
    }
}

pub(crate) fn builder(
    _: &TextSettings,
    _: Folder,
    _: &BuildOptions,
) -> Result<Box<dyn SegmentBuilder>> {
    pending()
}

pub(crate) async fn merge(
    _: &TextSettings,
    _: Vec<Input>,
    _: Folder,
    _: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    pending()
}
