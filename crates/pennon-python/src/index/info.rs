//! What a table says of its indexes.

use pennon::{IndexInfo, SegmentInfo};
use pyo3::prelude::*;

use super::numbers;
use crate::fields::fields;
use crate::runtime::run;
use crate::table::{Table, microseconds};

fields! {
    get_item,
    pub(super) struct Described {
        name: String,
        type_url: Option<String>,
        unusable: Option<String>,
        columns: Vec<String>,
        field_ids: Vec<i32>,
        indexed_fragments: usize,
        unindexed_fragments: Vec<u32>,
        indexed_rows: u64,
        unindexed_rows: u64,
        segments: Vec<DescribedSegment>,
    }
}

fields! {
    get_item,
    /// `created_at` is in milliseconds.
    struct DescribedSegment {
        uuid: String,
        fragments: Vec<u32>,
        rows: u64,
        index_version: i32,
        read_version: u64,
        created_at: Option<u64>,
        bytes: Option<u64>,
        base_id: Option<u32>,
    }
}

impl From<IndexInfo> for Described {
    fn from(index: IndexInfo) -> Self {
        Self {
            name: index.name,
            type_url: index.type_url,
            unusable: index.unusable,
            columns: index.columns,
            field_ids: index.field_ids,
            indexed_fragments: index.fragments.len(),
            unindexed_fragments: numbers(&index.unindexed_fragments),
            indexed_rows: index.indexed_rows,
            unindexed_rows: index.unindexed_rows,
            segments: index.segments.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<SegmentInfo> for DescribedSegment {
    fn from(segment: SegmentInfo) -> Self {
        Self {
            uuid: segment.uuid,
            fragments: numbers(&segment.fragments),
            rows: segment.rows,
            index_version: segment.index_version,
            read_version: segment.read_version,
            created_at: segment.created_at.map(|time| microseconds(time) / 1000),
            bytes: segment.bytes,
            base_id: segment.base_id,
        }
    }
}

#[pyfunction]
pub(super) fn indexes(py: Python<'_>, table: &Table) -> PyResult<Vec<Described>> {
    Ok(run(py, table.dataset.indexes())?.into_iter().map(Into::into).collect())
}

/// Also gives JSON for each segment.
#[pyfunction]
pub(super) fn index_statistics(
    py: Python<'_>,
    table: &Table,
    name: &str,
) -> PyResult<(Described, Vec<String>)> {
    let statistics = run(py, table.dataset.index_statistics(name))?;
    Ok((statistics.index.into(), statistics.segments))
}
