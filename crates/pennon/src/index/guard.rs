//! What the driver checks of built segments before they are committed.
//!
//! The rest of the guard is in the manifest builder, which sees the version that each attempt lands
//! on: that their fragments still exist, that none is covered twice, and that they suit their index.

use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::FieldId;
use pennon_index::IndexKind;
use pennon_table::layout;
use roaring::RoaringBitmap;

use super::plan::listed;
use super::{IndexPlan, IndexSegment};
use crate::{Dataset, Error, Result};

/// Folders that are listed at once.
const CONCURRENT_FOLDERS: usize = 32;

pub(super) fn first(segments: &[IndexSegment]) -> Result<&IndexSegment> {
    segments.first().ok_or_else(|| Error::invalid("at least one index segment is required"))
}

/// The segments are what `plan` asked for, so no worker's result was lost.
pub(super) fn check_scheduled(plan: &IndexPlan, segments: &[IndexSegment]) -> Result<()> {
    check_fit(segments, plan.recipe.params.kind(), plan.recipe.field)?;
    let covered = segments.iter().fold(RoaringBitmap::new(), |all, each| all | each.coverage());
    let (lost, extra) = (plan.scheduled() - &covered, covered - plan.scheduled());
    let fault = if !lost.is_empty() {
        format!("fragments {} were scheduled, but are not covered by any segment", listed(&lost))
    } else if !extra.is_empty() {
        format!("fragments {} were not scheduled, but a segment covers them", listed(&extra))
    } else if segments.is_empty() != plan.tasks.is_empty() {
        format!("{} segments came from {} tasks", segments.len(), plan.tasks.len())
    } else {
        return Ok(());
    };
    Err(refused(fault))
}

pub(super) fn check_fit(segments: &[IndexSegment], kind: IndexKind, field: FieldId) -> Result<()> {
    let Some(odd) = segments.iter().find(|each| (each.kind, each.field) != (kind, field)) else {
        return Ok(());
    };
    let (id, own) = (odd.uuid(), odd.kind);
    Err(refused(match odd.field == field {
        true => format!("segment {id} is of type {own}, not {kind}"),
        false => format!("segment {id} was built for field {}, not {}", odd.field.0, field.0),
    }))
}

/// Checks that the segments' files are in this table, whole: they may have been built for another,
/// or cleaned up. A segment that lists no files gets those that are there.
pub(crate) async fn with_files(
    table: &Dataset,
    segments: Vec<IndexSegment>,
) -> Result<Vec<IndexSegment>> {
    let check = |mut segment: IndexSegment| async move {
        let (store, folder) = (table.store(), layout::index_folder(segment.entry.id()));
        let found = store.walk(&folder).await?.into_iter();
        let found =
            Vec::from_iter(found.map(|file| (file.path[folder.len() + 1..].to_owned(), file.size)));
        if found.is_empty() {
            return Err(refused(format_args!("{} is missing", store.locate(&folder))));
        }
        for (name, size) in segment.entry.files() {
            let fault = match found.iter().find(|file| file.0 == name) {
                Some(file) if file.1 == size => continue,
                Some(file) => format!("has {} bytes, not {size}", file.1),
                None => "is missing".into(),
            };
            return Err(refused(format_args!("{}/{name} {fault}", store.locate(&folder))));
        }
        if segment.entry.files().next().is_none() {
            segment.entry = segment.entry.with_files(found);
        }
        Ok(segment)
    };
    stream::iter(segments).map(check).buffered(CONCURRENT_FOLDERS).try_collect().await
}

fn refused(why: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("the index segments are refused: {why}"))
}
