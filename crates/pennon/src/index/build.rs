//! Writes segments, from the table's rows or from other segments.
//!
//! All files go to the litter of a [`Change`], so they stay only if they are committed or handed
//! over. Whatever may still write holds the litter, even after its future is dropped.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use async_trait::async_trait;
use futures::future::join;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::FragmentId;
use pennon_index::{BuildOptions, Cache, Folder, IdDomain, IdMap, IndexKind, Input, StoredFile};
use pennon_io::{Store, unblock};
use pennon_table::layout;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::column::{column_type, keys};
use super::recipe::Recipe;
use super::{IndexSegment, IndexTask, Segment};
use crate::commit::{Change, Litter};
use crate::progress::Stage;
use crate::{Dataset, Error, Result, Scan};

/// A generous guess at the memory that a build needs for a row. It only decides how many tasks
/// run side by side: each keeps to its share of the budget by spilling.
const ROW_BYTES: u64 = 128;
/// The least share worth starting a task with.
const TASK_BYTES: u64 = 16 << 20;

/// Writes segments for the version that a change reads.
#[derive(Clone)]
pub(crate) struct Workshop {
    change: Change,
    options: BuildOptions,
}

impl Workshop {
    pub(crate) fn new(change: &Change, options: &BuildOptions) -> Result<Self> {
        if options.memory_bytes == 0 || options.threads == 0 {
            return Err(Error::invalid("the memory budget and the threads must be at least 1"));
        }
        let mut options = options.clone();
        options.version = change.base().file_version();
        // Outside a runtime, every call to the store comes from the caller's thread.
        if crate::tasks::workers() == 0 {
            options.threads = 1;
        }
        Ok(Self { change: change.clone(), options })
    }

    pub(super) fn base(&self) -> &Dataset {
        self.change.base()
    }

    /// One segment for each task. A large task has all threads and all memory, and small ones share
    /// them. When this returns, even with an error, no task is still running.
    pub(super) async fn run(
        &self,
        tasks: &[IndexTask],
        stage: &Stage,
    ) -> Result<Vec<IndexSegment>> {
        let largest = tasks.iter().map(IndexTask::rows).max().unwrap_or(0);
        let fit =
            self.options.memory_bytes as u64 / (largest.saturating_mul(ROW_BYTES)).max(TASK_BYTES);
        // Twice the threads, since a small task mostly waits for the store.
        let at_once = (fit as usize).min(2 * self.options.threads).min(tasks.len()).max(1);
        let mut share = self.clone();
        share.options.memory_bytes /= at_once;
        share.options.threads = self.options.threads.div_ceil(at_once);

        let (share, failed) = (&share, &AtomicBool::new(false));
        let run = async |task: &IndexTask| {
            if failed.load(Relaxed) {
                return None;
            }
            let built = share.index(&task.recipe, &task.fragments, stage).await;
            Some(built.inspect_err(|_| failed.store(true, Relaxed)))
        };
        let runs = Vec::from_iter(tasks.iter().map(run));
        let built: Vec<_> = stream::iter(runs).buffer_unordered(at_once).collect().await;
        let mut built = built.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        built.sort_by_key(|segment| segment.fragments.first().copied());
        Ok(built)
    }

    /// A segment with the rows of `fragments`, which ascend.
    pub(crate) async fn index(
        &self,
        recipe: &Recipe,
        fragments: &[FragmentId],
        stage: &Stage,
    ) -> Result<IndexSegment> {
        let (id, folder) = new_folder(self.change.litter.clone());
        let files = self.read_into(folder, recipe, fragments, None, stage).await?;
        Ok(recipe.segment(id, self.base().version(), fragments.into(), files))
    }

    /// While the builder has one batch on the blocking pool, the scan reads the next ones.
    async fn read_into(
        &self,
        folder: Folder,
        recipe: &Recipe,
        fragments: &[FragmentId],
        moves: Option<&dyn IdMap>,
        stage: &Stage,
    ) -> Result<Vec<StoredFile>> {
        let (base, by_id) = (self.base(), recipe.domain() == IdDomain::RowId);
        let scan = |rows| {
            let scan = keys(base, Scan::new(base.clone(), rows), recipe.field)?;
            Ok(scan.with_row_id(by_id).with_row_address(!by_id))
        };
        let scans = runs(base, fragments)?.into_iter().map(scan).collect::<Result<Vec<_>>>()?;
        let mut batches = stream::iter(scans).then(Scan::stream).try_flatten().boxed();

        let (params, options) = (recipe.params.clone(), self.options.clone());
        let column = column_type(base, recipe.field)?;
        let started = unblock(move || pennon_index::builder(&params, &column, folder, &options));
        let (builder, mut next) = join(started, batches.try_next()).await;
        let mut builder = builder?;
        while let Some(batch) = next? {
            let rows = batch.num_rows() as u64;
            let ids = batch.column(1).as_primitive::<UInt64Type>().values().clone();
            let mut moved = Vec::new();
            if let Some(moves) = moves {
                moved.extend_from_slice(&ids);
                moves.map(&mut moved).await?;
            }
            let pushed = unblock(move || {
                if moved.is_empty() {
                    return builder.push(batch.column(0), &ids).map(|()| builder);
                }
                let mut start = 0;
                for ids in moved.chunk_by(|a, b| a >> 32 == b >> 32) {
                    builder.push(&batch.column(0).slice(start, ids.len()), ids)?;
                    start += ids.len();
                }
                Ok(builder)
            });
            let (pushed, read) = join(pushed, batches.try_next()).await;
            (builder, next) = (pushed?, read);
            stage.advance(rows);
        }
        Ok(unblock(move || builder.finish()).await?)
    }

