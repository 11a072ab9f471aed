//! Compaction.

use pennon::FragmentId;
use pyo3::prelude::*;

use crate::fields::fields;
use crate::runtime::run;
use crate::table::Table;
use crate::write::file_version;

fields! {
    get_item,
    pub(crate) struct CompactSettings {
        target_rows_per_fragment: Option<u64>,
        max_bytes_per_file: Option<u64>,
        min_bytes_per_file: Option<u64>,
        materialize_deletions: Option<bool>,
        materialize_deletions_threshold: Option<f64>,
        max_overlays_per_fragment: Option<usize>,
        max_source_fragments: Option<u64>,
        max_source_rows: Option<u64>,
        max_source_bytes: Option<u64>,
        excluded_fragment_ids: Vec<u32>,
        data_storage_version: Option<String>,
        dry_run: bool,
    }
}

/// Also gives the counts in the order of `CompactionMetrics`.
#[pyfunction]
pub(crate) fn compact(
    py: Python<'_>,
    table: &Table,
    settings: CompactSettings,
) -> PyResult<(Table, [u64; 4])> {
    let mut compact = (table.dataset.compact().dry_run(settings.dry_run))
        .exclude_fragments(settings.excluded_fragment_ids.into_iter().map(FragmentId));
    macro_rules! pass_on {
        ($($name:ident),+) => {$(
            if let Some(value) = settings.$name {
                compact = compact.$name(value);
            }
        )+};
    }
    pass_on!(
        target_rows_per_fragment,
        max_bytes_per_file,
        min_bytes_per_file,
        materialize_deletions,
        materialize_deletions_threshold,
        max_overlays_per_fragment,
        max_source_fragments,
        max_source_rows,
        max_source_bytes
    );
    if let Some(version) = settings.data_storage_version {
        compact = compact.file_version(file_version(&version)?);
    }
    let done = run(py, compact)?;
    let counts =
        [done.fragments_removed, done.fragments_added, done.files_removed, done.files_added];
    Ok((done.dataset.into(), counts))
}
