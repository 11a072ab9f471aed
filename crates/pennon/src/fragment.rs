//! A part of a table that can be read by itself.

use std::ops::Range;

use pennon_format::{FileVersion, FragmentId};
use pennon_table::Manifest;
use roaring::RoaringBitmap;

use crate::{Dataset, Scan, Take};

/// A run of a table's rows that lie in the same files.
#[derive(Clone, Debug)]
pub struct Fragment {
    dataset: Dataset,
    index: usize,
}

/// What a table records about a data file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DataFileInfo {
    /// The path, from the table's `data` folder or from the file's base path.
    pub path: String,
    /// The length in bytes, if its writer recorded it.
    pub size: Option<u64>,
    /// The version of the file format.
    pub version: FileVersion,
    /// The ids of the fields that it holds.
    pub fields: Vec<i32>,
    /// The column of each of `fields`, or -1.
    pub column_indices: Vec<i32>,
}

impl Fragment {
    pub(crate) fn new(dataset: Dataset, index: usize) -> Self {
        Self { dataset, index }
    }

    pub(crate) fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    pub(crate) fn index(&self) -> usize {
        self.index
    }

    pub(crate) fn stored(&self) -> &pennon_table::Fragment {
        &self.dataset.manifest().fragments()[self.index]
    }

    pub(crate) fn rows(&self) -> Range<u64> {
        self.dataset.0.starts[self.index]..self.dataset.0.starts[self.index + 1]
    }

    /// Its id, which no other fragment of the table ever has.
    pub fn id(&self) -> FragmentId {
        self.stored().id()
    }

    /// The rows that are not deleted.
    pub fn count_rows(&self) -> u64 {
        self.stored().live_rows().into()
    }

    /// The rows in its files, deleted ones included.
    pub fn physical_rows(&self) -> u64 {
        self.stored().physical_rows().into()
    }

    /// The rows that are deleted.
    pub fn deleted_rows(&self) -> u64 {
        self.physical_rows() - self.count_rows()
    }

    /// Its data files.
    pub fn files(&self) -> Vec<DataFileInfo> {
        let describe = |file: &pennon_table::DataFile| DataFileInfo {
            path: file.path().into(),
            size: file.size(),
            version: file.columns().version(),
            fields: file.columns().fields().iter().map(|field| field.0).collect(),
            column_indices: file.columns().column_indices().into(),
        };
        self.stored().files().iter().map(describe).collect()
    }

    /// Reads its rows in order.
    pub fn scan(&self) -> Scan {
        Scan::new(self.dataset.clone(), self.rows())
    }

    /// Reads rows by their positions among this fragment's live rows.
    pub fn take(&self, rows: impl Into<Vec<u64>>) -> Take {
        Take::new(self.dataset.clone(), self.rows(), rows.into())
    }
}

/// The live rows of those fragments among `ids` that the version has.
pub(crate) fn live_rows_in(manifest: &Manifest, ids: &RoaringBitmap) -> u64 {
    let found = ids.iter().filter_map(|id| manifest.fragment(FragmentId(id)));
    found.map(|fragment| u64::from(fragment.live_rows())).sum()
}