    /// One segment in place of `segments`, with the rows of `fragments` too, and the fragments that
    /// were read for it: only those, unless a segment is too old to be merged.
    ///
    /// Deleted and stale rows are left out and addresses brought up to date, so for a single
    /// segment this is a remap. Segments whose coverages overlap must come together.
    pub(crate) async fn merge(
        &self,
        recipe: &Recipe,
        segments: &[Arc<Segment>],
        fragments: &[FragmentId],
        stage: &Stage,
    ) -> Result<(IndexSegment, Vec<FragmentId>)> {
        let (kept, read) = sources(recipe.params.kind(), segments, fragments);
        if kept.is_empty() {
            return Ok((self.index(recipe, &read, stage).await?, read));
        }
        let mut inputs = Vec::new();
        let mut coverage: RoaringBitmap = read.iter().map(|id| id.0).collect();
        for segment in kept {
            let map = segment.id_map(self.base()).await?;
            inputs.push(Input { folder: segment.folder.uncached(), map });
            coverage |= &segment.coverage;
        }
        if !read.is_empty() {
            inputs.push(self.input(recipe, &read, None, stage).await?);
        }
        let all = Vec::from_iter(coverage.iter().map(FragmentId));
        match self.merge_inputs(recipe, inputs, &coverage).await {
            Err(Error::Unsupported { .. }) => Ok((self.index(recipe, &all, stage).await?, all)),
            merged => {
                stage.advance(rows_of(self.base(), &all) - rows_of(self.base(), &read));
                Ok((merged?, read))
            }
        }
    }

    /// The rows of `fragments`, for a merge. With `moves`, which keeps their order, they have the
    /// addresses that a rewrite is about to give them.
    pub(crate) async fn input(
        &self,
        recipe: &Recipe,
        fragments: &[FragmentId],
        moves: Option<&dyn IdMap>,
        stage: &Stage,
    ) -> Result<Input> {
        let folder = self.scratch_folder()?;
        let files = self.read_into(folder.clone(), recipe, fragments, moves, stage).await?;
        Ok(Input { folder: folder.with_files(files), map: Arc::new(Unchanged) })
    }

    /// A segment with what the maps of `inputs` keep, which must be all the rows of `coverage`. For
    /// a rewrite that remaps in its own commit, those fragments need not exist yet.
    pub(crate) async fn merge_inputs(
        &self,
        recipe: &Recipe,
        inputs: Vec<Input>,
        coverage: &RoaringBitmap,
    ) -> Result<IndexSegment> {
        // The change may go on after a failure, so the files join it only once they are whole.
        let own = Arc::new(Litter::new(self.base().store().clone()));
        let (id, folder) = new_folder(own.clone());
        let column = column_type(self.base(), recipe.field)?;
        let files =
            pennon_index::merge(&recipe.params, &column, inputs, folder, &self.options).await;
        match files {
            Ok(_) => self.change.litter.add(own.release()),
            Err(_) => own.sweep().await,
        }
        let fragments = coverage.iter().map(FragmentId).collect();
        Ok(recipe.segment(id, self.base().version(), fragments, files?))
    }

    /// A local folder that goes with its last clone or writer.
    fn scratch_folder(&self) -> Result<Folder> {
        let above = &self.options.spill_folder;
        let failed = |source| Error::Io { path: above.display().to_string(), source };
        let scratch = pennon_io::SpillFolder::new(above).map_err(failed)?;
        let folder = Folder::new(Store::local(scratch.path())?, "", Cache::new(0));
        Ok(folder.watched(move |_| _ = &scratch))
    }
}

fn new_folder(litter: Arc<Litter>) -> (Uuid, Folder) {
    let id = Uuid::new_v4();
    let folder = Folder::new(litter.store.clone(), layout::index_folder(id), Cache::new(0));
    (id, folder.watched(move |path| litter.add([path])))
}

/// The segments whose files go into a merge, and the fragments that it reads, ascending. Zones
/// cannot follow rows that have moved, so then all are made again.
pub(super) fn sources<'a>(
    kind: IndexKind,
    segments: &'a [Arc<Segment>],
    fragments: &[FragmentId],
) -> (Vec<&'a Arc<Segment>>, Vec<FragmentId>) {
    let mut kept = Vec::from_iter(segments.iter().filter(|each| !each.coverage.is_empty()));
    let mut read: RoaringBitmap = fragments.iter().map(|id| id.0).collect();
    if kind == IndexKind::ZoneMap && kept.iter().any(|each| each.derived.lags) {
        kept.drain(..).for_each(|each| read |= &each.coverage);
    }
    (kept, read.iter().map(FragmentId).collect())
}

/// The rows of `fragments` among the table's, with neighbours joined so that one scan reads them.
fn runs(dataset: &Dataset, fragments: &[FragmentId]) -> Result<Vec<Range<u64>>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for &id in fragments {
        let (starts, index) = (&dataset.0.starts, dataset.index_of(id)?);
        match runs.last_mut() {
            Some(last) if last.end == starts[index] => last.end = starts[index + 1],
            _ => runs.push(starts[index]..starts[index + 1]),
        }
    }
    Ok(runs)
}

/// The live rows of those `fragments` that the table has.
pub(super) fn rows_of(dataset: &Dataset, fragments: &[FragmentId]) -> u64 {
    let found = fragments.iter().filter_map(|&id| dataset.manifest().fragment(id));
    found.map(|fragment| u64::from(fragment.live_rows())).sum()
}

struct Unchanged;

#[async_trait]
impl IdMap for Unchanged {
    async fn map(&self, _: &mut [u64]) -> pennon_index::Result<()> {
        Ok(())
    }
}
